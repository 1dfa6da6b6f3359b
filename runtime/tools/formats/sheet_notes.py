"""Assigns a sheet's notes (comments, links, merged and hidden cells and so on) to its pages."""

import bisect
import re

from ....capabilities.excel.cell_names import Area, area_named
from ....capabilities.excel.protocols import Workbook
from ....capabilities.pdf import escaping

# The kinds that are listed under the table. Hidden and struck cells are marked in the table itself.
_LABELS = {"comment": "Comment on", "link": "Link in", "text_box": "Text box at"}
_LABELS |= {"picture": "Picture at", "chart": "Chart at"}
_LINE_BREAK = re.compile(r"\r\n?|[\n\v\f\x85\u2028\u2029]")


class SheetNotes:
    """A note is on the page of its first cell, or on the last page if that lies below the cells."""

    def __init__(
        self, notes: list[Workbook.Note], height: int, width: int, page_height: int, failure: str
    ) -> None:
        self.failure = failure  # why the notes could not be read, or ""
        self._page_height = page_height
        self._by_page: dict[int, list[tuple[Area, Workbook.Note]]] = {}
        self._merged: list[Area] = []
        self._hidden_rows: list[tuple[int, int]] = []
        self._hidden_columns: list[tuple[int, int]] = []
        for note in notes:
            area = area_named(note.cells)
            if note.kind in _LABELS:
                page = self._page_of(min(area.top, height or 1))
                self._by_page.setdefault(page, []).append((area, note))
            elif note.kind == "merged" and note.text:
                self._merged.append(area)
            elif note.kind == "hidden" and area.left == 1 and area.right >= width:
                self._hidden_rows.append((area.top, area.bottom))
            elif note.kind == "hidden":
                self._hidden_columns.append((area.left, area.right))
        self._hidden_rows.sort()
        self._hidden_columns.sort()

    def hides_row(self, row: int) -> bool:
        return _is_within(self._hidden_rows, row)

    def hides_column(self, column: int) -> bool:
        return _is_within(self._hidden_columns, column)

    def on_page(self, rows: range) -> list[tuple[Area, Workbook.Note]]:
        """Return the listed notes of the page that has these rows."""
        return self._by_page.get(self._page_of(rows.start), [])

    def markdown(self, rows: range) -> str:
        """List a page's notes. Merged cells are named on each page that has a part of them."""
        lines = [
            f"- {_LABELS[note.kind]} {area.name}: {in_one_line(note.text)}".removesuffix(": ")
            for area, note in self.on_page(rows)
        ]
        merged = [a.name for a in self._merged if a.top < rows.stop and a.bottom >= rows.start]
        if merged:
            lines.append(f"- Merged, with the value in the first cell: {', '.join(merged)}")
        return "\n".join(lines)

    def _page_of(self, row: int) -> int:
        return (row - 1) // self._page_height


def in_one_line(text: str) -> str:
    """Escape a text for a table's cell or a list's item."""
    return "<br>".join(map(escaping.inline, _LINE_BREAK.split(text.strip())))


def _is_within(runs: list[tuple[int, int]], number: int) -> bool:
    at = bisect.bisect(runs, number, key=lambda run: run[0])
    return at > 0 and number <= runs[at - 1][1]
