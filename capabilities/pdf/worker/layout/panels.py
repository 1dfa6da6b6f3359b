"""Short blocks of text that stand side by side, such as addresses and callouts.

They are too short to be told as columns by their lines. What tells them from a table is that the
page draws each block whole, and that no rows above or beneath keep to the same columns.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from .model import Box, Line, Table, around, is_value, level_groups

_TALLEST = 10  # lines
_LEAST_GUTTER = 1.5  # ems
_WIDEST_GAP = 1.5  # ems, between the lines of a block


class _Block(NamedTuple):
    phrases: list[Line]
    box: Box


def find_panels(items: list[Line | Table]) -> list[list[Line]]:
    """Return the phrases of each block of the first row of panels, from left to right."""
    phrases = [item for item in items if isinstance(item, Line)]
    for drawn in _rows(sorted(phrases, key=lambda phrase: phrase.words[0].order)):
        row = _with_values_beside_labels(sorted(drawn, key=lambda block: block.box.left))
        is_apart = len(row) > 1 and _are_apart(row) and _is_alone(row, items)
        if is_apart and not _is_a_row_of_cells(drawn, phrases):
            return [block.phrases for block in row]
    return []


def _rows(phrases: list[Line]) -> Iterator[list[_Block]]:
    """Yield each series of blocks that are drawn one after the other, side by side."""
    turns = [n for n, (a, b) in enumerate(itertools.pairwise(phrases), 1) if b.y < a.y - a.size / 2]
    row: list[_Block] = []
    for before, turn, after in zip([0, *turns], turns, [*turns[1:], len(phrases)], strict=False):
        second = _block(phrases[turn:after], phrases[turn - 1].bottom)
        if not row or row[-1].phrases[-1] is not phrases[turn - 1]:
            yield from [row] * bool(row)
            row = [_block(phrases[before:turn][::-1], second.box.top)]
            row[0].phrases.reverse()
        row.append(second)
    yield from [row] * bool(row)


def _block(phrases: list[Line], reach: float) -> _Block:
    """Take phrases as far as the height `reach`, and further for as long as no gap parts them."""
    count, widest = 1, 0.7  # a gap that is like those between the block's lines does not part it
    for before, phrase in itertools.pairwise(phrases[: 4 * _TALLEST]):
        is_within = min(phrases[0].y, reach) <= phrase.y <= max(phrases[0].y, reach)
        gap = -phrase.shared_height(before) / min(phrase.size, before.size)
        if not is_within and (gap > widest or phrase.shared_width(around(phrases[:count])) <= 0):
            break
        count, widest = count + 1, max(widest, min(gap + 0.1, _WIDEST_GAP))
    return _Block(phrases[:count], around(phrases[:count]))


def _with_values_beside_labels(row: list[_Block]) -> list[_Block]:
    """Join each block to the one before it, if that has the labels of its lines."""
    joined = row[:1]
    for block in row[1:]:
        labels, values = level_groups(joined[-1].phrases), level_groups(block.phrases)
        is_paired = len(labels) == len(values) and all(
            abs(label[0].y - value[0].y) < 1 for label, value in zip(labels, values, strict=True)
        )
        is_paired = is_paired and not all(map(_is_a_labelled_value, values))
        has_colons = all(label[-1].words[-1].text.endswith(":") for label in labels)
        if has_colons or (is_paired and not _reads_on(block)):
            phrases = joined.pop().phrases + block.phrases
            joined.append(_Block(phrases, around(phrases)))
        else:
            joined.append(block)
    return joined


def _are_apart(row: list[_Block]) -> bool:
    """Return whether gutters part the blocks, and their lines do not pair up as a table's do."""
    size = min(block.phrases[0].size for block in row)
    if any(b.box.left - a.box.right < _LEAST_GUTTER * size for a, b in itertools.pairwise(row)):
        return False
    if any(all(is_value(phrase.text()) for phrase in block.phrases) for block in row):
        return False
    heights = [[line[0].y for line in level_groups(block.phrases)] for block in row]
    fewest, *_, most = sorted(heights, key=len)
    if len(fewest) < 2 or len(most) > _TALLEST:
        return False
    if any(all(abs(y - other) > 0.2 * size for other in most) for y in fewest):
        return True
    if all(map(_is_a_labelled_value, level_groups(row[-1].phrases))):
        return True  # a summary has its own labels
    # A column that is drawn whole has gaps where the cells beside it wrap.
    pitches = [b - a for some in heights for a, b in itertools.pairwise(some)]
    is_uneven = len(fewest) < len(most) or all(map(_reads_on, row))
    return is_uneven and max(pitches) < 1.7 * size


def _is_a_labelled_value(phrases: list[Line]) -> bool:
    return len(phrases) == 2 and not is_value(phrases[0].text()) and is_value(phrases[1].text())


def _reads_on(block: _Block) -> bool:
    """Return whether a block is a few lines of one sentence."""
    first, *rest = (phrase.words[0].text[0] for phrase in block.phrases)
    return len(rest) < 4 and not first.islower() and any(map(str.islower, rest))


def _is_alone(row: list[_Block], items: list[Line | Table]) -> bool:
    """Return whether nothing else stands level with the blocks."""
    box = around([block.box for block in row])
    own = {phrase for block in row for phrase in block.phrases}
    return all(item in own or item.shared_height(box) < min(2, item.height / 4) for item in items)


def _is_a_row_of_cells(row: list[_Block], phrases: list[Line]) -> bool:
    """Return whether a line nearby has a cell in line with each block."""
    box, size = around([block.box for block in row]), row[0].phrases[0].size
    near = [p for p in phrases if not box.holds(p) and p.shared_height(box) > -3 * size]
    for side in ([p for p in near if p.y < box.y], [p for p in near if p.y > box.y]):
        if all(any(_lines_up(phrase, block.box) for phrase in side) for block in row) and (
            len(row) > 2 or max(map(len, level_groups(side))) <= len(row) + 1
        ):
            return True
    return False


def _lines_up(one: Box, other: Box) -> bool:
    return min(abs(one.left - other.left), abs(one.x - other.x), abs(one.right - other.right)) < 2
