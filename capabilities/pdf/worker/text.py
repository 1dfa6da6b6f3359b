"""A page's text. PDFium's own is used as it is, except on the pages and lines that need more."""

import functools
import itertools
import math
import re
import unicodedata
from typing import Any

from ..characters import CJK, IS_CJK, cleaned, is_clean
from . import calls, forms
from .clusters import find_spurious
from .copies import find_copies
from .layout import bidi
from .layout.model import Box, Line, Style, Word, into_lines, is_level
from .reading import LINE
from .seams import close_gaps, find_seams
from .sheet import UNREAD, Sheet
from .slanted import find_slanted
from .spacing import find_letter_gaps
from .unmapped import find_unmapped
from .words import Words

_HYPHEN_MARK = re.compile("[\x02\ufffe]")
_BREAK = re.compile("[\r\x02\ufffe]")
_HYPHEN_LIKE = re.compile("[\x02\ufffe\xad]")
# Where Apple's and Microsoft's fonts keep fi and fl. Away from letters, these are icons.
_PRIVATE_GLYPH = re.compile("[\uf001\uf002]")
_PRIVATE_LIGATURE = re.compile(f"{_PRIVATE_GLYPH.pattern}(?:(?=[a-z])|(?<=[a-z].))")
_BREAK_IN_CJK = re.compile(f"(?<=[{CJK}])(?: |\r\n)(?=[{CJK}])")
_ACCENTS = dict(
    zip(
        "´`¨ˆ˜ˇ˘˚˝˙¯¸˛",
        "\u0301\u0300\u0308\u0302\u0303\u030c\u0306\u030a\u030b\u0307\u0304\u0327\u0328",
        strict=True,
    )
)
_ACCENT = re.compile(f"[{''.join(_ACCENTS)}]")
_LONE_LETTERS = re.compile(r"\r\n\S(?:\r\n\S){2,}")
_LABELS = re.compile(r"[\dA-Z]{2,}")
_LONGEST_CHART = 1500  # characters; PDFium never takes a page of prose for vertical
_LEFT_OUT = "\x00"
_FIELD_SIZE = 10.0
_MOST_ROWS = 10


