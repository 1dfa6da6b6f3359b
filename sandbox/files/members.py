"""The file operations behind `fs` and the readers. The application calls them by name.

Each method takes paths as a script spelled them, and reports a failure as an `UnwrapError`.
"""

import contextlib
import itertools
import os
import socket
import stat
import sys
from collections.abc import Iterator
from typing import NamedTuple

from ..paths import OLD_FOLDER, is_kept_copy
from ..results import UnwrapError, refuse
from . import listing
from .beneath import closing
from .draft import write_at
from .errors import explained
from .mounts import check_spelling
from .place import Place
from .renaming import rename
from .whole_file import WholeFile, read_range
from .workspace import Workspace

# Handle numbers are never reused, so a handle from an earlier run can't name a later run's file.
_handle_numbers = itertools.count()


class Found(NamedTuple):
    """The result of looking up a path."""

    path: str  # resolved: relative to the data directory, or absolute if it lies elsewhere
    status: os.stat_result | None
    is_in_the_directory: bool  # if so, an application's own reader can open it by `path`
    missing_folders: int


class Members:
    def __init__(self, space: Workspace, files: dict[int, WholeFile]) -> None:
        self._space = space
        self._files = files

    def look(self, path: str) -> Found:
        with self._reading(path) as place:
            return _found(place)

    def stat(self, path: str) -> os.stat_result:
        with self._reading(path) as place:
            return place.require()

    def find_file(self, path: str) -> Found:
        with self._reading(path) as place:
            place.require_file()
            return _found(place)

    def real_paths(self, paths: list[str], is_read: bool) -> list[str]:
        """Return where the paths lead, for `on_call`. Skip paths that can't be resolved."""
        found = []
        for path, follow in itertools.product(paths, (False, True)):
            with contextlib.suppress(UnwrapError), self._at(path, follow, is_read) as place:
                found += paths_to_judge(place)
        return found

    def list_folder(self, path: str) -> list[tuple[str, bool]]:
        return listing.list_folder(self._space, path)

    def subfolders(self, path: str) -> list[str]:
        with self._reading(path) as place:
            entries = listing.visible_entries(self._space, place)
            return [name for name, kind, _ in entries if kind == stat.S_IFDIR]

    def glob(self, pattern: str) -> list[str]:
        return listing.glob(self._space, pattern)

    def read(self, path: str, offset: int = 0, length: int | None = None) -> bytes:
        with self._reading(path) as place, open(place.open_file(), "rb", 0) as file:
            size = place.require().st_size
            end = size if length is None else min(offset + length, size)
            return read_range(file.fileno(), path, offset, end)

    def open_for_parser(self, path: str) -> tuple[Found, int]:
        """Return a descriptor from which a parser's worker can get the open file.

        A process loses its POSIX locks on a file when it closes any descriptor of that file. So the
        application gets a socket with the descriptor queued in it, and only a worker receives that.
        """
        with self._reading(path) as place:
            file = place.open_file()
            if sys.platform != "linux":  # elsewhere, MSG_PEEK does not deliver descriptors
                return _found(place), file
            with closing(file):
                ours, theirs = socket.socketpair()
                with ours, theirs:
                    socket.send_fds(ours, [b"\0"], [file])
                    return _found(place), theirs.detach()

    def check_target(self, path: str) -> Found:
        """Refuse unless a file may be written at `path`."""
        with self._at(path) as place:
            self._space.check_replaceable(place)
            return _found(place)

    def write(self, path: str, data: bytes) -> None:
        with self._at(path) as place, contextlib.closing(self._space.begin_draft(place)) as draft:
            self._space.make_room(draft, len(data))
            write_at(draft.descriptor, 0, data)
            self._space.land(draft)

    def lend_target(self, path: str) -> Found:
        """Check and prepare a path that the application's own code is about to write."""
        with self._at(path) as place:
            self._space.check_replaceable(place)
            self._space.ledger.require(size=1)
            found = _found(place)
            if place.status:
                self._space.keep_copy(place)
            self._space.make_parents(place)
            return found

    def count_target(self, before: Found, was_written: bool) -> None:
        """Count what was written after `lend_target`, or remove the folders that it created."""
        ledger, path = self._space.ledger, before.path
        with self._at(path) as place:
            entry = place.status and ledger.entry_of(place.status)
            if was_written and place.status and not (entry and entry.is_new):
                growth = place.status.st_size - (before.status.st_size if before.status else 0)
                try:
                    ledger.require(max(growth, 0), files=not before.status)
                except UnwrapError:
                    if not before.status:
                        place.remove()
                        self.count_target(before, False)
                    raise
                ledger.growth += max(growth, 0)
                ledger.files += not before.status
                ledger.changes.note_written(path, is_new=not before.status)
        with contextlib.suppress(UnwrapError):  # another run has put a file in the folder
            for _ in range(0 if was_written else before.missing_folders):
                self.remove(path := os.path.dirname(path))
                ledger.files -= 1

    def make_folder(self, path: str) -> None:
        with self._at(path) as place:
            if place.status and not place.is_folder:
                refuse("not_a_directory", f"Not a directory: {path} is a file")
            with contextlib.suppress(FileExistsError):
                self._space.make_folder(place)

    def remove(self, path: str) -> None:
        with self._at(path, follow=False) as place:
            self._space.remove(place)

    def move(self, src: str, target: str) -> None:
        """Move `src`. A link at `target` is replaced, but must lead where a file may be put."""
        with self._at(src, follow=False) as old:
            old.require()
            with self._at(target) as resolved:
                if resolved.absolute == old.absolute:
                    return
                is_inside = resolved.absolute.startswith(old.absolute + "/")
                if (resolved.status or not old.is_folder) and not is_inside:
                    self._space.check_replaceable(resolved, is_a_move=True)
                if old.is_link and resolved.shown in self.real_paths([src], False)[1:]:
                    message = f"{old.shown} is a link to {resolved.shown}, and would replace it."
                    refuse("invalid_argument", message)
            with self._at(target, follow=False) as new:
                rename(self._space, old, new)

    def open_file(self, path: str, mode: str) -> tuple[int, str]:
        """Open a `WholeFile`, and return its handle number and its path."""
        with self._at(path, loosely=mode == "r") as place:
            drafted = (each.absolute for each in self._files.values() if each.draft)
            file = WholeFile(self._space, place, mode, place.absolute not in drafted)
        self._files[number := next(_handle_numbers)] = file
        return number, file.path

    def use_file(self, number: int, method: str, *arguments: object) -> object:
        is_closing = method in ("close", "abandon")
        if file := (self._files.pop if is_closing else self._files.get)(number, None):
            return getattr(file, method)(*arguments)
        refuse("io_error", "The file was closed when the run that opened it ended. Open it again.")

    def _reading(self, path: str) -> contextlib.AbstractContextManager[Place]:
        return self._at(path, loosely=True)

    @contextlib.contextmanager
    def _at(self, path: str, follow: bool = True, loosely: bool = False) -> Iterator[Place]:
        space = self._space
        with (
            explained(path),
            space.mounts.resolve(check_spelling(path), space.folder, follow, loosely) as place,
        ):
            yield place


def paths_to_judge(place: Place) -> list[str]:
    """Return the paths to show `on_call`. A kept copy also goes by its original's path."""
    shown = place.shown
    return [shown, shown[len(OLD_FOLDER) + 1 :]] if is_kept_copy(shown) else [shown]


def _found(place: Place) -> Found:
    return Found(place.shown, place.status, place.is_in_the_directory, len(place.missing))
