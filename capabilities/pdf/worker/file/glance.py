"""Whether a file may have a rare entry, told from its bytes before PDFium is put to much work.

"Maybe" can be wrong, and costs only time. An object stream that can't be unpacked here, as in an
encrypted file, may hold anything.
"""

import os
import re
import zlib
from collections.abc import Iterable, Iterator

BLOCK = 1 << 15
_OVERLAP = 1024  # so that an entry, or a stream's dictionary, is whole in the block where it starts
_OBJECT_STREAM = re.compile(rb"/ObjStm\b")
_STREAM_START = re.compile(rb"stream[ \t]*(?:\r\n|\n|\r)")
_MOST_UNPACKED = 16 << 20  # of one object stream


def may_hold(
    descriptor: int, entry: re.Pattern[bytes], blocks: Iterable[int] | None = None
) -> bool:
    """Return whether the numbered blocks, or else the whole file, may hold the entry."""
    if blocks is None:
        blocks = range(os.fstat(descriptor).st_size // BLOCK + 1)
    return any(
        part is None or entry.search(part)
        for block in blocks
        for part in _parts(descriptor, block * BLOCK)
    )


def _parts(descriptor: int, start: int) -> Iterator[bytes | None]:
    """Yield a block, and then each object stream that starts in it."""
    yield (block := os.pread(descriptor, BLOCK + _OVERLAP, start))
    for found in _OBJECT_STREAM.finditer(block):
        if found.start() < BLOCK:
            stream = _STREAM_START.search(block, found.end())
            yield _unpacked(descriptor, start + stream.end()) if stream else None


def _unpacked(descriptor: int, position: int) -> bytes | None:
    unpacker, whole = zlib.decompressobj(), b""
    while not unpacker.eof:
        packed = os.pread(descriptor, BLOCK, position)
        if not packed or len(whole) >= _MOST_UNPACKED:
            return None
        try:
            whole += unpacker.decompress(packed, _MOST_UNPACKED - len(whole))
        except zlib.error:
            return None
        position += len(packed)
    return whole
