"""A page's Markdown, tables and figures: what `layout/` makes of each turn of its sheet."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pypdfium2.raw as raw

from ..glyphs.stacked import without_bars
from ..graphics import drawings
from ..graphics.shapes import find_shapes
from ..layout.margins import near_an_end
from ..layout.model import Box, Word, line_of, without
from ..layout.page import Contents, Layout
from ..layout.strikes import with_strikes
from ..layout.tables.pieces import parted, unruled_pieces
from ..layout.tables.tagged import Tags
from ..layout.watermarks import find_watermark
from .contents import PlainText
from .frame import Frame
from .looks import Looks
from .sheet import Rectangle, Sheet, on_page, turning
from .tags import read_tags
from .text import PageText


class _Turn(NamedTuple):
    """What is read with the sheet turned one way."""

    contents: Contents
    matrix: Any  # from the page's own space
    quarters: int


class Structure:
    """Rectangles are in the page's own space."""

    def __init__(
        self,
        pdf: Any,
        page: Any,
        in_outline: Callable[[str], int | None],
        plain: PlainText | None = None,
    ) -> None:
        """Lay out the page. If `plain` is given, fill it from the same parse."""
        # The caches hold the previous page's words. Reusing that memory is faster than new memory.
        for cached in line_of, parted, unruled_pieces:
            cached.cache_clear()
        tags = read_tags(page) if raw.FPDFCatalog_IsTagged(pdf) else Tags({}, [])
        with turning(page) as sheets:
            main, *others = (_read(pdf, sheet, plain, is_tagged=any(tags)) for sheet in sheets)
        # A table's headers or a chart's labels may be read in another turn than the rest.
        visitors = {_seen_from(main, t, word): word for t in others for word in t.contents.words}
        layout = Layout(main.contents, list(visitors), tags, in_outline)
        self._layouts = [(layout, main.matrix)]
        claimed = [visitors[word] for word in layout.claimed]
        for turn in others:
            if words := without(turn.contents.words, claimed):
                contents = turn.contents._replace(words=words)
                layout = Layout(contents, [], tags, in_outline, has_margins=False)
                self._layouts.append((layout, turn.matrix))

    def markdown(self, frame: Frame, *, margins: bool) -> str:
        def shown(matrix: Any, box: Box) -> Sequence[float]:
            return frame.box_of(on_page(box, matrix))

        parts = (
            layout.markdown(functools.partial(shown, matrix), margins=margins)
            for layout, matrix in self._layouts
        )
        return "\n\n".join(filter(None, parts))

    def tables(self) -> list[tuple[list[list[str]], int, Rectangle]]:
        """Return each table's rows, how many of them are its header, and its place."""
        return [
            (layout.rows_of(table), table.header_rows, on_page(table, matrix))
            for layout, matrix in self._layouts
            for table in layout.tables
        ]

    def figures(self) -> list[tuple[Rectangle, str]]:
        """Return each figure's place and caption."""
        layout, matrix = self._layouts[0]
        return [(on_page(figure, matrix), figure.caption_text) for figure in layout.figures]


def _read(pdf: Any, sheet: Sheet, plain: PlainText | None, *, is_tagged: bool) -> _Turn:
    text, looks = PageText(sheet, pdf.formenv), Looks(sheet)
    if plain:
        plain.add(sheet, text)
    left, bottom, right, top = sheet.box
    page, words = Box(left, -top, right, -bottom), text.words(is_tagged=is_tagged)
    watermark = find_watermark(words, looks.is_pale) if words and sheet.is_main else []
    marks = drawings.find_marks(sheet.objects)
    words, marks = with_strikes(
        without(words, watermark),
        marks._replace(rules=without_bars(marks.rules, text.fractions)),
        looks.struck_places(),
        looks.edges,
    )
    contents = Contents(
        words,
        marks,
        page,
        shapes=find_shapes(sheet.objects, sheet.box) if sheet.is_main else [],
        watermark=watermark,
        pagination=looks.pagination(near_an_end(words, page)),
        leans_right=text.leans_right,
    )
    return _Turn(contents, sheet.matrix, sheet.turn)


def _seen_from(main: _Turn, its: _Turn, word: Word) -> Word:
    left, bottom, right, top = main.matrix.on_rect(*on_page(word, its.matrix))
    turn = (its.quarters - main.quarters) % 4
    style = word.style.but(turn=turn, angle=90.0 * turn)
    return Word(word.text, (left, -top, right, -bottom), style, word.order)
