"""`Book` is the parser class that the host calls. It picks a format's reader, and caches sheets.

The host counts rows from 1, and everything below this module counts them from 0.
"""

import functools
import gc
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, Protocol
from xml.etree import ElementTree

from python_calamine import CalamineError, PasswordError

from ....sandbox.protocol.wire_tables import in_rows
from ...core.refusals import refuse
from ...core.worker.office_files import Kind, refuse_damaged, refuse_encrypted, require_kind
from ..cell_names import cell_name
from . import shown
from .cells import Value, as_texts, as_values
from .grid import Grid, Place
from .notes import hidden_warning, notes_of, struck_warning
from .ods import Ods
from .sheet import Sheet
from .xls import Xls
from .xlsb import Xlsb
from .xlsx import Xlsx

_MOST_KEPT_CELLS = 10_000_000  # in sheets other than the one being read; about 500 MB
_MOST_LISTED = 450_000  # this many notes or formulas fit in one message to the host
_HIDDEN_SHEET = "this sheet is hidden, so people who open the file don't see it."


class Format(Protocol):
    sheets: dict[str, bool]  # whether each is hidden

    def sheet(self, name: str) -> Sheet: ...


_FORMATS: dict[Kind, Callable[[BinaryIO], Format]] = {
    Kind.XLSX: Xlsx,
    Kind.XLSB: Xlsb,
    Kind.XLS: Xls,
    Kind.ODS: Ods,
}


class _Parsed:
    """A sheet, and what has been worked out from it so far."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet, self.grid = sheet, sheet.grid

    @functools.cached_property
    def formatted(self) -> Grid:
        with _refusing_damage():
            self._sheet.read_formats()
        return self.grid

    @functools.cached_property
    def notes(self) -> list[str]:
        """The kind, the cells and the text of each note, in one flat list."""
        with _refusing_damage():
            notes = notes_of(self._sheet, self.formatted)
        return [field for area, kind, text in notes for field in (kind, area.name, text)]

    @functools.cached_property
    def warnings(self) -> tuple[str, str]:
        """The warnings about hidden and struck cells.

        Each describes the whole sheet, so a run that reads it in parts gets the warning only once.
        """
        return hidden_warning(self.grid), struck_warning(self.grid) if self.grid.struck else ""

    def formulas(self) -> dict[Place, str]:
        with _refusing_damage():
            return self._sheet.formulas()


class Book:
    """A sheet is parsed when it is first asked for, and is kept, so paging takes linear time."""

    @staticmethod
    def preload() -> None:
        gc.set_threshold(1_000_000)  # or the collector would rescan all rows as they pile up

    def __init__(self, file: BinaryIO) -> None:
        with _refusing_damage():
            self._format = _FORMATS[require_kind(file, "a workbook", *_FORMATS)](file)
        self._kept: dict[str, _Parsed] = {}  # least recently used first

    def sheets(self) -> list[tuple[str, bool]]:
        return list(self._format.sheets.items())

    def summary(self, sheet: str) -> tuple[int, int, list[str], bool]:
        """Return the size, the sheet's own warnings, and whether it hides or strikes cells."""
        grid = self._parsed(sheet).grid
        warnings = grid.warnings + [_HIDDEN_SHEET] * self._format.sheets[sheet]
        has_hidden_or_struck = bool(grid.hidden_rows or grid.hidden_columns or grid.struck)
        return grid.height, grid.width, warnings, has_hidden_or_struck

    def warnings_of_rows(self, sheet: str, start: int, count: int) -> tuple[str, str]:
        """Return the warnings about hidden and struck cells, each empty if the rows have none."""
        parsed, rows = self._parsed(sheet), range(start - 1, start - 1 + count)
        grid = parsed.grid
        has_hidden = not grid.hidden_rows.isdisjoint(rows) or any(
            grid.get(row, column) != "" for column in grid.hidden_columns for row in rows
        )
        hidden, struck = parsed.warnings
        return hidden * has_hidden, struck * (not grid.struck.keys().isdisjoint(rows))

    def rows(self, sheet: str, start: int, count: int) -> list[list[str]]:
        grid = self._parsed(sheet).grid
        return in_rows(as_texts(grid.cells(start - 1, count)), grid.width)

    def values(self, sheet: str, start: int, count: int) -> list[list[Value | None]]:
        grid = self._parsed(sheet).grid
        return in_rows(as_values(grid.cells(start - 1, count)), grid.width)

    def texts(self, sheet: str, start: int, count: int) -> list[list[str]]:
        grid = self._parsed(sheet).formatted
        return in_rows(shown.texts(grid, start - 1, count), grid.width)

    def shown_rows(self, sheet: str, start: int, count: int) -> tuple[object, ...]:
        return tuple(shown.shown_rows(self._parsed(sheet).formatted, start - 1, count))

    def wordings(self, sheet: str, start: int, count: int) -> str:
        return shown.wordings(self._parsed(sheet).formatted, start - 1, count)

    def notes(self, sheet: str) -> list[list[str]]:
        fields = self._parsed(sheet).notes
        _check_count(len(fields) // 3, "notes")
        return in_rows(fields, 3)

    def formulas(self, sheet: str) -> list[list[str]]:
        found = self._parsed(sheet).formulas()
        _check_count(len(found), "formulas")
        return [
            [cell_name(row + 1, column + 1), f"={text or '?'}"]
            for (row, column), text in sorted(found.items())
        ]

    def _parsed(self, name: str) -> _Parsed:
        if not (parsed := self._kept.pop(name, None)):
            while sum(each.grid.cell_count for each in self._kept.values()) > _MOST_KEPT_CELLS:
                del self._kept[next(iter(self._kept))]
            with _refusing_damage():
                parsed = _Parsed(self._format.sheet(name))
            parsed.grid.finish()
        self._kept[name] = parsed
        return parsed


def _check_count(count: int, noun: str) -> None:
    if count > _MOST_LISTED:
        refuse(
            "resource_limit",
            f"The sheet has {count:,} {noun}, and at most {_MOST_LISTED:,} can be listed. Split "
            "the sheet, or read the file with a library such as openpyxl.",
        )


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except PasswordError:
        refuse_encrypted()
    except (
        CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        struct.error,
        ElementTree.ParseError,
    ) as error:
        refuse_damaged(error)
