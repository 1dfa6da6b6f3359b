"""A document's members, as questions to its worker. `granted.PDF` has checked the arguments."""

from typing import Any

from ...sandbox.results import Ok, Result, UnwrapError
from ..core.png import size_of_png
from ..core.refusals import Unreadable, refusals_as_err, refuse
from ..fs.directory import DataDirectory
from ..fs.draft import write_whole
from .connection import Connection
from .messages import Request
from .protocols import PDF, Image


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

    @refusals_as_err
    def pageText(self, page: int) -> Result[str]:
        text, _ = self._parser.ask((str, bool), Request("text", page))
        return Ok(text)

    def needsOcr(self, page: int) -> bool:
        _, needs_ocr = self._ask_or_raise((str, bool), Request("text", page))
        return bool(needs_ocr)

    @refusals_as_err
    def pageMarkdown(self, page: int) -> Result[str]:
        return Ok(self._parser.ask(str, Request("markdown", page)))

    def pageContent(self, page: int) -> PDF.PageContent:
        return PDF.PageContent(*self._ask_or_raise((int, int, int), Request("content", page)))

    def pageLabel(self, page: int) -> str:
        return str(self._ask_or_raise(str, Request("label", page)))

    @refusals_as_err
    def pagePng(self, page: int, scale: float = 2) -> Result[bytes]:
        png, _ = self._render(page, scale)
        return Ok(png)

    @refusals_as_err
    def pageImage(self, page: int, target: str, scale: float = 2) -> Result[Image.Size]:
        png, size = self._render(page, scale)
        write_whole(self._directory, target, png)
        return Ok(size)

    def close(self) -> None:
        self._parser.close()

    def _render(self, page: int, scale: float) -> tuple[bytes, Image.Size]:
        png = self._parser.ask(bytes, Request("render", page, float(min(scale, 1e30))))
        size = size_of_png(png) or refuse("invalid_pdf", "Failed to read PDF: no image came of it")
        return png, Image.Size(*size)

    def _ask_or_raise(self, shape: object, request: Request) -> Any:
        """For members that return no Result, and so can't return an Err."""
        try:
            return self._parser.ask(shape, request)
        except UnwrapError as refusal:
            raise Unreadable(refusal.error, refusal.code) from None
