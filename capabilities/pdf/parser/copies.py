"""Text that is drawn twice, for an outline, a shadow or a bold look.

PDFium drops a copy only if it is cut into the same pieces, in the same font. The text shows where
one may be, and only there is PDFium asked about places.
"""

import itertools
import math
import operator
from collections.abc import Iterator

from . import calls
from .sheet import Sheet

_KEY = 8  # characters at a line's start or end that are looked for in the rest of it
_FARTHEST = 0.25  # ems from the original
_DRIFT = 0.06  # ems by which that may vary from letter to letter
_LARGEST = 80  # points of font size; it spares asking for the size
_HYPHEN_MARKS = "\x02\ufffe"


def find_copies(sheet: Sheet) -> set[int]:
    found: set[int] = set()
    for original, copy in itertools.chain(_repeats_in_lines(sheet), _repeated_words(sheet.units)):
        if copy not in found:
            found.update(_copy_around(sheet, original, copy))
    return found


def _repeats_in_lines(sheet: Sheet) -> Iterator[tuple[int, int]]:
    """Of a line's start, of its end, and of the whole of an earlier one."""
    units = sheet.units
    for mark in _HYPHEN_MARKS:
        units = units.replace(mark, "\n") if mark in sheet.alphabet else units
    starts: dict[str, int] = {}
    start = 0
    for line in units.replace("\r", "\n").split("\n"):
        if (length := len(line)) > 2:
            key = _KEY if length > 2 * _KEY else length // 2
            head, at = line[:key], 0
            while (at := line.find(head, at + key)) > 0 and key > 1:
                yield start, start + at
            if (at := line.rfind(line[-key:], 0, -key)) > 0 and key > 1:
                yield start + at + key // 2, start + length - key + key // 2
            if head in starts:
                yield starts[head], start
            starts[head] = start
        start += length + 1


def _repeated_words(units: str) -> Iterator[tuple[int, int]]:
    words = units.split(" ")
    for word in set(itertools.compress(words, map(operator.eq, words, words[1:]))):
        at = -1
        while len(word) > 1 and (at := units.find(f"{word} {word}", at + 1)) >= 0:
            yield at, at + len(word) + 1


def _copy_around(sheet: Sheet, original: int, copy: int) -> list[int]:
    """All of the copy and the white space before it, if the one character is drawn on the other."""
    units, handle = sheet.units, sheet.handle
    offset = _offset(sheet, original, copy)
    if math.hypot(*offset) > _FARTHEST * _LARGEST:
        return []
    size = calls.drawn_size(handle, original)
    owners = {calls.char_object(handle, index) for index in (original, copy)}
    if math.hypot(*offset) > _FARTHEST * size or len(owners) == 1 or owners & sheet.clipped:
        return []

    def is_copied(pair: tuple[int, int]) -> bool:
        is_alike = units[pair[0]] == units[pair[1]] or units[pair[1]] in _HYPHEN_MARKS
        return is_alike and math.dist(_offset(sheet, *pair), offset) < _DRIFT * size

    def matching(originals: range, copies: range) -> list[tuple[int, int]]:
        drawn = ((i for i in indices if not units[i].isspace()) for indices in (originals, copies))
        return list(itertools.takewhile(is_copied, zip(*drawn, strict=False)))

    after = matching(range(original, copy), range(copy, len(units)))
    if not after:
        return []
    pairs = matching(range(original - 1, -1, -1), range(copy - 1, after[-1][0], -1))[::-1] + after
    if len(pairs) < 2:
        return []  # narrow letters, such as "ll", stand as close
    (_, start), (last, end) = pairs[0], pairs[-1]
    follows = not units[last + 1 : start].strip()
    indices = list(range(last + 1 if follows else start, end + 1))
    if units[end] in _HYPHEN_MARKS and units[last] == "-":
        indices[-1] = last  # the copy's hyphen is the one that ends the line
    return indices


def _offset(sheet: Sheet, original: int, copy: int) -> tuple[float, float]:
    (x0, y0), (x1, y1) = calls.origin(sheet.handle, original), calls.origin(sheet.handle, copy)
    return x1 - x0, y1 - y0
