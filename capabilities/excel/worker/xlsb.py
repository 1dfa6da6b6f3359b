"""xlsb: calamine's values, with errors and early dates taken from the sheet's records."""

import struct
from collections.abc import Iterator
from datetime import time
from typing import BinaryIO

from xlrd import error_text_from_code
from xlrd.sheet import unpack_RK

from .archive import Archive, charts_of, is_sparse, rows_of, sheets_of
from .dates import Shown, from_serial
from .grid import Grid

# The types of records, from [MS-XLSB] 2.3. A cell's starts with its column and its style.
_ROW, _SHORT_NUMBER, _SHEET, _PROPERTIES = 0, 2, 156, 153
_ERRORS, _NUMBERS, _CELLS = (3, 11), (5, 9), (*range(1, 12), 62)
_VALUE_AT = 8
# These are types 1 to 7 without the column, which is the next one. SheetJS writes them.
_SHORT_CELLS = range(12, 19)
_INTEGER, _DOUBLE = struct.Struct("<I"), struct.Struct("<d")
_MAIN = "xl/workbook.bin"


class Xlsb:
    def __init__(self, file: BinaryIO) -> None:
        self._archive = Archive(file)
        self._workbook = self._archive.workbook()
        self.sheets = sheets_of(self._workbook)
        self._parts: dict[str, str] = {}
        self._is_1904 = False
        data, links = self._archive.read(_MAIN), self._archive.links(_MAIN)
        for kind, at in _records(data):
            if kind == _PROPERTIES:
                self._is_1904 = bool(data[at] & 1)
            elif kind == _SHEET:
                link, at = _text(data, at + 8)
                self._parts[_text(data, at)[0]] = links.get(link, "")

    def read(self, name: str, grid: Grid) -> None:
        if name in charts_of(self._workbook):
            return
        data = self._archive.read(self._parts[name])
        errors, negatives, rows, columns, count = [], [], set(), set(), 0
        for kind, at, row, column in _cells(data):
            rows.add(row)
            columns.add(column)
            count += 1
            if kind in _ERRORS:
                errors.append((row, column, data[at + _VALUE_AT]))
            elif (number := _number(data, kind, at + _VALUE_AT)) < 0:
                negatives.append((row, column, number))
        if is_sparse(max(rows, default=0) + 1, max(columns, default=0) + 1, count):
            self._read_packed(name, data, sorted(rows), sorted(columns), grid)
        else:
            for row, values in enumerate(rows_of(self._workbook.get_sheet_by_name(name))):
                grid.put_row(row, values)
        for row, column, code in errors:
            grid.put(row, column, error_text_from_code.get(code, "#N/A"))
        for row, column, number in negatives:
            if type(grid.get(row, column)) is time:
                shown = Shown.TIME if number > -1 else Shown.DATE
                grid.put(row, column, from_serial(number, shown, self._is_1904))

    def _read_packed(
        self, name: str, data: bytes, rows: list[int], columns: list[int], grid: Grid
    ) -> None:
        """calamine is given a copy without the empty rows and columns."""
        packed = bytearray(data)
        row_ranks = {row: rank for rank, row in enumerate(rows)}
        column_ranks = {column: rank for rank, column in enumerate(columns)}
        for kind, at in _records(data):
            if kind == _ROW or kind in _CELLS:
                ranks = row_ranks if kind == _ROW else column_ranks
                _INTEGER.pack_into(packed, at, ranks.get(_INTEGER.unpack_from(data, at)[0], 0))
        workbook = self._archive.workbook_with(self._parts[name], [bytes(packed)])
        for row, values in zip(rows, rows_of(workbook.get_sheet_by_name(name)), strict=False):
            for column, value in zip(columns, values, strict=False):
                if value != "":
                    grid.put(row, column, value)


def _records(data: bytes) -> Iterator[tuple[int, int]]:
    """Each one's type, and where its content starts."""
    at = 0
    while at < len(data):
        kind, size = data[at], data[at + 1]
        if (kind | size) < 0x80:
            at += 2
        else:
            kind, at = _varying(data, at)
            size, at = _varying(data, at)
        yield kind, at
        at += size


def _varying(data: bytes, at: int) -> tuple[int, int]:
    """A number of seven bits a byte, and where it ends."""
    number = 0
    for shift in (0, 7, 14, 21):
        number |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            break
    return number, at


def _cells(data: bytes) -> Iterator[tuple[int, int, int, int]]:
    row = column = 0
    for kind, at in _records(data):
        if kind == _ROW:
            (row,) = _INTEGER.unpack_from(data, at)
        elif kind in _CELLS:
            (column,) = _INTEGER.unpack_from(data, at)
            yield kind, at, row, column
        elif kind in _SHORT_CELLS:
            column += 1
            yield kind - _SHORT_CELLS.start + 1, at - _INTEGER.size, row, column


def _number(data: bytes, kind: int, at: int) -> float:
    """0 for a cell that holds none."""
    if kind == _SHORT_NUMBER:
        return float(unpack_RK(data[at : at + 4]))
    return float(_DOUBLE.unpack_from(data, at)[0]) if kind in _NUMBERS else 0.0


def _text(data: bytes, at: int) -> tuple[str, int]:
    (length,) = _INTEGER.unpack_from(data, at)
    end = at + 4 + (0 if length == 0xFFFF_FFFF else 2 * length)
    return data[at + 4 : end].decode("utf-16-le", "replace"), end
