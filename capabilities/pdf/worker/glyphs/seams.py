"""Where one text meets the next. PDFium joins the two if they are close, whatever they are."""

import bisect
import operator
import re
from collections.abc import Iterator

from ..bindings import calls
from ..bindings.objects import Objects
from ..page.sheet import Sheet
from .raised import find_scripts
from .stacked import Fraction

# All in ems.
_OVERLAP = 0.25  # kerning and an italic's overhang take less
_OFF_PITCH = 0.09  # more than digits are kerned by
_OFF_PITCH_AT_A_RULE = 0.02
_AT_AN_EDGE = 0.7
_LAST_OF_A_WORD = re.compile(r"[\w,.;:)%]")
_SHORTEST_RULE, _MOST_RULES = 6.0, 200  # points; and at one distance from the page's left
_BEARINGS = 1.2  # points by which the inks of neighbours may overlap
_CLOSE = 4.0  # points between two inks, within which PDFium may add no space


def find_steps(objects: Objects) -> list[int]:
    """Return the texts that the next one follows neither along their line, nor well below it."""
    (lefts, _, rights, _), ys, heights = objects.sides, objects.matrices[5], objects.heights
    drops = map(operator.sub, ys, ys[1:])
    return [
        at
        for at, drop in enumerate(drops)
        if (
            drop < heights[at] or drop < heights[at + 1]
            if drop
            else lefts[at + 1] < rights[at] - _BEARINGS
        )
    ]


def may_overlap(objects: Objects, steps: list[int]) -> bool:
    """Return False if the texts run along each line and down the page, so that none overlap."""
    (lefts, _, rights, _), ys, heights = objects.sides, objects.matrices[5], objects.heights
    return not objects.is_upright or any(
        (lefts[at + 1] < rights[at] - _BEARINGS and ys[at] - ys[at + 1] < 0.6 * heights[at + 1] + 1)
        or ys[at + 1] - ys[at] > heights[at] + heights[at + 1]
        for at in steps
    )


def find_seams(sheet: Sheet, steps: list[int], fractions: list[Fraction]) -> dict[int, str]:
    """Return what to write for the indices at which a script starts, or two texts collide."""
    objects = sheet.objects
    (lefts, _, rights, _), ys, heights = objects.sides, objects.matrices[5], objects.heights
    steps = [
        at
        for at in steps
        if ys[at] == ys[at + 1]
        or max(abs(lefts[at + 1] - rights[at]), abs(ys[at] - ys[at + 1]))
        < heights[at] + heights[at + 1]
    ]
    has_edges = objects.kinds or sheet.withheld.cut_short
    edges = [*_at_cell_edges(sheet), *_across_rules(sheet)] if has_edges else []
    if not steps:
        return {index: " " + sheet.units[index] for index in edges}
    if not objects.is_upright:
        a, b, *_ = objects.matrices
        steps = [at for at in steps if a[at] > 50 * abs(b[at]) and a[at + 1] > 50 * abs(b[at + 1])]
    starts = [
        *edges,
        *_collisions(sheet, [at for at in steps if lefts[at + 1] < rights[at] - _BEARINGS]),
    ]
    stacked = {at for fraction in fractions for at in fraction.places}
    scripts = find_scripts(sheet, [at for at in steps if ys[at] != ys[at + 1]], stacked)
    return {index: " " + sheet.units[index] for index in starts} | scripts


def _joined(sheet: Sheet, at: int) -> tuple[list[int], list[int]] | None:
    """Return the characters of a text and of the next, if PDFium makes one word where they meet."""
    one, other = sorted(sheet.drawn(number) for number in sheet.objects.texts[at : at + 2])
    if not one or one[-1] + 1 != other[0]:
        return None
    pair = sheet.units[one[-1] : other[0] + 1]
    is_plain = max(pair) < "\u02b0" and pair[1] not in "´`¨¯¸"  # no accent, no joined script
    return (one, other) if is_plain and _LAST_OF_A_WORD.match(pair) else None


