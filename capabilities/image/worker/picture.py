"""The parser behind `image`. The host calls the public methods of `Picture`, on one file."""

import functools
import io
from collections.abc import Callable
from typing import BinaryIO

from PIL import Image

from ...core.refusals import refuse
from ..formats import FORMATS, Format
from .colours import suited
from .decoding import Source, explained
from .encoding import carried_over, encoded
from .metadata import metadata_of

# The file, its width and height, the number of frames that it leaves out, and warnings.
Written = tuple[bytes, int, int, int, list[str]]

_MOST_BYTES = 60 << 20  # the new file must fit one message to the host
_MOST_WARNINGS = 3


class Picture:
    @classmethod
    def preload(cls) -> None:
        """Trigger Pillow's lazy imports, since a confined worker may be unable to import."""
        for mode in ("RGBA", "I;16", "LAB"):
            Image.new(mode, (2, 2)).save(file := io.BytesIO(), "TIFF")
            for suffix in (".png", ".jpg", ".gif", ".pdf"):
                made = cls(file).resize(suffix, 1, 1)[0]
                if suffix != ".pdf":
                    cls(io.BytesIO(made)).metadata()

    def __init__(self, file: BinaryIO) -> None:
        with explained():
            self._source = Source(file)

    def dimensions(self) -> tuple[int, int]:
        return self._source.size

    def metadata(self) -> dict[str, str]:
        with explained():
            return metadata_of(self._source)

    def resize(self, suffix: str, width: int, height: int) -> Written:
        return self._written(FORMATS[suffix], functools.partial(_fitted, width, height))

    def crop(self, suffix: str, x: int, y: int, width: int, height: int) -> Written:
        return self._written(FORMATS[suffix], functools.partial(_cropped, x, y, width, height))

    def convert(self, suffix: str) -> Written:
        return self._written(FORMATS[suffix], Image.Image.copy)

    def _written(self, target: Format, edit: Callable[[Image.Image], Image.Image]) -> Written:
        """Edit and encode the frames. `edit` must return a copy, since Pillow reuses its frame."""
        source = self._source
        warnings: list[str] = []
        with explained():
            options = carried_over(source, target)
            numbers = source.frame_numbers()
            kept = numbers if target.holds in ("pages", source.sequence) else numbers[:1]
            frames = [edit(suited(frame, target, warnings.append)) for frame in source.frames(kept)]
            if target.name == "ICO":
                frames = [_fitted(target.longest_side, target.longest_side, frames[0])]
            data = encoded(frames, target, options)
        if len(data) > _MOST_BYTES:
            limit = f"The new file would have over {_MOST_BYTES >> 20} MiB"
            refuse("resource_limit", f"{limit}. Make the image smaller, or use .jpg.")
        return data, *frames[0].size, len(numbers) - len(kept), warnings[:_MOST_WARNINGS]


def _fitted(width: int, height: int, frame: Image.Image) -> Image.Image:
    scale = min(width / frame.width, height / frame.height)
    if scale >= 1:
        return frame.copy()
    size = max(round(frame.width * scale), 1), max(round(frame.height * scale), 1)
    if frame.mode == "1":  # in black and white alone, thin lines would vanish
        frame = frame.convert("L")
    # Lanczos overshoots at edges. Samples of over 8 bits are often data, so keep them in range.
    is_deep = frame.mode.startswith(("I", "F"))
    return frame.resize(size, Image.Resampling.BOX if is_deep else Image.Resampling.LANCZOS)


def _cropped(x: int, y: int, width: int, height: int, frame: Image.Image) -> Image.Image:
    if x + width > frame.width or y + height > frame.height:
        refuse(
            "invalid_argument",
            f"A crop of {width}x{height} at ({x}, {y}) reaches outside the image, which is "
            f"{frame.width}x{frame.height}. The arguments are x, y, width, height.",
        )
    return frame.crop((x, y, x + width, y + height))
