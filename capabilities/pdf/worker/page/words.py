"""Splits a page's text into words, each with its box and style.

A call into PDFium is the main cost, so a word's box normally comes from only its first and last
character. Where that box is implausible, or the script is right-to-left, each letter is placed.
"""

import bisect
import collections
import ctypes
import functools
import itertools
import re
import struct
import unicodedata
from collections.abc import Iterator, Sequence

from ...characters import CJK, IS_CJK
from ...notation import SUPERSCRIPTS
from ..bindings import calls
from ..bindings.calls import char_box, char_object, char_origin
from ..bindings.reading import LINE
from ..glyphs.clusters import VOWEL_MARK, Cluster, find_clusters
from ..glyphs.slanted import SlantedWord
from ..glyphs.stacked import Fraction
from ..layout.bidi import IS_RIGHT_TO_LEFT, as_seen
from ..layout.model import Style, Word, level_groups
from .sheet import UNREAD, Sheet

_WORD = re.compile(r"(?:[.·…] ){4,}[.·…]|[^\s\x02\ufffe]+[\x02\ufffe]?|[\x02\ufffe]")
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁽"
# A line with none of these has no hyphen to restore, no raised mark and no wide glyph.
_NEEDS_CARE = re.compile(f"[\x02\ufffe{_RAISED}{CJK}]")
_BODY = re.compile(rf"[^\W{_RAISED}]")
_BOLD = re.compile(rb"bold|black|heavy|demi|-medi\b|cmbx|sfbx|cmb\d", re.IGNORECASE)
_MONO = re.compile(rb"mono(?!type)|courier|consol|menlo|typewriter|tt\d\d?$|nimbusmon", re.I)
_PICTURE = re.compile(rb"(^|\+)(lcirclew?|linew?)10$", re.IGNORECASE)  # TeX's corners and arrows
_ASCENT, _DESCENT = 0.8, 0.2
_WIDEST_LETTERS = 0.7  # on average, in ems; a wider word may have a gap in it
_SPACE = 0.17
_BEARING = 0.02  # the white on each side of a glyph's ink
_FORCE_BOLD = 1 << 18  # among a font descriptor's flags

# PDFium writes a word's origin and its last character's box here, and one call unpacks both.
_PLACE = ctypes.create_string_buffer(32)
_X_AT, _Y_AT, _BOX_AT = (ctypes.byref(_PLACE, offset) for offset in (0, 8, 16))
_unpack_place = struct.Struct("2d4f").unpack


