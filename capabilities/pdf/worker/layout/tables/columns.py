"""A table's columns, from its walls and from the strips that its body leaves blank."""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence

from ..phrases import BULLET
from .pieces import Piece, Tier
from .ruling import Ruling
from .wording import CURRENCY, is_unfinished

Span = tuple[float, float]

_AMOUNT_WEIGHT = 3  # a heading often crosses a gutter, and an amount seldom does
_NOTE_MARK = re.compile(r"[(\[][\da-z][)\]]")


class Columns:
    """`bounds` lie between the columns, and `extents` are what the body fills of each."""

    def __init__(self, header: list[Tier], body: list[Tier], ruling: Ruling) -> None:
        self._ruling, self._body = ruling, body
        self.walls = _parting_walls(header + body, ruling)
        gutters = find_gutters(body if sum(len(t) > 1 for t in body) > 1 else header + body)
        self.bounds = sorted([*self.walls, *self._beside_walls(gutters, body)])
        self._measure()
        for tier in reversed(header):
            self._part_headers(tier)
        self._join_halves(header)

    def __len__(self) -> int:
        return len(self.bounds) + 1

    def at(self, x: float) -> int:
        return bisect.bisect(self.bounds, x)

    def reach_of(self, piece: Piece) -> tuple[int, int]:
        """The first and last column whose contents a piece lies over, or else the one it is in."""
        if piece.is_amount and CURRENCY.fullmatch(piece.words[0].text):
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
        """The most that a piece's cell can be wide: up to its walls, or to its neighbours' text."""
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
        """Above 0 if two pieces look like two cells, and below 0 if like two lines of one."""
        if above.is_led or above.text.endswith(":") or above.is_bold != below.is_bold:
            return 3
        if BULLET.match(below.text):
            return 0.5
        starts_small = below.text[0].islower() and not above.text[0].islower()
        weight = -2.0 if starts_small or is_unfinished(above.text) else 0.0
        if not weight and below.text[0] == "(" and above.text[0] != "(":
            weight = -1
        needed = above.width + below.words[0].width + 0.3 * below.size
        left, right = self.extents[above.first][0], self.extents[above.last][1]
        indent = min(above.left - left, right - above.right)
        if needed < right - left - indent:
            return weight + 1.5  # the first word below would have fitted above
        room = self._room(above) - indent
        return weight + (1 if needed < 0.7 * room else -1 if needed > room else 0)

    def place(self, tier: Tier, *, is_header: bool = False) -> Tier:
        """The tier's pieces with their columns set, cut where cells stand only a space apart."""
        is_row = len(tier) > 1 and not is_header
        placed = [part.at(*self.reach_of(part)) for p in tier for part in self._cut(p, is_row)]
        for piece in placed:
            self._widen_to_walls(piece, placed)
        return placed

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
        is_wider = min(gaps, default=0) > max([0.3 * piece.size, *spaces]) * 1.25
        are_amounts = all(part.is_amount for part in parts[1:]) and (
            is_in_a_row or parts[0].is_amount or len(parts) > 2
        )
        yield from parts if is_clean and (is_wider or are_amounts) else [piece]

    def _widen_to_walls(self, piece: Piece, tier: Tier) -> None:
        """A piece alone between two walls, where other rows have more, is a merged cell."""
        walls = self._ruling.walls_at(piece.y) if self.walls else []
        index = bisect.bisect(walls, piece.x)
        if not walls or (piece.is_amount and not 0 < index < len(walls)):
            return
        left = walls[index - 1] if index else -1e9
        right = walls[index] if index < len(walls) else 1e9
        is_alone = sum(left < other.x < right for other in tier) == 1
        if is_alone and any(left + 1 < wall < right - 1 for wall in self.walls):
            piece.at(self.at(left + 1), self.at(right - 1))

    def _beside_walls(self, gutters: list[float], tiers: list[Tier]) -> Iterator[float]:
        """The gutters that no wall stands for. Between walls, a wide gap may be within a cell."""
        if not self.walls:
            yield from gutters
            return
        for gutter in gutters:
            room = bisect.bisect(self.walls, gutter)
            inside = ([p for p in t if bisect.bisect(self.walls, p.x) == room] for t in tiers)
            filled = [tier for tier in inside if tier]
            pairs = [
                (a, b)
                for tier in filled
                for a, b in itertools.pairwise(tier)
                if a.right <= gutter + 1 and gutter - 1 <= b.left
            ]
            if all(_NOTE_MARK.fullmatch(b.text) for _, b in pairs):
                continue
            amounts = sum(b.is_amount * (1 + a.is_amount) for a, b in pairs)
            lefts = [round(b.left) for _, b in pairs]
            middles = [round(b.x) for _, b in pairs]
            aligned = max((xs.count(x) for xs in (lefts, middles) for x in set(xs)), default=0)
            is_worded = aligned >= max(3, 0.6 * len(filled)) and not all(
                len(a.text) < 5 and a.text[-1] in ".)" for a, _ in pairs
            )
            if amounts >= max(3, 0.4 * len(filled)) or is_worded:
                yield gutter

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

    def _neighbours(self, tier: Tier) -> list[tuple[int, int]]:
        return [(self.at(a.x), self.at(b.x)) for a, b in itertools.pairwise(tier)]

    def fits_in_order(self, tier: Tier) -> bool:
        """Whether a tier can head the last columns one by one, however it is aligned in them."""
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
        """Whether the gutter after a column is only wide spaces that lie above each other."""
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


