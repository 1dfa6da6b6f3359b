"""From a file's bytes to its text, without guessing where a guess could garble it."""

import codecs
import encodings
import encodings.aliases
import re
from collections.abc import Callable, Iterator
from typing import NoReturn

from ..core.budget import current_budget
from ..core.refusals import refuse

Read = Callable[[int, int], bytes]  # takes a start and a size

_PIECE_BYTES = 1 << 20
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),  # before UTF-16's, which it starts with
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
# Python remembers every name that it is asked for, and some of its codecs take quadratic time.
_KNOWN = {*encodings.aliases.aliases, *encodings.aliases.aliases.values()}
_KNOWN |= {"utf_8_sig", "koi8_u", "cp874"}

# Western text has an accent or a symbol here and there. These are signs of something else.
_NOT_WESTERN = re.compile(
    rb"""
      [\x00-\x08\x0e-\x19\x1c-\x1f]                 # binary data
    | [\xa1-\xff]{4} | [\x80-\xff]{6}               # another alphabet
    | [\x82\x83\x88]                                # rare here; lead bytes in Shift JIS
    | [A-Za-z][\xa1-\xac\xb3\xb9\xbc-\xbf][a-z]     # a symbol in a word: Central European
    | (?<!\d)\xa3[a-z\xc0-\xff]{2} | [a-z]\x9f           # likewise
    | [\xc2\xc3][\x80-\xbf] | \xe2\x80              # UTF-8 that is damaged elsewhere
    """,
    re.VERBOSE,
)
_LONGEST_SIGN = 6
_HIGH_BYTES_OF_UTF16 = bytes([*range(9), 0x0E])  # from Latin to Arabic, and Thai


def decode_text(data: bytes, path: str, encoding: str | None) -> str:
    if encoding is None:
        chosen, skipped = detect(lambda start, size: data[start : start + size], path)
    else:
        chosen, skipped = _codec(encoding), 0
    try:
        text = str(memoryview(data)[skipped:], chosen)
    except LookupError:
        refuse("invalid_argument", f"{chosen} is not a text encoding.")
    except UnicodeError:
        _refuse_text(f"{path} is not valid {encoding or chosen}")
    text = text if encoding is None else text.removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def detect(read: Read, path: str) -> tuple[str, int]:
    """The codec, and the length of the byte order mark. Reads the whole file, a piece at a time."""
    start = read(0, 4096)
    for mark, name in _MARKS:
        if start.startswith(mark):
            return name, len(mark)
    if not _would_pass_for_utf8(start):
        if _decodes(read, "utf-8"):
            return "utf-8", 0
        if _looks_western(start, read) and _decodes(read, "cp1252"):
            advice = "If its accents look wrong, name its encoding with the encoding argument."
            current_budget().warn(f"{path} is not UTF-8, and was read as Windows-1252. {advice}")
            return "cp1252", 0
    _refuse_text(f"Can't tell the encoding of {path}")


def _would_pass_for_utf8(start: bytes) -> bool:
    """UTF-16 without a mark, in which every other byte is small; or ISO 2022, by its escapes."""
    halves = (start[0::2], start[1::2]) if len(start) % 2 == 0 else ()
    small = [len(half) - len(half.translate(None, _HIGH_BYTES_OF_UTF16)) for half in halves]
    is_utf16 = len(start) >= 4 and max(small, default=0) * 4 > len(start)
    return is_utf16 or b"\x1b$" in start


def _looks_western(start: bytes, read: Read) -> bool:
    others = len(start) - len(start.decode("ascii", "ignore"))
    is_mostly_other = others >= 6 and others > 0.35 * len(start)
    return not is_mostly_other and not any(map(_NOT_WESTERN.search, _pieces(read, _LONGEST_SIGN)))


def _decodes(read: Read, codec: str) -> bool:
    decoder = codecs.getincrementaldecoder(codec)()
    try:
        for piece in _pieces(read):
            decoder.decode(piece)
        decoder.decode(b"", final=True)
    except UnicodeError:
        return False
    return True


def _pieces(read: Read, overlap: int = 0) -> Iterator[bytes]:
    start = 0
    while piece := read(start, _PIECE_BYTES + overlap):
        current_budget().check_time()
        yield piece
        start += _PIECE_BYTES


def _refuse_text(problem: str) -> NoReturn:
    advice = 'Name it with the encoding argument, as in encoding="cp1251", or read the bytes.'
    refuse("encoding", f"{problem}. {advice}")


def _codec(encoding: str) -> str:
    name = encodings.normalize_encoding(encoding[:40].lower().encode("ascii", "replace"))
    if name not in _KNOWN:
        refuse("invalid_argument", f"Unknown encoding {encoding[:40]!r}. Try 'utf-8' or 'cp1252'.")
    return name
