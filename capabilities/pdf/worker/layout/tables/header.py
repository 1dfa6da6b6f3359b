"""A table's header: where it ends, which columns each heading stands for, and its rows."""

import itertools
import math
import re

from .columns import Columns
from .pieces import Piece, Tier
from .rows import Row
from .ruling import Ruling
from .wording import is_period

_TALLEST = 16  # tiers
_PLAIN_NUMBER = re.compile(r"[(<>≤≥]?(-?\d{1,6}(\.\d+)?) ?[^\d,]{0,4}(\d{1,3}\D?)?")


def is_data(tier: Tier, left: float) -> bool:
    """Whether a tier is a label with amounts. `left` is where the table starts."""
    amounts = [piece for piece in tier[1:] if piece.is_amount]
    is_labelled = not tier[0].is_amount or tier[0].left < left + 3 * tier[0].size
    are_periods = all(is_period(piece.text) for piece in amounts)
    return is_labelled and not are_periods and 3 * len(amounts) >= len(tier) - 1


def count_header_tiers(tiers: list[Tier], ruling: Ruling) -> int | None:
    """None if nothing tells the header from the rest."""
    left = min(tier[0].left for tier in tiers)
    width = max(tier[-1].right for tier in tiers) - left
    some = tiers[: _TALLEST + 1]
    drawn = [
        sum(rule.end - rule.start for rule in ruling.between(above[0].y, below[0].y)) / (width or 1)
        for above, below in itertools.pairwise(some)
    ]
    celled = next((n for n, tier in enumerate(some) if len(tier) > 1), 0)
    ruled = [n for n, share in enumerate(drawn, 1) if share > 0.9 and n > celled]
    first = next((n for n, tier in enumerate(some) if is_data(tier, left)), None)
    if first is not None and ruled and first < ruled[0] <= first + 2:
        # A unit or a name with a digit passes for an amount, but the row beneath has many more.
        most = max(map(_count_amounts, some[: ruled[0]]))
        first = ruled[0] if _count_amounts(some[ruled[0]]) > 2 * most else first
    if ruled and (first is None or ruled[0] <= first):
        count = ruled[0]
        # A header may have a second row, if that starts no new row of labels.
        for following in ruled[1:] if first is not None or len(ruled) > 1 else ():
            lower = some[count:following]
            is_lower = following <= (first or 0) and any(len(tier) > 1 for tier in lower)
            if not (is_lower and max(map(len, lower)) > max(map(len, some[:count]))):
                break
            count = following
        while _is_a_section(tiers, count - 1, left + width / 4, drawn):
            count -= 1
        return count
    if first is None:
        return None
    if ruled[:1] == [first + 1] and first + 2 not in ruled and _is_a_scale(tiers[first]):
        return first + 1
    # Above the first amounts there may be a section's heading, or the start of their label.
    second = tiers[first][1].left
    while (
        first
        and len(tiers[first - 1]) == 1
        and tiers[first - 1][0].left < min(second, left + width / 4)
    ):
        first -= 1
    # Rows of words may come before the first with amounts. A header has few lines with a label.
    labelled = [tier for tier in tiers[:first] if len(tier) > 1 and tier[0].left < left + 3]
    if len(labelled) > 1 and _is_bold(labelled[0]) and not _is_bold(labelled[1]):
        return tiers.index(labelled[1])
    return (
        None
        if sum(tier[0].text[0].isupper() or tier[0].is_amount for tier in labelled) > 2
        else first
    )


def _count_amounts(tier: Tier) -> int:
    return sum(piece.is_amount for piece in tier)


def _is_bold(tier: Tier) -> bool:
    return all(piece.is_bold for piece in tier)


def _is_a_scale(tier: Tier) -> bool:
    """Whether a tier's numbers only rise or only fall, as headings such as 1, 5 and 10 do."""
    found = (_PLAIN_NUMBER.fullmatch(piece.text) for piece in tier[1:] if piece.is_amount)
    numbers = [float(number[1]) if number else math.nan for number in found]
    steps = [b - a for a, b in itertools.pairwise(numbers)]
    return bool(steps) and (all(step > 0 for step in steps) or all(step < 0 for step in steps))


