"""ods: calamine reads a copy in which each cell that it would misread holds a note as its text.

A note also stands for a long run of empty rows or cells, which calamine would fill with memory.
"""

import html
import re
from datetime import datetime, timedelta
from typing import BinaryIO

from .archive import Archive, rows_of, sheets_of
from .cells import Value
from .grid import Grid

_NOTE = "\ufdd0"  # a noncharacter, which Unicode keeps for a program's own use
_ROWS, _CELLS, _FORMULA, _TIME, _TEXT, _TRUTH = "rcftsb"  # the kinds of note
_LONG_RUN = rb"""-repeated=["'](\d{3,})["']"""

_EMPTY_CELL = rb"<table:(?:covered-)?table-cell(?![^<>]*(?:value|formula))[^<>]*/>"
_EMPTY_ROWS = re.compile(
    rb"<table:table-row\b[^<>]*rows%b[^<>]*?(?:/>|>(?:\s*%b)*\s*</table:table-row>)"
    % (_LONG_RUN, _EMPTY_CELL)
)
_EMPTY_CELLS = re.compile(  # those that end a row cost nothing
    rb"(?=<table:[\w-]+ [^<>]*columns%b)%b(?!\s*</table:table-row>)" % (_LONG_RUN, _EMPTY_CELL)
)
_DOUBTFUL_CELL = re.compile(
    rb"""<table:table-cell(?=[^<>]*(?:value-type=["'](?:error|time)|table:formula))"""
    rb"(\s[^<>]*?)(?:/>|>(.*?)</table:table-cell>)",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""([\w:-]+)\s*=\s*(["'])(.*?)\2""", re.DOTALL)
_COMMENT = re.compile(rb"<office:annotation\b.*?</office:annotation>", re.DOTALL)
_DURATION = re.compile(r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")


class Ods:
    def __init__(self, file: BinaryIO) -> None:
        archive = Archive(file)
        content = archive.read("content.xml")
        for own in (_NOTE.encode(), b"&#xfdd0;", b"&#xFDD0;", b"&#64976;"):
            content = content.replace(own, "\ufffd".encode())
        content = _DOUBTFUL_CELL.sub(_noted, content)
        content = _EMPTY_ROWS.sub(
            lambda run: b"<table:table-row>%b</table:table-row>" % _note(_ROWS, run[1].decode()),
            content,
        )
        content = _EMPTY_CELLS.sub(lambda run: _note(_CELLS, run[1].decode()), content)
        self._workbook = archive.workbook_with("content.xml", [content])
        self.sheets = sheets_of(self._workbook)

    def read(self, name: str, grid: Grid) -> None:
        row = 0
        for values in rows_of(self._workbook.get_sheet_by_name(name)):
            if any(type(value) is str and value[:1] == _NOTE for value in values):
                row += _put_noted_row(grid, row, values)
            else:
                grid.put_row(row, values)
                row += 1


def _put_noted_row(grid: Grid, row: int, values: list[Value]) -> int:
    """Gives the number of rows that it stands for."""
    column = 0
    for value in values:
        is_note = isinstance(value, str) and value[:1] == _NOTE
        kind, text = (str(value)[1:2], str(value)[2:]) if is_note else ("", "")
        if kind == _ROWS:
            return int(text)
        if kind == _FORMULA:
            grid.put_formula(row, column, text)
        elif kind in (_TIME, _TEXT):
            grid.put(row, column, _time(text) if kind == _TIME else text)
        elif kind == _TRUTH:
            grid.put(row, column, text == "TRUE")
        elif not kind and value != "":
            grid.put(row, column, value)
        column += int(text) if kind == _CELLS else 1
    return 1


def _noted(cell: re.Match[bytes]) -> bytes:
    named = {name: html.unescape(text) for name, _, text in _ATTRIBUTE.findall(cell[1].decode())}
    repeats = int(named.get("table:number-columns-repeated", 1))
    if "office:time-value" in named:
        return _note(_TIME, named["office:time-value"], repeats)
    shown = re.sub(rb"<[^<>]*>", b"", _COMMENT.sub(b"", cell[2] or b"")).decode().strip()
    if named.get("calcext:value-type") == "error":
        return _note(_TEXT, html.unescape(shown) or "#N/A", repeats)
    if (shown, named.get("office:value")) in (("TRUE", "1"), ("FALSE", "0")):
        return _note(_TRUTH, shown, repeats)  # from Excel, LibreOffice saves these as numbers
    # LibreOffice gives an empty result no type, and an empty paragraph.
    has_value = any(name.endswith("value") for name in named) or b"<text:p" in (cell[2] or b"")
    if "table:formula" in named and not has_value:
        return _note(_FORMULA, re.sub(r"^(\w+:)?=", "", named["table:formula"]), repeats)
    if shown and "office:value-type" not in named:
        return _note(_TEXT, html.unescape(shown), repeats)
    return cell[0]


def _note(kind: str, text: str, repeats: int = 1) -> bytes:
    return (
        f'<table:table-cell table:number-columns-repeated="{repeats}" office:value-type="string" '
        f'office:string-value="{_NOTE}{kind}{html.escape(text)}"/>'
    ).encode()


def _time(text: str) -> Value:
    """ods has one type for both: within a day it is a time, and otherwise a duration."""
    if not (found := _DURATION.fullmatch(text)):
        return text
    try:
        days, hours, minutes, seconds = (float(part or 0) for part in found.groups()[1:])
        span = timedelta(days, hours=hours, minutes=minutes, milliseconds=round(1000 * seconds))
    except (OverflowError, ValueError):
        return text
    if found[1]:
        return -span
    return span if span.days else (datetime.min + span).time()
