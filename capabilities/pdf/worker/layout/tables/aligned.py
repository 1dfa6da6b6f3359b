"""Runs of lines whose words stand in columns. Any of them may be a table."""

import itertools
from collections.abc import Iterator

from ..model import Line, Word
from ..phrases import LEADER, MARKER, count_words
from .header import is_data
from .lookalikes import is_justified
from .pieces import Tier, parted, pieces_of
from .ruling import Ruling
from .wording import is_amount, is_caption, is_period

_WIDEST_GAP = 3.0  # between the lines of one table, in ems
_UNRULED = Ruling([], [])
_TALLEST_HEADER = 8
_MOST_SINGLE = 12  # lines in a row that have one cell only


def aligned_runs(lines: list[Line]) -> Iterator[tuple[int, int]]:
    """The start and end of each run."""
    run: list[int] = []
    for number, line in enumerate(lines):
        if _has_cells(line, lines[max(number - 1, 0) : number] + lines[number + 1 : number + 2]):
            if run and not _belong_together(lines, run, number):
                yield run[0], run[-1] + 1
                run = []
            run.append(number)
    if run:
        yield run[0], run[-1] + 1


def _has_cells(line: Line, neighbours: list[Line]) -> bool:
    if len(tight := parted(line, 0.5)) == 1:
        return False
    found = parted(line, 0.9)
    if len(found) == 1:
        are_amounts = sum(is_amount(word.text) for word in line.words[-3:]) == 3
        if not are_amounts and not any(_lines_up(tight, other) for other in neighbours):
            return False
        found = tight
    is_item = len(found) == 2 and len(found[0]) == 1 and MARKER.fullmatch(found[0][0].text)
    return not is_item and not is_justified(line)


def _lines_up(groups: list[list[Word]], other: Line) -> bool:
    """Whether the groups align with the other line's, as cells do and prose's gaps don't."""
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
    if is_headed and not _share_columns(stretch[0], stretch[-1]):
        return False
    # A line that runs from the first column through the second is prose, or a note.
    second = min(parted(lines[n], 0.5)[1][0].left for n in (run[-1], number))
    first = min(lines[run[-1]].left, lines[number].left)
    crossing = [line for line in between if line.left < second - line.size < second < line.right]
    is_prose = any(count_words(line.words) > 7 and line.left < first + 20 for line in crossing)
    return not is_prose and len(crossing) <= 2 and len(between) <= _MOST_SINGLE


def _share_columns(one: Line, other: Line) -> bool:
    """Whether two lines have several columns in common, and so are rows of one table."""
    ours, theirs = ([group[-1].right for group in parted(line, 0.5)] for line in (one, other))
    return sum(any(abs(a - b) < one.size / 2 for b in theirs) for a in ours) >= 4


def parts_of(lines: list[Line], start: int, end: int) -> Iterator[tuple[int, int]]:
    """A run, parted where a new header follows rows of amounts. There another table starts."""
    left = min(line.left for line in lines[start:end])
    tiers = [pieces_of(line, _UNRULED) for line in lines[start:end]]
    rows = [n for n, tier in enumerate(tiers, start) if len(tier) > 1 and is_data(tier, left)]
    first = start
    for count, (above, below) in enumerate(itertools.pairwise(rows), 1):
        between = list(enumerate(tiers[above + 1 - start : below - start], above + 1))
        size = tiers[above - start][0].size
        titles = [n for n, tier in between if len(tier) == 1 and tier[0].size > 1.15 * size]
        if titles and not _share_columns(lines[above], lines[below]):
            yield first, above + 1
            first = titles[-1] + 1
            continue
        for number, tier in between if count > 1 and count < len(rows) - 1 else ():
            headings = [piece for piece in tier if piece.left > left + 3 * piece.size]
            if len(headings) > 1:
                pairs = itertools.pairwise(lines[above : number + 1])
                gap = max((b.top - a.bottom) / b.size for a, b in pairs)
                are_periods = all(is_period(piece.text.split()[-1]) for piece in headings)
                if gap > (0.5 if are_periods else 1.2) and _starts_without_words(
                    tiers, below - start
                ):
                    yield first, above + 1
                    first = number
                    break
    yield first, end


def _starts_without_words(tiers: list[Tier], number: int) -> bool:
    """Whether a row has only amounts after its label. In a table of words, any row has words."""
    return all(piece.is_amount for piece in tiers[number][1:])


def is_a_statement(lines: list[Line]) -> bool:
    """Whether, beneath any header, each line is at most one label and then amounts alone."""
    tiers = [pieces_of(line, _UNRULED) for line in lines]
    are_rows = [len(tier) > 2 and all(piece.is_amount for piece in tier[1:]) for tier in tiers]
    if sum(are_rows) < 3 or are_rows.index(True) > _TALLEST_HEADER:
        return False
    body = tiers[are_rows.index(True) :]
    labelled = sum(len(tier) > 1 and not tier[0].is_amount for tier in body)
    worded = sum(any(not p.is_amount and len(p.text) > 4 for p in tier[1:]) for tier in body)
    return labelled >= 0.4 * len(body) and not worded


def leads_to_a_page(line: Line) -> bool:
    return line.words[-1].text.isdecimal() and any(LEADER.search(w.text) for w in line.words[-2:])
