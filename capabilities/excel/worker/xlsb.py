"""xlsb, from its records. [MS-XLSB] 2.3 numbers their types, and 2.4 gives their fields."""

import functools
import struct
from collections.abc import Iterator
from typing import BinaryIO

from xlrd import error_text_from_code
from xlrd.sheet import unpack_RK

from ...office.worker.number_formats import NumberFormat, number_format
from ...office.worker.spelling import Look
from .archive import Archive
from .attached_parts import drawing_notes, threaded_comments
from .binary import Cursor
from .cells import Value
from .formula_text import sheets_prefix
from .formula_tokens import LINK_CALL, POINTER, Names, Tokens, decoded
from .grid import PLAIN, Place, runs_from
from .sheet import Note, Sheet, area_at

# In a sheet. A cell's record starts with its column and its style.
_ROW, _BLANK, _SHORT_NUMBER, _SHARED_TEXT, _RICH_TEXT = 0, 1, 2, 7, 62
_ERRORS, _TRUTHS, _NUMBERS, _TEXTS = (3, 11), (4, 10), (5, 9), (6, 8)
_CELLS, _FORMULAS = {*range(1, 12), _RICH_TEXT}, range(8, 12)
# These are types 1 to 7 without the column, which is the next one. SheetJS writes them.
_SHORT_CELLS = range(12, 19)
_COLUMNS, _MERGED, _ARRAY_FORMULA, _SHARED_FORMULA, _LINK = 60, 176, 426, 427, 494
_CELLS_START, _CELLS_END = 145, 146
# In the workbook's other parts.
_STRING, _NAME, _FONT, _FORMAT, _STYLE, _PROPERTIES, _SHEET = 19, 39, 43, 44, 47, 153, 156
_SHEET_LINKS, _CELL_STYLES_START, _COMMENT, _COMMENT_TEXT = 362, 617, 635, 637
_OWN_BOOK, _OTHER_BOOKS = 357, (355, 358, 667)
_HIDDEN_ROW, _STRUCK = 0x1000, 0x08
_CELL, _INTEGER, _DOUBLE = struct.Struct("<II"), struct.Struct("<I"), struct.Struct("<d")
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
        is_own: list[bool] = []  # of each workbook that formulas refer to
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
        self.styles: list[tuple[NumberFormat, Look]] = []
        self._read_styles()

    def sheet(self, name: str) -> Sheet:
        return _XlsbSheet(self, self._parts[name])

    def records(self, part: str) -> Iterator[tuple[int, Cursor]]:
        data = self.archive.read(part)
        return ((kind, Cursor(data[at:end])) for kind, at, end in _records(data))

    @functools.cached_property
    def strings(self) -> list[_String]:
        part = self._links.get("sharedStrings", "xl/sharedStrings.bin")
        records = self.records(part) if part in self.archive else ()
        return [_string(record) for kind, record in records if kind == _STRING]

    def _read_styles(self) -> None:
        part = self._links.get("styles", "xl/styles.bin")
        codes: dict[int, str] = {}
        is_of_cells = False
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
                self.styles.append((form, self.fonts[font] if font < len(self.fonts) else PLAIN))


class _XlsbSheet(Sheet):
    def __init__(self, book: Xlsb, part: str) -> None:
        super().__init__()
        self._book, self._part = book, part
        self._notes: list[Note] = []
        self._urls = book.archive.urls(part)
        data, row, column, is_within_cells = book.archive.read(part), 0, 0, False
        for kind, at, end in _records(data):
            if kind in _CELLS:
                column, style = _CELL.unpack_from(data, at)
                self._put(row, column, style, kind, data[at + _CELL.size : end])
            elif kind in _SHORT_CELLS:
                column, (style,) = column + 1, _INTEGER.unpack_from(data, at)
                kind -= _SHORT_CELLS.start - 1
                self._put(row, column, style, kind, data[at + _INTEGER.size : end])
            elif kind == _ROW:
                (row, flags), column = Cursor(data, at).numbers("I6xH"), -1
                if flags & _HIDDEN_ROW:
                    self.grid.hidden_rows.add(row)
            elif kind in (_CELLS_START, _CELLS_END):
                is_within_cells = kind == _CELLS_START
            else:
                self._read_other(kind, Cursor(data[at:end]))
        self.may_have_link_formulas = LINK_CALL.search(data) is not None
        if is_within_cells:
            raise struct.error("a sheet is cut short")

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

    def _put(self, row: int, column: int, style: int, kind: int, content: bytes) -> None:
        value: Value
        runs: list[tuple[int, int]] = []
        if kind == _BLANK:
            return
        if kind == _SHORT_NUMBER:
            value = float(unpack_RK(content[:4]))
        elif kind in _NUMBERS:
            (value,) = _DOUBLE.unpack_from(content)
        elif kind == _SHARED_TEXT:
            value, runs = self._book.strings[_INTEGER.unpack_from(content)[0]]
        elif kind == _RICH_TEXT:
            value, runs = _string(Cursor(content))
        elif kind in _TEXTS:
            value = Cursor(content).wide_text()
        else:
            code = content[0]
            value = bool(code) if kind in _TRUTHS else error_text_from_code.get(code, "#N/A")
        styles, style = self._book.styles, style & 0xFFFFFF
        form, look = styles[style] if style < len(styles) else (None, PLAIN)
        self.grid.put_styled(row, column, value, form, look)
        if runs:
            self.grid.put_runs(row, column, runs_from(str(value), runs, look, self._book.fonts))

    def _read_other(self, kind: int, record: Cursor) -> None:
        if kind == _COLUMNS:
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


def _records(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield each record's type, and where its content starts and ends."""
    at = 0
    while at < len(data):
        kind, size = data[at], data[at + 1]
        if (kind | size) < 0x80:
            at += 2
        else:
            kind, at = _varying(data, at)
            size, at = _varying(data, at)
        yield kind, at, at + size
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


def _string(record: Cursor) -> _String:
    has_runs, text = record.number("B") & 1, record.wide_text()
    return text, [record.numbers("HH") for _ in range(record.number("I") if has_runs else 0)]


def _tokens(record: Cursor, *, is_shared: bool) -> Tokens:
    return Tokens(record.take(record.number("I")), record.take(record.number("I")), is_shared)
