"""Chooses the bytes by which a file's encoding is judged. Most files are UTF-8, and need none."""

import codecs
import re
from collections.abc import Callable

Read = Callable[[int, int], bytes]  # takes a start and a size, and gives less only at the end

MOST_SAMPLE_BYTES = 1 << 14  # the detector scores no more
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",  # before UTF-16's, which it starts with
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}

_ANY_MARK = tuple(MARKS)
_PIECE_BYTES = 1 << 16  # stays in the processor's cache, and below malloc's own mappings
_START_BYTES = 4096
# Other encodings seldom make a valid UTF-8 character, so this many continuation bytes before any
# fault end the search. A later fault is damage, and raises where it is decoded.
_PROOF_OF_UTF8 = 4
_HIGH_BYTES_OF_UTF16 = bytes([*range(9), 0x0E])  # from Latin to Arabic, and Thai
_CONTEXT_BYTES = 16
_LONG_ASCII = re.compile(rb"[\0-\x7f]{%d,}" % (2 * _CONTEXT_BYTES + 1))
_ESCAPE_AND_END_OF_FILE = b"\x1b\x1a"  # of coloured logs and DOS; the detector would say binary
_RUN_OUTSIDE_ASCII = re.compile(rb"[\x80-\xff]{3}")
# Shown nothing but "café" or "Il file è vuoto", the detector takes the accent for Cyrillic.
_LATIN_CONTEXT = b"\nThe report lists each customer with the date of the order and the total paid."


def sample_to_judge(read: Read) -> bytes | None:
    """None for UTF-8 with no mark. Else the file's start, and the text where it stops being so."""
    start = read(0, _PIECE_BYTES)
    if start.startswith(_ANY_MARK) or _may_pass_for_utf8(start[:_START_BYTES]):
        return start[:MOST_SAMPLE_BYTES]
    doubt = _first_fault(read, start)
    if doubt is None:
        return None
    if doubt < _START_BYTES and b"\0" in start:  # cuts would put UTF-16 out of step
        return start[:MOST_SAMPLE_BYTES]
    if doubt > _START_BYTES:
        start = start[:_CONTEXT_BYTES] + read(doubt - _START_BYTES, _PIECE_BYTES)
    return _excerpts(start)


def _may_pass_for_utf8(start: bytes) -> bool:
    """UTF-16 without a mark, in which every other byte is small; or ISO 2022, by its escapes."""
    if 0x1B in start and b"\x1b$" in start:
        return True
    if len(start) < 4 or len(start) % 2 or _small_bytes(start) * 4 <= len(start):
        return False
    return max(_small_bytes(start[0::2]), _small_bytes(start[1::2])) * 4 > len(start)


def _small_bytes(data: bytes) -> int:
    return len(data) - len(data.translate(None, _HIGH_BYTES_OF_UTF16))


def _first_fault(read: Read, piece: bytes) -> int | None:
    """Where the file, which starts with `piece`, turns out not to be UTF-8."""
    offset = proof = 0
    while True:
        used, is_last = len(piece), len(piece) < _PIECE_BYTES
        if not piece.isascii():
            try:
                text, used = codecs.utf_8_decode(piece, "strict", is_last)
            except UnicodeDecodeError as fault:
                proof += fault.start - len(piece[: fault.start].decode())
                return offset + fault.start if proof < _PROOF_OF_UTF8 else None
            proof += used - len(text)
        if is_last or proof >= _PROOF_OF_UTF8:
            return None
        offset += used
        piece = read(offset, _PIECE_BYTES)


def _excerpts(data: bytes) -> bytes:
    """ASCII is the same in every candidate, and much of it drowns the few bytes that differ."""
    data = _LONG_ASCII.sub(_ends, data.translate(None, _ESCAPE_AND_END_OF_FILE))
    if not _RUN_OUTSIDE_ASCII.search(data):
        data += _LATIN_CONTEXT
    return data[:MOST_SAMPLE_BYTES]


def _ends(run: re.Match[bytes]) -> bytes:
    return run[0][:_CONTEXT_BYTES] + run[0][-_CONTEXT_BYTES:]
