"""What a PDF reader must offer. Any objects of these shapes will do."""

from typing import Protocol, runtime_checkable

import attrs

from ...sandbox.results import Result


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
