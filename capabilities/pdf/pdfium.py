"""The default reader. PDFium runs in confined workers, one for each open document."""

import contextlib
import functools
import os
import socket
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any, Literal, Self

from ...sandbox import protocol, wire
from ...sandbox.channel import Closed, Expired
from ...sandbox.launcher import Recipe, Worker, describe_exit
from ...sandbox.pool import Pool, check_isolation
from ...sandbox.results import Err, Ok, Result, UnwrapError
from ..budget import current_budget
from ..fs.directory import DataDirectory, explained
from ..fs.draft import write_whole
from ..ocr.engine import default_engine
from ..refusals import refusals_as_err, refuse
from .arguments import check_page, check_scale, require_page
from .png import size_of_png
from .protocols import PDF, Image
from .recognition import read_page
from .search import search

_WORKER_CODES = ("invalid_pdf", "encrypted_pdf", "invalid_argument", "resource_limit")
_LONGEST_ERROR = 500


@functools.cache
def _pool(isolation: str) -> Pool:
    return Pool(Recipe(f"{__package__}.parser.worker", ("pypdfium2",), None, isolation), spares=2)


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
        self._seconds = seconds
        self._memory_mb = int(memory_mb)
        self._isolation = isolation
        self._pool = _pool(check_isolation(isolation))

    @refusals_as_err
    def open(self, src: str, password: str | None = None) -> "Result[PdfiumDocument]":
        with self._directory.locate(src) as place:
            parser = _Parser(self, src, place.open_file(), password)
        try:
            return Ok(PdfiumDocument(self._directory, parser))
        except BaseException:
            parser.close()
            raise


class PdfiumDocument:
    Heading = PDF.Heading
    PageContent = PDF.PageContent
    Match = PDF.Match
    Found = PDF.Found
    _writes_through_budget = True

    def __init__(self, directory: DataDirectory, parser: "_Parser") -> None:
        self._directory = directory
        self._parser = parser
        self._last_read: tuple[int, tuple[str, bool]] | None = None
        self._page_count: int = parser.ask(int, "count_pages")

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
        """With the extra's engine. A runtime uses the one that is bound to it."""
        check_page(page, self.pageCount)
        engine = default_engine(self._parser.isolation)
        return read_page(engine, lambda scale: self.pagePng(page, scale), self._size(page))

    @refusals_as_err
    def search(
        self, query: str, caseSensitive: bool = False, limit: int = 200
    ) -> Result[PDF.Found]:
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
        if (last := self._last_read) is None or last[0] != page:
            last = self._last_read = page, self._parser.ask((str, bool), "text", page)
        return last[1]

    def _render(self, page: int, scale: float) -> tuple[bytes, Image.Size]:
        check_page(page, self.pageCount)
        check_scale(scale)
        png = self._parser.ask(bytes, "render", page, float(min(scale, 1e30)))
        size = size_of_png(png) or refuse("invalid_pdf", "Failed to read PDF: no image came of it")
        return png, Image.Size(*size)

    def _insist(self, shape: object, *request: object) -> Any:
        with _insisting():
            return self._parser.ask(shape, *request)

    def _size(self, page: int) -> tuple[float, float]:
        size: tuple[float, float] = self._parser.ask((float, float), "size", page)
        return size


@contextlib.contextmanager
def _insisting() -> Iterator[None]:
    """For members that return no Result."""
    try:
        yield
    except UnwrapError as refusal:
        raise RuntimeError(refusal.error) from None


class _Parser:
    """One document's worker. After a crash or a hang, the next call gets a new one."""

    def __init__(self, reader: PdfiumReader, src: str, file: int, password: str | None) -> None:
        self._reader = reader
        self.isolation = reader._isolation
        self._src = src
        self._file = file
        self._password = password
        self._worker: Worker | None = None
        self._lock = threading.Lock()
        self._close_file = weakref.finalize(self, os.close, file)
        self._unhold = current_budget().hold(file)

    def ask(self, shape: object, *request: object) -> Any:
        """The worker's answer, which is untrusted until it has been seen to have `shape`."""
        with self._lock, explained(self._src):
            self.require_open()
            try:
                answer = self._exchange(request)
            except BaseException:
                self._drop_worker()  # it may be halfway through an answer
                raise
        match answer:
            case Ok(value) if _has_shape(value, shape):
                return value
            case Err(error, code) if code in _WORKER_CODES:
                refuse(code, error[:_LONGEST_ERROR])
        refuse("invalid_pdf", "Failed to read PDF: the parser gave a senseless answer")

    def require_open(self) -> None:
        if not self._close_file.alive:
            raise ValueError("this PDF is closed")

    def close(self) -> None:
        with self._lock:
            self._drop_worker()
            if self._close_file.alive:
                self._unhold()
                self._close_file()

    def _exchange(self, request: tuple[object, ...]) -> object:
        if self._worker and self._worker.channel.has_news():  # it died while idle
            self._drop_worker()
        is_new = self._worker is None
        worker = self._worker = self._worker or self._reader._pool.take()
        seconds = self._reader._seconds
        worker.channel.deadline = min(time.monotonic() + seconds, current_budget().deadline)
        try:
            if is_new:
                with contextlib.suppress(ConnectionError):
                    socket.send_fds(worker.channel.socket, [b"."], [self._file])
                worker.channel.send((self._reader._memory_mb, self._password))
            worker.channel.send(request)
            with current_budget().interruptible(worker.kill):
                return worker.channel.receive()
        except Expired:
            refuse(
                "resource_limit", f"Reading {self._src} took over {seconds:g} s, and was stopped."
            )
        except (Closed, wire.Malformed):
            exit_code = worker.stop()
            memory = f"{self._reader._memory_mb} MB"
            if exit_code == protocol.OUT_OF_MEMORY:
                refuse("resource_limit", f"Reading {self._src} needs more than {memory} of memory.")
            refuse(
                "invalid_pdf",
                f"Failed to read PDF: the parser {describe_exit(exit_code)}. The file is damaged "
                f"here, or needs more than {memory} of memory. Other pages may still work.",
            )

    def _drop_worker(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None
            self._reader._pool.refill()


def _has_shape(value: Any, shape: Any) -> bool:
    """A shape is a type, a tuple of shapes, or a list of one shape for any number of such items."""
    if isinstance(shape, list):
        return type(value) is list and all(_has_shape(item, shape[0]) for item in value)
    if isinstance(shape, tuple):
        same_length = type(value) is tuple and len(value) == len(shape)
        return same_length and all(map(_has_shape, value, shape))
    return type(value) is shape and (shape is not int or 0 <= value < 1 << 32)
