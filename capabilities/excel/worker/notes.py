"""Collects a sheet's notes, and words the warnings about its hidden and struck cells.

The format's reader gives comments, links and drawings. Hidden and struck cells come from the grid.
"""

import re
from collections.abc import Iterable, Iterator

from ..cell_names import column_letters
from .grid import Grid
from .sheet import Note, Sheet, area_at
from .shown import text_at

_MOST_NAMED = 10
_LINK_FORMULA = re.compile(r'\s*HYPERLINK\(\s*"((?:[^"]|"")*)"\s*[,)]', re.IGNORECASE)


def notes_of(sheet: Sheet, grid: Grid) -> list[Note]:
    """Return the notes, sorted by their first cells. `grid` is the sheet's, with its formats."""
    notes = [*_hidden(grid), *_struck(grid)]
    for place, formula in sheet.formulas().items() if sheet.may_have_link_formulas else ():
        if found := _LINK_FORMULA.match(formula):
            notes.append(Note(area_at(*place), "link", found[1].replace('""', '"')))
    for note in sheet.notes():
        if note.kind == "merged":
            note = note._replace(text=text_at(grid, note.area.top - 1, note.area.left - 1))
        notes.append(note)
    return sorted(notes, key=lambda note: note.area[:2])


def hidden_warning(grid: Grid) -> str:
    named = [
        f"{noun} {', '.join(names[:_MOST_NAMED])}" + " and more" * (len(names) > _MOST_NAMED)
        for noun, names in (
            ("rows", [_rows_named(*run) for run in _runs(grid.hidden_rows)]),
            ("columns", [_columns_named(*run) for run in _runs(grid.hidden_columns)]),
        )
        if names
    ]
    return (
        f"hidden cells are among those returned. The sheet hides {'; '.join(named)}. People who "
        "open the file don't see them, and its totals may leave them out. notes() lists them."
    )


def struck_warning(grid: Grid) -> str:
    row = min(grid.struck)
    return (
        "struck cells are among those returned, and may be cancelled entries. The sheet has "
        f"{sum(map(len, grid.struck.values())):,}, the first in "
        f"{area_at(row, min(grid.struck[row])).name}. texts() marks them, and notes() lists them."
    )


def _hidden(grid: Grid) -> Iterator[Note]:
    for first, last in _runs(grid.hidden_rows):
        text = f"row{'s' * (first < last)} {_rows_named(first, last)}"
        yield Note(area_at(first, 0, last, grid.width - 1), "hidden", text)
    for first, last in _runs(grid.hidden_columns):
        text = f"column{'s' * (first < last)} {_columns_named(first, last)}"
        yield Note(area_at(0, first, grid.height - 1, last), "hidden", text)


def _struck(grid: Grid) -> Iterator[Note]:
    for row, columns in grid.struck.items():
        for column in columns:
            yield Note(area_at(row, column), "struck", text_at(grid, row, column))


def _rows_named(first: int, last: int) -> str:
    return f"{first + 1}" + f" to {last + 1}" * (first < last)


def _columns_named(first: int, last: int) -> str:
    return column_letters(first + 1) + f" to {column_letters(last + 1)}" * (first < last)


def _runs(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """Return the first and the last of each run of consecutive numbers."""
    runs: list[tuple[int, int]] = []
    for number in sorted(numbers):
        runs.append((runs.pop()[0] if runs and runs[-1][1] == number - 1 else number, number))
    return runs
