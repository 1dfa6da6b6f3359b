"""The unbuffered file beneath `open`, where it is written or has a byte order mark."""

import os
import sys
from typing import TYPE_CHECKING, Any

from ...protocol import messages
from ..host_client import host
from .explaining import explain

if TYPE_CHECKING:
    from io import FileIO as _Base
else:
    _Base = object  # `Kinds` adds the real one

losses: list[OSError] = []  # a finalizer swallows its exceptions
_unwound: list[BaseException | None] = []  # for each file that an exception closed, the one outside


def tell_if_recovered() -> None:
    """Files that an exception closed take their names once the script has got past it."""
    if _unwound and all(sys.exception() is outer for outer in _unwound):
        _unwound.clear()
        host.tell(messages.Recovered())


def forget_exceptions() -> None:
    """At the end of a step, where the host settles those files itself."""
    _unwound.clear()


class _Watched(_Base):
    number: int
    is_wrapped = _is_changed = _is_finalizing = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._outer_exception = sys.exception()
        super().__init__(*args, **kwargs)

    def write(self, data: Any) -> int:
        self._is_changed = True
        try:
            return super().write(data)
        except OSError as failure:
            self._fail(failure)
            raise

    def truncate(self, size: int | None = None) -> int:
        self._is_changed = True
        try:
            return super().truncate(size)
        except OSError as failure:
            self._fail(failure)
            raise

    def close(self) -> None:
        if not self.closed and self.closefd and self.writable():
            # `open(path, "w").write(1 / 0)` drops the file before any exception is being handled.
            is_unwinding = self._is_finalizing and not self._is_changed
            if is_unwinding or sys.exception() is not self._outer_exception:
                _unwound.append(self._outer_exception)
                host.tell(messages.Closing(self.number, True))
            elif self._is_finalizing:
                host.tell(messages.Closing(self.number, False))
        try:
            super().close()
        except OSError as failure:
            self._fail(failure)
            raise

    def _fail(self, failure: OSError) -> None:
        try:
            explain(failure)
        except OSError as explained:
            failure = explained
            raise
        finally:
            losses[:] = [OSError(*failure.args)]

    def _dealloc_warn(self, source: object) -> None:
        """The layers above call this as they are finalized while open."""
        self._is_finalizing = True

    def __del__(self) -> None:
        if not self.is_wrapped:  # in a cycle this may go first, while the buffer still holds data
            self._is_finalizing = True
            super().__del__()


class _Marked(_Watched):
    """The text above does not see the mark, so `seek(0)` and `truncate` leave it in place."""

    mark_size = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        start = self.mark_size if whence == os.SEEK_SET and offset >= 0 else 0
        return super().seek(start + offset, whence) - self.mark_size

    def tell(self) -> int:
        return self.seek(0, os.SEEK_CUR)

    def truncate(self, size: int | None = None) -> int:
        size = self.tell() if size is None else size
        return super().truncate(size + self.mark_size) - self.mark_size


class Kinds:
    """The classes of raw file. Python reads lines faster from its own than from a subclass."""

    def __init__(self, base: type) -> None:
        self.plain: Any = base
        self.watched: Any = type("FileIO", (_Watched, base), {"__module__": "_io"})
        self.marked: Any = type("FileIO", (_Marked, base), {"__module__": "_io"})
