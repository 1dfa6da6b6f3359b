"""Reads xlsb files, whose parts are sequences of binary records.

[MS-XLSB] 2.3 numbers the types of records, and 2.4 gives their fields.
"""

import functools
import itertools
import struct
from collections.abc import Callable, Iterator
from typing import BinaryIO

from xlrd import error_text_from_code
from xlrd.sheet import unpack_RK

from ...office.worker.number_formats import NumberFormat, number_format
from ...office.worker.serial_dates import from_serial
from ...office.worker.spelling import Look
from .archive import Archive
from .attached_parts import drawing_notes, threaded_comments
from .binary import Cursor
from .cells import Value
from .formula_text import sheets_prefix
from .formula_tokens import LINK_CALL, POINTER, Names, Tokens, decoded
from .grid import LAST_COLUMN, PLAIN, Place, runs_from
from .sheet import Note, Sheet, area_at

# The types of records in a sheet. A cell's record starts with its column and its style.
_ROW, _BLANK, _SHORT_NUMBER, _SHARED_TEXT, _RICH_TEXT = 0, 1, 2, 7, 62
_BOOLEANS, _NUMBERS, _TEXTS = (4, 10), (5, 9), (6, 8)  # the other types of cells hold errors
_CELLS, _FORMULAS = {*range(1, 12), _RICH_TEXT}, range(8, 12)
# Like types 1 to 7, but with no column: each cell follows the previous one. SheetJS writes these.
_SHORT_CELLS = range(12, 19)
_COLUMNS, _MERGED, _ARRAY_FORMULA, _SHARED_FORMULA, _LINK = 60, 176, 426, 427, 494
_CELLS_START, _CELLS_END = 145, 146
# The types of records in the workbook's other parts.
_STRING, _NAME, _FONT, _FORMAT, _STYLE, _PROPERTIES, _SHEET = 19, 39, 43, 44, 47, 153, 156
_SHEET_LINKS, _CELL_STYLES_START, _COMMENT, _COMMENT_TEXT = 362, 617, 635, 637
_OWN_BOOK, _OTHER_BOOKS = 357, (355, 358, 667)
_HIDDEN_ROW, _STRUCK = 0x1000, 0x08
_CELL, _INTEGER, _DOUBLE = struct.Struct("<II"), struct.Struct("<I"), struct.Struct("<d")
_ROW_FIELDS = struct.Struct("<I6xH")
_MAIN = "xl/workbook.bin"

_String = tuple[str, list[tuple[int, int]]]  # with the offset and the font of each run


class Xlsb:
    def __init__(self, file: BinaryIO) -> None:
        self.archive = Archive(file)
        self.sheets: dict[str, bool] = {}
        self.names = Names(True, [], {}, {})
        self._parts: dict[str, str] = {}
        self._links = self.archive.links(_MAIN)
        self._is_1904 = False
        listed: list[str] = []
        is_own: list[bool] = []  # for each workbook that formulas refer to, whether it is this one
        for kind, record in self.records(_MAIN):
            if kind == _PROPERTIES:
                self._is_1904 = bool(record.number("B") & 1)
            elif kind == _SHEET:
                state, link, name = record.number("I4x"), record.wide_text(), record.wide_text()
                listed.append(name)
                if link:  # a macro module has none
                    self.sheets[name], self._parts[name] = bool(state), self._links.get(link, "")
            elif kind == _NAME:
                record.skip(9)
                self.names.defined.append(record.wide_text())
            elif kind == _OWN_BOOK or kind in _OTHER_BOOKS:
                is_own.append(kind == _OWN_BOOK)
            elif kind == _SHEET_LINKS:
                for index in range(record.number("I")):
                    book, first, last = record.numbers("Iii")
                    if is_own[book : book + 1] == [True] and 0 <= first <= last < len(listed):
                        self.names.sheets[index] = sheets_prefix(listed[first], listed[last])
        self.fonts: list[Look] = []
        # These are by a style's number, and leave out the General format and the plain fonts.
        self.formats: dict[int, NumberFormat] = {}
        self.looks: dict[int, Look] = {}
        self._read_styles()

    def sheet(self, name: str) -> Sheet:
        return _XlsbSheet(self, self._parts[name])

    def records(self, part: str) -> Iterator[tuple[int, Cursor]]:
        data, end = self.archive.read(part), 0
        while end < len(data):
            kind, at, end = _record_at(data, end)
            yield kind, Cursor(data[at:end])

    @functools.cached_property
    def strings(self) -> list[_String]:
        part = self._links.get("sharedStrings", "xl/sharedStrings.bin")
        records = self.records(part) if part in self.archive else ()
        return [_string(record) for kind, record in records if kind == _STRING]

    def _read_styles(self) -> None:
        part = self._links.get("styles", "xl/styles.bin")
        codes: dict[int, str] = {}
        is_of_cells, indexes = False, itertools.count()
        for kind, record in self.records(part) if part in self.archive else ():
            if kind == _FORMAT:
                number = record.number("H")
                codes[number] = record.wide_text()
            elif kind == _FONT:
                flags, script = record.numbers("2xH2xH")
                look = Look(is_struck=bool(flags & _STRUCK), script={1: 1, 2: -1}.get(script, 0))
                self.fonts.append(look)
            elif kind == _CELL_STYLES_START:
                is_of_cells = True
            elif kind == _STYLE and is_of_cells:
                number, font = record.numbers("2xHH")
                form = number_format(number, codes.get(number), self._is_1904)
                index = next(indexes)
                if not form.is_general:
                    self.formats[index] = form
                if font < len(self.fonts) and self.fonts[font] != PLAIN:
                    self.looks[index] = self.fonts[font]


