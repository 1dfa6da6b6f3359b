"""A page turned so that its text is upright, and read without the text that it hides."""

import collections
import contextlib
import math
from collections.abc import Generator, Iterator
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from ..bindings import calls
from ..bindings.objects import Objects
from ..bindings.reading import Reading
from ..bindings.rectangles import Rectangle as Rectangle
from ..layout.model import Box
from ..visibility.withheld import Withheld

UNREAD = "\x1f"  # in place of a character: it parts words as a space does, but is not written
_STRIDE = 16
_LEAST_SHARE = 0.15  # of the text, for a direction to be read in a turn of its own


class Sheet(Reading):
    """A page whose contents can be turned, since PDFium orders text as if it were upright."""

    def __init__(self, page: Any) -> None:
        super().__init__(page)
        self.matrix = pdfium.PdfMatrix()  # from the page's own space
        self.turn = 0  # in quarter turns
        self.others: set[int] = set()  # turns of text that is read when the sheet is turned again
        self.is_main = True

    def turns(self) -> Generator["Sheet", None, None]:
        """Yield this sheet turned to each direction that has much text, the main one first."""
        shown = raw.FPDFPage_GetRotation(self.page)
        try:
            if shown:
                raw.FPDFPage_SetRotation(self.page, 0)
            self.load()
            self.withheld = Withheld(self)
            wanted = [0] if self.objects.is_upright else self._directions()
            for turn in wanted:
                if turn != self.turn:
                    self._turn_to(turn)
                self.others = {(other - turn) % 4 for other in wanted} - {0}
                yield self
                self.is_main = False
        finally:
            self.unload()
            if shown:  # the page's dictionary outlives this load; its objects do not
                raw.FPDFPage_SetRotation(self.page, shown)

    def _directions(self) -> list[int]:
        counts = collections.Counter(map(self.turn_of, self.samples(_STRIDE)))
        least = _LEAST_SHARE * counts.total()
        wanted = [t for t, n in counts.most_common() if t is not None and n >= least] or [0]
        # PDFium gives the words of a line that is upside down from last to first.
        if (opposite := (wanted[0] + 2) % 4) in counts and opposite not in wanted:
            wanted.append(opposite)
        return wanted

    def turn_of(self, index: int) -> int | None:
        """Return a character's quarter turns anticlockwise, or None if it is slanted."""
        if not calls.char_angle(self.handle, index):
            return 0
        quarters = self.angle_of(index) / 90
        return round(quarters) % 4 if abs(quarters - round(quarters)) < 0.15 else None

    def angle_of(self, index: int) -> float:
        """Return a character's degrees anticlockwise from upright, from 0 to 360."""
        calls.char_matrix(self.handle, index, matrix := calls.Floats())
        degrees = math.degrees(math.atan2(matrix[1], matrix[0]))
        return float(degrees + 180 * (calls.char_size(self.handle, index) < 0)) % 360

    def is_read_now(self, turn: int | None) -> bool:
        return turn not in self.others if self.is_main else turn == 0

    def _turn_to(self, turn: int) -> None:
        self.unload()
        change = pdfium.PdfMatrix().rotate(90 * (turn - self.turn))
        change = pdfium.PdfMatrix(*(round(value) for value in change.get()))
        left, bottom, _, _ = change.on_rect(*self.box)
        change = change.translate(-left, -bottom)
        for index in range(raw.FPDFPage_CountObjects(self.page)):
            item = raw.FPDFPage_GetObject(self.page, index)
            raw.FPDFPageObj_Transform(item, *change.get())
            raw.FPDFPageObj_TransformClipPath(item, *change.get())
        self.box, self.matrix = change.on_rect(*self.box), self.matrix.multiply(change)
        self.turn = turn
        self.objects = Objects(self.page, removed=self.withheld.removed)
        self.load()


def turning(page: Any) -> contextlib.AbstractContextManager[Iterator[Sheet]]:
    return contextlib.closing(Sheet(page).turns())


def on_page(box: Box, matrix: Any) -> Rectangle:
    """Return a box on a sheet, in the page's own space. `matrix` was the sheet's at that turn."""
    a, b, c, d, e, f = matrix.get()  # quarter turns and a shift, so its transpose undoes it
    back = pdfium.PdfMatrix().translate(-e, -f).multiply(pdfium.PdfMatrix(a, c, b, d))
    rectangle: Rectangle = back.on_rect(box.left, -box.bottom, box.right, -box.top)
    return rectangle
