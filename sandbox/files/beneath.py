"""Opens a folder beneath another without following a symbolic link.

Every path lookup in this package rests on `open_folder`, which is what keeps it inside its mount.
"""

import contextlib
import errno
import functools
import os
import struct
import sys
from collections.abc import Callable, Iterator, Sequence

# A "pin" is an O_PATH descriptor, which holds an inode without opening it. It needs no read
# permission, and closing it releases no POSIX lock.
PIN = getattr(os, "O_PATH", os.O_RDONLY)
FOLDER = os.O_DIRECTORY | os.O_CLOEXEC | PIN
READABLE_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
EXCLUSIVE = os.O_CREAT | os.O_EXCL
# The flags that stay with an open file, as opposed to those that only act while it is opened.
LASTING_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK | os.O_SYNC | os.O_DSYNC
HAS_PROC = os.path.isdir("/proc/self/fd")

_OPENAT2 = 437  # the same number on every architecture
_RESOLVE_NO_SYMLINKS, _RESOLVE_BENEATH = 0x04, 0x08
_OPEN_HOW = struct.pack("=QQQ", FOLDER, 0, _RESOLVE_NO_SYMLINKS | _RESOLVE_BENEATH)


def open_folder(root: int, names: Sequence[str]) -> int:
    """Pin the folder that `names` lead to from `root`. No name may be `..` or contain a slash.

    A symbolic link on the way raises OSError, even if it was swapped in during the call.
    """
    if names and (openat2 := find_openat2()):
        return openat2(root, os.fsencode("/".join(names)))
    folder = os.dup(root)
    for name in names:
        parent = folder
        try:
            folder = os.open(name, FOLDER | os.O_NOFOLLOW, dir_fd=parent)
        finally:
            os.close(parent)
    return folder


def pin(descriptor: int) -> int:
    """Return a pin of an open file. Unlike a duplicate, a pin does not keep the file open."""
    return os.open(f"/proc/self/fd/{descriptor}", PIN) if HAS_PROC else os.dup(descriptor)


@functools.cache
def find_openat2() -> Callable[[int, bytes], int] | None:
    """Return a wrapper of `openat2`, or None before Linux 5.6 or if a filter refuses the call."""
    if sys.platform != "linux":
        return None
    import ctypes

    syscall = ctypes.CDLL(None, use_errno=True).syscall
    syscall.argtypes = [ctypes.c_long] * 2 + [ctypes.c_char_p] * 2 + [ctypes.c_size_t]

    def openat2(root: int, path: bytes) -> int:
        descriptor: int = syscall(_OPENAT2, root, path, _OPEN_HOW, len(_OPEN_HOW))
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return descriptor

    try:
        openat2(-1, b".")
    except OSError as error:
        if error.errno == errno.EBADF:  # the call exists, since the kernel checked its arguments
            return openat2
    return None


@contextlib.contextmanager
def closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)
