"""What a PDF reader must offer. Any objects of these shapes will do."""

from typing import Protocol, runtime_checkable

import attrs

from ...sandbox.results import Result
from .messages import Box


class Image:
    @attrs.frozen
    class Size:
        width: int
        height: int


class PDF(Protocol):
    """An open document. Pages count from 1."""

    @attrs.frozen
    class Heading:
        title: str
        page: int  # 0: the entry points nowhere in this document
        level: int  # 0 is the top

    @attrs.frozen
    class PageContent:
        """How many objects of each kind a page draws."""

        texts: int
        images: int
        paths: int

    @attrs.frozen
    class Match:
        page: int
        line: int  # of the page's text, from 1
        context: str

    @attrs.frozen
    class Found:
        matches: "list[PDF.Match]"
        truncated: bool
        pagesNeedingOcr: list[int]  # or damaged: their text could not be searched, or not all of it

    @attrs.frozen
    class Table:
        rows: list[list[str]]
        headerRows: int  # how many of the first rows are its header
        box: Box

    @attrs.frozen
    class Word:
        text: str
        box: Box

    @attrs.frozen
    class Figure:
        box: Box
        caption: str

    @attrs.frozen
    class Link:
        text: str
        url: str  # or another file's name; empty for a link within the document
        page: int  # that it leads to; 0 if it leads to none of this document
        box: Box

    @attrs.frozen
    class Comment:
        kind: str
        text: str
        author: str
        quoted: str  # the page's text that it marks
        box: Box

    @attrs.frozen
    class Attachment:
        name: str
        sizeBytes: int  # -1: it is missing from the file, or too large to unpack

    @property
    def pageCount(self) -> int: ...

    @property
    def outline(self) -> list[Heading]: ...

    @property
    def metadata(self) -> dict[str, str]: ...

    def pageText(self, page: int) -> Result[str]: ...

    def pageContent(self, page: int) -> PageContent: ...

    def pageImage(self, page: int, target: str, scale: float = 2) -> Result[Image.Size]: ...

    def close(self) -> None: ...


@runtime_checkable
class PdfReader(Protocol):
    def open(self, src: str) -> Result[PDF]:
        """`src` is relative to the data directory. A reader may take a `password` too."""
