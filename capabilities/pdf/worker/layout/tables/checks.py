"""Whether a grid agrees with its words. A table that is missing is better than a wrong one."""

import itertools

from .grid import Grid
from .pieces import Piece
from .rows import are_two_amounts


def agrees_with_its_words(grid: Grid) -> bool:
    """Whether each amount is alone in one cell, and most other text keeps to its column."""
    cells = [cell for row in grid.body for cell in row.values()]
    if any(_holds_two_columns(cell) for cell in cells) and not grid.is_declared:
        return False
    rows = [row for row in grid.body if len(row) > 1]
    pieces = [piece for row in rows for cell in row.values() for piece in cell]
    astride = [
        piece for piece in pieces if piece.first < piece.last and not _is_walled_in(piece, grid)
    ]
    amounts = sum(piece.is_amount for piece in pieces)
    return (
        len(astride) <= 0.2 * len(pieces)
        and sum(piece.is_amount for piece in astride) <= 0.1 * amounts
    )


def _holds_two_columns(cell: list[Piece]) -> bool:
    return all(piece.is_amount for piece in cell) and any(
        are_two_amounts(a, b) and b.left - a.right > a.size and b.text[0] not in "(["
        for a, b in itertools.pairwise(cell)
    )


def _is_walled_in(piece: Piece, grid: Grid) -> bool:
    """Whether it is a merged cell: the walls that it would cross are left out beside it."""
    crossed = grid.columns.bounds[piece.first : piece.last]
    standing = grid.ruling.walls_at(piece.y)
    return grid.is_declared or all(x in grid.columns.walls and x not in standing for x in crossed)
