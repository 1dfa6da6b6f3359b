"""The disk limit of one workspace, which its runs and its uploads share while they go on.

Each write is added to an estimate that is never too low. Only when that would pass the limit is the
folder measured, so what has been replaced or removed counts for nothing. All of this runs on
threads, and never on the event loop.
"""

import contextlib
import os
import stat
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import attrs

from ...capabilities.core.budget import Budget
from ...capabilities.fs.directory import DataDirectory, explained
from ...capabilities.fs.workspace import Workspace
from ...sandbox import gil_fairness
from ...sandbox.paths import is_unlisted
from .limits import MB, ServiceLimits
from .refusals import too_large

_MAKE_ROOM = "Delete files that are no longer needed."


class Usage(NamedTuple):
    size: int = 0
    files: int = 0

    def plus(self, size: int, files: int) -> "Usage":
        return Usage(self.size + size, self.files + files)


def walk(directory: DataDirectory) -> Iterator[tuple[str, os.stat_result]]:
    """All that is in it, at any depth. No link is followed."""

    def unless_gone(error: OSError) -> None:
        if not isinstance(error, (FileNotFoundError, NotADirectoryError, PermissionError)):
            raise error

    with explained("the workspace"):
        for path, folders, files, folder in os.fwalk(dir_fd=directory.root, onerror=unless_gone):
            folders[:] = [name for name in folders if not is_unlisted(name)]
            for name in folders + files:
                gil_fairness.give_way()
                with contextlib.suppress(FileNotFoundError):
                    status = os.stat(name, dir_fd=folder, follow_symlinks=False)
                    yield f"{path}/{name}".removeprefix("./"), status


def _measure(directory: DataDirectory) -> Usage:
    sizes = [status.st_size * stat.S_ISREG(status.st_mode) for _, status in walk(directory)]
    return Usage(sum(sizes), len(sizes))


def _held_by(space: Workspace) -> Usage:
    """What a session keeps between steps, where no listing shows it: `/tmp`, and unnamed files."""
    descriptors = [each.draft.descriptor for each in space.drafts()]
    descriptors += [each.descriptor for each in space.open_files]
    unnamed = {s.st_ino: s.st_size for s in map(os.fstat, descriptors) if not s.st_nlink}
    scratch = _measure(space.scratch) if space.scratch else Usage()
    return scratch.plus(sum(unnamed.values()), 0)


@attrs.define(eq=False)
class _Claim:
    """What one run or upload has written, which the folder may not show until it has ended."""

    usage: Usage = attrs.Factory(Usage)
    replaced_size: Callable[[], int] = int  # of the file that an upload will take the place of


class Disk:
    def __init__(self, directory: DataDirectory, limits: ServiceLimits) -> None:
        self._directory = directory
        self._limits = limits
        self._lock = threading.Lock()
        self._estimate: Usage | None = None
        self._claims: set[_Claim] = set()
        self._held: weakref.WeakKeyDictionary[Workspace, Usage] = weakref.WeakKeyDictionary()

    def budget(self, replaced_size: Callable[[], int] = int, **limits: Any) -> Budget:
        """One that keeps to this disk's limit too. Its `end` must be called."""
        budget = _DiskBudget(disk=self, claim=_Claim(replaced_size=replaced_size), **limits)
        claim, spaces = budget.claim, budget.watchers.values()
        budget.at_end(lambda: self._release(claim, list(spaces)))
        return budget

    def ask(self, claim: _Claim, size: int, files: int, *, is_taken: bool) -> None:
        with self._lock:
            if not self._estimate or self._shortage(self._estimate, claim, size, files):
                self._estimate = self._measured()
                if shortage := self._shortage(self._estimate, claim, size, files):
                    raise too_large(shortage, _MAKE_ROOM)
            if is_taken:
                self._estimate = self._estimate.plus(size, files)
                claim.usage = claim.usage.plus(size, files)
                self._claims.add(claim)

    def _shortage(self, used: Usage, claim: _Claim, size: int, files: int) -> str | None:
        most_mb, most_files = self._limits.max_disk, self._limits.max_files
        excess = used.size + size - most_mb * MB
        if size > 0 and excess > 0 and excess > claim.replaced_size():
            return f"A workspace may use {most_mb:g} MB of disk (--max-disk), and this needs more."
        if files > 0 and used.files + files > most_files:
            return f"A workspace may have {most_files} files and folders (--max-files)."
        return None

    def _measured(self) -> Usage:
        """This counts twice what a run under way has finished, so the estimate may be less."""
        usage = _measure(self._directory)
        for more in (*(claim.usage for claim in self._claims), *self._held.values()):
            usage = usage.plus(*more)
        is_at_rest = not (self._estimate and self._claims)
        return usage if is_at_rest else Usage(*map(min, usage, self._estimate or usage))

    def _release(self, claim: _Claim, spaces: list[Workspace]) -> None:
        held = {}
        with contextlib.suppress(Exception):  # the run has ended, and its outcome must stand
            held = {
                each: _held_by(each) for each in spaces if any(claim.usage) or each in self._held
            }
        with self._lock:
            self._claims.discard(claim)
            self._held.update(held)


@attrs.define(kw_only=True)
class _DiskBudget(Budget):
    disk: Disk
    claim: _Claim

    def check_room(self, size: int = 0, files: int = 0) -> None:
        super().check_room(size, files)
        self.disk.ask(self.claim, size, files, is_taken=False)

    def spend(self, size: int = 0, files: int = 0) -> None:
        super().check_room(size, files)
        self.disk.ask(self.claim, size, files, is_taken=True)
        self.bytes_written += size
        self.files_made += files
