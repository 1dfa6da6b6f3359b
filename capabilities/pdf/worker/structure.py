"""A page's Markdown, tables and figures: what `layout/` makes of each turn of its sheet."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pypdfium2.raw as raw

from . import drawings
from .layout.markdown import Layout
from .layout.model import Box, Marks, Word
from .layout.tables.tagged import Tags
from .sheet import Rectangle, on_page, turning
from .tags import read_tags
from .text import PageText


class _Turn(NamedTuple):
    """What is read with the sheet turned one way."""

    words: list[Word]
    marks: Marks
    page: Box
    leans_right: bool
    matrix: Any  # from the page's own space
    quarters: int


class Structure:
    """Rectangles are in the page's own space."""

    def __init__(self, pdf: Any, page: Any, in_outline: Callable[[str], int | None]) -> None:
        tags = read_tags(page) if raw.FPDFCatalog_IsTagged(pdf) else Tags({}, [])
        turns = _read_turns(pdf, page, is_tagged=any(tags))
        # A table's headers may be turned, and so be read in another turn than its body.
        visitors = {_seen_from(turns[0], t, word): word for t in turns[1:] for word in t.words}
        claimed: set[Word | None] = set()
        self._layouts: list[tuple[Layout, Any]] = []
        for turn in turns:
            if words := [word for word in turn.words if word not in claimed]:
                offered = list(visitors) if turn is turns[0] else []
                contents = words, offered, turn.marks, tags, turn.page
                layout = Layout(*contents, in_outline, leans_right=turn.leans_right)
                claimed |= {visitors.get(word) for table in layout.tables for word in table.words}
                self._layouts.append((layout, turn.matrix))

    def markdown(self, *, margins: bool) -> str:
        return "\n\n".join(layout.markdown(margins=margins) for layout, _ in self._layouts)

    def tables(self) -> list[tuple[list[list[str]], int, Rectangle]]:
        """Each table's rows, how many of them are its header, and its place."""
        return [
            (layout.rows_of(table), table.header_rows, on_page(table, matrix))
            for layout, matrix in self._layouts
            for table in layout.tables
        ]

    def figures(self) -> list[tuple[Rectangle, str]]:
        """Each figure's place and caption."""
        raise NotImplementedError


def _read_turns(pdf: Any, page: Any, *, is_tagged: bool) -> list[_Turn]:
    turns = []
    with turning(page) as sheets:
        for sheet in sheets:
            text = PageText(sheet, pdf.formenv)
            if words := text.words(is_tagged=is_tagged):
                left, bottom, right, top = sheet.box
                marks, box = drawings.find_marks(page), Box(left, -top, right, -bottom)
                turns.append(_Turn(words, marks, box, text.leans_right, sheet.matrix, sheet.turn))
    return turns


def _seen_from(main: _Turn, its: _Turn, word: Word) -> Word:
    left, bottom, right, top = main.matrix.on_rect(*on_page(word, its.matrix))
    turn = (its.quarters - main.quarters) % 4
    style = word.style._replace(turn=turn, angle=90.0 * turn)
    return Word(word.text, (left, -top, right, -bottom), style, word.order)
