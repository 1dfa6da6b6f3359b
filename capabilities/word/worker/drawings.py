"""The text in a drawing: text boxes, a diagram's labels, a chart's numbers, a picture's title."""

import posixpath
from collections.abc import Iterator

from ...office.worker.drawingml import chart_lines, lines_in, paragraph_text
from ...office.worker.marked_text import Mark
from ...office.worker.spelling import target
from ...pdf import escaping
from .elements import OFF, A, C, Element, R, W, outermost
from .package import Part

_TEXT_BOXES = (
    W + "txbxContent",
    "{http://schemas.microsoft.com/office/word/2006/wordml}txbxContent",
)
_VML = "{urn:schemas-microsoft-com:vml}"
_DIAGRAM = "{http://schemas.openxmlformats.org/drawingml/2006/diagram}relIds"
_PICTURES = (A + "blip", _VML + "imagedata")
_CONTENTS = {*_TEXT_BOXES, _DIAGRAM, *_PICTURES, A + "p", C + "chart", _VML + "textpath"}


def contents(drawing: Element, part: Part) -> Iterator[Element | Mark | str]:
    """Yield the element of each text box, a Mark for each picture, and each other line of text."""
    about = drawing.find("*/{*}docPr")
    if about is not None and about.get("hidden", "0") not in OFF:
        return
    embedded = drawing.find("{*}OLEObject")
    if embedded is not None:
        yield f"[Embedded object, not read: {embedded.get('ProgID', 'unknown')}]"
    for element in outermost(drawing, _CONTENTS):
        if element.tag in _TEXT_BOXES:
            yield element
        elif element.tag in _PICTURES:
            yield _picture(element, about, part)
        elif element.tag == A + "p":
            yield paragraph_text(element).plain
        elif element.tag == _DIAGRAM:
            if data := part.by_id(element.get(R + "dm")):
                yield from lines_in(data.parsed())
        elif element.tag == C + "chart":
            if chart := part.by_id(element.get(R + "id")):
                yield from chart_lines(chart.parsed())
        else:
            yield element.get("string", "")  # WordArt, or a watermark


def _picture(element: Element, about: Element, part: Part) -> Mark:
    said = element.getparent().get("alt") if about is None else about.get("descr")
    words = escaping.inline(" ".join((said or "").split()).replace("[", "(").replace("]", ")"))
    related = part.relationships.get(element.get(R + "embed") or element.get(R + "id") or "")
    return Mark("", f"![{words}]({target(posixpath.basename(related.target)) if related else ''})")
