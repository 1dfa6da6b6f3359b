"""Superscripts and subscripts. Read as plain digits, they would change the number beside them."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ...notation import BRACKETED, HAS_FORMS, PLAIN, SUBSCRIPTS, SUPERSCRIPTS, ends_a_word
from ..bindings import calls
from ..page.sheet import Sheet
from ..visibility.suspects import INVISIBLE
from .gaps import TOUCHING, close_up, neighbour

_LONGEST = 24  # characters; more is a line of small print
_LONGEST_MARK = 4
# In ems of the text beside which the script stands.
_SMALLEST, _LARGEST = 0.35, 0.92
_RAISED, _RAISED_AT_FULL_SIZE, _LOWERED = (0.17, 0.75), (0.27, 0.6), (-0.5, -0.07)
_NEAR, _NEAR_A_NOTE = 0.45, 1.2


class _Run(NamedTuple):
    """Texts on one baseline, by their places in the page's `texts`."""

    first: int
    last: int
    rise: float


def find_scripts(sheet: Sheet, steps: list[int], stacked: set[int]) -> dict[int, str]:
    """Return what to write for each index.

    `steps` are the texts that the next one stands close to, and `stacked` those of fractions.
    """
    finder, done = _Finder(sheet, stacked), -1
    sizes, ys = sheet.objects.sizes, sheet.objects.matrices[5]
    for at in steps:
        rise, size = ys[at + 1] - ys[at], sizes[at]
        is_lifted = _RAISED_AT_FULL_SIZE[0] * size < rise < _RAISED_AT_FULL_SIZE[1] * size
        if at >= done and (size > sizes[at + 1] or is_lifted) and (after := finder.after(at)):
            done = after
        elif at > done and size < sizes[at + 1] and rise < 0:
            done = finder.before(at + 1) or done
    return finder.edits


