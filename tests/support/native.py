"""Scripts that call the C library themselves, past all that capsand puts in Python's way."""

import pytest
from helpers import can_trap, value_of

from capsand.runtime import Limits, SandboxRuntime

needs_traps = pytest.mark.skipif(not can_trap(), reason="this kernel can't trap calls")

TOOLS = """
import ctypes, errno, os, sqlite3, threading, time
from os import O_APPEND, O_CREAT, O_RDONLY, O_RDWR, O_TRUNC, O_WRONLY
libc = ctypes.CDLL(None, use_errno=True)
MB, SHARED, PRIVATE, ANONYMOUS, NO_RESERVE = 1 << 20, 1, 2, 0x20, 0x4000
libc.mmap.restype = libc.syscall.restype = libc.lseek.restype = ctypes.c_long

def word(item):
    if isinstance(item, int):
        return ctypes.c_long(item)
    return os.fsencode(item) if isinstance(item, str) else item

def c(name, *arguments):  # its result, or the name of its errno
    result = getattr(libc, name)(*map(word, arguments))
    return errno.errorcode[ctypes.get_errno()] if result == -1 else result

def works(result):
    return isinstance(result, int)

def read(descriptor):
    room = ctypes.create_string_buffer(99)
    return room.raw[:size] if works(size := c("pread", descriptor, room, 99, 0)) else size

def fill(descriptor, size):  # through a shared mapping
    if works(address := c("mmap", 0, size, 3, SHARED, descriptor, 0)):
        ctypes.memset(address, ord("x"), size)
    return works(address) or address
"""


def runtime_on(data, **limits):
    return SandboxRuntime(data, restricted=False, limits=Limits(**limits))


def native(target, source, **inputs):
    """The value of a script that has the tools above."""
    return value_of(target, TOOLS + source, **inputs)
