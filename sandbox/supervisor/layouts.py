"""Packs and unpacks the kernel structures of trapped calls, for x86-64 and arm64."""

import errno
import os
import struct

from ..files.errors import failure

_IS_X86 = os.uname().machine == "x86_64"
_STATUS = struct.Struct("=3Q3I4xQ3q6q24x" if _IS_X86 else "=2Q4IQ8xqi4xq6q8x")
_ENTRY = struct.Struct("=QqHB")
_SYSTEM = struct.Struct("=q9QH6x2QI4x")
TIMES = struct.Struct("=4q")
_UTIME_NOW, _UTIME_OMIT = (1 << 30) - 1, (1 << 30) - 2
_SECOND = 10**9


def as_int(register: int) -> int:
    """Return a register as a C int. The kernel ignores the upper half, so we must too."""
    return (register + 0x8000_0000 & 0xFFFF_FFFF) - 0x8000_0000


def pack_status(s: os.stat_result) -> bytes:
    mode, inode, device, links, user, group, size, read, changed, touched = s
    first, second = (links, mode) if _IS_X86 else (mode, links)
    return _STATUS.pack(
        device, inode, first, second, user, group, s.st_rdev, size, s.st_blksize, s.st_blocks,
        read, s.st_atime_ns % _SECOND, changed, s.st_mtime_ns % _SECOND,
        touched, s.st_ctime_ns % _SECOND,
    )  # fmt: skip


def pack_entry(name: str, kind: int, inode: int, next_position: int) -> bytes:
    spelled = os.fsencode(name)
    size = (_ENTRY.size + len(spelled) + 8) // 8 * 8
    return (_ENTRY.pack(inode, next_position, size, kind >> 12) + spelled).ljust(size, b"\0")


def pack_names(*names: str) -> bytes:
    """Return a `struct utsname`."""
    return b"".join(name.encode()[:64].ljust(65, b"\0") for name in names)


def pack_memory(size: int) -> bytes:
    """Return a `struct sysinfo` for an idle machine with `size` bytes of memory."""
    return _SYSTEM.pack(1, 0, 0, 0, size, size, 0, 0, 0, 0, 1, 0, 0, 1)


def unpack_times(packed: bytes, now: int) -> tuple[int | None, int | None] | None:
    """Return the two times in nanoseconds, with None for UTIME_OMIT, or None if both are now."""
    first, first_part, second, second_part = TIMES.unpack(packed)
    if first_part == second_part == _UTIME_NOW:
        return None

    def moment(seconds: int, part: int) -> int | None:
        if part not in (_UTIME_NOW, _UTIME_OMIT) and not 0 <= part < _SECOND:
            raise failure(errno.EINVAL)
        return {_UTIME_NOW: now, _UTIME_OMIT: None}.get(part, seconds * _SECOND + part)

    return moment(first, first_part), moment(second, second_part)
