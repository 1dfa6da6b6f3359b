"""Byte order marks, which are the only thing by which capsand tells a text's encoding."""

import codecs

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",  # before UTF-16's, which it starts with
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_ANY_MARK = tuple(_MARKS)
NUMBERED_MARKS = (b"", *_MARKS)


def codec_and_mark(start: bytes) -> tuple[str, bytes]:
    """Return the codec for what follows the mark, and the mark. With no mark it is UTF-8."""
    if not start.startswith(_ANY_MARK):
        return "utf-8", b""
    return next((codec, mark) for mark, codec in _MARKS.items() if start.startswith(mark))


def number_of_mark(start: bytes) -> int:
    return NUMBERED_MARKS.index(codec_and_mark(start)[1])
