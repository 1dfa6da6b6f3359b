"""Runs of lines whose words stand in columns. Any of them may be a table."""

import itertools
from collections.abc import Iterator

from ..model import Line, Word
from ..phrases import MARKER, count_words
from .lookalikes import is_justified
from .parts import count_beneath, share_columns
from .pieces import parted, unruled_pieces
from .ruling import Ruling
from .wording import is_amount, is_caption

_WIDEST_GAP = 3.0  # between the lines of one table, in ems
_TALLEST_HEADER = 8
_LEAST_ROWS = 3  # of amounts, in a statement
_MOST_SINGLE = 12  # lines in a row that have one cell only


def aligned_runs(lines: list[Line]) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each run."""
    run: list[int] = []
    for number, line in enumerate(lines):
        if line.widest_gap > 0.5 * line.size and _has_cells(lines, number):
            if run and not _belong_together(lines, run, number):
                yield run[0], run[-1] + 1
                run = []
            run.append(number)
    if run:
        yield run[0], run[-1] + 1


def _has_cells(lines: list[Line], number: int) -> bool:
    line = lines[number]
    if len(tight := parted(line, 0.5)) == 1:
        return False
    found = parted(line, 0.9)
    if len(found) == 1:
        are_amounts = sum(is_amount(word.text) for word in line.words[-3:]) == 3
        neighbours = lines[max(number - 1, 0) : number] + lines[number + 1 : number + 2]
        if not are_amounts and not any(_lines_up(tight, other) for other in neighbours):
            return False
        found = tight
    is_item = len(found) == 2 and len(found[0]) == 1 and MARKER.fullmatch(found[0][0].text)
    return not is_item and not is_justified(line)


def _lines_up(groups: list[list[Word]], other: Line) -> bool:
    """Return whether the groups align with the other line's, as cells do and prose's gaps don't."""
    theirs = parted(other, 0.5)
    return len(groups) == len(theirs) > 2 and all(
        abs(a[0].left - b[0].left) < 0.5 or abs(a[-1].right - b[-1].right) < 0.5
        for a, b in zip(groups, theirs, strict=True)
    )


def _belong_together(lines: list[Line], run: list[int], number: int) -> bool:
    stretch = lines[run[-1] : number + 1]
    if any(b.top - a.bottom > _WIDEST_GAP * b.size for a, b in itertools.pairwise(stretch)):
        return False
    between = stretch[1:-1]
    if any(line.size > 1.25 * lines[number].size or is_caption(line) for line in stretch[1:]):
        return False
    is_headed = any(line.size > 1.12 * max(stretch[0].size, stretch[-1].size) for line in between)
    if is_headed and not share_columns(stretch[0], stretch[-1]):
        return False
    # A line that runs from the first column through the second is prose, or a note.
    second = min(parted(lines[n], 0.5)[1][0].left for n in (run[-1], number))
    first = min(lines[run[-1]].left, lines[number].left)
    crossing = [line for line in between if line.left < second - line.size < second < line.right]
    is_prose = any(count_words(line.words) > 7 and line.left < first + 20 for line in crossing)
    return not is_prose and len(crossing) <= 2 and len(between) <= _MOST_SINGLE


def has_amount_rows(lines: list[Line]) -> bool:
    """Return whether enough lines are rows of amounts that some may make a statement."""
    return len(lines) >= _LEAST_ROWS and sum(map(_is_an_amount_row, lines)) >= _LEAST_ROWS


def _is_an_amount_row(line: Line) -> bool:
    tier = unruled_pieces(line)
    return len(tier) > 2 and all(piece.is_amount for piece in tier[1:])


def is_a_statement(lines: list[Line]) -> bool:
    """Return whether, beneath any header, each line is at most one label and then only amounts."""
    tiers, are_rows = list(map(unruled_pieces, lines)), list(map(_is_an_amount_row, lines))
    if sum(are_rows) < _LEAST_ROWS or are_rows.index(True) > _TALLEST_HEADER:
        return False
    body = tiers[are_rows.index(True) :]
    labelled = sum(len(tier) > 1 and not tier[0].is_amount for tier in body)
    worded = sum(any(not p.is_amount and len(p.text) > 4 for p in tier[1:]) for tier in body)
    return labelled >= 0.4 * len(body) and not worded


def without_strays(lines: list[Line], start: int, end: int, ruling: Ruling) -> tuple[int, int]:
    """Trim from a run any running head or note that has a wide gap by chance."""
    while end - start > 2 and _is_stray(lines[start], lines[start + 1]):
        start += 1
    while end - start > 2 and _is_stray(lines[end - 1], lines[end - 2]):
        end -= 1
    # The end of a caption, or a note on units, may stand over the top rule.
    first, *_, last = run = lines[start:end]
    width = max(line.right for line in run) - min(line.left for line in run)
    rules = ruling.between(first.top - first.size, last.y)
    long = [r.at for r in rules if r.end - r.start > width - 10 and r.start < first.right]
    over = [line for line in run if len(long) > 1 and line.y < long[0]]
    is_sparse = all(2 * len(parted(line, 0.9)) <= len(parted(last, 0.9)) for line in over)
    return start + len(over) * (is_sparse and len(over) < min(3, len(run) - 2)), end


def _is_stray(line: Line, neighbour: Line) -> bool:
    """Return whether a line stands apart and keeps to no column."""
    gap = max(neighbour.top - line.bottom, line.top - neighbour.bottom)
    ours, theirs = unruled_pieces(line), unruled_pieces(neighbour)
    spans = any(count_beneath(piece, theirs) > 1 for piece in ours)
    is_sparse = len(parted(line, 0.9)) <= 2 and (spans or len(theirs) > 3)
    is_note = count_words(line.words) > 8 and spans and line.top > neighbour.top
    return is_sparse and (gap > 1.6 * line.size or is_note)
