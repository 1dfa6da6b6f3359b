"""The functions of `os` that take a path. pathlib, glob, shutil and the rest are built on them.

Each gets the path as `fs` takes it, and as the script wrote it.
"""

import errno
import os
import stat as modes
import time
import zlib
from collections.abc import Iterator
from typing import Any, Self

from ...messages import DATA_ROOT
from .mount import error, mount, value_of
from .raw import RawFile, writers


def stat(path: str, name: Any, *, follow_symlinks: bool = True) -> os.stat_result:
    if writer := writers.get(os.path.normpath(path)):
        return status_of(writer)
    return _status(*value_of(mount.fs._status(path, bool(follow_symlinks)), name))


def lstat(path: str, name: Any) -> os.stat_result:
    return stat(path, name, follow_symlinks=False)


def status_of(file: RawFile) -> os.stat_result:
    return _status(modes.S_IFREG | 0o644, file.size(), time.time_ns(), file.path)


def access(path: str, name: Any, mode: int, **_: object) -> bool:
    status = _find(path, name, follow=True)
    return status is not None and status.st_mode >> 6 & mode == mode


def readlink(path: str, name: Any) -> str:
    """Where it leads in the end. The link's own text may be a path of the host."""
    if not modes.S_ISLNK(lstat(path, name).st_mode):
        raise error(errno.EINVAL, name)
    return f"{DATA_ROOT}/{value_of(mount.fs._status(path, True), name)[3]}"


def chdir(path: str, name: Any) -> None:
    mode, _, _, real = value_of(mount.fs._status(path, True), name)
    if not modes.S_ISDIR(mode):
        raise error(errno.ENOTDIR, name)
    mount.folder = real and real + "/"


def listdir(path: str, name: Any) -> list[Any]:
    return [entry.name for entry in scandir(path, name)]


def scandir(path: str, name: Any) -> "_Scan":
    kinds = value_of(mount.fs._entries(path), name)
    folder = os.path.normpath(path)
    for unfinished in list(writers):
        if (os.path.dirname(unfinished) or ".") == folder:
            kinds[os.path.basename(unfinished)] = modes.S_IFREG
    return _Scan(DirEntry(os.fspath(name), child, kinds[child]) for child in sorted(kinds))


def mkdir(path: str, name: Any, mode: int = 0o777) -> None:
    if _find(path, name):
        raise error(errno.EEXIST, name)
    _require_parent(path, name)
    value_of(mount.fs.mkdir(path), name)


def remove(path: str, name: Any) -> None:
    if modes.S_ISDIR(lstat(path, name).st_mode):
        raise error(errno.EISDIR, name)
    if writer := writers.pop(os.path.normpath(path), None):
        writer.is_removed = True
    if not writer or _find(path, name):
        value_of(mount.fs.remove(path), name)


def rmdir(path: str, name: Any) -> None:
    if not modes.S_ISDIR(lstat(path, name).st_mode):
        raise error(errno.ENOTDIR, name)
    if listdir(path, name):
        raise error(errno.ENOTEMPTY, name)
    value_of(mount.fs.remove(path), name)


def rename(path: str, name: Any, dst: Any) -> None:
    if (target := mount.route(dst)) is None:
        raise error(errno.EACCES, name, dst)
    old, new = os.path.normpath(path), os.path.normpath(target)
    moved = [file for file in list(writers.values()) if (file.path + "/").startswith(old + "/")]
    _require_parent(target, name, dst)
    for file in moved:
        file.finish()
    value_of(mount.fs.move(path, target), name, dst)
    if replaced := writers.get(new):
        replaced.supersede()
    for file in moved:
        file.path = new + file.path.removeprefix(old)


def truncate(path: str, name: Any, length: int) -> None:
    with RawFile(path, name, "r+") as file:
        file.truncate(length)


def open_raw(path: str, name: Any, mode: str) -> RawFile:
    if mode[0] == "x" and _find(path, name):
        raise error(errno.EEXIST, name)
    if mode[0] != "r":
        _require_parent(path, name)
    return RawFile(path, name, mode)


class DirEntry:
    def __init__(self, folder: Any, name: str, kind: int) -> None:
        self.name = os.fsencode(name) if isinstance(folder, bytes) else name
        self.path = os.path.join(folder, self.name)
        self._kind = kind

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        follows = follow_symlinks and self.is_symlink()
        return os.path.isdir(self.path) if follows else self._kind == modes.S_IFDIR

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        follows = follow_symlinks and self.is_symlink()
        return os.path.isfile(self.path) if follows else self._kind == modes.S_IFREG

    def is_symlink(self) -> bool:
        return self._kind == modes.S_IFLNK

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


class _Scan:
    def __init__(self, entries: Iterator[DirEntry]) -> None:
        self._entries = entries

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> DirEntry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())


def _status(mode: int, size: int, nanoseconds: int, real_path: str) -> os.stat_result:
    spelled = os.fsencode(real_path)
    inode = zlib.crc32(spelled) << 32 | zlib.adler32(spelled)  # so that `samefile` can tell
    times = (*[nanoseconds // 10**9] * 3, *[nanoseconds / 1e9] * 3, *[nanoseconds] * 3)
    return os.stat_result((mode, inode, 1, 1, 0, 0, size, *times))


def _find(path: str, name: Any, *, follow: bool = False) -> os.stat_result | None:
    try:
        return stat(path, name, follow_symlinks=follow)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _require_parent(path: str, *names: Any) -> None:
    """`fs` would make it, where Python raises."""
    if (parent := os.path.dirname(path.rstrip("/"))) not in ("", "."):
        value_of(mount.fs._status(parent, True), *names)
