"""Replaces the few file functions of Python that a worker can't use as they are."""

import builtins
import functools
import io
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

from ... import cpython
from ...paths import DATA_ROOT
from ..policy import modules
from ..replacing import like_a_built_in, unpatched
from . import reasons, remote, streams
from .mount import mount

# The functions of `os` that make a trapped call, and do not try it again after EINTR.
_INTERRUPTIBLE = """
    access chdir chmod chown fchmod getcwd getcwdb link listdir lstat mkdir mkfifo readlink remove
    rename replace rmdir scandir stat symlink truncate umask uname unlink utime
    fork kill killpg setpgid setsid
"""
_AT_FIRST = {name: getattr(os, name) for name in _INTERRUPTIBLE.split()}
_handled: set[int] = set()  # the signals that may arrive while the script goes on


def install(*, is_trapped: bool) -> None:
    """Replace the functions. Do so before libraries load, since many keep references to them."""
    mount.is_trapped = is_trapped
    vars(builtins)["open"] = replace(io, "open", streams.open)
    replace(io, "text_encoding", streams.text_encoding)
    signal.signal(signal.SIGXFSZ, reasons.note_stopped_write)
    if is_trapped:
        vars(signal)["signal"] = _noting_handlers(signal.signal)
        return
    for name, function in remote.functions().items():
        replace(os, name, function)
    vars(os)["DirEntry"] = remote.DirEntry
    expand = os.path.expanduser
    replace(os.path, "expanduser", lambda path: (_at_home if mount.is_active else expand)(path))


def refuse_loudly() -> None:
    """Make `glob`, `os.walk` and the like raise when `fs` is withheld, not report nothing."""
    import glob

    for module, names in ((glob, "glob iglob"), (os, "walk"), (os.path, "exists isdir isfile")):
        for name in names.split():
            replace(module, name, _needing_fs(getattr(module, name)))


def shield_file_calls(number: int) -> None:
    """Block this signal during file calls from now on.

    A signal fails a trapped call with EINTR if it comes before the supervisor has taken the call.
    Python expects that of no file call, so `os.path.exists` would say that the file is missing.
    """
    if mount.is_trapped and not _handled:
        for name, original in _AT_FIRST.items():
            if vars(os).get(name, ...) is not original:  # the script has disabled or mocked it
                continue
            whole = _whole_scan(original) if name == "scandir" else original
            vars(sys.modules["posix"])[name] = shielded = replace(os, name, _shielded(whole))
            for kind in (
                os.supports_fd,
                os.supports_dir_fd,
                os.supports_follow_symlinks,
                os.supports_effective_ids,
            ):
                kind.update([shielded] * (original in kind))
    _handled.add(number)


def _noting_handlers(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def set_handler(signalnum: int, handler: Any) -> Any:
        previous = original(signalnum, handler)
        # asyncio and unittest handle SIGINT, which nobody sends to a worker.
        if mount.is_active and callable(handler) and signalnum != signal.SIGINT:
            shield_file_calls(signalnum)
        return previous

    return set_handler


def _shielded(original: Callable[..., Any]) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        blocked = cpython.set_signal_mask(signal.SIG_BLOCK, ())
        try:
            cpython.set_signal_mask(signal.SIG_BLOCK, _handled)
            return original(*args, **kwargs)
        finally:
            cpython.set_signal_mask(signal.SIG_SETMASK, blocked)

    return function


def _whole_scan(scandir: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: remote.Scan(scandir(*args, **kwargs))


def _needing_fs(original: Callable[..., Any]) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        if args and not isinstance(args[0], int) and not os.path.isabs(args[0]):
            os.stat(os.curdir)
        return original(*args, **kwargs)

    return function


def _at_home(path: Any) -> Any:
    """Expand `~` to the data directory, as /etc/passwd has it where calls are trapped."""
    path = os.fspath(path)
    is_home = isinstance(path, str) and path.partition("/")[0] == "~"
    return DATA_ROOT + path[1:] if is_home else path


def replace(module: Any, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    original = getattr(module, name)
    replacement = like_a_built_in(function, original, module=module.__name__)
    setattr(module, name, replacement)
    if getattr(unpatched, name, None) is original:
        setattr(unpatched, name, replacement)
    modules.replace_in_copies(original, replacement)
    return replacement
