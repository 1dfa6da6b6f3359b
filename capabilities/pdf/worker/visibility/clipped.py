"""The clips that cut text off: a cell's edge, a form's frame, or the page's own."""

import ctypes
import itertools
import math
from typing import Any, NamedTuple

from ..bindings import calls
from ..bindings.objects import Objects
from ..bindings.rectangles import Rectangle, common, contains

_EVERYWHERE = (-math.inf, -math.inf, math.inf, math.inf)
_MOST_POINTS = 64  # a box has five; what an intricate shape hides is left to rendering
_MOST_PATHS = 16


class Window(NamedTuple):
    box: Rectangle  # nothing outside it is shown
    is_exact: bool  # and all inside it is


_OPEN = Window(_EVERYWHERE, is_exact=True)


def find_windows(objects: Objects, page: Rectangle) -> dict[int, Window]:
    """Return the window of each text that may not be shown whole."""
    if not objects.texts:
        return {}
    # PDFium drops a lone rectangular clip that cuts nothing off, so most objects have none.
    clips = map(calls.pointer, map(calls.object_clip, objects.text_items))
    lengths = list(map(calls.clip_length, clips))
    lefts, bottoms, rights, tops = objects.sides
    is_on_page = contains(page, (min(lefts), min(bottoms), max(rights), max(tops)))
    if is_on_page and max(set(lengths)) <= 0 and not objects.forms:
        return {}
    whole = Window(page, is_exact=True)
    frames: dict[int, Window] = {}
    for form in reversed(objects.forms):  # each comes after those that it holds
        holder = objects.holders.get(form.number)
        outer = frames[holder.number] if holder else whole
        frames[form.number] = _both(outer, own_window(objects, form.number))
    found = {}
    for (number, box), length in zip(objects.boxes.items(), lengths, strict=True):
        holder = objects.holders.get(number)
        window = frames[holder.number] if holder else whole
        if length > 0:
            window = _both(window, own_window(objects, number))
        if not (window.is_exact and contains(window.box, box)):
            found[number] = window
    return found


def own_window(objects: Objects, number: int) -> Window:
    """Return what an object's own clip leaves visible."""
    clip, window = calls.pointer(calls.object_clip(objects.items[number])), _OPEN
    count = calls.clip_length(clip)
    for path in range(max(count - _MOST_PATHS, 0), count):
        window = _both(window, _window_of(clip, path, objects.outer(number)))
    return window


def is_a_rectangle(points: list[tuple[float, float]]) -> bool:
    is_square = all(
        min(abs(a[0] - b[0]), abs(a[1] - b[1])) < 0.01
        for a, b in itertools.pairwise(points + points[:1])
    )
    return is_square and 4 <= len(points) <= 6


def point_of(segment: Any, matrix: Any) -> tuple[float, float]:
    x, y = ctypes.c_float(), ctypes.c_float()
    calls.segment_point(segment, ctypes.byref(x), ctypes.byref(y))
    point: tuple[float, float] = matrix.on_point(x.value, y.value)
    return point


def _window_of(clip: Any, path: int, matrix: Any) -> Window:
    count = calls.clip_path_length(clip, path)
    if not 0 < count <= _MOST_POINTS:
        return Window(_EVERYWHERE, is_exact=False)
    points = [point_of(calls.clip_segment(clip, path, index), matrix) for index in range(count)]
    xs, ys = zip(*points, strict=True)
    return Window((min(xs), min(ys), max(xs), max(ys)), is_a_rectangle(points))


def _both(one: Window, other: Window) -> Window:
    return Window(common(one.box, other.box), one.is_exact and other.is_exact)
