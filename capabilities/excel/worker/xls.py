"""xls, by xlrd. It keeps errors and each date's own number, and pads no row."""

import io
import struct
from typing import BinaryIO

import xlrd

from ...core.refusals import refuse
from ...core.worker.office_files import refuse_encrypted
from ..cells import Value
from .dates import Shown, from_serial, shown_as
from .grid import Grid


class Xls:
    def __init__(self, file: BinaryIO) -> None:
        try:
            self._book = book = xlrd.open_workbook(
                file_contents=file.read(),
                logfile=io.StringIO(),
                formatting_info=True,
                ragged_rows=True,
                ignore_workbook_corruption=True,  # a flaw in the container, which Excel accepts
            )
        except (xlrd.XLRDError, xlrd.compdoc.CompDocError, IndexError, struct.error) as error:
            if "encrypted" in str(error):
                refuse_encrypted()
            refuse("invalid_document", f"It is truncated or damaged ({error}). Get another copy.")
        self.sheets = {sheet.name: bool(sheet.visibility) for sheet in book.sheets()}
        codes = {key: each.format_str for key, each in book.format_map.items()}
        self._shown = {
            index: shown_as(style.format_key, codes.get(style.format_key))
            for index, style in enumerate(book.xf_list)
        }

    def read(self, name: str, grid: Grid) -> None:
        sheet = self._book.sheet_by_name(name)
        for row in range(sheet.nrows):
            grid.put_row(row, [self._value(cell) for cell in sheet.row(row)])

    def _value(self, cell: xlrd.sheet.Cell) -> Value:
        if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
            shown = self._shown.get(cell.xf_index, Shown.NUMBER)
            return from_serial(float(cell.value), shown, bool(self._book.datemode))
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return str(xlrd.error_text_from_code.get(cell.value, "#N/A"))
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else str(cell.value)
