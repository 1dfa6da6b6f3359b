"""A page as Markdown. Each word is placed exactly once, so none can be lost."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ... import escaping
from .columns import Item, in_reading_order
from .headings import mark_headings
from .lists import (
    as_item,
    with_drawn_bullets,
    with_markers_apart,
    with_symbols_as_bullets,
    write_list,
)
from .model import Box, Line, Marks, Table, Word, into_lines, upright
from .paragraphs import Paragraph, Prose, into_paragraphs
from .phrases import BLANK, LEADER, into_phrases
from .tables import writing
from .tables.finder import TableFinder, outside
from .tables.tagged import Tags

Block = Paragraph | Table
T = TypeVar("T")

_LEAST_COLUMN = 0.45  # of the page's width, if it has one: shorter lines did not have to wrap
_SYMBOL = re.compile(r"[=<>{}#\\_]|\w\(")
_TOP_MARGIN, _BOTTOM_MARGIN = 0.12, 0.07  # of the page's height


class Layout:
    def __init__(
        self,
        words: list[Word],
        visitors: list[Word],
        marks: Marks,
        tags: Tags,
        page: Box,
        in_outline: Callable[[str], int | None],
        *,
        leans_right: bool,
    ) -> None:
        """`visitors` run another way. A table may take them, and the rest are placed elsewhere."""
        vocabulary = {word.text.strip(".,;:()").lower() for word in words}
        self._prose = prose = Prose(vocabulary, leans_right=leans_right, has_code=_has_code(words))
        finder = TableFinder(words + visitors, marks, tags, prose)
        framed = finder.framed()
        level = [word for word in outside(framed, words) if word.style.turn == 0]
        level = with_drawn_bullets(level, marks.dots, leans_right=leans_right)
        level = with_symbols_as_bullets(level)
        level = with_markers_apart(level) if leans_right else level
        self._blocks = blocks = _rejoined(_blocks(level, framed, finder, prose, page), prose)
        self.tables = [block for block in blocks if isinstance(block, Table)]
        paragraphs = [b for b in blocks if isinstance(b, Paragraph) and not _is_a_footer(b, page)]
        mark_headings(paragraphs, words, tags.headings, in_outline)
        _put_title_first(blocks, page)
        loose = outside(self.tables, [word for word in words if word.style.turn != 0])
        for turn in (1, 2, 3, None):  # labels that run another way, such as a chart's axis
            if turned := [upright(word) for word in loose if word.style.turn == turn]:
                blocks += into_paragraphs(into_lines(turned) if turn else [Line(turned)], prose)

    def markdown(self, *, margins: bool = True) -> str:
        return "\n\n".join(filter(None, _written(self._blocks, self._prose)))

    def rows_of(self, table: Table) -> list[list[str]]:
        """A table's cells as plain text."""
        return writing.rows_of(table, self._prose, lambda lines: self._prose.join(lines))


def _has_code(words: list[Word]) -> bool:
    """Whether monospaced text means code here. On a page that is all typewritten it doesn't."""
    typed = [word.text for word in words if word.style.is_mono]
    is_technical = sum(map(bool, map(_SYMBOL.search, typed))) > 0.1 * len(typed)
    return len(typed) < (len(words) if is_technical else 0.95 * len(words))


def _blocks(
    words: list[Word], tables: list[Table], finder: TableFinder, prose: Prose, page: Box
) -> Iterator[Block]:
    items: list[Item] = [*into_phrases(words), *tables]
    regions = list(in_reading_order(items, prose.leans_right))
    least_width = _LEAST_COLUMN * page.width if len(regions) == 1 else 0
    edge, bottom = 0.0, math.inf
    for region in regions:
        lines = into_lines(word for item in region if isinstance(item, Line) for word in item.words)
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


def _rejoined(blocks: Iterable[Block], prose: Prose) -> list[Block]:
    """Join each paragraph that runs on into the next column, past any footnotes."""
    whole: list[Block] = []
    for block in blocks:
        at = len(whole) - 1
        while at > 0 and _is_smaller(whole[at], block):
            at -= 1
        last = whole[at] if whole else None
        if isinstance(last, Paragraph) and isinstance(block, Paragraph) and last.runs_into(block):
            joined = Paragraph(
                last.lines + block.lines, prose, is_code=False, is_apart=last.is_apart
            )
            whole[at], joined.indent = joined, last.indent
        else:
            whole.append(block)
    return whole


def _is_smaller(note: Block, text: Block) -> bool:
    return (
        isinstance(note, Paragraph) and isinstance(text, Paragraph) and note.size < 0.9 * text.size
    )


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


def _is_a_footer(block: Paragraph, page: Box) -> bool:
    return block.lines[0].top > page.bottom - _BOTTOM_MARGIN * page.height


def _put_title_first(blocks: list[Block], page: Box) -> None:
    """Move the page's title ahead of a running head, which is kept."""
    margin = page.top + _TOP_MARGIN * (page.bottom - page.top)
    for number, block in enumerate(blocks[:4]):
        if isinstance(block, Paragraph) and block.level:
            if block.level == 1:
                blocks.insert(0, blocks.pop(number))
            return
        if isinstance(block, Table) or not block.may_be_running_head or block.lines[0].y > margin:
            return


def _written(blocks: list[Block], prose: Prose) -> Iterator[str]:
    items = [as_item(block) if isinstance(block, Paragraph) else None for block in blocks]
    for is_listed, run in itertools.groupby(zip(blocks, items, strict=True), lambda p: bool(p[1])):
        pairs = list(run)
        is_lone = len(pairs) == 1 and not getattr(pairs[0][0], "is_bulleted", False)
        if is_listed and not is_lone:  # a lone dash or number is more likely text
            yield write_list([(b, item) for b, item in pairs if item and isinstance(b, Paragraph)])
        else:
            yield from (_table(b, prose) if isinstance(b, Table) else _text(b) for b, _ in pairs)


def _text(block: Paragraph) -> str:
    if block.is_code:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
        return f"{fence}\n{block.text}\n{fence}"
    text = BLANK.sub("___", LEADER.sub("... ", block.text))
    if block.level:
        return f"{'#' * block.level} " + re.sub(r" (#+)$", r" \\\1", escaping.inline(text))
    return escaping.paragraph(text)


def _table(table: Table, prose: Prose) -> str:
    rows = writing.rows_of(table, prose, lambda lines: escaping.inline(prose.join(lines)))
    rows.insert(1, ["---"] * len(rows[0]))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
