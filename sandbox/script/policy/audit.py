"""A second line of the language layer, for workers that have no kernel boundary.

If a script does get hold of `os` or `open`, the interpreter's audit events still stop the direct
uses. An audit hook is no boundary either: not every function raises an event.
"""

import os
import socket
import sys
from collections.abc import Iterable
from typing import Any

_REFUSED = """
    os. socket. subprocess. _posixsubprocess. pty. ctypes. resource.prlimit signal. fcntl.
    sqlite3. syslog. gc. _thread.start sys.settrace sys.setprofile sys._current_frames
"""
_UNAUDITED = ("mkfifo", "mknod")


def refuse_effects(readable: Iterable[str]) -> None:
    # All that the hook uses is immutable and bound here, so a script has nothing to patch.
    refused = tuple(_REFUSED.split())
    files = frozenset(readable)
    folders = tuple(path + os.sep for path in files)
    writing = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC | os.O_APPEND
    local, type_of, text, number, error = int(socket.AF_UNIX), type, str, int, PermissionError

    def in_library(path: Any) -> bool:
        return (
            type_of(path) is text
            and ".." not in path
            and (path in files or path.startswith(folders))
        )

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            # A descriptor is one that the supervisor has handed over.
            allowed = type_of(args[0]) is number or (in_library(args[0]) and not args[2] & writing)
        elif event == "os.truncate":
            allowed = type_of(args[0]) is number
        elif event in ("os.listdir", "os.scandir"):
            allowed = in_library(args[0])
        elif event == "os.walk":  # what it lists has events of its own
            allowed = True
        elif event == "socket.__new__":
            allowed = args[1] == local  # an event loop's pair; connect and bind stay refused
        elif event == "import":
            allowed = args[0] != "_ctypes"
        else:
            allowed = not event.startswith(refused)
        if not allowed:
            raise error(1, f'Operation not permitted: isolation="process" refuses {event}')

    for name in _UNAUDITED:
        for module in (os, sys.modules["posix"]):
            vars(module).pop(name, None)
    sys.addaudithook(hook)
