"""Where a page's tables are."""

from collections.abc import Iterator

from ..model import Box, Line, Marks, Rules, Table, Word, into_lines
from ..paragraphs import Prose
from . import aligned, ruled
from .tagged import Tags, tagged_tables


class TableFinder:
    def __init__(self, words: list[Word], marks: Marks, tags: Tags, prose: Prose) -> None:
        self._words, self._plots, self._tags, self._prose = words, marks.plots, tags, prose
        self._rules = Rules(ruled.merged(marks.rules.across), ruled.merged(marks.rules.down))

    def framed(self) -> list[Table]:
        """The tables that tags or rules mark out. They are found before the page's columns."""
        tables = list(tagged_tables(self._words, self._tags))
        return [*tables, *ruled.ruled_tables(outside(tables, self._words), self._rules)]

    def among(self, lines: list[Line]) -> Iterator[Line | Table]:
        """The lines of one column, with a Table in place of those that stand in columns."""
        prose = self._prose
        split = aligned.split_from_the_right if prose.leans_right else aligned.split_off_tables
        for item in split(lines, self._rules.across, has_code=prose.has_code):
            if isinstance(item, Table) and _labels_a_chart(item, self._plots):
                yield from into_lines(item.words)
            else:
                yield item


def outside(tables: list[Table], words: list[Word]) -> list[Word]:
    taken = {word for table in tables for word in table.words}
    return [word for word in words if word not in taken] if taken else words


def _labels_a_chart(table: Table, plots: list[Box]) -> bool:
    """Whether what looks like a table is only the labels of a chart."""
    size = table.words[0].size
    near = [plot for plot in plots if plot.is_near(table, 2 * size)]
    is_beside = len(table.rows) == 2 and bool(near)
    return is_beside or any(p.height > 1.6 * size and p.width > table.width / 2 for p in near)
