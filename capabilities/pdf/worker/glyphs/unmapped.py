"""Characters of a font with no Unicode map. PDFium gives their codes as if they were text."""

import collections
import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..bindings import calls
from ..page.sheet import Sheet
from .clusters import find_spare_glyphs

# A map to private use, to the replacement character or to zero (given as U+FFFE) is no map either.
_MEANINGLESS = re.compile("[\ue000-\uf8ff\ufffd\ufffe]")
_MEANINGLESS_RUN = re.compile(f"{_MEANINGLESS.pattern}(?: ?{_MEANINGLESS.pattern}){{7,}} ?")
_LOST_RUN = re.compile(r"\0(?:\s*\0)*")
_NAMELESS = "\ufffd\ufffe"
_FIRST_CODES = "!\"#$%&'()*+,-./"
_CONTROL = re.compile("[\x01\x03-\x08\x0b\x0c\x0e-\x1f]")
_ARABIC = re.compile("[\u0621-\u065f\u066e-\u06d3\ufb50-\ufdff\ufe70-\ufefc]")
_WITHIN_ARABIC = re.compile(
    rf"{_ARABIC.pattern}([^ \r\n\-_.~=\x7f-\U0010ffff]+)(?={_ARABIC.pattern})"
)
_COMMON_LETTERS = frozenset("etaoinsr")
_LEAST_DIFFERENT = 10  # codes in one font; a formula's few odd symbols are not worth OCR
_STRIDE = 16
_LEAST_SHARE = 0.1
_LIGATURES = "ﬀﬁﬂﬃﬄ"  # one unit each, as the codes are; `cleaned` spells them out
_OT1 = dict(zip("\x0b\x0c\x0d\x0e\x0f", _LIGATURES, strict=True))
_T1 = dict(zip("\x1b\x1c\x1d\x1e\x1f", _LIGATURES, strict=True))
_T1_PUNCTUATION = dict(zip("\x10\x11\x12\x15\x16", "“”„–—", strict=True))


class Unmapped(NamedTuple):
    indices: set[int]
    needs_ocr: bool
    recovered: dict[int, str]


def find_unmapped(sheet: Sheet) -> Unmapped:
    units, handle = sheet.units, itertools.repeat(sheet.handle)
    unreadable, recovered = _numbered_by_use(sheet), dict[int, str]()
    if not sheet.is_ordinary:
        unreadable = _glyph_numbers(sheet) + unreadable
        recovered = dict.fromkeys([*_find_stretches(sheet), *find_spare_glyphs(sheet)], "\0")
    suspects = [*sheet.samples(2 * _STRIDE), *map(units.index, sheet.alphabet)]
    if any(map(calls.char_is_unmapped, handle, suspects)):
        flags = map(calls.char_is_unmapped, handle, range(len(units)))
        flagged = itertools.compress(itertools.count(), flags)
        fonts = _by_font(sheet, (index for index in flagged if index not in recovered))
        # Old TeX fonts have no map, but number their glyphs as ASCII does, in headings too.
        whole = "".join(units[index] for indices in fonts for index in indices)
        page_is_ascii, table = _reads_as_text(whole), _encoding_of_tex(whole)
        for indices in fonts:
            codes = "".join(units[index] for index in indices)
            codes = codes.translate(str.maketrans(table)) if page_is_ascii else codes
            if _reads_as_text(codes) or (page_is_ascii and _is_printable(codes)):
                recovered |= {i: table.get(units[i], "\ufffd") for i in indices if units[i] < " "}
            else:
                unreadable.append(indices)
    has_meaningless = sum(map(units.count, _MEANINGLESS.findall(sheet.alphabet)[:8])) >= 8
    if not unreadable and not has_meaningless:
        return Unmapped(set(), False, recovered)
    lost = set(itertools.chain(*unreadable))
    fonts = [font for font in unreadable if len(font) >= 12]
    in_words = _in_words(units, lost) if fonts else set()
    variety = max((len({units[i] for i in font if i in in_words}) for font in fonts), default=0)
    if has_meaningless:
        runs = [i for run in _MEANINGLESS_RUN.finditer(units) for i in range(*run.span())]
        drawn = [index for index in runs if units[index] != " "]
        shapes = len({_glyph(sheet, index) for index in drawn})
        if shapes > 2:  # or it is a row of dots or of stars
            lost.update(runs)
            variety = max(variety, shapes)
        elif any(units[index] in _NAMELESS and not _is_a_dot(sheet, index) for index in drawn):
            lost.update(runs)
            variety = _LEAST_DIFFERENT
    is_much = len(lost) > _LEAST_SHARE * (len(units) - units.count(" "))
    needs_ocr = bool(lost) and (is_much or variety >= _LEAST_DIFFERENT)
    return Unmapped(_whole_fonts(sheet, lost) if needs_ocr else lost, needs_ocr, recovered)


