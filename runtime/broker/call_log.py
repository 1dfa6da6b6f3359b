"""Describes a call to the application: in full for `on_call`, and shortened for `Outcome.calls`."""

import contextlib
import enum
import os
import posixpath
from collections.abc import Iterable
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from ...capabilities.core.annotations import fields_of
from ...capabilities.core.interface import Member, is_secret
from ...capabilities.fs.directory import DataDirectory
from ...sandbox.files.mounts import MAX_PATH_CHARS
from ...sandbox.paths import DATA_ROOT, in_data
from ...sandbox.results import UnwrapError
from ..outcome import Call
from ..runs.transcript import shortened
from .handles import Held

_COLLECTIONS = (list, tuple, set, frozenset, dict)
_LONGEST_LOGGED = 200  # characters of one text
_MOST_ITEMS_LOGGED = 20  # in one argument, summed over all depths


def describe_call(
    name: str, held: Held, member: Member, arguments: dict[str, Any], folder: str | None = None
) -> Call:
    """Build the `Call` for `on_call`, without passwords. Relative paths start at `folder`."""
    shown = arguments.copy()
    if member.keywords:
        shown = shown.pop(member.keywords) | shown  # a keyword can't hide a positional-only one
    effect, paths = member.effect(shown), member.traits.paths
    if paths:
        spelled = (path for name in paths for path in _paths_in(arguments[name]))
        paths = tuple(_normalized(from_the_top(path, folder)) for path in spelled)
    elif effect and (path_of := held.interface.hooks.get("path")):
        paths = (path_of(held.target),)
    if member.secrets or member.keywords:
        shown = {key: value for key, value in shown.items() if "password" not in key.lower()}
    return Call(name, shown, effect, paths)


def from_the_top(path: Any, folder: str | None) -> Any:
    """Rewrite a script's path, or paths, as relative to the data directory, or else absolute.

    `folder` is the script's working directory, or None if that is the data directory.
    """
    if type(path) in (list, tuple, set, frozenset):
        return type(path)(from_the_top(each, folder) for each in path)
    if not isinstance(path, (str, os.PathLike)) or not (folder or str(path).startswith("/")):
        return path
    whole = posixpath.join(folder or DATA_ROOT, str(path))
    kind: Any = type(path)
    return kind(whole if (rest := in_data(whole)) is None else rest)


def real_paths(call: Call, arguments: Iterable[object], directory: DataDirectory) -> list[str]:
    """Return a call's paths with links resolved, so that a link can't evade a rule on paths."""
    spelled = [path for value in arguments for path in _paths_in(value)] or list(call.paths)
    with contextlib.suppress(UnwrapError):
        return list(directory.use("real_paths", spelled, call.effect == "read"))
    return []


def bounded_call(call: Call, *, must_copy: bool) -> Call:
    """Return a call as the log keeps it: with short arguments, and no secrets.

    A small call is returned as it is, unless `must_copy` says that it may hold a secret or that
    `on_call` could change it.
    """
    if not must_copy and len(call.args) <= _MOST_ITEMS_LOGGED:
        for value in (*call.args.values(), *call.paths):
            is_short = type(value) is str and len(value) <= _LONGEST_LOGGED
            if not (is_short or (type(value) is int and abs(value) < 1 << 64)):
                break
        else:
            return call
    arguments = list(call.args.items())[:_MOST_ITEMS_LOGGED]
    shown = {_bounded(key): _bounded(value) for key, value in arguments if not _is_secret(key)}
    return Call(call.name, shown, call.effect, tuple(map(_bounded, call.paths)))


def _is_secret(key: object) -> bool:
    return isinstance(key, str) and is_secret(key[:_LONGEST_LOGGED])


def _normalized(path: str) -> str:
    if len(path) > MAX_PATH_CHARS:  # it will be refused anyway, and a copy could take 256 MB
        return path
    return "" if (normal := posixpath.normpath(path)) == "." else normal


def _paths_in(argument: object) -> list[str]:
    """Return the paths in an argument, which may be a str, a Path, a collection or None."""
    if type(argument) is str:
        return [argument]
    items = argument if isinstance(argument, _COLLECTIONS) else [argument]
    return [os.fsdecode(item) for item in items if isinstance(item, (str, bytes, os.PathLike))]


def _bounded(value: Any, room: int = _MOST_ITEMS_LOGGED) -> Any:
    """Return a small copy of a value, with at most `room` items, or a placeholder for it."""
    if isinstance(value, enum.Enum):
        value = value.value
    elif not isinstance(value, tuple) and (fields := fields_of(type(value))):
        value = {name: getattr(value, name, None) for name in fields}
    if isinstance(value, Decimal) and len(str(value)) <= _LONGEST_LOGGED:
        return value
    if isinstance(value, str):
        return shortened(value, _LONGEST_LOGGED)
    if type(value) in (list, tuple, dict) and len(value) <= room:
        room = (room - len(value)) // (len(value) or 1)
        if isinstance(value, dict):
            pairs = (pair for pair in value.items() if not _is_secret(pair[0]))
            return {_bounded(key, 0): _bounded(item, room) for key, item in pairs}
        return type(value)(_bounded(item, room) for item in value)
    if isinstance(value, (bytes, list, tuple, set, frozenset, dict)):
        return f"<{type(value).__name__} of length {len(value)}>"
    if isinstance(value, (int, float)):
        return f"<{type(value).__name__}>" if abs(value) > 1e300 else value
    is_small = value is None or isinstance(value, (date, time, timedelta))
    return value if is_small else f"<{type(value).__name__}>"
