"""Where system calls are not trapped: the functions of `os`, and a raw file, as messages.

pathlib, glob, shutil and the rest are built on these. The numbers of files are not the kernel's.
"""

import errno
import io
import os
import stat
import sys
from collections.abc import Callable
from typing import Any

from ... import paths
from ..source import is_script
from .explaining import Scan
from .mount import ask, error, mount

_BYTES_IN_A_CALL = 4 << 20
_OTHER_FOLDERS = ("dir_fd", "src_dir_fd", "dst_dir_fd")
_OUTSIDE = "The path is outside the data directory"


def functions() -> dict[str, Callable[..., Any]]:
    """To take the place of those of `os`."""
    by_path: dict[str, Callable[..., Any]] = {
        "access": _access,
        "chdir": lambda path: _on("chdir", path),
        "listdir": lambda path: [entry.name for entry in _scandir(path)],
        "lstat": lambda path: _stat(path, follow_symlinks=False),
        "mkdir": lambda path, mode=0: _on("mkdir", path),
        "open": _open,
        "readlink": lambda path: _on("readlink", path),
        **dict.fromkeys(["remove", "unlink"], lambda path: _on("remove", path, False)),
        **dict.fromkeys(["rename", "replace"], _rename),
        "rmdir": lambda path: _on("remove", path, True),
        "scandir": _scandir,
        "stat": _stat,
        "truncate": lambda path, length: _on("truncate", path, int(length)),
    }
    by_number: dict[str, Callable[..., Any]] = {
        "close": lambda fd: ask("close", fd),
        "fstat": lambda fd: os.stat_result(ask("fstat", fd)),
        "ftruncate": lambda fd, size: ask("ftruncate", fd, int(size)),
        "lseek": lambda fd, offset, whence: ask("lseek", fd, int(offset), int(whence)),
        "pread": lambda fd, size, offset: ask("read", fd, int(size), int(offset)),
        "read": lambda fd, size: ask("read", fd, int(size), -1),
        "write": _write,
    }
    getcwd = os.getcwd
    return {
        **{name: _by_path(getattr(os, name), ours) for name, ours in by_path.items()},
        **{name: _by_number(getattr(os, name), ours) for name, ours in by_number.items()},
        "fsync": lambda fd: None,  # a file is synced as it takes its name
        "getcwd": lambda: ask("getcwd") if mount.is_active else getcwd(),
        "getcwdb": lambda: os.fsencode(os.getcwd()),
    }


class FileIO(io.RawIOBase):
    closefd = False  # until it is open

    def __init__(self, file: Any, mode: str, closefd: bool = True, opener: Any = None) -> None:
        self._number = opener(file, 0) if opener else file
        if not opener and stat.S_ISDIR(os.fstat(file).st_mode):
            raise error(errno.EISDIR, file)
        if mode == "w+" and sys.version_info < (3, 15):  # as Python's own shows it
            mode = "r+"
        self.name, self.mode, self.closefd = file, mode[0] + "b" + mode[1:], closefd
        if mode[0] == "a":
            self.seek(0, os.SEEK_END)

    def readable(self) -> bool:
        return self.mode[0] == "r" or "+" in self.mode

    def writable(self) -> bool:
        return self.mode != "rb"

    def seekable(self) -> bool:
        return True

    def fileno(self) -> int:
        # A library would give the number to native code, where without one it reads and writes.
        if is_script(sys._getframe(1).f_code.co_filename):
            return self._open_number()
        raise io.UnsupportedOperation(
            "files have no descriptor here, since this kernel can't trap system calls"
        )

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = os.read(self._open_number(self.readable(), "reading"), len(view))
        view[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        whole, number = io.BytesIO(), self._open_number(self.readable(), "reading")
        while whole.write(os.read(number, _BYTES_IN_A_CALL)) == _BYTES_IN_A_CALL:
            pass
        return whole.getvalue()

    def write(self, data: Any) -> int:
        return os.write(self._open_number(self.writable(), "writing"), data)

    def truncate(self, size: int | None = None) -> int:
        size = FileIO.seek(self, 0, os.SEEK_CUR) if size is None else size
        os.ftruncate(self._open_number(self.writable(), "writing"), size)
        return size

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return os.lseek(self._open_number(), offset, whence)

    def close(self) -> None:
        if not self.closed:
            super().close()
            if self.closefd:
                os.close(self._number)

    def _open_number(self, is_allowed: bool = True, use: str = "") -> int:
        if self.closed:
            raise ValueError("I/O operation on closed file")
        if not is_allowed:
            raise io.UnsupportedOperation(f"File not open for {use}")
        return int(self._number)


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


def _on(operation: str, path: Any, *args: object) -> Any:
    return ask(operation, os.fsdecode(path), *args, names=(path,))


def _open(path: Any, flags: int, mode: int = 0o777) -> int:
    if path == os.devnull:
        return os.dup(0)  # which is that device; a worker can't open it by name
    return int(_on("open", path, int(flags), int(mode)))


def _write(fd: int, data: Any) -> int:
    view = memoryview(data).cast("B")
    for start in range(0, len(view), _BYTES_IN_A_CALL):
        ask("write", fd, bytes(view[start : start + _BYTES_IN_A_CALL]))
    return len(view)


def _stat(path: Any, *, follow_symlinks: bool = True) -> os.stat_result:
    if os.fsdecode(path) in ("/", "/mnt"):  # `os.makedirs` and `realpath` look there
        path = paths.DATA_ROOT
    if not mount.is_the_hosts(os.fsdecode(path)):
        raise OSError(errno.ENOENT, _OUTSIDE)
    return os.stat_result(_on("stat", path, bool(follow_symlinks)))


def _access(path: Any, mode: int, **_: object) -> bool:
    try:
        return bool(_on("access", path, int(mode)))
    except OSError:
        return False


def _rename(path: Any, dst: Any) -> None:
    ask("rename", os.fsdecode(path), os.fsdecode(dst), names=(path, dst))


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
            raise error(errno.ENOENT, path)
        return ours(path, *rest, **options)

    return function


def _by_number(theirs: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    def function(fd: Any, *args: Any) -> Any:
        mount.check_number(fd)
        fd = mount.stdin if fd == 0 else fd
        is_the_hosts = mount.is_active and type(fd) is int and fd >= paths.FIRST_FILE
        return (ours if is_the_hosts else theirs)(fd, *args)

    return function
