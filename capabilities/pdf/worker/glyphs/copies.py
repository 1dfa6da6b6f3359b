"""Text that is drawn twice, for an outline, a shadow or a bold look.

PDFium drops a copy only if it is cut into the same pieces, in the same font. The text shows where
one may be, and only there is PDFium asked about places.
"""

import collections
import itertools
import math
import operator
import re
from collections.abc import Iterator

from ..bindings import calls
from ..page.sheet import Sheet

_KEY = 8  # characters at a line's start or end that are looked for in the rest of it
_HEAD, _TAIL = operator.itemgetter(slice(_KEY)), operator.itemgetter(slice(-_KEY, None))
_FARTHEST = 0.25  # ems from the original
_DRIFT = 0.06  # ems by which that may vary from letter to letter
_LARGEST = 80  # the largest font size assumed, which spares asking PDFium for it
_DOUBLED = re.compile(r"(?<!\S)(?:(\S)\1)+(?!\S)")
_SAME_PLACE = 0.1  # points
_HYPHEN_MARKS = "\x02\ufffe"


def find_copies(sheet: Sheet) -> set[int]:
    found: set[int] = set()
    for original, copy in sorted(_repeats(sheet.units)):
        if copy not in found:
            found.update(_copy_around(sheet, original, copy))
    for run in _DOUBLED.finditer(sheet.units):  # a browser outlines each glyph after filling it
        pairs = ((index, index + 1) for index in range(*run.span(), 2))
        copied = itertools.takewhile(lambda pair: _is_on(sheet, *pair), pairs)
        found.update(copy for _, copy in copied)
    return found


def _is_on(sheet: Sheet, original: int, copy: int) -> bool:
    owners = {calls.char_object(sheet.handle, index) for index in (original, copy)}
    return len(owners) == 2 and math.hypot(*_offset(sheet, original, copy)) < _SAME_PLACE


def _repeats(units: str) -> Iterator[tuple[int, int]]:
    """Yield pairs of indices at which the same text starts, within a line or in two lines."""
    lines = units.replace("\x02", "\r\n").replace("\ufffe", "\r\n").split("\r\n")
    keys: dict[str, str] = {}
    for cut in _HEAD, _TAIL:  # `map` and not a loop, for speed: this runs for every page
        is_repeated = map((1).__lt__, map(str.count, lines, map(cut, lines)))
        keys |= {cut(line): line for line in itertools.compress(lines, is_repeated)}
    for line in lines:
        if len(line) <= 2 * _KEY and line.count(line[:2]) > 1:
            yield from _in_turn(units, line[:2], line)
    for key, line in keys.items():
        if len(set(key)) > 3:  # not a row of dots
            yield from _in_turn(units, key, line)
    if len(set(lines)) < len(lines):
        for line, count in collections.Counter(lines).items():
            if count > 1 and len(line) > 1:
                yield from _in_turn(units, line, units)


def _in_turn(units: str, key: str, within: str) -> Iterator[tuple[int, int]]:
    """Yield the index of each occurrence of `key` in the part `within`, paired with the next."""
    start, at = units.find(within), within.find(key)
    while (following := within.find(key, at + len(key))) > 0:
        yield start + at, start + following
        at = following


def _copy_around(sheet: Sheet, original: int, copy: int) -> list[int]:
    """Find a whole copy and the space before it, if `copy` is drawn on `original`."""
    units, handle = sheet.units, sheet.handle
    if units[original].isspace():
        original, copy = original + 1, copy + 1
    offset = _offset(sheet, original, copy)
    if math.hypot(*offset) > _FARTHEST * _LARGEST:
        return []
    size = calls.drawn_size(handle, original)
    owners = {calls.char_object(handle, index) for index in (original, copy)}
    if math.hypot(*offset) > _FARTHEST * size or len(owners) == 1:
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
