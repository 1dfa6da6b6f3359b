"""One workspace: a folder of the service's directory, and the runtime on it."""

import asyncio
import os
import re
import sys
import threading
import time
from collections.abc import Mapping
from typing import Any

import attrs

from ....capabilities.core.refusals import refuse
from ....capabilities.fs.directory import DataDirectory
from ....sandbox.files.errors import explained
from ....sandbox.files.scratch import remove_tree
from ...runs.grants import Terms
from ...runs.runner import Runner
from ...sandbox_runtime import SandboxRuntime, runner_of
from ..activity import Activity
from ..limits import ServiceLimits
from ..refusals import invalid
from ..threads import on_thread
from .disk import Disk
from .records import FOLDER, Record
from .saved import SavedSessions

# One spelling for each, which a URL need not escape, so that a load balancer can route by it.
NAME = r"[A-Za-z0-9_-][A-Za-z0-9_.@+=:~-]{0,127}"


class Workspace:
    """Making one does not touch the disk. `runner`, `directory` and `disk` are there once open."""

    runner: Runner
    directory: DataDirectory
    disk: Disk

    def __init__(
        self, root: DataDirectory, name: str, limits: ServiceLimits, arguments: Mapping[str, Any]
    ) -> None:
        if not re.fullmatch(NAME, name):
            rule = "up to 128 ASCII letters, digits and _ - . @ + = : ~"
            raise invalid(f"A workspace's name has {rule}, and starts with none of the last six.")
        self.name = name
        self.record = Record(root, name)
        self.saved = SavedSessions(os.path.join(root.host_paths[0], FOLDER, f"{name}.sessions"))
        self.calls: set[Activity] = set()  # its requests and its runs
        self.changing = threading.Lock()  # from a precondition's check until the file is changed
        self.saving = asyncio.Lock()  # its sessions are saved one at a time
        self.tools_lock = asyncio.Lock()  # so that parsing its tools can't occupy every thread
        self.cached_terms: dict[bytes, Terms] = {}  # for the tools and approvals of the last run
        self.last_used = time.monotonic()
        self.is_open = False
        self.tool_server: Any = None  # made on first use
        self._root, self._limits, self._arguments = root, limits, arguments
        self._opening = asyncio.Lock()

    async def open(self, *, create: bool = True) -> bool:
        """False if it has no folder, and none is to be made."""
        if not self.is_open:
            async with self._opening:
                if not self.is_open:
                    await on_thread(lambda: self._open(create))
        return self.is_open

    def close(self) -> None:
        """Once it has no call and no session, so this has nothing to wait for."""
        if self.is_open:
            self.runner.close()
            self.is_open, self.tool_server, self.cached_terms = False, None, {}
            del self.runner, self.directory, self.disk

    def erase(self) -> bool:
        """On a thread. Its tokens go first, so that a crash can't leave them valid."""
        self.record.forget()
        remove_tree(str(self.saved.folder))
        with explained(self.name), self._root.root.at(self.name) as place:
            if place.is_folder:
                remove_tree(place.name, place.folder)
                place.look_again()
                if place.status:
                    refuse("io_error", f"Not all of {self.name} could be deleted.")
                return True
        return False

    def _open(self, create: bool) -> None:
        with explained(self.name), self._root.root.at(self.name) as place:
            if place.is_link:
                refuse("path_outside_root", f"{self.name} is a link, and so no workspace.")
            if place.status and not place.is_folder:
                refuse("not_a_directory", f"{self.name} is a file, and so no workspace.")
            if not place.status:
                if not create:
                    return
                place.missing.append(place.name)
                place.make_folders()
        with explained(self.name):
            folder = os.path.join(self._root.host_paths[0], self.name)
            own = {"notebook": True, "max_concurrent": sys.maxsize}  # the service has the queue
            terms = runner_of(SandboxRuntime(folder, **{**self._arguments, **own})).terms
        self.directory = terms.directory
        self.disk = Disk(terms.directory, self._limits, terms.limits.write_mb, self.saved.folder)
        self.runner = Runner(attrs.evolve(terms, shared_disk=self.disk))
        self.is_open = True
