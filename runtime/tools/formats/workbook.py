"""A workbook as a `Paged` document. Each page is a run of one sheet's rows.

The pages follow from the sheets' dimensions alone, so any page can be read without those before it.
"""

import bisect
import contextlib
import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from ....capabilities.excel.cell_names import cell_name, column_letters
from ....capabilities.excel.granted import (
    Workbook,
    has_notes,
    hidden_sheets,
    share_worker,
    shown_rows,
    wordings,
)
from ....capabilities.excel.shown_rows import ShownRows
from ....capabilities.pdf import escaping
from ....capabilities.pdf.protocols import PDF
from ....capabilities.pdf.search import Query
from ....sandbox.results import UnwrapError
from ..access import Access, as_member
from ..answers import room_taken
from .document import DAMAGED, Paged, PageText, ReadOptions, affects_one_page
from .sheet_notes import SheetNotes, in_one_line

_CELLS_OF_A_PAGE, _LEAST_ROWS, _MOST_ROWS = 500, 5, 100
_MOST_TOP_CELLS, _LONGEST_TOP_CELL = 50, 100
_LONGEST_NAME = 160
_MOST_SHEETS, _ROOM_FOR_SHEETS = 200, 100_000  # in a description
_AROUND = 100  # characters of a match's row, on each side of its cell
_ABOUT_A_SHEET = ", sheet "  # marks a reader's warning, such as of formulas without values
_HIDDEN = " (hidden)"

Rows = dict[int, dict[int, str]]  # the non-empty cells, by row and column, both from 1


