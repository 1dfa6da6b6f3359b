"""A table's header: where it ends, and its rows."""

import itertools
import math
import re

from .columns import Columns
from .header_spans import has_rule_between, widen_headings
from .pieces import Piece, Tier
from .rows import Row
from .ruling import Ruling
from .wording import is_period

_TALLEST = 16  # tiers
_UNIT = re.compile(r"[(\[].*[^\W\d]{2}.*[)\]]|\([nN] ?=.*")  # (95% CI), (1/km), (n = 40)
# A note such as "(dollars in millions)" holds for all the amounts, over whichever it stands.
_SCALE = re.compile(r"\(.*\bin (thousand|million|billion)s\b.*\)", re.IGNORECASE)
_CENTS = re.compile(r"[.,]\d\d$")
_PLAIN_NUMBER = re.compile(r"[(<>≤≥]?(-?\d{1,6}(\.\d+)?) ?[^\d,]{0,4}(\d{1,3}\D?)?")


def is_data(tier: Tier, left: float) -> bool:
    """Return whether a tier is a label with amounts. `left` is where the table starts."""
    amounts = [piece for piece in tier[1:] if piece.is_amount and not _UNIT.fullmatch(piece.text)]
    is_labelled = not tier[0].is_amount or tier[0].left < left + 3 * tier[0].size
    are_periods = all(is_period(piece.text) for piece in amounts)
    return is_labelled and not are_periods and 3 * len(amounts) >= len(tier) - 1


def count_header_tiers(tiers: list[Tier], ruling: Ruling) -> int | None:
    """Count the header's tiers. Return None if nothing tells the header from the body."""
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
        first = ruled[0] if max(map(_count_amounts, tiers[ruled[0] :][:2])) > 2 * most else first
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
    labelled = [tier for tier in labelled if not all(is_period(p.text) for p in tier[1:])]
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
    """Return whether a tier's numbers only rise or only fall, as the headings 1, 5, 10 do."""
    found = (_PLAIN_NUMBER.fullmatch(piece.text) for piece in tier[1:] if piece.is_amount)
    if any(p.text.isdecimal() for p in tier) and _CENTS.search(tier[-1].text):
        return False  # a quantity, a price and their product rise too
    numbers = [float(number[1]) if number else math.nan for number in found]
    steps = [b - a for a, b in itertools.pairwise(numbers)]
    return bool(steps) and (all(step > 0 for step in steps) or all(step < 0 for step in steps))


def _is_a_section(tiers: list[Tier], number: int, most_left: float, drawn: list[float]) -> bool:
    """Return whether a tier above the first long rule heads a group of rows."""
    (piece, *others), is_under_a_rule = tiers[number], number > 0 and drawn[number - 1] > 0.1
    is_lone = not others and piece.left < most_left and number > 0
    return is_lone and (is_under_a_rule or piece.text.endswith(":"))


def header_rows(tiers: list[Tier], columns: Columns, ruling: Ruling, floor: float) -> list[Row]:
    """Stack the headings into rows. `floor` is the y at which the body starts."""
    placed = [_placed(tier, columns) for tier in tiers]
    widen_headings(placed, columns, ruling, floor)
    if len(placed) > 1 and len(placed[0]) == 1 and _SCALE.fullmatch((note := placed[0][0]).text):
        note.at(min(note.first, 1), len(columns) - 1 if note.first else note.last)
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
    return is_alike and not has_rule_between(above, piece, ruling)