def _parting_walls(tiers: list[Tier], ruling: Ruling) -> list[float]:
    """The walls that have text on both sides. Of several in one gap, the first is kept."""
    middles = sorted(piece.x for tier in tiers for piece in tier)
    found: dict[int, float] = {}
    for wall in sorted(ruling.down, key=lambda wall: wall.start - wall.end):
        beside = [p for tier in tiers if wall.start < tier[0].y < wall.end for p in tier]
        cut = sum(p.left + 2 < wall.at < p.right - 2 for p in beside)
        if beside and middles[0] < wall.at < middles[-1] and cut < max(len(tiers) / 2, 1):
            found.setdefault(bisect.bisect(middles, wall.at), wall.at)
    return sorted(found.values())


def find_gutters(tiers: Sequence[Tier]) -> list[float]:
    """The x of each strip that many tiers leave blank. A few may cross it, as headings do."""
    edges = sorted({x for tier in tiers for piece in tier for x in (piece.left, piece.right)})
    crossed, parted = [0] * len(edges), [0] * len(edges)

    def count(counts: list[int], start: float, end: float, weight: int) -> None:
        counts[bisect.bisect_left(edges, start)] += weight
        counts[bisect.bisect_left(edges, end)] -= weight

    for tier in tiers:
        for piece in tier:
            count(crossed, piece.left, piece.right, _AMOUNT_WEIGHT if piece.is_amount else 1)
        for before, piece in itertools.pairwise(tier):
            count(parted, before.right, max(before.right, piece.left), 1)
    crossed, parted = list(itertools.accumulate(crossed)), list(itertools.accumulate(parted))
    least = min(2, sum(len(tier) > 1 for tier in tiers)) or 1
    is_open = [p >= 2 * c and p >= least for c, p in zip(crossed, parted, strict=True)]
    gutters = []
    for opens, run in itertools.groupby(range(len(edges) - 1), is_open.__getitem__):
        if opens:
            gutters += _clearest(list(run), edges, crossed)
    return gutters


def _clearest(run: list[int], edges: list[float], crossed: list[int]) -> list[float]:
    """The gutter within a strip, or several if a sparse column lies within it."""
    least = min(crossed[index] for index in run)
    strips = []
    for is_clear, group in itertools.groupby(run, lambda index: crossed[index] == least):
        indices = list(group)
        if is_clear:
            strips.append((edges[indices[0]], edges[indices[-1] + 1]))
    wide = [strip for strip in strips if strip[1] - strip[0] > 4]
    return [(a + b) / 2 for a, b in wide or [max(strips, key=lambda s: s[1] - s[0])]]
