"""The lines that a reader sees in a table: rules, and the edges of shades."""

import bisect
import collections
from collections.abc import Iterator, Sequence

from ..model import Box, Marks, Rule

NEAR = 3.0  # rules that are closer are one, or meet
_MOST_RULES = 1500


class Ruling:
    """Both lists are sorted by position."""

    def __init__(self, across: list[Rule], down: list[Rule]) -> None:
        self.across, self.down = across, down
        self._levels = [rule.at for rule in across]

    @classmethod
    def of(cls, marks: Marks) -> "Ruling":
        across, down = list(marks.rules.across), list(marks.rules.down)
        for boxes in _by_colour(marks.shades):
            across += [Rule(y, b.left, b.right) for b in boxes for y in (b.top, b.bottom)]
            down += _visible_sides(boxes)
        across, down = _merged(across), _merged(down)
        return cls(across, down) if len(across) + len(down) <= _MOST_RULES else cls([], [])

    def mirrored(self) -> "Ruling":
        across = [Rule(at, -end, -start) for at, start, end in self.across]
        return Ruling(sorted(across), sorted(Rule(-at, *ends) for at, *ends in self.down))

    def around(self, box: Box, reach: float) -> "Ruling":
        near = self.between(box.top - reach, box.bottom + reach)
        return Ruling(
            [rule for rule in near if rule.start < box.right and rule.end > box.left],
            [
                wall
                for wall in self.down
                if box.left - 4 * reach < wall.at < box.right + 4 * reach
                and wall.start < box.bottom
                and wall.end > box.top
            ],
        )

    def between(self, top: float, bottom: float) -> list[Rule]:
        return self.across[bisect.bisect(self._levels, top) : bisect.bisect(self._levels, bottom)]

    def walls_at(self, y: float) -> list[float]:
        return [wall.at for wall in self.down if wall.start < y < wall.end]


def _by_colour(shades: Sequence[tuple[Box, object]]) -> list[list[Box]]:
    """The shades of each colour, without those that lie within another."""
    kept: dict[object, list[Box]] = collections.defaultdict(list)
    for box, colour in sorted(shades, key=lambda shade: -shade[0].width * shade[0].height):
        if not any(larger.holds(box) for larger in kept[colour]):
            kept[colour].append(box)
    return list(kept.values())


def _visible_sides(boxes: list[Box]) -> Iterator[Rule]:
    """Browsers fill each cell by itself, spacers too. Where two of one colour meet is no line."""
    rows = collections.defaultdict(list)
    for box in sorted(boxes, key=lambda box: box.left):
        rows[round(box.top), round(box.bottom)].append(box)
    for (top, bottom), row in rows.items():
        yield Rule(row[0].left, top, bottom)
        for before, box in zip(row, row[1:], strict=False):
            if box.left - before.right > 0.3:
                yield from (Rule(x, top, bottom) for x in (before.right, box.left))
        yield Rule(row[-1].right, top, bottom)


def _merged(rules: list[Rule]) -> list[Rule]:
    """Join the parts of each rule: many writers draw one a cell at a time, or double."""
    groups: list[list[Rule]] = []
    for rule in sorted(rules):
        if not groups or rule.at - groups[-1][0].at > NEAR:
            groups.append([])
        groups[-1].append(rule)
    whole: list[Rule] = []
    for group in groups:
        at, first = (group[0].at + group[-1].at) / 2, len(whole)
        for _, start, end in sorted(group, key=lambda rule: rule.start):
            if len(whole) > first and start <= whole[-1].end + NEAR:
                whole[-1] = Rule(at, whole[-1].start, max(end, whole[-1].end))
            else:
                whole.append(Rule(at, start, end))
    return [rule for rule in whole if rule.end - rule.start > 2 * NEAR]
