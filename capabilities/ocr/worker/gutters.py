"""Splits boxes that the detector ran across a narrow gutter, from one column into the next.

A wide blank in a box is a gutter if there is prose on both sides of it, and if the text of several
nearby lines starts where the blank ends.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from PIL import Image

from .box import Box
from .order import PROSE_WIDTH

_ROWS = 16  # a line is scaled to this height in pixels, which averages out noise
_NARROWEST = 0.6  # in line heights; wider than a space between words
_ALIKE = 0.7  # a blank with this share of another's width counts as similar to it
_STUB = 1.5  # in line heights: a letter or two
_NEARBY = 4  # lines above and below
_WITNESSES = 3  # nearby lines, this one included, that must start where a gap ends


def split_at_gutters(
    boxes: list[Box], angle: float, page: Image.Image, paper: int
) -> Iterator[Box]:
    gaps = {box: dict(_gaps(box, page, paper)) for box in boxes}
    starts = [
        _part(box, start, box.width).seen_from(angle)
        for box in boxes
        for start in (0, *(gap for gap, stands_out in gaps[box].items() if stands_out))
        if box.width - start >= PROSE_WIDTH * box.height
    ]

    def is_gutter(box: Box, gap: float) -> bool:
        if min(gap, box.width - gap) < PROSE_WIDTH * box.height:
            return False
        rest = _part(box, gap, box.width).seen_from(angle)
        witnesses = sum(
            abs(other.y - rest.y) < _NEARBY * box.height
            and abs(other.x - other.width / 2 - rest.x + rest.width / 2) < box.height / 2
            for other in starts
        )
        return witnesses >= _WITNESSES

    def is_borrowed(box: Box, start: float, end: float) -> bool:
        """Return whether this end of the box holds only the edge of a neighbour's text."""
        stub = _part(box, start, end)
        is_short = stub.width < _STUB * stub.height
        return is_short and any(other != box and other.covers(stub) for other in boxes)

    for box in boxes:
        start = max((gap for gap in gaps[box] if is_borrowed(box, 0, gap)), default=0)
        end = min((gap for gap in gaps[box] if is_borrowed(box, gap, box.width)), default=box.width)
        cuts = [start, *(gap for gap in gaps[box] if is_gutter(box, gap)), end]
        yield from (_part(box, *ends) for ends in itertools.pairwise(cuts))


def _gaps(box: Box, page: Image.Image, paper: int) -> Iterator[tuple[float, bool]]:
    """Yield the position of each wide blank, and whether it is wider than most in the line.

    The second value matters for monospaced text, whose spaces are all wide and often line up.
    """
    if box.width < PROSE_WIDTH * box.height:
        return
    size = (round(box.width / box.height * _ROWS), _ROWS)
    line = np.asarray(box.cut_from(page, paper).resize(size, Image.Resampling.BOX), np.float32)
    contrast = np.abs(line - np.median(line))[_ROWS // 4 : -_ROWS // 4].max(axis=0)
    inked = np.flatnonzero(contrast > contrast.max() / 3)
    blanks = np.diff(inked)
    is_wide = blanks > _NARROWEST * _ROWS
    most_gutters = box.width / (PROSE_WIDTH * box.height)
    for end, blank in zip(inked[1:][is_wide], blanks[is_wide], strict=True):
        stands_out = np.count_nonzero(blanks > _ALIKE * blank) <= most_gutters
        yield (int(end) / _ROWS - _NARROWEST / 2) * box.height, bool(stands_out)


def _part(box: Box, start: float, end: float) -> Box:
    shift = (start + end - box.width) / 2
    x, y = box.x + shift * math.cos(box.angle), box.y + shift * math.sin(box.angle)
    return box._replace(x=x, y=y, width=end - start)
