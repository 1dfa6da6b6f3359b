"""What stands in columns and is no table: prose, lists, contents, formulas, code and charts."""

import itertools
import re
import statistics

from ..model import Box, Line, into_lines
from ..phrases import LEADER, MARKER, count_words
from .grid import Grid
from .pieces import Piece
from .rows import Row, drawn_with_the_tier_above
from .wording import is_amount

_FORMULA = re.compile("^=$|[⇒⇔∑∏∫∂∈∀\ufffd]")
_TICK = re.compile(r"[$€£]?(-?\d{1,9}(\.\d+)?)")
_EQUATION_NUMBER = re.compile(r"(\([A-Z]?[\d.]+[a-z]?\) ?)+")
_LONGEST_CELL = 250  # words


def is_a_table(grid: Grid, *, is_framed: bool) -> bool:
    """Return whether a grid is a table. Less is asked of it if rules or tags frame it."""
    rows, columns = grid.rows, grid.cells_by_column()
    full = [row for row in rows if len(row) > 1]
    wide = grid.long_rules
    is_ruled = len(wide) >= 2
    least = 1 if grid.declared else 2 if len(columns) > 2 or is_ruled or is_framed else 3
    if len(columns) < 2 or len(rows) < 2 or len(full) < least:
        return False
    if any(sum(len(p.words) for p in cell) > _LONGEST_CELL for c in columns for cell in c):
        return False
    filled = sum(map(len, columns)) / (len(columns) * len(rows))
    texts = [[" ".join(piece.text for piece in cell) for cell in column] for column in columns]
    if grid.declared:
        return True
    if _is_an_axis(texts, len(rows)):
        return False
    if is_framed and grid.columns.walls:
        return not _is_a_drawing(grid, filled) and not _is_prose_in_panels(grid, texts)
    least = 1 if grid.has_known_header and len(grid.body) == 1 and len(columns) > 2 else 2
    numeric = [
        sum(map(is_amount, column)) >= max(least, 0.6 * len(column) - (least == 1))
        for column in texts
    ]
    is_marked = is_ruled or grid.has_known_header
    aligned = sum(
        _is_aligned(c) or (is_marked and n) for c, n in zip(columns, numeric, strict=True)
    )
    if filled < (0.35 if is_ruled else 0.55) or aligned < 0.6 * len(columns):
        return False
    if sum(bool(MARKER.fullmatch(t)) for t in texts[0]) > 0.6 * len(texts[0]) and len(columns) == 2:
        return False  # a list
    if sum(map(_has_a_formula, full)) > len(full) / 2:
        return is_ruled and len(full) > 2 and grid.has_known_header
    is_numbered = all(_EQUATION_NUMBER.fullmatch(text) for text in texts[-1])
    if any(map(_has_a_formula, rows)) and not is_ruled and (is_numbered or not any(numeric[1:])):
        return False
    lengths = [sum(len(text.split()) for text in column) / len(column) for column in texts]
    if min(lengths) > 12 and len(wide) < len(rows):
        return False  # columns of prose between the rules of a page
    is_headed = grid.has_known_header and _is_a_header(grid.header, len(columns))
    is_regular = 2 * len(full) > len(rows) and (is_headed or len(wide) > max(3, len(rows) / 2))
    if is_ruled and (is_regular or sum(numeric[1:]) > 1 or (is_headed and any(numeric))):
        return True
    is_led = sum(any(cell[-1].is_led for cell in row.values()) for row in full) > len(full) / 4
    if (is_led and sum(numeric[1:]) < 2) or _is_contents(texts, len(rows)):
        return False  # a table of contents, or an index
    if len(drawn_with_the_tier_above(grid.tiers)) >= 2 and len(full) == len(rows) > 2:
        return True  # however long its cells are, prose is not drawn cell by cell
    if len(columns) == 2:
        return max(lengths) <= 8 if numeric[1] else max(lengths) <= 4
    is_spread = all(len(row) == len(columns) and _is_spread(row) for row in full)
    return min(lengths[1:]) <= 5 and (len(full) > 2 or any(numeric) or is_spread)


def _is_a_header(rows: list[Row], columns: int) -> bool:
    """Return whether the rows name most columns briefly, as the head of a page does not."""
    cells = [cell for row in rows for cell in row.values()]
    named = {n for cell in cells for n in range(cell[0].first, cell[0].last + 1)}
    is_brief = all(sum(len(piece.words) for piece in cell) <= 20 for cell in cells)
    return is_brief and len(named) >= max(0.7 * (columns - 1), min(2, columns - 1))


def _is_a_drawing(grid: Grid, filled: float) -> bool:
    """Return whether the rules are a chart's: mostly empty, or with labels across them."""
    some = grid.words[:200]
    cut = sum(
        any(word.left + 2 < wall < word.right - 2 for wall in grid.ruling.walls_at(word.y))
        for word in some
    )
    return filled < 0.25 or cut > 0.15 * len(some)


def _is_prose_in_panels(grid: Grid, texts: list[list[str]]) -> bool:
    """Return whether the walls only separate columns of prose, as in a sidebar or a spread."""
    main = [column for column in texts if len(column) > len(grid.rows) / 3]
    is_wordy = all(sum(len(text.split()) for text in column) > 5 * len(column) for column in main)
    return is_wordy and len(grid.rows) > 3 * (len(grid.long_rules) + 1)


