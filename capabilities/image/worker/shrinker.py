"""The program of a worker that takes one PNG, and answers with a JPEG of at most so many bytes."""

import io
import math

from PIL import Image

from ....sandbox.channel import Channel
from ....sandbox.program import Surroundings
from ....sandbox.results import Err, Ok, Result

_LONGEST_SIDE = 2000  # clients shrink a larger picture themselves
_QUALITIES = (85, 70, 50)  # small print suffers less from a low quality than from fewer pixels


class Program:
    revive = None

    def __init__(self, settings: None, surroundings: Surroundings) -> None:
        Image.init()  # a worker could not import a plugin
        Image.new("RGBA", (8, 8)).save(sample := io.BytesIO(), "PNG")
        _shrunk(sample.getvalue(), 10_000).unwrap()

    def warm(self) -> None:
        """Nothing to do: beside decoding a picture, the page faults are small."""

    def serve(self, channel: Channel, job: tuple[bytes, int], file: None) -> None:
        channel.send(_shrunk(*job))


def _shrunk(png: bytes, most_bytes: int) -> Result[tuple[bytes, int, int]]:
    try:
        whole = _on_paper(Image.open(io.BytesIO(png), formats=["PNG"]))
    except Exception:  # decoders raise all sorts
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


def _on_paper(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I"):  # 16 bits of grey, which `convert` would clip
        picture = picture.point(lambda shade: shade / 257)
    picture = picture.convert("RGBA")
    paper = Image.new("RGB", picture.size, "white")
    paper.paste(picture, mask=picture)
    return paper
