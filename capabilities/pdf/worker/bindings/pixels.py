"""Part of a page as it is drawn, for what only rendering can tell."""

import ctypes
import math
import re

import pypdfium2.raw as raw

from .reading import Reading
from .rectangles import Rectangle, area

_MOST_PIXELS = 4_000_000
_LONGEST_SIDE = 8000
_FAINTEST = 6  # of 255; the eye finds no smaller step in a letter
_INK = 40  # of 255, from the ground
_RUN = re.compile(b"\1+")


class Pixels:
    """The page's own rotation must have been taken off."""

    def __init__(self, reading: Reading, region: Rectangle, scale: float) -> None:
        page = reading.page
        region = region if all(map(math.isfinite, region)) else (0, 0, 0, 0)
        left, bottom, right, top = region
        longest = max(right - left, top - bottom, 1)
        scale = min(scale, math.sqrt(_MOST_PIXELS / (area(region) or 1)), _LONGEST_SIDE / longest)
        self.scale, self._left, self._top = scale, left, top
        self._width = max(math.ceil((right - left) * scale), 1)
        self._height = max(math.ceil((top - bottom) * scale), 1)
        self._stride = 4 * self._width
        self._data = bytearray(b"\xff") * (self._stride * self._height)
        buffer = ctypes.byref(ctypes.c_char.from_buffer(self._data))
        size = self._width, self._height
        bitmap = raw.FPDFBitmap_CreateEx(*size, raw.FPDFBitmap_BGRx, buffer, self._stride)
        page_left, _, _, page_top = page.get_bbox()
        shift = (page_left - left) * scale, (top - page_top) * scale
        matrix, clip = raw.FS_MATRIX(scale, 0, 0, scale, *shift), raw.FS_RECTF(0, 0, *size)
        with reading.objects.without(reading.objects.too_large):
            raw.FPDF_RenderPageBitmapWithMatrix(bitmap, page, matrix, clip, raw.FPDF_ANNOT)
        raw.FPDFBitmap_Destroy(bitmap)

    def differs(self, other: "Pixels", box: Rectangle) -> bool:
        """Return whether the eye could tell two drawings of one region apart within `box`."""
        starts, length = self._rows(box)
        for start in starts:
            one, two = self._data[start : start + length], other._data[start : start + length]
            if one != two and any(abs(a - b) > _FAINTEST for a, b in zip(one, two, strict=True)):
                return True
        return False

    def greys(self, box: Rectangle) -> list[bytearray]:
        """Return the rows within `box`, from the top. Green stands for brightness."""
        starts, length = self._rows(box)
        return [self._data[start + 1 : start + length : 4] for start in starts]

    def colour_at(self, x: float, y: float) -> bytearray:
        starts, _ = self._rows((x, y, x, y))
        return self._data[starts.start : starts.start + 3]

    def count_strokes(self, box: Rectangle) -> int:
        """Return the most ink strokes that a straight line through `box` would cross."""
        rows = self.greys(box)
        if box[3] - box[1] > 2 * (box[2] - box[0]):
            rows = list(map(bytearray, zip(*rows, strict=True)))
        if not (whole := b"".join(rows)):
            return 0
        is_ink = ink_table(ground_of(whole))
        return max(len(_RUN.findall(row.translate(is_ink))) for row in rows)

    def _rows(self, box: Rectangle) -> tuple[range, int]:
        """Return where each row of `box` starts in the data, and its length."""
        scale, width, height = self.scale, self._width, self._height
        box = box if math.isfinite(sum(box)) else (0, 0, 0, 0)
        left = int(min(max((box[0] - self._left) * scale, 0), width))
        right = int(min(max((box[2] - self._left) * scale + 1, 0), width))
        top = int(min(max((self._top - box[3]) * scale, 0), height))
        bottom = int(min(max((self._top - box[1]) * scale + 1, 0), height))
        stride = self._stride
        return range(top * stride + 4 * left, bottom * stride, stride), 4 * max(right - left, 0)


def ground_of(greys: bytes) -> int:
    """Return the middle grey, which is the paper's wherever ink is the lesser part."""
    sample = sorted(greys[:: len(greys) // 2000 | 1])
    return sample[len(sample) // 2]


def ink_table(ground: int) -> bytes:
    """Return a `translate` table: 1 for each grey that stands out from `ground`, else 0."""
    darker, lighter = max(ground - _INK, 0), max(255 - ground - _INK, 0)
    return b"\1" * darker + b"\0" * (256 - darker - lighter) + b"\1" * lighter
