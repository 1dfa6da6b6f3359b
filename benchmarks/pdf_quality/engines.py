"""Each engine's Markdown for chosen pages of a file, with the CPU time that it took."""

import contextlib
import hashlib
import io
import json
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import pypdfium2

from capsand.runtime import Limits, SandboxRuntime

Pages = Sequence[int]  # counted from 1

SCRIPT = """
pdf = fs.openPDF(name).unwrap()
[pdf.pageMarkdown(page, margins=margins).unwrapOr("") for page in pages]
"""


class Reading(NamedTuple):
    markdown: list[str]
    cpu_seconds: float


def version(engine: str) -> str:
    return metadata.version(engine.partition(":")[0])


def read(engine: str, path: Path, pages: Pages, margins: bool, cache: Path) -> Reading:
    """Read pages with an engine. If `margins` is false, ask it to drop running heads and feet.

    A peer's reading is cached by its version and the file's bytes; capsand's never is.
    """
    if engine == "capsand":
        return _capsand(path, pages, margins)
    digest = hashlib.sha256(path.read_bytes() + repr(list(pages)).encode()).hexdigest()
    entry = (
        cache / f"{engine}-{version(engine)}" / f"{digest[:24]}{'' if margins else '-body'}.json"
    )
    if not entry.exists():
        convert = PEERS[engine](margins)
        start = time.process_time()
        try:
            with contextlib.redirect_stdout(sys.stderr):
                markdown = convert(path, pages)
        except Exception as error:  # scored as empty pages
            print(f"{engine} failed on {path.name}: {error!r}", file=sys.stderr)
            return Reading([""] * len(pages), time.process_time() - start)
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.write_text(json.dumps([markdown, time.process_time() - start]))
    return Reading(*json.loads(entry.read_text()))


def _capsand(path: Path, pages: Pages, margins: bool) -> Reading:
    with (
        SandboxRuntime(path.parent, read_only=True, limits=Limits(seconds=600)) as runtime,
        runtime.session() as session,
    ):
        # Loading the engine is not timed, as a peer's is not.
        session.run("fs.openPDF(name).map(lambda pdf: pdf.close())", inputs={"name": path.name})
        before = cpu_seconds_so_far()
        inputs = {"name": path.name, "pages": list(pages), "margins": margins}
        outcome = session.run(SCRIPT, inputs=inputs)
        spent = cpu_seconds_so_far() - before
    if outcome.value is None:
        print(f"capsand failed on {path.name}: {outcome.error}", file=sys.stderr)
    return Reading(outcome.value or [""] * len(pages), spent)


def cpu_seconds_so_far() -> float:
    """Return the CPU time of this process and all its descendants, including those that have ended.

    The workers that read ahead end with the run, and their time then passes to their parent.
    """
    host = psutil.Process()
    while True:
        processes = {host, *host.children(recursive=True)}
        with contextlib.suppress(psutil.NoSuchProcess):
            seconds = sum(sum(process.cpu_times()[:4]) for process in processes)
            if processes == {host, *host.children(recursive=True)}:  # none was reaped meanwhile
                return seconds


Convert = Callable[[Path, Pages], list[str]]


def _liteparse_parser(margins: bool) -> Callable[..., Any]:
    from liteparse import LiteParse

    options = {"ocr_enabled": False, "keep_headers_footers": margins, "extract_links": False}
    return partial(LiteParse, output_format="markdown", quiet=True, **options)


def _liteparse(margins: bool) -> Convert:
    """Read from the file itself, so that liteparse has the outline, the tags and all fonts."""
    parser = _liteparse_parser(margins)

    def convert(path: Path, pages: Pages) -> list[str]:
        result = parser(target_pages=",".join(map(str, pages))).parse(path)
        found = {page.page_num: page.markdown for page in result.pages}
        return [found.get(page, "") for page in pages]

    return convert


def _liteparse_by_page(margins: bool) -> Convert:
    """Read from a copy of each page, as liteparse would have to do to serve `pageMarkdown`."""
    parser = _liteparse_parser(margins)()

    def convert(path: Path, pages: Pages) -> list[str]:
        markdown = []
        with pypdfium2.PdfDocument(path) as source:
            for page in pages:
                with pypdfium2.PdfDocument.new() as single:
                    single.import_pages(source, [page - 1])
                    single.save(copy := io.BytesIO())
                markdown.append(parser.parse(copy.getvalue()).text)
        return markdown

    return convert


def _pymupdf4llm(margins: bool) -> Convert:
    from pymupdf4llm import to_markdown

    def convert(path: Path, pages: Pages) -> list[str]:
        indexes = [page - 1 for page in pages]
        options = {"page_chunks": True, "use_ocr": False, "header": margins, "footer": margins}
        chunks = to_markdown(str(path), pages=indexes, **options)
        return [chunk["text"] for chunk in chunks]

    return convert


def _pdf_inspector(margins: bool) -> Convert:
    """Read with pdf-inspector, which has no option to drop running heads and feet."""
    from pdf_inspector import extract_pages_markdown

    def convert(path: Path, pages: Pages) -> list[str]:
        result = extract_pages_markdown(str(path), [page - 1 for page in pages])
        return [page.markdown for page in result.pages]

    return convert


# Each loads its package, which is not timed.
PEERS = {
    "liteparse": _liteparse,
    "liteparse:by-page": _liteparse_by_page,
    "pymupdf4llm": _pymupdf4llm,
    "pdf-inspector": _pdf_inspector,
}
