"""Replaces the `os` functions that take a path by messages, where calls are not trapped.

pathlib, glob, shutil and the rest are built on these functions. An open gets a real descriptor
back.
"""

import contextlib
import errno
import functools
import io
import os
import resource
import signal
import socket
import stat
import weakref
from collections.abc import Callable, Iterable
from typing import Any, Self

from ... import cpython
from ...protocol import messages
from ...protocol.channel import Channel
from .mount import mount

_OTHER_FOLDERS = ("dir_fd", "src_dir_fd", "dst_dir_fd")
_FLAGS = {"w": os.O_CREAT | os.O_TRUNC, "a": os.O_CREAT | os.O_APPEND, "x": os.O_CREAT | os.O_EXCL}
_STREAMS = {"/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2}
_OF_ATTRIBUTES = ("getxattr", "listxattr", "removexattr", "setxattr")
_OUTSIDE = "The path is outside the data directory"
_ALL_SIGNALS = tuple(map(int, signal.valid_signals()))
_open = io.open
_line: list[Channel] = []  # to the supervisor
_null: list[int] = []


def connect(descriptor: int) -> None:
    _line.append(Channel(socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, descriptor)))
    _null.append(os.dup(0))  # stdin is still /dev/null, which a worker can't open by name


def ask(operation: str, *args: object, names: tuple[Any, ...] = ()) -> Any:
    """Make a call. `names` are its paths as the script wrote them, for an exception."""
    line, received = _line[0], list[int]()
    line.inbox = received
    blocked = cpython.set_signal_mask(signal.SIG_BLOCK, ())
    try:
        # If a handler raised during the exchange, the next call would get this call's answer.
        cpython.set_signal_mask(signal.SIG_BLOCK, _ALL_SIGNALS)
        line.send_frame(messages.frame(messages.FileCall(operation, args)))
        answer = messages.recognize(line.receive())
    finally:
        cpython.set_signal_mask(signal.SIG_SETMASK, blocked)
    if type(answer) is messages.Refused:
        raise OSError(*answer) if answer.message else _error(answer.errno, *names)
    value, copied = answer.value
    for file, path in copied:
        _follow_copy(file, path, but=received)
    if operation == "open" and not received:
        raise OSError(errno.EMFILE, "The script has too many files open. Close some.")
    return received[0] if received else value


def descriptors_of(file: tuple[int, int]) -> list[int]:
    found = []
    for number in range(min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], 1 << 12)):
        with contextlib.suppress(OSError):
            status = os.fstat(number)
            found += [number] * ((status.st_dev, status.st_ino) == file)
    return found


def _follow_copy(file: tuple[int, int], path: str, but: list[int]) -> None:
    """Point a file's open descriptors at its copy, so that they see the coming change."""
    numbers = set(descriptors_of(file)).difference(but)
    while numbers:
        twins = _duplicates_of(first := numbers.pop(), numbers)
        numbers -= twins
        with contextlib.suppress(OSError), _open(ask("open", path, 0, 0), "rb", 0) as copy:
            copy.seek(os.lseek(first, 0, os.SEEK_CUR))
            for number in (first, *twins):
                os.dup2(copy.fileno(), number, inheritable=False)


def _duplicates_of(first: int, others: set[int]) -> set[int]:
    """Return those of the descriptors whose position moves with that of `first`."""
    before = {number: os.lseek(number, 0, os.SEEK_CUR) for number in others}
    os.lseek(first, 1, os.SEEK_CUR)
    twins = {number for number in others if os.lseek(number, 0, os.SEEK_CUR) != before[number]}
    os.lseek(first, -1, os.SEEK_CUR)
    return twins


def open_stream(file: Any, mode: str, *rest: Any) -> Any:
    """Do what `open` does. Python's own would pass the path to the kernel, or to the audit hook."""
    *options, closefd, opener = rest
    if isinstance(file, int):
        return _open(file, mode, *rest)
    if not closefd:
        raise ValueError("Cannot use closefd=False with file name")
    try:
        _open(-1, mode, *options)
    except ValueError as error:
        if "negative" not in str(error).lower():  # so it is the mode that is wrong
            raise
    access = os.O_RDWR if "+" in mode else os.O_RDONLY if "r" in mode else os.O_WRONLY
    flags = access | os.O_CLOEXEC | sum(_FLAGS.get(letter, 0) for letter in mode)
    name = os.fspath(file)
    stream: Any = _open(
        opener(name, flags) if opener else os.open(name, flags, 0o666), mode, *options
    )
    buffer = getattr(stream, "buffer", stream)
    (raw := getattr(buffer, "raw", buffer)).name = name
    if raw.writable():
        raw.truncate = functools.partial(_truncate_stream, weakref.ref(raw))
    return stream


def _truncate_stream(raw: "weakref.ref[Any]", size: int | None = None) -> int:
    file: Any = raw()
    _before_truncating(file.fileno())
    return io.FileIO.truncate(file, size)


def _before_truncating(descriptor: int) -> None:
    """Have the old contents kept. Where calls are trapped, the supervisor sees this by itself."""
    with contextlib.suppress(OSError):
        if mount.is_active and (status := os.fstat(descriptor)).st_size:
            ask("shortening", status.st_dev, status.st_ino)


