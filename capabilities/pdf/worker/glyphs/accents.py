"""Accents that are drawn apart from their letters, as old TeX does."""

import re
import unicodedata

from ..bindings import calls
from ..page.sheet import Sheet
from .gaps import close_up, neighbour

_ABOVE = dict(
    zip(
        "´`¨ˆ˜ˇ˘˚˝˙¯",
        "\u0301\u0300\u0308\u0302\u0303\u030c\u0306\u030a\u030b\u0307\u0304",
        strict=True,
    )
)
_MARKS = _ABOVE | {"¸": "\u0327", "˛": "\u0328", "\u0338": "\u0338"}  # the last negates a sign
_ACCENT = re.compile(f"[{''.join(_MARKS)}]")
_DOTTED = {"ı": "i", "ȷ": "j"}
_MOST_SEARCHES = 500


def join_accents(sheet: Sheet) -> dict[int, str]:
    """Return what to write for each accent, its letter, and the spaces that PDFium added."""
    if "`" not in sheet.alphabet and (sheet.is_ordinary or not _ACCENT.search(sheet.alphabet)):
        return {}
    edits: dict[int, str] = {}
    units, joined = sheet.units, set()
    for count, found in enumerate(_ACCENT.finditer(units)):
        accent = found.start()
        index = _letter_beside(sheet, accent)
        if index < 0 and count < _MOST_SEARCHES:
            index = _letter_elsewhere(sheet, accent)
        if index >= 0:
            letter = edits.get(index) or _DOTTED.get(units[index], units[index])
            edits[index] = unicodedata.normalize("NFC", letter + _mark(sheet, accent, index))
            joined.add(accent)
    for accent in joined:
        before, after = accent, accent
        while before in joined:
            before = neighbour(units, before, -1)
        while after in joined:
            after = neighbour(units, after, 1)
        edits[accent] = ""
        if (
            min(before, after) >= 0
            and units[before + 1 : after].strip() != units[before + 1 : after]
        ):
            edits |= close_up(sheet, before, after, calls.drawn_size(sheet.handle, after))
    return edits


def _mark(sheet: Sheet, accent: int, letter: int) -> str:
    is_below = calls.ink(sheet.handle, accent)[3] < calls.origin(sheet.handle, letter)[1]
    return "\u0331" if sheet.units[accent] == "¯" and is_below else _MARKS[sheet.units[accent]]


def _takes(letter: str, accent: str) -> bool:
    if accent == "\u0338":
        return len(unicodedata.normalize("NFC", letter + accent)) == 1
    return letter.isalpha() and letter not in _MARKS


def _letter_beside(sheet: Sheet, accent: int) -> int:
    """Return the index of the letter that an accent is drawn on, if that comes next to it."""
    units, handle = sheet.units, sheet.handle
    for index in (accent + 1, accent - 1):
        if _takes(units[index : index + 1], units[accent]) and _is_on(handle, accent, index):
            return index
    return -1


def _is_on(handle: object, accent: int, letter: int) -> bool:
    left, _, right, _ = calls.loose_box(handle, accent)
    box = calls.loose_box(handle, letter)
    return box[0] < (left + right) / 2 < box[2]


def _letter_elsewhere(sheet: Sheet, accent: int) -> int:
    """Find the letter of a raised accent, which PDFium may have sorted far away from it."""
    handle = sheet.handle
    owners = {calls.char_object(handle, accent + step) for step in (-1, 0, 1)}
    if len(owners) == 1 and sheet.units[accent] == "`":
        return -1  # a backtick in code
    left, bottom, right, top = calls.ink(handle, accent)
    size, x = calls.drawn_size(handle, accent), (left + right) / 2
    heights = (bottom - 0.3 * size, top + 0.3 * size)
    for y in heights if sheet.units[accent] in _ABOVE else (top + 0.2 * size, (bottom + top) / 2):
        index = sheet.index_near(x, y, 0.1 * size, 0.1 * size)
        if index < 0 or not _takes(sheet.units[index], sheet.units[accent]):
            continue
        rise = calls.origin(handle, accent)[1] - calls.origin(handle, index)[1]
        is_under = sheet.units[accent] == "¯" and -size < rise < 0
        if (is_under or -0.1 * size < rise < 0.5 * size) and _is_on(handle, accent, index):
            return index
    return -1
