"""A page's text, which is PDFium's own except where a known fault has to be mended.

Each finder in `glyphs/` returns edits: what to write in place of the character at an index. They
are collected here, and then applied to both the plain text and the words.
"""

import functools
import itertools
import math
import re
from typing import Any

from ...characters import CJK, IS_CJK, cleaned, is_clean
from ..bindings import calls
from ..bindings.reading import LINE
from ..glyphs.accents import join_accents
from ..glyphs.clusters import find_spurious
from ..glyphs.copies import find_copies
from ..glyphs.drop_caps import find_drop_caps
from ..glyphs.gaps import close_gaps
from ..glyphs.garbled import is_garbled, may_be_garbled
from ..glyphs.seams import find_seams, find_steps, may_overlap
from ..glyphs.slanted import SlantedLine, find_slanted
from ..glyphs.spacing import find_letter_gaps
from ..glyphs.stacked import Fraction, find_fractions, written_level
from ..glyphs.symbols import find_symbols
from ..glyphs.unmapped import find_unmapped
from ..interactive.overlays import Overlays
from ..layout import bidi
from ..layout.model import Box, Line, Word, into_lines, is_level, merged, without
from .sheet import UNREAD, Sheet
from .words import Words

_HYPHEN_MARK = re.compile("[\x02\ufffe]")
_BREAK = re.compile("[\r\x02\ufffe]")
_SOFT_HYPHEN = re.compile("\xad")
# Where Apple's and Microsoft's fonts keep fi and fl. Away from letters, these are icons.
_PRIVATE_GLYPH = re.compile("[\uf001\uf002]")
_PRIVATE_LIGATURE = re.compile(f"{_PRIVATE_GLYPH.pattern}(?:(?=[a-z])|(?<=[a-z].))")
_BREAK_IN_CJK = re.compile(f"(?<=[{CJK}])(?: |\r\n)(?=[{CJK}])")
_LONE_LETTERS = re.compile(r"\r\n\S(?:\r\n\S){2,}")
_LABELS = re.compile(r"[\dA-Z]{2,}")
_LONGEST_CHART = 1500  # characters; PDFium never takes a page of prose for vertical
_LEFT_OUT = "\x00"


