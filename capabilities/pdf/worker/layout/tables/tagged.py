"""Tables as a tagged PDF declares them."""

import collections
from collections.abc import Iterator
from typing import NamedTuple

from ..model import Word
from .pieces import Declared

_LONGEST_CELL = 150  # words; a table with more lays out a page, and holds no data


TaggedCell = list[int]  # its marks


class Tags(NamedTuple):
    headings: dict[int, int]  # the level of each mark
    tables: list[list[list[TaggedCell]]]


def declared_tables(words: list[Word], tags: Tags) -> Iterator[Declared]:
    """Yield the words of each table. Tags give rows and cells; PDFium leaves out the empty ones."""
    by_mark = collections.defaultdict(list)
    for word in words if tags.tables else ():
        by_mark[word.style.mark].append(word)
    for rows in reversed(tags.tables):  # a table inside another comes after it
        cells = [
            (number, [word for mark in cell for word in by_mark.get(mark, ())])
            for number, row in enumerate(rows)
            for cell in row
        ]
        if len(rows) > 1 and all(len(held) <= _LONGEST_CELL for _, held in cells):
            yield {word: (row, n) for n, (row, held) in enumerate(cells) for word in held}
