"""Reads the path of an ELF program's dynamic loader, which `execve` opens beside the program."""

import errno
import os
import struct

MAGIC = b"\x7fELF"
_FOR_64_BITS = MAGIC + b"\x02\x01"  # and little-endian
_HEADER = struct.Struct("<32xQ16xH")  # where the segments are listed, and how many there are
_SEGMENT = struct.Struct("<I4xQ16xQ16x")  # its type, its offset and its size
_LOADER = 3
_LONGEST_PATH = 4096


def loader_of(descriptor: int) -> str | None:
    """Return the loader's path, or None for a program that is linked statically."""
    header = os.pread(descriptor, _HEADER.size, 0)
    try:
        if header.startswith(_FOR_64_BITS):
            start, count = _HEADER.unpack(header)
            segments = os.pread(descriptor, count * _SEGMENT.size, start)
            for kind, offset, size in _SEGMENT.iter_unpack(segments):
                if kind == _LOADER:
                    path = os.pread(descriptor, min(size, _LONGEST_PATH), offset)
                    return os.fsdecode(path.partition(b"\0")[0])
            return None
    except (struct.error, OverflowError):
        pass
    raise OSError(errno.ENOEXEC, os.strerror(errno.ENOEXEC))
