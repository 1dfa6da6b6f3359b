"""The characters that PDFium finds on a page, and which object draws each."""

import bisect
import collections
import ctypes
import itertools
import re
from collections.abc import Container
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from . import calls
from .layout.bidi import IS_RIGHT_TO_LEFT
from .objects import Objects
from .rectangles import Rectangle

# PDFium marks a line-end hyphen, and gives no break after it.
LINE = re.compile(r"[^\r\n\x02\ufffe]*[\x02\ufffe]|[^\r\n]+")
STRIDE = 16  # one character in so many is sampled, to learn whether all need a look
_ASCII_BYTES = bytes(range(128))
_IS_DRAWN = bytes(code not in b" \r\n" for code in range(256))
_ASCII = _ASCII_BYTES.decode()
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_NOT_SPACE = re.compile("[^ \r\n\t\xa0]")  # other control codes may be glyphs
_MOST_SEARCHES = 12  # past so many, it is quicker to ask about every character


class Reading:
    def __init__(self, page: Any, without: Container[int] = ()) -> None:
        self.page = page
        self.box: Rectangle = page.get_bbox()
        self.objects = Objects(page, without)
        self.text_page: Any = None

    def load(self) -> None:
        self.unload()
        self.text_page = raw.FPDFText_LoadPage(self.page)
        if not self.text_page:
            raise pdfium.PdfiumError("Failed to load the page's text.")
        self.handle = calls.pointer(calls.address(self.text_page))
        count = max(raw.FPDFText_CountChars(self.text_page), 0)
        # A character can take two units. ctypes makes a type for each length, so few are used.
        buffer = (ctypes.c_ushort * (2 << count.bit_length()))()
        written = raw.FPDFText_GetText(self.text_page, 0, count, buffer) if count else 0
        text = calls.decode_utf16(memoryview(buffer)[: max(written - 1, 0)], "surrogatepass")[0]
        # One unit for each of PDFium's characters, so that a place in it is an index for PDFium.
        self.units: str = text if len(text) == written - 1 else _ASTRAL.sub(_as_surrogates, text)
        if len(self.units) != count:
            codes = map(calls.char_code, itertools.repeat(self.handle), range(count))
            self.units = "".join(chr(code) if code < 0x110000 else "\0" for code in codes)
        # Far shorter than `units`, so a quick way to see that a page has no character of a kind.
        self.alphabet = _alphabet_of(self.units)
        stride = max(1, min(STRIDE, count // STRIDE))
        is_drawn = self.units[::stride].encode("ascii", "replace").translate(_IS_DRAWN)
        self.samples = list(itertools.compress(range(0, count, stride), is_drawn))
        self._drawn: dict[int, list[int]] = {}
        self._knows_all = False

    def unload(self) -> None:
        if self.text_page:
            raw.FPDFText_ClosePage(self.text_page)
        self.text_page = None

    def has_text_in(self, box: Rectangle) -> bool:
        left, bottom, right, top = box
        return bool(raw.FPDFText_GetBoundedText(self.text_page, left, top, right, bottom, None, 0))

    def owner(self, index: int) -> int:
        """The number of the object that draws a character, or -1."""
        return self.objects.numbers.get(calls.char_object(self.handle, index), -1)

    def drawn(self, number: int) -> list[int]:
        """The indices of an object's characters, without its spaces."""
        if number not in self._drawn and not self._knows_all:
            if len(self._drawn) < _MOST_SEARCHES and (found := self._search(number)):
                self._drawn[number] = found
            else:
                self._ask_all()
        return self._drawn.get(number, [])

    def text_of(self, number: int) -> str:
        return "".join(map(self.units.__getitem__, self.drawn(number)))

    def _search(self, number: int) -> list[int]:
        """Characters mostly come in the order of their objects. Empty where these don't."""
        units, found = self.units, []
        if IS_RIGHT_TO_LEFT.search(self.alphabet):
            return []  # an object's characters may be scattered over their line

        def next_owner(index: int) -> int:
            drawn = _NOT_SPACE.search(units, index)
            return self.owner(drawn.start()) if drawn else len(self.objects.items)

        start = bisect.bisect_left(range(len(units)), number, key=next_owner)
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
    """Each distinct character once. Looking for each of ASCII's is faster than a set of all."""
    rest = units.encode("utf-8", "surrogatepass").translate(None, _ASCII_BYTES)
    if len(rest) > len(units):
        return "".join(set(units))
    return "".join(
        [*filter(units.__contains__, _ASCII), *set(rest.decode("utf-8", "surrogatepass"))]
    )


def _as_surrogates(match: re.Match[str]) -> str:
    code = ord(match[0]) - 0x10000
    return chr(0xD800 + (code >> 10)) + chr(0xDC00 + (code & 0x3FF))
