"""RGB pixels to a PNG."""

import struct
import zlib

from ....core.png import SIGNATURE

_RGB = 2
_ROWS_AT_ONCE = 32  # so that a large page is never copied whole
_COMPRESSION = 3  # the last of zlib's quick levels: the next takes twice as long, for no gain


def encode_png(pixels: memoryview, width: int, height: int, stride: int) -> bytes:
    compressor = zlib.compressobj(_COMPRESSION)
    compressed = []
    for top in range(0, height, _ROWS_AT_ONCE):
        starts = range(top * stride, min(top + _ROWS_AT_ONCE, height) * stride, stride)
        rows: list[bytes | memoryview] = [b""]
        rows += [pixels[start : start + 3 * width] for start in starts]
        compressed.append(compressor.compress(b"\0".join(rows)))  # 0: the row is not filtered
    compressed.append(compressor.flush())
    header = struct.pack(">IIBBBBB", width, height, 8, _RGB, 0, 0, 0)
    chunks = [_chunk(b"IHDR", header), _chunk(b"IDAT", b"".join(compressed)), _chunk(b"IEND", b"")]
    return b"".join([SIGNATURE, *chunks])


def _chunk(kind: bytes, data: bytes) -> bytes:
    checksum = zlib.crc32(data, zlib.crc32(kind))
    return b"".join([struct.pack(">I", len(data)), kind, data, struct.pack(">I", checksum)])
