"""A parser that takes one PNG, and answers with a JPEG within a given size."""

import io
import math

from PIL import Image

from ....sandbox.results import Err, Ok, Result
from ..formats import FORMATS
from . import colours

_LONGEST_SIDE = 2000  # clients shrink a larger picture themselves
_QUALITIES = (85, 70, 50)  # small print suffers less from a low quality than from fewer pixels


class Shrinker:
    @classmethod
    def preload(cls) -> None:
        Image.init()  # load every plugin now, since a confined worker may be unable to import
        Image.new("RGBA", (8, 8)).save(sample := io.BytesIO(), "PNG")
        cls(sample.getvalue()).within(10_000).unwrap()

    def __init__(self, png: bytes) -> None:
        self._png = png

    def within(self, most_bytes: int) -> Result[tuple[bytes, int, int]]:
        try:
            png = Image.open(io.BytesIO(self._png), formats=["PNG"])
            whole = colours.suited(png, FORMATS[".jpg"], lambda _: None).convert("RGB")
        except Exception:  # decoders raise many kinds of exception
            return Err("The picture is damaged, or too large to decode.", "resource_limit")
        side = min(max(whole.size), _LONGEST_SIDE)
        while side:
            picture = whole.copy()
            picture.thumbnail((side, side), Image.Resampling.LANCZOS)
            for quality in _QUALITIES:
                picture.save(file := io.BytesIO(), "JPEG", quality=quality, optimize=True)
                if file.tell() <= most_bytes:
                    return Ok((file.getvalue(), *picture.size))
            side = int(side * 0.95 * math.sqrt(most_bytes / file.tell()))
        return Err("The answer has no room for the picture.", "resource_limit")
