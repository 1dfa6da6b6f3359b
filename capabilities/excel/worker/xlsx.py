"""xlsx and xlsm: calamine's values, with the cells that it misreads taken from the sheet's XML."""

import functools
import html
import itertools
import re
from array import array
from collections.abc import Iterator
from typing import BinaryIO

from ...core.refusals import refuse
from .archive import Archive, charts_of, is_sparse, rows_of, sheets_of
from .cells import Value
from .dates import Shown, from_serial, shown_as
from .grid import Grid

_PIECE_BYTES = 1 << 20
_PACKED_WIDTH = 64

_PREFIX = re.compile(rb"<([\w.-]+:)?(?:worksheet|macrosheet)\b")
_CELLS_START_OR_END = re.compile(rb"</?sheetData[^<>]*>")
# A cell in none of the columns that are filled in here: its letters, if its tag starts with them.
_OTHER_CELL = rb'<c(?! r="[%b]\d)(?: r="([A-Z]+)|[\s>/])'
_ROW_NUMBER = re.compile(rb'<c r="[A-Z]+(\d+)')
_ROW_OR_CELL = re.compile(rb"<row\b([^<>]*)>|<c(\s[^<>]*?)?(?:/>|>(.*?)</c\s*>)", re.DOTALL)
_ATTRIBUTE = re.compile(rb"""([\w:]+)\s*=\s*["']([^"']*)""")
_PLACE = re.compile(rb"""\sr\s*=\s*["']\$?([A-Za-z]*)\$?(\d+)["']""")
_STORED = re.compile(rb"<v(?:\s[^<>]*)?(?:/>|>([^<]*)<)")
_FORMULA = re.compile(rb"<f(?:\s[^<>]*?)?(?:/>|>([^<]*)<)")
_LONG_INTEGER = re.compile(rb"-?\d{16,100}")
# Each starts with a literal, which makes searching quick. A false alarm only costs a closer look.
_SIGNS_OF_DOUBT = (rb"""t=["']e["']""", rb"<v>[-\d]{16}")
_FORMULA_SIGNS = [re.compile(rb"</f>(?!<v>[^<])"), re.compile(rb"<f(?:\s[^<>]*)?/>(?!<v>[^<])")]
_AFTER_FORMULA = rb"<f(?:\s[^<>]*)?(?:/>|>[^<]*</f>)\s*<v>"
_ZERO_FORMULA = re.compile(_AFTER_FORMULA + rb"0<")
_COMPUTED_FORMULA = re.compile(_AFTER_FORMULA + rb"(?!0?<)")

Place = tuple[int, int]


class Xlsx:
    def __init__(self, file: BinaryIO) -> None:
        self.archive = archive = Archive(file)
        main = archive.links("").get("officeDocument", "xl/workbook.xml")
        root, links = archive.xml(main), archive.links(main)
        self._parts = {
            sheet.get("name"): links.get(value, "")
            for sheet in root.iterfind("{*}sheets/{*}sheet")
            for key, value in sheet.items()
            if key.endswith("}id")
        }
        flags = {key for each in root for key, value in each.items() if value in ("1", "true")}
        self.is_1904 = "date1904" in flags
        self.awaits_calculation = "fullCalcOnLoad" in flags
        self.styles = _doubtful_styles(archive, links.get("styles", "xl/styles.xml"))
        self._workbook = archive.workbook()
        self.sheets = sheets_of(self._workbook)

    def read(self, name: str, grid: Grid) -> None:
        if name in charts_of(self._workbook):
            return
        sheet = _Sheet(self, self._parts[name])
        if sheet.survey():
            for row, values in enumerate(rows_of(self._workbook.get_sheet_by_name(name))):
                grid.put_row(row, values)
        else:
            sheet.read_packed(name, grid)
        sheet.correct(grid)


