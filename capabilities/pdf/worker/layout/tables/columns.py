"""A table's columns, from its walls and from the strips that its body leaves blank."""

import bisect
import itertools
from collections.abc import Iterator

from ..phrases import BULLET
from .gutters import find_gutters, parting_walls, parts_a_room
from .pieces import Piece, Tier
from .ruling import Ruling
from .wording import is_unfinished

Span = tuple[float, float]


class Columns:
    """`bounds` lie between the columns, and `extents` are what the body fills of each."""

    def __init__(
        self, header: list[Tier], body: list[Tier], ruling: Ruling, *, is_declared: bool
    ) -> None:
        self._ruling, tiers = ruling, header + body
        self._left = min(tier[0].left for tier in tiers)
        self._right = max(tier[-1].right for tier in tiers)
        self._body = body = [tier for tier in body if not self._is_a_banner(tier)] or body
        self.walls = parting_walls(tiers, ruling)
        is_full = max(map(len, body)) >= min(3, max(map(len, tiers)))
        has_rows = is_full or sum(len(tier) > 1 for tier in body) > 1
        gutters = find_gutters(body if has_rows else tiers)
        if self.walls:
            gutters = [x for x in gutters if parts_a_room(x, self.walls, tiers, is_declared)]
        self.bounds = sorted([*self.walls, *gutters])
        self._measure()
        for tier in reversed(header):
            self._part_headers(tier)
        self._join_halves(header)

    def __len__(self) -> int:
        return len(self.bounds) + 1

    def at(self, x: float) -> int:
        return bisect.bisect(self.bounds, x)

    def reach_of(self, piece: Piece) -> tuple[int, int]:
        """Return the first and last column whose contents a piece overlaps, or else its own."""
        if piece.has_a_sign:
            return self.at(piece.words[-1].x), self.at(piece.words[-1].x)
        first, last = self.at(piece.left + 1), self.at(piece.right - 1)
        if first >= last:
            return last, last
        over = [
            n
            for n in range(first, last + 1)
            if min(piece.right, self.extents[n][1]) - max(piece.left, self.extents[n][0]) > 1
        ]
        return (over[0], over[-1]) if over else (self.at(piece.x), self.at(piece.x))

    def _room(self, piece: Piece) -> float:
        """Return how wide a piece's cell can be: up to its walls, or to its neighbours' text."""
        first, last = piece.first, piece.last
        left, right = self.extents[first][0], self.extents[last][1]
        if last < len(self.bounds):
            is_walled = self.bounds[last] in self.walls
            right = self.bounds[last] - 2 if is_walled else self.extents[last + 1][0] - piece.size
        else:
            walls = [x for x in self._ruling.walls_at(piece.y) if x > right]
            right = min(walls, default=right + 2 * piece.size)
        return right - left

    def wrapping(self, above: Piece, below: Piece) -> float:
        """Score two pieces: above 0 if they look like two cells, below 0 if like one cell."""
        if above.is_led or above.text.endswith(":") or above.is_bold != below.is_bold:
            return 3
        if abs(above.size - below.size) > 0.12 * above.size and below.size > above.size:
            return 3
        if BULLET.match(below.text):
            return 0.5
        starts_small = below.text[0].islower() and not above.text[0].islower()
        weight = -2.0 if starts_small or is_unfinished(above.text) else 0.0
        if not weight and below.text[0] == "(" and above.text[0] != "(":
            weight = -1
        fonts = [{word.style.font for word in piece.words} for piece in (above, below)]
        weight += not fonts[0] & fonts[1]
        needed = above.width + below.words[0].width + 0.3 * below.size
        left, right = self.extents[above.first][0], self.extents[above.last][1]
        indent = min(above.left - left, right - above.right)
        if needed < right - left - indent:
            return weight + 1.5  # the first word below would have fitted above
        room = self._room(above) - indent
        return weight + (1 if needed < 0.7 * room else -1 if needed > room else 0)

    def place(self, tier: Tier, *, is_header: bool = False) -> Tier:
        """Assign a tier's pieces to columns, and cut them where cells are only a space apart."""
        if not is_header and self.bounds and self._is_a_banner(tier):
            return [tier[0].at(0, len(self.bounds))]
        is_row = len(tier) > 1 and not is_header
        placed = [part.at(*self.reach_of(part)) for p in tier for part in self._cut(p, is_row)]
        for piece in placed:
            self._widen_to_walls(piece, placed)
        for before, piece in itertools.pairwise(placed):  # each overhangs the other's column
            if before.last >= piece.first and before.first < piece.last:
                if self.at(piece.x) > piece.first or before.first == before.last:
                    piece.first = min(before.last + 1, piece.last)
                before.last = max(piece.first - 1, before.first)
        return placed

    def _is_a_banner(self, tier: Tier) -> bool:
        """Return whether a tier is a heading that is centred on the table, with a rule over it."""
        piece = tier[0]
        if len(tier) > 1 or piece.is_amount or piece.left < self._left + piece.size:
            return False
        return any(
            abs(piece.x - (left + right) / 2) < 0.6 * piece.size
            for rule in self._ruling.between(piece.top - piece.size, piece.y)
            if rule.end - rule.start > 0.9 * (self._right - self._left)
            for left, right in ((self._left, self._right), (rule.start, rule.end))
        )

    def _cut(self, piece: Piece, is_in_a_row: bool) -> Iterator[Piece]:
        first, last = self.reach_of(piece)
        if first == last or len(piece.words) == 1:
            yield piece
            return
        runs = [list(run) for _, run in itertools.groupby(piece.words, lambda w: self.at(w.x))]
        parts = [Piece(run) for run in runs]
        spaces = [b.left - a.right for run in runs for a, b in itertools.pairwise(run)]
        gaps = [b.left - a.right for a, b in itertools.pairwise(parts)]
        is_clean = all(a == b for a, b in map(self.reach_of, parts))
        space = 0.6 if piece.words[0].style.is_mono else 0.3
        is_wider = min(gaps, default=0) > max([space * piece.size, *spaces]) * 1.25
        are_amounts = all(part.is_amount for part in parts[1:]) and (
            is_in_a_row or parts[0].is_amount or len(parts) > 2
        )
        is_cut = is_clean and (is_wider or (are_amounts and all(map(self._lines_up, parts[1:]))))
        yield from parts if is_cut else [piece]

    def _lines_up(self, part: Piece) -> bool:
        """Return whether part of a piece aligns with its column, unlike the end of 1 234."""
        others = [piece for _, piece in self._contents[self.at(part.x)]]
        return not others or any(
            min(abs(part.left - p.left), abs(part.x - p.x), abs(part.right - p.right)) < 1
            for p in others
        )

    def _widen_to_walls(self, piece: Piece, tier: Tier) -> None:
        """Make a merged cell of a piece that is alone between two walls where others have more."""
        walls = self._ruling.walls_at(piece.y) if self.walls else []
        index = bisect.bisect(walls, piece.x)
        if not walls or (piece.is_amount and not 0 < index < len(walls)):
            return
        left = walls[index - 1] if index else -1e9
        right = walls[index] if index < len(walls) else 1e9
        is_alone = sum(left < other.x < right for other in tier) == 1
        is_centred = abs(piece.x - (left + right) / 2) < piece.size or not piece.is_amount
        if is_alone and is_centred and any(left + 1 < wall < right - 1 for wall in self.walls):
            piece.at(self.at(left + 1), self.at(right - 1))

    def _measure(self) -> None:
        self._contents: list[list[tuple[int, Piece]]] = [[] for _ in range(len(self))]
        for number, tier in enumerate(self._body):
            for piece in tier:
                if (column := self.at(piece.left + 1)) >= self.at(piece.right - 1):
                    self._contents[column].append((number, piece))
        edges = [self.bounds[0] - 20, *self.bounds, self.bounds[-1] + 20] if self.bounds else [0, 0]
        self.extents: list[Span] = [
            (min(p.left for _, p in held), max(p.right for _, p in held)) if held else (a, b)
            for held, (a, b) in zip(self._contents, itertools.pairwise(edges), strict=True)
        ]

    def _part_headers(self, tier: Tier) -> None:
        """Add the columns that have a header of their own, though the body leaves them blank."""
        if self.walls or len(tier) <= sum(a != b for a, b in self._neighbours(tier)) + 1:
            return
        if len(tier) in (len(self), len(self) - 1) and self.fits_in_order(tier):
            return
        for (a, b), (one, other) in zip(
            itertools.pairwise(tier), self._neighbours(tier), strict=True
        ):
            if one == other and b.left - a.right > 0.8 * a.size:
                for x in ((a.right + b.left) / 2, b.left - 1, a.right + 1):
                    if not any(p.left < x < p.right for t in self._body if len(t) > 1 for p in t):
                        if x not in self.bounds:
                            bisect.insort(self.bounds, x)
                        break
        self._measure()
        # Amounts between an idle heading and the next one are flush right under the first.
        for a, b in itertools.pairwise(tier):
            column = self.at(a.x)
            if self.at(b.x) == column + 1 and not self._contents[column]:
                left, right = self.extents[column + 1]
                if self._contents[column + 1] and a.left < left and right < b.left - 1:
                    self.bounds[column] = b.left - 1
                    self._measure()

    def _neighbours(self, tier: Tier) -> list[tuple[int, int]]:
        return [(self.at(a.x), self.at(b.x)) for a, b in itertools.pairwise(tier)]

    def fits_in_order(self, tier: Tier) -> bool:
        """Return whether a tier can head the last columns one by one, in any alignment."""
        spare = len(self) - len(tier)
        return 0 <= spare <= 1 and all(
            (n == 0 or piece.left > self.extents[n - 1][1] - piece.size)
            and (n == len(self) - 1 or piece.right < self.extents[n + 1][0] + piece.size)
            for n, piece in enumerate(tier, spare)
        )

    def _join_halves(self, header: list[Tier]) -> None:
        """Join neighbours that share no row, as an indent makes them. Debit and credit stay two."""
        while halves := [n for n in range(len(self.bounds)) if self._are_halves(n, header)]:
            del self.bounds[min(halves, key=self._gap_after)]
            self._measure()

    def _gap_after(self, column: int) -> float:
        return self.extents[column + 1][0] - self.extents[column][1]

    def _are_halves(self, column: int, header: list[Tier]) -> bool:
        left, right = self._contents[column : column + 2]
        if self.bounds[column] in self.walls:
            return False
        headed = [tier for tier in header if len(tier) > 1]
        if any((column, column + 1) in self._neighbours(tier) for tier in headed):
            return False
        if {n for n, _ in left} & {n for n, _ in right}:
            return self._is_a_river(column)
        has_left, has_right = (any(p.is_amount for _, p in side) for side in (left, right))
        if has_left and has_right:
            return self._gap_after(column) <= 4 or (bool(headed) and not self._fits_any(headed))
        return not has_right

    def _is_a_river(self, column: int) -> bool:
        """Return whether the gutter after a column is only wide spaces that happen to align."""
        left, right = ([piece for _, piece in held] for held in self._contents[column : column + 2])
        if self._gap_after(column) > right[0].size or any(p.is_amount for p in left + right):
            return False
        return not (
            _share_an_edge(left, "right")
            or _share_an_edge(right, "left")
            or _share_an_edge(right, "x")
        )

    def _fits_any(self, tiers: list[Tier]) -> bool:
        return any(map(self.fits_in_order, tiers))


def _share_an_edge(pieces: list[Piece], edge: str) -> bool:
    places = sorted(getattr(piece, edge) for piece in pieces)
    return 2 * sum(b - a < 0.5 for a, b in itertools.pairwise(places)) >= max(len(places) - 1, 1)
