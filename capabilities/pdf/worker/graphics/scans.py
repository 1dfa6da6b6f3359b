"""Whether a page's words are in a picture, and not in its text."""

import pypdfium2.raw as raw

from ..bindings.pixels import Pixels
from ..bindings.rectangles import Rectangle, area, around, common, grown, overlap
from ..page.sheet import Sheet
from . import drawings
from .pictured_text import shows_writing

# What is stamped on a scan: a page number or a scanner's name; in a margin, a whole notice.
_LONGEST_STAMP, _LONGEST_IN_MARGINS = 120, 500
_FULL_PAGE, _FULL_BODY = 0.7, 0.5  # of the page's area
_MARGIN = 0.09  # of its height
_OUTLINED_LETTERS = 30
_LEAST_PASTED = 0.05  # of the page's area
_WRITTEN_OVER = 0.02  # of a picture's area
_MOST_PICTURES = 4
_SCALE = 2.0


def is_a_scan(sheet: Sheet, text: str) -> bool:
    if len(text) > _LONGEST_IN_MARGINS:
        return False
    share = drawings.share_of_images(sheet.objects, sheet.box)
    if not text.strip():
        return share > 0 or drawings.count_curved_paths(sheet.objects) >= _OUTLINED_LETTERS
    if share < _FULL_BODY or _has_been_recognized(sheet):
        return False
    left, bottom, right, top = sheet.box
    margin = _MARGIN * (top - bottom)
    is_stamp = share >= _FULL_PAGE and len(text) <= _LONGEST_STAMP
    return is_stamp or not sheet.has_text_in((left, bottom + margin, right, top - margin))


def _has_been_recognized(sheet: Sheet) -> bool:
    """Return whether the page has invisible text, which OCR programs lay over the picture."""
    return raw.FPDF_TEXTRENDERMODE_INVISIBLE in map(
        sheet.objects.modes.__getitem__, sheet.objects.texts
    )


def has_a_pasted_scan(sheet: Sheet) -> bool:
    """Return whether a picture of writing takes up much of a page that also has real text."""
    objects, page = sheet.objects, sheet.box
    if raw.FPDF_PAGEOBJ_IMAGE not in objects.kinds.values() or _has_been_recognized(sheet):
        return False
    texts = objects.boxes.values()
    least = max(_LEAST_PASTED * area(page), sum(map(area, texts)) / 2)
    pictures = [
        box
        for box in _joined_strips([common(b, page) for b in objects.images.values()])
        if area(box) >= least
    ]
    for picture in sorted(pictures, key=area, reverse=True)[:_MOST_PICTURES]:
        # Text over a picture is its OCR layer, or makes it a mere ground.
        if sum(area(common(box, picture)) for box in texts) > _WRITTEN_OVER * area(picture):
            continue
        with objects.without(objects.texts):
            pixels = Pixels(sheet, picture, _SCALE)
        if shows_writing(pixels.greys(grown(picture, -2)), pixels.scale):
            return True
    return False


def _joined_strips(boxes: list[Rectangle]) -> list[Rectangle]:
    """Join the strips into which printer drivers cut a picture."""
    joined = boxes[:1]
    for box in boxes[1:]:
        last = joined[-1]
        if abs(box[0] - last[0]) + abs(box[2] - last[2]) < 1 and overlap(grown(last, 1), box):
            joined[-1] = around((last, box))
        else:
            joined.append(box)
    return joined
