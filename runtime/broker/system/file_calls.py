"""The door for messages from Python's `open` and `os`, where a worker's calls are not trapped."""

import os
from collections.abc import Callable
from typing import Any

from ....capabilities.fs import naming, opening
from ....sandbox.protocol import wire
from .descriptors import Descriptors

_MOST_BYTES_IN_A_READ = 4 << 20
_FLAGS = os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC | os.O_APPEND | os.O_NOCTTY | os.O_ASYNC


def _open(files: Descriptors, path: str, flags: int, mode: int) -> int:
    return files.open(path, flags & _FLAGS, mode)


def _write(files: Descriptors, number: int, data: bytes) -> None:
    opening.write(files.space, files.find(number), [data], len(data))


def _read(files: Descriptors, number: int, size: int, offset: int) -> bytes:
    """From the file's position, if `offset` is below 0."""
    descriptor, size = files.find(number).descriptor, min(size, _MOST_BYTES_IN_A_READ)
    return os.read(descriptor, size) if offset < 0 else os.pread(descriptor, size, offset)


def _close(files: Descriptors, number: int) -> None:
    files.find(number)
    files.close(number)


def _fields(status: os.stat_result) -> tuple[object, ...]:
    seconds = status.st_atime, status.st_mtime, status.st_ctime
    return *status, *seconds, status.st_atime_ns, status.st_mtime_ns, status.st_ctime_ns


def _by_path(function: Callable[..., object], paths: int = 1) -> Callable[..., object]:
    return lambda files, *args: function(
        files.space, *map(files.inside, args[:paths]), *args[paths:]
    )


_OPERATIONS: dict[str, tuple[Callable[..., object], tuple[type, ...]]] = {
    "open": (_open, (str, int, int)),
    "read": (_read, (int, int, int)),
    "write": (_write, (int, bytes)),
    "lseek": (lambda f, n, *where: os.lseek(f.find(n).descriptor, *where), (int, int, int)),
    "ftruncate": (lambda f, n, size: opening.resize(f.space, f.find(n), size), (int, int)),
    "fstat": (lambda f, n: _fields(os.fstat(f.find(n).descriptor)), (int,)),
    "close": (_close, (int,)),
    "stat": (_by_path(lambda *args: _fields(naming.status(*args))), (str, bool)),
    "access": (_by_path(naming.may_access), (str, int)),
    "readlink": (_by_path(naming.read_link), (str,)),
    "list": (_by_path(naming.names_in), (str,)),
    "chdir": (_by_path(naming.change_folder), (str,)),
    "getcwd": (lambda files: naming.absolute(files.space.folder), ()),
    "mkdir": (_by_path(naming.make_folder), (str,)),
    "remove": (_by_path(naming.remove), (str, bool)),
    "rename": (_by_path(naming.rename, paths=2), (str, str)),
    "truncate": (_by_path(opening.truncate), (str, int)),
}


def perform(files: Descriptors, operation: str, args: tuple[Any, ...]) -> object:
    function, kinds = _OPERATIONS.get(operation, (None, None))
    if function is None or tuple(map(type, args)) != kinds:
        raise wire.Malformed("an unknown use of a file")
    try:
        return function(files, *args)
    finally:
        for file in files.space.open_files:
            if file.has_moved:  # this worker has only a number, so nothing has to follow
                file.finish_moving()
