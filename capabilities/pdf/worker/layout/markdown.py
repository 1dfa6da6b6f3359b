"""A page as Markdown. Each word is placed exactly once, so none can be lost."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ... import escaping
from . import aligned, ruled
from .columns import Item, in_reading_order
from .headings import mark_headings
from .lists import (
    as_item,
    with_drawn_bullets,
    with_markers_apart,
    with_symbols_as_bullets,
    write_list,
)
from .model import Box, Line, Marks, Rules, Table, Word, into_lines
from .paragraphs import Paragraph, Prose, into_paragraphs
from .phrases import BLANK, LEADER, into_phrases
from .tagged import Tags, tagged_tables

Block = Paragraph | Table
T = TypeVar("T")

_LEAST_COLUMN = 0.45  # of the page's width, if it has one: shorter lines did not have to wrap
_SYMBOL = re.compile(r"[=<>{}#\\_]|\w\(")
_TOP_MARGIN, _BOTTOM_MARGIN = 0.12, 0.07  # of the page's height


def to_markdown(
    words: list[Word],
    marks: Marks,
    tags: Tags,
    page: Box,
    in_outline: Callable[[str], int | None],
    *,
    leans_right: bool,
) -> str:
    vocabulary = {word.text.strip(".,;:()").lower() for word in words}
    prose = Prose(vocabulary, leans_right=leans_right, has_code=_has_code(words))
    rules = Rules(ruled.merged(marks.rules.across), ruled.merged(marks.rules.down))
    tables = list(tagged_tables(words, tags))
    tables += ruled.ruled_tables(_outside(tables, words), rules)
    loose = _outside(tables, words)
    upright = [word for word in loose if word.style.turn == 0]
    upright = with_drawn_bullets(upright, marks.dots, leans_right=leans_right)
    upright = with_symbols_as_bullets(upright)
    upright = with_markers_apart(upright) if leans_right else upright
    blocks = _rejoined(_blocks(upright, tables, marks._replace(rules=rules), prose, page), prose)
    paragraphs = [b for b in blocks if isinstance(b, Paragraph) and not _is_a_footer(b, page)]
    mark_headings(paragraphs, words, tags.headings, in_outline)
    _put_title_first(blocks, page)
    for turn in (1, 2, 3, None):  # labels that run another way, such as a chart's axis
        if turned := [_upright(word) for word in loose if word.style.turn == turn]:
            blocks += into_paragraphs(into_lines(turned) if turn else [Line(turned)], prose)
    return "\n\n".join(filter(None, _written(blocks, prose)))


def _has_code(words: list[Word]) -> bool:
    """Whether monospaced text means code here. On a page that is all typewritten it doesn't."""
    typed = [word.text for word in words if word.style.is_mono]
    is_technical = sum(map(bool, map(_SYMBOL.search, typed))) > 0.1 * len(typed)
    return len(typed) < (len(words) if is_technical else 0.95 * len(words))


def _outside(tables: list[Table], words: list[Word]) -> list[Word]:
    taken = {id(word) for table in tables for word in table.words}
    return [word for word in words if id(word) not in taken] if taken else words


def _blocks(
    words: list[Word], tables: list[Table], marks: Marks, prose: Prose, page: Box
) -> Iterator[Block]:
    items: list[Item] = [*into_phrases(words), *tables]
    regions = list(in_reading_order(items, prose.leans_right))
    least_width = _LEAST_COLUMN * page.width if len(regions) == 1 else 0
    edge, bottom = 0.0, math.inf
    for region in regions:
        lines = into_lines(word for item in region if isinstance(item, Line) for word in item.words)
        parts: list[Item] = [*lines, *(item for item in region if isinstance(item, Table))]
        parts.sort(key=lambda part: part.top if isinstance(part, Table) else part.y)
        split = _each_run(parts, lambda run: _with_tables(run, marks, prose))
        start = min(-item.right if prose.leans_right else item.left for item in region)
        is_below = min(item.y for item in region) > bottom  # in the same column as the last
        edge, bottom = min(edge, start) if is_below else start, max(item.y for item in region)
        for block in _each_run(split, lambda run: into_paragraphs(run, prose, least_width)):
            if isinstance(block, Paragraph):
                block.indent -= edge  # so that a list keeps its depth in the next column
            yield block


def _with_tables(lines: list[Line], marks: Marks, prose: Prose) -> Iterator[Item]:
    split = aligned.split_from_the_right if prose.leans_right else aligned.split_off_tables
    for item in split(lines, marks.rules.across, has_code=prose.has_code):
        if isinstance(item, Table) and _labels_a_chart(item, marks.plots):
            yield from into_lines(item.words)
        else:
            yield item


def _labels_a_chart(table: Table, plots: list[Box]) -> bool:
    """Whether what looks like a table is only the labels of a chart."""
    size = table.words[0].size
    near = [plot for plot in plots if plot.is_near(table, 2 * size)]
    is_beside = len(table.rows) == 2 and bool(near)
    return is_beside or any(p.height > 1.6 * size and p.width > table.width / 2 for p in near)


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


def _upright(word: Word) -> Word:
    left, top, right, bottom = word.left, word.top, word.right, word.bottom
    for _ in range(word.style.turn or 0):
        left, top, right, bottom = -bottom, left, -top, right
    return Word(word.text, (left, top, right, bottom), word.style, word.order)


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
    rows = [[_cell(cell, prose) for cell in row] for row in table.rows]
    columns = _compacted(zip(*rows, strict=True))
    is_mirrored = prose.leans_right and _runs_left_to_right(table)
    rows = [list(row) for row in zip(*(columns[::-1] if is_mirrored else columns), strict=True)]
    if not rows:
        return ""
    rows.insert(1, ["---"] * len(rows[0]))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _compacted(columns: Iterable[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Merge neighbouring columns that share no row. Shading or an indent can part one in two."""
    kept: list[tuple[str, ...]] = []
    for column in filter(any, columns):
        pairs = list(zip(kept[-1], column, strict=True)) if kept else []
        if pairs and not any(map(all, pairs)):
            kept[-1] = tuple(a or b for a, b in pairs)
        else:
            kept.append(column)
    return kept


def _runs_left_to_right(table: Table) -> bool:
    cells = [cell for cell in max(table.rows, key=lambda row: sum(map(bool, row))) if cell]
    return cells[0][0].x < cells[-1][0].x


def _cell(words: list[Word], prose: Prose) -> str:
    if len(words) < 2:
        text = Line(words).text(prose.leans_right) if words else ""
    else:
        lines = into_lines([word for word in words if word.style.turn == 0])
        if turned := [_upright(word) for word in words if word.style.turn != 0]:
            lines += into_lines(turned)
        text = prose.join(lines)
    return escaping.inline(LEADER.sub("", text).strip())
