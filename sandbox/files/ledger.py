"""Counts how much a run's files grow, and how many files it creates.

Scripts write through real descriptors, so no write passes through here. Two things bound the
writes. The kernel stops any one file at `size_limit()`, which becomes the worker's RLIMIT_FSIZE.
And every file that is opened for writing is "watched": it is pinned and measured periodically,
until a `sweep` finds it closed.

Runs of the service also share a disk limit, which the application keeps. The ledger reports its use
through `ask_disk`, and caches the room that is left.
"""

import math
import os
import stat
from collections.abc import Callable
from typing import Literal

from ..paths import after_move
from ..protocol.supervision import DiskRoom, DiskUse
from ..results import refuse
from . import beneath, openers
from .changes import ChangeLog
from .place import Identity, Place, identity

MB = 1 << 20
# How far one file may take the run past its limit, once other files have used part of it.
_SLACK = 32 * MB
_PINS_BETWEEN_SWEEPS = 256
_UNREPORTED_BYTES, _UNREPORTED_FILES = MB // 4, 64  # how far reports to `ask_disk` may lag


class Entry:
    """A file or folder that this step has created or opened for writing."""

    __slots__ = (
        "base",
        "credit",
        "is_counted",
        "is_new",
        "modified",
        "path",
        "pin",
        "size",
        "writer",
    )

    def __init__(self, status: os.stat_result) -> None:
        self.base = self.size = status.st_size  # only growth beyond `base` counts
        # For a draft, the part of `base` that is free because of the file that it will replace.
        # The rest of a draft's `base` is what earlier steps wrote, and were charged for.
        self.credit = 0
        self.modified = status.st_mtime_ns
        self.is_new = False  # none of its contents predate the step
        self.is_counted = False  # it counts against the limit on files
        self.path: str | None = None  # as `Place.shown` spells it, or None if it has no name
        self.pin = -1
        # For a file that was open when the session forked: the side that wrote to it last.
        self.writer: Literal["neither", "this", "another"] | None = None

    @property
    def growth(self) -> int:
        return max(self.size - self.base, 0)


