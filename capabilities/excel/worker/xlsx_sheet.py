"""Reads one sheet of an xlsx file with calamine, and corrects the cells that calamine misreads.

calamine gives a blank for an error or a formula with no value, takes some numbers for dates and
some dates for numbers, knows no fonts, and reserves memory for every cell up to the farthest.

A sheet is read in three steps:

1. `_survey` finds the doubtful cells with regular expressions, which is much faster than parsing
   the XML, and `_inspect` records their true values.
2. calamine reads the values. A "regular" sheet, which is dense and names each cell's place, is
   given to it unchanged. Any other is first rewritten with its filled cells packed side by side.
3. `_correct` overwrites calamine's values with the recorded ones.
"""

import functools
import html
import itertools
import re
from array import array
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.etree import ElementTree

from python_calamine import CalamineWorkbook

from ...core.refusals import refuse
from ...office.worker.serial_dates import from_serial
from ...office.worker.spelling import Look
from ..cell_names import area_named, column_number
from .archive import Archive, is_sparse, rows_of
from .attached_parts import drawing_notes, threaded_comments, unescaped
from .cells import Value
from .formula_text import shifted, without_prefixes
from .grid import PLAIN, Place
from .sheet import Note, Sheet
from .xlsx_styles import Runs, Styles, runs_of

_PIECE_BYTES = 1 << 20
_PACKED_WIDTH = 64

_PREFIX = re.compile(rb"<([\w.-]+:)?(?:worksheet|macrosheet)\b")
_CELLS_START_OR_END = re.compile(rb"</?sheetData[^<>]*>")
# Matches a cell outside the one-letter columns that are substituted for %b. It captures the cell's
# column, or nothing if the tag does not start with the cell's name.
_OTHER_CELL = rb'<c(?! r="[%b]\d)(?: r="([A-Z]+)|[\s>/])'
_ROW_NUMBER = re.compile(rb'<c r="[A-Z]+(\d+)')
_ROW_OR_CELL = re.compile(rb"<row\b([^<>]*)>|<c(\s[^<>]*?)?(?:/>|>(.*?)</c\s*>)", re.DOTALL)
_ATTRIBUTE = re.compile(rb"""([\w:]+)\s*=\s*["']([^"']*)""")
_PLACE = re.compile(rb"""\sr\s*=\s*["']\$?([A-Za-z]*)\$?(\d+)["']""")
_STORED = re.compile(rb"<v(?:\s[^<>]*)?(?:/>|>([^<]*)<)")
_LONG_INTEGER = re.compile(rb"-?\d{16,100}")
# Each starts with a literal, which makes searching quick. A false alarm only costs a closer look.
_SIGNS_OF_DOUBT = (rb"""t=["']e["']""", rb"<v>[-\d]{16}")
_FORMULA_SIGNS = [re.compile(rb"</f>(?!<v>[^<])"), re.compile(rb"<f(?:\s[^<>]*)?/>(?!<v>[^<])")]
_AFTER_FORMULA = rb"<f(?:\s[^<>]*)?(?:/>|>[^<]*</f>)\s*<v>"
_ZERO_FORMULA = re.compile(_AFTER_FORMULA + rb"0<")
_COMPUTED_FORMULA = re.compile(_AFTER_FORMULA + rb"(?!0?<)")

_STRING_NUMBER = re.compile(rb"""t=["']s["'][^<>]*>\s*<v>(\d+)""")
_INLINE_RUNS = re.compile(rb"<is>\s*(?:<t\b[^<]*(?:</t>)?\s*)?<r>")
_HIDDEN = re.compile(rb"""hidden=["'](?:1|true)["']""")
_ZERO_HEIGHT = re.compile(rb""" ht=["']0(?:\.0*)?["']""")
_STYLED_CELL = re.compile(rb"""<c r="([A-Z]+)(\d+)"[^<>]*?\ss=["'](\d+)["'][^<>/]*>""")
_FORMULA_TAG = re.compile(rb"<f(\s[^<>]*?)?(?:/>|>([^<]*)<)")
_AROUND_CELLS = re.compile(rb"<(col|mergeCell|hyperlink)(\s(?:[^<>\"']|\"[^\"]*\"|'[^']*')*)>")
_QUOTED_ATTRIBUTE = re.compile(rb"""(?:[\w.-]+:)?(\w+)\s*=\s*(["'])(.*?)\2""", re.DOTALL)
_CONDITIONAL = re.compile(rb"<conditionalFormatting(\s[^<>]*)>(.*?)</conditionalFormatting>", re.S)
_RULE = re.compile(rb"""<cfRule[^<>]*\sdxfId=["'](\d+)[^<>]*>\s*(?:<formula>([^<]*))?""")
_PREFIXED_ATTRIBUTE = re.compile(rb"""\s(?!xml:)[\w.-]+:\w+=(?:"[^"]*"|'[^']*')(?=[^<>]*>)""")


