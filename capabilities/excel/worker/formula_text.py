"""Converts formulas that xlsx and ods store as text into the form that Excel shows."""

import re

from ..cell_names import column_letters, column_number

_LAST_ROW, _LAST_COLUMN = 1_048_576, 16_384
_QUOTED = r""""(?:[^"]|"")*"|'(?:[^']|'')*'"""
# Strings, quoted sheet names and table columns can look like references, so they are matched first
# and left unchanged. A function such as LOG10 is ruled out by the bracket that follows it.
_REFERENCE = re.compile(
    rf"""{_QUOTED}|\[(?:[^\[\]']|'.|\[(?:[^\]']|'.)*\])*\]|(?<![\w.$])(?P<reference>
        \$?[A-Z]{{1,3}}\$?\d{{1,7}} | \$?[A-Z]{{1,3}}:\$?[A-Z]{{1,3}} | \$?\d{{1,7}}:\$?\d{{1,7}}
    )(?![\w.(!\[])""",
    re.VERBOSE,
)
_COORDINATE = re.compile(r"(\$?)([A-Z]+|\d+)")
# Excel puts a prefix such as `_xlfn.` before each function that is newer than the file format.
_PREFIX = re.compile(rf"({_QUOTED})|\b_xl(?:fn|ws|pm|udf)\.")
_OPEN_FORMULA = re.compile(rf"""{_QUOTED}|\[((?:'(?:[^']|'')*'|[^\]])*)\]|\{{[^{{}}"]*\}}|[;~!]""")
_OPEN_PLACE = re.compile(r"((?:'(?:[^']|'')*'#)?)\$?('(?:[^']|'')*'|[^.:']*)\.([^:]*)")
_PLAIN_NAME = re.compile(r"(?![A-Za-z]{1,3}\d+$)[^\W\d][\w.]*")


def without_prefixes(formula: str) -> str:
    return _PREFIX.sub(lambda found: found[1] or "", formula) if "_xl" in formula else formula


def shifted(formula: str, rows: int, columns: int) -> str:
    """Return the formula as it reads when it is copied that far down and to the right."""

    def coordinate(found: re.Match[str]) -> str:
        if found[1]:
            return found[0]
        if found[2].isdecimal():
            return str((int(found[2]) + rows - 1) % _LAST_ROW + 1)
        return column_letters((column_number(found[2]) + columns - 1) % _LAST_COLUMN + 1)

    return _REFERENCE.sub(
        lambda found: _COORDINATE.sub(coordinate, found[0]) if found["reference"] else found[0],
        formula,
    )


def sheets_prefix(*names: str, book: str = "") -> str:
    """Return the prefix of a reference to a sheet or a range of sheets, such as `Jan:Mar!`."""
    text = book + ":".join(dict.fromkeys(names))
    if all(map(_PLAIN_NAME.fullmatch, names)):
        return f"{text}!"
    return "'{}'!".format(text.replace("'", "''"))


def from_open_formula(formula: str) -> str:
    """Turn OpenDocument's `of:=SUM([.A1:.B2];[$S.C3])` into `SUM(A1:B2,S!C3)`."""
    is_excels = formula.startswith("msoxl:") or (formula.startswith("=") and "[" not in formula)
    formula = re.sub(r"^(\w+:)?=", "", formula)
    if is_excels:
        return formula
    return _OPEN_FORMULA.sub(_in_excels_form, formula).replace("COM.MICROSOFT.", "")


def _in_excels_form(found: re.Match[str]) -> str:
    if found[0][0] == "{":
        return found[0].replace(";", ",").replace("|", ";")
    if found[1] is None:
        return {";": ",", "~": ",", "!": " "}.get(found[0], found[0])
    if not (places := _OPEN_PLACE.findall(found[1])):
        return found[1]
    names = [name.strip("'").replace("''", "'") for _, name, _ in places if name]
    book = f"[{places[0][0][1:-2]}]" if places[0][0] else ""
    cells = ":".join(cell for _, _, cell in places)
    return sheets_prefix(*names, book=book) + cells if names else cells
