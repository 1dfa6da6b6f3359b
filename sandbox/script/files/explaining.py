"""A trapped call can give only an errno. For Python's own functions, the host is asked why."""

import errno
import os
from collections.abc import Callable, Iterable
from itertools import filterfalse
from threading import get_native_id
from typing import Any, Self

from ...paths import is_unlisted
from .mount import ask, mount

_EXPLAINED = """
    chdir chmod ftruncate link lstat mkdir open pwrite readlink remove rename replace rmdir stat
    symlink truncate unlink utime
"""
_SAY_ALL = (errno.ENOENT, errno.EEXIST, errno.EISDIR, errno.ENOTDIR)


def explain(failure: OSError) -> None:
    """Raises the exception with the host's words, if it has any."""
    if mount.is_active and mount.is_trapped and failure.errno not in _SAY_ALL:
        try:
            ask("explain", get_native_id())
        except OSError as explained:
            raise explained from None


def functions() -> dict[str, Callable[..., Any]]:
    """To take the place of those of `os`."""
    listdir, scandir = _explaining(os.listdir), _explaining(os.scandir)
    return {
        **{name: _explaining(getattr(os, name)) for name in _EXPLAINED.split()},
        **{name: _by_number(_explaining(getattr(os, name))) for name in ("read", "write", "close")},
        "listdir": lambda path=None: sorted(filterfalse(is_unlisted, listdir(path))),
        "scandir": lambda path=None: Scan(scandir(path)),
    }


class Scan:
    """In order and without capsand's own names, so that a script does the same on every disk."""

    def __init__(self, entries: Iterable[Any]) -> None:
        shown = (entry for entry in entries if not is_unlisted(entry.name))
        self._entries = iter(sorted(shown, key=lambda entry: entry.name))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())


def _explaining(original: Callable[..., Any]) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        except OSError as failure:
            explain(failure)
            raise

    return function


def _by_number(original: Callable[..., Any]) -> Callable[..., Any]:
    def function(fd: int, *args: Any) -> Any:
        mount.check_number(fd)
        return original(fd, *args)

    return function
