"""What the layout asks PDFium about a few of a sheet's words, beyond their places and fonts."""

import ctypes
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import pypdfium2.raw as raw

from ..bindings import calls
from ..layout.model import Box, Word
from .sheet import Sheet

_PALE, _WHITE = 0.55, 0.99  # of the paper's lightness
_MOST_ANNOTATIONS = _MOST_QUADS = 1000
_MOST_MARKS = 8


class Looks:
    """Valid only while the sheet keeps the rotation in which the words were read."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet

    def edges(self, word: Word) -> list[float]:
        """Return the left edge of each character, and the right edge of the last."""
        count, first = len(word.text), int(word.order)
        lefts, box = [], calls.Floats()
        for index in range(first, min(first + count, len(self._sheet.units))):
            calls.char_box(self._sheet.handle, index, box)
            lefts.append(box[0])
        edges = [word.left, *lefts[1:], word.right]
        is_whole = len(lefts) == count and abs(box[2] - word.right) < 0.1 * word.size
        if is_whole and all(a <= b for a, b in itertools.pairwise(edges)):
            return edges
        return [word.left + word.width * n / count for n in range(count + 1)]

    def is_pale(self, word: Word) -> bool:
        """Return whether it is faint on white paper. White text is meant for a dark ground."""
        channels = [ctypes.c_uint() for _ in range(4)]
        if not raw.FPDFText_GetFillColor(self._sheet.text_page, int(word.order), *channels):
            return False
        red, green, blue, alpha = (channel.value / 255 for channel in channels)
        ink = 1 - (0.3 * red + 0.59 * green + 0.11 * blue)
        return ink > 1 - _WHITE and 1 - alpha * ink > _PALE

    def pagination(self, words: Iterable[Word]) -> set[Word]:
        """Return the words that the file marks as part of a running head or foot."""
        handle = self._sheet.handle
        if not any(self._sheet.objects.mark_counts):
            return set()
        owners = {
            word: calls.char_object(handle, int(word.order)) for word in words if word.style.font
        }
        marked = {at for at in set(owners.values()) if at and _is_pagination(calls.typed(at))}
        return {word for word, owner in owners.items() if owner in marked}

    def struck_places(self) -> list[Box]:
        """Return what the page's StrikeOut annotations cover."""
        page, places = self._sheet.page, []
        for index in range(min(raw.FPDFPage_GetAnnotCount(page), _MOST_ANNOTATIONS)):
            annotation = calls.page_annotation(page.raw, index)
            is_strike = calls.annotation_type(annotation) == raw.FPDF_ANNOT_STRIKEOUT
            if is_strike and calls.is_shown(annotation):
                for place in _covered(annotation):
                    left, bottom, right, top = self._sheet.matrix.on_rect(*place)
                    places.append(Box(left, -top, right, -bottom))
            calls.close_annotation(annotation)
        return places[:_MOST_QUADS]


def _is_pagination(text: Any) -> bool:
    """Return whether a text is an artifact with a type, which is nearly always Pagination.

    PDFium does not tell which type it is.
    """
    count = min(raw.FPDFPageObj_CountMarks(text), _MOST_MARKS)
    return any(
        raw.FPDFPageObjMark_GetParamValueType(mark, b"Type") == raw.FPDF_OBJECT_NAME
        and _name_of(mark) == "Artifact"
        for mark in map(raw.FPDFPageObj_GetMark, itertools.repeat(text), range(count))
    )


def _name_of(mark: Any) -> str:
    buffer, size = (raw.FPDF_WCHAR * 16)(), ctypes.c_ulong()
    raw.FPDFPageObjMark_GetName(mark, buffer, ctypes.sizeof(buffer), size)
    return calls.decode_utf16(bytes(buffer), "replace")[0].rstrip("\0")


def _covered(annotation: Any) -> Iterator[tuple[float, float, float, float]]:
    count = min(raw.FPDFAnnot_CountAttachmentPoints(annotation), _MOST_QUADS)
    for index in range(count):
        if raw.FPDFAnnot_GetAttachmentPoints(annotation, index, quad := raw.FS_QUADPOINTSF()):
            xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
            yield min(xs), min(ys), max(xs), max(ys)
    if not count and raw.FPDFAnnot_GetRect(annotation, box := raw.FS_RECTF()):
        yield box.left, box.bottom, box.right, box.top
