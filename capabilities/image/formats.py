"""The formats that a picture can be written in, and what each can hold."""

import posixpath
from collections.abc import Mapping
from typing import Literal, NamedTuple

from ..core.refusals import refuse

# What a file's frames mean. A format with pages can also store an animation's frames, as pages.
Sequence = Literal["animation", "pages"] | None

_OPAQUE = ("L", "RGB")
_COLOUR = ("RGB", "RGBA")
_ANY = ("L", "LA", "RGB", "RGBA")


class Format(NamedTuple):
    name: str  # Pillow's name for the format
    modes: tuple[str, ...]
    holds: Sequence = None
    has_profile: bool = False
    longest_side: int = 2**31 - 1
    options: Mapping[str, object] = {}


_PNG = Format("PNG", ("1", "I;16", *_ANY), "animation", has_profile=True)
_JPEG = Format("JPEG", _OPAQUE, None, True, 65_500, {"quality": 90})
_TIFF = Format("TIFF", ("1", "I;16", "I", "F", *_ANY), "pages", has_profile=True)
FORMATS = {
    ".png": _PNG,
    ".apng": _PNG,
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".jfif": _JPEG,
    ".webp": Format("WEBP", _COLOUR, "animation", True, 16_383, {"quality": 90}),
    ".gif": Format("GIF", _COLOUR, "animation", longest_side=65_535),
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".bmp": Format("BMP", ("1", *_OPAQUE)),
    ".avif": Format("AVIF", _COLOUR, "animation", True, 32_768, {"speed": 8}),
    ".pdf": Format("PDF", ("1", *_OPAQUE), "pages", False, 65_500, {"quality": 90}),
    ".ico": Format("ICO", ("RGBA",), longest_side=256),
    ".jp2": Format("JPEG2000", ("I;16", *_ANY)),
    ".tga": Format("TGA", _ANY, longest_side=65_535),
    ".ppm": Format("PPM", ("RGB",)),
    ".pgm": Format("PPM", ("L", "I;16")),
}


def suffix_of(target: str) -> str:
    """Return the target's suffix as a key of FORMATS, and refuse an unknown suffix."""
    suffix = posixpath.splitext(target)[1].lower()
    if suffix not in FORMATS:
        fault = f"Can't write a '{suffix[:20]}' file" if suffix else "The target has no suffix"
        refuse("invalid_argument", f"{fault}. End its name with one of {' '.join(FORMATS)}.")
    return suffix
