"""The checks on a page number, a scale and a box, worded alike for every reader."""

import math

from ...sandbox.results import UnwrapError
from ..core.refusals import refuse
from .messages import Box

_FARTHEST = 1e12  # in points: beyond any page, and within a float


def check_page(page: int, count: int) -> None:
    if isinstance(page, bool) or not isinstance(page, int):
        raise TypeError(f"'page' must be int, not {type(page).__name__}")
    if not 1 <= page <= count:
        shown = page if page.bit_length() < 256 else "number"
        refuse("invalid_page", f"Page {shown} out of range (document has {count} pages)")


def require_page(page: int, count: int) -> None:
    """Check a page number for a member that returns no Result, and raise IndexError."""
    try:
        check_page(page, count)
    except UnwrapError as refusal:
        raise IndexError(refusal.error) from None


def check_scale(scale: float) -> None:
    if not 0 < scale < math.inf:
        refuse("invalid_argument", "scale must be a number above 0; 1 is 72 dpi.")


def checked_box(box: Box) -> Box:
    if len(box) != 4 or not (box[0] < box[2] and box[1] < box[3]):
        refuse(
            "invalid_argument",
            "box must be (left, top, right, bottom), in points from the page's top left corner, "
            "with left < right and top < bottom.",
        )
    left, top, right, bottom = (float(max(-_FARTHEST, min(side, _FARTHEST))) for side in box)
    return left, top, right, bottom
