"""Reading a page: find its text, see which way is up, read each piece, and put them in order."""

import functools
import math
from collections.abc import Callable

from PIL import Image, ImageStat

from .box import Box
from .detection import Detector
from .order import Piece, lines_of
from .recognition import Reading, Recognizer

_TRIED_BOTH_WAYS = 5
_NOISE = 0.5


def read_page(page: Image.Image, detector: Detector, recognizer: Recognizer) -> str:
    paper = ImageStat.Stat(page).median[0]

    @functools.cache
    def read(box: Box) -> Reading:
        return recognizer.read(box.cut_from(page, paper))

    boxes, angle = detector.find(page, paper)
    if _is_upside_down(boxes, read):
        boxes, angle = [box.reversed() for box in boxes], angle + math.pi
    pieces = []
    for box in boxes:
        upright, reading = box.seen_from(angle), read(box)
        if abs(math.sin(upright.angle)) > 0.7:  # across the rest, as a chart's label is
            reading = max(reading, read(box.reversed()), key=lambda way: way.evidence)
            upright = upright._replace(width=box.height)
        if reading.confidence >= _NOISE:
            pieces.append(Piece(reading.text, *upright[:4]))
    return "\n".join(lines_of(pieces))


def _is_upside_down(boxes: list[Box], read: Callable[[Box], Reading]) -> bool:
    longest = sorted(boxes, key=lambda box: box.height / box.width)[:_TRIED_BOTH_WAYS]
    as_found = sum(read(box).evidence for box in longest)
    return sum(read(box.reversed()).evidence for box in longest) > as_found
