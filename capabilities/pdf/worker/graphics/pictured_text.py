"""Whether a picture is one of writing, and not a photograph, a logo or a chart."""

import itertools
from typing import NamedTuple

from ..bindings.pixels import ground_of, ink_table

_MOST_INK = 0.4
# In points.
_STRIP = 120  # the picture is looked at in strips, so that a skewed scan still has level lines
_LINE = (2.5, 24)  # the heights of a line's letters
_LEADING = 4
_BUSY = 6  # strokes in a row of a strip


class _Lines(NamedTuple):
    most: int  # in any strip
    # The shares that lie in lines.
    strokes: float
    ink: float
    area: float

    @property
    def are_prose(self) -> bool:
        return self.most >= 3 and self.strokes > 0.72 and self.ink > 0.5

    @property
    def are_a_table(self) -> bool:
        """A table's rules and shades take much of the ink."""
        return self.most >= 10 and self.strokes > 0.5 and self.ink > 0.3 and self.area > 0.15


def shows_writing(rows: list[bytearray], scale: float) -> bool:
    """Return whether rows of grey pixels, `scale` to a point, show writing."""
    if not (greys := b"".join(rows)):
        return False
    ink, width = greys.translate(ink_table(ground_of(greys))), len(rows[0])
    if not 0 < ink.count(1) < _MOST_INK * len(ink):
        return False
    level = _lines([ink[start : start + width] for start in range(0, len(ink), width)], scale)
    if level.are_prose or level.are_a_table:
        return True
    return _lines([ink[x::width] for x in range(width)], scale).are_prose


def _lines(rows: list[bytes], scale: float) -> _Lines:
    step, leading = int(_STRIP * scale) + 1, int(_LEADING * scale) + 1
    most = all_strokes = strokes = ink = area = 0
    for left in range(0, len(rows[0]), step):
        strip = [row[left : left + step] for row in rows]
        counts = [row.count(b"\0\1") for row in strip]
        all_strokes, lines, end = all_strokes + sum(counts), 0, 0
        for is_busy, run in itertools.groupby(counts, _BUSY.__le__):
            band = list(run)
            start, end = end, end + len(band)
            # Bars and hatching cross each row alike, and letters don't.
            if not (is_busy and _LINE[0] <= len(band) / scale <= _LINE[1] and len(set(band)) > 2):
                continue
            beside = counts[max(start - leading, 0) : start], counts[end : end + leading]
            if all(4 * min(side, default=0) <= max(band) for side in beside):
                pixels = b"".join(strip[start:end])
                strokes, ink, area = strokes + sum(band), ink + pixels.count(1), area + len(pixels)
                lines += max(band) >= 2 * _BUSY
        most = max(most, lines)
    whole = b"".join(rows)
    return _Lines(most, strokes / (all_strokes or 1), ink / whole.count(1), area / len(whole))
