"""The columns that a heading stands for, which may be more than it lies over."""

import itertools

from .columns import Columns
from .pieces import Piece, Tier
from .ruling import Ruling
from .wording import is_amount

_WIDEST = 16  # columns to each side of a heading


def widen_headings(tiers: list[Tier], columns: Columns, ruling: Ruling, floor: float) -> None:
    """Widen each heading to the columns that it spans. The body starts at the y `floor`."""
    for number in range(len(tiers)):
        if not _tile(tiers[number], tiers[number + 1 :]):
            _find_spans(tiers[number], tiers[number + 1 :], columns, ruling, floor)
    for upper, lower in itertools.pairwise(tiers):
        _share_spans(upper, lower, ruling)


def has_rule_between(above: Piece, piece: Piece, ruling: Ruling) -> bool:
    return any(rule.start < piece.x < rule.end for rule in ruling.between(above.y, piece.y))


def _tile(tier: Tier, below: list[Tier]) -> bool:
    """Give each piece one repetition, if the headings beneath repeat once for each piece."""
    pieces = [piece for piece in tier if piece.first > 0]
    lower = [piece for piece in below[0] if piece.first > 0] if below else []
    count, spare = divmod(len(lower), max(len(pieces), 1))
    are_alike = any(a.text == b.text for a, b in itertools.pairwise(pieces))  # they only wrap
    if len(pieces) < 2 or count < 2 or spare or are_alike:
        return False
    rounds = [lower[start : start + count] for start in range(0, len(lower), count)]
    names = {tuple(piece.text for piece in some) for some in rounds}
    spans = [(some[0].first, some[-1].last) for some in rounds]
    pairs = list(zip(pieces, spans, strict=True))
    is_series = len(names) == 1 and len(set(*names)) == count
    if not is_series or not all(a <= piece.first and piece.last <= b for piece, (a, b) in pairs):
        return False
    for piece, span in pairs:
        piece.at(*span)
    return True


def _share_spans(upper: Tier, lower: Tier, ruling: Ruling) -> None:
    """Give the lines of a heading that wraps the same columns, though one line is shorter."""
    for above, below in itertools.product(upper, lower):
        first, last = min(above.first, below.first), max(above.last, below.last)
        is_centred = abs(above.x - below.x) < 1.5 and below.top - above.bottom < 0.5 * below.size
        are_alone = sum(p.first <= last and p.last >= first for p in upper + lower) == 2
        if is_centred and are_alone and not has_rule_between(above, below, ruling):
            above.at(first, last)
            below.at(first, last)


def _find_spans(
    tier: Tier, below: list[Tier], columns: Columns, ruling: Ruling, floor: float
) -> None:
    """Widen each heading to the columns that a rule beneath it marks, or that it is centred on."""
    for number, piece in enumerate(tier):
        if piece.words[0].style.turn != 0 or (piece.last == 0 and len(columns) > 1):
            continue
        least = tier[number - 1].last + 1 if number else min(1, piece.first)
        most = tier[number + 1].first - 1 if number + 1 < len(tier) else len(columns) - 1
        walls = ruling.walls_at(piece.y)
        least = max([least, *(columns.at(x + 1) for x in walls if x < piece.x)])
        most = min([most, *(columns.at(x - 1) for x in walls if x > piece.x)])
        if least > piece.first or most < piece.last or least == most:
            continue
        lower = [other for lower_tier in below for other in lower_tier]
        span = _underlined(piece, tier, lower, columns, ruling, floor) or _centred(
            piece, lower, columns, least, most
        )
        if span and least <= span[0] <= piece.first and piece.last <= span[1] <= most:
            piece.at(*span)


def _underlined(
    piece: Piece, tier: Tier, lower: list[Piece], columns: Columns, ruling: Ruling, floor: float
) -> tuple[int, int] | None:
    for rule in ruling.between(piece.y, floor):
        if rule.start < piece.x < rule.end:
            others = [p for p in tier + lower if p.y < rule.at and rule.start < p.x < rule.end]
            is_its_own = all(p.left < piece.right and piece.left < p.right for p in others)
            under = [
                n for n, (a, b) in enumerate(columns.extents) if rule.start < (a + b) / 2 < rule.end
            ]
            is_over_others = any(p.y > rule.at for p in lower)
            if is_its_own and under and under[0] > 0 and (is_over_others or len(under) == 1):
                return under[0], under[-1]
            return None
    return None


def _centred(
    piece: Piece, lower: list[Piece], columns: Columns, least: int, most: int
) -> tuple[int, int] | None:
    beneath: dict[int, list[Piece]] = {}
    for other in lower:
        if other.first == other.last:
            beneath.setdefault(other.first, []).append(other)
    names = {n: " ".join(p.text for p in pieces) for n, pieces in beneath.items()}

    def offset(first: int, last: int) -> float:
        """Return how far the piece is from the middle of the amounts, or of their headings."""
        left, right = columns.extents[first][0], columns.extents[last][1]
        wide = min([left, *(p.left for p in beneath.get(first, ()))])
        far = max([right, *(p.right for p in beneath.get(last, ()))])
        return min(abs((a + b) / 2 - piece.x) for a, b in ((left, right), (wide, far)))

    def is_a_series(first: int, last: int) -> bool:
        """Return whether the headings beneath are numbers such as years, or repeat beside these."""
        own, count = [names.get(n, "") for n in range(first, last + 1)], last - first + 1
        beside = ([names.get(n + d, "") for n in range(first, last + 1)] for d in (-count, count))
        is_distinct = all(own) and len(set(own)) == count
        return is_distinct and (own in beside or all(is_amount(name.split()[-1]) for name in own))

    left, right = columns.extents[piece.first]
    own = beneath.get(piece.first, [])
    is_at_home = piece.first == piece.last and any(
        abs(a - b) < 1.5
        for start, end in [(left, right), *((p.left, p.right) for p in own)]
        for a, b in ((start, piece.left), (end, piece.right), ((start + end) / 2, piece.x))
    )
    spans = [
        (first, last)
        for first in range(max(least, piece.first - _WIDEST), piece.first + 1)
        for last in range(piece.last, min(most, piece.last + _WIDEST) + 1)
        if first < last and first in names and last in names
    ]
    slack = piece.size * (0.7 if is_at_home else 2.5)
    series = [span for span in spans if is_a_series(*span) and offset(*span) < slack]
    if series:
        return max(series, key=lambda span: span[1] - span[0])
    slack = max(piece.size, min(slack, offset(piece.first, piece.last) / 2))
    near = [span for span in spans if offset(*span) < slack]
    if not near or not is_at_home:
        return min(near, key=lambda span: round(offset(*span) / 3), default=None)
    # Over the middle one of three columns, it is that column's first line unless it is set apart.
    is_apart = not own or own[0].top - piece.bottom > 0.4 * piece.size or own[0].size != piece.size
    return (least, most) if is_apart and (least, most) in near else None
