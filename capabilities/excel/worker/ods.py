"""Reads ods files. All sheets are in one XML part, which is read once, a row at a time.

Each cell holds its value, and also the text that the program which saved the file showed for it.
"""

import contextlib
import posixpath
import re
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import BinaryIO
from xml.etree.ElementTree import Element

from ...core.refusals import refuse
from ...office.worker.spelling import Piece, spelled
from ..cell_names import Area
from .archive import Archive
from .cells import Value
from .formula_text import from_open_formula
from .grid import LAST_COLUMN, Place
from .ods_text import DRAW, HREF, OFFICE, STYLE, TABLE, TEXT, Styles
from .sheet import Note, Sheet, area_at

_MOST_REPEATED_CELLS = 20_000_000  # a few bytes can repeat a filled cell over a whole sheet
_ROW, _PARAGRAPH, _COMMENT = TABLE + "table-row", TEXT + "p", OFFICE + "annotation"
_STRUCTURE_TAGS = {STYLE + "style", TABLE + "table-column", TABLE + "shapes", TABLE + "table"}
_VALUE, _TYPE, _FORMULA = OFFICE + "value", OFFICE + "value-type", TABLE + "formula"
_COLUMNS_REPEATED, _STYLE = TABLE + "number-columns-repeated", TABLE + "style-name"
_COLUMNS_SPANNED, _ROWS_SPANNED = TABLE + "number-columns-spanned", TABLE + "number-rows-spanned"
_DEFAULT_STYLE = TABLE + "default-cell-style-name"
_CALC_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"
_DURATION = re.compile(r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")
# LibreOffice saves the booleans of a converted Excel file as numbers that show these texts.
_BOOLEANS = {("TRUE", "1"), ("FALSE", "0")}


class Ods:
    def __init__(self, file: BinaryIO) -> None:
        archive, styles = Archive(file), Styles()
        self.sheets: dict[str, bool] = {}
        self._sheets: dict[str, Sheet] = {}
        for style in archive.elements("styles.xml", "style") if "styles.xml" in archive else ():
            styles.add(style)
        sheet = _OdsSheet(archive, styles, 0)
        for element in archive.ended_elements("content.xml"):
            if (tag := element.tag) == _ROW:
                sheet.add_row(element)
                element.clear()
            elif tag not in _STRUCTURE_TAGS:
                continue
            elif tag == STYLE + "style":
                styles.add(element)
            elif tag == TABLE + "table-column":
                sheet.add_column(element)
            elif tag == TABLE + "shapes":
                sheet.add_shapes(element)
            else:
                if name := element.get(TABLE + "name"):  # a table without one caches a DDE link
                    self.sheets[name] = element.get(_STYLE) in styles.hidden_tables
                    self._sheets[name] = sheet.finished()
                sheet = _OdsSheet(archive, styles, sheet.repeated_cells)
                element.clear()

    def sheet(self, name: str) -> Sheet:
        return self._sheets[name]


class _OdsSheet(Sheet):
    def __init__(self, archive: Archive, styles: Styles, repeated_cells: int) -> None:
        super().__init__()
        self.repeated_cells = repeated_cells  # in the whole file so far
        self._archive, self._styles = archive, styles
        self._row = 0
        self._column_styles: list[str] = []
        self._formulas: dict[Place, str] = {}  # in OpenFormula syntax
        self._arrays: list[tuple[Area, str, bool]] = []  # area, formula, and if it has a result
        self._notes: list[Note] = []
        self._drawn: list[tuple[Element, Area]] = []

    def add_column(self, column: Element) -> None:
        first = len(self._column_styles)
        count = min(int(column.get(_COLUMNS_REPEATED, 1)), LAST_COLUMN - first)
        self._column_styles += [column.get(_DEFAULT_STYLE, "")] * count
        if column.get(TABLE + "visibility", "visible") != "visible":
            self.grid.hide_columns(first, first + count - 1)

    def add_shapes(self, shapes: Element) -> None:
        """Add the drawings that are anchored to the page, and so to no cell."""
        self._drawn += [(shape, area_at(0, 0)) for shape in shapes]

    def add_row(self, element: Element) -> None:
        repeats, column = int(element.get(TABLE + "number-rows-repeated", 1)), 0
        filled: list[tuple[int, Element]] = []
        for cell in element:
            count = int(stated) if (stated := cell.get(_COLUMNS_REPEATED)) else 1
            if len(cell) or cell.get(_TYPE) or cell.get(_FORMULA) or cell.get(_ROWS_SPANNED):
                if count == repeats == 1:
                    filled.append((column, cell))
                else:
                    self._count_repeated(count * repeats)
                    filled += [(each, cell) for each in range(column, column + count)]
            column += count
        style = element.get(_DEFAULT_STYLE)
        for row in range(self._row, self._row + repeats) if filled else ():
            for column, cell in filled:
                self._add_cell(row, column, cell, style)
            if element.get(TABLE + "visibility", "visible") != "visible":
                self.grid.hidden_rows.add(row)
        self._row += repeats

    def finished(self) -> Sheet:
        for area, formula, is_calculated in self._arrays:
            for place in self.grid.places_in(area):
                if place not in self._formulas and not is_calculated:
                    self.grid.put_formula(*place, from_open_formula(formula))
                self._formulas[place] = formula
        return self

    def notes(self) -> Iterator[Note]:
        yield from self._notes
        for element, area in self._drawn:
            yield from self._notes_of(element, area)

    def formulas(self) -> dict[Place, str]:
        return {place: from_open_formula(formula) for place, formula in self._formulas.items()}

    def _count_repeated(self, cells: int) -> None:
        self.repeated_cells += max(cells, 0)
        if self.repeated_cells > _MOST_REPEATED_CELLS:
            refuse(
                "resource_limit",
                f"It repeats filled cells over {_MOST_REPEATED_CELLS:,} times. Delete the rows and "
                "columns that are not needed, and save it again.",
            )

    def _add_cell(self, row: int, column: int, cell: Element, row_style: str | None) -> None:
        grid, styles, stated = self.grid, self._styles, cell.attrib
        is_simple = len(cell) == 1 and (only := cell[0]).tag == _PARAGRAPH and not len(only)
        shown = only.text or "" if is_simple else styles.text(cell)
        value = _value(stated, shown)
        grid.put(row, column, value)
        if shown and type(value) is not str:
            grid.put_format(row, column, shown.strip())
        if (formula := stated.get(_FORMULA)) and formula not in ("=", "of:="):
            self._add_formula(row, column, cell, formula)
        if styles.has_marks:
            of_column = self._column_styles[column] if column < len(self._column_styles) else ""
            look = styles.cell_look(stated.get(_STYLE) or row_style or of_column)
            if not is_simple and value == shown:
                grid.put_runs(row, column, styles.runs(cell, look))
            elif look.is_struck:
                grid.strike(row, column)
        if _ROWS_SPANNED in stated or _COLUMNS_SPANNED in stated:
            rows, columns = int(stated.get(_ROWS_SPANNED, 1)), int(stated.get(_COLUMNS_SPANNED, 1))
            if rows > 1 or columns > 1:
                area = area_at(row, column, row + rows - 1, column + columns - 1)
                self._notes.append(Note(area, "merged"))
        if not is_simple:
            self._drawn += [(each, area_at(row, column)) for each in cell if len(each)]

    def _add_formula(self, row: int, column: int, cell: Element, formula: str) -> None:
        self._formulas[row, column] = formula
        self.may_have_link_formulas |= "HYPERLINK(" in formula
        # LibreOffice gives an empty result no type, and an empty paragraph.
        is_calculated = cell.find(_PARAGRAPH) is not None or self.grid.get(row, column) != ""
        if not (is_calculated := is_calculated or OFFICE + "string-value" in cell.attrib):
            self.grid.put_formula(row, column, from_open_formula(formula))
        if rows := int(cell.get(TABLE + "number-matrix-rows-spanned", 0)):
            columns = int(cell.get(TABLE + "number-matrix-columns-spanned", 1))
            area = area_at(row, column, row + rows - 1, column + columns - 1)
            self._arrays.append((area, formula, is_calculated))

    def _notes_of(self, element: Element, area: Area) -> Iterator[Note]:
        """Yield the notes in a paragraph, a comment or a drawing."""
        if element.tag in (TEXT + "a", DRAW + "a"):
            yield Note(area, "link", element.get(HREF, ""))
        if element.tag.startswith(TEXT) or element.tag in (DRAW + "g", DRAW + "a"):
            for inner in element:
                yield from self._notes_of(inner, area)
        elif (embedded := element.find(DRAW + "object")) is not None:
            yield self._embedded(embedded, area)
        elif element.find(DRAW + "image") is not None:
            words = element.findtext("{*}desc") or element.findtext("{*}title", "")
            yield Note(area, "picture", words)
        elif text := self._lines(element):
            yield Note(area, "comment" if element.tag == _COMMENT else "text_box", text)
            yield from (Note(area, "link", a.get(HREF, "")) for a in element.iter(TEXT + "a"))

    def _embedded(self, embedded: Element, area: Area) -> Note:
        part = posixpath.normpath(posixpath.join(embedded.get(HREF, ""), "content.xml"))
        root = self._archive.xml(part) if embedded.get(HREF) and part in self._archive else embedded
        if root.find(f".//{OFFICE}chart") is None:
            return Note(area, "picture")
        titles = (self._lines(title) for title in root.iterfind(".//{*}title"))
        return Note(area, "chart", "; ".join(filter(None, titles)))

    def _lines(self, element: Element) -> str:
        lines = (spelled([Piece(*run) for run in self._styles.runs(e)]) for e in element.iter())
        return "\n".join(line.plain for line in lines if line.typed)


def _value(stated: dict[str, str], shown: str) -> Value:
    if stated.get(_CALC_TYPE) == "error":
        return shown.strip() or "#N/A"
    if (number := stated.get(_VALUE)) is not None:
        return number == "1" if (shown, number) in _BOOLEANS else float(number)
    if stated.get(_TYPE) == "string":
        return stated.get(OFFICE + "string-value", shown)
    if text := stated.get(OFFICE + "date-value"):
        return _date(text)
    if text := stated.get(OFFICE + "time-value"):
        return _time(text)
    if text := stated.get(OFFICE + "boolean-value"):
        return text.lower() == "true"
    return stated.get(OFFICE + "string-value", shown)


def _date(text: str) -> Value:
    with contextlib.suppress(ValueError):
        if "T" not in text:
            return date.fromisoformat(text)
        return datetime.fromisoformat(text).replace(tzinfo=None)
    return text


def _time(text: str) -> Value:
    """Return a time if the span is under a day, or else a duration. ods has one type for both."""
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