class PageText:
    def __init__(self, sheet: Sheet, form: Any) -> None:
        self._sheet = sheet
        self._overlays = Overlays(sheet, form)
        self._typed = self._overlays.typed
        self._edits = find_symbols(sheet)
        unmapped = find_unmapped(sheet)
        self.needs_ocr = unmapped.needs_ocr
        for index in unmapped.indices:  # where only a symbol is lost, its place is shown
            is_shown = not self.needs_ocr and index - 1 not in unmapped.indices
            self._edits[index] = "\ufffd" if is_shown else _LEFT_OUT
        self._edits |= unmapped.recovered | join_accents(sheet)
        if not sheet.is_ordinary:
            self._mend_rarer_characters()
        steps = find_steps(sheet.objects)
        if may_overlap(sheet.objects, steps):
            self._edits |= dict.fromkeys(find_copies(sheet), _LEFT_OUT)
        self._edits |= dict.fromkeys(find_letter_gaps(sheet), _LEFT_OUT)
        self._join_lone_letters()
        self._edits |= find_drop_caps(sheet)
        if unread := sheet.withheld.indices().union(self._overlays.ticks):
            self._edits |= close_gaps(sheet, unread)
        if sheet.others:
            self._leave_out_other_turns()
        self._leaves_gaps = bool(self._edits)
        self.fractions = [one for one in find_fractions(sheet) if self._is_written(one)]
        self._edits = find_seams(sheet, steps, self.fractions) | self._edits
        for fraction in self.fractions:
            self._edits |= written_level(sheet, fraction, self._edits)
        self._slanted = [] if sheet.objects.is_upright else find_slanted(sheet, self.units)
        alphabet = "" if sheet.is_ordinary else _BREAK.sub("", sheet.alphabet)
        self._is_clean = is_clean(alphabet + "".join(self._edits.values()).replace(UNREAD, ""))
        self._has_right_to_left = bool(
            sheet.has_right_to_left and bidi.IS_RIGHT_TO_LEFT.search(self.units)
        )
        self.leans_right = self._has_right_to_left and bidi.lean(self.units) > 0
        if not sheet.is_ordinary and may_be_garbled(sheet.alphabet):
            self.needs_ocr |= is_garbled(self.units)

    def _is_written(self, fraction: Fraction) -> bool:
        edits = map(self._edits.get, fraction.over + fraction.under)
        return {_LEFT_OUT, UNREAD}.isdisjoint(edits)

    @functools.cached_property
    def units(self) -> str:
        """The sheet's units with each edit cut to one unit, so that indices stay valid."""
        if not self._edits:
            return self._sheet.units
        return _edited(self._sheet.units, {i: t[-1:] or _LEFT_OUT for i, t in self._edits.items()})

    @functools.cached_property
    def _longer(self) -> dict[int, str]:
        return {index: text for index, text in self._edits.items() if len(text) > 1}

    def plain(self) -> str:
        overlays, text = self._overlays, self._in_lines()
        if not overlays.stamps and not overlays.notice:
            return text
        stamps = (line.text(self.leans_right) for line in overlays.stamps)
        return "\n".join(filter(None, (text, *stamps, cleaned(overlays.notice))))

    def _in_lines(self) -> str:
        is_in_order = not (self._typed or self._has_right_to_left or self._sheet.withheld.patches)
        if is_in_order and not self._has_stacked_labels():
            return self._in_pdfium_order()
        finder = self._finder(is_tagged=False)
        lines: list[Line] = []
        asides: dict[Word | None, list[str]] = {}  # slanted lines, by a word of the line before
        slanted = sorted(self._slanted_lines(self._slanted), reverse=True)
        for found in LINE.finditer(self._level_units):
            words = _visible(finder.between(*found.span()))
            is_turned = any(word.style.turn != 0 for word in words)
            for line in [Line(words)] if is_turned else into_lines(words):
                if lines and _continues(lines[-1], line):
                    line = merged(lines.pop(), line)
                lines.append(line)
            while slanted and slanted[-1][0] < found.end():
                asides.setdefault(lines[-1].words[0] if lines else None, []).append(
                    slanted.pop()[1]
                )
        for patch in list(filter(self._is_a_patch, lines)):
            if patch in lines and any(is_level(o, patch) for o in lines if o is not patch):
                lines.remove(patch)
                _insert([patch], lines)
        for rows in self._typed:
            _insert(rows, lines)
        texts = asides.get(None, [])
        for line in lines:
            texts.append(line.text(self.leans_right).strip())
            texts += (
                (text for word in line.words for text in asides.get(word, ())) if asides else ()
            )
        return "\n".join(texts)

    def _in_pdfium_order(self) -> str:
        apart = [line for line in self._slanted if not line.is_intact]
        edits = self._edits | self._without(apart) if apart else self._edits
        edits = {index: text.strip(_LEFT_OUT + UNREAD) for index, text in edits.items()}
        units = self._sheet.units + "\r" * bool(apart)
        for start, line in self._slanted_lines(apart):  # each after the line in which it starts
            end = units.index("\r", start)
            edits[end] = f"{edits.get(end, '')}\n{line}\n"
        text = _edited(units, edits)
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        text = text.replace("\x02", "-\n").replace("\ufffe", "-\n")
        text = text if self._is_clean else cleaned(text)
        if not self._leaves_gaps and not apart:
            return text
        return "\n".join(filter(None, map(str.rstrip, text.split("\n")))).strip()

    def _without(self, lines: list[SlantedLine]) -> dict[int, str]:
        indices = {index for line in lines for word in line.words for index in word.indices}
        return close_gaps(self._sheet, indices)

    @functools.cached_property
    def _level_units(self) -> str:
        return _edited(self.units, {i: t[-1] for i, t in self._without(self._slanted).items()})

    @functools.cached_property
    def _places(self) -> Words:
        return Words(self._sheet, self._sheet.units, {})

    def _finder(self, *, is_tagged: bool) -> Words:
        units = self._level_units
        return Words(self._sheet, units, self._longer, self.fractions, is_tagged=is_tagged)

    def _slanted_words(self, lines: list[SlantedLine], *, is_tagged: bool) -> list[list[Word]]:
        if not lines:
            return []
        finder = Words(self._sheet, self.units, self._longer, is_tagged=is_tagged)
        return [_visible(list(map(finder.slanted, line.words))) for line in lines]

    def _slanted_lines(self, slanted: list[SlantedLine]) -> list[tuple[int, str]]:
        """Return the index at which each line starts, and its text."""
        found = []
        for words in filter(None, self._slanted_words(slanted, is_tagged=False)):
            text = bidi.as_read(" ".join(word.text for word in words), self.leans_right)
            found.append((int(min(word.order for word in words)), cleaned(text)))
        return found

    def _is_a_patch(self, line: Line) -> bool:
        patches = self._sheet.withheld.patches
        return bool(patches) and all(self._sheet.owner(int(w.order)) in patches for w in line.words)

    def words(self, *, is_tagged: bool) -> list[Word]:
        """Return the words for the layout: those that are shown, and any notice."""
        words = self.shown_words(is_tagged=is_tagged)
        return [*words, self._overlays.notice_below(words)] if self._overlays.notice else words

    def shown_words(self, *, is_tagged: bool = False) -> list[Word]:
        words = self._finder(is_tagged=is_tagged).all()
        words = words if self._is_clean and not self._edits else _visible(words)
        for typed in itertools.chain(*self._typed):
            for word in typed.words:
                before = (w for w in words if w.top < word.y and w.left < word.right)
                last = max(before, key=lambda w: (w.top, w.left), default=None)
                word.order = last.order + 0.5 if last else 0
            words = typed.words + words if typed.words[0].order == 0 else words + typed.words
        if self._typed:
            words.sort(key=lambda word: word.order)
        words += itertools.chain(*self._slanted_words(self._slanted, is_tagged=is_tagged))
        return words + [line.words[0] for line in self._overlays.stamps]

    def _has_stacked_labels(self) -> bool:
        """Return whether PDFium took a chart for vertical writing, and made a word of its ticks."""
        sheet = self._sheet
        if len(sheet.units) > _LONGEST_CHART and not sheet.others:
            return False
        for word in _LABELS.finditer(self.units):
            first, last = word.start(), word.end() - 1
            if calls.char_object(sheet.handle, first) != calls.char_object(sheet.handle, last):
                rise = calls.origin(sheet.handle, last)[1] - calls.origin(sheet.handle, first)[1]
                if abs(rise) > 1.2 * calls.drawn_size(sheet.handle, first):
                    return sheet.turn_of(first) == 0
        return False

    def _mend_rarer_characters(self) -> None:
        for kind, mend in (
            (_SOFT_HYPHEN, self._sort_out_hyphens),
            (_PRIVATE_GLYPH, self._part_ligatures),
            (IS_CJK, self._join_ideographs),
        ):
            if kind.search(self._sheet.alphabet):
                mend()
        self._edits |= dict.fromkeys(find_spurious(self._sheet), _LEFT_OUT)

    def _leave_out_other_turns(self) -> None:
        sheet, is_kept = self._sheet, False
        for index, unit in enumerate(sheet.units):
            if not unit.isspace():
                is_kept = sheet.is_read_now(sheet.turn_of(index))
            if not is_kept and unit not in "\r\n":
                self._edits[index] = "\n" if _HYPHEN_MARK.match(unit) else _LEFT_OUT

    def _sort_out_hyphens(self) -> None:
        """Write the soft hyphens that are drawn."""
        for found in _SOFT_HYPHEN.finditer(self._sheet.units):
            if (index := found.start()) not in self._edits and self._takes_room(index):
                self._edits[index] = "-"

    def _takes_room(self, index: int) -> bool:
        if self._sheet.units[index + 1 : index + 2] in "\r\n":
            return True
        box, following = (Box(*self._places.box_of(i)) for i in (index, index + 1))
        return math.dist((box.left, box.y), (following.left, following.y)) > box.width / 2 > 0

    def _part_ligatures(self) -> None:
        for found in _PRIVATE_LIGATURE.finditer(self._sheet.units):
            self._edits.setdefault(found.start(), "ﬁ" if found[0] == "\uf001" else "ﬂ")

    def _join_lone_letters(self) -> None:
        """Rejoin letters that each got a line because PDFium took them for vertical text."""
        for run in _LONE_LETTERS.finditer(self._sheet.units):
            for index in range(run.start() + 2, run.end() - 1, 3):
                a, b = (Box(*self._places.box_of(i)) for i in (index, index + 3))
                if is_level(a, b) and abs(b.left - a.right) < 0.1 * (a.bottom - a.top):
                    self._edits |= dict.fromkeys((index + 1, index + 2), _LEFT_OUT)

    def _join_ideographs(self) -> None:
        """Drop the spaces and line ends that PDFium adds to justified or vertical CJK."""
        for found in _BREAK_IN_CJK.finditer(self._sheet.units):
            if calls.char_is_generated(self._sheet.handle, found.start()):
                a, b = (Box(*self._places.box_of(i)) for i in (found.start() - 1, found.end()))
                is_next = is_level(a, b) and 0 <= b.x - a.x < 1.45 * a.width
                if is_next or self._is_below(found.start() - 1, found.end()):
                    self._edits |= dict.fromkeys(range(*found.span()), _LEFT_OUT)

    def _is_below(self, index: int, following: int) -> bool:
        """Return whether `following` is set just under `index`. A full stop's box would mislead."""
        (x0, y0), (x1, y1) = (calls.origin(self._sheet.handle, i) for i in (index, following))
        size = calls.drawn_size(self._sheet.handle, index)
        return abs(x1 - x0) < size / 3 and 0 < y0 - y1 < 1.15 * size


