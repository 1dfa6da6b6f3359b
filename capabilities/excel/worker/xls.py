"""xls, by xlrd. It keeps errors and each date's own number, and pads no row."""

import contextlib
import io
import struct
from collections.abc import Iterator
from typing import BinaryIO

import xlrd

from ...core.worker.office_files import refuse_damaged, refuse_encrypted
from .cells import Value
from .dates import Shown, from_serial, shown_as
from .grid import Grid

_SHEET, _END = 0x85, 0x0A  # types of records, from [MS-XLS] 2.3
_WORKSHEET, _CHART = 0, 2
_EXCEL_5, _EXCEL_97 = 50, 80


class Xls:
    def __init__(self, file: BinaryIO) -> None:
        with _explained():
            self._book = book = xlrd.open_workbook(
                file_contents=file.read(),
                logfile=io.StringIO(),
                formatting_info=True,
                on_demand=True,
                ragged_rows=True,
                ignore_workbook_corruption=True,  # a flaw in the container, which Excel accepts
            )
            is_old = book.biff_version < _EXCEL_5
            self.sheets = dict.fromkeys(book.sheet_names(), False) if is_old else _sheets_of(book)
        codes = {key: each.format_str for key, each in book.format_map.items()}
        self._shown = {
            index: shown_as(style.format_key, codes.get(style.format_key))
            for index, style in enumerate(book.xf_list)
        }

    def read(self, name: str, grid: Grid) -> None:
        if name not in self._book.sheet_names():  # a chart
            return
        with _explained():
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


def _sheets_of(book: xlrd.Book) -> dict[str, bool]:
    """Whether each is hidden. xlrd's own list leaves the chart sheets out."""
    sheets, at, kind = {}, book.base, 0
    while kind != _END:
        kind, size = struct.unpack_from("<HH", book.mem, at)
        data, at = book.mem[at + 4 : at + 4 + size], at + 4 + size
        if kind == _SHEET and data[5] in (_WORKSHEET, _CHART):
            if book.biff_version < _EXCEL_97:
                sheets[xlrd.biffh.unpack_string(data, 6, book.encoding)] = bool(data[4])
            else:
                sheets[xlrd.biffh.unpack_unicode(data, 6, lenlen=1)] = bool(data[4])
    return sheets


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError, IndexError, struct.error) as error:
        if "encrypted" in str(error):
            refuse_encrypted()
        refuse_damaged(error)
