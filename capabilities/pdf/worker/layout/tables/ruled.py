"""Tables whose rules or shades draw a grid."""

import bisect
import collections
import itertools
from collections.abc import Iterator

from ..model import Box, Line, Rule, Rules, Table, Word, into_lines, is_value, joined
from ..phrases import BULLET
from . import cells

_NEAR = 3.0  # rules that are closer are one, or meet
_MOST_RULES = 1500
_MOST_CELLS = 20_000

Place = tuple[int, int]


def merged(rules: list[Rule]) -> list[Rule]:
    """Join the pieces of each rule: many writers draw one a cell at a time, or double."""
    groups: list[list[Rule]] = []
    for rule in sorted(rules):
        if not groups or rule.at - groups[-1][0].at > _NEAR:
            groups.append([])
        groups[-1].append(rule)
    whole: list[Rule] = []
    for group in groups:
        at, first = (group[0].at + group[-1].at) / 2, len(whole)
        for _, start, end in sorted(group, key=lambda rule: rule.start):
            if len(whole) > first and start <= whole[-1].end + _NEAR:
                whole[-1] = Rule(at, whole[-1].start, max(end, whole[-1].end))
            else:
                whole.append(Rule(at, start, end))
    return [rule for rule in whole if rule.end - rule.start > 2 * _NEAR]


def ruled_tables(words: list[Word], rules: Rules) -> Iterator[Table]:
    if len(rules.across) + len(rules.down) > _MOST_RULES:
        return
    for grid in sorted(_grids(rules), key=lambda grid: grid.width * (grid.bottom - grid.top)):
        inside = [word for word in words if grid.holds(word)]
        if len(inside) >= 3 and (table := grid.table(inside)):
            taken = set(map(id, table.words))
            words = [word for word in words if id(word) not in taken]
            yield table


def _grids(rules: Rules) -> Iterator["_Grid"]:
    """A grid for each set of rules that meet."""
    owners = list(range(len(rules.across) + len(rules.down)))

    def owner(index: int) -> int:
        while owners[index] != index:
            owners[index] = index = owners[owners[index]]
        return index

    levels = [rule.at for rule in rules.across]
    for number, down in enumerate(rules.down, len(rules.across)):
        first = bisect.bisect_left(levels, down.start - _NEAR)
        for index in range(first, bisect.bisect(levels, down.end + _NEAR)):
            if rules.across[index].start - _NEAR <= down.at <= rules.across[index].end + _NEAR:
                owners[owner(index)] = owner(number)
    sets: dict[int, Rules] = collections.defaultdict(lambda: Rules([], []))
    for index, rule in enumerate(rules.across + rules.down):
        sets[owner(index)][index >= len(rules.across)].append(rule)
    return (_Grid(found) for found in sets.values() if found.across and found.down)


class _Grid(Box):
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._xs, self._ys = _stops(rules.down, rules.across), _stops(rules.across, rules.down)
        super().__init__(self._xs[0], self._ys[0], self._xs[-1], self._ys[-1])

    def table(self, words: list[Word]) -> Table | None:
        height, width = len(self._ys) - 1, len(self._xs) - 1
        if height < 2 or width < 2 or height * width > _MOST_CELLS:
            return None
        homes = self._homes()
        contents: dict[Place, list[Word]] = collections.defaultdict(list)
        for word in words:
            row = min(bisect.bisect(self._ys, word.y), height) - 1
            column = min(bisect.bisect(self._xs, word.x), width) - 1
            contents[row, column].append(word)
        self._gather_spans(contents, homes)
        rows = [[contents.get((r, c), []) for c in range(width)] for r in range(height)]
        rows = _trimmed(rows)
        if len(rows) < 2 or len(rows[0]) < 2 or self._is_a_drawing(words, rows, homes):
            return None
        rows = [part for row in _with_inner_columns(rows) for part in _inner_rows(row, len(rows))]
        is_text = any(len(cell) > 250 for row in rows for cell in row)
        return None if is_text or sum(sum(map(bool, r)) > 1 for r in rows) < 2 else Table(rows)

    def _homes(self) -> dict[Place, Place]:
        """For each place in the grid, the first place of the merged cell that it lies in."""
        across, down = _by_position(self._rules.across), _by_position(self._rules.down)
        homes: dict[Place, Place] = {}
        for r, (top, bottom) in enumerate(itertools.pairwise(self._ys)):
            for c, (left, right) in enumerate(itertools.pairwise(self._xs)):
                if c and not _covers(down.get(left, []), top, bottom):
                    homes[r, c] = homes[r, c - 1]
                elif r and not _covers(across.get(top, []), left, right):
                    homes[r, c] = homes[r - 1, c]
                else:
                    homes[r, c] = r, c
        return homes

    def _gather_spans(self, contents: dict[Place, list[Word]], homes: dict[Place, Place]) -> None:
        """Move a merged cell's words to its first place, unless its rules were only left out."""
        spans = collections.defaultdict(list)
        for place in sorted(contents):
            spans[homes[place]].append(place)
        for home, places in spans.items():
            words = [word for place in places for word in contents[place]]
            lines = into_lines(words) if len(places) > 1 else []
            is_parted = len({c for _, c in places}) > 1 and any(
                len(cells.pieces(line, 1.0)) > 1 and not BULLET.match(line.words[0].text)
                for line in lines
            )
            height = len({r for r, _ in places})
            is_stacked = height > 1 and (_are_apart(lines) or _is_one_for_each(lines, height))
            if is_parted or is_stacked:
                self._keep_phrases_whole(contents, places, home)
                continue
            for place in places:
                del contents[place]
            contents[home] = words + contents.get(home, [])

    def _keep_phrases_whole(
        self, contents: dict[Place, list[Word]], places: list[Place], home: Place
    ) -> None:
        rows: dict[int, list[Word]] = collections.defaultdict(list)
        for place in places:
            rows[place[0]] += contents.pop(place)
        for row, words in rows.items():
            for line in into_lines(words):
                for piece in cells.pieces(line, 0.55):
                    column = max(bisect.bisect(self._xs, piece[0].left + 2) - 1, home[1])
                    contents[row, min(column, len(self._xs) - 2)] += piece

    def _is_a_drawing(
        self, words: list[Word], rows: list[cells.Row], homes: dict[Place, Place]
    ) -> bool:
        """Whether the grid is a chart's: mostly empty, or with labels across its lines."""
        filled = sum(bool(cell) for row in rows for cell in row)
        cut = sum(
            any(w.left + 2 < r.at < w.right - 2 and r.start < w.y < r.end for r in self._rules.down)
            for w in words[:200]
        )
        return filled < 0.25 * len(set(homes.values())) or cut > 0.15 * min(len(words), 200)


