"""The lines that a reader sees in a table: rules, and the edges of shades."""

import bisect
import collections
import re
from collections.abc import Iterator, Sequence

from ..model import Box, Marks, Rule, Word, into_lines

Shade = tuple[Box, object]  # with its colour

NEAR = 3.0  # rules that are closer are one, or meet
_MOST_RULES = 1500
_TYPED_RULE = re.compile("-{4,}|={4,}|_{4,}")
_PADDING = 8.0  # the most that a cell keeps between its wall and its text


class Ruling:
    """Both lists are sorted by position."""

    def __init__(self, across: list[Rule], down: list[Rule]) -> None:
        self.across, self.down = across, down
        self._levels = [rule.at for rule in across]

    @classmethod
    def of(cls, marks: Marks, words: list[Word], typed: list[Word], *, has_code: bool) -> "Ruling":
        across = [*marks.rules.across, *(Rule(word.y, word.left, word.right) for word in typed)]
        down = list(marks.rules.down)
        walls = _merged(down) if marks.shades and len(down) < 10 * _MOST_RULES else []
        shades = [
            shade for shade in _uncovered(marks.shades) if not _lies_within_a_cell(shade[0], walls)
        ]
        for boxes in _by_colour(_without_highlights(shades, words, has_code)):
            sides = [(b.left, b.right, b.top, b.bottom) for b in boxes]
            down += _visible_edges(sides)
            across += _visible_edges([(t, b, left, right) for left, right, t, b in sides])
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


UNRULED = Ruling([], [])


def typed_rules(words: list[Word]) -> list[Word]:
    """Return the rows of dashes that have a line to themselves, as in a typewritten table."""
    typed = [w for w in words if w.text[0] in "-=_" and _TYPED_RULE.fullmatch(w.text)]
    lines = into_lines(word for word in words if word.style.turn == 0) if typed else []
    candidates = set(typed)
    return [word for line in lines if candidates.issuperset(line.words) for word in line.words]


def _uncovered(shades: Sequence[Shade]) -> Iterator[Shade]:
    """Leave out each shade that later cells of its row paint over."""
    later: dict[tuple[int, int], list[Box]] = collections.defaultdict(list)
    for box, colour in reversed(shades):
        row = later[round(box.top), round(box.bottom)]
        places = (box.left + 1, box.x, box.right - 1)
        if not all(any(other.left <= x <= other.right for other in row) for x in places):
            yield box, colour
        row.append(box)


def _lies_within_a_cell(shade: Box, walls: list[Rule]) -> bool:
    """Return whether a shade stops just short of a wall on each side, as a paragraph's does."""

    def has_wall(left: float, right: float) -> bool:
        near = walls[bisect.bisect(walls, (left,)) : bisect.bisect(walls, (right,))]
        return any(wall.start < shade.y < wall.end for wall in near)

    return has_wall(shade.left - _PADDING, shade.left - NEAR) and has_wall(
        shade.right + NEAR, shade.right + _PADDING
    )


def _by_colour(shades: Sequence[Shade]) -> list[list[Box]]:
    """Return the shades of each colour, without those that lie within another."""
    kept: dict[object, list[Box]] = collections.defaultdict(list)
    for box, colour in sorted(shades, key=lambda shade: -shade[0].width * shade[0].height):
        x, y = box.x, box.y
        if not [b for b in kept[colour] if b.top <= y <= b.bottom and b.left <= x <= b.right]:
            kept[colour].append(box)
    return list(kept.values())


def _without_highlights(shades: Sequence[Shade], words: list[Word], has_code: bool) -> list[Shade]:
    """Leave out the shades behind code, and those that fit some words of one line closely."""
    typed = [word for word in words if word.style.is_mono] if has_code and shades else []
    starts, ends = collections.defaultdict(list), collections.defaultdict(list)
    for word in words if shades else ():
        starts[round(word.left)].append(word)
        ends[round(word.right)].append(word)

    def fits(box: Box, edge: float, index: dict[int, list[Word]]) -> bool:
        near = (word for step in (-1, 0, 1) for word in index.get(round(edge) + step, ()))
        return any(box.holds(word) and box.height < 1.6 * word.size for word in near)

    rows = collections.Counter(
        (round(box.top), round(x)) for box, _ in shades for x in (box.left, box.right)
    )

    def is_highlight(box: Box) -> bool:
        is_a_cell = any(rows[round(box.top), round(x)] > 1 for x in (box.left, box.right))
        if is_a_cell:
            return False
        if (count := sum(map(box.holds, typed))) and count > 0.7 * sum(map(box.holds, words)):
            return True
        return fits(box, box.left, starts) and fits(box, box.right, ends)

    return [shade for shade in shades if not is_highlight(shade[0])]


def _visible_edges(boxes: list[tuple[float, float, float, float]]) -> Iterator[Rule]:
    """Yield two opposite edges of each box, except where it meets another of its colour.

    Browsers fill each cell by itself, spacers too, and Word each line of a cell.
    """
    starts, ends = collections.defaultdict(list), collections.defaultdict(list)
    for first, second, *along in boxes:
        starts[round(first)].append((first, *along))
        ends[round(second)].append((second, *along))
    for first, second, start, end in boxes:
        for at, opposite, inwards in ((first, ends, 1), (second, starts, -1)):
            near = (edge for step in (-1, 0, 1) for edge in opposite.get(round(at) + step, ()))
            met = [(a, b) for x, a, b in near if inwards * (x - at) > -0.3 and a < end]
            reached = start
            for a, b in sorted(met):
                if a > reached + 1:
                    yield Rule(at, reached, a)
                reached = max(reached, b)
            if end > reached + 1:
                yield Rule(at, reached, end)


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
