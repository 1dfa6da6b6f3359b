"""What scripts hold of any reader of workbooks. Paths, sheets and rows are checked first."""

from typing import Any, cast

from ...sandbox import messages
from ...sandbox.results import Ok, Result
from ..confined import open_confined, open_with
from ..core import documents_extra
from ..core.budget import Spender
from ..core.cache import Cache
from ..core.interface import capability, hook, reads, traits
from ..core.refusals import refusals_as_err
from ..fs.directory import DataDirectory
from . import protocols
from .confined_book import PARSER, ConfinedBook


@capability
class Workbook(Spender):
    """An open workbook. Row 1 starts at cell A1. A sheet that does not exist gives None."""

    SheetSize = protocols.Workbook.SheetSize

    def __init__(self, path: str, book: protocols.Workbook) -> None:
        self._path = path
        self._book = book
        self._is_open = True

    @property
    @traits(kind=messages.CONSTANT)
    def sheets(self) -> list[str]:
        """The names of all sheets, in order."""
        return list(self._book.sheets)

    @reads()
    def dimensions(self, sheet: str) -> protocols.Workbook.SheetSize | None:
        """From A1 to the last row and column that hold anything."""
        return self._book.dimensions(sheet) if self._has(sheet) else None

    @reads()
    def rows(self, sheet: str, start: int = 1, count: int | None = None) -> list[list[str]] | None:
        """Cells as text; dates in ISO 8601. A formula gives its stored value, else its "=..."."""
        _check_stretch(start, count)
        return self._book.rows(sheet, start, count) if self._has(sheet) else None

    @reads()
    def values(
        self, sheet: str, start: int = 1, count: int | None = None
    ) -> list[list[Any]] | None:
        """The same as numbers, dates, booleans, text and None."""
        _check_stretch(start, count)
        if not (own := getattr(self._book, "values", None)):
            raise NotImplementedError("This reader of workbooks has no values(). Use rows().")
        return own(sheet, start, count) if self._has(sheet) else None

    def close(self) -> None:
        """Let the workbook go. Closing twice is harmless."""
        if self._is_open:
            self._is_open = False
            self._book.close()

    def __enter__(self) -> "Workbook":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @hook("path")
    def _where(self) -> str:
        return self._path

    def _has(self, sheet: str) -> bool:
        if not self._is_open:
            raise ValueError("this workbook is closed")
        return sheet in self._book.sheets


def _check_stretch(start: int, count: int | None) -> None:
    if start < 1:
        raise ValueError("'start' must be 1 or more: rows count from 1")
    if count is not None and count < 0:
        raise ValueError("'count' must be 0 or more, or None for all the rest")


def hidden_sheets(book: Workbook) -> set[str]:
    """For the agent tools. Empty for a reader of the application's."""
    return set(book._book.hidden) if isinstance(book._book, ConfinedBook) else set()


@capability
class CheckedExcelReader(Spender):
    """Opens workbooks in the data directory."""

    def __init__(
        self, directory: DataDirectory, reader: protocols.ExcelReader | None, isolation: str
    ) -> None:
        """With no `reader`, the built-in one reads the files, in workers under `isolation`."""
        if not (reader is None or isinstance(reader, protocols.ExcelReader)):
            raise TypeError("excel_reader must be an object with a method open(src)")
        self._directory = directory
        self._reader = reader
        self._parser = PARSER.under(isolation)
        self._cache = Cache()

    @reads("src")
    @refusals_as_err
    def open(self, src: str) -> Result[protocols.Workbook]:
        """Open an xlsx, xlsm, xls, xlsb or ods file."""
        if self._reader is not None:
            return Ok(Workbook(*open_with(self._reader, self._directory, src)))
        documents_extra.require("excelReader")
        connection = open_confined(self._parser, self._directory, src, cache=self._cache)
        try:
            book = cast(protocols.Workbook, ConfinedBook(connection))
            return Ok(Workbook(connection.subject, book))
        except BaseException:
            connection.close()
            raise