def _stops(rules: list[Rule], crossing: list[Rule]) -> list[float]:
    """The edges of rows or columns: at each rule, and where a frameless table ends."""
    stops = sorted({rule.at for rule in rules})
    start, end = min(rule.start for rule in crossing), max(rule.end for rule in crossing)
    return [start] * (start < stops[0] - 2 * _NEAR) + stops + [end] * (end > stops[-1] + 2 * _NEAR)


def _by_position(rules: list[Rule]) -> dict[float, list[Rule]]:
    return {at: list(group) for at, group in itertools.groupby(rules, lambda rule: rule.at)}


def _covers(rules: list[Rule], start: float, end: float) -> bool:
    return any(rule.start <= (start + end) / 2 <= rule.end for rule in rules)


def _are_apart(lines: list[Line]) -> bool:
    """Whether the lines are separate rows. One cell's lines are close, and not all numbers."""
    gaps = [b.top - a.bottom > 0.7 * b.size for a, b in itertools.pairwise(lines)]
    numbers = sum(is_value(joined(line.words)) for line in lines)
    return (any(gaps) and sum(gaps) >= len(gaps) / 2) or numbers > 1


def _is_one_for_each(lines: list[Line], rows: int) -> bool:
    """Whether the lines are one label for each row, where only other columns have rules."""
    return len(lines) == rows > 3 and not any(line.words[0].text[0].islower() for line in lines)


def _trimmed(rows: list[cells.Row]) -> list[cells.Row]:
    """The rows without empty rows and columns, or a caption and notes inside the frame."""

    def is_prose(row: cells.Row) -> bool:
        filled = [cell for cell in row if cell]
        return len(filled) == 1 and (len(filled[0]) > 9 or cells.is_caption(filled[0][0].text))

    rows = [row for row in rows if any(row)]
    while rows and is_prose(rows[0]):
        del rows[0]
    while rows and is_prose(rows[-1]):
        del rows[-1]
    return [list(row) for row in zip(*filter(any, zip(*rows, strict=True)), strict=True)]


def _with_inner_columns(rows: list[cells.Row]) -> list[cells.Row]:
    """Split each ruled column that holds several columns of numbers."""
    parts: list[cells.Row] = [[] for _ in rows]
    for column in zip(*rows, strict=True):
        if max(map(len, column)) < 2:
            for part, words in zip(parts, column, strict=True):
                part.append(words)
            continue
        lines = [into_lines(cell) for cell in column]
        every = [line for cell in lines for line in cell]
        several = [line for line in every if _has_several_values(line)]
        gutters = cells.find_gutters(every) if len(several) >= max(2, 0.4 * len(every)) else []
        for part, cell in zip(parts, lines, strict=True):
            placed = [cells.place(line, gutters)[0] if gutters else [line.words] for line in cell]
            part += [[w for row in placed for w in row[n]] for n in range(len(gutters) + 1)]
    return parts


def _has_several_values(line: Line) -> bool:
    found = cells.pieces(line, 0.7)
    return len(found) > 1 and is_value(joined(found[-1])) and not BULLET.match(found[0][0].text)


def _inner_rows(row: cells.Row, rows_in_all: int) -> list[cells.Row]:
    """Split a ruled row that holds several rows."""
    columns = [into_lines(cell) for cell in row]
    if max(map(len, columns)) < 2:
        return [row]
    values = [sum(_is_plain_value(line) for line in lines) for lines in columns]
    tall = [len(lines) for lines in columns if len(lines) >= 3]
    is_listed = (
        sum(count >= 2 for count in values) >= 2
        or (
            max(values) >= 2
            and len(columns[0]) >= max(values)
            and max(values) == max(map(len, columns[1:]))
        )
        or max(values) >= 4
    )
    if not is_listed and not (rows_in_all <= 3 and len(tall) == len(row) and min(tall) >= 4):
        return [row]
    homes = {id(word): number for number, cell in enumerate(row) for word in cell}
    lines = into_lines(word for cell in row for word in cell)
    placed = [
        [[w for w in line.words if homes[id(w)] == n] for n in range(len(row))] for line in lines
    ]
    return cells.join_wrapped(lines, [(cells_of_line, False) for cells_of_line in placed])


def _is_plain_value(line: Line) -> bool:
    """Whether the line is a number with no brackets. One in brackets belongs to that above."""
    text = joined(line.words)
    return is_value(text) and text[0] not in "(["
