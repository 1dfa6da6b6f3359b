"""Glyphs that a font maps to no character, or to a code of its own: they must not vanish."""

import re
from collections.abc import Iterator

from . import calls
from .sheet import Sheet

_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe]")
_SUSPECT = re.compile(f"{_CONTROL.pattern}|[\uf020-\uf0ff]")
_PRIVATE = 0xF000  # Windows gives a symbol font's codes from here on


def _from(first: int, meanings: str) -> dict[int, str]:
    return {code: text for code, text in enumerate(meanings, first) if text != "\0"}


_SYMBOL = (
    _from(0x20, " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_")
    | _from(0x61, "αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼")
    | _from(0xA0, "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…")
    | _from(0xC0, "ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑")
    | _from(0xF1, "⟩∫")
)
_WINGDINGS = {0x6F: "☐", 0xA8: "☐", 0x78: "☒", 0xFD: "☒", 0xFE: "☒", 0xFB: "✗"} | _from(
    0xDF, "←→↑↓"
)
_WINGDINGS_2 = {0xA3: "☐", 0x4F: "✗", 0x50: "✓"} | _from(0x51, "☒☒☒☒")
_FONTS = (
    (re.compile(rb"wingdings[ _-]?2", re.IGNORECASE), _WINGDINGS_2),
    (re.compile(rb"wingdings(?![ _-]?3)", re.IGNORECASE), _WINGDINGS),
    (re.compile(rb"(^|\+)symbol(mt)?($|[,-])", re.IGNORECASE), _SYMBOL),
)


def find_symbols(sheet: Sheet) -> dict[int, str]:
    """What to write for each such glyph. PDFium's marks for hyphens are left alone."""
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
        table = next((table for name, table in _FONTS if name.search(names[font])), {})
        if meaning := table.get(ord(sheet.units[index]) - _PRIVATE):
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
