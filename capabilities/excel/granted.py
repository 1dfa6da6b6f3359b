"""What scripts hold of any reader of workbooks. Paths, sheets and rows are checked first."""

from typing import Any

from ...sandbox.protocol import messages
from ...sandbox.results import Ok, Result
from ..confined import BoundReader
from ..core.context import Spender
from ..core.interface import capability, reads, traits
from ..core.open_document import OpenDocument
from ..core.refusals import refusals_as_err
from . import protocols
from .confined_book import PARSER, ConfinedBook


@capability
class Workbook(OpenDocument, Spender):
    """An open workbook. Row 1 starts at cell A1. A sheet that does not exist gives None."""

    SheetSize = protocols.Workbook.SheetSize

    def __init__(self, path: str, book: protocols.Workbook) -> None:
        super().__init__(path, lambda: book.close())
        self._book = book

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
class CheckedExcelReader(BoundReader, Spender):
    """Opens workbooks in the data directory."""

    _GRANT, _OPTION, _PARSER = "excelReader", "excel_reader", PARSER

    @reads("src")
    @refusals_as_err
    def open(self, src: str) -> Result[protocols.Workbook]:
        """Open an xlsx, xlsm, xls, xlsb or ods file."""
        return Ok(Workbook(*self._open(src, ConfinedBook)))