class _XlsbSheet(Sheet):
    def __init__(self, book: Xlsb, part: str) -> None:
        super().__init__()
        self._book, self._part = book, part
        self._notes: list[Note] = []
        self._urls = book.archive.urls(part)
        data = book.archive.read(part)
        dated = {n: form for n, form in book.formats.items() if form.has_dates}
        struck = {n for n, look in book.looks.items() if look.is_struck}
        last_row, values = -1, list[Value]()
        for kind, at, row, column, style in _cells(data, self._read_other):
            value: Value
            if kind in _NUMBERS:
                (value,) = _DOUBLE.unpack_from(data, at)
            elif kind == _SHORT_NUMBER:
                value = float(unpack_RK(data[at : at + 4]))
            elif kind in _TEXTS:
                end = at + 4 + 2 * _INTEGER.unpack_from(data, at)[0]
                value = data[at + 4 : end].decode("utf-16-le", "replace")
            elif kind in (_SHARED_TEXT, _RICH_TEXT):
                self._put_string(row, column, style, kind, data, at)
                continue
            else:
                code = data[at]
                value = bool(code) if kind in _BOOLEANS else error_text_from_code.get(code, "#N/A")
            if style in dated and type(value) is float:
                value = from_serial(value, dated[style].shown_as(value), dated[style].is_1904)
            if row != last_row:
                last_row, values = row, self.grid.row(row)
            if column == len(values) < LAST_COLUMN:
                values.append(value)
            else:
                self.grid.put(row, column, value)
            if style in struck:
                self.grid.strike(row, column)
        self.may_have_link_formulas = LINK_CALL.search(data) is not None

    def read_formats(self) -> None:
        formats = self._book.formats
        for _, _, row, column, style in _cells(
            self._book.archive.read(self._part), lambda *_: None
        ):
            if style in formats:
                self.grid.put_format(row, column, formats[style])

    def notes(self) -> Iterator[Note]:
        archive = self._book.archive
        yield from self._notes
        yield from (threads := threaded_comments(archive, self._part))
        in_threads, area = {note.area for note in threads}, area_at(0, 0)
        part = archive.links(self._part).get("comments")
        for kind, record in self._book.records(part) if part else ():
            if kind == _COMMENT:
                area = area_at(*record.numbers("4xI4xI"))
            elif kind == _COMMENT_TEXT and area not in in_threads:
                yield Note(area, "comment", _string(record)[0].strip())
        yield from drawing_notes(archive, self._part)

    def formulas(self) -> dict[Place, str]:
        cells: dict[Place, Tokens] = {}
        groups: dict[Place, Tokens] = {}  # shared and array formulas, by their first cells
        row = column = 0
        for kind, record in self._book.records(self._part):
            if kind == _ROW:
                row = record.number("I")
            elif kind in _FORMULAS:
                column = record.number("I4x")
                size = 2 * record.number("I") if kind in _TEXTS else 8 if kind in _NUMBERS else 1
                record.skip(size + 2)
                cells[row, column] = _tokens(record, is_shared=False)
            elif kind in (_ARRAY_FORMULA, _SHARED_FORMULA):
                record.skip(16 + (kind == _ARRAY_FORMULA))
                groups[row, column] = _tokens(record, is_shared=kind == _SHARED_FORMULA)
        found = {}
        for place, tokens in cells.items():
            if tokens.data[:1] == bytes([POINTER]):
                first = Cursor(tokens.data, 1).number("I"), Cursor(tokens.extra).number("I")
                tokens = groups.get(first, tokens)
            found[place] = decoded(tokens, place, self._book.names)
        return found

    def _put_string(
        self, row: int, column: int, style: int, kind: int, data: bytes, at: int
    ) -> None:
        book = self._book
        if kind == _SHARED_TEXT:
            text, runs = book.strings[_INTEGER.unpack_from(data, at)[0]]
        else:
            text, runs = _string(Cursor(data, at))
        self.grid.put(row, column, text)
        if runs or style in book.looks:
            look = book.looks.get(style, PLAIN)
            self.grid.put_runs(row, column, runs_from(text, runs, look, book.fonts))

    def _read_other(self, kind: int, record: Cursor) -> None:
        if kind == _ROW:  # `_cells` passes on only the hidden rows
            self.grid.hidden_rows.add(record.number("I"))
        elif kind == _COLUMNS:
            first, last, width, flags = record.numbers("III4xH")
            if flags & 1 or not width:
                self.grid.hide_columns(first, last)
        elif kind in (_MERGED, _LINK):
            top, bottom, left, right = record.numbers("4I")
            area = area_at(top, left % (1 << 14), bottom, right % (1 << 14))
            if kind == _MERGED:
                self._notes.append(Note(area, "merged"))
            else:
                url, inside = self._urls.get(record.wide_text(), ""), record.wide_text()
                self._notes.append(Note(area, "link", f"{url}#{inside}" if inside else url))


