"""The one primitive that keeps paths inside: open a folder below another, through no link."""

import contextlib
import errno
import functools
import os
import struct
import sys
from collections.abc import Callable, Iterator, Sequence

# An O_PATH descriptor pins an inode without opening it. It needs no right to read, and closing it
# releases no lock.
PIN = getattr(os, "O_PATH", os.O_RDONLY)
FOLDER = os.O_DIRECTORY | os.O_CLOEXEC | PIN
HAS_PROC = os.path.isdir("/proc/self/fd")

_OPENAT2 = 437  # on every architecture that has it
_NO_SYMLINKS, _BENEATH = 0x04, 0x08
_HOW = struct.pack("=QQQ", FOLDER, 0, _NO_SYMLINKS | _BENEATH)


def open_folder(root: int, names: Sequence[str]) -> int:
    """`names` hold no `..` and no slash. A link among them is an OSError, whenever it appears."""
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
    """Return a second descriptor of the same file, which does not count as having it open."""
    return os.open(f"/proc/self/fd/{descriptor}", PIN) if HAS_PROC else os.dup(descriptor)


@functools.cache
def find_openat2() -> Callable[[int, bytes], int] | None:
    """None before Linux 5.6, on other systems, and under filters that refuse the call."""
    if sys.platform != "linux":
        return None
    import ctypes

    syscall = ctypes.CDLL(None, use_errno=True).syscall
    syscall.argtypes = [ctypes.c_long] * 2 + [ctypes.c_char_p] * 2 + [ctypes.c_size_t]

    def openat2(root: int, path: bytes) -> int:
        descriptor: int = syscall(_OPENAT2, root, path, _HOW, len(_HOW))
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return descriptor

    try:
        openat2(-1, b".")
    except OSError as error:
        if error.errno == errno.EBADF:  # the kernel looked at the arguments
            return openat2
    return None


@contextlib.contextmanager
def closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)