class PageText:
    def __init__(self, sheet: Sheet, form: Any) -> None:
        self._sheet = sheet
        self._edits: dict[int, str] = {}
        unmapped = find_unmapped(sheet)
        self.needs_ocr = unmapped.needs_ocr
        for index in unmapped.indices:  # where only a symbol is lost, its place is shown
            is_shown = not self.needs_ocr and index - 1 not in unmapped.indices
            self._edits[index] = "\ufffd" if is_shown else _LEFT_OUT
        self._edits |= unmapped.recovered
        for kind, mend in (
            (_HYPHEN_LIKE, self._sort_out_hyphens),
            (_PRIVATE_GLYPH, self._part_ligatures),
            (_ACCENT, self._join_accents),
            (IS_CJK, self._join_ideographs),
        ):
            if kind.search(sheet.alphabet):
                mend()
        for find in (find_spurious, find_copies, find_letter_gaps):
            self._edits |= dict.fromkeys(find(sheet), _LEFT_OUT)
        self._join_lone_letters()
        self._edits |= close_gaps(sheet, sheet.withheld.indices())
        if sheet.others:
            self._leave_out_other_turns()
        self._leaves_gaps = bool(self._edits)
        self._edits = find_seams(sheet) | self._edits
        self._longer = {index: text for index, text in self._edits.items() if len(text) > 1}
        self.units = _edited(sheet.units, {i: t[-1:] or _LEFT_OUT for i, t in self._edits.items()})
        self._slanted = find_slanted(sheet, self.units)
        alphabet = sheet.alphabet + "".join(self._edits.values())
        self._is_clean = is_clean(_BREAK.sub("", alphabet))
        self._has_right_to_left = bool(
            bidi.IS_RIGHT_TO_LEFT.search(alphabet) and bidi.IS_RIGHT_TO_LEFT.search(self.units)
        )
        self.leans_right = self._has_right_to_left and bidi.lean(self.units) > 0
        self._typed = self._typed_lines(form) if sheet.is_main else []

    def plain(self) -> str:
        is_in_order = not (self._typed or self._has_right_to_left or self._sheet.withheld.patches)
        if is_in_order and not self._has_stacked_labels():
            return self._in_pdfium_order()
        finder = self._finder(is_tagged=False)
        lines: list[Line] = []
        for found in LINE.finditer(self._level_units):
            words = _visible(finder.between(*found.span()))
            is_turned = any(word.style.turn != 0 for word in words)
            for line in [Line(words)] if is_turned else into_lines(words):
                if lines and _continues(lines[-1], line):
                    line = _together(lines.pop(), line)
                lines.append(line)
        for patch in list(filter(self._is_a_patch, lines)):
            if patch in lines and any(is_level(o, patch) for o in lines if o is not patch):
                lines.remove(patch)
                _insert([patch], lines)
        for rows in self._typed:
            _insert(rows, lines)
        texts = [line.text(self.leans_right).strip() for line in lines]
        return "\n".join(texts + self._slanted_lines())

    def _in_pdfium_order(self) -> str:
        edits = self._edits | self._without_slanted()
        text = _edited(
            self._sheet.units, {i: t.strip(_LEFT_OUT + UNREAD) for i, t in edits.items()}
        )
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        text = text.replace("\x02", "-\n").replace("\ufffe", "-\n")
        text = text if self._is_clean else cleaned(text)
        if not self._leaves_gaps and not self._slanted:
            return text
        lines = [*map(str.strip if self._slanted else str.rstrip, text.split("\n"))]
        return "\n".join(filter(None, lines + self._slanted_lines())).strip()

    def _without_slanted(self) -> dict[int, str]:
        indices = {index for line in self._slanted for word in line for index in word.indices}
        return close_gaps(self._sheet, indices)

    @functools.cached_property
    def _level_units(self) -> str:
        return _edited(self.units, {i: t[-1] for i, t in self._without_slanted().items()})

    @functools.cached_property
    def _places(self) -> Words:
        return Words(self._sheet, self._sheet.units, {})

    def _finder(self, *, is_tagged: bool) -> Words:
        return Words(self._sheet, self._level_units, self._longer, is_tagged=is_tagged)

    def _slanted_words(self, *, is_tagged: bool) -> list[list[Word]]:
        if not self._slanted:
            return []
        finder = Words(self._sheet, self.units, self._longer, is_tagged=is_tagged)
        return [_visible(list(map(finder.slanted, line))) for line in self._slanted]

    def _slanted_lines(self) -> list[str]:
        lines = filter(None, self._slanted_words(is_tagged=False))
        seen = (" ".join(word.text for word in line) for line in lines)
        return [cleaned(bidi.as_read(line, self.leans_right)) for line in seen]

    def _is_a_patch(self, line: Line) -> bool:
        patches = self._sheet.withheld.patches
        return bool(patches) and all(self._sheet.owner(int(w.order)) in patches for w in line.words)

    def words(self, *, is_tagged: bool) -> list[Word]:
        words = self._finder(is_tagged=is_tagged).all()
        words = words if self._is_clean and not self._edits else _visible(words)
        words += itertools.chain(*self._slanted_words(is_tagged=is_tagged))
        for typed in itertools.chain(*self._typed):
            for word in typed.words:
                before = (w for w in words if w.top < word.y and w.left < word.right)
                word.order = max(before, key=lambda w: (w.top, w.left), default=word).order + 0.5
            words += typed.words
        return sorted(words, key=lambda word: word.order) if self._typed else words

    def _has_stacked_labels(self) -> bool:
        """Whether PDFium took a chart for vertical writing, and made a word of its ticks."""
        sheet = self._sheet
        if len(self.units) > _LONGEST_CHART and not sheet.others:
            return False
        for word in _LABELS.finditer(self.units):
            first, last = word.start(), word.end() - 1
            if calls.char_object(sheet.handle, first) != calls.char_object(sheet.handle, last):
                rise = calls.origin(sheet.handle, last)[1] - calls.origin(sheet.handle, first)[1]
                if abs(rise) > 1.2 * calls.drawn_size(sheet.handle, first):
                    return sheet.turn_of(first) == 0
        return False

    def _leave_out_other_turns(self) -> None:
        sheet, is_kept = self._sheet, False
        for index, unit in enumerate(sheet.units):
            if not unit.isspace():
                is_kept = sheet.is_read_now(sheet.turn_of(index))
            if not is_kept and unit not in "\r\n":
                self._edits[index] = "\n" if _HYPHEN_MARK.match(unit) else _LEFT_OUT

    def _sort_out_hyphens(self) -> None:
        """Tell PDFium's mark for a line-end hyphen from a font's own characters like it."""
        for found in _HYPHEN_LIKE.finditer(self._sheet.units):
            if (index := found.start()) in self._edits:
                continue
            if found[0] == "\xad":
                if self._takes_room(index):
                    self._edits[index] = "-"
            elif not calls.char_is_hyphen(self._sheet.handle, index):
                self._edits[index] = _LEFT_OUT

    def _takes_room(self, index: int) -> bool:
        if self._sheet.units[index + 1 : index + 2] in "\r\n":
            return True
        box, following = (Box(*self._places.box_of(i)) for i in (index, index + 1))
        return math.dist((box.left, box.y), (following.left, following.y)) > box.width / 2 > 0

    def _part_ligatures(self) -> None:
        for found in _PRIVATE_LIGATURE.finditer(self._sheet.units):
            self._edits.setdefault(found.start(), "ﬁ" if found[0] == "\uf001" else "ﬂ")

    def _join_accents(self) -> None:
        """Make one character of an accent and its letter, which old TeX draws apart."""
        units = self._sheet.units
        for found in _ACCENT.finditer(units):
            accent = Box(*self._places.box_of(found.start()))
            for index in (found.start() + 1, found.start() - 1):
                letter = units[index : index + 1].replace("ı", "i")
                whole = unicodedata.normalize("NFC", letter + _ACCENTS[found[0]])
                if letter.isalpha() and len(whole) == 1:
                    left, _, right, _ = self._places.box_of(index)
                    if left < accent.x < right:
                        self._edits |= {found.start(): _LEFT_OUT, index: whole}
                        break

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
        """Whether `following` is set just under `index`. A full stop's box would mislead."""
        (x0, y0), (x1, y1) = (calls.origin(self._sheet.handle, i) for i in (index, following))
        size = calls.drawn_size(self._sheet.handle, index)
        return abs(x1 - x0) < size / 3 and 0 < y0 - y1 < 1.15 * size

    def _typed_lines(self, form: Any) -> list[list[Line]]:
        """The lines of text in each form field or typed note."""
        left, bottom, right, top = self._sheet.box
        page = Box(left, -top, right, -bottom)
        fields: list[list[Line]] = []
        for entry in forms.entries(form, self._sheet.page):
            left, bottom, right, top = self._sheet.matrix.on_rect(*entry.box)
            rows = [row for row in entry.shown.split("\n") if cleaned(row).strip()]
            if not rows or not page.holds(Box(left, -top, right, -bottom)):
                continue
            height = (top - bottom) / len(rows)
            size = max(min(_FIELD_SIZE, height), 1)
            step = height if len(rows) == 1 and height < 3 * size else min(height, 1.2 * size)
            skipped = self._rows_above_label(
                left, top, step, int((top - bottom) / step) - len(rows)
            )
            fields.append([])
            for number, row in enumerate(rows, skipped):
                middle, text = -top + step * (number + 0.5), " ".join(row.split())
                end = min(right, left + size * len(text) / 2)
                box = (left, middle - size / 2, end, middle + size / 2)
                fields[-1].append(Line([Word(bidi.as_seen(text), box, Style(size), 0)]))
        return fields

    def _rows_above_label(self, left: float, top: float, step: float, spare: int) -> int:
        """How many rows of a tall field to skip, so that its text starts beside its label."""
        for row in range(min(spare, _MOST_ROWS) + 1):
            middle = top - step * (row + 0.5)
            if self._sheet.has_text_in((self._sheet.box[0], middle - 1, left, middle + 1)):
                return row
        return 0


