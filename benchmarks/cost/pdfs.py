"""Reading PDFs from a script, beside the libraries in the caller's own process."""

import io
import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import pymupdf
import pypdfium2
from liteparse import LiteParse
from PIL import Image

from capsand.runtime import SandboxRuntime

from ..pdf_quality.engines import read
from .documents import LONG, PAGE_COUNTS, SHORT
from .timing import OURS, Figure, Row

OPEN = "pdf = fs.openPDF(name).unwrap()\n"
EACH_PAGE = "[pdf.{}(page).unwrap().count('e') for page in range(1, pdf.pageCount + 1)]"
DRAWN = range(20, 30)


def near(expected: list[int], share: float) -> Callable[[object], bool]:
    """Each page's count of one letter. Readers differ a little in what they leave out."""

    def is_right(counts: object) -> bool:
        if not isinstance(counts, list) or len(counts) != len(expected):
            return False
        return all(abs(a - b) <= 3 + share * b for a, b in zip(counts, expected, strict=True))

    return is_right


def first_read(folder: Path, source: str, name: str = SHORT) -> object:
    """A new runtime has nothing cached."""
    with SandboxRuntime(folder) as runtime:
        return runtime.run(OPEN + source, inputs={"name": name}).value


def with_pypdfium2(path: Path, pages: list[int] | None = None) -> list[int]:
    with pypdfium2.PdfDocument(path) as pdf:
        texts = (pdf[n].get_textpage().get_text_bounded() for n in pages or range(len(pdf)))
        return [text.count("e") for text in texts]


def text(folder: Path) -> Iterator[Row]:
    def with_pymupdf() -> list[int]:
        with pymupdf.open(folder / SHORT) as pdf:
            return [page.get_text().count("e") for page in pdf]

    loop, is_right = EACH_PAGE.format("pageText"), near(with_pypdfium2(folder / SHORT), 0.02)
    peer = {"pypdfium2": lambda: with_pypdfium2(folder / SHORT)}
    contenders = {OURS: lambda: first_read(folder, loop), **peer, "PyMuPDF": with_pymupdf}
    yield Row("pageText of 236 pages, first read", contenders, is_right, 0.9, 21, pause=0.1)

    with SandboxRuntime(folder) as runtime:
        contenders = {OURS: lambda: runtime.run(OPEN + loop, inputs={"name": SHORT}).value, **peer}
        yield Row("The same file in a later run", contenders, is_right, 0.15, 11, pause=0.1)

    one = "[pdf.pageText(1200).unwrap().count('e')]"
    contenders = {
        OURS: lambda: first_read(folder, one, LONG),
        "pypdfium2": lambda: with_pypdfium2(folder / LONG, [1199]),
    }
    is_right = near(with_pypdfium2(folder / LONG, [1199]), 0)
    yield Row("Open and read one page of 2,415", contenders, is_right, 1.5, 30, pause=0.1)


def images(folder: Path) -> Iterator[Row | Figure]:
    def with_capsand() -> None:
        first_read(folder, f"for n in {DRAWN}: pdf.pageImage(n, f'{{n}}.png', 2).unwrap()")

    def with_pymupdf() -> None:
        with pymupdf.open(folder / SHORT) as pdf:
            for page in DRAWN:
                pdf[page - 1].get_pixmap(matrix=pymupdf.Matrix(2, 2)).save(folder / f"{page}.png")

    def remove_images(_: object) -> None:
        for path in folder.glob("*.png"):
            path.unlink()

    def are_drawn(_: object) -> bool:
        pictures = [Image.open(io.BytesIO(path.read_bytes())) for path in folder.glob("*.png")]
        found = [(picture.size, picture.convert("L").getextrema()) for picture in pictures]
        return found == [((1224, 1584), (0, 255))] * len(DRAWN)

    def bytes_from(work: Callable[[], None]) -> int:
        work()
        return sum(path.stat().st_size for path in folder.glob("*.png"))

    contenders = {OURS: with_capsand, "PyMuPDF": with_pymupdf}
    name = "pageImage, 10 pages at scale 2"
    yield Row(name, contenders, are_drawn, 0.4, 11, pause=0.1, before_each=remove_images)
    ratio = bytes_from(with_capsand) / bytes_from(with_pymupdf)
    yield Figure("The size of those PNGs, over that of PyMuPDF's", ratio, 1.1, "×")


def markdown(folder: Path) -> Iterator[Row | Figure]:
    options = {"ocr_enabled": False, "keep_headers_footers": True, "extract_links": False}
    parser = LiteParse(output_format="markdown", quiet=True, **options)

    def by_page() -> list[int]:
        """A copy of each page is how its cost is kept from growing with the document."""
        counts = []
        with pypdfium2.PdfDocument(folder / SHORT) as source:
            for page in range(len(source)):
                with pypdfium2.PdfDocument.new() as single:
                    single.import_pages(source, [page])
                    single.save(copy := io.BytesIO())
                counts.append(parser.parse(copy.getvalue()).text.count("e"))
        return counts

    def whole() -> list[int]:
        return [page.markdown.count("e") for page in parser.parse(folder / SHORT).pages]

    contenders = {
        OURS: lambda: first_read(folder, EACH_PAGE.format("pageMarkdown")),
        "liteparse, page by page": by_page,
        "liteparse, the whole file at once": whole,
    }
    is_right = near(with_pypdfium2(folder / SHORT), 0.1)
    yield Row("pageMarkdown of 236 pages", contenders, is_right, 1.5, 5, pause=0.1)

    def cpu_of(engine: str) -> float:
        with tempfile.TemporaryDirectory() as no_cache:
            pages = range(1, PAGE_COUNTS[SHORT] + 1)
            return read(engine, folder / SHORT, pages, True, Path(no_cache)).cpu_seconds

    ratio = statistics.median(cpu_of("capsand") / cpu_of("liteparse") for _ in range(3))
    yield Figure(
        "The CPU time of that Markdown, over liteparse's for the whole file", ratio, 1.4, "×"
    )
