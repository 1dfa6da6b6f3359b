"""Arranges a table's words into cells, going by its rules, its tags and its white space."""

import bisect
import functools

from ..model import Box, Rule, Table, Word
from .columns import Columns
from .header import count_header_tiers, header_rows
from .pieces import Declared, Piece, Tier, into_tiers
from .rows import Row, are_two_amounts, body_rows, declared_rows
from .ruling import Ruling
from .spanning import find_spanning

_MOST_HEADER_ROWS = 4


class Grid(Box):
    def __init__(self, words: list[Word], ruling: Ruling, declared: Declared) -> None:
        self._surround(words)
        self.words, self.declared = words, declared
        self.ruling = ruling = ruling.around(self, 2 * words[0].size)
        self.tiers = tiers = into_tiers(words, ruling, declared)
        count = count_header_tiers(tiers, ruling)
        if declared and count:
            count = _in_whole_rows(tiers, count, declared)
        self.has_known_header = bool(count)
        header, body = tiers[: count or 0], tiers[count or 0 :]
        self.columns = columns = Columns(header, body, ruling, is_declared=bool(declared))
        self.body_tiers = body = [columns.place(tier) for tier in body]
        self._header = header_rows(header, columns, ruling, body[0][0].y)
        self._takes_first_row = count is None  # as the header, since nothing else marks one

    @functools.cached_property
    def rows(self) -> list[Row]:
        """All rows. They are found on demand, since many grids are given up before that."""
        if self.declared:
            return self._header + declared_rows(self.body_tiers, self.declared)
        return self._header + _rows(self.body_tiers, self.columns, self.ruling)

    @property
    def header(self) -> list[Row]:
        return self.rows[:1] if self._takes_first_row else self._header

    @property
    def body(self) -> list[Row]:
        return self.rows[len(self.header) :]

    @property
    def long_rules(self) -> list[Rule]:
        return [rule for rule in self.ruling.across if rule.end - rule.start > 0.7 * self.width]

    def cells_by_column(self) -> list[list[list[Piece]]]:
        """Return the filled cells of each column that has any."""
        filled = sorted({column for row in self.rows for column in row})
        return [[row[column] for row in self.rows if column in row] for column in filled]

    def table(self, originals: dict[Word, list[Word]]) -> Table:
        """Make the Table. `originals` maps each stand-in word to the page's own words."""
        filled = sorted({column for row in self.rows for column in row})

        def words_of(cell: list[Piece]) -> list[Word]:
            return [
                w for piece in cell for word in piece.words for w in originals.get(word, [word])
            ]

        rows = [[words_of(row.get(column, [])) for column in filled] for row in self.rows]
        return Table(rows, len(self.header))


def _in_whole_rows(tiers: list[Tier], count: int, declared: Declared) -> int | None:
    """Return `count`, or None if so many tiers would end within a tagged row or be too tall."""
    above, below = (
        {declared[piece.words[-1]][0] for tier in some for piece in tier}
        for some in (tiers[:count], tiers[count:])
    )
    return None if above & below or len(above) > _MOST_HEADER_ROWS else count


def _rows(tiers: list[Tier], columns: Columns, ruling: Ruling) -> list[Row]:
    spanning = find_spanning(tiers, columns, ruling)
    lifted = {piece for cell in spanning for piece in cell.pieces}
    rest = [kept for tier in tiers if (kept := [piece for piece in tier if piece not in lifted])]
    if not rest:
        return body_rows(tiers, columns, ruling)
    rows = body_rows(rest, columns, ruling)
    bottoms = [max(cell[-1].y for cell in row.values()) for row in rows]
    for pieces, top in spanning:
        row = rows[min(bisect.bisect(bottoms, top), len(rows) - 1)]
        cell = row.setdefault(pieces[0].first, [])
        if cell and are_two_amounts(cell[-1], pieces[0]):
            return body_rows(tiers, columns, ruling)  # so those were rows, and no spanning cells
        cell.extend(pieces)
    return rows
