"""The sets of PDFs, each file with the way that it is scored."""

import re
import runpy
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pypdf
import pypdfium2

from .content import key, parse
from .documents import Document
from .measures import Score, against_truth, f1, letters_kept, pooled
from .producers import PRODUCERS, corpus

MANUAL_STEP = 4  # every fourth page is read
SAMPLE_PAGES = 10  # at most, spread over the file


@dataclass(frozen=True)
class Case:
    suite: str
    path: Path
    pages: range
    score: Callable[[list[str]], dict[str, Score]]  # takes each page's Markdown
    groups: tuple[str, ...] = ()
    timed: bool = False


def generated(seed: int, count: int, folder: Path) -> Iterator[Case]:
    def score(document: Document, markdown: list[str]) -> dict[str, Score]:
        return against_truth(markdown[0], document)

    for producer in PRODUCERS:
        for path, d in corpus(producer, seed, count, folder).items():
            groups = (producer, d.script, f"{d.columns}-column", d.turn or "upright")
            if not d.turn and d.script == "latin":
                groups += ("latin and upright",)
            yield Case("Generated", path, range(1, 2), partial(score, d), groups)


def labelled_tables(folder: Path, scorer: Path) -> Iterator[Case]:
    """`scorer` is a script that defines `score(pdf, markdown_of_each_page)`."""
    table_f1 = runpy.run_path(str(scorer))["score"]

    def score(path: Path, markdown: list[str]) -> dict[str, Score]:
        return {"table F1": Score(table_f1(path, markdown), 1)}

    for path in sorted(folder.glob("*.pdf")):
        with pypdfium2.PdfDocument(path) as pdf:
            pages = range(1, len(pdf) + 1)
        yield Case("ICDAR 2013", path, pages, partial(score, path), timed=True)


def manual(path: Path, folder: Path) -> Iterator[Case]:
    """Headings against the outline: in a copy without it: engines that read it would be told."""
    with pypdfium2.PdfDocument(path) as pdf:
        pages = range(1, len(pdf) + 1, MANUAL_STEP)
        outline = [
            (place.get_index(), key(entry.get_title()))
            for entry in pdf.get_toc()
            if (place := entry.get_dest())
        ]

    def unnumbered(title: str) -> str:
        return re.sub(r"^(appendix[a-z]|[a-z]?\d+)", "", title)

    def score(markdown: list[str]) -> dict[str, Score]:
        each = (
            f1(
                [unnumbered(title) for title, _ in parse(text).headings],
                [unnumbered(title) for index, title in outline if index == page - 1],
            )
            for page, text in zip(pages, markdown, strict=True)
        )
        return {"heading F1": pooled(each)}

    writer = pypdf.PdfWriter(clone_from=path)
    writer.root_object.pop("/Outlines", None)
    writer.write(stripped := folder / f"{path.stem}-no-outline.pdf")
    yield Case(f"{path.stem}, outline removed", stripped, pages, score, timed=True)


def samples(folder: Path) -> Iterator[Case]:
    """Letters against those of PDFium's plain text."""

    def score(texts: list[str], markdown: list[str]) -> dict[str, Score]:
        found = (parse(page).text for page in markdown)
        return {"letters kept": pooled(map(letters_kept, found, texts))}

    for path in sorted(folder.rglob("*.pdf")):
        try:
            pdf = pypdfium2.PdfDocument(path)
        except pypdfium2.PdfiumError as error:
            print(f"{path.name} is left out: {error}", file=sys.stderr)
            continue
        with pdf:
            pages = range(1, len(pdf) + 1, -(-len(pdf) // SAMPLE_PAGES))
            texts = [pdf[page - 1].get_textpage().get_text_bounded() for page in pages]
        yield Case("Samples", path, pages, partial(score, texts))
