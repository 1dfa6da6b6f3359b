"""Scores as fractions, so that they can be pooled over documents."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz.distance import LCSseq

from .amounts import placements
from .content import Content, Rows, key, parse, truth, words
from .documents import Document
from .grids import Grid

EDGE = 24  # letters that identify a paragraph's start or end
WRONG_AMOUNTS = "amounts in a wrong place (lower is better)"


class Score(NamedTuple):
    """With a `total` of 0 there was nothing to get right or wrong."""

    right: float
    total: float

    @property
    def share(self) -> float:
        return self.right / self.total if self.total else 1.0


def pooled(scores: Iterable[Score]) -> Score:
    return Score(*map(sum, zip(Score(0, 0), *scores, strict=True)))


def f1(found: Iterable[Hashable], wanted: Iterable[Hashable]) -> Score:
    a, b = Counter(found), Counter(wanted)
    return Score(2 * (a & b).total(), a.total() + b.total())


def letters_kept(found: str, wanted: str) -> Score:
    a, b = (Counter(filter(str.isalpha, key(text))) for text in (found, wanted))
    return Score((a & b).total(), b.total())


def against_truth(markdown: str, document: Document) -> dict[str, Score]:
    found, wanted = parse(markdown), truth(document)
    running = {*map(key, document.running), key("".join(document.running))}
    paragraphs = [text for text in found.paragraphs if text not in running]
    in_order = LCSseq.similarity(words(found.text), words(wanted.text))
    prose = not wanted.tables
    return {
        "letters kept": letters_kept(found.text, wanted.text),
        "words in reading order": Score(in_order, len(words(wanted.text))),
        "heading F1": f1(_texts(found.headings), _texts(wanted.headings)),
        "heading level steps": _level_steps(found, wanted),
        "title is the first `#`": Score(found.headings[:1] == wanted.headings[:1], 1),
        "list item F1": f1(_texts(found.items), _texts(wanted.items)),
        "list item F1, with depth": f1(found.items, wanted.items),
        "paragraph boundary F1": f1(_edges(paragraphs), _edges(wanted.paragraphs)),
        "code line F1": f1(found.code_lines, wanted.code_lines),
        "table F1": f1(_neighbours(found.tables), _neighbours(wanted.tables)),
        "prose pages with no table invented": Score(prose and not found.tables, prose),
    }


def against_grids(markdown: str, grids: list[Grid]) -> dict[str, Score]:
    tables = parse(markdown).tables
    verdicts = Counter(placement.verdict for placement in placements(tables, grids))
    conventions = zip(*map(_conventions, grids), strict=True)
    scores = (f1(_neighbours(tables), _neighbours(list(wanted))) for wanted in conventions)
    return {
        "table F1": max(scores, key=lambda score: score.share),
        "amounts in the right place": Score(verdicts["right"], verdicts.total()),
        WRONG_AMOUNTS: Score(verdicts["wrong"], verdicts.total()),
    }


def _conventions(grid: Grid) -> Iterator[Rows]:
    """A spanning cell stands once or is repeated; a header's rows are apart or joined."""
    once, repeated = grid.texts(), grid.texts()
    for r, c, cell in grid.cells():
        for row in repeated[r : r + cell.rows]:
            row[c : c + cell.columns] = [once[r][c]] * cell.columns
    for rows in (once, repeated):
        yield rows
        columns = zip(*rows[: grid.header_rows], strict=True)
        yield [[" ".join(dict.fromkeys(column)) for column in columns], *rows[grid.header_rows :]]


def _texts(pairs: list[tuple[str, int]]) -> list[str]:
    return [text for text, _ in pairs]


def _level_steps(found: Content, wanted: Content) -> Score:
    """Whether each heading is deeper than, level with or above the last, as in the truth."""

    def steps(content: Content) -> set[tuple[str, str, int]]:
        return {(a, b, (n > m) - (n < m)) for (a, m), (b, n) in pairwise(content.headings)}

    return Score(len(steps(found) & steps(wanted)), len(steps(wanted)))


def _edges(paragraphs: list[str]) -> Iterator[tuple[str, str]]:
    for text in paragraphs:
        yield "start", text[:EDGE]
        yield "end", text[-EDGE:]


def _neighbours(tables: list[Rows]) -> Iterator[tuple[str, str, str]]:
    """Each filled cell with the next filled one in its row, and in its column."""
    for rows in tables:
        for axis, lines in (("row", rows), ("column", zip(*rows, strict=True))):
            for line in lines:
                yield from ((axis, a, b) for a, b in pairwise(filter(None, map(key, line))))
