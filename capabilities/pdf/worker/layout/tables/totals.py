"""An invoice's totals, and the small table that stands beside them, such as a summary of its tax.

The two share their lines, and the items' table is just above. Read line by line, all three would be
one table. What tells them apart is that the table on the left has a header of its own, while the
totals have none.
"""

import itertools
from collections.abc import Iterator

from ..model import Box, Line, Word, around, into_lines, without
from .parts import count_beneath, is_a_figure
from .pieces import Piece, Tier, into_tiers, unruled_pieces
from .ruling import UNRULED
from .wording import is_amount

_WIDEST_GAP = 2.0  # between two rows, in ems
_MOST_TOTALS = 8
_REACH = 8  # ems above and beneath the totals, within which the other table is looked for


def totals_and_neighbours(lines: list[Line]) -> Iterator[list[Word]]:
    """Yield the words of each such table, and then those of the totals beside it."""
    for totals in _stacks(lines):
        box = around(words := _words_of(totals))
        reach = _REACH * words[0].size
        near = [w for line in lines if line.shared_height(box) > -reach for w in line.words]
        neighbour = _table_level_with(box, [word for word in near if word.right < box.left])
        if not neighbour or _is_headed(totals[0][1], near):
            continue
        if not _are_of_one_table(neighbour, words, near):
            yield from (neighbour, words)


def _are_of_one_table(left: list[Word], right: list[Word], near: list[Word]) -> bool:
    """Return whether the two are only parts of longer rows, which a line of words interrupts."""
    both = around(left + right)
    others = [word for word in without(near, left + right) if both.holds(word)]
    rows, totals = ([round(line.y) for line in into_lines(side)] for side in (left, right))
    label = right[0]
    has_such_above = any(w.y < both.top and abs(w.left - label.left) < 1 for w in near)
    return (rows[1:] == totals and has_such_above) or any(is_amount(word.text) for word in others)


def _is_headed(amount: Piece, near: list[Word]) -> bool:
    """Return whether a heading stands over an amount, and not the last of the items' amounts."""
    above = into_tiers((w for w in near if 0 < amount.top - w.y < 3 * w.size), UNRULED, {})
    over = [piece for piece in itertools.chain(*above) if piece.shared_width(amount) > 0]
    return bool(over) and not is_a_figure(over[-1])


def _stacks(lines: list[Line]) -> list[list[Tier]]:
    """Return each short series of labelled amounts that end their lines, one beneath the other."""
    stacks: list[list[Tier]] = []
    for line in lines:
        if len(line.words) < 2 or not any(
            map(str.isdigit, line.words[-2].text + line.words[-1].text)
        ):
            continue
        pair = unruled_pieces(line)[-2:]
        if len(pair) == 2 and not pair[0].is_amount and is_a_figure(pair[1]):
            if not (stacks and _follows(stacks[-1][-1], pair)):
                stacks.append([])
            stacks[-1].append(pair)
    return [stack for stack in stacks if 1 < len(stack) <= _MOST_TOTALS]


def _table_level_with(box: Box, words: list[Word]) -> list[Word]:
    """Return the words of a header and the rows beneath it, if they are level with the box."""
    tiers = into_tiers(words, UNRULED, {})
    for number, header in enumerate(tiers):
        if len(header) < 2 or any(map(is_a_figure, header)):
            continue
        table = [header]
        for tier in tiers[number + 1 :]:
            if sum(map(is_a_figure, tier)) < 2 or not _follows(header, tier, table[-1]):
                break
            table.append(tier)
        if len(table) > 1 and around(found := _words_of(table)).shared_height(box) > 0:
            return found
    return []


def _follows(first: Tier, tier: Tier, last: Tier | None = None) -> bool:
    """Return whether a tier keeps to the columns of `first`, close beneath the last row."""
    is_close = tier[0].top - (last or first)[0].bottom < _WIDEST_GAP * tier[0].size
    return is_close and all(count_beneath(piece, first) == 1 for piece in tier[-2:])


def _words_of(tiers: list[Tier]) -> list[Word]:
    return [word for tier in tiers for piece in tier for word in piece.words]
