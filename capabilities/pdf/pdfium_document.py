"""A document's members, as questions to its worker. `granted.PDF` has checked the arguments."""

import copy
from types import GenericAlias
from typing import Any, Self

from ...sandbox.results import Ok, Result, UnwrapError
from ..core.branching import Branch
from ..core.context import current_run
from ..core.png import size_of_png
from ..core.refusals import Unreadable, refusals_as_err, refuse
from ..core.shapes import Count, Finite
from ..fs.directory import DataDirectory
from . import attached
from .connection import PdfConnection
from .messages import Box
from .protocols import PDF, Image

FAILS_CHECKSUM = "is damaged: its data fails a checksum, so text may be wrong or missing."

_BOX = tuple[Finite, Finite, Finite, Finite]
_TEXT = tuple[str, bool, str]  # what a page shows, whether it needs OCR, and what it hides


class PdfiumDocument:
    def __init__(self, directory: DataDirectory, parser: PdfConnection) -> None:
        """Take ownership of `parser`, and close it if the file is not a PDF."""
        self._directory = directory
        self._parser = parser
        self.wants_text_too = False  # of each page whose Markdown is read, which saves a parse
        try:
            self._page_count: int = parser.ask(Count, "count_pages")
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
        rows = self._parser.ask_or_raise(list[tuple[str, Count, Count]], "outline")
        return [PDF.Heading(*row) for row in rows]

    @property
    def metadata(self) -> dict[str, str]:
        return dict(self._parser.ask_or_raise(list[tuple[str, str]], "metadata"))

    @property
    def formFields(self) -> dict[str, str]:
        return dict(self._parser.ask_or_raise(list[tuple[str, str]], "fields"))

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
        return Ok(self._read(_TEXT, "text", page)[0])

    def needsOcr(self, page: int) -> bool:
        return bool(self._parser.ask_or_raise(tuple[_TEXT, bool], "text", page)[0][1])

    def is_damaged(self, page: int) -> bool:
        """Return whether the page's data fails a checksum."""
        return bool(self._parser.ask(tuple[_TEXT, bool], "text", page)[1])

    @refusals_as_err
    def pageHiddenText(self, page: int) -> Result[str]:
        return Ok(self._read(_TEXT, "text", page)[2])

    @refusals_as_err
    def pageMarkdown(self, page: int, margins: bool = True) -> Result[str]:
        if self.wants_text_too:
            return Ok(self._read(tuple[str, _TEXT], "markdown_and_text", page, margins)[0])
        return Ok(self._read(str, "markdown", page, margins))

    @refusals_as_err
    def pageTables(self, page: int) -> Result[list[PDF.Table]]:
        tables = self._read(list[tuple[list[list[str]], Count, _BOX]], "tables", page)
        # The rows are copied, since the cache holds them and the caller may change them.
        return Ok([PDF.Table([*map(list, rows)], headers, box) for rows, headers, box in tables])

    @refusals_as_err
    def pageWords(self, page: int) -> Result[list[PDF.Word]]:
        return Ok([PDF.Word(*row) for row in self._read(list[tuple[str, _BOX]], "words", page)])

    def pageFigures(self, page: int) -> Result[list[PDF.Figure]]:
        return self._records(PDF.Figure, list[tuple[_BOX, str]], "figures", page)

    def pageLinks(self, page: int) -> Result[list[PDF.Link]]:
        return self._records(PDF.Link, list[tuple[str, str, Count, _BOX]], "links", page)

    def pageComments(self, page: int) -> Result[list[PDF.Comment]]:
        return self._records(PDF.Comment, list[tuple[str, str, str, str, _BOX]], "comments", page)

    def _copy_for_branch(self, branch: Branch) -> Self:
        twin = copy.copy(self)
        twin._parser = self._parser.for_branch(branch)
        return twin

    def count_annotations(self, page: int) -> tuple[int, int]:
        """Count a page's links and comments, which is far faster than reading them."""
        links, comments = self._parser.ask(tuple[Count, Count], "count_annotations", page)
        return links, comments

    def count_attachments(self) -> int:
        return len(attached.names_in(self._parser))

    def may_have_annotations(self) -> tuple[bool, bool]:
        links, comments = self._parser.ask(tuple[bool, bool], "may_have_annotations")
        return links, comments

    def pageContent(self, page: int) -> PDF.PageContent:
        return PDF.PageContent(
            *self._parser.ask_or_raise(tuple[Count, Count, Count], "content", page)
        )

    def pageLabel(self, page: int) -> str:
        return str(self._parser.ask_or_raise(str, "label", page))

    @refusals_as_err
    def pagePng(self, page: int, scale: float = 2, box: Box | None = None) -> Result[bytes]:
        png, _ = self._render(page, scale, box)
        return Ok(png)

    @refusals_as_err
    def pageImage(
        self, page: int, target: str, scale: float = 2, box: Box | None = None
    ) -> Result[Image.Size]:
        png, size = self._render(page, scale, box)
        self._directory.use("write", target, png)
        return Ok(size)

    def close(self) -> None:
        self._parser.close()

    def _read(self, shape: object, method: str, page: int, *options: object) -> Any:
        """Ask for some form of a page's text, and warn if the page is damaged."""
        value, is_damaged = self._parser.ask(
            GenericAlias(tuple, (shape, bool)), method, page, *options
        )
        if is_damaged:
            current_run().output.warn(f"Page {page} of {self._parser.subject} {FAILS_CHECKSUM}")
        return value

    @refusals_as_err
    def _records(self, record: type, shape: object, method: str, page: int) -> Result[list[Any]]:
        return Ok([record(*row) for row in self._parser.ask(shape, method, page)])

    def _render(self, page: int, scale: float, box: Box | None) -> tuple[bytes, Image.Size]:
        png = self._parser.ask(bytes, "render", page, float(min(scale, 1e30)), box)
        size = size_of_png(png) or refuse("invalid_pdf", "Failed to read PDF: no image came of it")
        return png, Image.Size(*size)
