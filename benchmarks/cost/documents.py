"""The PDFs that the benchmarks read: R's manuals if they are installed, or else generated ones."""

import random
import shutil
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "examples"))
from make_report import build_pdf

MANUALS = Path("/usr/share/R/doc/manual")  # Debian's package r-doc-pdf
SHORT, LONG = "R-exts.pdf", "fullrefman.pdf"
PAGE_COUNTS = {SHORT: 236, LONG: 2415}
_WORDS = "the of a package function value is returned when file and object called with data".split()  # noqa: SIM905


def made(pages: int, padding: int = 0) -> bytes:
    """Build a PDF of full pages of prose, with `padding` bytes in a form never drawn."""
    choices = random.Random(pages).choices

    def page() -> str:
        lines = "".join(f"({' '.join(choices(_WORDS, k=16))}) ' " for _ in range(48))
        return f"BT /F1 10 Tf 13 TL 72 730 Td {lines}ET"

    return build_pdf([page() for _ in range(pages)], forms=[" " * padding])


def provide(folder: Path) -> str:
    """Put the two PDFs in `folder`, and return a sentence that says which they are."""
    if all((MANUALS / name).exists() for name in PAGE_COUNTS):
        for name in PAGE_COUNTS:
            shutil.copy(MANUALS / name, folder)
        return f"The PDFs are R's manuals {SHORT} and {LONG}."
    for name, pages in PAGE_COUNTS.items():
        (folder / name).write_bytes(made(pages))
    return "R's manuals (r-doc-pdf) are not installed, so the PDFs are generated, of plain prose."
