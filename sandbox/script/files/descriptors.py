"""`os.open` and its kin, which tempfile and `Path.touch` need. The numbers are not the kernel's."""

import errno
import itertools
import os
from typing import Any

from ..host_client import host
from . import system
from .mount import error, mount
from .raw import SCRIPTS_OWN, RawFile

_numbers = itertools.count(1000)  # above any that a worker can have
_files: dict[int, RawFile] = {}
_FLAGS = {"r": 0, "w": os.O_CREAT | os.O_TRUNC, "a": os.O_CREAT | os.O_APPEND}
_FLAGS["x"] = os.O_CREAT | os.O_EXCL


def is_ours(number: object) -> bool:
    if not isinstance(number, int):
        return False
    if mount.is_restricted and number == host.channel.socket.fileno():
        raise error(errno.EBADF)
    return number in _files or number == SCRIPTS_OWN


def flags_for(mode: str) -> int:
    return _FLAGS[mode[0]] | (os.O_RDWR if "+" in mode else os.O_WRONLY * (mode != "r"))


def take(number: int, is_given_up: bool) -> RawFile:
    if number not in _files:
        raise OSError(errno.EBADF, "Bad file descriptor. Use the file object itself")
    return _files.pop(number) if is_given_up else _files[number]


def open(path: str, name: Any, flags: int, mode: int = 0o777) -> int:
    may_be_new = flags & os.O_CREAT
    if may_be_new and flags & os.O_EXCL:
        kind = "x+"
    elif flags & os.O_ACCMODE == os.O_RDONLY and not may_be_new:
        kind = "r"
    elif not system.access(path, name, os.F_OK):
        kind = ("a+" if flags & os.O_APPEND else "w+") if may_be_new else "r+"
    else:
        kind = "w+" if flags & os.O_TRUNC else "a+" if flags & os.O_APPEND else "r+"
    file = system.open_raw(path, name, kind)
    _files[number := next(_numbers)] = file
    return number


BY_NUMBER: dict[str, Any] = {
    "close": lambda number: take(number, True).close(),
    "read": lambda number, size: take(number, False).read(size),
    "write": lambda number, data: take(number, False).write(data),
    "lseek": lambda number, offset, whence: take(number, False).seek(offset, whence),
    "fstat": lambda number: system.status_of(take(number, False)),
    "fsync": lambda number: None,  # a file is synced as it takes its name
}
