"""A document's members, as questions to its worker. `granted.PDF` has checked the arguments."""

from typing import Any

from ...sandbox.results import Ok, Result, UnwrapError
from ..core.png import size_of_png
from ..core.refusals import Unreadable, refusals_as_err, refuse
from ..fs.directory import DataDirectory
from ..fs.draft import write_whole
from . import attached
from .connection import Connection
from .messages import Box, Request
from .protocols import PDF, Image

_BOX = (float,) * 4
_TEXT = (str, bool, str)  # what a page shows, whether it needs OCR, and what it hides


class PdfiumDocument:
    def __init__(self, directory: DataDirectory, parser: Connection) -> None:
        """Takes over `parser`, and closes it if the file is no PDF."""
        self._directory = directory
        self._parser = parser
        try:
            self._page_count: int = parser.ask(int, Request("count_pages"))
        except BaseException:
            parser.close()
            raise
        parser.read_ahead_only(range(1, self._page_count + 1))

    @property
    def pageCount(self) -> int:
        self._parser.require_open()
        return self._page_count

    @property
    def outline(self) -> list[PDF.Heading]:
        rows = self._ask_or_raise([(str, int, int)], Request("outline"))
        return [PDF.Heading(*row) for row in rows]

    @property
    def metadata(self) -> dict[str, str]:
        return dict(self._ask_or_raise([(str, str)], Request("metadata")))

    @property
    def formFields(self) -> dict[str, str]:
        return dict(self._ask_or_raise([(str, str)], Request("fields")))

    @property
    def attachments(self) -> list[PDF.Attachment]:
        try:
            return attached.listing(self._parser)
        except UnwrapError as refusal:
            raise Unreadable(refusal.error, refusal.code) from None

    @refusals_as_err
    def attachment(self, name: str) -> Result[bytes]:
        return Ok(attached.contents(self._parser, name))

    @refusals_as_err
    def pageText(self, page: int) -> Result[str]:
        return Ok(self._parser.ask(_TEXT, Request("text", page))[0])

    def needsOcr(self, page: int) -> bool:
        return bool(self._ask_or_raise(_TEXT, Request("text", page))[1])

    @refusals_as_err
    def pageHiddenText(self, page: int) -> Result[str]:
        return Ok(self._parser.ask(_TEXT, Request("text", page))[2])

    @refusals_as_err
    def pageMarkdown(self, page: int, margins: bool = True) -> Result[str]:
        return Ok(self._parser.ask(str, Request("markdown", page, margins=margins)))

    @refusals_as_err
    def pageTables(self, page: int) -> Result[list[PDF.Table]]:
        tables = self._parser.ask([([[str]], int, _BOX)], Request("tables", page))
        # The rows are copied, since the cache holds them and the caller may change them.
        return Ok([PDF.Table([*map(list, rows)], headers, box) for rows, headers, box in tables])

    def pageWords(self, page: int) -> Result[list[PDF.Word]]:
        return self._records(PDF.Word, (str, _BOX), Request("words", page))

    def pageFigures(self, page: int) -> Result[list[PDF.Figure]]:
        return self._records(PDF.Figure, (_BOX, str), Request("figures", page))

    def pageLinks(self, page: int) -> Result[list[PDF.Link]]:
        return self._records(PDF.Link, (str, str, int, _BOX), Request("links", page))

    def pageComments(self, page: int) -> Result[list[PDF.Comment]]:
        return self._records(PDF.Comment, (str, str, str, str, _BOX), Request("comments", page))

    def count_annotations(self, page: int) -> tuple[int, int]:
        """Links and comments, far faster than they can be read."""
        links, comments = self._parser.ask((int, int), Request("count_annotations", page))
        return links, comments

    def count_attachments(self) -> int:
        return len(attached.names_in(self._parser))

    def may_have_annotations(self) -> tuple[bool, bool]:
        links, comments = self._parser.ask((bool, bool), Request("may_have_annotations"))
        return links, comments

    def pageContent(self, page: int) -> PDF.PageContent:
        return PDF.PageContent(*self._ask_or_raise((int, int, int), Request("content", page)))

    def pageLabel(self, page: int) -> str:
        return str(self._ask_or_raise(str, Request("label", page)))

    @refusals_as_err
    def pagePng(self, page: int, scale: float = 2, box: Box | None = None) -> Result[bytes]:
        png, _ = self._render(page, scale, box)
        return Ok(png)

    @refusals_as_err
    def pageImage(
        self, page: int, target: str, scale: float = 2, box: Box | None = None
    ) -> Result[Image.Size]:
        png, size = self._render(page, scale, box)
        write_whole(self._directory, target, png)
        return Ok(size)

    def close(self) -> None:
        self._parser.close()

    @refusals_as_err
    def _records(self, record: type, shape: object, request: Request) -> Result[list[Any]]:
        return Ok([record(*row) for row in self._parser.ask([shape], request)])

    def _render(self, page: int, scale: float, box: Box | None) -> tuple[bytes, Image.Size]:
        png = self._parser.ask(bytes, Request("render", page, float(min(scale, 1e30)), box))
        size = size_of_png(png) or refuse("invalid_pdf", "Failed to read PDF: no image came of it")
        return png, Image.Size(*size)

    def _ask_or_raise(self, shape: object, request: Request) -> Any:
        """For members that return no Result, and so can't return an Err."""
        try:
            return self._parser.ask(shape, request)
        except UnwrapError as refusal:
            raise Unreadable(refusal.error, refusal.code) from None
