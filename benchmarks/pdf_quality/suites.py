"""The sets of PDFs, each file with the way that it is scored."""

import re
import runpy
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pypdf
import pypdfium2

from . import documents, facts, papers, statements
from .amounts import placements
from .content import key, parse
from .documents import Document
from .grids import TablePage
from .measures import Score, against_grids, against_truth, f1, letters_kept, pooled
from .producers import PRODUCERS, Source, typeset

MANUAL_STEP = 4  # every fourth page is read
SAMPLE_PAGES = 10  # at most, spread over the file


@dataclass(frozen=True)
class Case:
    suite: str
    path: Path
    pages: Sequence[int]
    score: Callable[[list[str]], dict[str, Score]]  # takes each page's Markdown
    groups: tuple[str, ...] = ()
    timed: bool = False
    faults: Callable[[list[str]], str] | None = None  # says what is amiss in that Markdown
    margins: bool = True
    counted: bool = False  # reported as a count, not as a share
    held_back: bool = False  # reported only in totals


def prose_pages(seed: int, count: int, folder: Path) -> Iterator[Case]:
    def score(document: Document, markdown: list[str]) -> dict[str, Score]:
        return against_truth(markdown[0], document)

    for name, producer in PRODUCERS.items():
        made = {
            f"{name}-{seed}-{n:02}": documents.generate(f"{seed} {name} {n}", name == "pdflatex")
            for n in range(count)
        }
        sources = {stem: Source(producer.source(d), d.turn) for stem, d in made.items()}
        for stem, path in typeset(name, sources, folder).items():
            d = made[stem]
            groups = (name, d.script, f"{d.columns}-column", d.turn or "upright")
            if not d.turn and d.script == "latin":
                groups += ("latin and upright",)
            yield Case("Generated", path, range(1, 2), partial(score, d), groups)


def statement_pages(seed: int, count: int, folder: Path) -> Iterator[Case]:
    for name in ("chromium", "chromium-tagged"):
        stems = (f"statement-{name}-{seed}-{n:02}" for n in range(count))
        pages = {stem: statements.generate(stem) for stem in stems}
        yield from _table_pages("Generated statements", name, pages, folder)


def paper_pages(seed: int, count: int, folder: Path) -> Iterator[Case]:
    stems = (f"paper-{seed}-{n:02}" for n in range(count))
    pages = {stem: papers.generate(stem) for stem in stems}
    yield from _table_pages("Generated papers", "pdflatex", pages, folder)


GENERATED = {"prose": prose_pages, "statements": statement_pages, "papers": paper_pages}


def _table_pages(
    suite: str, producer: str, pages: dict[str, TablePage], folder: Path
) -> Iterator[Case]:
    def score(page: TablePage, markdown: list[str]) -> dict[str, Score]:
        return against_grids(markdown[0], page.grids)

    def faults(page: TablePage, markdown: list[str]) -> str:
        lines = [f"Truth ({', '.join(page.traits)}):", ""]
        for grid in page.grids:
            lines += [*(f"| {' | '.join(row)} |" for row in grid.texts()), ""]
        found = placements(parse(markdown[0]).tables, page.grids)
        lines += (f"- {p.verdict}: {p.amount} {p.reason}" for p in found if p.verdict != "right")
        return "\n".join(lines)

    sources = {stem: Source(page.source) for stem, page in pages.items()}
    for stem, path in typeset(producer, sources, folder).items():
        page = pages[stem]
        groups = (producer, page.traits[0])
        yield Case(
            suite, path, range(1, 2), partial(score, page), groups, faults=partial(faults, page)
        )


_KINDS_OF_FACT = ("table", "text", "order", "margin", "all")
# The title of each set of labelled pages, by its file in real_pages/.
_REAL = {"seen": "Real, seen", "held_back": "Real, held back", "filings": "Filings, held back"}


def real_pages(folder: Path, labels: str) -> Iterator[Case]:
    def checks(pages: list[facts.Page], markdown: list[str]) -> Iterator[tuple[int, facts.Check]]:
        for page, text in zip(pages, markdown, strict=True):
            yield from ((page["page"], check) for check in facts.checks(page, text))

    def score(pages: list[facts.Page], markdown: list[str]) -> dict[str, Score]:
        made = [check for _, check in checks(pages, markdown)]
        return {
            f"{kind} facts": pooled(Score(c.holds, 1) for c in made if kind in (c.kind, "all"))
            for kind in (("table",) if labels == "filings" else _KINDS_OF_FACT)
        }

    def faults(pages: list[facts.Page], markdown: list[str]) -> str:
        made = checks(pages, markdown)
        return "\n".join(f"- page {n}, {c.kind}: {c.fact}" for n, c in made if not c.holds)

    for name, pages in facts.load(labels).items():
        if not (folder / name).exists():
            print(f"{name} is left out: it is not in {folder}", file=sys.stderr)
            continue
        yield Case(
            _REAL[labels],
            folder / name,
            [page["page"] for page in pages],
            partial(score, pages),
            faults=partial(faults, pages),
            margins=False,
            counted=True,
            held_back=labels != "seen",
        )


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
    """Score headings against the outline, which is removed so that no engine can read it."""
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
