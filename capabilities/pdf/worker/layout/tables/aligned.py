"""Tables with no grid, known by their cells standing in columns."""

import itertools
import re
from collections.abc import Iterator, Sequence

from ..model import Line, Rule, Table, Word, is_value, joined
from ..phrases import LEADER, MARKER, count_words
from . import cells

_WIDEST_GAP = 3.0  # between the lines of one table, in ems
_FORMULA = re.compile("^=$|[⇒⇔∑∏∫∂∈∀\ufffd]")
_MOST_SINGLE = 4  # lines in a row that have one cell only


def split_off_tables(
    lines: list[Line], rules: Sequence[Rule], *, has_code: bool
) -> Iterator[Line | Table]:
    """The lines of one region, with each table's lines replaced by a Table."""
    done = 0
    for start, end in _candidates(lines):
        if start >= done and (found := _table(lines, start, end, done, rules)):
            table, start, end = found
            if has_code and _is_code(table, lines[start:end]):
                continue
            yield from lines[done:start]
            yield table
            done = end
    yield from lines[done:]


def split_from_the_right(
    lines: list[Line], rules: Sequence[Rule], *, has_code: bool
) -> Iterator[Line | Table]:
    """`split_off_tables` for right-to-left pages, whose lines are mirrored first."""
    originals: dict[Word, Word] = {}

    def mirrored(word: Word) -> Word:
        box = (-word.right, word.top, -word.left, word.bottom)
        originals[image := Word(word.text, box, word.style, word.order)] = word
        return image

    images = {Line([mirrored(word) for word in reversed(line.words)]): line for line in lines}
    rules = [Rule(rule.at, -rule.end, -rule.start) for rule in rules]
    for item in split_off_tables(list(images), rules, has_code=has_code):
        if isinstance(item, Line):
            yield images[item]
        else:
            yield Table([[[originals[w] for w in cell] for cell in row] for row in item.rows])


def _has_cells(line: Line, neighbours: list[Line]) -> bool:
    if len(tight := cells.pieces(line, 0.5)) == 1:
        return False
    found = cells.pieces(line, 0.9)
    if len(found) == 1:
        are_values = sum(is_value(word.text) for word in line.words[-3:]) == 3
        if not are_values and not any(_lines_up(tight, other) for other in neighbours):
            return False
        found = tight
    is_item = len(found) == 2 and len(found[0]) == 1 and _is_marker(found[0][0].text)
    return not is_item and not _is_justified(line)


def _lines_up(pieces: list[list[Word]], other: Line) -> bool:
    """Whether the pieces align with the other line's, as cells do and prose's gaps don't."""
    theirs = cells.pieces(other, 0.5)
    return len(pieces) == len(theirs) > 2 and all(
        abs(a[0].left - b[0].left) < 0.5 or abs(a[-1].right - b[-1].right) < 0.5
        for a, b in zip(pieces, theirs, strict=True)
    )


def _is_marker(text: str) -> bool:
    return bool(MARKER.fullmatch(text))


def _is_justified(line: Line) -> bool:
    """Whether a line is stretched prose, whose gaps are wide and all alike."""
    gaps = [b.left - a.right for a, b in itertools.pairwise(line.words)]
    is_even = len(gaps) >= 3 and max(gaps) < 1.6 * min(gaps) and max(gaps) < 2.5 * line.size
    is_exact = len(gaps) >= 2 and max(gaps) - min(gaps) < 0.03 * line.size
    return (is_even or is_exact) and count_words(line.words) >= 0.8 * len(line.words)


def _is_set_as_prose(lines: list[Line]) -> bool:
    """Whether the lines are a narrow, justified column, where some hold only two words."""
    is_flush = all(abs(line.right - lines[0].right) < 1 for line in lines)
    longer = [line for line in lines if len(line.words) > 2]
    return is_flush and bool(longer) and all(map(_is_justified, longer))


def _candidates(lines: list[Line]) -> Iterator[tuple[int, int]]:
    run: list[int] = []
    for number, line in enumerate(lines):
        if _has_cells(line, lines[max(number - 1, 0) : number] + lines[number + 1 : number + 2]):
            if run and not _belong_together(lines, run, number):
                yield run[0], run[-1] + 1
                run = []
            run.append(number)
    if run:
        yield run[0], run[-1] + 1


