"""What a drawing says: text boxes, a diagram's labels, a chart's numbers, a picture's title."""

import posixpath
from collections.abc import Iterator

from ...pdf import escaping
from .elements import OFF, A, C, Element, R, W, integer, outermost
from .model import Mark
from .package import Part
from .spelling import target

_TEXT_BOXES = (
    W + "txbxContent",
    "{http://schemas.microsoft.com/office/word/2006/wordml}txbxContent",
)
_VML = "{urn:schemas-microsoft-com:vml}"
_DIAGRAM = "{http://schemas.openxmlformats.org/drawingml/2006/diagram}relIds"
_PICTURES = (A + "blip", _VML + "imagedata")
_CONTENTS = {*_TEXT_BOXES, _DIAGRAM, *_PICTURES, A + "p", C + "chart", _VML + "textpath"}


def contents(drawing: Element, part: Part) -> Iterator[Element | Mark | str]:
    """The element of each text box, a Mark for each picture, and each other line of text."""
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
            yield _line(element)
        elif element.tag == _DIAGRAM:
            if data := part.by_id(element.get(R + "dm")):
                yield from map(_line, data.parsed().iter(A + "p"))
        elif element.tag == C + "chart":
            if chart := part.by_id(element.get(R + "id")):
                yield from _chart(chart.parsed())
        else:
            yield element.get("string", "")  # WordArt, or a watermark


def _picture(element: Element, about: Element, part: Part) -> Mark:
    said = element.getparent().get("alt") if about is None else about.get("descr")
    words = escaping.inline(" ".join((said or "").split()).replace("[", "(").replace("]", ")"))
    related = part.relationships.get(element.get(R + "embed") or element.get(R + "id") or "")
    return Mark("", f"![{words}]({target(posixpath.basename(related.target)) if related else ''})")


def _line(paragraph: Element) -> str:
    return "".join(each.text or " " for each in paragraph.iter(A + "t", A + "br"))


def _chart(root: Element) -> Iterator[str]:
    """Its titles, and a line for each series, from the values that are stored with it."""
    titles = [" ".join(map(_line, title.iter(A + "p"))) for title in root.iter(C + "title")]
    yield f"Chart: {'; '.join(filter(None, titles))}".removesuffix(": ")
    for series in root.iter(C + "ser"):
        name = " ".join(each.text or "" for each in series.iterfind(f"{C}tx//{C}v"))
        labels = _points(series, "cat") or _points(series, "xVal")
        amounts = _points(series, "val") or _points(series, "yVal")
        pairs = (f"{labels[at]} = {n}" if at in labels else n for at, n in amounts.items())
        yield f"{name}: {'; '.join(pairs)}".removeprefix(": ")


def _points(series: Element, axis: str) -> dict[int, str]:
    points: dict[int, str] = {}
    for point in series.iterfind(f"{C}{axis}//{C}pt"):  # of several levels, the first is the finest
        points.setdefault(integer(point.get("idx")), point.findtext(C + "v") or "")
    return points