def _cells(data: bytes, other: Callable[[int, Cursor], None]) -> Iterator[tuple[int, ...]]:
    """Yield each filled cell's type, the offset of its value, its row, its column and its style.

    The records that are neither cells nor visible rows go to `other`.
    """
    row, column, is_within_cells, end, length = 0, 0, False, 0, len(data)
    while end < length:
        kind, size = data[end], data[end + 1]
        if (kind | size) < 0x80:  # the usual one-byte type and size, inlined for speed
            at = end + 2
            end = at + size
        else:
            kind, at, end = _record_at(data, end)
        if kind in _CELLS:
            column, style = _CELL.unpack_from(data, at)
            at += _CELL.size
        elif kind in _SHORT_CELLS:
            column, (style,) = column + 1, _INTEGER.unpack_from(data, at)
            kind, at = kind - _SHORT_CELLS.start + 1, at + _INTEGER.size
        else:
            if kind == _ROW:
                (row, flags), column = _ROW_FIELDS.unpack_from(data, at), -1
                if not flags & _HIDDEN_ROW:
                    continue
            elif kind in (_CELLS_START, _CELLS_END):
                is_within_cells = kind == _CELLS_START
            other(kind, Cursor(data[at:end]))
            continue
        if kind != _BLANK:
            yield kind, at, row, column, style & 0xFFFFFF
    if is_within_cells:
        raise struct.error("a sheet is cut short")


def _record_at(data: bytes, at: int) -> tuple[int, int, int]:
    """Return a record's type, and where its content starts and ends."""
    kind, at = _varint(data, at)
    size, at = _varint(data, at)
    return kind, at, at + size


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Read an integer of seven bits a byte, and return it with the offset after it."""
    number = 0
    for shift in (0, 7, 14, 21):
        number |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            break
    return number, at


def _string(record: Cursor) -> _String:
    has_runs, text = record.number("B") & 1, record.wide_text()
    return text, [record.numbers("HH") for _ in range(record.number("I") if has_runs else 0)]


def _tokens(record: Cursor, *, is_shared: bool) -> Tokens:
    return Tokens(record.take(record.number("I")), record.take(record.number("I")), is_shared)
