"""Whether a page's words are in a picture, and not in its text."""

import ctypes

import pypdfium2.raw as raw

from . import calls, drawings
from .sheet import Sheet

# What is stamped on a scan: a page number or a scanner's name; in a margin, a whole notice.
_LONGEST_STAMP, _LONGEST_IN_MARGINS = 120, 500
_FULL_PAGE, _FULL_BODY = 0.7, 0.5  # of the page's area
_MARGIN = 0.09  # of its height
_OUTLINED_LETTERS = 30


def is_a_scan(sheet: Sheet, text: str) -> bool:
    if len(text) > _LONGEST_IN_MARGINS:
        return False
    share = drawings.share_of_images(sheet.page, sheet.box)
    if not text.strip():
        return share > 0 or drawings.count_curved_paths(sheet.page) >= _OUTLINED_LETTERS
    if share < _FULL_BODY or _has_been_recognized(sheet):
        return False
    left, bottom, right, top = sheet.box
    margin = _MARGIN * (top - bottom)
    is_stamp = share >= _FULL_PAGE and len(text) <= _LONGEST_STAMP
    return is_stamp or not sheet.has_text_in((left, bottom + margin, right, top - margin))


def _has_been_recognized(sheet: Sheet) -> bool:
    """Whether the page has invisible text, which OCR programs lay over the picture."""
    owners = filter(None, (calls.char_object(sheet.handle, index) for index in sheet.samples))
    texts = (ctypes.cast(owner, raw.FPDF_PAGEOBJECT) for owner in owners)
    return raw.FPDF_TEXTRENDERMODE_INVISIBLE in map(raw.FPDFTextObj_GetTextRenderMode, texts)
