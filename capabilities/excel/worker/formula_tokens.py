"""The formulas of xls and xlsb, which are stored as tokens in reverse Polish order.

[MS-XLS] 2.5.198 and [MS-XLSB] 2.5.97 define the tokens, which differ mostly in their fields' sizes.
xlrd's own decoder knows neither xlsb nor constant arrays, and guesses at what it does not know.
"""

import re
import struct
from typing import NamedTuple

from xlrd import error_text_from_code
from xlrd.formula import func_defs

from ...office.worker.number_writing import general
from ..cell_names import column_letters
from .binary import Cursor
from .formula_text import without_prefixes
from .grid import Place

POINTER = 0x01  # the only token in each cell of a shared or an array formula
LINK_CALL = re.compile(
    rb"[\x01\x02]\x67\x01"
)  # the argument count and function number of HYPERLINK
_OPERATORS = dict(enumerate([*"+-*/^&<", "<=", "=", ">=", ">", "<>", *" ,:"], 0x03))
_UNARY = {0x12: "+{}", 0x13: "-{}", 0x14: "{}%", 0x15: "({})"}
_CHOOSE, _SUM = 0x04, 0x10  # flags of the attribute token (PtgAttr)
_NAMED_BY_FIRST_ARGUMENT = 255
# Each function's name, and its number of arguments where a token does not state that.
_FUNCTIONS: dict[int, tuple[str, int]] = {n: entry[:2] for n, entry in func_defs.items()} | {
    **{417: ("QUOTIENT", 2), 420: ("ISEVEN", 1), 421: ("ISODD", 1), 422: ("MROUND", 2)},
    **{429: ("XIRR", 2), 430: ("XNPV", 3), 449: ("EDATE", 2), 450: ("EOMONTH", 2)},
    **{451: ("YEARFRAC", 2), 464: ("RANDBETWEEN", 2), 465: ("WEEKNUM", 1), 468: ("CONVERT", 3)},
    **{471: ("WORKDAY", 2), 472: ("NETWORKDAYS", 2), 480: ("IFERROR", 2), 481: ("COUNTIFS", 2)},
    **{482: ("SUMIFS", 3), 483: ("AVERAGEIF", 2), 484: ("AVERAGEIFS", 3)},
}
_RELATIVE_COLUMN, _RELATIVE_ROW = 0x4000, 0x8000


class Names(NamedTuple):
    """What a workbook's tokens refer to by number."""

    is_xlsb: bool
    defined: list[str]
    sheets: dict[int, str]  # the prefix of each reference to other sheets, such as "Sales!"
    external: dict[int, list[str]]  # the names in an add-in or another file, keyed as `sheets` is


class Tokens(NamedTuple):
    data: bytes
    extra: bytes  # what does not fit in a token, such as the values of a constant array
    is_shared: bool = False  # its relative references are offsets from the cell


def decoded(tokens: Tokens, place: Place, names: Names) -> str:
    """Return the formula's text, or "" if it has a token that is not known here."""
    try:
        return without_prefixes(_Decoder(tokens, place, names).text())
    except (LookupError, ValueError, struct.error):
        return ""


