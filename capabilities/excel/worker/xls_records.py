"""Reads the records of an xls file that xlrd drops: chart sheets, formulas, shapes and charts.

[MS-XLS] 2.3 numbers the types of records, and 2.4 gives their fields.
"""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import xlrd

from .binary import Cursor
from .formula_text import sheets_prefix
from .formula_tokens import POINTER, Names, Tokens
from .grid import Place
from .sheet import Note, area_at

EXCEL_5, EXCEL_97 = 50, 80

_START, _END, _CONTINUE = 0x809, 0x0A, 0x3C
_SHEET, _WRITER, _CALCULATION_ENGINE = 0x85, 0x5C, 0x1C1
_LINKED_BOOK, _LINKED_NAME, _SHEET_LINKS = 0x1AE, 0x23, 0x17
_FORMULA, _ARRAY_FORMULA, _SHARED_FORMULA = 0x06, 0x221, 0x4BC
_DRAWING, _OBJECT, _OBJECT_TEXT = 0xEC, 0x5D, 0x1B6
_CHART_LABEL, _CHART_TEXT = 0x1025, 0x100D
_WORKSHEET, _CHART_SHEET = 0, 2
_OWN_BOOK, _ADD_IN = b"\x01\x04", b"\x01\x3a"
_PICTURE, _COMMENT = 8, 25  # types of objects
_ANCHOR = re.compile(rb"\x10\xf0\x12\0\0\0(.{18})", re.DOTALL)
_BLANK_RESULT, _CALCULATE_ON_LOAD = re.compile(rb"\x03.{5}\xff\xff", re.DOTALL), 0x03


class Record(NamedTuple):
    kind: int
    data: bytes
    continued: list[bytes]
    depth: int  # 1 in a sheet, and 2 in a chart that lies on it


class Listed(NamedTuple):
    """A sheet's entry in the workbook's list of sheets."""

    start: int  # the offset of the sheet's first record
    is_hidden: bool
    is_chart: bool


class Formula(NamedTuple):
    tokens: Tokens
    has_placeholder: bool  # the stored result is "" or 0, as libraries write for no result


