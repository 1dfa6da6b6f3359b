"""Letter-spaced text. PDFium adds a space after each letter, and so hides those between words."""

import itertools
import re
import statistics
from collections.abc import Iterator

from ..bindings import calls
from ..page.sheet import Sheet

_LETTER = r"[^\W\d_\u0590-\U0010ffff]"  # of an alphabet that runs from left to right
_SEED = re.compile(rf" {_LETTER} {_LETTER} {_LETTER}(?!\w)")
# A quicker search than `_SEED`, for the many pages that have no three lone letters in a row.
_AS_SIGNS = bytes(
    ord("x") if chr(code).isalpha() or code == ord("?") else code for code in range(256)
)
_LONE_SIGNS = b" x x x"
_PIECE = r"(?:f[fil]{1,2}|\S\S?)"  # a letter, a ligature or a kerned pair
_RUN = re.compile(rf"(?<!\S){_PIECE}(?: {_PIECE}(?!\S)){{3,}}")
_SPACE = re.compile(" ")
_BETWEEN_WORDS = re.compile(r" (?=\w{3})")
# All in ems.
_WIDEST = 0.51  # letters further apart are the cells of a table, or typed with spaces
_NARROWEST_SPACE = 0.2
_KERNING = 0.06
_WORD_GAP = 0.15  # more than the gap between letters


def find_letter_gaps(sheet: Sheet) -> Iterator[int]:
    """Yield the indices of the spaces that lie within words."""
    units, end = sheet.units, 0
    if _LONE_SIGNS not in units.encode("ascii", "replace").translate(_AS_SIGNS):
        return
    while seed := _SEED.search(units, end):
        start, end = units.rfind("\n", 0, seed.start()) + 1, units.find("\r", seed.end())
        end = len(units) if end < 0 else end
        for run in _RUN.finditer(units, start, end):
            if _SEED.search(run[0]) and not _is_a_series(run[0]):
                yield from _within_words(sheet, *run.span())


def _is_a_series(text: str) -> bool:
    """Return whether the letters are a series, such as "A B C D" or "x x x x", and so no word."""
    codes = [ord(piece) for piece in text.split() if len(piece) == 1]
    return sum(0 <= b - a <= 1 for a, b in itertools.pairwise(codes)) > 0.75 * (len(codes) - 1)


def _within_words(sheet: Sheet, start: int, end: int) -> list[int]:
    spaces = [found.start() for found in _SPACE.finditer(sheet.units, start, end)]
    gaps = {i: _gap(sheet, i) for i in spaces if calls.char_is_generated(sheet.handle, i)}
    if len(gaps) < 3 or not 0 < (usual := statistics.median_low(gaps.values())) < _WIDEST:
        return []
    if sum(abs(gap - usual) < _KERNING for gap in gaps.values()) < max(3, 0.6 * len(gaps)):
        return []  # a formula
    inner = [index for index, gap in gaps.items() if 0 < gap < usual + _WORD_GAP]
    has_words = len(inner) >= 6 and any(index not in inner for index in spaces[1:-1])
    # TeX draws no spaces, so there an even row of letters may be just that.
    is_sure = usual < _NARROWEST_SPACE or _draws_spaces(sheet, start, end)
    is_spelled = sum(map(str.isalpha, sheet.units[start:end])) > 0.8 * (end - start - len(spaces))
    return inner if is_sure or (has_words and is_spelled) else []


def _gap(sheet: Sheet, space: int) -> float:
    """Return a space's width in ems, or 0 if the characters around it are not side by side."""
    before, after = calls.Floats(), calls.Floats()
    calls.char_box(sheet.handle, space - 1, before)
    calls.char_box(sheet.handle, space + 1, after)
    size = calls.drawn_size(sheet.handle, space - 1)
    rise = calls.origin(sheet.handle, space + 1)[1] - calls.origin(sheet.handle, space - 1)[1]
    return (after[0] - before[2]) / size if abs(rise) < 0.1 * size else 0


def _draws_spaces(sheet: Sheet, start: int, end: int) -> bool:
    """Return whether the rest of the page draws its spaces, or leaves PDFium to add them."""
    found = (space.start() for space in _BETWEEN_WORDS.finditer(sheet.units))
    others = list(itertools.islice((index for index in found if not start <= index < end), 20))
    return 2 * sum(calls.char_is_generated(sheet.handle, index) for index in others) <= len(others)
