"""Reading PDFs from a script, beside the libraries in the caller's own process."""

import io
import os
from collections.abc import Iterator
from pathlib import Path

import pymupdf
import pypdfium2
from liteparse import LiteParse

from capsand.runtime import SandboxRuntime

from .documents import LONG, SHORT
from .timing import OURS, Row

OPEN = "pdf = fs.openPDF(name).unwrap()\n"
EACH_PAGE = """
size = 0
for page in range(1, pdf.pageCount + 1):
    size += pdf.{}(page).unwrap().count("e")
size
"""


def near(expected: int, share: float):
    """Readers differ a little in ligatures and in what they leave out."""
    return lambda answer: isinstance(answer, int) and abs(answer - expected) <= share * expected


def first_read(folder: Path, source: str, name: str = SHORT) -> object:
    """A new runtime has nothing cached."""
    with SandboxRuntime(folder) as runtime:
        return runtime.run(OPEN + source, inputs={"name": name}).value


def with_pypdfium2(path: Path, pages: list[int] | None = None) -> int:
    with pypdfium2.PdfDocument(path) as pdf:
        texts = (pdf[n].get_textpage().get_text_bounded() for n in pages or range(len(pdf)))
        return sum(text.count("e") for text in texts)


def text(folder: Path) -> Iterator[Row]:
    def with_pymupdf() -> int:
        with pymupdf.open(folder / SHORT) as pdf:
            return sum(page.get_text().count("e") for page in pdf)

    loop, is_right = EACH_PAGE.format("pageText"), near(with_pypdfium2(folder / SHORT), 0.01)
    peer = {"pypdfium2": lambda: with_pypdfium2(folder / SHORT)}
    contenders = {OURS: lambda: first_read(folder, loop), **peer, "PyMuPDF": with_pymupdf}
    yield Row("pageText of 236 pages, first read", contenders, is_right, 0.9, 11, pause=0.1)

    os.utime(folder / SHORT, (0, 0))
    with SandboxRuntime(folder) as runtime:
        contenders = {OURS: lambda: runtime.run(OPEN + loop, inputs={"name": SHORT}).value, **peer}
        yield Row("The same file in a later run", contenders, is_right, 0.15, 11, pause=0.1)

    one = "pdf.pageText(1200).unwrap().count('e')"
    contenders = {
        OURS: lambda: first_read(folder, one, LONG),
        "pypdfium2": lambda: with_pypdfium2(folder / LONG, [1199]),
    }
    is_right = near(with_pypdfium2(folder / LONG, [1199]), 0.01)
    yield Row("Open and read one page of 2,415", contenders, is_right, 1.5, 30, pause=0.1)


def images(folder: Path) -> Iterator[Row]:
    source = "[pdf.pageImage(n, f'ours-{n}.png', 2).unwrap().width for n in range(20, 30)]"

    def with_pymupdf() -> list[int]:
        widths = []
        with pymupdf.open(folder / SHORT) as pdf:
            for page in range(20, 30):
                pixmap = pdf[page - 1].get_pixmap(matrix=pymupdf.Matrix(2, 2))
                pixmap.save(folder / f"theirs-{page}.png")
                widths.append(pixmap.width)
        return widths

    def remove_images() -> None:
        for path in folder.glob("*.png"):
            path.unlink()

    contenders = {OURS: lambda: first_read(folder, source), "PyMuPDF": with_pymupdf}
    name, widths = "pageImage, 10 pages at scale 2", [1224] * 10
    yield Row(name, contenders, widths.__eq__, 0.4, 11, pause=0.1, before_each=remove_images)


def markdown(folder: Path) -> Iterator[Row]:
    options = {"ocr_enabled": False, "keep_headers_footers": True, "quiet": True}
    parser = LiteParse(output_format="markdown", **options)

    def with_liteparse() -> int:
        size = 0
        with pypdfium2.PdfDocument(folder / SHORT) as source:
            for page in range(len(source)):
                with pypdfium2.PdfDocument.new() as single:
                    single.import_pages(source, [page])
                    single.save(copy := io.BytesIO())
                size += parser.parse(copy.getvalue()).text.count("e")
        return size

    contenders = {
        OURS: lambda: first_read(folder, EACH_PAGE.format("pageMarkdown")),
        "liteparse, page by page": with_liteparse,
    }
    is_right = near(with_pypdfium2(folder / SHORT), 0.03)
    yield Row("pageMarkdown of 236 pages", contenders, is_right, 1.5, 5, pause=0.1)
