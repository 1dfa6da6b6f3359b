"""Text that a form cuts off, as when a cropped page is placed on another."""

import ctypes
import math
from collections.abc import Iterator
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from . import calls

Rectangle = tuple[float, float, float, float]  # left, bottom, right, top

_EVERYWHERE = (-math.inf, -math.inf, math.inf, math.inf)
_DEEPEST_FORM = 20
_MOST_POINTS = 16  # a box has five; what an odd shape hides is not worked out


def find_clipped(page: Any) -> set[int]:
    """The addresses of text objects that are cut off. Call it before the page is turned."""
    forms = [o for o in calls.page_objects(page) if calls.object_type(o) == raw.FPDF_PAGEOBJ_FORM]
    return {text for form in forms for text in _inside(form, pdfium.PdfMatrix(), _EVERYWHERE, 0)}


def _inside(form: Any, outer: Any, window: Rectangle, depth: int) -> Iterator[int]:
    window = _narrowed(window, form, outer)
    raw.FPDFPageObj_GetMatrix(form, own := raw.FS_MATRIX())
    matrix = pdfium.PdfMatrix.from_raw(own).multiply(outer)
    for index in range(raw.FPDFFormObj_CountObjects(form)):
        item = raw.FPDFFormObj_GetObject(form, index)
        kind = calls.object_type(item)
        if kind == raw.FPDF_PAGEOBJ_FORM and depth < _DEEPEST_FORM:
            yield from _inside(item, matrix, window, depth + 1)
        elif kind == raw.FPDF_PAGEOBJ_TEXT and _is_hidden(item, matrix, window):
            yield calls.address(item)


def _is_hidden(text: Any, matrix: Any, window: Rectangle) -> bool:
    if (seen := _narrowed(window, text, matrix)) == _EVERYWHERE:
        return False
    raw.FPDFPageObj_GetBounds(text, *(sides := [ctypes.c_float() for _ in range(4)]))
    left, bottom, right, top = _common(seen, matrix.on_rect(*(side.value for side in sides)))
    return left > right or bottom > top


def _narrowed(window: Rectangle, item: Any, matrix: Any) -> Rectangle:
    """The part of `window` that an object's clip leaves visible. Most objects have no clip."""
    clip = raw.FPDFPageObj_GetClipPath(item)
    x, y = ctypes.c_float(), ctypes.c_float()
    for path in range(raw.FPDFClipPath_CountPaths(clip)):
        if 0 < (count := raw.FPDFClipPath_CountPathSegments(clip, path)) <= _MOST_POINTS:
            xs, ys = [], []
            for index in range(count):
                raw.FPDFPathSegment_GetPoint(
                    raw.FPDFClipPath_GetPathSegment(clip, path, index), x, y
                )
                xs.append(x.value)
                ys.append(y.value)
            window = _common(window, matrix.on_rect(min(xs), min(ys), max(xs), max(ys)))
    return window


def _common(a: Rectangle, b: Rectangle) -> Rectangle:
    return max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])
