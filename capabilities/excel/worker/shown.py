"""Applies number formats and strike marks to cells, to give the text that a spreadsheet shows."""

import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta

from ...office.stored_value import with_stored
from ...office.worker.marked_text import Text
from ...office.worker.number_formats import NumberFormat, shows_all_of
from ...office.worker.number_writing import general
from ...office.worker.serial_dates import to_serial
from ...office.worker.spelling import struck
from ..shown_rows import ShownRows
from .cells import Value, as_texts
from .grid import Grid

_NUMBERS = re.compile(r"\d{1,9}")
_DAY_BESIDE_MONTH = re.compile(r"(?<![\d:])\d\d?[-/. ]+\d\d?[-/. ]+\d{4}")


def texts(grid: Grid, start: int, count: int) -> list[str]:
    return _shown(grid, start, count, grid.cells(start, count))[0]


def text_at(grid: Grid, row: int, column: int) -> str:
    """Return one cell's shown text. A cell that is struck whole is not marked."""
    value = grid.get(row, column)
    (stored,) = as_texts([value])
    return _formatted(value, grid.formats.get(row, {}).get(column), stored)


def shown_rows(grid: Grid, start: int, count: int) -> ShownRows:
    values = grid.cells(start, count)
    (shown, marked), stored = _shown(grid, start, count, values), as_texts(values)
    whole = shown.copy()
    markdown = {at: text.markdown() for at, text in marked.items()}
    for at, _ in _formats(grid, start, count):
        if shown[at] != stored[at] and not _is_unambiguous(shown[at], values[at], stored[at]):
            whole[at] = with_stored(shown[at], stored[at])
            if at in marked:
                markdown[at] = with_stored(markdown[at], Text(stored[at]).markdown())
    return ShownRows(grid.width, shown, stored, whole, markdown)


def wordings(grid: Grid, start: int, count: int) -> str:
    """Return each cell's shown text, and then each stored text that differs, one to a line."""
    values = grid.cells(start, count)
    shown = _shown(grid, start, count, values)[0]
    lines = shown + [b for a, b in zip(shown, as_texts(values), strict=True) if a != b]
    return "\n".join([text.replace("\n", " ") for text in lines if text.strip()])


def _shown(
    grid: Grid, start: int, count: int, values: list[Value]
) -> tuple[list[str], dict[int, Text]]:
    """Return the cells' texts, and the marked text of each cell that is struck."""
    found = as_texts([general(value) if type(value) is float else value for value in values])
    for at, form in _formats(grid, start, count):
        found[at] = _formatted(values[at], form, found[at])
    marked = {}
    for row in range(start, start + count) if grid.struck else ():
        for column, partly in grid.struck.get(row, {}).items():
            at = (row - start) * grid.width + column
            marked[at] = partly or struck(found[at])
            found[at] = marked[at].plain
    return found, marked


def _formats(grid: Grid, start: int, count: int) -> Iterator[tuple[int, NumberFormat | str]]:
    for row in range(start, start + count):
        for column, form in grid.formats.get(row, {}).items():
            if column < grid.width:
                yield (row - start) * grid.width + column, form


def _formatted(value: Value, form: NumberFormat | str | None, stored: str) -> str:
    if form is None or value == "":
        return general(value) if type(value) is float else stored
    if isinstance(form, str):
        return form
    if isinstance(value, bool):
        return stored
    if isinstance(value, str):
        return value if value.startswith(("#", "=")) else form.of_text(value)
    number = value if isinstance(value, (int, float)) else to_serial(value, form.is_1904)
    text = form.of_number(number)
    return stored if text is None else text


def _is_unambiguous(shown: str, value: Value, stored: str) -> bool:
    """Tell whether the shown text gives the whole value. The date 2/3/24 does not."""
    if isinstance(value, (str, bool)):
        return stored in shown or (isinstance(value, bool) and bool(shown))
    if isinstance(value, (int, float)):
        return shows_all_of(shown, value)
    needed = [*map(int, _NUMBERS.findall(stored.partition(".")[0]))]
    numbers = {0, *map(int, _NUMBERS.findall(shown))}
    if isinstance(value, date):
        if _DAY_BESIDE_MONTH.search(shown):
            return False
        del needed[1]  # the month may be a name
    if isinstance(value, (datetime, time)) and re.search("[AP]M", shown):
        needed[-3] %= 12
    is_cut = "." in stored or (isinstance(value, timedelta) and "-" in stored and "-" not in shown)
    return bool(shown) and numbers.issuperset(needed) and not is_cut