class _Finder:
    def __init__(self, sheet: Sheet, stacked: set[int]) -> None:
        self._sheet, self._objects, self._stacked = sheet, sheet.objects, stacked
        self._lefts, _, self._rights, _ = sheet.objects.sides
        self._ys = sheet.objects.matrices[5]
        self.edits: dict[int, str] = {}

    def after(self, base: int) -> int:
        """Mark the scripts that follow `base`, and give the place of the text after them."""
        runs = list(self._runs_after(base))
        spans = list(map(self._indices, runs))
        if not runs or not all(spans):
            return 0
        before = neighbour(self._sheet.units, min(spans)[0], -1)
        lead = self._sheet.units[before] if before >= 0 else ""
        is_stacked = len({run.rise > 0 for run in runs}) > 1
        for count, (run, span) in enumerate(zip(runs, spans, strict=True)):
            is_nested = count > 0 and (run.rise > 0) == (runs[count - 1].rise > 0)
            self._write(run, span, lead, is_stacked=is_stacked, is_nested=is_nested)
        size = self._objects.sizes[base]
        self._close_up(before, min(spans)[0], size)
        for span in spans:
            after = neighbour(self._sheet.units, span[-1], 1)
            is_unmarked = not {span[-1], after} & self.edits.keys()
            is_parted = is_unmarked and any(after == other[0] for other in spans)
            self._close_up(span[-1], after, size, least=" " * is_parted)
        return runs[-1].last + 1

    def before(self, base: int) -> int:
        """Mark a raised run that leads `base`, as a footnote's number does."""
        size, first = self._objects.sizes[base], base - 1
        rise = self._rise(first, base, size)
        if not rise or rise < 0 or self._objects.sizes[first] > _LARGEST * size:
            return 0
        while first and self._ys[first - 1] == self._ys[first] and self._gap(first) < _NEAR * size:
            if base - first > _LONGEST_MARK:
                return 0
            first -= 1
        span = self._indices(run := _Run(first, base - 1, rise))
        if not 0 < len(span) <= _LONGEST_MARK or self._gap(base) > _NEAR_A_NOTE * size:
            return 0
        starts_line = self._sheet.units[max(span[0] - 1, 0) : span[0]] in "\n"
        if not starts_line and self._gap(base) > TOUCHING * size:
            return 0
        after = neighbour(self._sheet.units, span[-1], 1)
        if self._text(span).isalpha():  # `^a` would run into the note's first word
            self._close_up(span[-1], after, size, least=" ")
        else:
            self._write(run, span, "", is_stacked=False, is_nested=False)
            self._close_up(span[-1], after, size)
        return base

    def _gap(self, at: int) -> float:
        return abs(self._lefts[at] - self._rights[at - 1])

    def _rise(self, at: int, base: int, size: float) -> float | None:
        """Return how far a script is raised, in its base's ems. None if it is no script."""
        objects = self._objects
        if not size or objects.modes[objects.texts[at]] in INVISIBLE:
            return None  # an OCR layer's sizes and baselines are guesses
        if at in self._stacked or base in self._stacked:
            return None
        rise, ratio = (self._ys[at] - self._ys[base]) / size, objects.sizes[at] / size
        if _SMALLEST < ratio < _LARGEST:
            is_script = _RAISED[0] < rise < _RAISED[1] or _LOWERED[0] < rise < _LOWERED[1]
        else:
            is_script = (
                0.9 < ratio < 1.01 and _RAISED_AT_FULL_SIZE[0] < rise < _RAISED_AT_FULL_SIZE[1]
            )
            is_script = is_script and self._is_a_lone_mark(at, base, size)
        return rise if is_script else None

    def _is_a_lone_mark(self, at: int, base: int, size: float) -> bool:
        """Return whether full-size text is a few digits that touch an unraised base."""
        is_level = base == 0 or not 0 < self._ys[base - 1] - self._ys[base] < 0.6 * size
        text = self._sheet.text_of(self._objects.texts[at])
        is_mark = len(text) <= _LONGEST_MARK and HAS_FORMS.fullmatch(text)
        return bool(is_mark) and is_level and at == base + 1 and self._gap(at) < 0.2 * size

    def _runs_after(self, base: int) -> Iterator[_Run]:
        size, run = self._objects.sizes[base], None
        start = edge = self._rights[base]
        for at in range(base + 1, min(base + 2 * _LONGEST, len(self._ys))):
            rise = self._rise(at, base, size)
            if not rise or not start - _NEAR * size < self._lefts[at] < edge + _NEAR * size:
                break
            edge = max(edge, self._rights[at])
            if run and abs(rise - run.rise) < 0.03:
                run = run._replace(last=at)
                continue
            if run:
                yield run
            run = _Run(at, at, rise)
        if run:
            yield run

    def _indices(self, run: _Run) -> list[int]:
        numbers = self._objects.texts[run.first : run.last + 1]
        found = sorted(itertools.chain(*map(self._sheet.drawn, numbers)))
        return found if len(found) <= _LONGEST else []

    def _text(self, span: list[int]) -> str:
        return "".join(map(self._sheet.units.__getitem__, span))

    def _write(
        self, run: _Run, span: list[int], lead: str, *, is_stacked: bool, is_nested: bool
    ) -> None:
        text, is_up, units = self._text(span), run.rise > 0, self._sheet.units
        if not PLAIN.search(text) or BRACKETED.fullmatch(text):
            return  # signs and brackets set a mark apart already
        if is_up and text.isdecimal() and units[span[-1] + 1 : span[-1] + 2] == "⁄":
            if units[span[0] - 1 : span[0]].isdecimal():  # the slash makes a fraction of it
                self.edits[span[0]] = " " + text[0]
            return
        if is_up:
            if ends_a_word(lead, text):
                return
        else:
            after = neighbour(units, span[-1], 1)
            blurs = lead.isdigit() or (
                (text[-1] + units[after]).isdigit() and self._touches_a_word(span[-1])
            )
            if not (blurs or ((is_stacked or is_nested) and text.isdigit()) or lead == "/"):
                return  # H2O is how one types it
        if HAS_FORMS.fullmatch(text) and not is_nested:
            self.edits |= {
                index: units[index].translate(SUPERSCRIPTS if is_up else SUBSCRIPTS)
                for index in span
            }
            return
        sign = "^" if is_up else "_"
        if len(span) == 1 and not is_stacked and not self._touches_a_word(span[0]):
            self.edits[span[0]] = sign + text
        else:
            self.edits[span[0]] = sign + "{" + text[0]
            self.edits[span[-1]] = self.edits.get(span[-1], text[-1]) + "}"

    def _touches_a_word(self, index: int) -> bool:
        after, handle = neighbour(self._sheet.units, index, 1), self._sheet.handle
        if after < 0 or not self._sheet.units[after].isalnum():
            return False
        gap = calls.loose_box(handle, after)[0] - calls.loose_box(handle, index)[2]
        return after == index + 1 or abs(gap) < TOUCHING * calls.drawn_size(handle, after)

    def _spaces(self, before: int, after: int) -> range:
        is_blank = 0 <= before < after and self._sheet.units[before + 1 : after].isspace()
        return range(before + 1, after) if is_blank else range(0)

    def _close_up(self, before: int, after: int, size: float, least: str = "") -> None:
        """Undo the line break or the space that PDFium puts at a change of baseline."""
        units = self._sheet.units
        if self._spaces(before, after):
            pair = (
                self.edits.get(before, units[before])[-1:] + self.edits.get(after, units[after])[:1]
            )
            least = " " if pair.isdecimal() else least
            self.edits |= close_up(self._sheet, before, after, size, least)
        elif least and after == before + 1 > 0:
            self.edits[after] = least + self.edits.get(after, self._sheet.units[after])