def _edited(units: str, edits: dict[int, str]) -> str:
    parts: list[str] = []
    start = 0
    for index in sorted(edits):
        parts += units[start:index], edits[index]
        start = index + 1
    return "".join(parts) + units[start:]


def _visible(words: list[Word]) -> list[Word]:
    return [word for word in words if word.text.isalnum() or cleaned(word.text).strip()]


def _continues(before: Line, line: Line) -> bool:
    """Whether two lines are one, which PDFium broke where the text's direction changes."""
    gap = max(line.left - before.right, before.left - line.right)
    is_vertical = any(one.height > 2 * one.size for one in (before, line))
    return is_level(before, line) and gap < line.size and not is_vertical


def _together(one: Line, other: Line) -> Line:
    return Line(sorted(one.words + other.words, key=lambda word: word.left))


def _insert(rows: list[Line], lines: list[Line]) -> None:
    """Put a field's rows among the lines: into one beside it, or after the nearest above."""
    first = rows[0]

    def gap(line: Line) -> float:
        return max(first.left - line.right, line.left - first.right, 0)

    for row in rows:
        if beside := [line for line in lines if is_level(line, row)]:
            at = lines.index(nearest := min(beside, key=gap))
            lines[at : at + 1] = [_together(nearest, first), *rows[1:]]
            return
    above = [line for line in lines if line.y < first.y]
    nearest_above = min(above, key=lambda line: first.y - line.y + gap(line), default=None)
    at = lines.index(nearest_above) + 1 if nearest_above else 0
    lines[at:at] = rows