def _belong_together(lines: list[Line], run: list[int], number: int) -> bool:
    stretch = lines[run[-1] : number + 1]
    if any(b.top - a.bottom > _WIDEST_GAP * b.size for a, b in itertools.pairwise(stretch)):
        return False
    between = stretch[1:-1]
    if any(line.size > 1.25 * lines[number].size or _is_caption(line) for line in stretch[1:]):
        return False
    is_headed = any(line.size > 1.12 * max(stretch[0].size, stretch[-1].size) for line in between)
    if is_headed and not _share_columns(stretch[0], stretch[-1]):
        return False
    # A line that runs from the first column through the second is prose, or a note.
    second = min(cells.pieces(lines[n], 0.5)[1][0].left for n in (run[-1], number))
    first = min(lines[run[-1]].left, lines[number].left)
    crossing = [line for line in between if line.left < second - line.size < second < line.right]
    is_prose = any(count_words(line.words) > 7 and line.left < first + 20 for line in crossing)
    return not is_prose and len(crossing) <= 2 and len(between) <= 3 * _MOST_SINGLE


def _share_columns(one: Line, other: Line) -> bool:
    """Whether two lines have several columns in common, and so are rows of one table."""
    ours, theirs = ([piece[-1].right for piece in cells.pieces(ln, 0.5)] for ln in (one, other))
    return sum(any(abs(a - b) < one.size / 2 for b in theirs) for a in ours) >= 4


def _is_caption(line: Line) -> bool:
    """Whether a line is a caption, and not a row whose first cell is "Table salt"."""
    first, *rest = line.words
    if not cells.is_caption(first.text) or not (first.text.isalpha() and rest):
        return cells.is_caption(first.text)
    return rest[0].left - first.right < 3 * line.size and not rest[0].text[0].islower()


def _table(
    lines: list[Line], start: int, end: int, floor: int, rules: Sequence[Rule]
) -> tuple[Table, int, int] | None:
    start += _is_caption(lines[start])
    if end - start < 2 or _is_set_as_prose(lines[start:end]):
        return None
    if not (gutters := cells.find_gutters(lines[start:end])):
        return None
    while end - start > 2 and _is_stray(lines[start], lines[start + 1], gutters):
        start += 1
    while end - start > 2 and _is_stray(lines[end - 1], lines[end - 2], gutters):
        end -= 1
    gutters = cells.find_gutters(lines[start:end]) or gutters
    while start > floor and _is_heading_above(lines[start - 1], lines[start], gutters):
        start -= 1
    left, right = (
        min(line.left for line in lines[start:end]),
        max(ln.right for ln in lines[start:end]),
    )
    near = [rule for rule in rules if rule.start < right and rule.end > left]
    if len(gutters) >= 3:
        full = [r.at for r in near if r.start < left + 5 and r.end > right - 5]
        start += _count_above_frame(lines[start:end], full)
    gaps = [b.top - a.bottom for a, b in itertools.pairwise(lines[start:end])]
    while end < len(lines) and _wraps_below(lines[end], lines[end - 1], gutters, near, gaps):
        end += 1
    rows = cells.into_rows(lines[start:end], gutters, near)
    top, bottom = (
        lines[start].top - 2 * lines[start].size,
        lines[end - 1].bottom + lines[start].size,
    )
    wide = [r for r in near if top < r.at < bottom and r.end - r.start > 0.7 * (right - left)]
    table = Table(rows)
    is_by_cell = len(cells.drawn_with_the_line_above(lines[start:end])) >= 2
    is_table = _is_a_table(table, is_ruled=len(wide) >= 2, is_by_cell=is_by_cell)
    if is_table and len(wide) < 2:
        some = lines[start:end]
        is_table = (
            not _is_loose_prose(some, lines) and sum(map(_leads_to_a_page, some)) <= len(some) / 2
        )
    return (table, start, end) if is_table else None


def _leads_to_a_page(line: Line) -> bool:
    return line.words[-1].text.isdecimal() and any(LEADER.search(w.text) for w in line.words[-2:])


def _is_loose_prose(some: list[Line], lines: list[Line]) -> bool:
    """Whether `some` are prose that was stretched to the margin at which other lines end."""
    flush = [line for line in lines if abs(line.right - some[0].right) < 1]
    gaps = (b.left - a.right for line in some for a, b in itertools.pairwise(line.words))
    return (
        len(flush) > len(some)
        and all(line in flush and not is_value(line.words[-1].text) for line in some)
        and max(gaps) < 6 * some[0].size
    )


def _count_above_frame(lines: list[Line], rules: list[float]) -> int:
    """How many lines lie over the table's top rule: a caption's end, or a note on units."""
    within = [at for at in rules if lines[0].top - lines[0].size < at < lines[-1].y]
    above = [line for line in lines if within and line.y < within[0]]
    is_sparse = all(len(cells.pieces(line, 0.9)) <= 2 for line in above)
    return (
        len(above) if len(within) > 1 and len(above) < min(3, len(lines) - 2) and is_sparse else 0
    )


def _is_stray(line: Line, neighbour: Line, gutters: list[float]) -> bool:
    """Whether a line stands apart and keeps to no column, as a running head or a note does."""
    gap = max(neighbour.top - line.bottom, line.top - neighbour.bottom)
    row, spans = cells.place(line, gutters)
    is_sparse = sum(map(bool, row)) <= 2 and (spans or len(row) > 3)
    is_note = bool(row[0]) and count_words(line.words) > 8 and spans and line.top > neighbour.top
    return (is_sparse and gap > 1.6 * line.size) or (is_note and is_sparse)


