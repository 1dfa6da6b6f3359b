"""Glyphs that a font maps to no character, or to a code of its own: they must not vanish."""

import re
from collections.abc import Iterator

from ... import notation
from ..bindings import calls
from ..page.sheet import Sheet

_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe]")
_SUSPECT = re.compile(f"{_CONTROL.pattern}|[\uf020-\uf0ff]")


def find_symbols(sheet: Sheet) -> dict[int, str]:
    """Return what to write for each such glyph. PDFium's marks for hyphens are left alone."""
    edits: dict[int, str] = {}
    codes = ["\ufffe"] if sheet.is_ordinary else _SUSPECT.findall(sheet.alphabet)
    handle = sheet.handle
    names: dict[int, bytes] = {}
    for index in _places_of(codes, sheet.units):
        if calls.char_is_hyphen(handle, index):
            continue
        if _CONTROL.match(sheet.units[index]):
            edits[index] = _sign_for(sheet, index)
            continue
        if (font := calls.font_of(calls.char_object(handle, index))) not in names:
            names[font] = calls.font_name(font)
        table = notation.symbols_of(names[font].decode("latin-1"))
        if meaning := table.get(ord(sheet.units[index]) - notation.PRIVATE):
            edits[index] = meaning
    return edits


def _places_of(codes: list[str], units: str) -> Iterator[int]:
    for code in codes:
        index = -1
        while (index := units.find(code, index + 1)) >= 0:
            yield index


def _sign_for(sheet: Sheet, index: int) -> str:
    left, bottom, right, top = calls.ink(sheet.handle, index)
    size, units = calls.drawn_size(sheet.handle, index), sheet.units
    if top - bottom < 0.02 * size:
        return " " if right - left > 0.15 * size else ""
    if index and units[index - 1] == units[index]:
        return ""  # a row of dots gets one sign
    return "\ufffd"