def _edited(units: str, edits: dict[int, str]) -> str:
    parts: list[str] = []
    start = 0
    for index in sorted(edits):
        parts += units[start:index], edits[index]
        start = index + 1
    return "".join(parts) + units[start:]


def _visible(words: list[Word]) -> list[Word]:
    suspects = [word for word in words if not (word.text.isprintable() and word.text.strip())]
    for word in suspects:
        word.text = word.text.replace(_LEFT_OUT, "")
    return without(words, [word for word in suspects if not cleaned(word.text).strip()])


def _continues(before: Line, line: Line) -> bool:
    """Return whether two lines are one, which PDFium broke where the text's direction changes."""
    gap = max(line.left - before.right, before.left - line.right)
    is_vertical = any(one.height > 2 * one.size for one in (before, line))
    return is_level(before, line) and gap < line.size and not is_vertical


def _insert(rows: list[Line], lines: list[Line]) -> None:
    """Put a field's rows among the lines: into one beside it, or after the nearest above."""
    first = rows[0]

    def gap(line: Line) -> float:
        return max(first.left - line.right, line.left - first.right, 0)

    for row in rows:
        if beside := [line for line in lines if is_level(line, row)]:
            at = lines.index(nearest := min(beside, key=gap))
            lines[at : at + 1] = [merged(nearest, first), *rows[1:]]
            return
    above = [line for line in lines if line.y < first.y]
    nearest_above = min(above, key=lambda line: first.y - line.y + gap(line), default=None)
    at = lines.index(nearest_above) + 1 if nearest_above else 0
    lines[at:at] = rows
