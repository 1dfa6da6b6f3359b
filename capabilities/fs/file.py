"""An open file, for data too large to pass in one piece."""

import contextlib
import os
import weakref
from collections.abc import Callable
from typing import Self

from ...sandbox.protocol.wire import MAX_VALUE_BYTES
from ...sandbox.results import Err, Ok, Result, UnwrapError
from ..core.budget import Spender, current_budget
from ..core.interface import capability, hook, traits
from ..core.refusals import refusals_as_err, refuse
from .directory import DataDirectory, explained
from .draft import write_at
from .life import Event, NewContents

MODES = ("r", "w", "a", "x", "r+", "w+", "a+", "x+")
_LAST_OFFSET = 1 << 62


def read_range(descriptor: int, path: str, offset: int, length: int | None) -> bytes:
    size = os.fstat(descriptor).st_size
    end = size if length is None else min(offset + length, size)
    _check_one_read(end - offset, path)
    return _read(descriptor, offset, end)


def _check_one_read(size: int, path: str) -> None:
    if size > MAX_VALUE_BYTES:
        refuse(
            "resource_limit",
            f"One call reads at most 64 MiB, and this would be {size} bytes of {path}. "
            "Read it in pieces, with open() or fs.readBytes(path, offset, length).",
        )


def _check_offset(offset: int) -> None:
    if not 0 <= offset <= _LAST_OFFSET:
        refuse("invalid_argument", "A position or a size in a file can't be negative, or so large.")


def _read(descriptor: int, start: int, end: int) -> bytes:
    pieces = []
    while start < end and (piece := os.pread(descriptor, end - start, start)):
        pieces.append(piece)
        start += len(piece)
    return b"".join(pieces)


@capability
class File(Spender):
    """An open file of bytes. What is written shows under its name when it is closed."""

    def __init__(self, directory: DataDirectory, path: str, mode: str) -> None:
        self._mode = mode
        self._failure: Err | None = None
        # The bytes are the first `_kept` of `_source`, and then all of the draft's.
        self._source, self._kept = -1, 0
        self._new: NewContents | None = None
        with contextlib.ExitStack() as held, directory.locate(path, writing=mode != "r") as place:
            self._path = place.path
            if mode[0] == "x" and place.status:
                refuse("io_error", f"The file exists already: {path}")
            if mode[0] == "r" or (mode[0] == "a" and place.status):
                self._source = place.open_file()
                held.callback(os.close, self._source)
                held.callback(current_budget().hold(self._source))
                place.status = os.fstat(self._source)
                self._kept = place.status.st_size
            if mode != "r":
                self._new = NewContents(directory, place, mode[0])
            self._position = self._kept if mode[0] == "a" else 0
            self._release = weakref.finalize(self, held.pop_all().close)

    @traits("read")
    @refusals_as_err
    def read(self, size: int | None = -1) -> Result[bytes]:
        """Up to `size` bytes, or all the rest. Empty at the end."""
        self._require("r")
        start, end = self._position, self._size()
        end = end if size is None or size < 0 else min(start + size, end)
        _check_one_read(end - start, self._path)
        with explained(self._path):
            data = _read(self._source, start, min(end, self._kept))
            if self._new:
                data += _read(self._draft, max(start - self._kept, 0), end - self._kept)
        self._position += len(data)
        return Ok(data)

    @traits("write")
    def write(self, data: bytes) -> Result[int]:
        """Write all of `data`. After a failed write, the file is left as it was before opening."""
        return self._change(lambda: self._write(data)).map(lambda _: len(data))

    @traits("write")
    def truncate(self, size: int) -> Result[None]:
        """Cut the file to `size` bytes, or fill it to that size with zeros."""
        return self._change(lambda: self._truncate(size))

    @refusals_as_err
    def seek(self, offset: int, whence: int = 0) -> Result[int]:
        """Move to `offset` from the start (0), from here (1) or from the end (2)."""
        self._require("rwax")
        starts = {0: 0, 1: self._position, 2: self._size()}
        if whence not in starts or not 0 <= starts[whence] + offset <= _LAST_OFFSET:
            refuse("invalid_argument", "seek takes a whence of 0, 1 or 2, and no place before 0.")
        self._position = starts[whence] + offset
        return Ok(self._position)

    @refusals_as_err
    def close(self) -> Result[None]:
        """Put what was written in place. Closing twice is harmless."""
        self._end(Event.CLOSE)
        return Ok(None) if self._failure is None else self._failure

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        self._abandon() if error_type else self.close().unwrap()

    @hook("path")
    def _where(self) -> str:
        return self._path

    @hook("abandon")
    def _abandon(self) -> None:
        self._end(Event.FAILURE)

    def _end(self, event: Event) -> None:
        self._release()
        if self._new:
            self._new.meet(event)

    @property
    def _draft(self) -> int:
        assert self._new
        return self._new.draft.descriptor

    def _change(self, change: Callable[[], None]) -> Result[None]:
        self._require("wax")
        assert self._new
        if self._failure is None:
            try:
                with explained(self._path):
                    change()
            except UnwrapError as refusal:
                self._failure = Err(refusal.error, refusal.code)
            self._new.meet(Event.WRITE if self._failure is None else Event.BAD_WRITE)
        return Ok(None) if self._failure is None else self._failure

    def _write(self, data: bytes) -> None:
        if self._kept and self._mode[0] == "r":
            self._take_copy(self._kept)
        size = self._size()
        offset = size if self._mode[0] == "a" else self._position
        current_budget().spend(len(data) + max(offset - size, 0))  # a hole counts too
        write_at(self._draft, offset - self._kept, data)
        self._position = offset + len(data)

    def _truncate(self, size: int) -> None:
        _check_offset(size)
        if size < self._kept or (self._kept and self._mode[0] == "r"):
            self._take_copy(min(size, self._kept))
        current_budget().spend(max(size - self._size(), 0))
        os.ftruncate(self._draft, size - self._kept)

    def _take_copy(self, size: int) -> None:
        """From here on the draft is the whole file, and starts as `size` bytes of the old one."""
        assert self._new
        self._new.start_from(self._source, size)
        self._kept = 0

    def _size(self) -> int:
        return self._kept + (os.fstat(self._draft).st_size if self._new else 0)

    def _require(self, modes: str) -> None:
        if not self._release.alive:
            raise ValueError("this File is closed")
        if self._mode[0] not in modes and "+" not in self._mode:
            raise ValueError(f"this File was opened with mode '{self._mode}'")
