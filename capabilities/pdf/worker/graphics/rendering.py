"""A picture of a page, or of a part of it. Only the part's pixels are ever made."""

import contextlib
import math
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from .....sandbox.protocol.wire import MAX_VALUE_BYTES
from ....core.refusals import refuse
from ...messages import Box
from ..page.frame import Frame
from .encoder import encode_png

MAX_PIXELS = 100_000_000
_MAX_SIDE = 1 << 20  # in pixels; a page can be a long, thin strip
_MAX_SIDE_OF_CROPPED = 1 << 28  # PDFium places the whole page by 32-bit numbers
_WHITE = (255, 255, 255, 255)
_FLAGS = raw.FPDF_ANNOT | raw.FPDF_REVERSE_BYTE_ORDER


def render(page: Any, number: int, frame: Frame, scale: float, box: Box | None) -> bytes:
    scale *= 1 - 1e-12  # or 792 points at 150 / 72 would be rounded up to 1,651 pixels
    if not (0 < frame.width < math.inf and 0 < frame.height < math.inf):
        refuse("invalid_pdf", f"Failed to read PDF: page {number} has no size")
    left, top, right, bottom = _on_page(box, frame) if box else (0, 0, frame.width, frame.height)
    subject = f"The box on page {number}" if box else f"Page {number}"
    width, height = _pixels(subject, right - left, bottom - top, frame, scale)
    whole = math.ceil(frame.width * scale), math.ceil(frame.height * scale)
    corner = min(round(left * scale), whole[0] - width), min(round(top * scale), whole[1] - height)
    bitmap = pdfium.PdfBitmap.new_native(width, height, raw.FPDFBitmap_BGR, rev_byteorder=True)
    with contextlib.closing(bitmap):
        bitmap.fill_rect(_WHITE, 0, 0, width, height)
        placed = bitmap, page, -corner[0], -corner[1], *whole, 0, _FLAGS
        raw.FPDF_RenderPageBitmap(*placed)
        if page.formenv:
            raw.FPDF_FFLDraw(page.formenv, *placed)
        png = encode_png(memoryview(bitmap.buffer).cast("B"), width, height, bitmap.stride)
    if len(png) > MAX_VALUE_BYTES:
        refuse("resource_limit", f"{subject} makes a PNG over 64 MiB. Use a lower scale.")
    return png


def _on_page(box: Box, frame: Frame) -> Box:
    left, top = max(box[0], 0), max(box[1], 0)
    right, bottom = min(box[2], frame.width), min(box[3], frame.height)
    if left >= right or top >= bottom:
        size = f"{frame.width:g} points wide and {frame.height:g} high"
        refuse("invalid_argument", f"The box lies outside the page, which is {size}.")
    return left, top, right, bottom


def _pixels(subject: str, width: float, height: float, frame: Frame, scale: float) -> list[int]:
    most = _MAX_SIDE_OF_CROPPED / max(frame.width, frame.height)

    def sides(scale: float) -> list[int]:
        return [math.ceil(width * scale), math.ceil(height * scale)]

    def fits(scale: float) -> bool:
        is_small = math.prod(sides(scale)) <= MAX_PIXELS and max(sides(scale)) <= _MAX_SIDE
        return is_small and scale <= most

    if width * scale == 0 or height * scale == 0:
        refuse("invalid_argument", "At this scale the page has no pixels.")
    if fits(scale):
        return sides(scale)
    smaller = min(math.sqrt(MAX_PIXELS / width / height), _MAX_SIDE / max(width, height), most)
    while not fits(advised := float(f"{smaller:.2g}")):
        smaller *= 0.99
    refuse(
        "resource_limit",
        f"{subject} is too large at this scale: the limit is 100 megapixels. "
        f"Use scale={advised:g} or less.",
    )
