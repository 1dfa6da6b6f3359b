"""The page as it is shown: cropped, turned, and measured in points from its top left corner."""

import functools
import math
from collections.abc import Callable
from typing import Any

import pypdfium2.raw as raw

from ...messages import Box
from .sheet import Rectangle


class Frame:
    def __init__(self, page: Any, read_unit: Callable[[], float]) -> None:
        """`read_unit` gives the page's UserUnit. That is slow, and most Markdown has no box."""
        self._bounds: Rectangle = page.get_bbox()
        self._quarters = raw.FPDFPage_GetRotation(page)  # clockwise
        self._size: tuple[float, float] = page.get_size()
        self._read_unit = read_unit

    @functools.cached_property
    def _unit(self) -> float:
        return self._read_unit()

    @functools.cached_property
    def width(self) -> float:
        return self._size[0] * self._unit

    @functools.cached_property
    def height(self) -> float:
        return self._size[1] * self._unit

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
