"""A table's cells, each in the column in which Word draws it."""

import itertools
from collections.abc import Callable

from ...core.refusals import refuse
from .elements import Element, W, child, integer, is_removed, outermost, value
from .model import Block, Cell, Table, Text, flattened

_EMPTY = Cell(Text(""))
_MOST_CELLS = 5_000_000
_SLIVER = 200  # twentieths of a point: no text fits a column as narrow as this
_ROW, _CELL = (W + "tr",), (W + "tc",)


def table(element: Element, read_cell: Callable[[Element], list[Block]]) -> Table | None:
    """A cell that spans others stands in the first of them."""
    rows: list[dict[int, Cell]] = []  # by the column of the grid in which each cell starts
    for row in outermost(element, _ROW):
        if not is_removed(child(row, "trPr")):
            rows.append(_cells(row, rows[-1] if rows else {}, read_cell))
    places = _places(rows, child(element, "tblGrid"))
    if not places:
        return None
    width = max(places.values()) + 1
    if width * len(rows) > _MOST_CELLS:
        refuse("invalid_document", f"It has a table of over {_MOST_CELLS:,} cells.")
    filled = [[_EMPTY] * width for _ in rows]
    for cells, starts in zip(filled, rows, strict=True):
        for start, cell in starts.items():
            cells[places[start]] = cell
    return Table(filled)


def _cells(
    row: Element, above: dict[int, Cell], read_cell: Callable[[Element], list[Block]]
) -> dict[int, Cell]:
    cells = {}
    start = max(integer(value(row, "trPr", "gridBefore")), 0)
    for cell in outermost(row, _CELL):
        properties = child(cell, "tcPr")
        merge = child(properties, "vMerge")
        is_covered = merge is not None and value(merge) != "restart" and start in above
        if is_covered or child(properties, "cellDel") is not None:
            cells[start] = _EMPTY
        else:
            blocks = read_cell(cell)
            cells[start] = Cell(flattened(blocks), tuple(blocks))
        start += max(integer(value(properties, "gridSpan")), 1)
    return cells


def _places(rows: list[dict[int, Cell]], grid: Element) -> dict[int, int]:
    """The column for each start. Rows whose borders nearly line up leave slivers in the grid."""
    columns = () if grid is None else grid.iterchildren(W + "gridCol")
    lefts = [0, *itertools.accumulate(integer(c.get(W + "w")) or _SLIVER for c in columns)]
    rows_with: dict[int, set[int]] = {}
    for number, row in enumerate(rows):
        for start in row:
            rows_with.setdefault(start, set()).add(number)
    places: dict[int, int] = {}
    place, first, taken = -1, 0, set[int]()
    for start in sorted(rows_with):
        is_near = places and start < len(lefts) and lefts[start] - lefts[first] < _SLIVER
        if not is_near or taken & rows_with[start]:
            place, first, taken = place + 1, start, set()
        taken |= rows_with[start]
        places[start] = place
    return places
