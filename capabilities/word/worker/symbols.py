"""Translates the character codes of symbol fonts, such as Wingdings, into Unicode."""

import re

from ...pdf import notation
from ...pdf.characters import cleaned

_TICKS = {0xFC: "✓"}  # of Wingdings. In a PDF that code is more often a bullet


def in_font(text: str, font: str) -> str:
    """Return the text as the font shows it. In the font Symbol, `m` is `μ`."""
    if not (table := notation.symbols_of(font)):
        return text
    table = _TICKS | table if font.lower() == "wingdings" else table
    return text.translate(table | {notation.PRIVATE + code: sign for code, sign in table.items()})


def symbol(code: str, font: str) -> str:
    """Return the symbol with a hexadecimal code, or `�` if its meaning is not known."""
    if not re.fullmatch("[0-9A-Fa-f]{1,4}", code):
        return "\ufffd"
    number = int(code, 16)
    if number < 0x100 and "dings" in font.lower():
        number += notation.PRIVATE
    return re.sub("[\ue000-\uf8ff]", "\ufffd", cleaned(in_font(chr(number), font)))
