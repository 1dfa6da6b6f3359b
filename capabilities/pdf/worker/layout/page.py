"""A page's blocks in reading order. Each word is placed exactly once, so none can be lost."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from . import markdown, watermarks
from .columns import Item, Setting, in_reading_order
from .figures import Figure, find_figures
from .flow import Block, rejoined, with_figures
from .formulas import lower_hanging_signs
from .headings import mark_headings
from .line_numbers import find_line_numbers
from .lists import with_drawn_bullets, with_markers_apart, with_symbols_as_bullets
from .margins import Margins, find_margins
from .model import (
    Box,
    Line,
    Marks,
    Shape,
    Table,
    Word,
    by_direction,
    into_lines,
    upright,
    without,
    words_of,
)
from .paragraphs import Paragraph, Prose, into_paragraphs
from .phrases import into_phrases
from .tables import writing
from .tables.finder import TableFinder
from .tables.tagged import Tags

T = TypeVar("T")

_LEAST_COLUMN = 0.45  # of the page's width, if it has one: shorter lines did not have to wrap
_SYMBOL = re.compile(r"[=<>{}#\\_]|\w\(")
_LEAST_LISTING = 20  # words, on a page that has nothing else
_TOP_MARGIN, _BOTTOM_MARGIN = 0.12, 0.07  # of the page's height


class Contents(NamedTuple):
    words: list[Word]
    marks: Marks
    page: Box
    shapes: Sequence[Shape] = ()
    watermark: Sequence[Word] = ()  # these are not among the words
    pagination: Collection[Word] = ()  # words that the file marks as a running head or foot
    leans_right: bool = False


class Layout:
    def __init__(
        self,
        contents: Contents,
        visitors: list[Word],
        tags: Tags,
        in_outline: Callable[[str], int | None],
        *,
        has_margins: bool = True,
    ) -> None:
        """Lay out a page. `visitors` are words that were read with the page turned another way.

        Those that this layout places are listed in `claimed`. The caller places the others.
        """
        page, marks = contents.page, contents.marks
        lower_hanging_signs(contents.words)
        numbers = find_line_numbers(contents.words, page)
        words = without(contents.words, numbers) + visitors
        margins = Margins([], [], [])
        if has_margins:
            margins = find_margins(words, marks.rules, page, contents.pagination)
        words = without(words, margins.words)
        prose = Prose(words, leans_right=contents.leans_right, has_code=_has_code(words))

        finder = TableFinder(words, marks, tags, prose)
        framed = finder.framed()
        self.figures = find_figures(contents.shapes, words, framed, page, prose)
        if in_figures := [word for figure in self.figures for word in figure.words]:
            words = without(words, in_figures)
            finder = TableFinder(words, marks, tags, prose)
            framed = finder.framed()

        level, turned = by_direction(words)
        level = _with_bullets(without(level, words_of(framed)), contents)
        bars = [rule for rule in marks.rules.across if rule.end - rule.start > page.width / 2]
        setting = Setting(bars, self.figures, contents.leans_right)
        regions = list(in_reading_order([*into_phrases(level), *framed], setting))
        blocks = rejoined(_blocks(regions, finder, prose, page), self.figures, prose)
        self.tables = [block for block in blocks if isinstance(block, Table)]
        paragraphs = [b for b in blocks if isinstance(b, Paragraph) and not _is_a_footer(b, page)]
        mark_headings(paragraphs, words, tags.headings, in_outline)
        blocks = with_figures(blocks, self.figures)
        self.figures = [block for block in blocks if isinstance(block, Figure)]

        turned = without(turned, words_of(self.tables))
        self.claimed = without(visitors, turned)
        head, foot = (_apart(lines, prose) for lines in (margins.head, margins.foot))
        foot += _turned(margins.sides, prose) + _apart([Line(numbers)] if numbers else [], prose)
        watermark = _apart(watermarks.as_lines(contents.watermark), prose)
        self._blocks = _title_first([*head, *blocks], len(head), page)
        self._blocks += [*_turned(without(turned, visitors), prose), *watermark, *foot]
        self._in_margins = {*head, *foot, *(f for f in self.figures if f.is_in_margin_of(page))}
        self._prose = prose
        if not contents.words:  # it may be a scan, whose Markdown is empty until it is recognized
            self._blocks = [*watermark]

    def markdown(self, shown: Callable[[Box], Sequence[float]], *, margins: bool = True) -> str:
        """Write the page. `shown` converts a figure's box to the coordinates that scripts use."""
        blocks = [block for block in self._blocks if margins or block not in self._in_margins]
        return markdown.write(blocks, self._prose, shown)

    def rows_of(self, table: Table) -> list[list[str]]:
        """Return a table's cells as plain text, with tildes around what is struck out."""
        return writing.rows_of(table, self._prose, self._plain_cell)

    def _plain_cell(self, lines: list[Line]) -> str:
        return markdown.with_tildes(self._prose.join(lines, is_marked=True))


