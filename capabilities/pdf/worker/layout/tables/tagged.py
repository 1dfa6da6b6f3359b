"""Tables as a tagged PDF declares them."""

import collections
import itertools
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from ..model import Table, Word

_LONGEST_CELL = 150  # words; a table with more lays out a page, and holds no data
_MOST_CELLS = 50_000

Place = tuple[int, int]


class TaggedCell(NamedTuple):
    marks: list[int]
    rows: int
    columns: int


class Tags(NamedTuple):
    headings: dict[int, int]  # the level of each mark
    tables: list[list[list[TaggedCell]]]


def tagged_tables(words: list[Word], tags: Tags) -> Iterator[Table]:
    by_mark = collections.defaultdict(list)
    for word in words if tags.tables else ():
        by_mark[word.style.mark].append(word)
    for rows in reversed(tags.tables):  # a table inside another comes after it
        if len(rows) < 2 or sum(c.rows * c.columns for row in rows for c in row) > _MOST_CELLS:
            continue
        cells: dict[Place, list[Word]] = {}
        is_whole = True
        for r, row in enumerate(rows):
            column = 0
            for cell in row:
                while (r, column) in cells:
                    column += 1
                covered = (
                    (r + i, column + j) for i in range(cell.rows) for j in range(cell.columns)
                )
                cells |= {place: [] for place in covered}
                is_whole &= all(by_mark.get(mark, True) for mark in cell.marks)
                cells[r, column] = [word for m in cell.marks for word in by_mark.get(m, ())]
        filled = _unslipped(cells)
        numbers, columns = (sorted({place[axis] for place in filled}) for axis in (0, 1))
        is_grid = len(numbers) > 1 and len(columns) > 1
        if is_whole and is_grid and max(map(len, filled.values())) <= _LONGEST_CELL:
            table = Table([[filled.get((r, c), []) for c in columns] for r in numbers])
            if _is_as_drawn(table):
                by_mark.update({word.style.mark: [] for word in table.words})
                yield table


def _unslipped(cells: dict[Place, list[Word]]) -> dict[Place, list[Word]]:
    """Place a short row's cells by their position, since PDFium leaves out empty cells."""
    widths = collections.Counter(row for row, _ in cells)
    full = max(widths.values(), default=0)
    middles = collections.defaultdict(list)
    for (row, column), words in cells.items():
        if words and widths[row] == full:
            middles[column].append(_middle(words))
    columns = {column: statistics.median(xs) for column, xs in middles.items()}
    filled: dict[Place, list[Word]] = {}
    for (row, column), words in cells.items():
        if words and widths[row] < full and columns:
            column = min((abs(x - _middle(words)), other) for other, x in columns.items())[1]
        if words:
            filled.setdefault((row, column), []).extend(words)
    return filled


def _middle(words: list[Word]) -> float:
    return (min(word.left for word in words) + max(word.right for word in words)) / 2


def _is_as_drawn(table: Table) -> bool:
    """Whether the tagged columns stand side by side on the page. Tags can be wrong."""
    ranges = []
    for column in zip(*table.rows, strict=True):
        starts = [
            (min(w.left for w in cell), max(w.right for w in cell)) for cell in column if cell
        ]
        ranges.append((max(left for left, _ in starts), min(right for _, right in starts)))
    pairs = list(itertools.pairwise(ranges))
    return all(a[0] < b[1] and a[0] <= b[0] for a, b in pairs) or all(a[1] > b[1] for a, b in pairs)