class _Decoder:
    def __init__(self, tokens: Tokens, place: Place, names: Names) -> None:
        self._data, self._extra = Cursor(tokens.data), Cursor(tokens.extra)
        self._is_shared, self._place, self._names = tokens.is_shared, place, names
        self._is_xlsb = names.is_xlsb
        self._row = "I" if names.is_xlsb else "H"
        self._size = (1 << 20, 1 << 14) if names.is_xlsb else (1 << 16, 1 << 8)
        self._stack: list[str] = []

    def text(self) -> str:
        while not self._data.is_at_end:
            token = self._data.number("B")
            # Above 0x20, two bits only say whether a value or a reference is meant.
            if (text := self._read(token if token < 0x20 else token & 0x1F | 0x20)) is not None:
                self._stack.append(text)
        (formula,) = self._stack
        return formula

    def _read(self, token: int) -> str | None:
        data = self._data
        if token in _OPERATORS:
            return _OPERATORS[token].join(self._popped(2))
        if token in _UNARY:
            return _UNARY[token].format(self._stack.pop())
        match token:
            case 0x16:  # an argument that is left out
                return ""
            case 0x17:  # a string
                return _quoted(data.wide_text("H") if self._is_xlsb else data.text("B"))
            case 0x19:  # an attribute. Only the shorthand for SUM adds to the text
                kind, count = data.numbers("BH")
                data.skip(2 * (count + 1) * (kind == _CHOOSE))
                return f"SUM({self._stack.pop()})" if kind & _SUM else None
            case 0x1C:
                return str(error_text_from_code[data.number("B")])
            case 0x1D:
                return ("FALSE", "TRUE")[data.number("B")]
            case 0x1E | 0x1F:  # an integer or a float
                return general(*data.numbers("H" if token == 0x1E else "d"))
            case 0x20:
                data.skip(14 if self._is_xlsb else 7)
                return self._array()
            case 0x21:  # a function with a fixed number of arguments
                name, count = _FUNCTIONS[data.number("H")]
                return f"{name}({','.join(self._popped(count))})"
            case 0x22:  # a function with a variable number of arguments
                count, function = data.numbers("BH")
                arguments = self._popped(count)
                is_named = function == _NAMED_BY_FIRST_ARGUMENT
                name = arguments.pop(0) if is_named else _FUNCTIONS[function][0]
                return f"{name}({','.join(arguments)})"
            case 0x23:  # a defined name
                return self._names.defined[data.number("I") - 1]
            case 0x24 | 0x25 | 0x2C | 0x2D:
                return self._reference(is_area=bool(token & 1), is_offset=token >= 0x2C)
            case 0x26 | 0x27 | 0x28 | 0x29:  # hints that only speed up Excel's calculation
                data.skip(2 if token == 0x29 else 6)
                if token == 0x26:
                    self._extra.skip(self._extra.number(self._row) * (16 if self._is_xlsb else 8))
                return None
            case 0x2A | 0x2B | 0x3C | 0x3D:  # a reference to deleted cells
                prefix = self._names.sheets.get(data.number("H"), "") if token >= 0x3C else ""
                self._reference(is_area=bool(token & 1), is_offset=False)
                return prefix.removeprefix("#REF!") + "#REF!"
            case 0x39:  # a name in an add-in or another file
                link, index = data.numbers("HI")
                return self._names.external[int(link)][int(index) - 1]
            case 0x3A | 0x3B:  # a reference to another sheet
                prefix = self._names.sheets[data.number("H")]
                return prefix + self._reference(is_area=bool(token & 1), is_offset=self._is_shared)
        raise LookupError(token)

    def _popped(self, count: int) -> list[str]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _reference(self, *, is_area: bool, is_offset: bool) -> str:
        corners = 1 + is_area
        numbers = self._data.numbers(self._row * corners + "H" * corners)
        (height, width), rows, columns = self._size, [], []
        for row, flags in zip(numbers[:corners], numbers[corners:], strict=True):
            moves_down, moves_right = flags & _RELATIVE_ROW, flags & _RELATIVE_COLUMN
            row += self._place[0] if is_offset and moves_down else 0
            column = flags + (self._place[1] if is_offset and moves_right else 0)
            rows.append("$" * (not moves_down) + str(row % height + 1))
            columns.append("$" * (not moves_right) + column_letters(column % width + 1))
        if [row.lstrip("$") for row in rows] == ["1", str(height)]:
            return ":".join(columns)
        if [column.lstrip("$") for column in columns] == ["A", column_letters(width)]:
            return ":".join(rows)
        return ":".join(column + row for row, column in zip(rows, columns, strict=True))

    def _array(self) -> str:
        if self._is_xlsb:
            height, width = self._extra.numbers("II")
        else:
            width, height = (n + 1 for n in self._extra.numbers("BH"))
        if not width:
            raise ValueError("an array has no columns")
        rows = (",".join(self._constant() for _ in range(width)) for _ in range(height))
        return f"{{{';'.join(rows)}}}"

    def _constant(self) -> str:
        extra = self._extra
        match self._is_xlsb, extra.number("B"):
            case (True, 0) | (False, 1):
                return general(*extra.numbers("d"))
            case (True, 1) | (False, 2):
                return _quoted(extra.wide_text("H") if self._is_xlsb else extra.text("H"))
            case (True, 2) | (False, 4):
                return ("FALSE", "TRUE")[extra.number("B" if self._is_xlsb else "B7x")]
            case (True, 4) | (False, 16):
                return str(error_text_from_code[extra.number("B3x" if self._is_xlsb else "B7x")])
        raise LookupError("an unknown kind of constant")


def _quoted(text: str) -> str:
    return '"{}"'.format(text.replace('"', '""'))