def _is_an_axis(texts: list[list[str]], rows: int) -> bool:
    """Return whether the only full columns are numbers that fall evenly, as a chart's ticks do."""

    def falls_evenly(column: list[str]) -> bool:
        found = (_TICK.match(text.replace(",", "").replace("−", "-")) for text in column)
        ticks = [float(number[1]) for number in found if number]
        steps = [round(a - b, 6) for a, b in itertools.pairwise(ticks)]
        return (
            len(steps) >= 2 and steps[0] > 0 and steps.count(steps[0]) >= max(2, 0.8 * len(steps))
        )

    others = [column for column in texts if not falls_evenly(column)]
    return len(others) < len(texts) and all(len(column) < 0.7 * rows for column in others)


def _has_a_formula(row: Row) -> bool:
    return any(_FORMULA.search(w.text) for cell in row.values() for p in cell for w in p.words)


def _is_aligned(column: list[list[Piece]]) -> bool:
    lefts = [min(piece.left for piece in cell) for cell in column]
    rights = [max(piece.right for piece in cell) for cell in column]
    for edges in (lefts, rights, [(a + b) / 2 for a, b in zip(lefts, rights, strict=True)]):
        middle = statistics.median_low(edges)
        near = sum(abs(edge - middle) < 2.5 for edge in edges)
        if near >= max(0.5 * len(column), min(2, len(column))):
            return True
    return False


def _is_spread(row: Row) -> bool:
    """Return whether all cells are far apart. Prose may have a few wide gaps by chance."""
    cells = [row[column] for column in sorted(row)]
    return all(b[0].left - a[-1].right > 1.5 * b[0].size for a, b in itertools.pairwise(cells))


def _is_contents(texts: list[list[str]], rows: int) -> bool:
    """Return whether this is a table of contents: no header, and page numbers that never fall."""
    *_, titles, last = texts
    pages = [int(text) for text in last if text.isdecimal() and len(text) < 5]
    is_paged = len(pages) >= max(4, 0.7 * rows) and pages == sorted(pages)
    is_headed = len(last) == rows and not re.fullmatch(r"\d+|[ivx]+", last[0])
    is_numbered = len(texts) == 3 and all(len(text) < 12 for text in texts[0])
    is_titled = (len(texts) == 2 or is_numbered) and not any(map(is_amount, titles))
    return is_paged and is_titled and not is_headed and pages[0] < 1000


def is_justified(line: Line) -> bool:
    """Return whether a line is stretched prose, whose gaps are wide and all alike."""
    gaps = line.gaps
    is_even = len(gaps) >= 3 and max(gaps) < 1.6 * min(gaps) and max(gaps) < 2.5 * line.size
    is_exact = len(gaps) >= 2 and max(gaps) - min(gaps) < 0.03 * line.size
    is_exact = is_exact and gaps[0] < 5 * line.size
    return (is_even or is_exact) and count_words(line.words) >= 0.8 * len(line.words)


def is_set_as_prose(lines: list[Line]) -> bool:
    """Return whether the lines are a narrow, justified column, where some hold only two words."""
    is_flush = all(abs(line.right - lines[0].right) < 1 for line in lines)
    longer = [line for line in lines if len(line.words) > 2]
    return is_flush and bool(longer) and all(map(is_justified, longer))


def is_loose_prose(some: list[Line], lines: list[Line]) -> bool:
    """Return whether `some` are prose that was stretched to the margin at which other lines end."""
    flush = [line for line in lines if abs(line.right - some[0].right) < 1]
    return (
        len(flush) > len(some)
        and all(line in flush and not is_amount(line.words[-1].text) for line in some)
        and max(line.widest_gap for line in some) < 6 * some[0].size
    )


def lead_to_pages(lines: list[Line]) -> bool:
    def leads(line: Line) -> bool:
        *_, before, last = [line.words[0], *line.words]
        return last.text.isdecimal() and bool(LEADER.search(before.text))

    return sum(map(leads, lines)) > len(lines) / 2


def is_code(grid: Grid) -> bool:
    """Return whether this is monospaced text lined up with spaces, and not a table of figures."""
    words = grid.words
    is_typed = sum(word.style.is_mono for word in words) > 0.7 * len(words)
    if not (is_typed or all(line.is_typed for line in into_lines(words))):
        return False
    are_figures = sum(is_amount(word.text) for word in words) >= 0.5 * len(words)
    return not are_figures or any(
        sum(len(piece.words) for piece in cell) > 1
        for row in grid.rows
        for column, cell in row.items()
        if column
    )


def labels_a_chart(grid: Grid, plots: list[Box]) -> bool:
    size = grid.words[0].size
    near = [plot for plot in plots if plot.is_near(grid, 2 * size)]
    is_beside = len(grid.rows) == 2 and bool(near)
    if any(grid.holds(plot) and plot.height > 5 * size for plot in near):
        return True
    return is_beside or any(p.height > 1.6 * size and p.width > grid.width / 2 for p in near)
