"""Reads a page: finds its text, decides which way is up, reads each box, and orders the pieces."""

import functools
import math
from collections.abc import Callable

from PIL import Image, ImageStat

from .box import Box
from .confidence import Reading, unsure_share
from .detection import Detector
from .gutters import split_at_gutters
from .order import Piece, lines_of
from .recognition import Recognizer

_TRIED_BOTH_WAYS = 5
_UPRIGHT_ODDS = 1.05  # favours upright, so that a lone 6 is not read as a 9
_NOISE = 0.5  # a reading with less confidence is taken for a speck or a picture


def read_page(page: Image.Image, detector: Detector, recognizer: Recognizer) -> tuple[str, float]:
    """Return the text, and the share of it that is unsure."""
    paper = ImageStat.Stat(page).median[0]
    read_line = recognizer.start_page()

    @functools.cache
    def read(box: Box) -> Reading:
        return read_line(box.cut_from(page, paper))

    boxes, angle = detector.find(page, paper)
    if _is_upside_down(boxes, read):
        boxes, angle = [box.reversed() for box in boxes], angle + math.pi
    pieces, lines = [], []
    for box in split_at_gutters(boxes, angle, page, paper):
        ways = [box]
        if abs(math.sin(box.angle - angle)) > 0.7:  # a chart's label, or just a tall letter
            ways = [Box(box.x, box.y, box.height, box.width, angle), box, box.reversed()]
        reading = max(map(read, ways), key=lambda reading: reading.evidence)
        lines.append((reading, box.width / box.height))
        if reading.confidence >= _NOISE:
            x, y, width, *_ = ways[0].seen_from(angle)
            pieces.append(Piece(reading.text, x, y, width, box.height))
    return "\n".join(lines_of(pieces)), unsure_share(lines)


def _is_upside_down(boxes: list[Box], read: Callable[[Box], Reading]) -> bool:
    longest = sorted(boxes, key=lambda box: box.height / box.width)[:_TRIED_BOTH_WAYS]
    if sum(read(box).is_clearly_upright for box in longest) > _TRIED_BOTH_WAYS / 2:
        return False  # these readings are needed anyway, so an upright page costs nothing extra
    as_found = sum(read(box).evidence for box in longest)
    return sum(read(box.reversed()).evidence for box in longest) > as_found * _UPRIGHT_ODDS
