"""Tick boxes that are drawn, with no form field. Paths give the places, and pixels the ticks."""

import collections
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import pypdfium2.raw as raw

from ..bindings import calls
from ..bindings.pixels import Pixels, ground_of, ink_table
from ..bindings.rectangles import Rectangle, around, grown, has_centre_of, overlap, part
from ..page.sheet import Sheet
from ..visibility.clipped import point_of

_SIDE = (6.0, 20.0)  # points
_THIN = 2.0
_MOST_BOXES = 300  # more are the marks of a plot
_MOST_SHAPES = 20_000
_MOST_SEGMENTS = 10_000
_LONGEST_PATH = 300
_SCALE, _LEAST_SCALE = 4.0, 1.9
_TICK = re.compile("[xX×✓✔✕✖✗✘√•●■\ufffd\ue000-\uf8ff]")
_DINGBATS = re.compile(rb"dings|dingbats", re.IGNORECASE)
_IS_LIGHT = bytes(grey > 170 for grey in range(256))
_DOT = re.compile(b"\1+\0{5,}\1")
_EMPTY, _TICKED, _BLACK, _PAINTED, _SWATCH = "empty", "ticked", "black", "painted", "swatch"


class TickBox(NamedTuple):
    sign: str
    box: Rectangle
    typed: list[int]  # the index of a letter that serves as its tick


class _Look(NamedTuple):
    box: Rectangle
    state: str
    is_round: bool
    typed: list[int]


def find_tick_boxes(sheet: Sheet, fields: list[Rectangle]) -> list[TickBox]:
    """Find the drawn tick boxes outside the form's `fields`, which report their own state."""
    is_drawn = len(sheet.objects.kinds) < _MOST_SHAPES and any(
        box[2] - box[0] >= _SIDE[0] for box in sheet.objects.shapes.values()
    )
    squares = _squares(sheet) if is_drawn else []
    if not 0 < len(squares) <= _MOST_BOXES:
        return []
    squares = [box for box in squares if not any(overlap(box, field) for field in fields)]
    labelled = {box for box in squares if _has_label(sheet, box)}
    columns = collections.Counter((round(box[0]), round(box[2])) for box in squares)
    squares = [
        box
        for box in squares
        if box in labelled
        or (columns[round(box[0]), round(box[2])] > 1 and _is_in_a_row_of_text(sheet, box))
    ]
    if not squares:
        return []
    images = sheet.objects.images  # slow to draw, and seldom under a box
    elsewhere = [n for n, frame in images.items() if not any(overlap(frame, b) for b in squares)]
    with sheet.objects.without(elsewhere):
        pixels = Pixels(sheet, grown(around(squares), 4), _SCALE)
    if pixels.scale < _LEAST_SCALE:
        return []
    looks = [look for box in squares if (look := _look_at(sheet, pixels, box))]
    return [
        TickBox("☐" if look.state == _EMPTY else "☒", look.box, look.typed)
        for look in looks
        if _is_a_tick_box(look, [o for o in looks if _are_alike(look, o)], labelled)
    ]


def _are_alike(one: _Look, other: _Look) -> bool:
    return abs((one.box[2] - one.box[0]) - (other.box[2] - other.box[0])) < 1.6


def _is_a_tick_box(look: _Look, alike: list[_Look], labelled: set[Rectangle]) -> bool:
    left, bottom, right, top = look.box
    row, column = (left - 200, bottom, right + 200, top), (left, bottom - 60, right, top + 60)
    near = (other for other in alike if overlap(other.box, row) or overlap(other.box, column))
    if any(other.state == _SWATCH for other in near):
        return False  # a chart's legend
    states = {other.state for other in alike if other.is_round == look.is_round}
    if look.is_round:  # or it is a bullet, or a plot's mark
        return look.box in labelled and {_EMPTY, _TICKED} <= states and look.state != _BLACK
    if look.state in (_BLACK, _PAINTED) and _EMPTY not in states:
        return False  # a bullet, or an icon
    return look.box in labelled or {_EMPTY, _TICKED} <= states


def _squares(sheet: Sheet) -> list[Rectangle]:
    found, bars = [], collections.defaultdict(list)
    for box in _figures(sheet):
        width, height = box[2] - box[0], box[3] - box[1]
        if _SIDE[0] <= width <= _SIDE[1] and height < _THIN:
            bars[round(box[0]), round(box[2])].append(box)
        elif _is_square(box):
            found.append(box)
    for stack in bars.values():  # a box may be four lines
        pairs = map(around, itertools.pairwise(sorted(stack, key=lambda bar: bar[1])))
        found += filter(_is_square, pairs)
    if len(found) > 4 * _MOST_BOXES:
        return found
    outer: list[Rectangle] = []
    for box in sorted(found, key=lambda box: box[0] - box[2]):
        if has_centre_of(sheet.box, box) and not any(has_centre_of(other, box) for other in outer):
            outer.append(box)
    return outer


def _is_square(box: Rectangle) -> bool:
    width, height = box[2] - box[0], box[3] - box[1]
    return _SIDE[0] <= width <= _SIDE[1] and abs(width - height) < 0.25 * width


def _figures(sheet: Sheet) -> Iterator[Rectangle]:
    """Yield the box of each part of each path that may be a tick box, a side of one, or several."""
    objects, budget = sheet.objects, _MOST_SEGMENTS
    for number, (left, bottom, right, top) in objects.shapes.items():
        if right - left < _SIDE[0] or objects.kinds[number] != raw.FPDF_PAGEOBJ_PATH:
            continue
        item = objects.items[number]
        count = calls.path_length(item)
        is_small = max(right - left, top - bottom) < _SIDE[1] + 4
        if count > _LONGEST_PATH or not (is_small or (count > 5 and count % 5 == 0)):
            continue
        if (budget := budget - count) < 0:
            return
        matrix = objects.matrix_of(number)
        figures: list[list[Rectangle]] = []
        for segment in (calls.path_segment(item, index) for index in range(count)):
            if not figures or calls.segment_type(segment) == raw.FPDF_SEGMENT_MOVETO:
                figures.append([])
            figures[-1].append(point_of(segment, matrix) * 2)
        yield from map(around, figures)