class Words:
    def __init__(
        self,
        sheet: Sheet,
        units: str,
        longer: dict[int, str],
        fractions: Sequence[Fraction] = (),
        *,
        is_tagged: bool = False,
    ) -> None:
        """`units` are the sheet's, after edits. `longer` has the edits of several characters."""
        self._sheet, self._handle, self._units = sheet, sheet.handle, units
        self._longer = longer
        self._fractions = {fraction.indices.start: fraction for fraction in fractions}
        self._starts = sorted(index for index, text in longer.items() if text[0] == " ")
        self._is_tagged = is_tagged
        self._has_cjk = IS_CJK.search(sheet.alphabet)
        self._has_right_to_left = IS_RIGHT_TO_LEFT.search(sheet.alphabet)
        self._spoken: set[Cluster] = set()
        self._styles: dict[int, Style] = {}
        self._styles_by_look: dict[tuple[object, ...], Style] = {}
        self._fonts: dict[int, tuple[bool, bool, float]] = {}

    def all(self) -> list[Word]:
        words: list[Word] = []
        for line in LINE.finditer(self._units):
            words += self.between(*line.span())
        fonts: dict[int, list[Word]] = collections.defaultdict(list)
        for word in words:
            fonts[word.style.font].append(word)
        for word in itertools.chain(*filter(_has_one_pitch, fonts.values())):
            word.style.is_mono = True
        pictures = {font for font in fonts if _PICTURE.search(calls.font_name(font))}
        if pictures:
            words = [w for w in words if w.style.font not in pictures or re.search(r"\w", w.text)]
        return words

    def between(self, start: int, end: int) -> list[Word]:
        if self._has_right_to_left and IS_RIGHT_TO_LEFT.search(self._units, start, end):
            return list(self._by_letter(start, end))
        if self._starts and (inner := self._starts_within(start, end)):
            return self._parted([start, *inner, end])
        words = []
        # This loop runs for every word of a page, so it calls PDFium without the helpers below.
        handle, styles, units = self._handle, self._styles, self._units
        is_edited = bool(self._longer) and not self._longer.keys().isdisjoint(range(start, end))
        is_plain = not (is_edited or self._fractions or _NEEDS_CARE.search(units, start, end))
        pitch, after = _WIDEST_LETTERS, start
        for text in _split(units[start:end]):
            first = units.index(text, after)
            after = first + len(text)
            owner = char_object(handle, first)
            style = styles.get(owner) or self._new_style(first, owner)
            if not is_plain or style.turn != 0:
                text = self._spelled(first, after) if is_edited else text
                text = _with_hyphen(text) if after == end else text
                if word := self._unusual(text, first, after, style):
                    words.append(word)
                    continue
                pitch = 1.1 if self._has_cjk and IS_CJK.search(text) else _WIDEST_LETTERS
            char_origin(handle, first, _X_AT, _Y_AT)
            char_box(handle, after - 1, _BOX_AT)
            left, y, _, top, right, bottom = _unpack_place(_PLACE)  # y grows upwards in these
            size = style.size
            if (
                0.0 < right - left <= pitch * size * (after - first)
                and top + size > y > bottom - size
            ) or after - first == 1:
                box = (
                    left,
                    -y - _ASCENT * size,
                    right if right > left else left,
                    _DESCENT * size - y,
                )
                words.append(Word(text, box, style, first))
            elif abs(right - left - size) < size / 2 and _fills(text, (y - top) / size):
                words.append(Word(text, self._around(first, after - 1), style.but(turn=3), first))
            else:
                words += self._by_letter(first, after)
        return words

    def _unusual(self, text: str, first: int, after: int, style: Style) -> Word | None:
        """Return the word if it is turned, holds a fraction, or begins with a raised mark."""
        if style.turn != 0:
            return Word(text, self._around(first, after - 1), style, first)
        if self._fractions and (starts := self._fractions.keys() & range(first, after)):
            return self._with_fraction(text, first, after, self._fractions[min(starts)])
        if text[0] in _RAISED and (body := _BODY.search(self._units, first, after)):
            return self._with_lead(text, first, body.start(), after)
        return None

    def _starts_within(self, start: int, end: int) -> list[int]:
        starts = self._starts
        return starts[bisect.bisect(starts, start) : bisect.bisect_left(starts, end)]

    def _parted(self, cuts: list[int]) -> list[Word]:
        """Return the words between the cuts, kept apart so that the layout won't rejoin them."""
        words: list[Word] = []
        for span in itertools.pairwise(cuts):
            more = self.between(*span)
            if words and more and abs(words[-1].right - more[0].left) < _SPACE * more[0].size:
                words[-1].right = max(more[0].left - _SPACE * more[0].size, words[-1].left)
            words += more
        return words

    def slanted(self, word: SlantedWord) -> Word:
        text = "".join(
            self._spelled(index, index + 1).translate(SUPERSCRIPTS if index in word.raised else {})
            for index in word.indices
        )
        style = self._style(word.indices[0]).but(turn=word.turn, angle=word.angle)
        return Word(_with_hyphen(text), word.box, style, min(word.indices))

    def _spelled(self, start: int, end: int) -> str:
        if self._longer.keys().isdisjoint(span := range(start, end)):
            return self._units[start:end]
        return "".join(self._longer.get(index, self._units[index]) for index in span).lstrip(" ")

    def _with_lead(self, text: str, first: int, body: int, after: int) -> Word:
        """Make a word that starts with a raised mark, at the size and baseline of its body."""
        style, base = self._style(body), self._baseline(body)
        left, _, right, _ = self._around(first, after - 1)
        box = (left, base - _ASCENT * style.size, right, base + _DESCENT * style.size)
        return Word(text, box, style, first)

    def _with_fraction(self, text: str, first: int, after: int, fraction: Fraction) -> Word:
        """Make a word that holds a fraction, at the size and baseline of its line."""
        style, base = self._style(first).but(size=round(fraction.size, 1) or 1), -fraction.base
        left, _, right, _ = self._around(first, after - 1)
        left, right = min(left, fraction.bar[0]), max(right, fraction.bar[2])
        box = (left, base - _ASCENT * style.size, right, base + _DESCENT * style.size)
        return Word(text, box, style, first)

    def box_of(self, index: int) -> tuple[float, float, float, float]:
        left, bottom, right, top = calls.loose_box(self._handle, index)
        return left, -top, right, -bottom

    def _baseline(self, index: int) -> float:
        return -calls.origin(self._handle, index)[1]

    def _around(self, first: int, last: int) -> tuple[float, float, float, float]:
        a, b = self.box_of(first), self.box_of(last)
        return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])

    def _by_letter(self, start: int, end: int) -> Iterator[Word]:
        letters: list[Word] = []
        clusters = self._clusters
        for index in range(start, end):
            unit, last = _with_hyphen(self._units[index]), letters[-1] if letters else None
            is_blank = unit.isspace() or unit == "\0"
            if unit == UNREAD or (is_blank and calls.char_is_generated(self._handle, index)):
                continue  # PDFium added this space, so its box means nothing
            if cluster := clusters and clusters.get(calls.char_object(self._handle, index)):
                if cluster not in self._spoken:
                    self._spoken.add(cluster)
                    letters.append(self._as_letter(cluster, index))
                continue
            left, _, right, _ = place = self.box_of(index)
            if unit.isspace() and left == right:
                continue  # a space with no width was added between two glyphs
            if last and last.order == index - len(last.text) and place == self.box_of(index - 1):
                last.text += unit  # one glyph, such as a ligature
                continue
            style, base = self._style(index), self._baseline(index)
            box = (left, base - _ASCENT * style.size, right, base + _DESCENT * style.size)
            letters.append(
                Word(self._longer.get(index, unit).lstrip(" ") or unit, box, style, index)
            )
        marks = [letter for letter in letters if _is_mark(letter.text)]
        if len(marks) < len(letters):
            letters = [letter for letter in letters if not _is_mark(letter.text)]
            for mark in marks:
                _attach(mark, min(letters, key=lambda letter: _distance(letter, mark)))
        for row in level_groups(letters):
            yield from _into_words(sorted(row, key=lambda w: (w.x, -len(w.text))))

    @functools.cached_property
    def _clusters(self) -> dict[int, Cluster]:
        return find_clusters(self._sheet.objects) if VOWEL_MARK.search(self._units) else {}

    def _as_letter(self, cluster: Cluster, index: int) -> Word:
        style, base = self._style(index), cluster.base
        bearing = _BEARING * style.size
        top, bottom = base - _ASCENT * style.size, base + _DESCENT * style.size
        box = (cluster.left - bearing, top, cluster.right + bearing, bottom)
        return Word(as_seen(cluster.text), box, style, index)

    def _style(self, index: int) -> Style:
        owner = calls.char_object(self._handle, index)
        return self._styles.get(owner) or self._new_style(index, owner)

    def _new_style(self, index: int, owner: int) -> Style:
        """Return the style of a text object. Objects that are set alike share one."""
        handle, font = self._handle, calls.font_of(owner)
        mark = calls.object_mark(calls.pointer(owner)) if self._is_tagged and owner else -1
        look = font, mark, calls.char_size(handle, index), calls.linear_part(handle, index)
        if not (style := self._styles_by_look.get(look)):
            style = self._styles_by_look[look] = self._measure_style(index, font, mark)
        self._styles[owner] = style
        return style

    def _measure_style(self, index: int, font: int, mark: int) -> Style:
        size, turn = calls.drawn_size(self._handle, index), self._sheet.turn_of(index)
        if font not in self._fonts:
            left, top, right, bottom = self.box_of(index)
            height = right - left if turn in (1, 3) else bottom - top
            # A Type 3 font may be drawn to any scale.
            scale = 1 if not size or not height or 0.1 < height / size < 4 else height / size
            self._fonts[font] = (
                *_describe(calls.font_name(font), calls.font_flags(calls.pointer(font))),
                scale,
            )
        is_bold, is_mono, scale = self._fonts[font]
        size = round(size * scale, 1) if 0.5 < size * scale < 1e4 else 1.0
        angle = 90.0 * turn if turn is not None else self._sheet.angle_of(index)
        return Style(size, is_bold, is_mono, turn, font, mark, angle)


