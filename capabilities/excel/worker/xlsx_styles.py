"""The cell styles and the formatted texts of an xlsx file."""

import re
from xml.etree.ElementTree import Element

from ...office.worker.number_formats import NumberFormat, number_format
from ...office.worker.spelling import Look
from .archive import Archive
from .attached_parts import unescaped
from .grid import PLAIN

# A run with no font of its own has the cell's.
Runs = list[tuple[str, Look | None]]

# calamine has its own idea of which formats are dates. It is relied on only for these.
_USUAL_IDS = {*range(23), *range(37, 50)}
_LITERAL = re.compile(r'"[^"]*"|[\\_].|\[(?:\$[^\]]*|[A-Za-z]{3,7}(?<![hms]{2}))\]')
_USUAL_NUMBER = re.compile(r"(?:[^\w\[]|\d|(?<=0)E[-+]|General)*")
_USUAL_DATE = re.compile(r"(?:[-/.,: ]|AM/PM)*[ymdhs](?:[-ymdhs/.,: ]|AM/PM)*(?:;@)?", re.I)
_SIGN_OF_MARKS = re.compile(rb"<(?:[\w.-]+:)?(?:strike|vertAlign)\b(?! val=\"(?:false|0|baseline))")
_SIGN_OF_RUNS = re.compile(rb"<(?:[\w.-]+:)?r>")


class Styles:
    """Each table is keyed by a style's index as bytes, as a cell's attribute `s` has it."""

    def __init__(self, archive: Archive, part: str, is_1904: bool) -> None:
        self.formats: dict[bytes, NumberFormat] = {}  # all but General
        self.misread: set[bytes] = set()  # whose numbers calamine may give as the wrong type
        self.looks: dict[bytes, Look] = {}  # of the fonts that are struck, raised or lowered
        self.striking: set[bytes] = set()  # the numbers of the conditional styles that strike
        if part not in archive:
            return
        root = archive.xml(part)
        for index, style in enumerate(root.iterfind("{*}dxfs/{*}dxf")):
            if any(_look_of(font).is_struck for font in style.iterfind("{*}font")):
                self.striking.add(b"%d" % index)
        stated = root.iterfind("{*}numFmts/{*}numFmt")
        codes = {each.get("numFmtId"): each.get("formatCode") for each in stated}
        fonts = {
            str(n): _look_of(font) for n, font in enumerate(root.iterfind("{*}fonts//{*}font"))
        }
        for index, style in enumerate(root.iterfind("{*}cellXfs/{*}xf")):
            key, name = b"%d" % index, style.get("numFmtId", "0")
            number, code = int(name) if name.isdecimal() else 0, codes.get(name)
            form = number_format(number, code, is_1904)
            if not form.is_general:
                self.formats[key] = form
            if not (_is_usual(form) if code else number in _USUAL_IDS):
                self.formats[key] = form
                self.misread.add(key)
            if (look := fonts.get(style.get("fontId", "0"), PLAIN)) != PLAIN:
                self.looks[key] = look


def formatted_strings(archive: Archive, part: str, styles: Styles) -> dict[bytes, Runs]:
    """Return the shared strings that have runs, by index, unless no run can be struck or raised."""
    if part not in archive:
        return {}
    if not archive.has_match(part, _SIGN_OF_RUNS if styles.looks else _SIGN_OF_MARKS):
        return {}
    found = {}
    for index, item in enumerate(archive.elements(part, "si")):
        if runs := runs_of(item):
            found[b"%d" % index] = runs
    return found


def runs_of(item: Element) -> Runs:
    """Return the runs of a shared string (`si`) or an inline one (`is`). Plain text has none."""
    runs: Runs = []
    for run in item.findall("{*}r") if len(item) > 1 or (len(item) and len(item[0])) else ():
        font = run.find("{*}rPr")
        runs.append((unescaped(run.findtext("{*}t", "")), None if font is None else _look_of(font)))
    if runs and (first := item.findtext("{*}t")):
        runs.insert(0, (unescaped(first), None))
    return runs


def _look_of(font: Element) -> Look:
    strike, alignment = font.find("{*}strike"), font.find("{*}vertAlign")
    script = "" if alignment is None else alignment.get("val", "")
    return Look(
        is_struck=strike is not None and strike.get("val") not in ("0", "false"),
        script={"superscript": 1, "subscript": -1}.get(script, 0),
    )


def _is_usual(form: NumberFormat) -> bool:
    pattern = _USUAL_DATE if form.has_dates else _USUAL_NUMBER
    return bool(pattern.fullmatch(_LITERAL.sub("", form.code)))
