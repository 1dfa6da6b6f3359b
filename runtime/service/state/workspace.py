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

# These characters need no escaping in a URL, so a load balancer can route by the name.
NAME = r"[A-Za-z0-9_-][A-Za-z0-9_.@+=:~-]{0,127}"


class Workspace:
    """The constructor doesn't touch the disk. `open` sets `runner`, `directory` and `disk`."""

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
        self.changing = threading.Lock()  # held from checking a precondition to changing the file
        self.saving = asyncio.Lock()  # its sessions are saved one at a time
        self.tools_lock = asyncio.Lock()  # so that parsing its tools can't occupy every thread
        self.cached_terms: dict[bytes, Terms] = {}  # for the tools and approvals of the last run
        self.last_used = time.monotonic()
        self.is_open = False
        self.tool_server: Any = None  # made on first use
        self._root, self._limits, self._arguments = root, limits, arguments
        self._opening = asyncio.Lock()

    async def open(self, *, create: bool = True) -> bool:
        """Start the runtime if needed. Return False if there is no folder and `create` is False."""
        if not self.is_open:
            async with self._opening:
                if not self.is_open:
                    await on_thread(lambda: self._open(create))
        return self.is_open

    def close(self) -> None:
        """Close the runtime. No request, run or session may be using it, so this doesn't block."""
        if self.is_open:
            self.runner.close()
            self.is_open, self.tool_server, self.cached_terms = False, None, {}
            del self.runner, self.directory, self.disk

    def erase(self) -> bool:
        """Delete everything on disk, and return whether the folder existed. This blocks."""
        self.record.forget()  # first, so that a crash can't leave the tokens valid
        remove_tree(str(self.saved.folder))
        with explained(self.name), self._root.root.at(self.name) as place:
            if place.is_folder:
                remove_tree(place.name, place.folder)
                place.refresh()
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
