"""A table's cells as text."""

from collections.abc import Callable, Iterable

from ..model import Line, Table, Word, into_lines, upright
from ..paragraphs import Prose
from ..phrases import LEADER


def rows_of(table: Table, prose: Prose, write: Callable[[list[Line]], str]) -> list[list[str]]:
    """`write` gives the text of one cell's lines."""
    rows = [[LEADER.sub("", write(_lines(cell))).strip() for cell in row] for row in table.rows]
    columns = _compacted(zip(*rows, strict=True)) or [("",)]
    is_mirrored = prose.leans_right and _runs_left_to_right(table)
    return [list(row) for row in zip(*(columns[::-1] if is_mirrored else columns), strict=True)]


def _compacted(columns: Iterable[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Merge neighbouring columns that share no row. Shading or an indent can part one in two."""
    kept: list[tuple[str, ...]] = []
    for column in filter(any, columns):
        pairs = list(zip(kept[-1], column, strict=True)) if kept else []
        if pairs and not any(map(all, pairs)):
            kept[-1] = tuple(a or b for a, b in pairs)
        else:
            kept.append(column)
    return kept


def _runs_left_to_right(table: Table) -> bool:
    cells = [cell for cell in max(table.rows, key=lambda row: sum(map(bool, row))) if cell]
    return cells[0][0].x < cells[-1][0].x


def _lines(words: list[Word]) -> list[Line]:
    lines = into_lines([word for word in words if word.style.turn == 0])
    return lines + into_lines([upright(word) for word in words if word.style.turn != 0])
