"""The characters that PDFium finds on a page, and which object draws each."""

import collections
import ctypes
import itertools
import re
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from ..layout.bidi import IS_RIGHT_TO_LEFT
from . import calls
from .objects import Objects
from .rectangles import Rectangle

# PDFium marks a line-end hyphen, and gives no break after it.
LINE = re.compile(r"[^\r\n\x02\ufffe]+[\x02\ufffe]?|[\x02\ufffe]")
_LEAST_SAMPLES = 16
_ASCII_BYTES = bytes(range(128))
# Most pages have no other characters, and none of these needs mending. The last marks a hyphen.
_ORDINARY = frozenset(_ASCII_BYTES[32:127].decode() + "\r\n‘’“”–—•…©®§°±×\ufffe")
_IS_DRAWN = bytes(code not in b" \r\n" for code in range(256))
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_SPACES = " \r\n\t\xa0"  # other control codes may be glyphs
_NOT_SPACE = re.compile(f"[^{_SPACES}]")
_MOST_SEARCHES = 40  # past so many, it is quicker to ask about every character


class Reading:
    def __init__(self, page: Any) -> None:
        self.page = page
        self.box: Rectangle = page.get_bbox()
        self.objects = Objects(page)
        self.handle: Any = None  # of PDFium's text page

    def load(self) -> None:
        self.unload()
        if not (address := calls.load_text(self.page.raw)):
            raise pdfium.PdfiumError("Failed to load the page's text.")
        self.handle, self._address = calls.pointer(address), address
        count = max(calls.char_count(self.handle), 0)
        # A character can take two units. ctypes makes a type for each length, so few are used.
        buffer = (ctypes.c_ushort * (2 << count.bit_length()))()
        written = calls.text_of_chars(self.handle, 0, count, buffer) if count else 0
        text = calls.decode_utf16(memoryview(buffer)[: max(written - 1, 0)], "surrogatepass")[0]
        # One unit for each of PDFium's characters, so that a place in it is an index for PDFium.
        self.units: str = text if len(text) == written - 1 else _ASTRAL.sub(_as_surrogates, text)
        if len(self.units) != count:
            codes = map(calls.char_code, itertools.repeat(self.handle), range(count))
            self.units = "".join(chr(code) if code < 0x110000 else "\0" for code in codes)
        # Far shorter than `units`, so a quick way to see that a page has no character of a kind.
        self.alphabet = _alphabet_of(self.units)
        self.is_ordinary = _ORDINARY.issuperset(self.alphabet)
        self.has_right_to_left = not self.is_ordinary and bool(
            IS_RIGHT_TO_LEFT.search(self.alphabet)
        )
        self._drawn: dict[int, list[int]] = {}
        self._knows_all = False

    @property
    def text_page(self) -> Any:
        """`handle`, in the form that pypdfium2's own functions take."""
        return ctypes.cast(self._address, raw.FPDF_TEXTPAGE)

    def samples(self, stride: int) -> list[int]:
        """Return the indices of about one character in `stride`, for a spot check."""
        count = len(self.units)
        stride = max(1, min(stride, count // _LEAST_SAMPLES))
        is_drawn = self.units[::stride].encode("ascii", "replace").translate(_IS_DRAWN)
        return list(itertools.compress(range(0, count, stride), is_drawn))

    def unload(self) -> None:
        if self.handle is not None:
            calls.close_text(self.handle)
        self.handle = None

    def has_text_in(self, box: Rectangle) -> bool:
        left, bottom, right, top = map(ctypes.c_double, box)
        return bool(calls.bounded_text(self.handle, left, top, right, bottom, None, 0))

    def index_near(self, x: float, y: float, width: float, height: float) -> int:
        """Return the index of the character nearest to a point within a box, or below 0."""
        return int(calls.char_at(self.handle, *map(ctypes.c_double, (x, y, width, height))))

    def owner(self, index: int) -> int:
        """Return the number of the object that draws a character, or -1."""
        return self.objects.numbers.get(calls.char_object(self.handle, index), -1)

    def drawn(self, number: int) -> list[int]:
        """Return the indices of an object's characters, without its spaces."""
        if number not in self._drawn and not self._knows_all:
            if len(self._drawn) < _MOST_SEARCHES and (found := self._search(number)):
                self._drawn[number] = found
            else:
                self._ask_all()
        return self._drawn.get(number, [])

    def text_of(self, number: int) -> str:
        return "".join(map(self.units.__getitem__, self.drawn(number)))

    def _search(self, number: int) -> list[int]:
        """Find an object's characters by bisection. Return none if they are out of order."""
        units, found = self.units, []
        if self.has_right_to_left:
            return []  # an object's characters may be scattered over their line

        start, end, handle, numbers = 0, len(units), self.handle, self.objects.numbers
        while start < end:
            middle = at = (start + end) // 2
            while at < end and units[at] in _SPACES:
                at += 1
            if at < end and numbers.get(calls.char_object(handle, at), -1) < number:
                start = at + 1
            else:
                end = middle
        address = self.objects.addresses[number]
        for drawn in _NOT_SPACE.finditer(units, start):
            if calls.char_object(self.handle, drawn.start()) != address:
                break
            found.append(drawn.start())
        return found

    def _ask_all(self) -> None:
        indices = list(map(re.Match.start, _NOT_SPACE.finditer(self.units)))
        owners = map(calls.char_object, itertools.repeat(self.handle), indices)
        self._drawn, self._knows_all = collections.defaultdict(list), True
        for index, number in zip(indices, map(self.objects.numbers.get, owners), strict=True):
            if number is not None:
                self._drawn[number].append(index)


def _alphabet_of(units: str) -> str:
    """Return each distinct character once, ASCII's first and in order."""
    # Deleting bytes is far quicker than making a set of all.
    data = units.encode("utf-8", "surrogatepass")
    found = _ASCII_BYTES.translate(None, _ASCII_BYTES.translate(None, data)).decode()
    if len(data) == len(units):
        return found
    return found + "".join(set(data.translate(None, _ASCII_BYTES).decode("utf-8", "surrogatepass")))


def _as_surrogates(match: re.Match[str]) -> str:
    code = ord(match[0]) - 0x10000
    return chr(0xD800 + (code >> 10)) + chr(0xDC00 + (code & 0x3FF))
