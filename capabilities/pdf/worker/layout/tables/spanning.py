"""Cells that stand beside several rows. Each is given in the first of its rows."""

import bisect
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .columns import Columns
from .pieces import Piece, Tier
from .rows import are_two_amounts
from .ruling import Ruling


class Spanning(NamedTuple):
    pieces: list[Piece]
    top: float  # its first row is the first beneath this


def find_spanning(tiers: list[Tier], columns: Columns, ruling: Ruling) -> list[Spanning]:
    found: list[Spanning] = []
    inner = ruling.between(tiers[0][0].y, tiers[-1][0].y)
    is_leading = True  # only the first columns name groups of rows
    for column, (left, right) in enumerate(columns.extents):
        cuts = [rule.at for rule in inner if rule.start < (left + right) / 2 < rule.end]
        count = len(found)
        bands = [list(run) for _, run in itertools.groupby(tiers, _band_of(cuts))]
        for band in (band for band in bands if len(band) > 1):
            own = [piece for tier in band for piece in tier if piece.first == column]
            heights = [
                tier[0].y
                for tier in band
                if any(p.first > column or (p.first < column and not is_leading) for p in tier)
            ]
            if not own or len(heights) < 2 or any(piece.last > column for piece in own):
                continue
            blocks = _blocks(own, columns)
            is_lone = len(blocks) == 1 or blocks[1][0].top > heights[-1]  # a note may follow
            if is_lone and _is_a_merged_cell(blocks[0], heights, columns, ruling):
                found.append(Spanning(blocks[0], heights[0] - 1))
            elif _may_be_centred(blocks, heights, is_leading=is_leading, is_ruled=len(bands) > 1):
                found += _centred_groups(blocks, heights)
        is_leading &= len(found) > count or (column == 0 and len(columns) > 3)
    return found


def _band_of(cuts: list[float]) -> Callable[[Tier], int]:
    return lambda tier: bisect.bisect(cuts, tier[0].y)


def _is_a_merged_cell(
    own: list[Piece], heights: list[float], columns: Columns, ruling: Ruling
) -> bool:
    """Return whether rules between the rows come up to the cell's wall, and stop there."""
    column = own[0].first
    walls = [x for x in columns.bounds[max(column - 1, 0) : column + 1] if x in columns.walls]
    rules = ruling.between(heights[0], heights[-1])
    is_one_for_each = len(own) > max(len(rules), 2) and not any(p.text[0].islower() for p in own)
    stops = any(abs(end - x) < 4 for rule in rules for end in rule[1:] for x in walls)
    return stops and not is_one_for_each


def _may_be_centred(
    blocks: list[list[Piece]], heights: list[float], *, is_leading: bool, is_ruled: bool
) -> bool:
    """Return whether blocks may be centred on groups of rows, and not just a sparse column."""
    first = blocks[0][0]
    if first.words[0].style.turn != 0:
        return True
    if first.y < heights[0] + 0.35 * first.size:
        return False
    middles = [(block[0].y + block[-1].y) / 2 for block in blocks]
    is_between_rows = any(all(abs(m - y) > 0.35 * first.size for y in heights) for m in middles)
    if is_leading:
        return is_between_rows or is_ruled or len(blocks) > 1
    return is_between_rows and all(len(block) == 1 for block in blocks)


def _blocks(pieces: list[Piece], columns: Columns) -> list[list[Piece]]:
    """Return the pieces of a column, in runs that could each be the lines of one cell."""
    blocks = [pieces[:1]]
    for above, piece in itertools.pairwise(pieces):
        is_apart = piece.top - above.bottom > 0.7 * piece.size
        if is_apart or are_two_amounts(above, piece) or columns.wrapping(above, piece) > 1:
            blocks.append([])
        blocks[-1].append(piece)
    return blocks


def _centred_groups(blocks: list[list[Piece]], heights: list[float]) -> Iterator[Spanning]:
    """Yield each block with its top, if the blocks are centred on groups of the rows."""
    groups, start = [], 0
    for block in blocks:
        if start == len(heights):
            return
        mirrored = block[0].y + block[-1].y - heights[start]
        end = min(range(start, len(heights)), key=lambda n: abs(heights[n] - mirrored))
        if abs(heights[end] - mirrored) > 0.9 * block[0].size:
            return
        groups.append(Spanning(block, heights[start] - 1))
        start = end + 1
    if start == len(heights):
        yield from groups
