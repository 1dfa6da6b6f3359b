"""The rows of a table's body. For each tier, all the evidence is weighed: does a row start here?"""

import itertools
import re

from .columns import Columns
from .pieces import Declared, Piece, Tier
from .ruling import Ruling
from .wording import is_unfinished

Row = dict[int, list[Piece]]  # each cell by its first column, with its pieces from the top down

_ASIDE = re.compile(r"[(\[±].*")


def body_rows(tiers: list[Tier], columns: Columns, ruling: Ruling) -> list[Row]:
    judge = _Judge(tiers, columns, ruling)
    rows: list[Row] = []
    for number, tier in enumerate(tiers):
        if not rows or judge.starts_a_row(number, rows[-1]):
            rows.append({})
        for piece in tier:
            rows[-1].setdefault(piece.first, []).append(piece)
    return rows


def declared_rows(tiers: list[Tier], declared: Declared) -> list[Row]:
    rows: dict[int, Row] = {}
    columns: dict[tuple[int, int], int] = {}  # a cell stays in the column of its first line
    for piece in itertools.chain(*tiers):
        cell = declared[piece.words[-1]]
        column = columns.setdefault(cell, piece.first)
        rows.setdefault(cell[0], {}).setdefault(column, []).append(piece)
    return [rows[number] for number in sorted(rows)]


def are_two_amounts(above: Piece, below: Piece) -> bool:
    return above.is_amount and below.is_amount and not is_unfinished(above.text)


class _Judge:
    def __init__(self, tiers: list[Tier], columns: Columns, ruling: Ruling) -> None:
        self._tiers, self._columns, self._ruling = tiers, columns, ruling
        pairs = list(itertools.pairwise(tiers))
        self._is_ruled = [True, *(self._has_rule(*pair) for pair in pairs)]
        self._gaps = [0.0, *(_gap(*pair) for pair in pairs)]
        self._drawn_within = drawn_with_the_tier_above(tiers)
        self._sections = _section_labels(tiers)
        self._rules_each_row = self._is_ruled_by_row()
        unruled = [n for n in range(1, len(tiers)) if not self._is_ruled[n]]
        self._tightest = min((self._gaps[n] for n in unruled if self._gaps[n] > -0.1), default=0)
        between_rows = [self._gaps[n] for n in unruled if _count_clashes(*tiers[n - 1 : n + 1])]
        self._row_gap = min(between_rows, default=None)
        self._has_roomy = sum(self._gaps[n] > self._tightest + 0.25 for n in unruled) >= max(
            1, len(unruled) / 8
        )
        full = sum(len(tier) >= len(columns) for tier in tiers)
        self._is_plain = full > 0.75 * len(tiers) and not self._has_roomy  # few cells wrap

    def starts_a_row(self, number: int, row: Row) -> bool:
        tier = self._tiers[number]
        if self._is_ruled[number]:
            return True
        shared = [(row[p.first][-1], p) for p in _firsts(tier) if p.first in row]
        clashes = [pair for pair in shared if are_two_amounts(*pair)]
        if (self._rules_each_row or self._columns.walls) and self._starts_anew(number, shared):
            return True
        if len(tier) >= len(self._columns) and self._gaps[number] > 0.9:
            return True  # every column starts again after a blank line
        if self._rules_each_row:
            return self._parts_a_ruled_band(row, tier, shared, clashes)
        if clashes:
            return True
        if self._gaps[number] < -0.1:
            return False  # a cell that is centred beside the lines of another
        if self._opens_a_centred_cell(number, row):
            return True
        if shared and tier[0].first == 0 and (shared[0][0].is_led or shared[0][0].text[-1] == ":"):
            return True
        is_fresh = len(shared) == len(row) > 1 and all(b.text[0].isupper() for _, b in shared)
        return self._spacing(number, is_fresh) + self._contents(number, row, shared) > 0

    def _opens_a_centred_cell(self, number: int, row: Row) -> bool:
        """Return whether the tier overlaps the next, whose amounts can't be in this row."""
        if number + 1 == len(self._tiers) or self._gaps[number + 1] >= -0.1:
            return False
        return bool(_count_clashes([cell[-1] for cell in row.values()], self._tiers[number + 1]))

    def _starts_anew(self, number: int, shared: list[tuple[Piece, Piece]]) -> bool:
        """Return whether a cell's text had ended above, and no other's is in mid-sentence."""
        if len(shared) < 2 or number in self._drawn_within:
            return False
        close = [(a, b) for a, b in shared if b.top - a.bottom < b.size]
        weights = [self._columns.wrapping(a, b) for a, b in close if len(a.words) > 1]
        is_short = any(len(a.words) > 2 and self._columns.wrapping(a, b) > 1 for a, b in close)
        return (len(close) < len(shared) or is_short) and min(weights, default=0) >= 0

    def _parts_a_ruled_band(
        self,
        row: Row,
        tier: Tier,
        shared: list[tuple[Piece, Piece]],
        clashes: list[tuple[Piece, Piece]],
    ) -> bool:
        clashes = [(a, b) for a, b in clashes if _ASIDE.match(a.text) or not _ASIDE.match(b.text)]
        others = [self._columns.wrapping(a, b) for a, b in shared if not are_two_amounts(a, b)]
        if clashes:
            is_full = bool(others) and len(shared) == len(row) and min(others) >= 0
            return len(clashes) > 1 or is_full or not self._columns.walls
        is_full = len(row) == len(self._columns) and len(shared) >= max(len(row) - 1, 3)
        return is_full and min(others, default=0) > 0

    def _spacing(self, number: int, is_fresh: bool) -> float:
        gap = self._gaps[number]
        if self._row_gap is not None and gap < self._row_gap - 0.15:
            return -4
        if gap > max(self._tightest + 0.25, 0.3):
            return 4
        if gap > 0.9 and not self._has_roomy:
            return 2
        is_tight = self._has_roomy and self._row_gap is None and not is_fresh
        return -1.5 * is_tight - 1.5 * (number in self._drawn_within)

    def _contents(self, number: int, row: Row, shared: list[tuple[Piece, Piece]]) -> float:
        tier = self._tiers[number]
        if (number in self._sections) != (number - 1 in self._sections):
            return 3
        if not shared:
            is_label = list(row) == [0] and not row[0][-1].text.endswith(":")
            return -1 if is_label or (tier[0].first > 0 and 0 in row and len(tier) == 1) else 1
        weights = [self._columns.wrapping(*pair) for pair in shared]
        if tier[0].first > 0:
            has_amount = any(piece.is_amount for piece in tier)
            return sum(weights) / len(weights) + (
                0.5 if has_amount or len(tier) >= max(len(row) - 1, 2) else -2.5
            )
        if len(shared) == len(row) == len(_firsts(tier)) > 1:  # as full as the row above
            return sum(weights) / len(weights) + 1.4 + (len(shared) > 2) + self._is_plain
        if len(tier) > 1 and len(row) > 1:
            has_amount = any(piece.is_amount for piece in tier)
            return weights[0] + 2 if has_amount else sum(weights) / len(weights) + 1.2
        return sum(weights) / len(weights) + 0.5

    def _has_rule(self, above: Tier, below: Tier) -> bool:
        return any(
            not any(_underlines(rule.start, rule.end, rule.at, piece) for piece in above)
            and any(rule.start < piece.x < rule.end for piece in above + below)
            for rule in self._ruling.between(above[0].y, below[0].y)
        )

    def _is_ruled_by_row(self) -> bool:
        """Return whether rules part most rows, and not only the header, groups or totals."""
        starts = [n for n, is_ruled in enumerate(self._is_ruled) if is_ruled]
        bands = [self._tiers[a:b] for a, b in itertools.pairwise([*starts, len(self._tiers)])]
        hidden = sum(
            any(_count_clashes(above, tier) for above in band[max(n - 5, 0) : n])
            for band in bands
            for n, tier in enumerate(band)
        )
        for number, (above, tier) in enumerate(itertools.pairwise(self._tiers), 1):
            if not (self._is_ruled[number] or _count_clashes(above, tier)):
                shared = [
                    (a, b) for a in _firsts(above) for b in _firsts(tier) if a.first == b.first
                ]
                hidden += self._starts_anew(number, shared)
        return len(bands) >= (2 if self._columns.walls else 3) and 2 * hidden < len(bands)


