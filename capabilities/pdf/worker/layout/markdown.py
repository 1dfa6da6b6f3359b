"""A page's blocks as Markdown."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence

from ... import escaping
from .figures import Figure
from .flow import Block
from .lists import as_item, write_list
from .model import STRIKE, Box, Table
from .paragraphs import Paragraph, Prose
from .phrases import BLANK, LEADER
from .tables import writing


def write(blocks: list[Block], prose: Prose, shown: Callable[[Box], Sequence[float]]) -> str:
    text = "\n\n".join(filter(None, _written(blocks, prose, shown)))
    if STRIKE in text:  # a tilde of the text would run into the mark
        text = re.sub(f"(?<={STRIKE})~|(?<!\\\\)~(?={STRIKE})", r"\\~", text)
    return with_tildes(text)


def with_tildes(marked: str) -> str:
    return marked.replace(STRIKE, "~~")


def _written(
    blocks: list[Block], prose: Prose, shown: Callable[[Box], Sequence[float]]
) -> Iterator[str]:
    items = [as_item(block) if isinstance(block, Paragraph) else None for block in blocks]
    for is_listed, run in itertools.groupby(zip(blocks, items, strict=True), lambda p: bool(p[1])):
        pairs = list(run)
        is_lone = len(pairs) == 1 and not getattr(pairs[0][0], "is_bulleted", False)
        if is_listed and not is_lone:  # a lone dash or number is more likely text
            yield write_list([(b, item) for b, item in pairs if item and isinstance(b, Paragraph)])
            continue
        for block, _ in pairs:
            if isinstance(block, Figure):
                yield from _figure(block, prose, shown(block))
            else:
                yield _table(block, prose) if isinstance(block, Table) else _text(block)


def _text(block: Paragraph) -> str:
    if block.is_code:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
        return f"{fence}\n{block.text}\n{fence}"
    text = BLANK.sub("___", LEADER.sub("... ", block.marked))
    if block.level:
        return f"{'#' * block.level} " + re.sub(r" (#+)$", r" \\\1", escaping.inline(text))
    return escaping.paragraph(text)


def _table(table: Table, prose: Prose) -> str:
    rows = writing.rows_of(
        table, prose, lambda lines: escaping.inline(prose.join(lines, is_marked=True))
    )
    return escaping.pipe_table(rows)


def _figure(figure: Figure, prose: Prose, box: Sequence[float]) -> list[str]:
    """Write a figure as an image whose target is its box, then its labels and its caption."""
    labels = (escaping.paragraph(prose.join([line], is_marked=True)) for line in figure.labels)
    parts = [f"![]({','.join(str(round(side)) for side in box)})", "\n".join(filter(None, labels))]
    if not figure.caption:
        return parts
    caption = _text(figure.caption)
    return [caption, *parts] if figure.caption.bottom < figure.y else [*parts, caption]
