"""The default reader. PDFium runs in confined workers, one for each open document."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any, Literal, Self

from ...sandbox.host.pool import check_isolation
from ...sandbox.results import Ok, Result, UnwrapError
from ..core.png import size_of_png
from ..core.refusals import Unreadable, refusals_as_err, refuse
from ..fs.directory import DataDirectory
from ..fs.draft import write_whole
from ..ocr.engine import default_engine
from .arguments import check_page, check_scale, require_page
from .cache import Cache
from .connection import Allowance, Connection, Parsers, parser_pool
from .protocols import PDF, Image
from .recognition import read_page


class PdfiumReader:
    """Reads the PDFs in `root`. Each call may take `seconds`, and each document `memory_mb`."""

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        seconds: float = 20,
        memory_mb: int = 1024,
        isolation: Literal["kernel", "process"] = "kernel",
    ) -> None:
        if not (seconds > 0 and memory_mb > 0):
            raise ValueError("seconds and memory_mb must be above 0")
        self._directory = DataDirectory(root)
        self._isolation = isolation
        pool = parser_pool(check_isolation(isolation))
        self._parsers = Parsers(pool, Allowance(seconds, int(memory_mb)), Cache())

    @refusals_as_err
    def open(self, src: str, password: str | None = None) -> "Result[PdfiumDocument]":
        with self._directory.locate(src) as place:
            parser = Connection(self._parsers, src, place.open_file(), password)
        try:
            return Ok(PdfiumDocument(self._directory, parser, self._isolation))
        except BaseException:
            parser.close()
            raise


class PdfiumDocument:
    Heading = PDF.Heading
    PageContent = PDF.PageContent
    Match = PDF.Match
    Found = PDF.Found

    def __init__(self, directory: DataDirectory, parser: Connection, isolation: str) -> None:
        self._isolation = isolation
        self._directory = directory
        self._parser = parser
        self._page_count: int = parser.ask(int, "count_pages")
        parser.pages_wanted = range(1, self._page_count + 1)

    @property
    def pageCount(self) -> int:
        self._parser.require_open()
        return self._page_count

    @property
    def outline(self) -> list[PDF.Heading]:
        return [PDF.Heading(*row) for row in self._insist([(str, int, int)], "outline")]

    @property
    def metadata(self) -> dict[str, str]:
        return dict(self._insist([(str, str)], "metadata"))

    @refusals_as_err
    def pageText(self, page: int) -> Result[str]:
        check_page(page, self.pageCount)
        return Ok(self._read(page)[0])

    @refusals_as_err
    def pageMarkdown(self, page: int) -> Result[str]:
        check_page(page, self.pageCount)
        return Ok(self._parser.ask(str, "markdown", page))

    def pageContent(self, page: int) -> PDF.PageContent:
        require_page(page, self.pageCount)
        return PDF.PageContent(*self._insist((int, int, int), "content", page))

    @refusals_as_err
    def pagePng(self, page: int, scale: float = 2) -> Result[bytes]:
        return Ok(self._render(page, scale)[0])

    @refusals_as_err
    def pageImage(self, page: int, target: str, scale: float = 2) -> Result[Image.Size]:
        png, size = self._render(page, scale)
        write_whole(self._directory, target, png)
        return Ok(size)

    def pageLabel(self, page: int) -> str:
        require_page(page, self.pageCount)
        return str(self._insist(str, "label", page))

    def needsOcr(self, page: int) -> bool:
        require_page(page, self.pageCount)
        with _insisting():
            return self._read(page)[1]

    @refusals_as_err
    def pageOcr(self, page: int) -> Result[str]:
        """With the extra's engine. A runtime that was given another uses that."""
        check_page(page, self.pageCount)
        return read_page(default_engine(self._isolation), lambda scale: self.pagePng(page, scale))

    @refusals_as_err
    def search(
        self, query: str, caseSensitive: bool = False, limit: int = 200
    ) -> Result[PDF.Found]:
        from .search import search  # its patterns are slow to compile

        return Ok(search(self, query, caseSensitive, limit))

    @property
    def formFields(self) -> dict[str, str]:
        return dict(self._insist([(str, str)], "fields"))

    def close(self) -> None:
        self._parser.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(self, page: int) -> tuple[str, bool]:
        """The text and whether it needs OCR, which are often asked for one after the other."""
        read: tuple[str, bool] = self._parser.ask((str, bool), "text", page)
        return read

    def _render(self, page: int, scale: float) -> tuple[bytes, Image.Size]:
        check_page(page, self.pageCount)
        check_scale(scale)
        png = self._parser.ask(bytes, "render", page, float(min(scale, 1e30)))
        size = size_of_png(png) or refuse("invalid_pdf", "Failed to read PDF: no image came of it")
        return png, Image.Size(*size)

    def _insist(self, shape: object, *request: object) -> Any:
        with _insisting():
            return self._parser.ask(shape, *request)


@contextlib.contextmanager
def _insisting() -> Iterator[None]:
    """For members that return no Result."""
    try:
        yield
    except UnwrapError as refusal:
        raise Unreadable(refusal.error, refusal.code) from None
