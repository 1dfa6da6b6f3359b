"""What a page shows or stands for beyond its own text: fields, tick boxes, stamps and notices."""

from typing import Any

from ...characters import cleaned
from ..bindings.rectangles import Rectangle, has_centre_of
from ..layout import bidi
from ..layout.model import Line, Style, Word
from ..page.sheet import Sheet
from . import forms
from .stamps import read_stamps
from .tick_boxes import find_tick_boxes
from .xfa import placeholder_notice

_FIELD_SIZE = 10.0
_MOST_ROWS = 10


class Overlays:
    def __init__(self, sheet: Sheet, form: Any) -> None:
        self._sheet = sheet
        self.typed: list[list[Line]] = []  # the rows of each thing that is read where it stands
        self.stamps: list[Line] = []
        self.ticks: list[int] = []  # the indices of letters that only tick a box
        self.notice = ""
        if not sheet.is_main:
            return
        fields = []
        is_annotated = forms.has_overlays(sheet.page)
        for entry in forms.entries(form, sheet.page) if is_annotated else ():
            fields.append(box := sheet.matrix.on_rect(*entry.box))
            rows = [row for row in entry.shown.split("\n") if cleaned(row).strip()]
            if rows and has_centre_of(sheet.box, box):
                self.typed.append(self._lines(rows, box, is_labelled=True))
        for sign, (left, bottom, right, top), typed in find_tick_boxes(sheet, fields):
            word = Word(sign, (left, -top, right, -bottom), Style(round(top - bottom, 1)), 0)
            self.typed.append([Line([word])])
            self.ticks += typed
        for rows, place in read_stamps(sheet.page) if is_annotated else ():
            if has_centre_of(sheet.box, box := sheet.matrix.on_rect(*place)):
                self.stamps += self._stamp(rows, box)
        if form:
            self.notice = placeholder_notice(sheet.page.pdf, sheet.units)

    def notice_below(self, words: list[Word]) -> Word:
        """Return the notice as a paragraph of its own."""
        left, _, right, top = self._sheet.box
        size = min((word.size for word in words), default=_FIELD_SIZE)
        y = max((word.bottom for word in words), default=-top) + 2 * size
        return Word(self.notice, (left, y, right, y + size), Style(size), len(self._sheet.units))

    def _stamp(self, rows: list[str], box: Rectangle) -> list[Line]:
        lines = self._lines(rows, box, is_labelled=False)
        for count, line in enumerate(lines):
            word = line.words[0]
            word.order = len(self._sheet.units) + count
            if self._sheet.has_text_in(box):  # like a watermark, it is part of no line beneath it
                word.style = word.style.but(turn=None)
        return lines

    def _lines(self, rows: list[str], box: Rectangle, *, is_labelled: bool) -> list[Line]:
        left, bottom, right, top = box
        height = (top - bottom) / len(rows)
        size = max(min(_FIELD_SIZE, height), 1)
        step = height if len(rows) == 1 and height < 3 * size else min(height, 1.2 * size)
        step = max(step, 1e-3) if is_labelled else height
        spare = int((top - bottom) / step) - len(rows) if is_labelled else 0
        lines = []
        for number, row in enumerate(rows, self._rows_above_label(left, top, step, spare)):
            middle, text = -top + step * (number + 0.5), " ".join(row.split())
            end = min(right, left + size * len(text) / 2) if is_labelled else right
            place = (left, middle - size / 2, end, middle + size / 2)
            lines.append(Line([Word(bidi.as_seen(text), place, Style(size), 0)]))
        return lines

    def _rows_above_label(self, left: float, top: float, step: float, spare: int) -> int:
        """Count the rows of a tall field to skip, so that its text starts beside its label."""
        for row in range(min(spare, _MOST_ROWS) + 1):
            middle = top - step * (row + 0.5)
            if self._sheet.has_text_in((self._sheet.box[0], middle - 1, left, middle + 1)):
                return row
        return 0
