"""The unbuffered file beneath `open`, on a handle from `fs.openFile`."""

import errno
import io
import os
import weakref
from typing import Any

from .. import proxies
from ..link import link
from .mount import error, mount, value_of

_BYTES_IN_A_CALL = 4 << 20

# A file takes its name only when it is closed. Until then the script finds it here.
writers: "weakref.WeakValueDictionary[str, RawFile]" = weakref.WeakValueDictionary()
losses: list[OSError] = []  # a finalizer swallows its exceptions


class RawFile(io.RawIOBase):
    is_failing = False  # the script has ended in an exception, so its open files are half done

    def __init__(self, path: str, name: Any, mode: str) -> None:
        """`mode` is r, w, a or x, and perhaps a +."""
        self._handle: Any = None
        self.name, self.mode = name, mode[0] + "b" + mode[1:]
        self.path = os.path.normpath(path)
        self.skipped = 0  # a byte order mark, which the text above doesn't see
        self.is_wrapped = self.is_removed = self.is_spoiled = False
        self._writer = writers.get(self.path) if mode == "r" else None
        if self._writer is None:
            self._handle = value_of(mount.fs.openFile(path, mode), name)
        if mode != "r":
            writers[self.path] = self
        self._position = self.size() if mode[0] == "a" else 0

    def readable(self) -> bool:
        return self.mode[0] == "r" or "+" in self.mode

    def writable(self) -> bool:
        return self.mode != "rb"

    def seekable(self) -> bool:
        return True

    def size(self) -> int:
        return int(value_of(self.handle.seek(0, os.SEEK_END), self.name))

    def read_at(self, start: int, size: int) -> bytes:
        data: bytes = value_of(self.handle._read_at(start, size), self.name)
        return data

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self._read(len(view))
        view[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        whole = io.BytesIO()
        while whole.write(self._read(_BYTES_IN_A_CALL)) == _BYTES_IN_A_CALL:
            pass
        return whole.getvalue()

    def write(self, data: Any) -> int:
        self._require(self.writable(), "writing")
        view = memoryview(data).cast("B")
        for start in range(0, 0 if self.is_spoiled else len(view), _BYTES_IN_A_CALL):
            piece = bytes(view[start : start + _BYTES_IN_A_CALL])
            self._position = self._change(self.handle._write_at, self._position, piece)
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        self._require(self.writable(), "writing")
        size = self.tell() if size is None else size
        self._change(self.handle.truncate, size + self.skipped)
        return size

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            start = self.size()
        else:
            start = self._position if whence == os.SEEK_CUR else self.skipped
        if whence not in (0, 1, 2) or start + offset < self.skipped:
            raise error(errno.EINVAL)
        self._position = start + offset
        return self.tell()

    def tell(self) -> int:
        return self._position - self.skipped

    def close(self) -> None:
        super().close()
        handle, self._handle, self._writer = self._handle, None, None
        if handle is None:
            return
        if writers.get(self.path) is self:
            del writers[self.path]
        try:
            if self.is_removed:
                handle._discard()
            if self.is_spoiled or self.is_failing:
                proxies.abandon(handle)
            else:
                self._change(handle.close)
        except BaseException:
            proxies.abandon(handle)
            raise

    def __del__(self) -> None:
        if not self.is_wrapped:  # in a cycle this may go first, while the buffer still holds data
            super().__del__()

    @property
    def handle(self) -> Any:
        self._require(True, "")
        if self._writer is not None and self._writer.closed:
            self._handle = value_of(mount.fs.openFile(self.path), self.name)
            self._writer = None
        return self._handle if self._writer is None else self._writer.handle

    def _read(self, size: int) -> bytes:
        self._require(self.readable(), "reading")
        data = self.read_at(self._position, min(size, _BYTES_IN_A_CALL))
        self._position += len(data)
        return data

    def _change(self, call: Any, *arguments: object) -> Any:
        try:
            return value_of(call(*arguments), self.name)
        except BaseException as failure:
            self.is_spoiled = True
            if isinstance(failure, OSError):
                losses[:] = [OSError(*failure.args)]
                link.warn(f"{self.path} was not written: {failure.strerror}")
            raise

    def _require(self, is_allowed: bool, use: str) -> None:
        if self.closed:
            raise ValueError("I/O operation on closed file")
        if not is_allowed:
            raise io.UnsupportedOperation(f"File not open for {use}")