def _has_label(sheet: Sheet, box: Rectangle) -> bool:
    left, bottom, right, top = part(box, 0, 0.35, 1, 0.65)
    side = right - left
    for x, reach in ((right + 1.3 * side, 2.4 * side), (left - 0.9 * side, 1.6 * side)):
        index = sheet.index_near(x, (bottom + top) / 2, reach, top - bottom)
        if index >= 0 and 0.45 < calls.drawn_size(sheet.handle, index) / side < 2:
            return True
    return False


def _is_in_a_row_of_text(sheet: Sheet, box: Rectangle) -> bool:
    _, bottom, _, top = part(box, 0, 0.4, 1, 0.6)
    return sheet.has_text_in((sheet.box[0], bottom, sheet.box[2], top))


def _look_at(sheet: Sheet, pixels: Pixels, box: Rectangle) -> _Look | None:
    """Return what a square shows. None if it is not drawn, is part of a grid, or holds text."""
    if (typed := _typed_tick(sheet, box)) is None:
        return None
    left, bottom, right, top = box
    ring = [(left - 3, bottom, left - 2, top), (right + 2, bottom, right + 3, top)]
    ring += [(left, bottom - 3, right, bottom - 2), (left, top + 2, right, top + 3)]
    is_ink = ink_table(ground_of(b"".join(row for side in ring for row in pixels.greys(side))))

    def has_ink(x: float, y: float, reach: float = 0.4) -> bool:
        return any(
            b"\1" in row.translate(is_ink) for row in pixels.greys(grown((x, y, x, y), reach))
        )

    x, y, corners = (
        (left + right) / 2,
        (bottom + top) / 2,
        [*itertools.product((left, right), (bottom, top))],
    )

    def runs_on(x: float, y: float, dx: int, dy: int) -> bool:
        return all(has_ink(x + dx * step, y + dy * step) for step in (1.2, 2.2, 3.2))

    # Lines run on past a cell's corners, a bar's foot, and a legend's mark.
    lines = sum(runs_on(cx, cy, 1 if cx > x else -1, 0) for cx, cy in corners)
    lines += sum(runs_on(cx, cy, 0, 1 if cy > y else -1) for cx, cy in corners)
    if lines >= 2 or (runs_on(left, y, -1, 0) and runs_on(right, y, 1, 0)):
        return None
    rim = [(left, y), (right, y), (x, bottom), (x, top)]
    is_framed = all(has_ink(*point, 0.9) for point in rim)
    state = _TICKED if typed else _state_of(pixels, box)
    if not is_framed:
        return _Look(box, _SWATCH, False, []) if state == _SWATCH else None
    if state == _PAINTED and _is_painted_with_a_tick(sheet, box):
        state = _TICKED
    is_round = sum(has_ink(*corner, 0.1 * (right - left)) for corner in corners) < 3
    return _Look(box, _TICKED if is_round and state == _PAINTED else state, is_round, typed)


def _state_of(pixels: Pixels, box: Rectangle) -> str:
    inside = part(box, 0.24, 0.24, 0.76, 0.76)
    greys = b"".join(pixels.greys(inside))
    if max(greys) - min(greys) > 60:
        if max(row.translate(_IS_LIGHT).count(b"\1\0") for row in pixels.greys(inside)) > 2:
            return _SWATCH  # hatched
        within = b"".join(pixels.greys(part(box, 0.15, 0.15, 0.85, 0.85))).translate(_IS_LIGHT)
        return _TICKED if within.count(1) > 0.4 * len(within) else _PAINTED
    colour = pixels.colour_at((box[0] + box[2]) / 2, (box[1] + box[3]) / 2)
    if min(colour) >= 225:
        return _EMPTY
    if _has_a_dot(pixels, box):
        return _TICKED
    return _SWATCH if max(colour) > 70 else _BLACK


def _has_a_dot(pixels: Pixels, box: Rectangle) -> bool:
    """Return whether a solid mark stands in the middle, with a light gap to the frame."""
    (row, *_) = pixels.greys(part(box, 0.06, 0.5, 0.94, 0.5))
    return bool(_DOT.search(row.translate(_IS_LIGHT)))


def _is_painted_with_a_tick(sheet: Sheet, box: Rectangle) -> bool:
    """Return whether a filled box holds a path of two strokes, as browsers draw a tick."""
    objects = sheet.objects
    inner = (number for number, shape in objects.shapes.items() if has_centre_of(box, shape))
    return any(calls.path_length(objects.items[number]) == 3 for number in inner)


def _typed_tick(sheet: Sheet, box: Rectangle) -> list[int] | None:
    """Return the index of a letter that ticks the box, if any. None if the box holds other text."""
    left, bottom, right, top = part(box, 0.25, 0.25, 0.75, 0.75)
    middle = (left + right) / 2, (bottom + top) / 2
    index = sheet.index_near(*middle, right - left, top - bottom)
    if index < 0 or sheet.units[index].isspace():
        return []
    font = calls.font_name(calls.font_of(calls.char_object(sheet.handle, index)))
    is_alone = has_centre_of(part(box, 0.2, 0, 0.8, 1.2), calls.ink(sheet.handle, index))
    return (
        [index]
        if is_alone and (_TICK.match(sheet.units[index]) or _DINGBATS.search(font))
        else None
    )
