"""Puts pieces of text in reading order: prose column by column, and all else row by row.

The largest block that has prose on both sides of a gutter splits the page into four parts: above,
left, right and below. Each part is then ordered in the same way. Tables have no such block.
"""

import itertools
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

PROSE_WIDTH = 8  # in line heights: some twenty letters. A table's cells are mostly narrower
_PROSE_LINES = 3
_BREAK = 2  # this many empty lines across the page end its columns
_LONGEST_RIVER = 8  # in lines. A river is a run of spaces that line up by chance
_WIDEST_SPACE = 1.3  # in line heights, with the two boxes' margins
_SAME_PITCH = 1.2
_DEEPEST = 40  # bounds the recursion


class Piece(NamedTuple):
    """Text on an upright page."""

    text: str
    x: float  # of its centre
    y: float
    width: float
    height: float

    # These edges leave out the box's margin, which may reach across a narrow gutter.
    @property
    def left(self) -> float:
        return self.x - max(self.width - self.height, 0) / 2

    @property
    def right(self) -> float:
        return self.x + max(self.width - self.height, 0) / 2


Row = list[Piece]


def lines_of(pieces: list[Piece], depth: int = 0) -> list[str]:
    rows = _rows(pieces)
    columns = max(_column_blocks(rows), default=None) if depth < _DEEPEST else None
    if columns is None:
        return [" ".join(piece.text for piece in row) for row in rows]
    _, gutter, start, end = columns
    above, block, below = (
        [piece for row in part for piece in row]
        for part in (rows[:start], rows[start:end], rows[end:])
    )
    left = [piece for piece in block if piece.x < gutter]
    right = [piece for piece in block if piece.x >= gutter]
    return [line for part in (above, left, right, below) for line in lines_of(part, depth + 1)]


def _rows(pieces: list[Piece]) -> list[Row]:
    rows: list[Row] = []
    for piece in sorted(pieces, key=lambda piece: piece.y):
        if rows and piece.y - rows[-1][0].y < min(piece.height, rows[-1][0].height) / 2:
            rows[-1].append(piece)
        else:
            rows.append([piece])
    return [sorted(row, key=lambda piece: piece.x) for row in rows]


def _column_blocks(rows: list[Row]) -> Iterator[tuple[int, float, int, int]]:
    """Yield each block of prose beside prose, as (piece count, gutter's x, start row, end row)."""
    edges = {piece.left - piece.height / 4 for row in rows for piece in row if _is_wide(piece)}
    for gutter in set(map(round, edges)):
        for start, end in _open_stretches(rows, gutter):
            block = rows[start:end]
            lefts = [[piece for piece in row if piece.x < gutter][-1:] for row in block]
            rights = [[piece for piece in row if piece.x >= gutter][:1] for row in block]
            if _is_prose(lefts) and _is_prose(rights) and not _is_river(rows, gutter, start, end):
                yield sum(map(len, block)), gutter, start, end


def _open_stretches(rows: list[Row], gutter: float) -> Iterator[tuple[int, int]]:
    """Yield the runs of rows in which nothing crosses `gutter`."""
    start = 0
    for number, row in enumerate(rows):
        if any(piece.left < gutter < piece.right for piece in row):
            yield start, number
            start = number + 1
        elif number > start and _is_break(rows[number - 1], row):
            yield start, number
            start = number
    yield start, len(rows)


def _is_river(rows: list[Row], gutter: float, start: int, end: int) -> bool:
    """Return whether the gutter is only spaces that happen to line up, inside one paragraph."""
    if end - start > _LONGEST_RIVER:
        return False
    gaps = [
        (after.left - before.right) / after.height
        for row in rows[start:end]
        for before, after in itertools.pairwise(row)
        if before.x < gutter <= after.x
    ]
    if not gaps or median(gaps) > _WIDEST_SPACE:
        return False
    pitch = median(lower[0].y - upper[0].y for upper, lower in itertools.pairwise(rows[start:end]))
    borders = [n for n in (start, end) if 0 < n < len(rows)]
    return any(rows[n][0].y - rows[n - 1][0].y < _SAME_PITCH * pitch for n in borders)


def _is_break(upper: Row, lower: Row) -> bool:
    height = median(piece.height for piece in upper + lower)
    return lower[0].y - upper[0].y > (1 + _BREAK) * height


def _is_prose(rows: list[Row]) -> bool:
    pieces = [piece for row in rows for piece in row]
    return sum(map(_is_wide, pieces)) >= max(_PROSE_LINES, len(pieces) / 2)


def _is_wide(piece: Piece) -> bool:
    return piece.width >= PROSE_WIDTH * piece.height
