"""Finds a page's tables: first those that tags or rules mark out, then those within each column."""

from collections.abc import Iterator

from ..model import Box, Line, Marks, Table, Word, into_lines
from ..paragraphs import Prose
from ..phrases import count_words
from . import aligned, frames, lookalikes, turned
from .checks import agrees_with_its_words
from .extent import Extent
from .grid import Grid
from .pieces import Declared, parted
from .ruling import Ruling
from .tagged import Tags, declared_tables
from .wording import is_caption

_MOST_LINES_AROUND = 80
_LEAST_AMOUNTS = 6


class TableFinder:
    """It works on stand-ins for words that are turned, and on a right-to-left page for all."""

    def __init__(self, words: list[Word], marks: Marks, tags: Tags, prose: Prose) -> None:
        self._tags, self._has_code, self._is_mirrored = tags, prose.has_code, prose.leans_right
        self._originals: dict[Word, list[Word]] = {}
        self._ruling, self._plots = Ruling.of(marks, words), marks.plots
        if self._is_mirrored:
            self._ruling = self._ruling.mirrored()
            self._plots = [Box(-p.right, p.top, -p.left, p.bottom) for p in marks.plots]
        self._level = self._seen([word for word in words if word.style.turn == 0])
        self._found: list[Box] = []
        self._feet: list[Word] = []
        for phrase in turned.phrases_of([word for word in words if word.style.turn != 0]):
            self._feet += self._seen([turned.stand_in(phrase)])
            self._originals[self._feet[-1]] = phrase

    def framed(self) -> list[Table]:
        tables = [self._declared(table) for table in declared_tables(self._level, self._tags)]
        for frame in frames.find_frames(self._ruling, self._level + self._feet):
            tables += self._in_frame(frame)
        # Labels with amounts far to their right would be taken for two columns of text.
        if sum(word.text[-1].isdigit() for word in self._level) >= _LEAST_AMOUNTS:
            found = self._in_lines(into_lines(self._level), only_statements=True)
            tables += (table for table, _, _ in found)
        return list(filter(None, tables))

    def among(self, lines: list[Line]) -> Iterator[Line | Table]:
        """The lines of one column, with a Table in place of those that make one."""
        seen = [Line(self._seen(ln.words)[::-1]) for ln in lines] if self._is_mirrored else lines
        done = 0
        for table, start, end in self._in_lines(seen, only_statements=False):
            yield from lines[done:start]
            yield table
            done = end
        yield from lines[done:]

    def _in_lines(
        self, lines: list[Line], *, only_statements: bool
    ) -> Iterator[tuple[Table, int, int]]:
        done = 0
        for run in aligned.aligned_runs(lines):
            for start, end in aligned.parts_of(lines, *run):
                if only_statements and not aligned.is_a_statement(lines[start:end]):
                    continue
                if found := self._in_run(lines[done:], max(start - done, 0), end - done):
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

    def _declared(self, declared: Declared) -> Table | None:
        if len(declared) < 4 or not declared.keys() <= set(self._level):
            return None
        grid = Grid(list(declared), self._ruling, declared)
        if any(grid.holds(foot) for foot in self._feet + self._feet_of(grid)):
            return None  # its rules or its alignment will place them
        return self._accepted(grid, is_framed=True)

    def _in_frame(self, frame: Box) -> Iterator[Table | None]:
        inside = [word for word in self._level if frame.holds(word)]
        if len(inside) < 3 or any(map(frame.holds, self._found)):
            return
        within = _without_captions(into_lines(inside), frame, self._ruling)
        if not within:
            return
        around = [w for w in self._level if w.left < frame.right and w.right > frame.left]
        above = into_lines(word for word in around if word.y < frame.top)
        below = into_lines(word for word in around if word.y > frame.bottom)
        is_whole = sum(len(line.words) for line in within) == len(inside)
        above, below = (
            _while_within(side, frame) if is_whole else [] for side in (above[::-1], below)
        )
        lines = [*above[::-1], *within, *below]
        done = 0
        for start, end in aligned.parts_of(lines, len(above), len(above) + len(within)):
            if end > done:
                grid, _, end = self._grown(lines[done:], max(start - done, 0), end - done, frame)
                done += end
                is_listing = not (grid.columns.walls or grid.has_known_header) and self._is_code(
                    grid
                )
                if not is_listing and not self._goes_on_sideways(grid, frame):
                    yield self._accepted(grid, is_framed=True)

    def _goes_on_sideways(self, grid: Grid, frame: Box) -> bool:
        """Whether the frame has only some of a table's columns, as the rules under amounts do."""
        for rule in self._ruling.between(frame.top - 2, frame.bottom + 2):
            is_across = rule.start < frame.right and rule.end > frame.left
            if is_across and rule.end - rule.start > 1.1 * frame.width and not grid.columns.walls:
                return True
        level = [
            w
            for w in self._level
            if grid.top < w.y < grid.bottom + 40 and not frame.left < w.x < frame.right
        ]
        labelled = continued = 0
        for tier in grid.body_tiers if level else ():
            beside = [word for word in level if abs(word.y - tier[0].y) < 1.5]
            more = [word for word in beside if word.x > frame.right]
            labelled += len(more) < len(beside) and tier[0].is_amount
            continued += bool(more) and not count_words(more) and not self._is_framed(more[0])
        return max(labelled, continued) >= len(grid.body_tiers) / 2

    def _is_framed(self, word: Word) -> bool:
        """Whether a word is in another frame, with a wall or the end of a long rule before it."""
        return any(
            rule.start < word.x < rule.end and rule.end - rule.start > 12 * word.size
            for rule in self._ruling.between(word.top - 40, word.bottom + 40)
        )

    def _in_run(self, lines: list[Line], start: int, end: int) -> tuple[Table, int, int] | None:
        start += start < end and is_caption(lines[start])
        if end - start < 2 or lookalikes.is_set_as_prose(lines[start:end]):
            return None
        start, end = self._without_strays(lines, start, end)
        grid, start, end = self._grown(lines, start, end, None)
        some = lines[start:end]
        is_ruled = sum(r.end - r.start > 0.7 * grid.width for r in grid.ruling.across) > 1
        if not is_ruled and (
            lookalikes.is_loose_prose(some, lines)
            or sum(map(aligned.leads_to_a_page, some)) > len(some) / 2
        ):
            return None
        if self._is_code(grid):
            return None
        table = self._accepted(grid, is_framed=False)
        return (table, start, end) if table else None

    def _is_code(self, grid: Grid) -> bool:
        return self._has_code and lookalikes.is_code(grid)

    def _without_strays(self, lines: list[Line], start: int, end: int) -> tuple[int, int]:
        """Leave out a running head or a note that stands apart and keeps to no column."""

        def is_stray(line: Line, neighbour: Line) -> bool:
            gap = max(neighbour.top - line.bottom, line.top - neighbour.bottom)
            groups, theirs = parted(line, 0.9), parted(neighbour, 0.9)
            spans = any(
                sum(g[0].left < t[-1].right and t[0].left < g[-1].right for t in theirs) > 1
                for g in groups
            )
            is_sparse = len(groups) <= 2 and (spans or len(theirs) > 3)
            is_note = count_words(line.words) > 8 and spans and line.top > neighbour.top
            return is_sparse and (gap > 1.6 * line.size or is_note)

        while end - start > 2 and is_stray(lines[start], lines[start + 1]):
            start += 1
        while end - start > 2 and is_stray(lines[end - 1], lines[end - 2]):
            end -= 1
        width = max(line.right for line in lines[start:end]) - min(
            ln.left for ln in lines[start:end]
        )
        rules = self._ruling.between(lines[start].top - lines[start].size, lines[end - 1].y)
        full = [
            r.at for r in rules if r.end - r.start > width - 10 and r.start < lines[start].right
        ]
        over = [line for line in lines[start:end] if len(full) > 1 and line.y < full[0]]
        is_sparse = all(2 * len(parted(ln, 0.9)) <= len(parted(lines[end - 1], 0.9)) for ln in over)
        return start + len(over) * (is_sparse and len(over) < min(3, end - start - 2)), end

    def _grown(
        self, lines: list[Line], start: int, end: int, frame: Box | None
    ) -> tuple[Grid, int, int]:
        """The grid of `lines[start:end]` and of those around them that belong to it."""
        grid = Grid(_words_of(lines[start:end]), self._ruling, {})
        if len(grid.columns) < 2:
            return grid, start, end
        feet = self._feet_of(grid, frame)
        extent = Extent(grid, feet)
        above = extent.count_above(lines[:start][::-1][:_MOST_LINES_AROUND], lines[start])
        below = extent.count_below(lines[end : end + _MOST_LINES_AROUND], lines[end - 1])
        if above or below or feet:
            start, end = start - above, end + below
            grid = Grid(_words_of(lines[start:end]) + feet, self._ruling, {})
        return grid, start, end

    def _feet_of(self, grid: Grid, frame: Box | None = None) -> list[Word]:
        """The turned headings that stand in a table, or on it."""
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
        if not lookalikes.is_a_table(grid, is_framed=is_framed) or not agrees_with_its_words(grid):
            return None
        if not grid.declared and lookalikes.labels_a_chart(grid, self._plots):
            return None
        self._found.append(grid)
        taken = set(grid.words)
        self._level = [word for word in self._level if word not in taken]
        self._feet = [foot for foot in self._feet if foot not in taken]
        return grid.table(self._originals)


