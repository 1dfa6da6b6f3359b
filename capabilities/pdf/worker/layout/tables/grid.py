"""From a table's words to its cells, by all the evidence together."""

import bisect

from ..model import Box, Table, Word
from .columns import Columns
from .header import count_header_tiers, header_rows
from .pieces import Declared, Piece, into_tiers
from .rows import Row, body_rows
from .ruling import Ruling
from .spanning import find_spanning


class Grid(Box):
    def __init__(self, words: list[Word], ruling: Ruling, declared: Declared) -> None:
        self._surround(words)
        self.words, self.is_declared = words, bool(declared)
        self.ruling = ruling = ruling.around(self, 2 * words[0].size)
        self.tiers = tiers = into_tiers(words, ruling, declared)
        known = count_header_tiers(tiers, ruling)
        self.has_known_header = bool(known)
        self.columns = columns = Columns(tiers[: known or 0], tiers[known or 0 :], ruling)
        self.body_tiers = body = [columns.place(tier) for tier in tiers[known or 0 :]]
        self.header = header_rows(tiers[: known or 0], columns, ruling, body[0][0].y)
        spanning = find_spanning(body, columns, ruling)
        lifted = {piece for cell in spanning for piece in cell.pieces}
        rest = [kept for tier in body if (kept := [p for p in tier if p not in lifted])]
        if not rest:
            spanning, rest = [], body
        self.body = body_rows(rest, columns, ruling, declared)
        bottoms = [max(cell[-1].y for cell in row.values()) for row in self.body]
        for pieces, top in spanning:
            row = self.body[min(bisect.bisect(bottoms, top), len(bottoms) - 1)]
            row.setdefault(pieces[0].first, []).extend(pieces)
        if known is None:
            self.header, self.body = self.body[:1], self.body[1:]

    @property
    def rows(self) -> list[Row]:
        return self.header + self.body

    def cells_by_column(self) -> list[list[list[Piece]]]:
        """The filled cells of each column that has any."""
        filled = sorted({column for row in self.rows for column in row})
        return [[row[column] for row in self.rows if column in row] for column in filled]

    def table(self, originals: dict[Word, list[Word]]) -> Table:
        """`originals` are the page's words for each one that only stands in for them."""
        filled = sorted({column for row in self.rows for column in row})

        def words_of(cell: list[Piece]) -> list[Word]:
            return [
                w for piece in cell for word in piece.words for w in originals.get(word, [word])
            ]

        rows = [[words_of(row.get(column, [])) for column in filled] for row in self.rows]
        return Table(rows, len(self.header))