class Globals:
    """The workbook's global records, which list its sheets and what its formulas refer to."""

    def __init__(self, book: xlrd.Book) -> None:
        self.sheets: dict[str, Listed] = {}
        self.names = Names(False, [each.name for each in book.name_obj_list], {}, {})
        self.was_calculated = False  # whether a spreadsheet program saved it, and not a library
        self._book = book
        self._all_sheets: list[str] = []
        self._linked: list[tuple[bytes, list[str]]] = []  # each book's record, and its names
        for record in records(book.mem, book.base):
            self._read(record.kind, b"".join([record.data, *record.continued]))

    def _read(self, kind: int, data: bytes) -> None:
        book = self._book
        if kind == _SHEET:
            if book.biff_version < EXCEL_97:
                name = xlrd.biffh.unpack_string(data, 6, book.encoding)
            else:
                name = xlrd.biffh.unpack_unicode(data, 6, lenlen=1)
            self._all_sheets.append(name)
            start, state, kind = Cursor(data).numbers("IBB")
            if kind in (_WORKSHEET, _CHART_SHEET):
                self.sheets[name] = Listed(book.base + start, bool(state), kind == _CHART_SHEET)
        elif kind == _CALCULATION_ENGINE or (kind == _WRITER and data[3:].strip() == b"Calc"):
            self.was_calculated = True
        elif book.biff_version < EXCEL_97:
            return
        elif kind == _LINKED_BOOK:
            self._linked.append((data, []))
        elif kind == _LINKED_NAME and self._linked:
            self._linked[-1][1].append(xlrd.biffh.unpack_unicode(data, 6, lenlen=1))
        elif kind == _SHEET_LINKS:
            links = Cursor(data)
            for link in range(min(links.number("H"), len(data) // 6)):
                try:
                    self._add_link(link, *links.numbers("Hhh"))
                except (IndexError, struct.error):
                    continue  # only the formulas that use this link are lost

    def _add_link(self, link: int, index: int, first: int, last: int) -> None:
        data, names = self._linked[index]
        sheets, book = self._all_sheets, ""
        if data[2:] == _OWN_BOOK:
            names = self.names.defined
        elif data[2:] != _ADD_IN:  # another file, which is numbered as xlsx numbers it
            others = [d for d, _ in self._linked[: index + 1] if d[2:] not in (_OWN_BOOK, _ADD_IN)]
            book, record = f"[{len(others)}]", Cursor(data)
            sheets = [record.text("H") for _ in range(record.number("H") + 1)][1:]
            names = [f"{book}!{name}" for name in names]
        self.names.external[link] = names
        is_gone = first < 0 or last < 0
        prefix = "#REF!" if is_gone else sheets_prefix(sheets[first], sheets[last], book=book)
        self.names.sheets[link] = prefix


def records(data: bytes, at: int) -> Iterator[Record]:
    """Yield the records of the globals or the sheet that starts at `at`."""
    depth, last = 0, None
    while at + 4 <= len(data):
        kind, size = struct.unpack_from("<HH", data, at)
        content, at = data[at + 4 : at + 4 + size], at + 4 + size
        if kind == _CONTINUE and last:
            last.continued.append(content)
            continue
        if last:
            yield last
        depth += (kind == _START) - (kind == _END)
        if depth <= 0:
            return
        last = Record(kind, content, [], depth)


def formulas(data: bytes, start: int) -> dict[Place, Formula]:
    cells: dict[Place, Formula] = {}
    groups: dict[Place, Tokens] = {}  # shared and array formulas, by their first cells
    row = column = 0
    for kind, content, continued, depth in records(data, start):
        if depth > 1 or kind not in (_FORMULA, _ARRAY_FORMULA, _SHARED_FORMULA):
            continue
        record = Cursor(b"".join([content, *continued]))
        if kind == _FORMULA:
            row, column, result, flags = record.numbers("HH2x8sH4x")
            is_zero = not any(result) and bool(flags & _CALCULATE_ON_LOAD)
            tokens = Tokens(record.take(record.number("H")), record.rest())
            cells[row, column] = Formula(tokens, is_zero or bool(_BLANK_RESULT.match(result)))
        else:
            record.skip(8 if kind == _SHARED_FORMULA else 12)
            tokens = Tokens(record.take(record.number("H")), record.rest(), kind == _SHARED_FORMULA)
            groups[row, column] = tokens
    for place, formula in cells.items():
        if formula.tokens.data[:1] == bytes([POINTER]):
            tokens = groups.get(Cursor(formula.tokens.data, 1).numbers("HH"), formula.tokens)
            cells[place] = formula._replace(tokens=tokens)
    return cells


def drawn_notes(data: bytes, sheet: Listed) -> Iterator[Note]:
    """Yield the text boxes, pictures and charts. Each object's anchor comes just before it."""
    area, kind_of_object = area_at(0, 0), 0
    charts: list[tuple[Note, list[str]]] = [(Note(area, "chart"), [])] if sheet.is_chart else []
    is_in_a_label = False
    for kind, content, continued, depth in records(data, sheet.start):
        if depth > 1 or sheet.is_chart:
            if kind == _START and depth > 1:
                charts.append((Note(area, "chart"), []))
            elif kind == _CHART_TEXT and is_in_a_label:
                charts[-1][1].append(Cursor(content, 2).text("B"))
            is_in_a_label = kind == _CHART_LABEL or (is_in_a_label and kind != _START)
        if kind == _OBJECT:
            kind_of_object = Cursor(content).number("4xH")
            if kind_of_object == _PICTURE:
                yield Note(area, "picture")
        elif kind == _OBJECT_TEXT and kind_of_object != _COMMENT:
            text = _text_in(continued, Cursor(content).number("10xH")).strip()
            yield from [Note(area, "text_box", text)] * bool(text)
        # In a long drawing, later anchors are in the CONTINUE records of the previous object.
        parts = [content, *continued] if kind in (_DRAWING, _OBJECT, _OBJECT_TEXT) else []
        if depth == 1 and not sheet.is_chart and (anchors := _ANCHOR.findall(b"".join(parts))):
            left, top, right, bottom = Cursor(anchors[-1]).numbers("2xH2xH2xH2xH")
            area = area_at(top, left, bottom, right)
    yield from (note._replace(text="; ".join(titles)) for note, titles in charts)


def _text_in(pieces: list[bytes], length: int) -> str:
    """Join the text's pieces. Each starts with a flag for the size of its characters."""
    text = b""
    for piece in pieces:
        if len(text) < 2 * length:
            is_wide = piece[:1] == b"\1"
            text += piece[1:] if is_wide else piece[1:].decode("latin-1").encode("utf-16-le")
    return text[: 2 * length].decode("utf-16-le", "replace")