def _split(line: str) -> list[str]:
    """Return a line's words. A row of spaced dots is one word, and a hyphen's mark ends a word."""
    has_dots = ". ." in line or "·" in line or "…" in line
    has_mark = "\x02" in line or "\ufffe" in line
    return _WORD.findall(line) if has_dots or has_mark else line.split()  # `split` is far faster


@functools.lru_cache(maxsize=256)
def _describe(name: bytes, flags: int) -> tuple[bool, bool]:
    """Return whether a font says that it is bold, and whether it says that it is monospaced."""
    return bool(_BOLD.search(name) or max(flags, 0) & _FORCE_BOLD), bool(_MONO.search(name))


def _has_one_pitch(words: list[Word]) -> bool:
    """Return whether the words are monospaced, by their widths. Most fonts don't say so."""
    if len(words) < 3 or words[0].style.is_mono:
        return False
    sample = [word for word in words[:40] if word.text.isascii() and word.style.turn == 0]
    pitches = sorted([(word.right - word.left) / word.size / len(word.text) for word in sample])
    pitches = pitches[len(pitches) // 8 : len(pitches) - len(pitches) // 8]
    if not (len(pitches) >= 3 and pitches[-1] - pitches[0] < 0.012):
        return False
    letters = set("".join(word.text for word in sample))
    return bool(letters & set("ilft") and letters & set("acemnouw"))


def _fills(text: str, ems: float) -> bool:
    """Return whether the text, written vertically, would be about `ems` long."""
    count = len(text) - text.count("\0")
    return count > 2 and count - 2.5 < ems < 1.25 * count - 1.5


def _with_hyphen(text: str) -> str:
    return text[:-1] + "-" if text[-1] in "\x02\ufffe" else text


def _is_mark(text: str) -> bool:
    return all(unicodedata.category(letter) == "Mn" for letter in text)


def _distance(letter: Word, mark: Word) -> float:
    return abs(letter.x - mark.x) + abs(letter.y - mark.y) + 99 * letter.text.isspace()


def _attach(mark: Word, letter: Word) -> None:
    is_seen_reversed = IS_RIGHT_TO_LEFT.search(letter.text)
    letter.text = mark.text + letter.text if is_seen_reversed else letter.text + mark.text


def _into_words(letters: list[Word]) -> Iterator[Word]:
    word = None
    for letter in letters:
        if word and (letter.text.isspace() or letter.left - word.right > _SPACE * letter.size):
            yield word
            word = None
        # PDFium gives lam and alef of one glyph in either order. They are seen alef first.
        text = re.sub("ل([اأإآ])$", r"\1ل", letter.text) if len(letter.text) == 2 else letter.text
        if word:
            word.text += text
            word.right, word.order = max(word.right, letter.right), min(word.order, letter.order)
        elif not letter.text.isspace():
            word, letter.text = letter, text
    if word:
        yield word
