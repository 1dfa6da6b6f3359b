"""The disk quota of one workspace, which its concurrent runs and uploads share.

Each run or upload reports how much it has added, which keeps an estimate of the usage up to date.
Not every removal is reported, so the estimate can be too high. The folder is therefore measured
again whenever the estimate leaves little room. Everything here blocks, and runs on threads.
"""

import contextlib
import os
import stat
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ....capabilities.fs.directory import DataDirectory
from ....sandbox import gil_fairness
from ....sandbox.files.errors import explained
from ....sandbox.paths import is_reserved
from ....sandbox.protocol.supervision import DiskRoom, DiskUse
from ..limits import MB, ServiceLimits

MAKE_ROOM = "Delete files that are no longer needed."


class Usage(NamedTuple):
    size: int = 0
    files: int = 0

    def plus(self, size: int, files: int) -> "Usage":
        return Usage(self.size + size, self.files + files)


def walk(top: str, folder: int | None = None) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the path and status of every entry below `top`, without following symlinks."""

    def ignore_if_gone(error: OSError) -> None:
        if not isinstance(error, (FileNotFoundError, NotADirectoryError, PermissionError)):
            raise error

    with explained("the workspace"), contextlib.suppress(FileNotFoundError):
        for path, folders, files, inner in os.fwalk(top, dir_fd=folder, onerror=ignore_if_gone):
            folders[:] = [name for name in folders if not is_reserved(name)]
            for name in folders + files:
                gil_fairness.give_way()
                with contextlib.suppress(FileNotFoundError):
                    status = os.stat(name, dir_fd=inner, follow_symlinks=False)
                    yield f"{path}/{name}".removeprefix("./"), status


def _measure(top: str, folder: int | None = None) -> Usage:
    sizes = [status.st_size * stat.S_ISREG(status.st_mode) for _, status in walk(top, folder)]
    return Usage(sum(sizes), len(sizes))


class Disk:
    """A user of the disk is a run, a session or an upload. Its `home`, if any, counts too."""

    def __init__(
        self, directory: DataDirectory, limits: ServiceLimits, write_mb: float, saved: Path
    ) -> None:
        """`saved` is the folder of the workspace's saved sessions, which count too."""
        self._directory, self._saved = directory, saved
        self._most = Usage(int(limits.max_disk * MB), limits.max_files)
        self._wanted = write_mb * MB
        self._too_large = (
            f"A workspace may use {limits.max_disk:g} MB of disk (--max-disk), and this needs more."
        )
        self._too_many = f"A workspace may have {limits.max_files} files and folders (--max-files)."
        self._lock = threading.Lock()
        self._estimate: Usage | None = None
        self._users: weakref.WeakKeyDictionary[object, DiskUse] = weakref.WeakKeyDictionary()

    def room(self, user: object, use: DiskUse) -> DiskRoom:
        """Record what a user's current step has added, and return the room that is left."""
        with self._lock:
            self._note(user, use)
            least = self._wanted if use.wants_it_exact else 0
            used = self._estimate
            if not used or used.size + least > self._most.size or used.files > self._most.files:
                used = self._estimate = self._measured().plus(0, use.coming_files)
        size, files = self._most.size - used.size, self._most.files - used.files
        return DiskRoom(
            size, files, f"{self._too_large} {MAKE_ROOM}", f"{self._too_many} {MAKE_ROOM}"
        )

    def end_step(self, user: object, use: DiskUse) -> None:
        with self._lock:
            self._note(user, use)
            self._users[user] = DiskUse(unnamed=use.unnamed)

    def _note(self, user: object, use: DiskUse) -> None:
        last, self._users[user] = self._users.get(user, DiskUse()), use
        if self._estimate:
            self._estimate = self._estimate.plus(use.growth - last.growth, use.files - last.files)

    def _measured(self) -> Usage:
        usage = _measure(".", self._directory.descriptor).plus(*_measure(str(self._saved)))
        for user, use in list(self._users.items()):
            usage = usage.plus(use.unnamed, 0)
            with contextlib.suppress(FileNotFoundError):  # it has no scratch space, or has ended
                for name in os.listdir(home := getattr(user, "home", "")):
                    usage = usage.plus(*_measure(os.path.join(home, name)))
        return usage
