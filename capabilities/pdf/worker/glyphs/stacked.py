"""Fractions with a bar. Read as they are drawn, they would be two numbers on two lines."""

import bisect
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ..bindings import calls
from ..bindings.objects import Objects
from ..bindings.rectangles import Rectangle, around
from ..layout.model import Rule, Rules
from ..page.sheet import UNREAD, Sheet
from .gaps import neighbour

_THICKEST, _WIDEST = 2.0, 120.0  # points
_MOST_TEXTS = 24  # on each side of the bar in the order of drawing
_MOST_FRACTIONS = 2000
# In ems of the fraction's own text.
_REACH = 1.0  # from the bar to the ink above or beneath it
_SLACK = 0.6  # by which a bar is wider than its text
_OFF_CENTRE = 0.2
_AXIS = (0.15, 0.6)  # the bar's height over the baseline of the line that it stands in
_TOUCHING, _SAME_LINE = 0.27, 0.75
_LEADING, _TRAILING = "-−–+±([{$€£", ".,;:)]}%″"  # signs that need no space


class Fraction(NamedTuple):
    bar: Rectangle
    places: range  # in the page's `texts`
    over: list[int]  # the indices of its characters
    under: list[int]
    base: float  # of the line that it stands in
    size: float

    @property
    def indices(self) -> range:
        return range(min(self.over[0], self.under[0]), max(self.over[-1], self.under[-1]) + 1)


def find_fractions(sheet: Sheet) -> list[Fraction]:
    """Find the fractions whose two parts each lie on one baseline, in the order of the text."""
    bars = (
        (number, bar)
        for number, bar in sheet.objects.shapes.items()
        if bar[3] - bar[1] < _THICKEST < bar[2] - bar[0] < _WIDEST
    )
    found = filter(None, (_fraction_at(sheet, number, bar) for number, bar in bars))
    return sorted(itertools.islice(found, _MOST_FRACTIONS), key=lambda one: one.indices.start)


def _fraction_at(sheet: Sheet, number: int, bar: Rectangle) -> Fraction | None:
    objects, middle = sheet.objects, (bar[1] + bar[3]) / 2
    places, ys = _drawn_around(objects, number, bar), objects.matrices[5]
    parts = [at for at in places if ys[at] > middle], [at for at in places if ys[at] < middle]
    if not all(part and max(abs(ys[at] - ys[part[0]]) for at in part) < 0.1 for part in parts):
        return None
    size = objects.sizes[parts[0][0]]
    inks = [around(objects.boxes[objects.texts[at]] for at in part) for part in parts]
    if any(abs(ink[0] + ink[2] - bar[0] - bar[2]) / 2 > _OFF_CENTRE * size for ink in inks):
        return None
    if bar[2] - bar[0] - max(ink[2] - ink[0] for ink in inks) > _SLACK * size:
        return None
    # The rule of a column sum looks the same, but no text stands level with it.
    beside = range(max(places.start - _MOST_TEXTS, 0), min(places.stop + _MOST_TEXTS, len(ys)))
    level = [at for at in beside if _AXIS[0] * size < middle - ys[at] < _AXIS[1] * size]
    level = [at for at in level if ys[at] > ys[parts[1][0]] + 0.2 * size]
    over, under = (sorted(_characters(sheet, part)) for part in parts)
    if not (level and over and under):
        return None
    line = max(level, key=objects.sizes.__getitem__)
    found = Fraction(bar, places, over, under, ys[line], min(objects.sizes[line], 1.5 * size))
    drawn = [index for index in found.indices if not sheet.units[index].isspace()]
    return found if drawn in (over + under, under + over) else None


def _drawn_around(objects: Objects, number: int, bar: Rectangle) -> range:
    """Return the texts that are drawn just before and after a bar, and stand over or beneath it."""
    lefts, bottoms, rights, tops = objects.sides

    def is_part(at: int) -> bool:
        if lefts[at] < bar[0] - 1 or rights[at] > bar[2] + 1:
            return False
        return -1 < max(bottoms[at] - bar[3], bar[1] - tops[at]) < _REACH * objects.sizes[at]

    at = bisect.bisect(objects.texts, number)
    before, after = (
        len([*itertools.takewhile(is_part, side[:_MOST_TEXTS])])
        for side in (range(at - 1, -1, -1), range(at, len(lefts)))
    )
    return range(at - before, at + after)


def _characters(sheet: Sheet, places: list[int]) -> Iterator[int]:
    return itertools.chain(*(sheet.drawn(sheet.objects.texts[at]) for at in places))


def written_level(sheet: Sheet, fraction: Fraction, edits: dict[int, str]) -> dict[int, str]:
    """Return the edits, on top of `edits`, that make a fraction one word of its line."""
    spans = (range(part[0], part[-1] + 1) for part in (fraction.over, fraction.under))
    spelled = ("".join(edits.get(index, sheet.units[index]) for index in span) for span in spans)
    parts = (" ".join(part.split()) for part in spelled)
    text = "/".join(part if part.replace(".", "").isalnum() else f"({part})" for part in parts)
    first, last = fraction.indices[0], fraction.indices[-1]
    before, after = neighbour(sheet.units, first, -1), neighbour(sheet.units, last, 1)
    found = dict.fromkeys(fraction.indices, "") | {first: text}
    for other, between in (before, range(before + 1, first)), (after, range(last + 1, after)):
        if other < 0 or (gap := _gap(sheet, fraction, other)) is None:
            continue
        if gap < _TOUCHING and sheet.units[other] in (_LEADING if other == before else _TRAILING):
            found |= dict.fromkeys(between, "")
        elif between:
            found |= dict.fromkeys(between, UNREAD) | {between[0]: " "}
        else:  # 3 and 1/2 must not become 31/2
            start = first if other == before else after
            found[start] = " " + found.get(start, edits.get(start, sheet.units[start]))
    return found


def _gap(sheet: Sheet, fraction: Fraction, index: int) -> float | None:
    """Return the ems between a bar and a character. None if that is on another line."""
    left, _, right, _ = calls.loose_box(sheet.handle, index)
    gap = left - fraction.bar[2] if index > fraction.over[0] else fraction.bar[0] - right
    rise = abs(calls.origin(sheet.handle, index)[1] - fraction.base)
    is_beside = gap > -_TOUCHING * fraction.size and rise < _SAME_LINE * fraction.size
    return gap / fraction.size if is_beside else None


def without_bars(rules: Rules, fractions: list[Fraction]) -> Rules:
    """Remove the fractions' bars, which would be taken for strikes or for a table's rules."""
    bars = {
        (round(-(bottom + top) / 2) + step, round((left + right) / 2) + shift)
        for left, bottom, right, top in (fraction.bar for fraction in fractions)
        for step, shift in itertools.product((-1, 0, 1), repeat=2)
    }

    def is_a_bar(rule: Rule) -> bool:
        return (round(rule.at), round((rule.start + rule.end) / 2)) in bars

    return Rules([*itertools.filterfalse(is_a_bar, rules.across)], rules.down) if bars else rules