def functions() -> dict[str, Callable[..., Any]]:
    """Return the functions that are to take the place of those of `os`."""
    by_path: dict[str, Callable[..., Any]] = {
        "access": _access,
        "chdir": lambda path: _on("chdir", path),
        "chmod": lambda path, mode, follow_symlinks=True: _on("chmod", path, int(mode)),
        "chown": lambda path, uid, gid, **_: _on("chown", path, int(uid), int(gid)),
        "link": lambda path, dst, **_: _on_two("link", path, dst),
        "listdir": lambda path: [entry.name for entry in _scandir(path)],
        "lstat": lambda path: _stat(path, follow_symlinks=False),
        "mkdir": lambda path, mode=0o777: _on("mkdir", path, int(mode)),
        "open": _open_descriptor,
        "readlink": _read_link,
        **dict.fromkeys(["remove", "unlink"], lambda path: _on("remove", path, False)),
        **dict.fromkeys(["rename", "replace"], lambda path, dst: _on_two("rename", path, dst)),
        "rmdir": lambda path: _on("remove", path, True),
        "scandir": _scandir,
        "stat": _stat,
        "symlink": lambda path, dst, target_is_directory=False: _on_two("symlink", path, dst),
        "truncate": lambda path, length: _on("truncate", path, int(length)),
        "utime": _utime,
    }
    by_path |= {name: _no_attributes for name in _OF_ATTRIBUTES if hasattr(os, name)}
    getcwd, umask, ftruncate = os.getcwd, os.umask, os.ftruncate

    def shorten(fd: int, length: int, /) -> None:
        _before_truncating(fd)
        ftruncate(fd, length)

    return {
        **{name: _by_path(getattr(os, name), ours) for name, ours in by_path.items()},
        "ftruncate": shorten,
        "getcwd": lambda: ask("getcwd") if mount.is_active else getcwd(),
        "getcwdb": lambda: os.fsencode(os.getcwd()),
        "umask": lambda mask: ask("umask", int(mask)) if mount.is_active else umask(mask),
    }


class Scan:
    """What `os.scandir` returns, for entries that have all been read."""

    def __init__(self, entries: Iterable[Any]) -> None:
        self._entries = iter(list(entries))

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


class DirEntry:
    def __init__(self, folder: Any, name: bytes, kind: int) -> None:
        self.name = name if isinstance(folder, bytes) else os.fsdecode(name)
        self.path = os.path.join(folder, self.name)
        self._kind = kind

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        follows = follow_symlinks and self.is_symlink()
        return os.path.isdir(self.path) if follows else self._kind == stat.S_IFDIR

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        follows = follow_symlinks and self.is_symlink()
        return os.path.isfile(self.path) if follows else self._kind == stat.S_IFREG

    def is_symlink(self) -> bool:
        return self._kind == stat.S_IFLNK

    def is_junction(self) -> bool:
        return False

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino

    def __fspath__(self) -> Any:
        return self.path

    def __repr__(self) -> str:
        return f"<DirEntry {self.name!r}>"


def _error(number: int, *names: Any) -> OSError:
    shown = [os.fspath(name) if isinstance(name, os.PathLike) else name for name in names]
    second = (None, *shown[1:]) if shown[1:] else ()
    return OSError(number, os.strerror(number), *shown[:1], *second)


def _on(operation: str, path: Any, *args: object) -> Any:
    return ask(operation, os.fsdecode(path)[:5000], *args, names=(path,))


def _on_two(operation: str, path: Any, dst: Any) -> None:
    ask(operation, os.fsdecode(path)[:5000], os.fsdecode(dst)[:5000], names=(path, dst))


def _open_descriptor(path: Any, flags: int, mode: int = 0o777) -> int:
    if (name := os.fsdecode(path)) == os.devnull or name in _STREAMS:
        return os.dup(_STREAMS.get(name, _null[0]))
    return int(_on("open", path, int(flags), int(mode)))


def _stat(path: Any, *, follow_symlinks: bool = True) -> os.stat_result:
    name = os.fsdecode(path)
    if any(point.startswith(name.rstrip("/") + "/") for point in mount.points):
        path = mount.points[0]  # `os.makedirs` and `realpath` look at the folders above a mount
    elif not mount.is_the_scripts(name):
        raise OSError(errno.ENOENT, _OUTSIDE)
    return os.stat_result(*_on("stat", path, bool(follow_symlinks)))


def _read_link(path: Any) -> Any:
    target = _on("readlink", path)
    return os.fsencode(target) if isinstance(os.fspath(path), bytes) else target


def _access(path: Any, mode: int, **_: object) -> bool:
    try:
        _on("access", path, int(mode))
    except OSError:
        return False
    return True


def _no_attributes(path: Any, *_: object, **__: object) -> None:
    """Fail as a disk without extended attributes does, which `shutil.copystat` accepts."""
    raise _error(errno.ENOTSUP, path)


def _utime(path: Any, times: Any = None, *, ns: Any = None, follow_symlinks: bool = True) -> None:
    if times is not None:
        ns = [int(moment // 1) * 10**9 + int(moment % 1 * 1e9) for moment in times]
    _on("touch", path) if ns is None else _on("utime", path, *map(int, ns), bool(follow_symlinks))


def _scandir(path: Any) -> Scan:
    entries = _on("list", path).split(b"\0")[:-1]
    return Scan(DirEntry(os.fspath(path), entry[1:], entry[0] << 12) for entry in entries)


def _by_path(theirs: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    default: Any = "." if theirs.__name__ in ("listdir", "scandir") else None

    def function(*args: Any, **kwargs: Any) -> Any:
        options = {k: v for k, v in kwargs.items() if v is not None or k not in _OTHER_FOLDERS}
        path, *rest = args or [options.pop("path", None) or options.pop("src", None)]
        path = default if path is None else path
        is_a_path = mount.is_active and not isinstance(path, (int, type(None)))
        if not is_a_path or options.keys() & _OTHER_FOLDERS or mount.is_library(os.fsdecode(path)):
            return theirs(*args, **kwargs)
        if "\0" in os.fsdecode(path):
            raise ValueError("embedded null byte")
        if not os.fspath(path):
            raise _error(errno.ENOENT, path)
        return ours(path, *rest, **options)

    return function