class Ledger:
    def __init__(self) -> None:
        self.processes = {os.getpid()}  # the run's processes, which may have its files open
        self.watched: dict[Identity, Entry] = {}  # the files that may still be open
        self._next_sweep = _PINS_BETWEEN_SWEEPS
        self.begin()

    def begin(self, write_mb: float = math.inf, most_files: float = math.inf) -> None:
        """Start a step. Files that are still open count from their last measured sizes."""
        self.write_mb, self.most_files = write_mb, most_files
        self.changes = ChangeLog()
        self.growth = self.files = 0
        self.spent_elsewhere: Callable[[], float] = lambda: 0  # images count as writes too
        self.ask_disk: Callable[[DiskUse], DiskRoom | None] | None = None
        self._entries = dict(self.watched)
        self._reported = DiskUse()
        self._cached_room: DiskRoom | None = None
        self._disk_message: str | None = None
        for entry in self.watched.values():
            entry.base = max(entry.size, entry.credit)
            entry.is_new = entry.is_counted = False
        self._find_largest()

    def close(self) -> None:
        while self.watched:
            os.close(self.watched.popitem()[1].pin)

    def entry_of(self, status: os.stat_result) -> Entry | None:
        return self._entries.get(identity(status))

    def is_new(self, status: os.stat_result) -> bool:
        return (entry := self.entry_of(status)) is not None and entry.is_new

    def require(self, size: int = 0, files: int = 0) -> None:
        """Refuse unless there is room for `size` more bytes and `files` more files."""
        if self.shortage(size, files):
            self.sweep()  # a removed file stops counting once it has been closed
            self._cached_room = None
            if message := self.shortage(size, files):
                self._cached_room = None
                refuse("resource_limit", message)

    def shortage(self, size: int = 0, files: int = 0) -> str | None:
        """Return the message of a limit that is exceeded, or that this much more would exceed."""
        growth, count = self.growth + size, self.files + files
        if growth + self.spent_elsewhere() > self.write_mb * MB and (size or not files):
            return self._write_limit_message
        if files and count > self.most_files:
            return f"A run may make {self.most_files} files and folders. Put more in each file."
        if disk := self._disk_room(size, files):
            if (size or not files) and growth > max(self._reported.growth + disk.size, 0):
                return disk.too_large
            if files and count > self._reported.files + disk.files:
                return disk.too_many
        return None

    def size_limit(self) -> int:
        """Return the RLIMIT_FSIZE. It applies to all files, so the largest open file sets it."""
        base, size = self._largest_base, self._largest_size
        most, self._disk_message = self.write_mb * MB, None
        limit = min(base + most, max(base, size) + max(most - self.growth, 0) + _SLACK, 1 << 62)
        if self.ask_disk and self.watched and (disk := self._disk_room()):
            on_disk = size + max(disk.size + self._reported.growth - self.growth, 0)
            if on_disk < limit:
                limit, self._disk_message = on_disk, disk.too_large
        return int(limit)

    @property
    def size_message(self) -> str:
        """The message for a write that the kernel stopped at `size_limit()`."""
        return self._disk_message or self._write_limit_message

    def disk_use(self, size: int = 0, files: int = 0) -> DiskUse:
        unnamed = sum(entry.size for entry in self.watched.values() if entry.path is None)
        return DiskUse(self.growth + size, self.files + files, unnamed + size, files)

    def note_made(self, status: os.stat_result) -> Entry:
        entry = self._entries[identity(status)] = Entry(status)
        entry.is_new = entry.is_counted = True
        self.files += 1
        return entry

    def note_freed(self, status: os.stat_result) -> None:
        """Note that an existing file was removed or emptied, which makes room on a shared disk."""
        if status.st_size >= _UNREPORTED_BYTES:
            self._cached_room = None

    def watch(self, descriptor: int, status: os.stat_result, path: str | None) -> Entry:
        """Start measuring a file that has been opened for writing."""
        if (key := identity(status)) not in self.watched:
            if len(self.watched) >= self._next_sweep:
                self.sweep()
            entry = self._entries.get(key) or Entry(status)
            entry.pin, entry.modified = beneath.pin(descriptor), status.st_mtime_ns
            self._entries[key] = self.watched[key] = entry
            self._note_size(entry)
        entry = self.watched[key]
        entry.path, entry.writer = path, None
        if path is not None:
            self.changes.note_opened(path)
        return entry

    def before_unlink(self, place: Place) -> None:
        """Pin a file that is about to be unlinked, since it uses disk until its last close."""
        if (entry := self._entries.get(key := identity(place.require()))) and place.is_file:
            if key not in self.watched:
                if len(self.watched) >= self._next_sweep:
                    self.sweep()
                entry.pin = place.pin()
                self.watched[key] = entry
            elif entry.path is not None:
                self.measure(entry)

    def after_unlink(self, status: os.stat_result) -> None:
        entry = self._entries.get(key := identity(status))
        if entry is None or not entry.is_new:
            self.note_freed(status)
        if entry and key in self.watched:
            entry.path = None
        elif entry and not stat.S_ISREG(status.st_mode):
            self.files -= self._entries.pop(key).is_counted

    def note_moved(self, old: str, new: str) -> None:
        for entry in self.watched.values():
            entry.path = entry.path and after_move(entry.path, old, new)

    def rebase(self, entry: Entry, base: int) -> None:
        self.growth -= entry.growth
        entry.base = base
        self.growth += entry.growth

    def measure(self, entry: Entry) -> os.stat_result:
        status = os.fstat(entry.pin)
        if status.st_size != entry.size or status.st_mtime_ns != entry.modified:
            self.growth -= entry.growth
            entry.size, entry.modified = status.st_size, status.st_mtime_ns
            self.growth += entry.growth
            self._note_size(entry)
            entry.writer = entry.writer and "this"
            if entry.path is not None:
                self.changes.note_written(entry.path)
        return status

    def share_open_files(self) -> None:
        """Note that the open files of the data directory are now open in a session and a branch."""
        for entry in self.watched.values():
            entry.writer = "neither" if entry.path and entry.path[0] != "/" else None

    def pass_over_writes(self) -> None:
        """Attribute changes to the shared files to another branch. Call this between steps."""
        for entry in self.watched.values():
            status = os.fstat(entry.pin)
            is_changed = status.st_size != entry.size or status.st_mtime_ns != entry.modified
            if entry.writer and is_changed:
                entry.base = entry.size = status.st_size
                entry.modified, entry.writer = status.st_mtime_ns, "another"
        self._find_largest()

    def left_to_others(self) -> list[Identity]:
        """Return the shared files that another branch wrote last, or may be about to write.

        This side must not write to them as it closes, as a ZipFile or a GzipFile would.
        """
        self.pass_over_writes()
        return [
            key
            for key, entry in self.watched.items()
            if entry.writer == "another"
            or (
                entry.writer == "neither"
                and openers.is_open_elsewhere(entry.pin, self.processes, for_writing=True)
            )
        ]

    def sweep(self) -> None:
        """Measure each file that may be open, and stop watching those that are closed."""
        for key, entry in list(self.watched.items()):
            has_name = bool(self.measure(entry).st_nlink)
            if openers.is_open(entry.pin, self.processes, for_writing=has_name):
                continue
            self.measure(entry)  # it may have been written and closed since the first measurement
            os.close(self.watched.pop(key).pin)
            if not has_name:
                self.growth -= entry.growth
                self.files -= self._entries.pop(key).is_counted
        self._next_sweep = len(self.watched) + _PINS_BETWEEN_SWEEPS
        self._find_largest()

    def _find_largest(self) -> None:
        self._largest_base = self._largest_size = 0
        for entry in self.watched.values():
            self._note_size(entry)

    def _note_size(self, entry: Entry) -> None:
        self._largest_base = max(self._largest_base, entry.base)
        self._largest_size = max(self._largest_size, entry.size)

    @property
    def _write_limit_message(self) -> str:
        return f"A run may write {self.write_mb:g} MB in all. Write less."

    def _disk_room(self, size: int = 0, files: int = 0) -> DiskRoom | None:
        if self.ask_disk is None:
            return None
        growth, count = self.growth + size, self.files + files
        if (
            self._cached_room is None
            or abs(growth - self._reported.growth) >= _UNREPORTED_BYTES
            or abs(count - self._reported.files) >= _UNREPORTED_FILES
        ):
            use = self.disk_use(size, files)
            if room := self.ask_disk(use._replace(wants_it_exact=self._cached_room is None)):
                self._reported, self._cached_room = use, room
        return self._cached_room
