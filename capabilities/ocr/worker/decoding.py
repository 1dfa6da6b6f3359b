"""Decodes an untrusted image file into pages of 8-bit grey."""

import contextlib
import io
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageOps, UnidentifiedImageError

from ....sandbox.results import UnwrapError
from ...core.refusals import refuse

MAX_PIXELS = 80_000_000  # A3 at 600 dpi
MAX_PAGES = 50
_ROOM_TO_DECODE = 8 << 20
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")  # not EPS, which runs a program
_TOO_LARGE = f"An image may have {MAX_PIXELS // 10**6} million pixels. Use a smaller copy."

Image.init()  # load every plugin now, since a confined worker can't import


def pages(file: bytes) -> Iterator[Image.Image]:
    """Yield each page of a TIFF, or only the first frame of any other format."""
    with _explained():
        image = Image.open(io.BytesIO(file), formats=_FORMATS)
        count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        if count > MAX_PAGES:
            refuse("resource_limit", f"A TIFF may have {MAX_PAGES} pages, not {count}. Split it.")
        for number in range(count):
            image.seek(number)
            if image.width * image.height > MAX_PIXELS:
                refuse("resource_limit", _TOO_LARGE)
            yield _grey(image)


def samples() -> list[bytes]:
    """Return a line of text in several formats. Reading them triggers Pillow's lazy imports."""
    image = Image.new("RGB", (560, 32), "white")
    ImageDraw.Draw(image).text(
        (8, 4), "Long enough to be searched for a gutter between two columns", "black", font_size=18
    )
    files = []
    for kind in ("PNG", "JPEG", "TIFF", "GIF"):
        image.save(file := io.BytesIO(), kind)
        files.append(file.getvalue())
    return files


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (UnwrapError, MemoryError):
        raise
    except Image.DecompressionBombError:
        refuse("resource_limit", _TOO_LARGE)
    except UnidentifiedImageError:
        refuse(
            "invalid_argument",
            "This is not an image that OCR can read, or it is damaged. "
            "Use a PNG, JPEG, TIFF, BMP, GIF, WebP or PNM file.",
        )
    except Exception:  # decoders raise many kinds, and some messages name a host path
        bytearray(_ROOM_TO_DECODE)  # raises MemoryError if that was the cause, which decoders hide
        refuse("ocr_failed", "The image is damaged or cut short. Try another copy of it.")


def _grey(image: Image.Image) -> Image.Image:
    image.load()
    with contextlib.suppress(ValueError, TypeError, SyntaxError):  # bad EXIF leaves usable pixels
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        return _stretched(image)
    if image.mode == "LAB":
        return image.getchannel("L")
    if image.has_transparency_data:
        return _flattened(image.convert("LA"))
    return image.convert("L")


def _stretched(image: Image.Image) -> Image.Image:
    """Scale deep samples to 8 bits. Pillow would clip them, and a scanner may use only 12."""
    samples = np.nan_to_num(np.array(image, np.float32), copy=False, posinf=0, neginf=0)
    samples -= samples.min()
    samples *= 255 / (samples.max() or 1)
    return Image.fromarray(samples.astype(np.uint8))


def _flattened(image: Image.Image) -> Image.Image:
    """Lay a transparent image on white paper, or on black if all its ink is pale."""
    grey, alpha = image.split()
    shades = grey.histogram(alpha)
    paper = Image.new("L", image.size, 255 if sum(shades[:192]) > sum(shades) / 100 else 0)
    paper.paste(grey, mask=alpha)
    return paper