def _has_code(words: list[Word]) -> bool:
    """Return whether monospaced text means code here. It doesn't on a typewritten page."""
    typed = [word.text for word in words if word.style.is_mono]
    if len(typed) < 0.95 * len(words):
        return True
    is_technical = sum(map(bool, map(_SYMBOL.search, typed))) > 0.1 * len(typed)
    return is_technical and len(typed) > _LEAST_LISTING


def _with_bullets(words: list[Word], contents: Contents) -> list[Word]:
    words = with_drawn_bullets(words, contents.marks.dots, leans_right=contents.leans_right)
    words = with_symbols_as_bullets(words)
    return with_markers_apart(words) if contents.leans_right else words


def _blocks(
    regions: list[list[Item]], finder: TableFinder, prose: Prose, page: Box
) -> Iterator[Paragraph | Table]:
    least_width = _LEAST_COLUMN * page.width if len(regions) == 1 else 0
    edge, bottom = 0.0, math.inf
    for region in regions:
        lines = into_lines(words_of(item for item in region if isinstance(item, Line)))
        parts: list[Item] = [*lines, *(item for item in region if isinstance(item, Table))]
        parts.sort(key=lambda part: part.top if isinstance(part, Table) else part.y)
        split = _each_run(parts, finder.among)
        start = min(-item.right if prose.leans_right else item.left for item in region)
        is_below = min(item.y for item in region) > bottom  # in the same column as the last
        edge, bottom = min(edge, start) if is_below else start, max(item.y for item in region)
        for block in _each_run(split, lambda run: into_paragraphs(run, prose, least_width)):
            if isinstance(block, Paragraph):
                block.indent -= edge  # so that a list keeps its depth in the next column
            yield block


def _each_run(
    items: Iterable[Item], change: Callable[[list[Line]], Iterable[T]]
) -> Iterator[T | Table]:
    """Apply `change` to each run of lines, and leave the tables between them as they are."""
    run: list[Line] = []
    for item in items:
        if isinstance(item, Line):
            run.append(item)
        else:
            yield from change(run)
            yield item
            run = []
    yield from change(run)


def _apart(lines: list[Line], prose: Prose) -> list[Paragraph]:
    """Make a paragraph of each line outside the body. These are never code or list items."""
    paragraphs = [Paragraph([line], prose, is_code=False, is_apart=True) for line in lines]
    for paragraph in paragraphs:
        paragraph.is_aside = True
    return paragraphs


def _turned(words: list[Word], prose: Prose) -> list[Paragraph]:
    """Make paragraphs of the text that runs in another direction than the page's."""
    paragraphs = []
    for turn in (1, 2, 3, None):
        if run := [upright(word) for word in words if word.style.turn == turn]:
            paragraphs += into_paragraphs(into_lines(run) if turn else [Line(run)], prose)
    return paragraphs


def _is_a_footer(block: Paragraph, page: Box) -> bool:
    return block.lines[0].top > page.bottom - _BOTTOM_MARGIN * page.height


def _title_first(blocks: list[Block], head: int, page: Box) -> list[Block]:
    """Move the page's title ahead of pictures and a running head, which has `head` blocks."""
    margin = page.top + _TOP_MARGIN * page.height
    for number, block in enumerate(blocks[head : head + 4], head):
        if isinstance(block, Figure) and not block.caption:
            continue
        if isinstance(block, Paragraph) and block.level == 1:
            return [block, *blocks[:number], *blocks[number + 1 :]]
        is_brief = isinstance(block, Paragraph) and block.may_be_running_head and not block.level
        if not is_brief or block.top > margin:
            break
    return blocks