def _in_words(units: str, lost: set[int]) -> set[int]:
    """Return the lost characters that form a run or touch a word, unlike a formula's symbols."""
    masked = "".join("\0" if index in lost else unit for index, unit in enumerate(units))
    found: set[int] = set()
    for run in _LOST_RUN.finditer(masked):
        start, end = run.span()
        indices = lost.intersection(range(start, end))
        sides = masked[max(start - 2, 0) : start], masked[end : end + 2]
        touches_word = any(len(side) == 2 and side.isalpha() for side in sides)
        if touches_word or len({units[index] for index in indices}) >= 3:
            found |= indices
    return found


def _whole_fonts(sheet: Sheet, lost: set[int]) -> set[int]:
    """Add to `lost` all of each font that is largely unmapped, since PDFium guessed the rest."""
    drawn = (i for i, unit in enumerate(sheet.units) if i in lost or not unit.isspace())
    fonts = _by_font(sheet, drawn)
    return lost.union(*(font for font in fonts if 3 * len(lost.intersection(font)) > len(font)))


def _find_stretches(sheet: Sheet) -> Iterator[int]:
    """Yield the indices of the flat strokes that justify Arabic, which are often left unmapped."""
    for found in _WITHIN_ARABIC.finditer(sheet.units) if _ARABIC.search(sheet.alphabet) else ():
        for index in range(*found.span(1)):
            width, height = _ink(sheet, index)
            if height < width and height < 0.2 * calls.drawn_size(sheet.handle, index):
                yield index


def _glyph_numbers(sheet: Sheet) -> list[list[int]]:
    """Return the indices, by font, where a map gives glyph numbers instead of characters."""
    units, found = sheet.units, []
    controls = _CONTROL.finditer(units) if _CONTROL.search(sheet.alphabet) else ()
    if sum(not calls.char_is_unmapped(sheet.handle, c.start()) for c in controls) < 3:
        return []
    drawn = (i for i in range(len(units)) if not calls.char_is_generated(sheet.handle, i))
    for indices in _by_font(sheet, drawn):
        codes = "".join(units[index] for index in indices)
        rest = _CONTROL.sub("", codes)
        is_latin = sum(code.isascii() and code.isalpha() for code in rest) > max(len(rest) / 2, 11)
        if len(rest) < 0.92 * len(codes) and is_latin and not _reads_as_text(rest.lower()):
            found.append(indices)
    return found


def _numbered_by_use(sheet: Sheet) -> list[list[int]]:
    """Return the indices, by font, where glyphs are numbered from "!" and so pass for ASCII."""
    units, found = sheet.units, []
    if _FIRST_CODES[:6] not in sheet.alphabet or _is_source_code(sheet):
        return []
    for indices in _by_font(sheet, (i for i, unit in enumerate(units) if not unit.isspace())):
        codes = [units[index] for index in indices]
        is_text = 1.5 * _LEAST_DIFFERENT <= 1.5 * len(set(codes)) <= len(codes)
        is_dense = sum(code in _FIRST_CODES for code in codes) > 0.45 * len(codes)
        if is_text and is_dense and set(_FIRST_CODES[:6]) <= set(codes):
            found.append(indices)
    return found


def _is_source_code(sheet: Sheet) -> bool:
    """Return whether every font with a "#" is mostly letters, going by a sample of the page."""
    units = sheet.units
    signs = [found.start() for found in re.finditer("#", units)]
    for font in _by_font(sheet, [*signs, *sheet.samples(_STRIDE)]):
        sampled = [units[index] for index in font if units[index] != "#"]
        is_sparse = len(sampled) >= 12 and sum(map(_FIRST_CODES.count, sampled)) < len(sampled) / 4
        if len(sampled) < len(font) and not is_sparse:
            return False
    return True


def _by_font(sheet: Sheet, indices: Iterable[int]) -> list[list[int]]:
    fonts = collections.defaultdict(list)
    font_of = functools.cache(calls.font_of)
    for index in indices:
        fonts[font_of(calls.char_object(sheet.handle, index))].append(index)
    return list(fonts.values())


def _glyph(sheet: Sheet, index: int) -> object:
    """Return a key that tells glyphs apart. Those mapped to one character still differ in size."""
    return _ink(sheet, index) if sheet.units[index] in _NAMELESS else sheet.units[index]


def _is_a_dot(sheet: Sheet, index: int) -> bool:
    return min(_ink(sheet, index)) < 0.3 * calls.drawn_size(sheet.handle, index)


def _ink(sheet: Sheet, index: int) -> tuple[float, float]:
    left, bottom, right, top = calls.ink(sheet.handle, index)
    return round(right - left, 1), round(top - bottom, 1)


def _encoding_of_tex(codes: str) -> dict[str, str]:
    is_t1 = sum(map(codes.count, _T1)) > sum(map(codes.count, _OT1))
    return _T1 | _T1_PUNCTUATION if is_t1 else _OT1


def _is_printable(codes: str) -> bool:
    return sum(" " <= code <= "~" or code in _LIGATURES for code in codes) >= 0.9 * len(codes)


def _reads_as_text(codes: str) -> bool:
    common = sum(code in _COMMON_LETTERS for code in codes)
    has_variety = len(_COMMON_LETTERS.intersection(codes)) >= 5
    return has_variety and common >= 0.35 * len(codes) and _is_printable(codes)
