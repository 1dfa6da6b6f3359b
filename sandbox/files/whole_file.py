"""Implements `fs.openFile`: a file whose changes all land at `close`, or not at all."""

import contextlib
import copy
import os
from collections.abc import Callable

from ..paths import after_move
from ..protocol.supervision import MOST_BYTES_READ
from ..results import UnwrapError, refuse
from .beneath import closing
from .draft import Draft, append_whole, check_written, copy_contents, write_at
from .errors import explained
from .place import Place
from .workspace import Workspace

_LAST_OFFSET = 1 << 62


def read_range(descriptor: int, path: str, start: int, end: int) -> bytes:
    if end - start > MOST_BYTES_READ:
        refuse(
            "resource_limit",
            f"One call reads at most 64 MiB, and this would be {end - start} bytes of {path}. "
            "Read it in pieces, with open() or fs.readBytes(path, offset, length).",
        )
    pieces = []
    while start < end and (piece := os.pread(descriptor, end - start, start)):
        pieces.append(piece)
        start += len(piece)
    return b"".join(pieces)


class WholeFile:
    """An open file whose contents are the first `_kept` bytes of the old file, then the draft."""

    def __init__(self, space: Workspace, place: Place, mode: str, is_first_draft: bool) -> None:
        """Open the file. If it has several drafts, only the first gets the old size for free."""
        self.path, self.absolute = place.shown, place.absolute
        self._space, self._mode = space, mode[0]
        self._failure: UnwrapError | None = None
        self._source, self._kept = -1, 0
        self.draft: Draft | None = None
        if self._mode == "x" and place.status:
            refuse("io_error", f"The file exists already: {self.path}")
        with contextlib.ExitStack() as held:
            if self._mode == "r" or (mode == "a+" and place.status):
                self._source = place.open_file()
                held.callback(os.close, self._source)
            if self._mode in "ra" and place.status:
                self._kept = place.status.st_size
            if mode != "r":
                free_bytes = None if is_first_draft and self._mode != "a" else 0
                self.draft = space.begin_draft(place, free_bytes)
                held.callback(self.draft.close)
            self._held = held.pop_all()
        self._original = place.status
        self._replaces: os.stat_result | bool | None = True  # `only_if` for `Workspace.land`
        self._is_changed = self._mode in "wx" or (self._mode == "a" and not place.status)
        self._position = self._kept if self._mode == "a" else 0

    def read(self, size: int) -> bytes:
        start, end = self._position, self._size()
        end = end if size < 0 else min(start + size, end)
        with explained(self.path):
            data = read_range(self._source, self.path, start, min(end, self._kept))
            if self.draft:
                start = max(start - self._kept, 0)
                data += read_range(self.draft.descriptor, self.path, start, end - self._kept)
        self._position += len(data)
        return data

    def write(self, data: bytes) -> None:
        self._change(lambda draft: self._write(draft, data))

    def truncate(self, size: int) -> None:
        self._change(lambda draft: self._truncate(draft, size))

    def seek(self, offset: int, whence: int) -> int:
        starts = {0: 0, 1: self._position, 2: self._size()}
        if whence not in starts or not 0 <= starts[whence] + offset <= _LAST_OFFSET:
            refuse("invalid_argument", "seek takes a whence of 0, 1 or 2, and no place before 0.")
        self._position = starts[whence] + offset
        return self._position

    def close(self) -> None:
        """Put the changes in place, unless one of them has failed."""
        try:
            if self._failure:
                raise self._failure
            if self.draft and self._is_changed:
                with explained(self.path):
                    self._land(self.draft)
                self._is_changed = False
        finally:
            self.abandon()

    def abandon(self) -> None:
        self._held.close()
        if self._is_changed:
            self._space.warn(f"{self.path} was not finished, so it was left as it was.")

    def copy_for(
        self,
        space: Workspace,
        reopen: Callable[[int, int], int],
        status_of: Callable[[os.stat_result], os.stat_result],
    ) -> "WholeFile":
        """Return a copy for a branch. `reopen` and `status_of` map a file to the branch's copy."""
        clone = copy.copy(self)
        clone._space, clone._original = space, self._original and status_of(self._original)
        if isinstance(self._replaces, os.stat_result):
            clone._replaces = status_of(self._replaces)
        with contextlib.ExitStack() as held:
            if self._source >= 0:
                clone._source = reopen(self._source, os.O_RDONLY)
                held.callback(os.close, clone._source)
            if self.draft:
                entry = self._space.measured(self.draft)
                size = entry.size
                with space.mounts.locate(self.absolute) as place:
                    is_in_real_directory = place.root.is_data and not place.root.is_staged
                    if size and is_in_real_directory and self._mode == "a":  # it would land twice
                        refuse("unsupported", f"it has yet to append to {self.path}. Close that")
                    clone.draft = space.begin_draft(place, entry.credit)
                held.callback(clone.draft.close)
                space.measured(clone.draft).base = max(size, entry.credit)
                copy_contents(self.draft.descriptor, clone.draft.descriptor, size, space.check_time)
            clone._held = held.pop_all()
        return clone

    def follow_rename(self, old: str, new: str) -> None:
        self.absolute = after_move(self.absolute, old, new)
        if self.draft:
            self.draft.absolute = self.absolute

    def outlast_step(self) -> None:
        """Stay open past a step. Until the next write, `close` won't replace a newer file."""
        if self._is_changed:
            self._space.warn(f"{self.path} is still open. Its changes show once it is closed.")
            if self._replaces is True:
                locate = self._space.mounts.locate
                with contextlib.suppress(OSError, UnwrapError), locate(self.absolute) as place:
                    self._replaces = place.status

    def _land(self, draft: Draft) -> None:
        if self._mode != "a":
            only_if = self._replaces if self._mode == "w" else self._original
            with contextlib.suppress(FileExistsError):
                if self._space.land(draft, only_if=only_if):
                    return
            refuse("io_error", f"{self.path} changed while it was open, so this was not written.")
        check_written(draft.descriptor)
        with self._space.mounts.locate(self.absolute) as place:
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
            with closing(self._space.open(place, flags)) as descriptor:
                append_whole(descriptor, draft.descriptor)
                # The bytes were counted as the draft grew, in this step or in an earlier one.
                ledger, entry = self._space.ledger, self._space.measured(draft)
                if target := ledger.entry_of(os.fstat(descriptor)):
                    ledger.rebase(target, target.base + entry.size - entry.growth)
        os.ftruncate(draft.descriptor, 0)

    def _change(self, change: Callable[[Draft], None]) -> None:
        """Apply a change. Once one has failed, all later ones fail and the draft never lands."""
        assert self.draft
        self._is_changed = self._replaces = True
        if self._failure is None:
            try:
                with explained(self.path):
                    return change(self.draft)
            except UnwrapError as refusal:
                self._failure = refusal
        raise self._failure

    def _write(self, draft: Draft, data: bytes) -> None:
        if self._kept and self._mode == "r":
            self._copy_old_contents(draft, self._kept)
        offset = self._size() if self._mode == "a" else self._position
        self._space.make_room(draft, offset + len(data) - self._kept)
        write_at(draft.descriptor, offset - self._kept, data)
        self._position = offset + len(data)

    def _truncate(self, draft: Draft, size: int) -> None:
        if not 0 <= size <= _LAST_OFFSET:
            refuse("invalid_argument", "A size of a file can't be negative, or so large.")
        if size < self._kept or (self._kept and self._mode == "r"):
            self._copy_old_contents(draft, min(size, self._kept))
        self._space.make_room(draft, size - self._kept)
        os.ftruncate(draft.descriptor, size - self._kept)

    def _copy_old_contents(self, draft: Draft, size: int) -> None:
        """Make the draft hold the whole file, starting with `size` bytes of the old contents."""
        if self._source < 0:
            with self._space.mounts.locate(self.absolute) as place:
                self._source = place.open_file()
            self._held.callback(os.close, self._source)
        self._space.make_room(draft, size)
        os.ftruncate(draft.descriptor, 0)
        copy_contents(self._source, draft.descriptor, size, self._space.check_time)
        self._kept, self._mode = 0, "r"

    def _size(self) -> int:
        return self._kept + (os.fstat(self.draft.descriptor).st_size if self.draft else 0)
