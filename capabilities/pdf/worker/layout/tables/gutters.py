"""Where a table's columns may part: at its walls, and in the strips that its text leaves blank."""

import bisect
import itertools
import math
import re
from collections.abc import Sequence

from .pieces import Tier
from .ruling import Ruling

_SIGN_WEIGHT = 3  # few rows have a currency sign, and the blank after it is no gutter
_NOTE_MARK = re.compile(r"[(\[][\da-z][)\]]")


def parting_walls(tiers: list[Tier], ruling: Ruling) -> list[float]:
    """Return the walls that have text on both sides. Of several in one gap, the first is kept."""
    middles = sorted(piece.x for tier in _celled(tiers) for piece in tier)
    left = min(tier[0].x for tier in tiers)
    found: dict[int, float] = {}
    for wall in sorted(ruling.down, key=lambda wall: wall.start - wall.end):
        beside = [p for tier in tiers if wall.start < tier[0].y < wall.end for p in tier]
        cut = sum(p.left + 2 < wall.at < p.right - 2 for p in beside)
        if beside and left < wall.at < middles[-1] and cut < max(len(tiers) / 2, 1):
            found.setdefault(bisect.bisect(middles, wall.at), wall.at)
    return sorted(found.values())


def _celled(tiers: list[Tier]) -> list[Tier]:
    """Leave out lone pieces, such as a note on units, which may stand anywhere."""
    return [tier for tier in tiers if len(tier) > 1 or tier[0].is_amount] or tiers


def find_gutters(tiers: Sequence[Tier]) -> list[float]:
    """Return the x of each strip that many tiers leave blank. A few headings may cross it."""
    edges = sorted({x for tier in tiers for piece in tier for x in (piece.left, piece.right)})
    crossed, parted = [0] * len(edges), [0] * len(edges)

    def count(counts: list[int], start: float, end: float, weight: int) -> None:
        counts[bisect.bisect_left(edges, start)] += weight
        counts[bisect.bisect_left(edges, end)] -= weight

    for tier in tiers:
        for piece in tier:
            count(crossed, piece.left, piece.right, _SIGN_WEIGHT if piece.has_a_sign else 1)
        for before, piece in itertools.pairwise(tier):
            count(parted, before.right, max(before.right, piece.left), 1)
    crossed, parted = list(itertools.accumulate(crossed)), list(itertools.accumulate(parted))
    least = min(2, sum(len(tier) > 1 for tier in tiers)) or 1
    is_open = [not c or p >= max(2 * c, least) for c, p in zip(crossed, parted, strict=True)]
    gutters = []
    for opens, run in itertools.groupby(range(len(edges) - 1), is_open.__getitem__):
        if opens:
            gutters += _clearest(list(run), edges, crossed)
    return gutters


def _clearest(run: list[int], edges: list[float], crossed: list[int]) -> list[float]:
    """Return the gutter within a strip, or several if sparse columns lie within it."""
    strips = []  # each with the number of pieces that cross it
    for count, group in itertools.groupby(run, crossed.__getitem__):
        indices = list(group)
        strips.append((count, edges[indices[0]], edges[indices[-1] + 1]))
    counts = [math.inf, *(count for count, _, _ in strips), math.inf]
    least = min(counts)

    def is_a_valley(number: int) -> bool:
        """Return whether a heading runs over it, and there is a column on each side."""
        count = counts[number]
        before = itertools.takewhile(lambda other: other >= count, counts[number - 1 :: -1])
        after = itertools.takewhile(lambda other: other > count, counts[number + 1 :])
        return min(max(before, default=0), max(after, default=0)) > 2 * count

    clear = [s for n, s in enumerate(strips, 1) if s[0] == least or is_a_valley(n)]
    wide = [strip for strip in clear if strip[2] - strip[1] > 4]
    return [(a + b) / 2 for _, a, b in wide or [max(clear, key=lambda s: s[2] - s[1])]]


def parts_a_room(gutter: float, walls: list[float], tiers: list[Tier], is_declared: bool) -> bool:
    """Return whether a gutter between two walls separates columns, not words within cells."""
    room = bisect.bisect(walls, gutter)
    inside = ([p for p in tier if bisect.bisect(walls, p.x) == room] for tier in tiers)
    filled = [tier for tier in inside if tier]
    pairs = [
        (a, b)
        for tier in filled
        for a, b in itertools.pairwise(tier)
        if a.right - 1 <= gutter <= b.left + 1
    ]
    if is_declared or all(_NOTE_MARK.fullmatch(b.text) for _, b in pairs):
        return is_declared and bool(pairs)
    if len(pairs) > 1 and any(a.is_amount and b.is_amount for a, b in pairs):
        return True
    if len(pairs) == len(filled) > 1 and all(b.is_amount for _, b in pairs):
        return True
    if all(len(a.text) < 5 and a.text[-1] in ".)" for a, _ in pairs):
        return False  # a list within a cell
    if sum(a.is_amount or b.is_amount for a, b in pairs) >= max(3, 0.4 * len(filled)):
        return True
    edges = zip(*((round(b.left), round(b.x), round(b.right)) for _, b in pairs), strict=True)
    return max(xs.count(x) for xs in edges for x in set(xs)) >= max(3, 0.6 * len(filled))
