"""`excelReader` and `Workbook` as scripts see them, whichever reader is behind them.

They check paths, sheet names and row numbers before the reader is called. The docstrings of their
public members are shown to models.
"""

from collections.abc import Callable
from typing import Any, cast

from ...sandbox.protocol import messages
from ...sandbox.results import Ok, Result
from ..confined import BoundReader
from ..core.branching import Branch
from ..core.context import Spender
from ..core.idle_documents import IdleDocuments
from ..core.interface import capability, reads, traits
from ..core.open_document import OpenDocument
from ..core.refusals import refusals_as_err
from ..office.stored_value import with_stored
from . import protocols
from .confined_book import PARSER, ConfinedBook
from .shown_rows import ShownRows


@capability
class Workbook(OpenDocument, Spender):
    """An open workbook. Rows count from 1. A sheet that does not exist gives None."""

    SheetSize = protocols.Workbook.SheetSize
    Note = protocols.Workbook.Note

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
        """The size from A1 to the last filled row and column."""
        return self._book.dimensions(sheet) if self._has(sheet) else None

    @reads()
    def rows(self, sheet: str, start: int = 1, count: int | None = None) -> list[list[str]] | None:
        """Stored values as text, dates in ISO 8601. A formula with no stored value gives "=..."."""
        _check_row_range(start, count)
        return self._book.rows(sheet, start, count) if self._has(sheet) else None

    @reads()
    def values(
        self, sheet: str, start: int = 1, count: int | None = None
    ) -> list[list[Any]] | None:
        """Like rows, but typed: number, date, bool, str or None."""
        _check_row_range(start, count)
        own = self._optional("values")
        return own(sheet, start, count) if self._has(sheet) else None

    @reads()
    def texts(self, sheet: str, start: int = 1, count: int | None = None) -> list[list[str]] | None:
        """Like rows, but as Excel shows them: €4,200.00, 25%, ~~struck~~."""
        _check_row_range(start, count)
        own = self._optional("texts")
        return own(sheet, start, count) if self._has(sheet) else None

    @reads()
    def notes(self, sheet: str) -> list[protocols.Workbook.Note] | None:
        """Kinds: comment, link, text_box, merged, hidden, struck, picture, chart."""
        own = self._optional("notes")
        return list(own(sheet)) if self._has(sheet) else None

    @reads()
    def formulas(self, sheet: str) -> dict[str, str] | None:
        """Each formula by its cell: {"B2": "=A2*3"}."""
        own = self._optional("formulas")
        return dict(own(sheet)) if self._has(sheet) else None

    def _copy_for_branch(self, branch: Branch) -> "Workbook":
        return Workbook(self._path, branch.copy(self._book))

    def _optional(self, name: str) -> Callable[..., Any]:
        if not (own := getattr(self._book, name, None)):
            raise NotImplementedError(f"This reader of workbooks has no {name}(). Use rows().")
        return cast(Callable[..., Any], own)

    def _has(self, sheet: str) -> bool:
        if not self._is_open:
            raise ValueError("this workbook is closed")
        return sheet in self._book.sheets


def _check_row_range(start: int, count: int | None) -> None:
    if start < 1:
        raise ValueError("'start' must be 1 or more: rows count from 1")
    if count is not None and count < 0:
        raise ValueError("'count' must be 0 or more, or None for all the rest")


# These are for the agent tools. They are functions, so that no script can reach them.


def hidden_sheets(book: Workbook) -> set[str]:
    """Return the names of the hidden sheets. Only the built-in reader knows them."""
    return set(book._book.hidden) if isinstance(book._book, ConfinedBook) else set()


def share_worker(book: Workbook, idle: IdleDocuments) -> None:
    if isinstance(book._book, ConfinedBook):
        book._book.share_worker(idle)


def has_notes(book: Workbook) -> bool:
    return hasattr(book._book, "notes")


def wordings(book: Workbook, sheet: str, start: int, count: int) -> str | None:
    """Return all searchable text of the rows, or None with an application's reader."""
    own = book._book
    return own.wordings(sheet, start, count) if isinstance(own, ConfinedBook) else None


def shown_rows(book: Workbook, sheet: str, start: int, count: int) -> ShownRows:
    """Return the rows for the tools. With an application's reader, use `rows` and `texts`."""
    if isinstance(book._book, ConfinedBook):
        return book._book.shown_rows(sheet, start, count)
    tables = [book.rows(sheet, start, count) or []]
    tables += [book.texts(sheet, start, count) or []] if hasattr(book._book, "texts") else tables
    width = max((len(row) for table in tables for row in table), default=0) or 1
    stored, shown = (
        [text for row in table for text in (*row, *[""] * (width - len(row)))] for table in tables
    )
    whole = [a if a == b else with_stored(a, b) for a, b in zip(shown, stored, strict=True)]
    return ShownRows(width, shown, stored, whole, {})


@capability
class CheckedExcelReader(BoundReader, Spender):
    """Opens workbooks."""

    _GRANT, _OPTION, _PARSER = "excelReader", "excel_reader", PARSER

    @reads("src")
    @refusals_as_err
    def open(self, src: str) -> Result[protocols.Workbook]:
        """Open an xlsx, xlsm, xls, xlsb or ods file."""
        return Ok(Workbook(*self._open(src, ConfinedBook)))
