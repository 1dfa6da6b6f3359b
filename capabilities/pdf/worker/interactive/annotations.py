"""A page's links and comments. Rectangles are in the page's own space."""

import codecs
import collections
import ctypes
import html
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pypdfium2.raw as raw

from ...characters import cleaned
from ..bindings.calls import is_shown, string
from ..file.outline import page_number
from ..page.sheet import Rectangle

_MARKING_TEXT = {
    raw.FPDF_ANNOT_HIGHLIGHT: "highlight",
    raw.FPDF_ANNOT_UNDERLINE: "underline",
    raw.FPDF_ANNOT_SQUIGGLY: "squiggly",
    raw.FPDF_ANNOT_STRIKEOUT: "strikeout",
    raw.FPDF_ANNOT_REDACT: "redact",
}
# A Popup is left out: it is only the window in which another annotation's text is shown.
_KINDS = _MARKING_TEXT | {
    raw.FPDF_ANNOT_TEXT: "note",
    raw.FPDF_ANNOT_FREETEXT: "freetext",
    raw.FPDF_ANNOT_CARET: "caret",
    raw.FPDF_ANNOT_STAMP: "stamp",
    raw.FPDF_ANNOT_INK: "ink",
    raw.FPDF_ANNOT_LINE: "line",
    raw.FPDF_ANNOT_SQUARE: "square",
    raw.FPDF_ANNOT_CIRCLE: "circle",
    raw.FPDF_ANNOT_POLYGON: "polygon",
    raw.FPDF_ANNOT_POLYLINE: "polyline",
    raw.FPDF_ANNOT_FILEATTACHMENT: "attachment",
}
# How a file spells them. A subtype that is given by reference may be any.
LINK_ENTRY = re.compile(rb"/Subtype\s*(?:/Link\b|\d)")
COMMENT_ENTRY = re.compile(
    rb"/Subtype\s*(?:\d|/(?:Highlight|Underline|Squiggly|StrikeOut|Redact|Text|FreeText|Caret"
    rb"|Stamp|Ink|Line|Square|Circle|Polygon|PolyLine|FileAttachment)\b)"
)
_MOST_AREAS = 500  # of one annotation, which has one for each line that it marks
_LINE_END_TAG = re.compile(r"</p>|<br ?/?>")
_TAG = re.compile(r"<[^<>]*>")


class Link(NamedTuple):
    url: str
    page: int
    place: Rectangle
    areas: list[Rectangle]  # of the text that it covers


class Comment(NamedTuple):
    kind: str
    text: str
    author: str
    place: Rectangle
    areas: list[Rectangle]


def of_page(page: Any) -> Iterator[tuple[int, int, Any]]:
    """Yield each annotation's index, subtype and handle, which is valid until the next."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        if annotation := raw.FPDFPage_GetAnnot(page, index):
            try:
                yield index, raw.FPDFAnnot_GetSubtype(annotation), annotation
            finally:
                raw.FPDFPage_CloseAnnot(annotation)


def count(page: Any) -> tuple[int, int]:
    """Return how many links and comments there are."""
    shown = [kind for _, kind, annotation in of_page(page) if is_shown(annotation)]
    return shown.count(raw.FPDF_ANNOT_LINK), sum(kind in _KINDS for kind in shown)


def links(pdf: Any, page: Any) -> list[Link]:
    return [
        Link(*_target(pdf, raw.FPDFAnnot_GetLink(link)), _place(link), _areas(link))
        for _, kind, link in of_page(page)
        if kind == raw.FPDF_ANNOT_LINK and is_shown(link)
    ]


def comments(page: Any) -> list[Comment]:
    """Return the comments in the file's order. A reply follows its parent and shares its place."""
    found: dict[int, Comment] = {}
    replies = collections.defaultdict(list)
    for index, kind, annotation in of_page(page):
        if kind in _KINDS and is_shown(annotation):
            name, answered = _KINDS[kind], _answered(page, annotation)
            if answered is not None:
                name = "reply"
                replies[answered].append(index)
            areas = _areas(annotation) if kind in _MARKING_TEXT else []
            author = _entry(annotation, b"T")
            found[index] = Comment(name, _text(annotation), author, _place(annotation), areas)
    ordered = []
    for first in sorted(found, key=lambda index: found[index].kind == "reply"):
        waiting, subject = [first], found.get(first)
        while subject and waiting:
            if comment := found.pop(index := waiting.pop(), None):  # replies may form a circle
                ordered.append(comment._replace(place=subject.place, areas=subject.areas))
                waiting += reversed(replies[index])
    return ordered


def _entry(annotation: Any, key: bytes) -> str:
    text = string(raw.FPDFAnnot_GetStringValue, annotation, key + b"\0")
    return cleaned(text.replace("\r\n", "\n").replace("\r", "\n")).strip()


def _text(annotation: Any) -> str:
    if plain := _entry(annotation, b"Contents"):
        return plain
    rich = _LINE_END_TAG.sub("\n", _entry(annotation, b"RC"))
    return cleaned(html.unescape(_TAG.sub("", rich))).strip()


def _answered(page: Any, annotation: Any) -> int | None:
    """Return the index of the annotation that a reply answers, or -1 if that is lost."""
    if not raw.FPDFAnnot_HasKey(annotation, b"IRT\0") or _entry(annotation, b"RT") == "Group":
        return None
    other = raw.FPDFAnnot_GetLinkedAnnot(annotation, b"IRT\0")
    index: int = raw.FPDFPage_GetAnnotIndex(page, other)
    raw.FPDFPage_CloseAnnot(other)
    return index


def _place(annotation: Any) -> Rectangle:
    raw.FPDFAnnot_GetRect(annotation, box := raw.FS_RECTF())
    return _around((box.left, box.right), (box.bottom, box.top))


def _areas(annotation: Any) -> list[Rectangle]:
    areas, q = [], raw.FS_QUADPOINTSF()
    for index in range(min(raw.FPDFAnnot_CountAttachmentPoints(annotation), _MOST_AREAS)):
        if raw.FPDFAnnot_GetAttachmentPoints(annotation, index, q):
            areas.append(_around((q.x1, q.x2, q.x3, q.x4), (q.y1, q.y2, q.y3, q.y4)))
    return areas or [_place(annotation)]


def _around(xs: tuple[float, ...], ys: tuple[float, ...]) -> Rectangle:
    return min(xs), min(ys), max(xs), max(ys)


def _target(pdf: Any, link: Any) -> tuple[str, int]:
    action = raw.FPDFLink_GetAction(link)
    match raw.FPDFAction_GetType(action) if action else raw.PDFACTION_GOTO:
        case raw.PDFACTION_GOTO:
            return "", page_number(pdf, raw.FPDFLink_GetDest(pdf, link))
        case raw.PDFACTION_URI:
            return _address(raw.FPDFAction_GetURIPath, pdf, action), 0
        case raw.PDFACTION_REMOTEGOTO | raw.PDFACTION_LAUNCH:
            return _address(raw.FPDFAction_GetFilePath, action), 0
    return "", 0


def _address(getter: Any, *arguments: object) -> str:
    """Return a link's address. It should be ASCII, but files use UTF-8, UTF-16 and Latin-1 too."""
    buffer = ctypes.create_string_buffer(getter(*arguments, None, 0))
    getter(*arguments, buffer, len(buffer))
    if (written := buffer.raw[:-1]).startswith(b"\xfe\xff"):
        return cleaned(codecs.utf_16_be_decode(written[2:], "replace")[0]).strip()
    try:
        return cleaned(written.decode()).strip()
    except UnicodeDecodeError:
        return cleaned("".join(map(chr, written))).strip()
