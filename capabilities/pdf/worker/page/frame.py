"""The page as it is shown: cropped, turned, and measured in points from its top left corner."""

import math
from typing import Any

import pypdfium2.raw as raw

from ...messages import Box
from .sheet import Rectangle


class Frame:
    def __init__(self, page: Any, unit: float) -> None:
        """`unit` is how many points one unit of the page's own space has."""
        self._bounds: Rectangle = page.get_bbox()
        self._quarters = raw.FPDFPage_GetRotation(page)  # clockwise
        self._unit = unit
        self.width: float = page.get_width() * unit
        self.height: float = page.get_height() * unit

    def box_of(self, rectangle: Rectangle) -> Box:
        """Return where a rectangle of the page's own space is shown, clipped to the page."""
        left, bottom, right, top = self._bounds
        # How far each side is from the same side of the page, clockwise from the left one.
        insets = [rectangle[0] - left, top - rectangle[3], right - rectangle[2]]
        insets.append(rectangle[1] - bottom)
        a, b, c, d = (insets[(side - self._quarters) % 4] * self._unit for side in range(4))
        xs = sorted(_within(x, self.width) for x in (a, self.width - c))
        ys = sorted(_within(y, self.height) for y in (b, self.height - d))
        return xs[0], ys[0], xs[1], ys[1]


def _within(place: float, length: float) -> float:
    place = min(max(0.0, place), length)
    return round(place, 2) if math.isfinite(place) else 0.0
