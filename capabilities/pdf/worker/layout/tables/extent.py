"""Where a table starts and ends, given the lines of which we are sure."""

import itertools

from ..model import Line, Word, is_level
from ..phrases import count_words
from .grid import Grid
from .header import is_data
from .pieces import Tier, pieces_of
from .ruling import Ruling
from .wording import is_caption, is_period

_MOST_LABELS = 3  # lines in a row that have no amount, as a section's heading has none
_TALLEST_HEADER = 6


class Extent:
    """Judges the lines around a grid by its columns."""

    def __init__(self, grid: Grid, feet: list[Word], ruling: Ruling) -> None:
        """`feet` stand in for the turned headings above the grid. `ruling` is the page's."""
        self._grid, self._feet, self._ruling = grid, feet, ruling
        self._size = grid.body_tiers[0][0].size

    def count_above(self, lines: list[Line], first: Line) -> int:
        """Count the lines above that belong to the table. The nearest line comes first."""
        grid = self._grid
        # Amounts that rise or fall pass for a header, and so does a sign that has wrapped.
        top = grid.tiers[0]
        is_doubtful = is_data(top, grid.left) or (len(top) == 1 and len(top[0].text) == 1)
        has_header = grid.has_known_header and not is_doubtful
        count = 0 if has_header else self._count_rows(lines, first)
        below = lines[count - 1] if count else first
        for number, line in enumerate(lines[count : count + _TALLEST_HEADER], count + 1):
            tier = self._placed(line, is_header=True)
            gap = (below.top - line.bottom) / self._size
            rules = [r for r in self._ruling.between(line.y, below.y) if r.start < line.x < r.end]
            is_underlined = bool(rules)
            widest = 3 if not has_header else 2 if is_underlined else 1.2
            if rules and rules[0].at < line.bottom + line.size and rules[0].start > grid.left:
                widest = 4  # the rule shows which columns the heading spans
            if has_header and tier[0].first > 0 and _has_years(below):
                widest = 4  # years need a heading that says what they are, as "Year ended" does
            if is_caption(line) or line.size > 1.25 * self._size or gap > widest:
                break
            if has_header and self._is_closed_above(line, below):
                break
            if self._is_heading(tier, line, is_underlined):
                count, has_header = number, has_header or len(tier) > 1
            elif has_header or not self._is_label(tier):
                break
            below = line
        return count

    def count_below(self, lines: list[Line], last: Line) -> int:
        count = self._count_rows(lines, last)
        last = lines[count - 1] if count else last
        for line in lines[count:]:
            if not (self._wraps_below(line, last) or self._is_a_row_of_words(line, last)):
                break
            count, last = count + 1, line
        return count

    def _placed(self, line: Line, *, is_header: bool = False) -> Tier:
        return self._grid.columns.place(pieces_of(line, self._grid.ruling), is_header=is_header)

    def _count_rows(self, lines: list[Line], nearest: Line) -> int:
        """Count the lines up to the furthest row of amounts that keeps to the columns."""
        count = 0
        for number, line in enumerate(lines, 1):
            gap = max(line.top - nearest.bottom, nearest.top - line.bottom)
            if gap > 2.2 * self._size or number - count > _MOST_LABELS + 1 or is_caption(line):
                break
            tier = self._placed(line)
            if self._is_row(tier):
                count = number
            elif not self._is_label(tier):
                break
            nearest = line
        return count

    def _is_row(self, tier: Tier) -> bool:
        cells = [piece for piece in tier if piece.first > 0]
        amounts = [piece for piece in cells if piece.is_amount and not is_period(piece.text)]
        return self._keeps_columns(tier) and 2 * len(amounts) >= len(cells)

    def _is_a_row_of_words(self, line: Line, above: Line) -> bool:
        """Return whether a line is one more row, as beneath a striped table's last stripe."""
        tier = self._placed(line)
        is_full = len(tier) >= max(2, len(self._grid.columns) - 1) and not is_caption(line)
        return is_full and line.top - above.bottom < line.size and self._keeps_columns(tier)

    def _keeps_columns(self, tier: Tier) -> bool:
        extents = self._grid.columns.extents
        cells = [piece for piece in tier if piece.first > 0]
        keeps_columns = len({p.first for p in tier}) == len(tier) and all(
            p.first == p.last and p.left < extents[p.first][1] and p.right > extents[p.first][0]
            for p in cells
        )
        is_same_size = 0.85 < tier[0].size / self._size < 1.2
        is_full = 2 * len(cells) >= len(extents) - 1
        return keeps_columns and is_same_size and is_full and bool(cells)

    def _is_label(self, tier: Tier) -> bool:
        return len(tier) == 1 and tier[0].last == 0 and tier[0].size < 1.2 * self._size

    def _is_heading(self, tier: Tier, line: Line, is_underlined: bool) -> bool:
        if any(is_level(foot, line) for foot in self._feet):
            return True
        is_brief = all(count_words(piece.words) < 9 for piece in tier)
        if len(tier) == 1:
            is_a_title = abs(line.x - self._grid.x) < self._size and not is_underlined
            return tier[0].first > 0 and is_brief and not is_a_title
        is_apart = all(a.last < b.first for a, b in itertools.pairwise(tier))
        # A column may have a heading and nothing beneath it, as credits do on a page of debits.
        has_spare = is_underlined and len(tier) > len(self._grid.columns) > 2
        has_spare = has_spare and not any(piece.is_amount for piece in tier)
        is_apart = is_apart or has_spare or self._grid.columns.fits_in_order(tier)
        has_amounts = is_data(tier, self._grid.left)
        return is_brief and is_apart and not has_amounts

    def _is_closed_above(self, line: Line, below: Line) -> bool:
        """Return whether the table's top rule lies between. A note on units may stand over it."""
        grid = self._grid
        rules = grid.ruling.between(line.y, below.y)
        return any(rule.end - rule.start > 0.95 * grid.width for rule in rules)

    def _wraps_below(self, line: Line, above: Line) -> bool:
        """Return whether a line continues the last row."""
        grid, size = self._grid, line.size
        tiers = grid.body_tiers
        gaps = [b[0].top - a[0].bottom for a, b in itertools.pairwise(tiers)] or [0.0]
        gap = line.top - above.bottom
        is_tighter = gap < min(gaps) + 0.1 * size and gap < max(gaps) - 0.25 * size
        is_closed = gap < max(gaps) + 0.1 * size and any(
            rule.start < line.left and rule.end - rule.start > 0.7 * grid.width
            for rule in grid.ruling.between(line.bottom, line.bottom + 0.7 * size)
        )
        is_within = is_closed or (is_tighter and size == above.size)
        if (gap > 0.45 * size and not is_within) or grid.ruling.between(above.y, line.y):
            return False
        tier = self._placed(line)
        goes_on = tier[0].first > 0 or line.words[0].text[0].islower() or is_within
        return goes_on and all(p.first == p.last for p in tier) and not is_caption(line)


def _has_years(line: Line) -> bool:
    return sum(is_period(word.text) for word in line.words) > 1
