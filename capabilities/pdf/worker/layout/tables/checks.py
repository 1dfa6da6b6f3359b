"""Whether a grid agrees with its words. A table that is missing is better than a wrong one."""

import itertools

from .grid import Grid
from .pieces import Piece
from .rows import are_two_amounts


def agrees_with_its_words(grid: Grid) -> bool:
    """Return whether each amount is alone in one cell, and most other text keeps to its column."""
    cells = [cell for row in grid.body for cell in row.values()]
    if any(map(_holds_two_columns, cells)) or any(_mixes_tags(cell, grid) for cell in cells):
        return False
    if _has_two_headings_over_one(grid) or _has_a_heading_astray(grid):
        return False
    rows = [row for row in grid.body if len(row) > 1]
    pieces = [piece for row in rows for cell in row.values() for piece in cell]
    astride = [
        piece for piece in pieces if piece.first < piece.last and not _is_a_merged_cell(piece, grid)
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


def _mixes_tags(cell: list[Piece], grid: Grid) -> bool:
    """Return whether a cell holds two tagged ones. A mark or a unit may have had one of its own."""
    tags = {grid.declared.get(piece.words[-1]) for piece in cell if len(piece.text) > 3}
    return len(tags) > 1


def _has_two_headings_over_one(grid: Grid) -> bool:
    """Return whether amounts could belong to either of two headings that stand well apart."""
    amounts = {n for row in grid.body for n, cell in row.items() if n and cell[0].is_amount}
    return any(
        b.left - a.right > 1.5 * a.size
        and a.words[0].style.turn == 0
        and len(a.text) > 1 < len(b.text)
        for row in grid.header
        for column, cell in row.items()
        if column in amounts and not grid.columns.walls
        for a, b in itertools.pairwise(cell)
        if abs(a.y - b.y) < 1
    )


def _has_a_heading_astray(grid: Grid) -> bool:
    """Return whether amounts lack a heading, while the heading beside them has no amounts."""
    cells = [cell[0] for row in grid.header for cell in row.values()]
    headed = {n for piece in cells for n in range(piece.first, piece.last + 1)}
    filled = {column for row in grid.body for column in row}
    amounts = {n for row in grid.body for n, cell in row.items() if cell[0].is_amount}
    idle = {piece.first for piece in cells if piece.first == piece.last} - filled - {0}
    return any(idle & {column - 1, column + 1} for column in amounts - headed - {0})


def _is_a_merged_cell(piece: Piece, grid: Grid) -> bool:
    """Return whether a piece is centred on its columns, or the walls there are left out."""
    left, right = grid.columns.extents[piece.first][0], grid.columns.extents[piece.last][1]
    if abs(piece.x - (left + right) / 2) < 0.3 * piece.size and piece.left > left + piece.size:
        return True
    crossed = grid.columns.bounds[piece.first : piece.last]
    standing = grid.ruling.walls_at(piece.y)
    return bool(grid.declared) or all(
        x in grid.columns.walls and x not in standing for x in crossed
    )