class Shared(NamedTuple):
    """What the sheets of a workbook share."""

    archive: Archive
    workbook: CalamineWorkbook
    styles: Styles
    strings: dict[bytes, Runs]  # the shared strings that have runs, by their indexes
    is_1904: bool
    awaits_calculation: bool


class XlsxSheet(Sheet):
    def __init__(self, book: Shared, name: str, part: str) -> None:
        super().__init__()
        self._book, self._part = book, part
        self._values: dict[Place, Value] = {}
        self._runs: dict[Place, list[tuple[str, Look]]] = {}
        self._uncalculated: set[Place] = set()  # formulas that have no stored value
        self._zeros: set[Place] = set()  # formulas whose 0 may be their writer's placeholder
        self._arrays: dict[Place, str] = {}  # the range of each array formula, by its first cell
        self._has_computed_formulas = False
        self._head = self._tail = b""  # the XML before the cells, and after them
        self._is_regular = self._survey()
        if self._is_regular:
            for row, values in enumerate(rows_of(book.workbook.get_sheet_by_name(name))):
                self.grid.put_row(row, values)
        else:
            self._read_packed(name)
        self._correct()
        self._warn_of_striking_rules()

    def read_formats(self) -> None:
        formats, put = self._book.styles.formats, self.grid.put_format
        if formats and self._is_regular and b"0" not in formats:
            for piece in self._pieces():
                for letters, row, style in _STYLED_CELL.findall(piece):
                    if style in formats:
                        put(int(row) - 1, _column(letters), formats[style])
        elif formats:
            for place, attributes, _ in self._cells(self._pieces()):
                if form := formats.get(_kind_and_style(attributes)[1]):
                    put(*place, form)

    def notes(self) -> Iterator[Note]:
        archive = self._book.archive
        urls = archive.urls(self._part)
        for tag, stated in _tags_in(self._tail):
            area = area_named(stated.get("ref", ""))
            if tag == b"mergeCell":
                yield Note(area, "merged")
            elif tag == b"hyperlink":
                url, inside = urls.get(stated.get("id", ""), ""), stated.get("location")
                yield Note(area, "link", f"{url}#{inside}" if inside else url)
        yield from (threads := threaded_comments(archive, self._part))
        in_threads = {note.area for note in threads}
        part = archive.links(self._part).get("comments")
        for comment in archive.elements(part, "comment") if part else ():
            if (area := area_named(comment.get("ref", ""))) not in in_threads:
                text = comment.findtext("{*}text/{*}t", "")
                text += "".join(t.text or "" for t in comment.iterfind("{*}text/{*}r/{*}t"))
                yield Note(area, "comment", unescaped(text).strip())
        yield from drawing_notes(archive, self._part)

    def formulas(self) -> dict[Place, str]:
        found: dict[Place, str] = {}
        masters: dict[str, tuple[Place, str]] = {}  # the first cell of each shared formula
        followers: list[tuple[Place, str]] = []
        pieces = (piece for piece in self._pieces() if b"<f" in piece or not self._is_regular)
        for place, _, content in self._cells(pieces):
            if b"<f" not in content or not (tag := _FORMULA_TAG.search(content)):
                continue
            stated = _attributes(tag[1]) if tag[1] else {}
            text = without_prefixes(unescaped(_decoded(tag[2] or b""))).removeprefix("=")
            if stated.get("t") == "array":
                found |= dict.fromkeys(self._places_in(stated.get("ref", "")), text)
            elif stated.get("t") == "shared" and text:
                masters[stated.get("si", "")] = place, text
            elif stated.get("t") == "shared":
                followers.append((place, stated.get("si", "")))
            if text or place not in found:  # a later cell of an array may have an empty formula
                found[place] = text
        for (row, column), number in followers:
            if number in masters:
                (top, left), text = masters[number]
                found[row, column] = shifted(text, row - top, column - left)
        return found

    def _survey(self) -> bool:
        """Inspect the doubtful cells, and return whether calamine can read the sheet unchanged."""
        styles = self._book.styles
        if b"0" in styles.misread or b"0" in styles.looks:  # style 0 is implied, so unsearchable
            return False
        of_values, height, count = self._signs(), 0, 0
        of_formulas = _FORMULA_SIGNS + [_ZERO_FORMULA] * self._book.awaits_calculation
        letters: set[bytes] = set()
        for piece in self._pieces():
            known = b"".join(sorted(letter for letter in letters if len(letter) == 1))
            letters.update(re.findall(_OTHER_CELL % (known or b"A"), piece))
            if b"" in letters or not self._note_hidden_rows(piece):
                return False  # a cell or a row does not state its place, which its order then gives
            count += piece.count(b"<c ")
            if last := _ROW_NUMBER.match(piece, max(piece.rfind(b"<c "), 0)):
                height = max(height, int(last[1]))
            signs = of_values + of_formulas if b"<f" in piece else of_values
            found = [each.finditer(piece) for each in signs]
            if strings := self._book.strings:
                found.append(sign for sign in _STRING_NUMBER.finditer(piece) if sign[1] in strings)
            for sign in itertools.chain.from_iterable(found):
                cell = _ROW_OR_CELL.match(piece, max(piece.rfind(b"<c ", 0, sign.start()), 0))
                if cell and cell[3] and (place := _PLACE.search(cell[2] or b"")):
                    attributes = cell[2].replace(place[0], b"")
                    self._inspect((int(place[2]) - 1, _column(place[1])), attributes, cell[3])
        width = max(map(_column, letters), default=0) + 1
        # calamine would lose a whole row to one duration that is too long for Python.
        is_huge = any(type(v) is float and abs(v) >= 1e9 for v in self._values.values())
        return not (is_huge or is_sparse(height, width, count))

    def _note_hidden_rows(self, piece: bytes) -> bool:
        """Record the hidden rows. Return False if one of them does not state its number."""
        for sign in itertools.chain(_HIDDEN.finditer(piece), _ZERO_HEIGHT.finditer(piece)):
            row = _ROW_OR_CELL.match(piece, max(piece.rfind(b"<", 0, sign.start()), 0))
            if row and row[1] is not None and sign.end() <= row.end():
                if not (place := _PLACE.search(row[1])):
                    return False
                self.grid.hidden_rows.add(int(place[2]) - 1)
        return True

    def _read_packed(self, name: str) -> None:
        """Give calamine the filled cells side by side, and put each value back in its place."""
        rows, columns = array("q"), array("q")

        def packed() -> Iterator[bytes]:
            yield b"<worksheet><sheetData>"
            cells = self._plain_cells(rows, columns)
            while batch := list(itertools.islice(cells, _PACKED_WIDTH)):
                # The first cell keeps the row, should all the others turn out to be blank.
                yield b"<row><c><v>0</v></c>%b</row>" % b"".join(batch)
            yield b"</sheetData></worksheet>"

        sheet = self._book.archive.workbook_with_one_sheet(self._part, packed()).get_sheet_by_name(
            name
        )
        for number, values in enumerate(rows_of(sheet)):
            for at, value in enumerate(values[1:], number * _PACKED_WIDTH):
                if value != "":
                    self.grid.put(rows[at], columns[at], value)

    def _correct(self) -> None:
        grid = self.grid
        for place, value in self._values.items():
            grid.put(*place, value)
        for place, runs in self._runs.items():
            grid.put_runs(*place, runs)
        for tag, stated in _tags_in(self._head):
            is_hidden = stated.get("hidden") in ("1", "true") or stated.get("width") in ("0", "0.0")
            if tag == b"col" and is_hidden:
                grid.hide_columns(int(stated.get("min", 1)) - 1, int(stated.get("max", 0)) - 1)
        if not self._has_computed_formulas:
            self._uncalculated |= self._zeros
        elif self._zeros:
            grid.warnings.append(
                f"formulas that store 0: {len(self._zeros):,}. The file asks to be recalculated "
                "when it is opened, so those may be placeholders and not results."
            )
        for place in self._uncalculated & self._arrays.keys():
            self._uncalculated.update(self._places_in(self._arrays[place]))
        formulas = self.formulas() if self._uncalculated else {}
        for place in sorted(self._uncalculated):
            grid.put_formula(*place, formulas.get(place, ""))
        self._values, self._runs, self._uncalculated, self._zeros = {}, {}, set(), set()

    def _warn_of_striking_rules(self) -> None:
        """Warn if conditional formatting may strike cells, since its rules are not evaluated."""
        striking = self._book.styles.striking
        for stated, rules in _CONDITIONAL.findall(self._tail) if striking else ():
            for style, formula in _RULE.findall(rules):
                if style in striking:
                    cells, condition = _attributes(stated).get("sqref", ""), _decoded(formula)
                    self.grid.warnings.append(
                        f"conditional formatting may show cells of {cells[:100]} as struck, by a "
                        f"rule on {condition[:200] or 'their values'}. They are not marked here."
                    )
                    return

    def _places_in(self, name: str) -> list[Place]:
        return self.grid.places_in(area_named(name)) if ":" in name else []

    def _signs(self) -> list[re.Pattern[bytes]]:
        """Return patterns that match inside each cell whose value calamine may misread."""
        signs = [*map(re.compile, _SIGNS_OF_DOUBT), _INLINE_RUNS]
        styles = self._book.styles
        dates = [style for style, form in styles.formats.items() if form.has_dates]
        if always := styles.misread | styles.looks.keys():
            signs.append(re.compile(rb"""s=["'](?:%b)["']""" % b"|".join(always)))
        if dates:
            # Dates that are negative, huge or a hair before midnight, or day 0 of the 1904 system.
            odd = rb"(?:-|\d{9}|\d+\.9{8}|[\d.]+[eE][+\d]%b)" % (
                rb"|0[.<]" if self._book.is_1904 else b""
            )
            styled = rb"""s=["'](?:%b)["'][^<>]*>\s*(?:<f[^<]*(?:</f>)?\s*)?<v>""" % b"|".join(
                dates
            )
            signs.append(re.compile(styled + odd))
        return signs

    def _pieces(self) -> Iterator[bytes]:
        """Yield the sheet's XML in chunks of whole rows, with no namespace prefix on its tags."""
        with self._book.archive.open(self._part) as part:
            piece = part.read(_PIECE_BYTES)
            prefix = found[1] or b"" if (found := _PREFIX.search(piece)) else b""
            end_of_row = b"</%brow>" % prefix
            is_within_cells = False
            while piece:
                more = part.read(max(_PIECE_BYTES, len(piece) // 2))
                whole, end, rest = piece.rpartition(end_of_row) if more else (piece, b"", b"")
                whole, piece = whole + end, rest + more
                if prefix:
                    whole = whole.replace(b"<" + prefix, b"<").replace(b"</" + prefix, b"</")
                self.may_have_link_formulas |= b"HYPERLINK(" in whole
                if self._book.awaits_calculation and _COMPUTED_FORMULA.search(whole):
                    self._has_computed_formulas = True
                for tag in _CELLS_START_OR_END.finditer(whole):
                    is_within_cells = b"/" not in tag[0]
                    if not tag[0].startswith(b"</"):
                        self._head = whole[: tag.start()]
                    if not is_within_cells:  # no row follows, so this is the last piece
                        self._tail = whole[tag.end() :]
                yield whole
        if is_within_cells:
            refuse("invalid_document", "It is damaged: a sheet is cut short. Get another copy.")

    def _cells(
        self, pieces: Iterable[bytes], hidden: set[int] | None = None
    ) -> Iterator[tuple[Place, bytes, bytes]]:
        """Yield each cell that has content: its place, its other attributes, and that content.

        The hidden rows on the way are added to `hidden`.
        """
        row = column = -1
        for piece in pieces:
            for found in _ROW_OR_CELL.finditer(piece):
                if found[1] is not None:
                    place = _PLACE.search(found[1])
                    row, column = int(place[2]) - 1 if place else row + 1, -1
                    if hidden is not None and (
                        _HIDDEN.search(found[1]) or _ZERO_HEIGHT.search(found[1])
                    ):
                        hidden.add(row)
                    continue
                attributes, content = found[2] or b"", found[3]
                column += 1
                if place := _PLACE.search(attributes):
                    row, column = int(place[2]) - 1, _column(place[1])
                    attributes = attributes.replace(place[0], b"")
                if content:
                    yield (row, column), attributes, content

    def _plain_cells(self, rows: "array[int]", columns: "array[int]") -> Iterator[bytes]:
        """Yield the XML of each cell that calamine can read, and append its place to the arrays."""
        for place, attributes, content in self._cells(self._pieces(), self.grid.hidden_rows):
            if not self._inspect(place, attributes, content):
                rows.append(place[0])
                columns.append(place[1])
                yield b"<c%b>%b</c>" % (attributes, content)

    def _inspect(self, place: Place, attributes: bytes, content: bytes) -> bool:
        """Record what calamine would miss in a cell. Return True if that replaces its value."""
        kind, style = _kind_and_style(attributes)
        styles, stored = self._book.styles, _STORED.search(content)
        text = (stored[1] or b"").strip() if stored else b""
        if (look := styles.looks.get(style, PLAIN)).is_struck:
            self.grid.strike(*place)
        if runs := self._book.strings.get(text) if kind == b"s" else _inline_runs(content):
            self._runs[place] = [(words, font or look) for words, font in runs]
        if formula := _FORMULA_TAG.search(content):
            if formula[1] and b"array" in formula[1]:
                self._arrays[place] = _attributes(formula[1]).get("ref", "")
            if not (text or b"<is" in content or (stored and kind == b"str")):
                self._uncalculated.add(place)
                return True
            if text == b"0" and kind == b"n" and self._book.awaits_calculation:
                self._zeros.add(place)
        form = styles.formats.get(style)
        if kind == b"e":
            self._values[place] = _decoded(text) or "#N/A"
        elif kind != b"n" or not text:
            return False
        elif _LONG_INTEGER.fullmatch(text) and not (form and form.has_dates):
            self._values[place] = int(text)
        elif form and _is_number(text):
            number = float(text)
            self._values[place] = from_serial(number, form.shown_as(number), self._book.is_1904)
        else:
            return False
        return True


def _inline_runs(content: bytes) -> Runs:
    if b"<r>" not in content:
        return []
    item = ElementTree.fromstring(b"<c>%b</c>" % _PREFIXED_ATTRIBUTE.sub(b"", content)).find(
        "{*}is"
    )
    return [] if item is None else runs_of(item)


def _tags_in(xml: bytes) -> Iterator[tuple[bytes, dict[str, str]]]:
    return ((tag, _attributes(stated)) for tag, stated in _AROUND_CELLS.findall(xml))


def _attributes(stated: bytes) -> dict[str, str]:
    return {name.decode(): _decoded(text) for name, _, text in _QUOTED_ATTRIBUTE.findall(stated)}


@functools.lru_cache(maxsize=1024)
def _kind_and_style(attributes: bytes) -> tuple[bytes, bytes]:
    named = dict(_ATTRIBUTE.findall(attributes))
    return named.get(b"t", b"n"), named.get(b"s", b"0")


@functools.lru_cache(maxsize=1024)
def _column(letters: bytes) -> int:
    return column_number(letters[:8].decode()) - 1


def _is_number(text: bytes) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _decoded(text: bytes) -> str:
    return html.unescape(text.decode(errors="replace"))
