"""Glyphs that make one syllable together, or a letter with its vowel marks.

A writer wraps them in an ActualText. PDFium gives that the box of the first glyph alone, so it
sees gaps where there are none, and gives it twice if the glyphs aren't drawn from left to right.
"""

import codecs
import ctypes
import math
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

import pypdfium2.raw as raw

from ..bindings import calls
from ..bindings.objects import Objects
from ..layout.model import Box
from ..page.sheet import Sheet

_SYLLABIC = re.compile("[\u0900-\u109f\u1780-\u17ff]")  # from Devanagari to Myanmar, and Khmer
VOWEL_MARK = re.compile("[\u0591-\u05c7\u064b-\u065f\u0670]")
_SHAPED = "\u0591-\u06ff\u0900-\u109f\u1780-\u17ff"
_IS_SHAPED = re.compile(f"[{_SHAPED}]")
_BESIDE_SHAPED = re.compile(f"(?<=[{_SHAPED}])[^ {_SHAPED}]|[^ {_SHAPED}](?=[{_SHAPED}])")
_LONGEST = 12  # characters; a longer ActualText stands for a word, or for a figure
_NARROWEST_SPACE = 0.16  # ems
_MOST_SPARE = 3  # glyphs of one syllable


class Cluster(Box):
    __slots__ = ("base", "text")

    def __init__(self, text: str, glyphs: list[tuple[Box, float]]) -> None:
        self.text = text
        self._surround([box for box, _ in glyphs])
        self.base = max(glyphs, key=lambda glyph: glyph[0].width * glyph[0].height)[1]


def find_clusters(objects: Objects) -> dict[int, Cluster]:
    """Return each cluster, by the address of each text object that is part of it."""
    spans: dict[int, tuple[str, dict[int, tuple[Box, float]]]] = {}
    for number, address in enumerate(objects.addresses):
        item = calls.typed(address)
        for index in range(raw.FPDFPageObj_CountMarks(item) if objects.modes[number] >= 0 else 0):
            mark = raw.FPDFPageObj_GetMark(item, index)
            if text := _actual_text(mark):
                glyphs = spans.setdefault(calls.address(mark), (text, {}))[1]
                glyphs[address] = _place_of(objects, number)
    found: dict[int, Cluster] = {}
    for text, glyphs in spans.values():
        found |= dict.fromkeys(glyphs, Cluster(text, [*glyphs.values()]))
    return found


def _place_of(objects: Objects, number: int) -> tuple[Box, float]:
    """Return the box of a text's ink, and the y of its baseline."""
    (sides,) = zip(*calls.all_bounds([objects.items[number]]), strict=True)
    left, bottom, right, top = objects.outer(number).on_rect(*sides)
    return Box(left, -top, right, -bottom), -objects.matrix_of(number).f


def find_spurious(sheet: Sheet) -> Iterator[int]:
    """Yield the indices of repeats and spaces that PDFium added to a left-to-right script."""
    if not _SYLLABIC.search(sheet.alphabet) or not (clusters := find_clusters(sheet.objects)):
        return
    speakers: dict[Cluster, int] = {}
    edge, space = -math.inf, -1
    box = (ctypes.c_float * 4)()
    for index, unit in enumerate(sheet.units):
        if unit.isspace():
            is_added = unit == " " and calls.char_is_generated(sheet.handle, index)
            edge, space = (edge, index) if is_added else (-math.inf, -1)
            continue
        owner = calls.char_object(sheet.handle, index)
        cluster = clusters.get(owner)
        if cluster and speakers.setdefault(cluster, owner) != owner:
            yield index
            continue
        calls.char_box(sheet.handle, index, box)
        left, right = (cluster.left, cluster.right) if cluster else (box[0], box[2])
        is_in_doubt = space >= 0 and _SYLLABIC.match(unit)
        if is_in_doubt and left - edge < _NARROWEST_SPACE * calls.drawn_size(sheet.handle, index):
            yield space
        edge, space = right, -1


def find_spare_glyphs(sheet: Sheet) -> Iterator[int]:
    """Find the unmapped glyphs whose whole syllable is given by a neighbouring glyph."""
    units, handle = sheet.units, sheet.handle
    for found in _BESIDE_SHAPED.finditer(units) if _IS_SHAPED.search(sheet.alphabet) else ():
        index = found.start()
        if calls.char_is_generated(handle, index):
            continue
        for step in (-1, 1):
            if not _is_a_syllable(sheet, index + step, index + 2 * step):
                continue
            # In right-to-left text PDFium forgets what was unmapped, but marks sit on no sign.
            is_marked = VOWEL_MARK.match(units[index + step]) and units[index] < "\u0100"
            if is_marked and _are_one(sheet, index, index + step):
                yield index
            spare, font = index, _font_at(sheet, index + step)
            while calls.char_is_unmapped(handle, spare) > 0 and _font_at(sheet, spare) == font:
                yield spare
                spare -= step
                if abs(spare - index) == _MOST_SPARE:
                    break


def _is_a_syllable(sheet: Sheet, one: int, other: int) -> bool:
    """Return whether two characters come from one glyph, and at least one of them is a mark."""
    pair = sheet.units[max(min(one, other), 0) : max(one, other) + 1]
    has_mark = any(unicodedata.category(unit).startswith("M") for unit in pair)
    return has_mark and len(_IS_SHAPED.findall(pair)) == 2 and _are_one(sheet, one, other)


def _are_one(sheet: Sheet, one: int, other: int) -> bool:
    return math.dist(calls.origin(sheet.handle, one), calls.origin(sheet.handle, other)) < 0.01


def _font_at(sheet: Sheet, index: int) -> int:
    return calls.font_of(calls.char_object(sheet.handle, index))


def _actual_text(mark: Any) -> str:
    buffer, length = (ctypes.c_ubyte * (2 * _LONGEST + 2))(), ctypes.c_ulong()
    is_found = raw.FPDFPageObjMark_GetParamBlobValue(
        mark, b"ActualText\0", buffer, len(buffer), length
    )
    data = bytes(buffer)[: length.value] if is_found and length.value <= len(buffer) else b""
    if not data.startswith(b"\xfe\xff"):
        return ""  # one byte to a character, so none of these scripts
    return codecs.utf_16_be_decode(data[2:], "replace")[0]
