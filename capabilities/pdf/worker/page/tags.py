"""The headings and tables that a tagged PDF declares for a page."""

import re
from collections.abc import Iterator
from typing import Any

import pypdfium2.raw as raw

from ..bindings.calls import string
from ..layout.tables.tagged import Tags

_DEEPEST = 60
_HEADING = re.compile(r"H([1-6])|Title")


def read_tags(page: Any) -> Tags:
    tags = Tags({}, [])
    if tree := raw.FPDF_StructTree_GetForPage(page):
        try:
            for index in range(raw.FPDF_StructTree_CountChildren(tree)):
                if element := raw.FPDF_StructTree_GetChildAtIndex(tree, index):
                    _collect(element, tags, 0)
        finally:
            raw.FPDF_StructTree_Close(tree)
    return tags


def _collect(element: Any, tags: Tags, depth: int) -> None:
    kind = string(raw.FPDF_StructElement_GetType, element)
    if heading := _HEADING.fullmatch(kind):
        tags.headings.update(dict.fromkeys(_marks(element, depth), int(heading[1] or 1)))
        return
    if kind == "Table":
        tags.tables.append(
            [
                [list(_marks(cell, depth)) for cell in _children(row, depth)]
                for row in _rows(element, depth)
            ]
        )
    for child in _children(element, depth):
        _collect(child, tags, depth + 1)


def _children(element: Any, depth: int) -> Iterator[Any]:
    """Yield an element's children on this page. PDFium gives null for those on other pages."""
    count = raw.FPDF_StructElement_CountChildren(element) if depth < _DEEPEST else 0
    return filter(None, (raw.FPDF_StructElement_GetChildAtIndex(element, n) for n in range(count)))


def _rows(element: Any, depth: int) -> Iterator[Any]:
    for child in _children(element, depth):
        is_row = string(raw.FPDF_StructElement_GetType, child) == "TR"
        yield from [child] if is_row else _rows(child, depth + 1)


def _marks(element: Any, depth: int) -> Iterator[int]:
    for index in range(raw.FPDF_StructElement_CountChildren(element)):
        if (mark := raw.FPDF_StructElement_GetChildMarkedContentID(element, index)) >= 0:
            yield mark
    for child in _children(element, depth):
        yield from _marks(child, depth + 1)
