"""The unbuffered file beneath `open`, on a handle from `fs.openFile`.

What is written takes the file's name only when the handle is closed. This module keeps that from
showing to the script, and chooses the moment.
"""

import contextlib
import errno
import io
import os
import sys
import weakref
from typing import Any

from .. import proxies
from ..host_client import host
from ..source import is_script
from .mount import error, mount, value_of

_BYTES_IN_A_CALL = 4 << 20
SCRIPTS_OWN = -1000  # what `fileno` gives a script: enough for `os.fsync`

writers: "weakref.WeakValueDictionary[str, RawFile]" = weakref.WeakValueDictionary()  # by path
losses: list[OSError] = []  # a finalizer swallows its exceptions
# Closed by an exception. If that ends the run they are half done, and otherwise they are whole.
_undecided: list["RawFile"] = []


class RawFile(io.RawIOBase):
    is_failing = False  # the script has ended in an exception

    def __init__(self, path: str, name: Any, mode: str) -> None:
        """`mode` is r, w, a or x, and perhaps a +."""
        self._handle: Any = None
        self.name, self.mode = name, mode[0] + "b" + mode[1:]
        self.path = os.path.normpath(path)
        self.skipped = 0  # a byte order mark, which the text above doesn't see
        self.is_wrapped = self.is_removed = False
        self.is_fresh = True  # opened or changed in this step
        self.is_doubtful = False  # that step failed, so only a deliberate close keeps it
        self._is_spoiled = self._is_changed = self._is_finalizing = False
        self._outer_exception = sys.exception()
        decide_handled()
        if mode != "r" or self.path not in writers:
            self._attach(path, mode)
        self._position = self.size() if mode[0] == "a" else 0

    def readable(self) -> bool:
        return self.mode[0] == "r" or "+" in self.mode

    def writable(self) -> bool:
        return self.mode != "rb"

    def seekable(self) -> bool:
        return True

    def fileno(self) -> int:
        if is_script(sys._getframe(1).f_code.co_filename):
            return SCRIPTS_OWN
        raise io.UnsupportedOperation("files have no descriptor here; use their read and write")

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
        for start in range(0, 0 if self._is_spoiled else len(view), _BYTES_IN_A_CALL):
            piece = bytes(view[start : start + _BYTES_IN_A_CALL])
            self._position = self._change("_write_at", self._position, piece)
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        self._require(self.writable(), "writing")
        size = self.tell() if size is None else size
        self._change("truncate", size + self.skipped)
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
        if self.closed:
            return
        super().close()
        self._is_spoiled |= self._is_finalizing and self.is_doubtful
        # `open(path, "w").write(1 / 0)` drops the file before any exception is being handled.
        is_unwinding = self._is_finalizing and not self._is_changed
        is_unwinding |= sys.exception() is not self._outer_exception
        replaces = writers.get(self.path) is self and self.mode[0] != "a"
        if is_unwinding and replaces and not self.is_failing:
            _undecided.append(self)
        else:
            self.finish()

    def finish(self) -> None:
        """Give what was written the file's name. If it is still open, it goes on from there."""
        if writers.get(self.path) is self:
            del writers[self.path]
        if (handle := self._handle) is None:
            return
        try:
            if self.is_removed:
                handle._discard()
            if self._is_spoiled or self.is_failing:
                proxies.abandon(handle)
            else:
                self._change("close")
        except BaseException:
            proxies.abandon(handle)
            raise
        finally:
            self._handle = None

    def supersede(self) -> None:
        """The file is being replaced by another."""
        self.is_removed = True
        self.finish()
        self.is_removed = False

    @property
    def handle(self) -> Any:
        if self._handle is None:
            self._require(True, "")
            if writer := writers.get(self.path):
                return writer.handle
            self._attach(self.path, "r")
        return self._handle

    def _dealloc_warn(self, source: object) -> None:
        """The layers above call this as they are finalized while open."""
        self._is_finalizing = True

    def __del__(self) -> None:
        if not self.is_wrapped:  # in a cycle this may go first, while the buffer still holds data
            self._is_finalizing = True
            super().__del__()

    def _attach(self, path: str, mode: str) -> None:
        """One handle at a time writes to a path, so that none undoes the work of another."""
        if mode != "r" and (earlier := writers.get(self.path)):
            earlier.supersede() if mode[0] == "w" else earlier.finish()
        self._handle = value_of(mount.fs.openFile(path, mode), self.name)
        self._may_write = mode != "r"
        if self._may_write:
            writers[self.path] = self

    def _read(self, size: int) -> bytes:
        self._require(self.readable(), "reading")
        data = self.read_at(self._position, min(size, _BYTES_IN_A_CALL))
        self._position += len(data)
        return data

    def _change(self, member: str, *arguments: object) -> Any:
        try:
            if member != "close":
                self._is_changed = self.is_fresh = True
                if self._handle is None or not self._may_write:
                    self.finish()
                    self._attach(self.path, "a+" if self.mode[0] == "a" else "r+")
            return value_of(getattr(self._handle, member)(*arguments), self.name)
        except BaseException as failure:
            self._is_spoiled = True
            if isinstance(failure, OSError):
                losses[:] = [OSError(*failure.args)]
                host.warn(f"{self.path} was not written: {failure.strerror}")
            raise

    def _require(self, is_allowed: bool, use: str) -> None:
        if self.closed:
            raise ValueError("I/O operation on closed file")
        if not is_allowed:
            raise io.UnsupportedOperation(f"File not open for {use}")


def decide_handled(*, at_the_end: bool = False) -> None:
    """Finish the files whose exception the script has got past."""
    due = [file for file in _undecided if at_the_end or sys.exception() is file._outer_exception]
    _undecided[:] = [file for file in _undecided if file not in due]
    for file in due:
        with contextlib.suppress(OSError):  # it has become a warning and a loss
            file.finish()


def before_a_direct_call(member: str, arguments: tuple[object, ...]) -> None:
    """The script is about to use a capability itself, and must find the files as it left them."""
    if _undecided:
        decide_handled()
    match member, arguments:
        case "writeText" | "writeBytes", (str(path), *_) if os.path.normpath(path) in writers:
            writers[os.path.normpath(path)].supersede()