class _Sheet(NamedTuple):
    name: str
    rows: int = 0
    columns: int = 0
    failure: UnwrapError | None = None

    @property
    def rows_of_a_page(self) -> int:
        return min(max(_CELLS_OF_A_PAGE // max(self.columns, 1), _LEAST_ROWS), _MOST_ROWS)

    @property
    def page_count(self) -> int:
        """A sheet with no cells still has one page, so that a model learns that it exists."""
        return max(math.ceil(self.rows / self.rows_of_a_page), 1)

    @property
    def title(self) -> str:
        return self.name[:_LONGEST_NAME]

    def rows_from(self, first: int) -> range:
        return range(first, min(first + self.rows_of_a_page, self.rows + 1))


@contextlib.contextmanager
def paged_workbook(access: Access, path: str) -> Iterator[Paged]:
    with access.opened("Workbook", access.fs.openWorkbook, path) as book:
        yield _PagedWorkbook(access, book)


class _PagedWorkbook(Paged):
    def __init__(self, access: Access, book: Workbook) -> None:
        self._access, self._book = access, book
        self._hidden, self._has_notes = as_member(book, "sheets", self._prepare)
        self._sheets = [*map(self._measured, book.sheets)]
        counts = (sheet.page_count for sheet in self._sheets)
        *self._first_pages, end = itertools.accumulate(counts, initial=1)
        self.page_count = end - 1
        self._notes: dict[str, SheetNotes] = {}
        self._top_rows: dict[str, dict[str, Any]] = {}

    @property
    def outline(self) -> list[PDF.Heading]:
        starts = zip(self._sheets, self._first_pages, strict=True)
        return [PDF.Heading(sheet.name, page, 0) for sheet, page in starts]

    def read(self, page: int, options: ReadOptions, entry: dict[str, Any]) -> None:
        sheet, numbers = self._place_of(page)
        entry |= {"sheet": sheet.title, "firstRow": numbers.start, "lastRow": numbers.stop - 1}
        entry |= {"sheetIsHidden": True} if sheet.name in self._hidden else {}
        self._access.context.output.warnings.clear()
        shown, notes = self._shown(sheet, numbers), self._notes_of(sheet)
        about = [text for text in self._access.context.output.warnings if _ABOUT_A_SHEET in text]
        if notes.failure:
            about.append(f"The sheet's notes could not be read. {notes.failure}")
        entry |= {"warning": " ".join(about)} if about else {}
        rows = _filled(shown.whole, shown.width, numbers)
        parts = [_table(rows, shown, numbers, notes)] if rows else []
        parts += filter(None, [notes.markdown(numbers)])
        stretch = f", rows {numbers[0]} to {numbers[-1]} of {sheet.rows}" if numbers else ""
        heading = f"## Sheet {in_one_line(sheet.title)}{stretch}"
        entry |= {"markdown": "\n\n".join([heading, *parts]) if parts else "", "empty": not parts}
        if rows and numbers.start > 1:
            entry |= self._top_row(sheet)

    def text(self, page: int, wanted: Query, ocr: bool) -> PageText:
        """Return a line for each cell and each note, so that an exact match is a whole cell."""
        sheet, numbers = self._place_of(page)
        try:
            notes = self._notes_of(sheet)
            if not notes.on_page(numbers) and (text := self._unmatched(sheet, numbers, wanted)):
                return PageText(text, (DAMAGED,) * bool(notes.failure))
            shown = self._shown(sheet, numbers)
        except UnwrapError as refusal:
            if not affects_one_page(self._access, refusal):
                raise
            return PageText("", (DAMAGED,))
        filled = [at for at, text in enumerate(shown.whole) if text.strip()]
        lines = _as_matched(
            wanted, [shown.shown[at] for at in filled], [shown.stored[at] for at in filled]
        )
        searched = notes.on_page(numbers)
        lines += (" ".join(note.text.split()) for _, note in searched)
        rows = functools.cache(lambda: _filled(shown.whole, shown.width, numbers))

        def match(line: int, context: str) -> dict[str, Any]:
            if line > len(filled):
                (row, column, _, _), note = searched[line - len(filled) - 1]
                found = {"note": note.kind, "context": context}
            else:
                row, column = divmod(filled[line - 1], shown.width)
                row, column = row + numbers.start, column + 1
                found = {"context": _around(rows()[row], column, context)}
            is_hidden = notes.hides_row(row) or notes.hides_column(column)
            place = {"line": row - numbers.start + 1, "sheet": sheet.title}
            place |= {"cell": cell_name(row, column)} | (
                {"cellIsHidden": True} if is_hidden else {}
            )
            return place | found

        return PageText("\n".join(lines), (DAMAGED,) * bool(notes.failure), match)

    def facts(self) -> dict[str, Any]:
        described: list[dict[str, Any]] = []
        room = _ROOM_FOR_SHEETS
        for sheet, page in zip(self._sheets[:_MOST_SHEETS], self._first_pages, strict=False):
            entry = {"name": sheet.title, "rows": sheet.rows, "columns": sheet.columns}
            entry |= {"firstPage": page, "lastPage": page + sheet.page_count - 1}
            entry |= {"rowsPerPage": sheet.rows_of_a_page, "hidden": sheet.name in self._hidden}
            entry |= {"error": sheet.failure.error} if sheet.failure else self._top_row(sheet)
            if (room := room - room_taken(entry)) < 0:
                break
            described.append(entry)
        return {
            "format": "workbook",
            "sheets": described,
            "sheetsTruncated": len(described) < len(self._sheets),
            "pagesWithoutText": [
                entry["firstPage"]
                for entry, sheet in zip(described, self._sheets, strict=False)
                if not (sheet.rows or sheet.failure or self._notes_of(sheet).markdown(range(1, 1)))
            ],
        }

    def _prepare(self, book: Workbook) -> tuple[set[str], bool]:
        share_worker(book, self._access.idle)
        return hidden_sheets(book), has_notes(book)

    def _measured(self, name: str) -> _Sheet:
        try:
            size = self._book.dimensions(name)
        except UnwrapError as refusal:
            if not affects_one_page(self._access, refusal):
                raise
            return _Sheet(name, failure=refusal)
        return _Sheet(name, size.rows, size.columns) if size else _Sheet(name)

    def _place_of(self, page: int) -> tuple[_Sheet, range]:
        index = bisect.bisect(self._first_pages, page) - 1
        sheet, pages_before = self._sheets[index], page - self._first_pages[index]
        return sheet, sheet.rows_from(1 + pages_before * sheet.rows_of_a_page)

    def _shown(self, sheet: _Sheet, numbers: range) -> ShownRows:
        if sheet.failure:
            raise sheet.failure
        if not numbers:
            return ShownRows(1, [], [], [], {})
        return as_member(self._book, "rows", shown_rows, sheet.name, numbers.start, len(numbers))

    def _unmatched(self, sheet: _Sheet, numbers: range, wanted: Query) -> str | None:
        """Return the rows' cached text if it has no match, which saves fetching their cells."""
        if not numbers:
            return None
        text = as_member(self._book, "rows", wordings, sheet.name, numbers.start, len(numbers))
        return None if not text or any(wanted.find(text)) else text

    def _notes_of(self, sheet: _Sheet) -> SheetNotes:
        if sheet.name not in self._notes:
            found, failure = None, ""
            try:
                found = self._book.notes(sheet.name) if self._has_notes else None
            except UnwrapError as refusal:
                if not affects_one_page(self._access, refusal):
                    raise
                failure = refusal.error
            size = sheet.rows, sheet.columns, sheet.rows_of_a_page
            self._notes[sheet.name] = SheetNotes(found or [], *size, failure)
        return self._notes[sheet.name]

    def _top_row(self, sheet: _Sheet) -> dict[str, Any]:
        """Find the first well-filled row, which is usually the header. Titles may come first."""
        if sheet.name not in self._top_rows:
            self._top_rows[sheet.name] = {}
            shown = self._shown(sheet, numbers := sheet.rows_from(1))
            rows = _filled(shown.shown, shown.width, numbers)
            fullest = max(map(len, rows.values()), default=0)
            for number, cells in rows.items():
                if 2 * len(cells) > fullest:
                    self._top_rows[sheet.name]["topRow"] = {
                        cell_name(number, column): text[:_LONGEST_TOP_CELL]
                        for column, text in itertools.islice(cells.items(), _MOST_TOP_CELLS)
                    }
                    break
        return self._top_rows[sheet.name]


def _filled(texts: list[str], width: int, numbers: range) -> Rows:
    return {
        number: cells
        for number, at in zip(numbers, range(0, len(texts), width), strict=False)
        if (cells := {n: text for n, text in enumerate(texts[at : at + width], 1) if text.strip()})
    }


def _table(rows: Rows, shown: ShownRows, numbers: range, notes: SheetNotes) -> str:
    """Write a table with the sheet's column letters and row numbers, leaving out empty ones."""
    columns = sorted(set().union(*rows.values()))
    lines = [["Row", *(column_letters(n) + _HIDDEN * notes.hides_column(n) for n in columns)]]
    for number, cells in rows.items():
        before = (number - numbers.start) * shown.width - 1
        texts = (shown.markdown.get(before + n) or in_one_line(cells.get(n, "")) for n in columns)
        lines.append([str(number) + _HIDDEN * notes.hides_row(number), *texts])
    return escaping.pipe_table(lines)


def _as_matched(wanted: Query, shown: list[str], stored: list[str]) -> list[str]:
    """Return each cell's shown text, or its stored value if only that matches (4200 for €4,200)."""
    lines = [text.replace("\n", " ") for text in shown]
    others = [at for at, text in enumerate(stored) if text != shown[at]]
    texts = [stored[at].replace("\n", " ") for at in others]
    for line, _ in wanted.find("\n".join(texts)):
        if not any(wanted.find(lines[others[line - 1]])):
            lines[others[line - 1]] = texts[line - 1]
    return lines


def _around(cells: dict[int, str], column: int, context: str) -> str:
    """Return the row around a match. If the matching cell is long, `context` stands for it."""
    before = " | ".join(text[-_AROUND:] for place, text in cells.items() if place < column)
    after = " | ".join(text[:_AROUND] for place, text in cells.items() if place > column)
    own = cells[column] if len(cells[column]) <= 2 * _AROUND else context
    parts = "…" * (len(before) > _AROUND) + before[-_AROUND:], own, after[:_AROUND]
    return " ".join(" | ".join(filter(None, parts)).split()) + "…" * (len(after) > _AROUND)
