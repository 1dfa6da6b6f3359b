"""Decodes an untrusted image file into frames, rotated as its EXIF orientation says."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import BinaryIO

from PIL import ExifTags, Image, UnidentifiedImageError

from ....sandbox.results import UnwrapError
from ...core.refusals import refuse
from ..formats import Sequence

MOST_PIXELS = 120_000_000  # of all frames together; the largest cameras give 108 million
MOST_FRAMES = 2000
_TOO_LARGE = (
    f"The image is too large: it may have {MOST_PIXELS // 10**6} million pixels, in all its frames "
    "together. Use a smaller copy."
)
_ROOM_TO_DECODE = 8 << 20
# Pillow knows these, but decodes them only with another program's help, or not at all.
_NOT_DECODED = ("EPS", "WMF", "MPEG", "BUFR", "GRIB", "HDF5")
# In formats that are not listed here, extra frames are layers, other sizes or depth maps.
_SEQUENCES: dict[str | None, Sequence] = {
    **dict.fromkeys(("GIF", "PNG", "WEBP", "AVIF", "FLI"), "animation"),
    **dict.fromkeys(("TIFF", "DCX", "IM", "SPIDER"), "pages"),
}
_PREVIEW_OR_MASK = 0b101  # in a TIFF's NewSubfileType
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = [_TURNS[orientation] for orientation in (5, 6, 7, 8)]
_DAMAGED = "The image is damaged or cut short, or a rare kind of its format. Use another copy."
_LOOKALIKES = {
    b"%PDF-": "This is a PDF, not an image. Render a page with pdf.pageImage.",
    b"<svg": "This is an SVG drawing, which can't be read. Use a PNG of it.",
    b"<html": "This is a web page, not an image.",
    b"<!DOCTYPE html": "This is a web page, not an image.",
    b"ftyphei": "This is a HEIC photo, which can't be read. Use a JPEG of it.",
    b"ftypmif1": "This is a HEIC photo, which can't be read. Use a JPEG of it.",
}
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"II*\0", b"MM\0*")

Image.init()  # load every plugin now, since a confined worker may be unable to import
Image.MAX_IMAGE_PIXELS = MOST_PIXELS // 2  # Pillow refuses twice this, before it reserves memory
with contextlib.suppress(ImportError):  # it came with Pillow 11.2
    from PIL import AvifImagePlugin

    AvifImagePlugin.DEFAULT_MAX_THREADS = 1  # a worker can't start threads


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turn whatever a decoder raises into a refusal. Its own message could name a host path."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (UnwrapError, MemoryError):
        raise
    except Image.DecompressionBombError:
        refuse("resource_limit", _TOO_LARGE)
    except Exception:
        bytearray(_ROOM_TO_DECODE)  # raises MemoryError if that was the cause, which decoders hide
        refuse("invalid_document", _DAMAGED)


class Source:
    """An image file. Use it inside `explained`."""

    def __init__(self, file: BinaryIO) -> None:
        try:
            self.image = image = Image.open(file)
        except UnidentifiedImageError:
            file.seek(0)
            refuse("invalid_document", _what_it_is(file.read(1024)))
        if image.format in _NOT_DECODED:
            refuse("invalid_document", f"{image.format} files can't be read. Use a PNG of it.")
        if image.format in ("PNG", "ICNS"):  # only loading gives their EXIF or their true size
            image.load()
        self.sequence = _SEQUENCES.get(image.format)
        self.exif = Image.Exif()
        with contextlib.suppress(Exception):  # the pixels are usable even if the EXIF is not
            self.exif = image.getexif()
        # Pillow itself turns each page of a TIFF.
        orientation = image.format != "TIFF" and self.exif.get(ExifTags.Base.Orientation)
        self._turn = _TURNS.get(orientation) if isinstance(orientation, int) else None

    @property
    def size(self) -> tuple[int, int]:
        width, height = self.image.size
        return (height, width) if self._turn in _SIDEWAYS else (width, height)

    @property
    def dpi(self) -> tuple[float, float] | None:
        with contextlib.suppress(KeyError, TypeError, ValueError):
            across, down = map(float, self.image.info["dpi"])
            if 1 < across < 65_536 and 1 < down < 65_536:  # 1 stands for "not known"
                return (down, across) if self._turn in _SIDEWAYS else (across, down)
        return None

    def frame_numbers(self) -> list[int]:
        """Return the numbers of the frames that a viewer shows, without previews and masks."""
        image, first = self.image, self.image.tell()
        count = getattr(image, "n_frames", 1) if self.sequence else 1
        if count > MOST_FRAMES:
            refuse("resource_limit", f"An image may have {MOST_FRAMES} frames, not {count}.")
        numbers = list(range(first, first + count))
        if image.format == "TIFF" and count > 1:
            numbers[1:] = filter(self._is_a_page, numbers[1:])
            image.seek(first)
        return numbers[1:] if count > 1 and image.info.get("default_image") else numbers

    def frames(self, numbers: list[int]) -> Iterator[Image.Image]:
        """Yield the frames. Each is valid only until the next, since Pillow reuses the object."""
        image, pixels = self.image, 0
        if self.sequence == "animation" and image.width * image.height * len(numbers) > MOST_PIXELS:
            refuse("resource_limit", _TOO_LARGE)
        for number in numbers:
            if number != image.tell():
                image.seek(number)
            if (pixels := pixels + image.width * image.height) > MOST_PIXELS:
                refuse("resource_limit", _TOO_LARGE)
            image.load()
            yield image if self._turn is None else image.transpose(self._turn)

    def _is_a_page(self, number: int) -> bool:
        self.image.seek(number)
        return not self.image.getexif().get(ExifTags.Base.NewSubfileType, 0) & _PREVIEW_OR_MASK


def _what_it_is(head: bytes) -> str:
    if not head:
        return "The file is empty."
    if head.startswith(_SIGNATURES):
        return _DAMAGED
    named = (message for mark, message in _LOOKALIKES.items() if mark in head)
    return next(named, "This is not an image, or not of a format that can be read.")
