"""The words of stamp annotations. PDFium reads only a page's text, so they are lent to a page."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from ...characters import cleaned
from ..bindings import calls
from ..bindings.objects import Objects
from ..bindings.reading import LINE, Reading
from ..bindings.rectangles import Rectangle, has_centre_of
from ..visibility.suspects import INVISIBLE
from . import forms

# The names that the standard and Acrobat give to stamps whose words are drawn as outlines.
_NAMED = re.compile(
    "(?:SB)?(Approved|AsIs|Completed|Confidential|Departmental|Draft|Experimental|Expired|Final"
    "|ForComment|ForPublicRelease|NotApproved|NotForPublicRelease|Rejected|Sold|TopSecret|Void)"
)
_MOST_OBJECTS = 2000
_ANY_SIZE = (612, 792)
_PALE, _FAINT, _LOWEST_INK = 239, 16, 1.0  # of 255, of 255, and points


def read_stamps(page: Any) -> Iterator[tuple[list[str], Rectangle]]:
    """Yield the lines that each stamp shows, and its place in the page's own space."""
    for stamp, box in forms.stamps(page):
        count = min(raw.FPDFAnnot_GetObjectCount(stamp), _MOST_OBJECTS)
        items = [raw.FPDFAnnot_GetObject(stamp, index) for index in range(count)]
        lines = _shown_by(items) if items else []
        named = _NAMED.fullmatch(calls.string(raw.FPDFAnnot_GetStringValue, stamp, b"Name\0"))
        # Programs leave "Draft", the default, on a stamp that is a picture or a signature.
        if named and not lines and not (items and named[0] == "Draft"):
            lines = [re.sub("(?<=[a-z])(?=[A-Z])", " ", named[1]).upper()]
        if lines:
            yield lines, box


def _shown_by(items: list[Any]) -> list[str]:
    with contextlib.ExitStack() as stack:
        page = stack.enter_context(pdfium.PdfDocument.new()).new_page(*_ANY_SIZE)
        for item in items:
            raw.FPDFPage_InsertObject(page, item)
            # The annotation still owns it, so the page must give it up before it is closed.
            stack.callback(raw.FPDFPage_RemoveObject, page, item)
        reading = Reading(page)
        stack.callback(reading.unload)
        reading.load()
        hidden = {index for text in _unseen(reading.objects) for index in reading.drawn(text)}
        units = reading.units
        spans = (range(*line.span()) for line in LINE.finditer(units))
        lines = (cleaned("".join(units[i] for i in span if i not in hidden)) for span in spans)
        return [" ".join(line.split()) for line in lines if line.strip()]


def _unseen(objects: Objects) -> Iterator[int]:
    """Yield the hidden texts, going by colours. Rendering another document's image would crash."""
    colours = zip(*calls.all_colours(objects.text_items), strict=True)
    for (number, box), (*colour, alpha) in zip(objects.boxes.items(), colours, strict=True):
        grounds = (shape for before, shape in objects.shapes.items() if before < number)
        is_blank = min(colour) >= _PALE and not any(has_centre_of(shape, box) for shape in grounds)
        is_tiny = box[3] - box[1] < _LOWEST_INK and box[2] - box[0] > 10 * _LOWEST_INK
        if is_blank or is_tiny or alpha <= _FAINT or objects.modes[number] in INVISIBLE:
            yield number
