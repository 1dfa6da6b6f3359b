"""Reads xls files with xlrd, and with `xls_records` for what xlrd drops.

Unlike calamine, xlrd keeps errors, styles and the number behind each date, and pads no row.
"""

import contextlib
import io
import struct
from collections.abc import Iterator
from typing import BinaryIO

import xlrd

from ...core.refusals import refuse
from ...core.worker.office_files import refuse_damaged, refuse_encrypted
from ...office.worker.number_formats import number_format
from ...office.worker.serial_dates import from_serial
from ...office.worker.spelling import Look
from . import xls_records
from .cells import Value
from .formula_tokens import LINK_CALL, decoded
from .grid import PLAIN, Place, runs_from
from .sheet import Note, Sheet, area_at
from .xls_records import EXCEL_5, EXCEL_97, Globals, Listed


class Xls:
    def __init__(self, file: BinaryIO) -> None:
        with _refusing_damage():
            self.book = book = xlrd.open_workbook(
                file_contents=file.read(),
                logfile=io.StringIO(),
                formatting_info=True,
                on_demand=True,
                ragged_rows=True,
                ignore_workbook_corruption=True,  # a flaw in the container, which Excel accepts
            )
            self.globals = Globals(book) if book.biff_version >= EXCEL_5 else None
        self.sheets = dict.fromkeys(book.sheet_names(), False)
        if self.globals:
            self.sheets = {name: each.is_hidden for name, each in self.globals.sheets.items()}
        self.has_link_calls = book.biff_version >= EXCEL_97 and bool(LINK_CALL.search(book.mem))
        self.fonts = [
            Look(is_struck=bool(font.struck_out), script={1: 1, 2: -1}.get(font.escapement, 0))
            for font in book.font_list
        ]
        codes = {key: each.format_str for key, each in book.format_map.items()}
        # Where a file has no code for a built-in format, xlrd fills in one of its own.
        stated = {each.format_key for each in book.format_list}
        self.formats, self.looks = {}, {}
        for index, style in enumerate(book.xf_list):
            code = codes.get(style.format_key) if style.format_key in stated else None
            form = number_format(style.format_key, code, bool(book.datemode))
            if not form.is_general:
                self.formats[index] = form
            if style.font_index < len(self.fonts) and self.fonts[style.font_index] != PLAIN:
                self.looks[index] = self.fonts[style.font_index]

    def sheet(self, name: str) -> Sheet:
        with _refusing_damage():
            return _XlsSheet(self, name)


class _XlsSheet(Sheet):
    def __init__(self, owner: Xls, name: str) -> None:
        super().__init__()
        self._owner, self._book = owner, owner.book
        self._listed: Listed | None = owner.globals.sheets[name] if owner.globals else None
        self._cells: xlrd.sheet.Sheet | None = None
        if name in self._book.sheet_names():  # xlrd does not list chart sheets
            self._cells = self._book.sheet_by_name(name)
            self._read_values(self._cells)
            self._read_looks(self._cells)
            self._mark_uncalculated()
            self.may_have_link_formulas = owner.has_link_calls

    def read_formats(self) -> None:
        formats = self._owner.formats
        for row, column, cell in self._filled():
            if form := formats.get(cell.xf_index):
                self.grid.put_format(row, column, form)

    def notes(self) -> Iterator[Note]:
        if cells := self._cells:
            for top, below, left, beside in cells.merged_cells:
                yield Note(area_at(top, left, below - 1, beside - 1), "merged")
            for link in cells.hyperlink_list:
                url = link.url_or_path or ""
                url = url.decode("cp1252", "replace") if isinstance(url, bytes) else url
                area = area_at(link.frowx, link.fcolx, link.lrowx, link.lcolx)
                yield Note(area, "link", f"{url}#{link.textmark}" if link.textmark else url)
            for place, comment in cells.cell_note_map.items():
                yield Note(area_at(*place), "comment", comment.text.strip())
        if self._listed and self._book.biff_version >= EXCEL_97:
            yield from xls_records.drawn_notes(self._book.mem, self._listed)

    def formulas(self) -> dict[Place, str]:
        if not self._listed:
            refuse("unsupported", "The formulas of Excel 4 and older can't be read. Save it anew.")
        found = xls_records.formulas(self._book.mem, self._listed.start)
        return {place: self._text_of(place, formula) for place, formula in found.items()}

    def _read_values(self, cells: xlrd.sheet.Sheet) -> None:
        dated = {n: form for n, form in self._owner.formats.items() if form.has_dates}

        def value(cell: xlrd.sheet.Cell) -> Value:
            if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
                number, form = float(cell.value), dated.get(cell.xf_index)
                return from_serial(number, form.shown_as(number), form.is_1904) if form else number
            if cell.ctype == xlrd.XL_CELL_ERROR:
                return str(xlrd.error_text_from_code.get(cell.value, "#N/A"))
            return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else str(cell.value)

        looks = self._owner.looks
        struck = {index for index, look in looks.items() if look.is_struck}
        for row in range(cells.nrows):
            found = cells.row(row)
            self.grid.put_row(row, [*map(value, found)])
            for column, cell in enumerate(found) if struck else ():
                if cell.xf_index in struck:
                    self.grid.strike(row, column)

    def _read_looks(self, cells: xlrd.sheet.Sheet) -> None:
        grid, owner = self.grid, self._owner
        grid.hidden_rows.update(row for row, about in cells.rowinfo_map.items() if about.hidden)
        for column, about in cells.colinfo_map.items():
            if about.hidden or not about.width:
                grid.hide_columns(column, column)
        for (row, column), runs in cells.rich_text_runlist_map.items():
            cell = cells.cell(row, column)
            look = owner.looks.get(cell.xf_index, PLAIN)
            grid.put_runs(row, column, runs_from(str(cell.value), runs, look, owner.fonts))

    def _mark_uncalculated(self) -> None:
        """Give formulas as text if a library wrote the file, with "" or 0 for every result."""
        if self._listed and self._owner.globals and not self._owner.globals.was_calculated:
            found = xls_records.formulas(self._book.mem, self._listed.start)
            if all(formula.has_placeholder for formula in found.values()):
                for place, formula in sorted(found.items()):
                    self.grid.put_formula(*place, self._text_of(place, formula))

    def _text_of(self, place: Place, formula: xls_records.Formula) -> str:
        if not self._owner.globals or self._book.biff_version < EXCEL_97:  # other tokens
            return ""
        return decoded(formula.tokens, place, self._owner.globals.names)

    def _filled(self) -> Iterator[tuple[int, int, xlrd.sheet.Cell]]:
        for row, found in enumerate(self._cells.get_rows() if self._cells else ()):
            yield from (
                (row, column, cell) for column, cell in enumerate(found) if cell.value != ""
            )


@contextlib.contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError, IndexError, struct.error) as error:
        if "encrypted" in str(error):
            refuse_encrypted()
        refuse_damaged(error)
