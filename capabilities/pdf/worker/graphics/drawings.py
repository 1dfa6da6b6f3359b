"""What is drawn beside text: the rules and shades of tables, bullets, and the images of scans."""

import collections
import ctypes
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import pypdfium2.raw as raw

from ..bindings import calls
from ..bindings.objects import Objects
from ..layout.model import Box, Marks, Rule, Rules
from ..page.sheet import Rectangle

Point = tuple[float, float]

_MOST_OBJECTS = 20_000  # a map or a plot has more, and no table that is worth their time
_MOST_SEGMENTS = 2000
_MOST_SHADES = 1000
_THIN = 3.5  # a filled rectangle that is thinner is a line
_STRAIGHT = 0.6
_DOT = (1.8, 6.0)  # the widths of a bullet that is drawn, as browsers do
_WHITE = (255, 255, 255)


def find_marks(objects: Objects) -> Marks:
    rules, dots, plots = Rules([], []), [], []
    shades: list[tuple[Box, object]] = []
    slivers: list[tuple[Box, Any]] = []  # thin, filled rectangles, each with its path
    fill, stroke = ctypes.c_int(), ctypes.c_int()
    modes = ctypes.byref(fill), ctypes.byref(stroke)
    for number in _paths(objects):
        calls.path_mode(path := objects.items[number], *modes)
        is_in_a_form = number in objects.holders
        # Most rules are thin, filled rectangles, whose bounds say all in one call.
        if fill.value and not stroke.value and not is_in_a_form and calls.path_length(path) == 5:
            left, bottom, right, top = objects.shapes[number]
            short, long = sorted((right - left, top - bottom))
            if short <= _THIN and not (_DOT[0] < short and long < _DOT[1]):
                slivers.append((Box(left, -top, right, -bottom), path))
                continue
        for points in _figures(path, objects.matrix_of(number).get()):
            xs, ys = map(sorted, zip(*points, strict=True))
            box = Box(xs[0], ys[0], xs[-1], ys[-1])
            width, height = box.width, box.height
            if _DOT[0] < width < _DOT[1] and abs(width - height) < width / 4 and len(points) > 3:
                dots.append(box)
            elif width <= _THIN or height <= _THIN:
                if stroke.value:
                    _add_thin(box, rules)
                elif fill.value:
                    slivers.append((box, path))
            elif _is_square_cornered(points):
                if stroke.value:
                    for a, b in itertools.pairwise(points):
                        _add_thin(Box(*map(min, a, b), *map(max, a, b)), rules)
                elif fill.value and len(points) <= 6:
                    shades.append((box, _fill_colour(path)))
            elif stroke.value and [x for x, _ in points] in (xs, xs[::-1]):
                plots.append(box)  # a chart's curve: unlike a frame, it never turns back
    _add_slivers(slivers, shades, rules)
    coloured = [shade for shade in shades if shade[1] != _WHITE]
    return Marks(rules, dots, plots, coloured[:_MOST_SHADES])


def _add_slivers(
    slivers: list[tuple[Box, Any]], shades: list[tuple[Box, object]], rules: Rules
) -> None:
    """Add each sliver to the rules, or to the shades if it is a narrow cell of a shaded row.

    Financial statements have such cells for their closing brackets. Nobody sees a line there.
    """
    rows = collections.defaultdict(set)
    for box, colour in shades:
        rows[round(box.top), round(box.bottom)].add(colour)
    for box, path in slivers:
        colours = rows.get((round(box.top), round(box.bottom)))
        if colours and (colour := _fill_colour(path)) in colours:
            shades.append((box, colour))
        else:
            _add_thin(box, rules)


def share_of_images(objects: Objects, visible: Rectangle) -> float:
    matrices = (objects.matrix_of(number).get() for number in objects.images)
    left, bottom, right, top = visible
    area = sum(abs(a * d - b * c) for a, b, c, d, _, _ in matrices)
    return float(area / max((right - left) * (top - bottom), 1))


def count_curved_paths(objects: Objects) -> int:
    """Estimate how many curved shapes a page draws. Text turned into outlines has many."""
    return sum(calls.path_length(objects.items[number]) // 12 for number in _paths(objects))


def _paths(objects: Objects) -> list[int]:
    return [n for n, kind in objects.kinds.items() if kind == raw.FPDF_PAGEOBJ_PATH][:_MOST_OBJECTS]


def _figures(path: Any, matrix: Sequence[float]) -> Iterator[list[Point]]:
    """Yield the points of each part of a path."""
    count = calls.path_length(path)
    a, b, c, d, e, f = matrix
    x, y = ctypes.c_float(), ctypes.c_float()
    x_at, y_at = ctypes.byref(x), ctypes.byref(y)
    points: list[Point] = []
    for index in range(count if count <= _MOST_SEGMENTS else 0):
        segment = calls.path_segment(path, index)
        if points and calls.segment_type(segment) == raw.FPDF_SEGMENT_MOVETO:
            yield points
            points = []
        calls.segment_point(segment, x_at, y_at)
        u, v = x.value, y.value
        points.append((a * u + c * v + e, -(b * u + d * v + f)))
    if points:
        yield points


def _is_square_cornered(points: list[Point]) -> bool:
    return all(
        abs(a[0] - b[0]) <= _STRAIGHT or abs(a[1] - b[1]) <= _STRAIGHT
        for a, b in itertools.pairwise(points)
    )


def _fill_colour(path: Any) -> object:
    channels = [ctypes.c_uint() for _ in range(4)]
    calls.object_colour(path, *map(ctypes.byref, channels))
    return tuple(channel.value for channel in channels[:3]) if channels[3].value else _WHITE


def _add_thin(box: Box, rules: Rules) -> None:
    if box.width >= box.height:
        rules.across.append(Rule(box.y, box.left, box.right))
    else:
        rules.down.append(Rule(box.x, box.top, box.bottom))
