"""A file object on the worker's descriptor."""

import errno
import io
import os
from typing import Any


class SharedFile(io.RawIOBase):
    """Keeps its own position, since the document's workers share the descriptor's offset."""

    mode = "rb"

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._position = 0

    def fileno(self) -> int:
        return self._descriptor

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = os.pread(self._descriptor, min(len(buffer), 1 << 20), self._position)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        pieces = []
        while piece := os.pread(self._descriptor, self._bytes_left(), self._position):
            pieces.append(piece)
            self._position += len(piece)
        return b"".join(pieces)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence != os.SEEK_SET:
            offset += self._position if whence == os.SEEK_CUR else self._size()
        if offset < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = offset
        return offset

    def _size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def _bytes_left(self) -> int:
        return max(self._size() - self._position, 0)
