"""A rectangle around a piece of text, at any angle."""

import math
from typing import NamedTuple

from PIL import Image


class Box(NamedTuple):
    x: float  # of its centre
    y: float
    width: float  # along the text
    height: float
    angle: float  # the way that the text runs, in radians clockwise from rightwards

    def reversed(self) -> "Box":
        return self._replace(angle=self.angle + math.pi)

    def seen_from(self, angle: float) -> "Box":
        """Return the box as it lies once a page whose text runs at `angle` is set upright."""
        cos, sin = math.cos(angle), math.sin(angle)
        x, y = self.x * cos + self.y * sin, self.y * cos - self.x * sin
        return self._replace(x=x, y=y, angle=self.angle - angle)

    def covers(self, other: "Box") -> bool:
        """Return whether this box contains the other's centre."""
        own, others = self.seen_from(self.angle), other.seen_from(self.angle)
        return abs(own.x - others.x) < self.width / 2 and abs(own.y - others.y) < self.height / 2

    def cut_from(self, page: Image.Image, paper: int) -> Image.Image:
        """Return the box's contents, upright. Any part off the page gets the shade `paper`."""
        width, height = math.ceil(self.width), math.ceil(self.height)
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        left = self.x - (width * cos - height * sin) / 2
        top = self.y - (width * sin + height * cos) / 2
        matrix = (cos, -sin, left, sin, cos, top)
        return page.transform(
            (width, height),
            Image.Transform.AFFINE,
            matrix,
            Image.Resampling.BICUBIC,
            fillcolor=paper,
        )