def _is_heading_above(line: Line, below: Line, gutters: list[float]) -> bool:
    is_close = below.top - line.bottom < 1.2 * line.size and line.size < 1.2 * below.size
    return is_close and line.left > gutters[0] and not _is_caption(line) and len(line.words) < 9


def _wraps_below(
    line: Line, above: Line, gutters: list[float], rules: Sequence[Rule], gaps: list[float]
) -> bool:
    """Whether a line continues the cells above. `gaps` are those between the lines so far."""
    gap, size = line.top - above.bottom, line.size
    is_tighter = gap < min(gaps) + 0.1 * size and gap < max(gaps) - 0.25 * size
    is_closed = gap < max(gaps) + 0.1 * size and any(
        0 < rule.at - line.bottom < 0.7 * size and rule.start < line.left and rule.end > gutters[-1]
        for rule in rules
    )
    is_within = is_closed or (is_tighter and size == above.size)
    if (gap > 0.45 * size and not is_within) or any(above.y < r.at < line.y for r in rules):
        return False
    row, spans = cells.place(line, gutters)
    goes_on = not row[0] or line.words[0].text[0].islower() or is_within
    return not spans and not _is_caption(line) and goes_on


def _is_a_table(table: Table, *, is_ruled: bool, is_by_cell: bool) -> bool:
    columns = [column for column in zip(*table.rows, strict=True) if any(column)]
    full = [row for row in table.rows if sum(map(bool, row)) > 1]
    texts = [[joined(cell) for cell in column if cell] for column in columns]
    numeric = [sum(map(is_value, column)) >= max(2, 0.6 * len(column)) for column in texts]
    if len(columns) < 2 or len(full) < (2 if len(columns) > 2 or is_ruled else 3):
        return False
    filled = sum(map(len, texts)) / (len(columns) * len(table.rows))
    aligned = sum(
        cells.is_aligned(c) or (is_ruled and n) for c, n in zip(columns, numeric, strict=True)
    )
    if filled < (0.35 if is_ruled else 0.55) or aligned < 0.6 * len(columns):
        return False
    if sum(map(_is_marker, texts[0])) > 0.6 * len(texts[0]) and len(columns) == 2:
        return False  # a list
    if sum(any(_FORMULA.search(w.text) for c in row for w in c) for row in full) > len(full) / 2:
        return is_ruled and len(full) > 2
    if is_ruled:
        return True
    has_leaders = (
        sum(any(LEADER.search(joined(c)) for c in row if c) for row in full) > len(full) / 4
    )
    if (has_leaders and sum(numeric[1:]) < 2) or _is_contents(texts, len(table.rows)):
        return False  # a table of contents, or an index
    if is_by_cell and len(full) == len(table.rows):
        return True  # however long its cells are, prose is not drawn so
    lengths = [sum(len(text.split()) for text in column) / len(column) for column in texts]
    if len(columns) == 2:
        return max(lengths) <= 8 if numeric[1] else max(lengths) <= 4
    return min(lengths[1:]) <= 5 and (len(full) > 2 or any(numeric) or all(map(_is_spread, full)))


def _is_spread(row: cells.Row) -> bool:
    """Whether all cells are filled and far apart. Prose may have a few wide gaps by chance."""
    return all(row) and all(
        b[0].left - a[-1].right > 1.5 * b[0].size for a, b in itertools.pairwise(row)
    )


def _is_contents(texts: list[list[str]], rows: int) -> bool:
    """Whether this is a table of contents: no header, and page numbers that never fall."""
    *_, titles, last = texts
    pages = [int(text) for text in last if text.isdecimal() and len(text) < 5]
    is_paged = len(pages) >= max(4, 0.7 * rows) and pages == sorted(pages)
    is_headed = len(last) == rows and not re.fullmatch(r"\d+|[ivx]+", last[0])
    is_numbered = len(texts) == 3 and all(len(text) < 12 for text in texts[0])
    is_titled = (len(texts) == 2 or is_numbered) and not any(map(is_value, titles))
    return is_paged and is_titled and not is_headed and pages[0] < 1000


def _is_code(table: Table, lines: list[Line]) -> bool:
    """Whether this is monospaced text lined up with spaces, and not a table of figures."""
    is_typed = sum(word.style.is_mono for word in table.words) > 0.7 * len(table.words)
    is_typed = is_typed or all(line.is_typed for line in lines)
    are_figures = sum(is_value(word.text) for word in table.words) >= 0.5 * len(table.words)
    is_neat = all(len(cell) < 2 for row in table.rows for cell in row[1:])
    return is_typed and not (are_figures and is_neat)
