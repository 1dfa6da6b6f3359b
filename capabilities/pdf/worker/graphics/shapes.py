"""The images and paths of a page as boxes, from which `layout/figures.py` makes figures."""

import ctypes
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from ..bindings import calls
from ..bindings.objects import Objects
from ..bindings.rectangles import Rectangle, common
from ..layout.model import Kind, Shape

_MOST_SHAPES = 6000  # a map has more, and its place is known by then
_MOST_SEGMENTS = 24  # that are read of a path
_MOST_CLIP_POINTS = 64
_DEEPEST_FORM = 20
_THIN = 3.5
_STRAIGHT = 0.6
_WHITE = 250


def find_shapes(objects: Objects, visible: Rectangle) -> list[Shape]:
    numbers = sorted([*objects.kinds, *(form.number for form in objects.forms)])
    outermost = [objects.items[number] for number in numbers if number not in objects.holders]
    return list(itertools.islice(_shapes(outermost, None, visible, 0), _MOST_SHAPES))


def _shapes(items: Iterable[Any], matrix: Any, window: Rectangle, depth: int) -> Iterator[Shape]:
    """Yield the items' shapes. `matrix` maps their form to the page, and `window` is its clip."""
    bounds = calls.Floats()
    sides = [ctypes.byref(bounds, 4 * n) for n in range(4)]
    for item in items:
        if (its_type := calls.object_type(item)) == raw.FPDF_PAGEOBJ_TEXT:
            continue
        calls.object_bounds(item, *sides)
        left, bottom, right, top = matrix.on_rect(*bounds[:4]) if matrix else bounds[:4]
        is_thin = min(right - left, top - bottom) <= _THIN
        seen = window if is_thin and not depth else _clipped(window, item, matrix)
        left, bottom, right, top = common(seen, (left, bottom, right, top))
        if not (left <= right and bottom <= top):
            continue
        if its_type == raw.FPDF_PAGEOBJ_PATH:
            is_rule = is_thin and max(right - left, top - bottom) > _THIN
            kind = Kind.LINES if is_rule else _kind_of_path(item)
        elif its_type == raw.FPDF_PAGEOBJ_FORM:
            kind = Kind.GROUP
            if depth < _DEEPEST_FORM:
                yield from _shapes(_parts_of(item), _through(item, matrix), seen, depth + 1)
        else:
            kind = Kind.IMAGE if its_type == raw.FPDF_PAGEOBJ_IMAGE else Kind.FILL
        if kind:
            yield Shape((left, -top, right, -bottom), kind)


def _parts_of(form: Any) -> Iterator[Any]:
    return (calls.pointer(calls.form_member(form, n)) for n in range(calls.form_length(form)))


def _through(form: Any, outer: Any) -> Any:
    calls.object_matrix(form, own := calls.Floats())
    matrix = pdfium.PdfMatrix(*own)
    return matrix.multiply(outer) if outer else matrix


def _kind_of_path(path: Any) -> Kind | None:
    """Return the kind of a path, or None if it leaves no ink on white paper."""
    fill, stroke = ctypes.c_int(), ctypes.c_int()
    calls.path_mode(path, ctypes.byref(fill), ctypes.byref(stroke))
    is_filled = fill.value and not _is_blank(path)
    if not is_filled and not stroke.value:
        return None
    if _is_curved(path):
        return Kind.CURVE
    return Kind.FILL if is_filled else Kind.LINES


def _is_blank(path: Any) -> bool:
    *colour, alpha = channels = [ctypes.c_uint() for _ in range(4)]
    has_colour = calls.object_colour(path, *map(ctypes.byref, channels))
    return bool(has_colour) and (not alpha.value or min(c.value for c in colour) >= _WHITE)


def _is_curved(path: Any) -> bool:
    """Return whether much of a path is curved or slanted. Rounded corners are not much."""
    calls.object_matrix(path, matrix := calls.Floats())
    a, b, c, d = matrix[:4]
    x, y = ctypes.c_float(), ctypes.c_float()
    x_at, y_at = ctypes.byref(x), ctypes.byref(y)
    last_x = last_y = straight = slanted = bent = 0.0
    for index in range(min(calls.path_length(path), _MOST_SEGMENTS)):
        segment = calls.path_segment(path, index)
        calls.segment_point(segment, x_at, y_at)
        u, v = x.value - last_x, y.value - last_y
        last_x, last_y = x.value, y.value
        short, long = sorted((abs(a * u + c * v), abs(b * u + d * v)))
        if (step := calls.segment_type(segment)) == raw.FPDF_SEGMENT_BEZIERTO:
            bent += long
        elif step == raw.FPDF_SEGMENT_LINETO and short <= min(_STRAIGHT, long / 20):
            straight += long
        elif step == raw.FPDF_SEGMENT_LINETO:
            slanted += long
    return slanted > straight / 8 or bent > straight


def _clipped(window: Rectangle, item: Any, matrix: Any) -> Rectangle:
    """Return the part of `window` that the item's clip leaves. A cropped picture has one."""
    clip = calls.pointer(calls.object_clip(item))
    x, y = ctypes.c_float(), ctypes.c_float()
    for path in range(min(calls.clip_length(clip), _DEEPEST_FORM)):
        if 0 < (count := calls.clip_path_length(clip, path)) <= _MOST_CLIP_POINTS:
            xs, ys = [], []
            for index in range(count):
                segment = calls.clip_segment(clip, path, index)
                calls.segment_point(segment, ctypes.byref(x), ctypes.byref(y))
                xs.append(x.value)
                ys.append(y.value)
            box = min(xs), min(ys), max(xs), max(ys)
            window = common(window, matrix.on_rect(*box) if matrix else box)
    return window