def _is_a_section(tiers: list[Tier], number: int, most_left: float, drawn: list[float]) -> bool:
    """Whether a tier is the heading of a group of rows, though it is above the first long rule."""
    (piece, *others), is_under_a_rule = tiers[number], number > 0 and drawn[number - 1] > 0.1
    is_lone = not others and piece.left < most_left and number > 0
    return is_lone and (is_under_a_rule or piece.text.endswith(":"))


def header_rows(tiers: list[Tier], columns: Columns, ruling: Ruling, floor: float) -> list[Row]:
    """Each heading stands in the row beneath those above it. `floor` is where the body starts."""
    placed = [_placed(tier, columns) for tier in tiers]
    for number, tier in enumerate(placed):
        _find_spans(tier, placed[number + 1 :], columns, ruling, floor)
    for upper, lower in itertools.pairwise(placed):
        _share_spans(upper, lower, ruling)
    rows: list[Row] = []
    lowest: dict[int, tuple[int, list[Piece]]] = {}  # each column's last cell, and its row
    for piece in itertools.chain(*placed):
        span = range(piece.first, piece.last + 1)
        depth, cell = max((lowest.get(n, (-1, [])) for n in span), key=lambda found: found[0])
        if not (cell and _goes_on(cell[-1], piece, ruling)):
            depth, cell = depth + 1, []
            rows += [{} for _ in range(depth + 1 - len(rows))]
            rows[depth][piece.first] = cell
        cell.append(piece)
        lowest |= dict.fromkeys(span, (depth, cell))
    return rows


def _placed(tier: Tier, columns: Columns) -> Tier:
    placed = columns.place(tier, is_header=True)
    is_amiss = len({piece.first for piece in placed}) < len(placed) or (
        len(placed) == len(columns) - 1
        and placed[-1].last < len(columns) - 1
        and placed[0].first == 0
        and placed[0].left > columns.extents[0][1]
    )
    if is_amiss and not columns.walls and columns.fits_in_order(placed):
        return [p.at(n, n) for n, p in enumerate(placed, len(columns) - len(placed))]
    return placed


def _goes_on(above: Piece, piece: Piece, ruling: Ruling) -> bool:
    is_alike = (above.first, above.last) == (piece.first, piece.last)
    return is_alike and not _has_rule_between(above, piece, ruling)


def _has_rule_between(above: Piece, piece: Piece, ruling: Ruling) -> bool:
    return any(rule.start < piece.x < rule.end for rule in ruling.between(above.y, piece.y))


def _share_spans(upper: Tier, lower: Tier, ruling: Ruling) -> None:
    """Give the lines of a heading that wraps the same columns, though one line is shorter."""
    for above, below in itertools.product(upper, lower):
        first, last = min(above.first, below.first), max(above.last, below.last)
        is_centred = abs(above.x - below.x) < 1.5 and below.top - above.bottom < 0.5 * below.size
        if is_centred and not _has_rule_between(above, below, ruling):
            if sum(p.first <= last and p.last >= first for p in upper + lower) == 2:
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
        """How far the piece is from the middle of the amounts, or of their headings."""
        left, right = columns.extents[first][0], columns.extents[last][1]
        wide = min([left, *(p.left for p in beneath.get(first, ()))])
        far = max([right, *(p.right for p in beneath.get(last, ()))])
        return min(abs((a + b) / 2 - piece.x) for a, b in ((left, right), (wide, far)))

    def is_a_series(first: int, last: int) -> bool:
        """Whether the headings beneath are periods, or come again beside these."""
        own, count = [names.get(n, "") for n in range(first, last + 1)], last - first + 1
        beside = ([names.get(n + d) for n in range(first, last + 1)] for d in (-count, count))
        is_distinct = all(own) and len(set(own)) == count
        return is_distinct and (own in beside or all(is_period(name.split()[-1]) for name in own))

    left, right = columns.extents[piece.first]
    own = beneath.get(piece.first, [])
    is_at_home = piece.first == piece.last and any(
        abs(a - b) < 1.5
        for start, end in [(left, right), *((p.left, p.right) for p in own)]
        for a, b in ((start, piece.left), (end, piece.right), ((start + end) / 2, piece.x))
    )
    spans = [
        (first, last)
        for first in range(max(least, piece.first - _TALLEST), piece.first + 1)
        for last in range(piece.last, min(most, piece.last + _TALLEST) + 1)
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