def _step_back(sheet: Sheet, index: int) -> float:
    """Return how far a character starts before the end of the one before it."""
    return calls.loose_box(sheet.handle, index - 1)[2] - calls.origin(sheet.handle, index)[0]


def _collisions(sheet: Sheet, steps: list[int]) -> Iterator[int]:
    objects = sheet.objects
    lefts, _, rights, _ = objects.sides
    for at in steps:
        if rights[at + 1] < lefts[at]:
            continue
        small, large = sorted((objects.sizes[at], objects.sizes[at + 1]))
        is_unlike = large > 2 * small
        rise = abs(objects.matrices[5][at] - objects.matrices[5][at + 1])
        if rise > 0.15 * small and not is_unlike:
            continue
        if joined := _joined(sheet, at):
            are_words = is_unlike or min(map(len, joined)) > 1
            if are_words and _step_back(sheet, joined[1][0]) > _OVERLAP * small:
                yield joined[1][0]


def _at_cell_edges(sheet: Sheet) -> Iterator[int]:
    """Yield where text that ends at a clip, a fill or a rule touches the next cell's text."""
    objects, cut_short = sheet.objects, sheet.withheld.cut_short
    texts, (lefts, _, rights, _), ys = objects.texts, objects.sides, objects.matrices[5]
    places = {bisect.bisect(texts, number) - 1 for number in (*objects.kinds, *cut_short)}
    for at in places - {-1, len(texts) - 1}:
        if abs(lefts[at + 1] - rights[at]) > _CLOSE or abs(ys[at + 1] - ys[at]) > _CLOSE:
            continue
        size = objects.sizes[at]
        is_clipped = texts[at] in cut_short and texts[at + 1] not in cut_short
        shapes = filter(None, map(objects.shapes.get, range(texts[at] + 1, texts[at + 1])))
        is_framed = any(
            abs(left - lefts[at + 1]) < _AT_AN_EDGE * size and top - bottom > 0.8 * size
            for left, bottom, _, top in shapes
        )
        if (is_clipped or is_framed) and (joined := _joined(sheet, at)):
            index = joined[1][0]
            is_off_pitch = abs(_step_back(sheet, index)) > _OFF_PITCH * size
            if is_clipped or (is_off_pitch and not sheet.units[index - 1 : index + 1].isalpha()):
                yield index


def _across_rules(sheet: Sheet) -> Iterator[int]:
    """Yield where two cells' digits touch, with only a rule or a fill's edge between them."""
    objects = sheet.objects
    edges = sorted(box for box in objects.shapes.values() if box[3] - box[1] > _SHORTEST_RULE)
    if not edges:
        return
    xs, (lefts, _, rights, _), ys = [box[0] for box in edges], objects.sides, objects.matrices[5]
    for at, (right, left) in enumerate(zip(rights, lefts[1:], strict=False)):
        if not 0 < left - right < _CLOSE or abs(ys[at + 1] - ys[at]) > _CLOSE:
            continue
        between = edges[bisect.bisect(xs, right - 1) : bisect.bisect(xs, left)][:_MOST_RULES]
        if any(box[1] < ys[at] + 1 < box[3] for box in between) and (joined := _joined(sheet, at)):
            index = joined[1][0]
            pair = sheet.units[index - 1 : index + 1]
            is_off_pitch = -_step_back(sheet, index) > _OFF_PITCH_AT_A_RULE * objects.sizes[at]
            if is_off_pitch and any(map(str.isdigit, pair)) and not _is_tracked(sheet, index):
                yield index


def _is_tracked(sheet: Sheet, index: int) -> bool:
    """Return whether the character before `index` stands as far from its own neighbour."""
    if index < 2 or sheet.units[index - 2].isspace():
        return False
    return abs(_step_back(sheet, index - 1) - _step_back(sheet, index)) < 0.15
