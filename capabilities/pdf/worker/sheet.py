"""A page turned so that its text is upright, and the characters that PDFium finds on it."""

import collections
import contextlib
import ctypes
import itertools
import math
import re
from collections.abc import Generator, Iterator
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from . import calls
from .clipped import find_clipped
from .layout.model import Box

Rectangle = tuple[float, float, float, float]  # left, bottom, right, top

STRIDE = 16  # one character in so many is sampled, to learn whether all need a look
_LEAST_SHARE = 0.15  # of the text, for a direction to be read in a turn of its own
_FAR = 1e7
_ASCII_BYTES = bytes(range(128))
_IS_DRAWN = bytes(code not in b" \r\n" for code in range(256))
_ASCII = _ASCII_BYTES.decode()
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


class Sheet:
    """A page whose contents can be turned, since PDFium orders text as if it were upright."""

    def __init__(self, page: Any) -> None:
        self.page = page
        self.matrix = pdfium.PdfMatrix()  # from the page's own space
        self.box: Rectangle = page.get_bbox()
        self.turn = 0  # in quarter turns
        self.clipped = find_clipped(page)
        self.text_page: Any = None
        self.others: set[int] = set()  # turns of text that is read when the sheet is turned again
        self.is_main = True

    def turns(self) -> Generator["Sheet", None, None]:
        """Yield this sheet turned to each direction that has much text, the main one first."""
        shown = raw.FPDFPage_GetRotation(self.page)
        try:
            if shown:
                raw.FPDFPage_SetRotation(self.page, 0)
            self._load()
            counts = self._count_turns()
            least = _LEAST_SHARE * counts.total()
            wanted = [t for t, n in counts.most_common() if t is not None and n >= least] or [0]
            # PDFium gives the words of a line that is upside down from last to first.
            if (opposite := (wanted[0] + 2) % 4) in counts and opposite not in wanted:
                wanted.append(opposite)
            for turn in wanted:
                if turn != self.turn:
                    self._turn_to(turn)
                self.others = {(other - turn) % 4 for other in wanted} - {0}
                yield self
                self.is_main = False
        finally:
            self._unload()
            if shown:  # the page's dictionary outlives this load; its objects do not
                raw.FPDFPage_SetRotation(self.page, shown)

    def _count_turns(self) -> collections.Counter[int | None]:
        if any(map(calls.char_angle, itertools.repeat(self.handle), self.samples)):
            return collections.Counter(map(self.turn_of, self.samples))
        return collections.Counter({0: len(self.samples)})

    def turn_of(self, index: int) -> int | None:
        """A character's quarter turns anticlockwise from upright, or None if it is slanted."""
        if not calls.char_angle(self.handle, index):
            return 0
        quarters = self.angle_of(index) / 90
        return round(quarters) % 4 if abs(quarters - round(quarters)) < 0.15 else None

    def angle_of(self, index: int) -> float:
        """A character's degrees anticlockwise from upright, from 0 to 360."""
        calls.char_matrix(self.handle, index, matrix := calls.Floats())
        degrees = math.degrees(math.atan2(matrix[1], matrix[0]))
        return float(degrees + 180 * (calls.char_size(self.handle, index) < 0)) % 360

    def is_read_now(self, turn: int | None) -> bool:
        return turn not in self.others if self.is_main else turn == 0

    def has_text_outside(self) -> bool:
        left, bottom, right, top = self.box
        strips = [(-_FAR, -_FAR, left, _FAR), (right, -_FAR, _FAR, _FAR)]
        strips += [(-_FAR, top, _FAR, _FAR), (-_FAR, -_FAR, _FAR, bottom)]
        return any(map(self.has_text_in, strips))

    def has_text_in(self, box: Rectangle) -> bool:
        left, bottom, right, top = box
        return bool(raw.FPDFText_GetBoundedText(self.text_page, left, top, right, bottom, None, 0))

    def _load(self) -> None:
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
        self.alphabet = alphabet_of(self.units)
        stride = max(1, min(STRIDE, count // STRIDE))
        is_drawn = self.units[::stride].encode("ascii", "replace").translate(_IS_DRAWN)
        self.samples = list(itertools.compress(range(0, count, stride), is_drawn))

    def _unload(self) -> None:
        if self.text_page:
            raw.FPDFText_ClosePage(self.text_page)
        self.text_page = None

    def _turn_to(self, turn: int) -> None:
        self._unload()
        change = pdfium.PdfMatrix().rotate(90 * (turn - self.turn))
        change = pdfium.PdfMatrix(*(round(value) for value in change.get()))
        left, bottom, _, _ = change.on_rect(*self.box)
        change = change.translate(-left, -bottom)
        for index in range(raw.FPDFPage_CountObjects(self.page)):
            raw.FPDFPageObj_Transform(raw.FPDFPage_GetObject(self.page, index), *change.get())
        self.box, self.matrix = change.on_rect(*self.box), self.matrix.multiply(change)
        self.turn = turn
        self._load()


@contextlib.contextmanager
def turning(page: Any) -> Iterator[Iterator[Sheet]]:
    with contextlib.closing(Sheet(page).turns()) as sheets:
        yield sheets


def on_page(box: Box, matrix: Any) -> Rectangle:
    """A box on a sheet, in the page's own space. `matrix` was the sheet's at that turn."""
    a, b, c, d, e, f = matrix.get()  # quarter turns and a shift, so its transpose undoes it
    back = pdfium.PdfMatrix().translate(-e, -f).multiply(pdfium.PdfMatrix(a, c, b, d))
    rectangle: Rectangle = back.on_rect(box.left, -box.bottom, box.right, -box.top)
    return rectangle


def alphabet_of(units: str) -> str:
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
