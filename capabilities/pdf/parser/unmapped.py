"""Characters of a font with no Unicode map. PDFium gives their codes as if they were text."""

import collections
import itertools
import re
from typing import NamedTuple

from . import calls
from .sheet import Sheet

_PRIVATE_RUN = re.compile("(?:[\ue000-\uf8ff] ?){8,}")  # a map to private use is no map either
_COMMON_LETTERS = frozenset("etaoinsr")
_LEAST_DIFFERENT = 10  # codes in one font; a formula's few odd symbols are not worth OCR
_LEAST_SHARE = 0.1


class Unmapped(NamedTuple):
    indices: set[int]
    needs_ocr: bool


def find_unmapped(sheet: Sheet) -> Unmapped:
    units, handle = sheet.units, itertools.repeat(sheet.handle)
    lost = set()
    if not units.isascii():
        lost = {i for run in _PRIVATE_RUN.finditer(units) for i in range(*run.span())}
    suspects = [*sheet.samples(), *map(units.index, set(units))]
    variety = len({units[index] for index in lost})
    if any(map(calls.char_is_unmapped, handle, suspects)):
        fonts: dict[int, list[int]] = collections.defaultdict(list)
        flags = map(calls.char_is_unmapped, handle, range(len(units)))
        for index in itertools.compress(itertools.count(), flags):
            fonts[calls.object_font(calls.char_object(sheet.handle, index))].append(index)
        # Old TeX fonts have no map, but number their glyphs as ASCII does, in headings too.
        whole = "".join(units[index] for indices in fonts.values() for index in indices)
        page_is_ascii = _reads_as_text(whole)
        for indices in fonts.values():
            codes = "".join(units[index] for index in indices)
            if not (_reads_as_text(codes) or (page_is_ascii and _is_printable(codes))):
                lost.update(indices)
                variety = max(variety, len(set(codes)) if len(codes) >= 12 else 0)
    is_much = len(lost) > _LEAST_SHARE * (len(units) - units.count(" "))
    return Unmapped(lost, bool(lost) and (is_much or variety >= _LEAST_DIFFERENT))


def _is_printable(codes: str) -> bool:
    return sum(" " <= code <= "~" for code in codes) >= 0.9 * len(codes)


def _reads_as_text(codes: str) -> bool:
    common = sum(code in _COMMON_LETTERS for code in codes)
    has_variety = len(_COMMON_LETTERS.intersection(codes)) >= 5
    return has_variety and common >= 0.35 * len(codes) and _is_printable(codes)
