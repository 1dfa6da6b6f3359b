"""Recognizes a PNG file, and reads its width and height, from its first bytes."""

import struct

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER_START = SIGNATURE + b"\0\0\0\x0dIHDR"


def size_of_png(data: bytes) -> tuple[int, int] | None:
    if len(data) < len(_HEADER_START) + 8 or not data.startswith(_HEADER_START):
        return None
    return struct.unpack_from(">II", data, len(_HEADER_START))
