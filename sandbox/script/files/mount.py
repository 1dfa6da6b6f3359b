"""Which paths are the data directory's, and how an Err from `fs` becomes the usual exception."""

import errno
import os
from typing import Any

from ...messages import DATA_ROOT
from ...results import Err
from ..host_client import host

_USUAL = {
    "file_not_found": errno.ENOENT,
    "not_a_file": errno.EISDIR,
    "not_a_directory": errno.ENOTDIR,
}
_EXPLAINED = {
    "invalid_argument": errno.EINVAL,
    "io_error": errno.EIO,
    "resource_limit": errno.EDQUOT,
}
_NOT_GRANTED = "fs is not granted, so there are no files to use"
_OUTSIDE = "The path is outside the data directory. Use a relative one, such as 'notes/a.txt'"


class Mount:
    def __init__(self) -> None:
        self.is_active = False  # not while the fork server loads its libraries
        self.is_restricted = False
        self.library: tuple[str, ...] = ()  # each with a slash at its end
        self.folder = ""  # the working directory; likewise, unless it is empty
        self._fs: Any = None

    def activate(self, fs: object, *, restricted: bool) -> None:
        self.is_active, self.is_restricted = True, restricted
        self._fs = fs if hasattr(type(fs), "_status") else None

    @property
    def has_fs(self) -> bool:
        return self._fs is not None

    @property
    def fs(self) -> Any:
        if self._fs is None:
            host.warn(f"{_NOT_GRANTED}.")  # in case the exception is swallowed
            raise PermissionError(errno.EACCES, _NOT_GRANTED)
        return self._fs

    def route(self, path: Any, *, only_looks: bool = False) -> str | None:
        """The path as `fs` takes it. None: it is for the system to answer, under its own rules."""
        if not self.is_active or isinstance(path, int):
            return None
        text = os.fsdecode(path)
        if "\0" in text:
            raise ValueError("embedded null byte")
        if not text:
            raise error(errno.ENOENT, path)
        if (os.path.normpath(text) + "/").startswith(self.library):
            return None
        if not (inside := self.relative(text)).startswith("/"):
            return inside
        if self.is_restricted and not (only_looks and text == "/"):  # `os.makedirs` looks there
            raise OSError(errno.ENOENT if only_looks else errno.EACCES, _OUTSIDE)
        return None

    def relative(self, path: str) -> str:
        """To the data directory, if it is inside."""
        if (path + "/").startswith(DATA_ROOT + "/"):
            return path[len(DATA_ROOT) :].lstrip("/")
        return path if path.startswith("/") else self.folder + path


class _Undecodable(UnicodeDecodeError):
    def __str__(self) -> str:
        return self.reason


_Undecodable.__name__ = _Undecodable.__qualname__ = UnicodeDecodeError.__name__
mount = Mount()


def error(number: int, *names: Any) -> OSError:
    shown = [os.fspath(name) if isinstance(name, os.PathLike) else name for name in names]
    second = (None, *shown[1:]) if shown[1:] else ()
    return OSError(number, os.strerror(number), *shown[:1], *second)


def value_of(result: Any, *names: Any) -> Any:
    """An Ok's value. `names` are the paths as the script wrote them."""
    if not isinstance(result, Err):
        return result.value
    if result.code in _USUAL:
        raise error(_USUAL[result.code], *names)
    if result.code == "encoding":
        raise _Undecodable("utf-8", b"", 0, 0, result.error)
    raise OSError(_EXPLAINED.get(result.code, errno.EACCES), result.error)