def _section_labels(tiers: list[Tier]) -> set[int]:
    """Return the indices of tiers that are words alone, in a first column of dates or codes."""
    started = {number: tier for number, tier in enumerate(tiers) if tier[0].first == 0}
    rows = {n for n, tier in started.items() if any(piece.is_amount for piece in tier[1:])}
    worded = {n for n, tier in started.items() if not _is_a_date_or_code(tier[0])}
    if 4 * len(rows & worded) > len(rows):
        return set()
    texts = {number: tiers[number][0].text for number in worded - rows}
    labels = {n for n, text in texts.items() if text[0].isupper() and not is_unfinished(text)}
    return labels if len(labels) < len(rows) else set()  # or each row has such a line of its own


def _is_a_date_or_code(piece: Piece) -> bool:
    """Return whether a piece is like "2 March" or "INV-41", and unlike "Card ending 4421"."""
    long_words = sum(len(word.text) > 3 and word.text.isalpha() for word in piece.words)
    return long_words < 2 and len(piece.words) < 5 and any(map(str.isdigit, piece.text))


def _underlines(start: float, end: float, at: float, piece: Piece) -> bool:
    is_within = piece.left - 1.5 < start and end < piece.right + 1.5
    return is_within and at < piece.bottom + 1 and not piece.is_amount


def _firsts(tier: Tier) -> Tier:
    return [next(run) for _, run in itertools.groupby(tier, lambda piece: piece.first)]


def _gap(above: Tier, below: Tier) -> float:
    return (below[0].top - above[0].bottom) / below[0].size


def _count_clashes(above: Tier, below: Tier) -> int:
    """Count the columns in which both tiers have an amount, so that they can't be one row."""
    amounts = {piece.first: piece for piece in above if piece.is_amount}
    return sum(
        p.first in amounts and are_two_amounts(amounts[p.first], p) and not _ASIDE.match(p.text)
        for p in below
    )


def drawn_with_the_tier_above(tiers: list[Tier]) -> set[int]:
    """Return the indices of tiers that continue a cell, going by the order of drawing.

    Most writers draw a cell whole, so its second line comes before the next cell's first.
    """
    found, latest = set(), -1.0
    for number, tier in enumerate(tiers):
        orders = [piece.words[0].order for piece in tier]
        if min(orders) < latest:
            found.add(number)
        latest = max(latest, *orders)
    is_by_row = len(tiers) - len(found) >= max(2, len(tiers) / 8)  # and not by column
    return found if is_by_row else set()