def outside(tables: list[Table], words: list[Word]) -> list[Word]:
    taken = {word for table in tables for word in table.words}
    return [word for word in words if word not in taken] if taken else words


def _words_of(lines: list[Line]) -> list[Word]:
    return [word for line in lines for word in line.words]


def _while_within(lines: list[Line], frame: Box) -> list[Line]:
    for number, line in enumerate(lines):
        if line.left < frame.left - line.size or line.right > frame.right + line.size:
            return lines[:number]
    return lines


def _without_captions(lines: list[Line], frame: Box, ruling: Ruling) -> list[Line]:
    """A frame may hold a caption above its table, and notes beneath it."""
    cuts = [r.at for r in ruling.between(frame.top, frame.bottom) if r.start < frame.x < r.end]
    bands: dict[int, list[Line]] = {}
    for line in lines:
        bands.setdefault(sum(cut < line.y for cut in cuts), []).append(line)

    def is_text(band: list[Line]) -> bool:
        is_open = not any(frame.left + 6 < x < frame.right - 6 for x in ruling.walls_at(band[0].y))
        is_one = all(len(parted(line, 2.5)) == 1 for line in band)
        return is_open and is_one and (len(_words_of(band)) > 9 or is_caption(band[0]))

    kept = list(bands.values())
    while kept and is_text(kept[0]):
        del kept[0]
    while kept and is_text(kept[-1]):
        del kept[-1]
    return [line for band in kept for line in band]
