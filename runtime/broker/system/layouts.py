"""The kernel's structures, as trapped calls take and give them on x86-64 and arm64."""

import errno
import os
import struct
import time

from ....sandbox.host.listener import Listener

_IS_X86 = os.uname().machine == "x86_64"
_STATUS = struct.Struct("=3Q3I4xQ3q6q24x" if _IS_X86 else "=2Q4IQ8xqi4xq6q8x")
_PAIR = struct.Struct("=2q")
_VECTOR = struct.Struct("=2Q")
_ENTRY = struct.Struct("=QqHB")
_MOST_VECTORS = 1024
_NOW, _OMIT = (1 << 30) - 1, (1 << 30) - 2


def as_int(register: int) -> int:
    """The kernel looks at only the low half of a register that holds a C int."""
    return (register + (1 << 31) & 0xFFFF_FFFF) - (1 << 31)


def as_offset(register: int) -> int:
    if register >> 63:
        raise OSError(errno.EINVAL, "")
    return register


def pack_status(s: os.stat_result) -> bytes:
    links = max(s.st_nlink, 1)  # a draft has no name yet
    kind = (links, s.st_mode) if _IS_X86 else (s.st_mode, links)
    times = (*divmod(s.st_atime_ns, 10**9), *divmod(s.st_mtime_ns, 10**9))
    return _STATUS.pack(
        *(s.st_dev, s.st_ino, *kind, s.st_uid, s.st_gid, s.st_rdev),
        *(s.st_size, s.st_blksize, s.st_blocks, *times, *divmod(s.st_ctime_ns, 10**9)),
    )


def pack_entry(entry: bytes) -> bytes:
    """From a byte for its kind, and its name."""
    kind, spelled = entry[0], entry[1:]
    size = (_ENTRY.size + len(spelled) + 8) // 8 * 8
    return (_ENTRY.pack(1, 0, size, kind) + spelled).ljust(size, b"\0")


def read_vectors(listener: Listener, address: int, count: int) -> list[tuple[int, int]]:
    """Each is an address and a size."""
    if not 0 <= count <= _MOST_VECTORS:
        raise OSError(errno.EINVAL, "")
    return list(_VECTOR.iter_unpack(listener.read(address, count * _VECTOR.size)))


def read_times(listener: Listener, address: int) -> tuple[int | None, int | None]:
    now = time.time_ns()
    if not address:
        return now, now
    read, changed = (
        {_NOW: now, _OMIT: None}.get(nanoseconds, seconds * 10**9 + nanoseconds)
        for seconds, nanoseconds in _PAIR.iter_unpack(listener.read(address, 2 * _PAIR.size))
    )
    return read, changed
