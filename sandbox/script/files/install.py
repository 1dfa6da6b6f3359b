"""Puts the data directory's functions in the place of Python's own.

This comes before any library is loaded, since many keep a reference to what they find.
"""

import builtins
import functools
import io
import os
from collections.abc import Callable
from typing import Any

from ...messages import DATA_ROOT
from .. import proxies
from . import descriptors, raw, streams, system
from .mount import mount

_BY_PATH: dict[str, Callable[..., Any]] = {
    "access": system.access,
    "chdir": system.chdir,
    "listdir": system.listdir,
    "lstat": system.lstat,
    "mkdir": system.mkdir,
    "open": descriptors.open,
    "readlink": system.readlink,
    "remove": system.remove,
    "rename": system.rename,
    "replace": system.rename,
    "rmdir": system.rmdir,
    "scandir": system.scandir,
    "stat": system.stat,
    "truncate": system.truncate,
    "unlink": system.remove,
}
_OTHER_FOLDERS = ("dir_fd", "src_dir_fd", "dst_dir_fd")


def install() -> None:
    for name, ours in _BY_PATH.items():
        _replace(os, name, _by_path(getattr(os, name), ours))
    for name, ours in descriptors.BY_NUMBER.items():
        _replace(os, name, _by_number(getattr(os, name), ours))
    real_getcwd = os.getcwd
    _replace(os, "getcwd", lambda: _working_directory() if mount.is_active else real_getcwd())
    _replace(os, "getcwdb", lambda: os.fsencode(os.getcwd()))
    real_expanduser = os.path.expanduser
    _replace(os.path, "expanduser", lambda p: (_at_home if mount.is_active else real_expanduser)(p))
    proxies.before_a_call.append(raw.before_a_direct_call)
    vars(os)["DirEntry"] = system.DirEntry
    vars(io).update(open=streams.open, text_encoding=streams.text_encoding)
    vars(builtins)["open"] = streams.open


def refuse_loudly(owner: object, *names: str) -> None:
    """These take any OSError for "nothing is there", which would hide that `fs` is withheld."""
    for name in names:
        _replace(owner, name, _needing_fs(getattr(owner, name)))


def _needing_fs(original: Callable[..., Any]) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        if mount.is_active and not mount.has_fs and args and not os.path.isabs(args[0]):
            return mount.fs
        return original(*args, **kwargs)

    return function


def _at_home(path: Any) -> Any:
    """`~` is the data directory."""
    path = os.fspath(path)
    is_home = isinstance(path, str) and path.partition("/")[0] == "~"
    return DATA_ROOT + path[1:] if is_home else path


def _working_directory() -> str:
    return f"{DATA_ROOT}/{mount.folder}".rstrip("/")


def _by_path(theirs: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    has_default = theirs.__name__ in ("listdir", "scandir")
    route = functools.partial(mount.route, only_looks=theirs.__name__ in ("stat", "lstat"))

    def function(*args: Any, **kwargs: Any) -> Any:
        options = {k: v for k, v in kwargs.items() if v is not None or k not in _OTHER_FOLDERS}
        name, *rest = args or [options.pop("path", None) or options.pop("src", None)]
        name = "." if name is None and has_default else name
        if name is None or options.keys() & _OTHER_FOLDERS or (path := route(name)) is None:
            return theirs(*args, **kwargs)
        return ours(path, name, *rest, **options)

    return function


def _by_number(theirs: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    return lambda number, *args: (ours if descriptors.is_ours(number) else theirs)(number, *args)


def _replace(owner: object, name: str, function: Callable[..., Any]) -> None:
    """Not with `functools.wraps`, whose `__wrapped__` would hand a script the original."""
    function.__name__ = function.__qualname__ = name
    setattr(owner, name, function)
