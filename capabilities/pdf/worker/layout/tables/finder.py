"""Finds a page's tables: first those that tags or rules mark out, then those within each column."""

from collections.abc import Iterator

from ..model import Box, Line, Marks, Table, Word, by_direction, into_lines, without, words_of
from ..paragraphs import Prose
from . import aligned, frames, lookalikes, turned
from .checks import agrees_with_its_words
from .extent import Extent
from .grid import Grid
from .parts import Part, parts_of
from .pieces import Declared
from .ruling import Ruling, typed_rules
from .tagged import Tags, declared_tables
from .totals import totals_and_neighbours
from .wording import is_caption

_MOST_LINES_AROUND = 80
_LEAST_AMOUNTS = 6


class TableFinder:
    """Finds tables among level, left-to-right words, and uses stand-ins for all other words.

    A turned heading is represented by a "foot" at its lower end. A right-to-left page is mirrored.
    """

    def __init__(self, words: list[Word], marks: Marks, tags: Tags, prose: Prose) -> None:
        self._tags, self._has_code, self._is_mirrored = tags, prose.has_code, prose.leans_right
        self._originals: dict[Word, list[Word]] = {}
        self._typed_rules = typed_rules(words)
        words = without(words, self._typed_rules)
        self._ruling = Ruling.of(marks, words, self._typed_rules, has_code=prose.has_code)
        self._plots = marks.plots
        if self._is_mirrored:
            self._ruling = self._ruling.mirrored()
            self._plots = [Box(-p.right, p.top, -p.left, p.bottom) for p in marks.plots]
        level, others = by_direction(words)
        self._level = self._seen(level)
        self._found: list[Box] = []
        self._feet: list[Word] = []
        for phrase in turned.phrases_of(others):
            self._feet += self._seen([turned.stand_in(phrase)])
            self._originals[self._feet[-1]] = phrase

    def framed(self) -> list[Table]:
        """Return the tables that show before the page is cut into columns, the surest first."""
        lines = into_lines(self._level)
        beside = totals_and_neighbours(lines)
        tables = [*filter(None, map(self._of_words, beside))]
        declared = list(declared_tables(self._level, self._tags))
        closed, others = frames.find_frames(self._ruling, self._level + self._feet)
        # A spreadsheet tags its whole page as one table, so a closed frame counts for more.
        tables += (t for frame in closed for t in self._in_frame(frame, declared, is_closed=True))
        tables += filter(None, map(self._declared, declared))
        tables += (t for frame in others for t in self._in_frame(frame, [], is_closed=False))
        # Labels with amounts far to their right would be taken for two columns of text.
        if len([word for word in self._level if word.text[-1].isdigit()]) >= _LEAST_AMOUNTS:
            lines = into_lines(self._level) if tables else lines
            found = self._in_lines(lines, only_statements=True)
            tables += (table for table, _, _ in found)
        return tables

    def among(self, lines: list[Line]) -> Iterator[Line | Table]:
        """Yield the lines of one column, with a Table in place of those that make one."""
        typed = set(self._typed_rules)
        places = [number for number, line in enumerate(lines) if not typed.issuperset(line.words)]
        seen = [lines[number] for number in places]
        if self._is_mirrored:
            seen = [Line(self._seen(line.words)[::-1]) for line in seen]
        done = 0
        for table, start, end in self._in_lines(seen, only_statements=False):
            yield from lines[done : places[start]]
            yield table
            done = places[end - 1] + 1
        yield from lines[done:]

    def _in_lines(
        self, lines: list[Line], *, only_statements: bool
    ) -> Iterator[tuple[Table, int, int]]:
        done = 0
        for run in aligned.aligned_runs(lines):
            if only_statements and not aligned.has_amount_rows(lines[slice(*run)]):
                continue
            for start, end, limit in parts_of(lines, *run, self._ruling):
                if only_statements and not aligned.is_a_statement(lines[start:end]):
                    continue
                if found := self._in_run(lines[done:limit], max(start - done, 0), end - done):
                    yield found[0], done + found[1], done + found[2]
                    done += found[2]

    def _seen(self, words: list[Word]) -> list[Word]:
        if not self._is_mirrored:
            return words
        images = [
            Word(w.text, (-w.right, w.top, -w.left, w.bottom), w.style, w.order) for w in words
        ]
        self._originals |= {image: [word] for image, word in zip(images, words, strict=True)}
        return images

    def _of_words(self, words: list[Word]) -> Table | None:
        is_free = set(words) <= set(self._level)
        return self._accepted(Grid(words, self._ruling, {}), is_framed=True) if is_free else None

    def _declared(self, declared: Declared) -> Table | None:
        if len(declared) < 4 or not declared.keys() <= set(self._level):
            return None
        grid = Grid(list(declared), self._ruling, declared)
        if any(grid.holds(foot) for foot in self._feet + self._feet_of(grid)):
            return None  # its rules or its alignment will place them
        return self._accepted(grid, is_framed=True)

    def _in_frame(
        self, frame: Box, declared: list[Declared], *, is_closed: bool
    ) -> Iterator[Table]:
        inside = [word for word in self._level if frame.holds(word)]
        if len(inside) < 3 or any(map(frame.holds, self._found)):
            return
        lines, start, end = frames.lines_of(frame, self._level, self._ruling)
        if end - start < 2:
            return  # the shade of a header says nothing of the columns beneath it
        whole = Part(start, end, len(lines))
        parts = [whole] if is_closed else parts_of(lines, start, end, self._ruling)
        grids, done = [], 0
        for start, end, limit in parts:
            if end > done:
                some = lines[done:limit]
                grid, _, end = self._grown(some, max(start - done, 0), end - done, frame)
                grids.append(grid)
                done += end
        if any(frames.goes_on_sideways(frame, grid, self._level, self._ruling) for grid in grids):
            return
        for grid in grids:
            tags = (tags for tags in declared if all(word in tags for word in grid.words))
            table = self._declared({word: some[word] for some in tags for word in grid.words})
            if not table and (
                grid.columns.walls or grid.has_known_header or not self._is_code(grid)
            ):
                table = self._accepted(grid, is_framed=True)
            if table:
                yield table

    def _in_run(self, lines: list[Line], start: int, end: int) -> tuple[Table, int, int] | None:
        start += start < end and is_caption(lines[start])
        if end - start < 2 or lookalikes.is_set_as_prose(lines[start:end]):
            return None
        start, end = aligned.without_strays(lines, start, end, self._ruling)
        grid, start, end = self._grown(lines, start, end, None)
        some = lines[start:end]
        is_prose = lookalikes.is_loose_prose(some, lines) or lookalikes.lead_to_pages(some)
        if (is_prose and len(grid.long_rules) < 2) or self._is_code(grid):
            return None
        table = self._accepted(grid, is_framed=False)
        return (table, start, end) if table else None

    def _is_code(self, grid: Grid) -> bool:
        return self._has_code and lookalikes.is_code(grid)

    def _grown(
        self, lines: list[Line], start: int, end: int, frame: Box | None
    ) -> tuple[Grid, int, int]:
        """Return the grid of `lines[start:end]` and any lines around that belong, and its range."""
        grid = Grid(words_of(lines[start:end]), self._ruling, {})
        if len(grid.columns) < 2:
            return grid, start, end
        feet = self._feet_of(grid, frame)
        extent = Extent(grid, feet, self._ruling)
        below = extent.count_below(lines[end : end + _MOST_LINES_AROUND], lines[end - 1])
        if below and not grid.has_known_header:  # the frame may have been the header's own shade
            whole = Grid(words_of(lines[start : end + below]), self._ruling, {})
            extent = Extent(whole, feet, self._ruling)
        above = extent.count_above(lines[:start][::-1][:_MOST_LINES_AROUND], lines[start])
        if above or below or feet:
            start, end = start - above, end + below
            grid = Grid(words_of(lines[start:end]) + feet, self._ruling, {})
        return grid, start, end

    def _feet_of(self, grid: Grid, frame: Box | None = None) -> list[Word]:
        """Return the stand-ins for the turned headings that lie in a table or just above it."""
        box, size = frame or grid, grid.words[0].size
        near = [
            foot
            for foot in self._feet
            if box.left - size < foot.x < box.right + size
            and grid.top - 3 * size < foot.bottom < grid.bottom + size
            and foot.size < 1.5 * size
        ]
        return near if frame or len(near) > 1 else []

    def _accepted(self, grid: Grid, *, is_framed: bool) -> Table | None:
        if len(grid.columns) < 2:
            return None
        if not lookalikes.is_a_table(grid, is_framed=is_framed) or not agrees_with_its_words(grid):
            return None
        if not grid.declared and lookalikes.labels_a_chart(grid, self._plots):
            return None
        self._found.append(grid)
        self._level, self._feet = without(self._level, grid.words), without(self._feet, grid.words)
        table = grid.table(self._originals)
        table.words += filter(table.holds, self._typed_rules)  # they are in no cell
        return table