def _doubtful_styles(archive: Archive, part: str) -> dict[bytes, Shown]:
    """The styles of dates and times, and those of numbers that calamine may take for dates."""
    if part not in archive:
        return {}
    root = archive.xml(part)
    codes = {f.get("numFmtId"): f.get("formatCode") for f in root.iterfind("{*}numFmts/{*}numFmt")}
    styles = {}
    for index, style in enumerate(root.iterfind("{*}cellXfs/{*}xf")):
        number = style.get("numFmtId", "0")
        code = codes.get(number)
        shown = shown_as(int(number) if number.isdecimal() else 0, code)
        unquoted = re.sub(r'"[^"]*"|[\\_].|\[[^\]]*\]', "", code or "")
        if shown is not Shown.NUMBER or re.search("[dhmsy]", unquoted, re.IGNORECASE):
            styles[b"%d" % index] = shown
    return styles


class _Sheet:
    def __init__(self, book: Xlsx, part: str) -> None:
        self._book, self._part = book, part
        self._values: dict[Place, Value] = {}
        self._formulas: dict[Place, str] = {}  # that have no stored value
        self._zeros: dict[Place, str] = {}  # formulas whose 0 may be their writer's placeholder
        self._has_computed_formulas = False

    def survey(self) -> bool:
        """Note the doubtful cells. False if calamine can't be given the sheet as it is."""
        of_values, height, count = self._signs(), 0, 0
        of_formulas = _FORMULA_SIGNS + [_ZERO_FORMULA] * self._book.awaits_calculation
        letters: set[bytes] = set()
        for piece in self._pieces():
            known = b"".join(sorted(letter for letter in letters if len(letter) == 1))
            letters.update(re.findall(_OTHER_CELL % (known or b"A"), piece))
            if b"" in letters:  # cells that are placed by their order
                return False
            count += piece.count(b"<c ")
            if last := _ROW_NUMBER.match(piece, max(piece.rfind(b"<c "), 0)):
                height = max(height, int(last[1]))
            signs = of_values + of_formulas if b"<f" in piece else of_values
            for sign in itertools.chain.from_iterable(each.finditer(piece) for each in signs):
                cell = _ROW_OR_CELL.match(piece, max(piece.rfind(b"<c ", 0, sign.start()), 0))
                if cell and cell[3] and (place := _PLACE.search(cell[2] or b"")):
                    self._inspect((int(place[2]) - 1, _column(place[1])), cell[2], cell[3])
        width = max(map(_column, letters), default=0) + 1
        # One duration that Python can't hold would cost us its whole row.
        is_huge = any(type(v) is float and abs(v) >= 1e9 for v in self._values.values())
        return not (is_huge or is_sparse(height, width, count))

    def read_packed(self, name: str, grid: Grid) -> None:
        """calamine is given the filled cells side by side, and each value is put in its place."""
        rows, columns = array("q"), array("q")

        def packed() -> Iterator[bytes]:
            yield b"<worksheet><sheetData>"
            cells = self._plain_cells(rows, columns)
            while batch := list(itertools.islice(cells, _PACKED_WIDTH)):
                # The first cell keeps the row, should all the others turn out to be blank.
                yield b"<row><c><v>0</v></c>%b</row>" % b"".join(batch)
            yield b"</sheetData></worksheet>"

        sheet = self._book.archive.workbook_with(self._part, packed()).get_sheet_by_name(name)
        for number, values in enumerate(rows_of(sheet)):
            for at, value in enumerate(values[1:], number * _PACKED_WIDTH):
                if value != "":
                    grid.put(rows[at], columns[at], value)

    def correct(self, grid: Grid) -> None:
        for place, value in self._values.items():
            grid.put(*place, value)
        if not self._has_computed_formulas:
            self._formulas |= self._zeros
        elif self._zeros:
            grid.warnings.append(
                f"formulas that store 0: {len(self._zeros):,}. The file asks to be recalculated "
                "when it is opened, so those may be placeholders and not results."
            )
        for place, formula in sorted(self._formulas.items()):
            grid.put_formula(*place, formula)

    def _signs(self) -> list[re.Pattern[bytes]]:
        signs = [*map(re.compile, _SIGNS_OF_DOUBT)]
        styles = self._book.styles
        numbers = [style for style, shown in styles.items() if shown is Shown.NUMBER]
        if numbers:
            signs.append(re.compile(rb"""s=["'](?:%b)["']""" % b"|".join(numbers)))
        if styles:
            odd = rb"(?:-|\d{9}|\d+\.9{8}|[\d.]+[eE][+\d]%b)" % (
                rb"|0[.<]" if self._book.is_1904 else b""
            )
            styled = rb"""s=["'](?:%b)["'][^<>]*>\s*(?:<f[^<]*(?:</f>)?\s*)?<v>""" % b"|".join(
                styles
            )
            signs.append(re.compile(styled + odd))
        return signs

    def _pieces(self) -> Iterator[bytes]:
        """The XML, cut between rows and with no prefix on its tags."""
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
                if self._book.awaits_calculation and _COMPUTED_FORMULA.search(whole):
                    self._has_computed_formulas = True
                for tag in _CELLS_START_OR_END.findall(whole):
                    is_within_cells = b"/" not in tag
                yield whole
        if is_within_cells:
            refuse("invalid_document", "It is damaged: a sheet is cut short. Get another copy.")

    def _plain_cells(self, rows: "array[int]", columns: "array[int]") -> Iterator[bytes]:
        """Each filled cell that is beyond doubt, without its place. That goes to the arrays."""
        row = column = -1
        for piece in self._pieces():
            for found in _ROW_OR_CELL.finditer(piece):
                if found[1] is not None:
                    place = _PLACE.search(found[1])
                    row, column = int(place[2]) - 1 if place else row + 1, -1
                    continue
                attributes, content = found[2] or b"", found[3]
                column += 1
                if place := _PLACE.search(attributes):
                    row, column = int(place[2]) - 1, _column(place[1])
                    attributes = attributes.replace(place[0], b"")
                if content and not self._inspect((row, column), attributes, content):
                    rows.append(row)
                    columns.append(column)
                    yield b"<c%b>%b</c>" % (attributes, content)

    def _inspect(self, place: Place, attributes: bytes, content: bytes) -> bool:
        """Whether the cell's value has been noted, to stand in place of calamine's."""
        kind, style = _kind_and_style(attributes)
        stored = _STORED.search(content)
        text = (stored[1] or b"").strip() if stored else b""
        if formula := _FORMULA.search(content):
            is_text = b"<is" in content or (stored and kind == b"str")
            if not (text or is_text):
                self._formulas[place] = _decoded(formula[1] or b"")
                return True
            if text == b"0" and kind == b"n" and self._book.awaits_calculation:
                self._zeros[place] = _decoded(formula[1] or b"")
        if kind == b"e":
            self._values[place] = _decoded(text) or "#N/A"
        elif kind != b"n" or not text:
            return False
        elif (shown := self._book.styles.get(style)) and _is_number(text):
            self._values[place] = from_serial(float(text), shown, self._book.is_1904)
        elif _LONG_INTEGER.fullmatch(text):
            self._values[place] = int(text)
        else:
            return False
        return True


@functools.lru_cache(maxsize=1024)
def _kind_and_style(attributes: bytes) -> tuple[bytes, bytes]:
    named = dict(_ATTRIBUTE.findall(attributes))
    return named.get(b"t", b"n"), named.get(b"s", b"0")


@functools.lru_cache(maxsize=1024)
def _column(letters: bytes) -> int:
    return functools.reduce(lambda n, letter: 26 * n + letter - 64, letters[:8].upper(), 0) - 1


def _is_number(text: bytes) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _decoded(text: bytes) -> str:
    return html.unescape(text.decode(errors="replace"))
