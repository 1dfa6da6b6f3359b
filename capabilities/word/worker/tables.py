"""A table's cells, each in the column in which Word draws it."""

import functools
import itertools
import re
from collections.abc import Callable

from ...core.refusals import refuse
from ...office.worker.marked_text import Text
from .elements import OFF, Element, W, child, integer, outermost, value
from .model import Block, Cell, Table, flattened
from .redlines import Edit, edit_in, is_deletion

_EMPTY = Cell(Text(""))
_MOST_CELLS = 5_000_000
_SLIVER = 200  # twentieths of a point: no text fits a column as narrow as this
_ROW, _CELL = (W + "tr",), (W + "tc",)
# A table's `tblLook` states these as attributes, or as the bits of one number.
_OPTIONS = ("firstRow", "lastRow", "firstColumn", "lastColumn", "noHBand", "noVBand")
_FIRST_OPTION_BIT, _USUAL_LOOK = 5, 0x04A0

# It takes a cell, the regions of the table's style that the cell is in, and the cell's edit.
CellReader = Callable[[Element, tuple[str, ...], Edit | None], list[Block]]


def table(element: Element, edit: Edit | None, read_cell: CellReader) -> Table | None:
    """Read a table, or return None if it has no cells. A merged cell is put in its first place."""
    rows: list[dict[int, Cell]] = []  # by the column of the grid in which each cell starts
    above: dict[int, Cell] = {}
    deleted = set()
    stated = list(outermost(element, _ROW))
    regions = _Regions(child(element, "tblPr"), len(stated))
    for number, row in enumerate(stated):
        of_row = edit_in(child(row, "trPr"), edit)
        rows.append(_cells(row, above, of_row, read_cell, functools.partial(regions.at, number)))
        if is_deletion(of_row):
            deleted.add(number)
        else:
            above = rows[-1]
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
    return Table(filled, frozenset(deleted))


class _Regions:
    """The parts of a table that its style may format differently, such as the first row."""

    def __init__(self, properties: Element, height: int) -> None:
        look, self._height = child(properties, "tblLook"), height
        stated = {} if look is None else look.attrib
        bits = stated.get(W + "val", "")
        mask = int(bits, 16) if re.fullmatch("[0-9A-Fa-f]{1,4}", bits) else _USUAL_LOOK
        self._options = {
            name
            for place, name in enumerate(_OPTIONS, _FIRST_OPTION_BIT)
            if stated.get(W + name, str(mask >> place & 1)) not in OFF
        }
        self._band_height = max(integer(value(properties, "tblStyleRowBandSize")), 1)
        self._band_width = max(integer(value(properties, "tblStyleColBandSize")), 1)

    def at(self, row: int, column: int, width: int) -> tuple[str, ...]:
        """Return a cell's regions. A later one overrides an earlier one."""
        on, found = self._options, ["wholeTable"]
        if "noVBand" not in on and (place := column - ("firstColumn" in on)) >= 0:
            found.append(f"band{place // self._band_width % 2 + 1}Vert")
        if "noHBand" not in on and (place := row - ("firstRow" in on)) >= 0:
            found.append(f"band{place // self._band_height % 2 + 1}Horz")
        found += ["firstCol"] * (column == 0 and "firstColumn" in on)
        found += ["lastCol"] * (column == width - 1 and "lastColumn" in on)
        found += ["firstRow"] * (row == 0 and "firstRow" in on)
        found += ["lastRow"] * (row == self._height - 1 and "lastRow" in on)
        return tuple(found)


def _cells(
    row: Element,
    above: dict[int, Cell],
    edit: Edit | None,
    read_cell: CellReader,
    regions_at: Callable[[int, int], tuple[str, ...]],
) -> dict[int, Cell]:
    cells = {}
    start = max(integer(value(row, "trPr", "gridBefore")), 0)
    stated = list(outermost(row, _CELL))
    for column, cell in enumerate(stated):
        properties = child(cell, "tcPr")
        merge = child(properties, "vMerge")
        if merge is not None and value(merge) != "restart" and start in above:
            cells[start] = _EMPTY
        else:
            blocks = read_cell(cell, regions_at(column, len(stated)), edit_in(properties, edit))
            cells[start] = Cell(flattened(blocks), tuple(blocks))
        start += max(integer(value(properties, "gridSpan")), 1)
    return cells


def _places(rows: list[dict[int, Cell]], grid: Element) -> dict[int, int]:
    """Map each grid column in which a cell starts to a column of the result.

    Where rows' borders nearly line up, Word's grid has very narrow columns. Those are merged.
    """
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
