"""Splits a run of lines, or a frame, that holds several tables and the text between them."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ..model import Line
from ..phrases import count_words
from .header import is_data
from .pieces import Piece, Tier, unruled_pieces
from .ruling import Ruling
from .wording import is_period

_SET_OFF = 0.9  # ems of white above a line that does not go on from the one before


class Part(NamedTuple):
    start: int
    end: int
    limit: int  # where the next part starts; this one may take in the lines before that


def parts_of(lines: list[Line], start: int, end: int, ruling: Ruling) -> list[Part]:
    """Return each stretch of `lines[start:end]` that may be one table."""
    run = _Run(lines[start:end], lines[max(start - 1, 0) : start + 1], ruling)
    found = [(start + first, start + last) for first, last in run.parts()]
    limits = [*(first for first, _ in found[1:]), len(lines)]
    return [Part(*stretch, limit) for stretch, limit in zip(found, limits, strict=True)]


def share_columns(one: Line, other: Line) -> bool:
    """Return whether two lines have several columns in common, and so are rows of one table."""
    ours, theirs = unruled_pieces(one), unruled_pieces(other)
    shared = sum(count_beneath(piece, theirs) > 0 for piece in ours)
    return shared >= max(4, 0.75 * min(len(ours), len(theirs)))


def count_beneath(piece: Piece, tier: Tier) -> int:
    return sum(piece.left < other.right and other.left < piece.right for other in tier)


class _Run:
    def __init__(self, lines: list[Line], top: list[Line], ruling: Ruling) -> None:
        """`top` are the first line and the one above it, either of which may be the header."""
        self._lines, self._ruling = lines, ruling
        self._corners = {line.words[0].text for line in top if self._is_underlined(line)}
        self._left = min(line.left for line in lines)
        self._tiers = [unruled_pieces(line) for line in lines]
        self._gaps = [0.0, *((b.top - a.bottom) / b.size for a, b in itertools.pairwise(lines))]
        self._rows = [
            number
            for number, tier in enumerate(self._tiers)
            if len(tier) > 1
            and (is_data(tier, self._left) or all(map(is_a_figure, tier)))
            and not self._repeats_the_header(number)
        ]

    def parts(self) -> Iterator[tuple[int, int]]:
        start = 0
        # A frame may end at the rule beneath the next table's header.
        edges = [-1, *self._rows, len(self._lines)] if self._rows else []
        for count, (above, below) in enumerate(itertools.pairwise(edges)):
            is_amid_rows = 1 < count < len(self._rows) - 1
            if (opening := self._opening(start, above, below, is_amid_rows)) is not None:
                if (end := above + 1 or opening) > start:
                    yield start, end
                yield from self._after(above, opening)
                start = opening
        end = self._end(start)
        rest = self._after(self._rows[-1], end) if self._rows and self._rows[-1] >= start else []
        yield start, rest[0][0] if rest else end
        yield from rest

    def _after(self, row: int, end: int) -> list[tuple[int, int]]:
        """Return any lines beneath a table's last row that have fewer columns, as addresses do."""
        first = next((n for n in range(row + 1, end - 2) if self._gaps[n] > _SET_OFF), None)
        if first is None or row < 0:
            return []
        are_others = all(1 < len(tier) < len(self._tiers[row]) for tier in self._tiers[first:][:3])
        return [(first, end)] * are_others

    def _opening(self, start: int, above: int, below: int, is_amid_rows: bool) -> int | None:
        """Return the line at which another table starts between two rows of amounts, if any."""
        lines, tiers, between = self._lines, self._tiers, range(above + 1, below)
        # In a table of words, any row may look like a header.
        is_numeric = is_amid_rows and all(piece.is_amount for piece in tiers[below][1:])
        for number in between:
            if (
                self._repeats_the_header(number)
                or self._is_introduced(number)
                or self._follows_other_text(start, number)
                or (above >= 0 and self._heads_anew(above, number, below))
                or (is_numeric and self._is_a_new_header(above, number))
            ):
                return number
        size = lines[above].size
        titles = [n for n in between if len(tiers[n]) == 1 and lines[n].size > 1.15 * size]
        if (
            above < 0
            or below == len(lines)
            or not titles
            or share_columns(lines[above], lines[below])
        ):
            return None
        return titles[-1] + 1

    def _end(self, start: int) -> int:
        """Return where the last table ends. A frame may run on to a rule at the page's foot."""
        end = len(self._lines)
        last = self._lines[-1]
        if self._rows and not self._ruling.between(last.y, last.bottom + 0.5 * last.size):
            for number in range(end - 1, max(self._rows[-1], start), -1):
                if len(self._tiers[number]) > 1:
                    break
                end = number if self._gaps[number] > _SET_OFF / 2 else end
        return end

    def _headings(self, number: int) -> list[Piece]:
        """Return a line's pieces to the right of the labels, unless most of them are amounts."""
        pieces = [p for p in self._tiers[number] if p.left > self._left + 3 * p.size]
        amounts = [piece for piece in pieces if piece.is_amount and not _are_periods([piece])]
        return [] if 2 * len(amounts) > len(pieces) else pieces

    def _is_a_new_header(self, last_row: int, number: int) -> bool:
        headings, gap = self._headings(number), max(self._gaps[last_row + 1 : number + 1])
        return len(headings) > 1 and gap > (0.5 if _are_periods(headings) else 1.2)

    def _heads_anew(self, above: int, number: int, below: int) -> bool:
        """Return whether a line of words is set off from the amounts above, and heads others."""
        tiers, tier = self._tiers, self._tiers[number]
        if len(tier) < 3 or any(piece.is_amount for piece in tier):
            return False
        gap = max(self._gaps[above + 1 : number + 1])
        if below == len(tiers):
            is_a_header = number + 1 == below and self._is_underlined(self._lines[number])
        else:
            first, *_, last = tiers[below]
            is_a_header = count_beneath(first, tier) == count_beneath(last, tier) == 1
            is_a_header = is_a_header and is_a_figure(last) and gap > self._gaps[below] + 0.5
        follows_a_row = all(len(title) == 1 for title in tiers[above + 1 : number])
        return is_a_header and follows_a_row and gap > _SET_OFF and is_a_figure(tiers[above][-1])

    def _repeats_the_header(self, number: int) -> bool:
        """Return whether the header's first word comes again, on the only underlined line near."""
        line = self._lines[number]
        return (
            number > 2
            and line.words[0].text in self._corners
            and self._is_underlined(line)
            and not any(map(self._is_underlined, self._lines[number - 2 : number]))
            and max(self._gaps[number - 1 : number + 1]) > _SET_OFF
        )

    def _is_underlined(self, line: Line) -> bool:
        rules = self._ruling.between(line.y, line.bottom + line.size)
        return any(rule.end - rule.start > 0.9 * line.width for rule in rules)

    def _is_introduced(self, number: int) -> bool:
        """Return whether headings follow a sentence, such as "The costs were as follows:"."""
        if len(self._tiers[number]) < 2 or not self._headings(number):
            return False
        # A title or a note on units may stand between. `Extent` judges whether it is a heading.
        above = number - 1
        while above > 0 and len(self._tiers[above]) == 1 and self._headings(above):
            above -= 1
        if above < 0 or len(self._tiers[above]) > 1 or self._headings(above):
            return False
        (sentence,) = self._tiers[above]
        is_a_sentence = count_words(sentence.words) > 6 and sentence.text.endswith((":", "."))
        return is_a_sentence and (above == 0 or self._gaps[above] > _SET_OFF)

    def _follows_other_text(self, start: int, number: int) -> bool:
        """Return whether a full header stands out from other text above it, such as an address."""
        tier = self._tiers[number]
        if len(tier) < 3 or number == start or any(piece.is_amount for piece in tier[1:]):
            return False
        above = self._tiers[start:number][-3:]
        turns_bold = all(p.is_bold for p in tier) and not any(p.is_bold for p in above[-1])
        is_titled = len(above[-1]) == 1 and abs(above[-1][0].left - tier[0].left) < 1
        is_set_off = max(self._gaps[number - is_titled : number + 1]) > _SET_OFF
        at_the_left = [some for some in above if some[0].left < tier[0].right]
        is_narrower = max(map(len, above)) < len(tier) and len(at_the_left) > 1
        return turns_bold + is_set_off + is_narrower > 1


def _are_periods(pieces: list[Piece]) -> bool:
    return all(is_period(piece.words[-1].text) for piece in pieces)


def is_a_figure(piece: Piece) -> bool:
    return piece.is_amount and not is_period(piece.text)
