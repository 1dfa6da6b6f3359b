"""Puts capsand's functions in the place of Python's own.

This comes before any library is loaded, since many keep a reference to what they find.
"""

import builtins
import io
import os
from collections.abc import Callable
from typing import Any

from ...paths import DATA_ROOT
from . import explaining, raw, streams
from .mount import mount


def install(*, is_trapped: bool) -> None:
    mount.is_trapped = is_trapped
    if is_trapped:
        functions = explaining.functions()
    else:
        from . import remote

        functions, streams.kinds = remote.functions(), raw.Kinds(remote.FileIO)
        vars(os)["DirEntry"] = remote.DirEntry
    for name, function in functions.items():
        _replace(os, name, function)
    real_expanduser = os.path.expanduser
    _replace(os.path, "expanduser", lambda p: (_at_home if mount.is_active else real_expanduser)(p))
    vars(io).update(open=streams.open, text_encoding=streams.text_encoding)
    vars(builtins)["open"] = streams.open


def refuse_loudly(owner: object, *names: str) -> None:
    """These take any OSError for "nothing is there", which would hide that `fs` is withheld."""
    for name in names:
        _replace(owner, name, _needing_fs(getattr(owner, name)))


def _needing_fs(original: Callable[..., Any]) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        if mount.is_active and not mount.data_access and args and not os.path.isabs(args[0]):
            os.stat(os.curdir)
        return original(*args, **kwargs)

    return function


def _at_home(path: Any) -> Any:
    """`~` is the data directory."""
    path = os.fspath(path)
    is_home = isinstance(path, str) and path.partition("/")[0] == "~"
    return DATA_ROOT + path[1:] if is_home else path


def _replace(owner: object, name: str, function: Callable[..., Any]) -> None:
    """Not with `functools.wraps`, whose `__wrapped__` would hand a script the original."""
    function.__name__ = function.__qualname__ = name
    setattr(owner, name, function)
