"""A table's columns and rows where no rules draw them: by white space, and what the cells say."""

import bisect
import itertools
import re
import statistics
from collections.abc import Sequence

from ..model import Line, Rule, Word, is_number, is_value, joined
from ..phrases import BULLET, LEADER

Row = list[list[Word]]

_CURRENCY = re.compile("[$€£¥<>]")
_UNFINISHED = re.compile(r"([,&/(-]|\b(and|or|of|the|for|in|to|with|by|per|as))$", re.IGNORECASE)


def pieces(line: Line, gap: float) -> list[list[Word]]:
    """A line's words in groups, parted where they stand more than `gap` ems apart."""
    before = line.words[0]
    found = [[before]]
    least, least_if_typed = line.size * gap, line.size * (gap + 0.45)
    for word in line.words[1:]:
        space = word.left - before.right
        is_wide = space > least and (space > least_if_typed or not before.style.is_mono)
        if is_wide and not _CURRENCY.fullmatch(before.text):
            found.append([])
        found[-1].append(word)
        before = word
    return found


def find_gutters(lines: Sequence[Line]) -> list[float]:
    """The x of each strip that many lines leave blank. A few may cross it, as headings do."""
    spans = [[(piece[0].left, piece[-1].right) for piece in _narrowly(line)] for line in lines]
    edges = sorted({edge for line in spans for span in line for edge in span})
    crossed, parted = [0] * len(edges), [0] * len(edges)
    for line in spans:
        for counts, ranges in ((crossed, line), (parted, _gaps(line))):
            for start, end in ranges:
                counts[bisect.bisect_left(edges, start)] += 1
                counts[bisect.bisect_left(edges, end)] -= 1
    crossed, parted = list(itertools.accumulate(crossed)), list(itertools.accumulate(parted))
    is_open = [p >= 2 * c and p >= min(2, len(lines)) for c, p in zip(crossed, parted, strict=True)]
    gutters = []
    for opens, run in itertools.groupby(range(len(edges) - 1), is_open.__getitem__):
        if opens:
            gutters += _clearest(list(run), edges, crossed)
    return gutters


def _narrowly(line: Line) -> list[list[Word]]:
    """A line's pieces, with each number on its own: columns of them may be a space apart."""
    found = []
    for piece in pieces(line, 0.55):
        piece = [word for word in piece if not LEADER.fullmatch(word.text)] or piece
        are_numbers = len(piece) > 1 and all(_is_whole_number(word.text) for word in piece)
        found += [[word] for word in piece] if are_numbers else [piece]
    return found


def _is_whole_number(text: str) -> bool:
    """Whether the text is a complete number, and not one group of digits from 1 234 567."""
    return is_number(text) and bool(re.search(r"\d[.,]\d", text)) and text[0] != "("


def _gaps(spans: list[tuple[float, float]]) -> list[tuple[float, float]]:
    return [(a[1], b[0]) for a, b in itertools.pairwise(spans) if a[1] < b[0]]


def _clearest(run: list[int], edges: list[float], crossed: list[int]) -> list[float]:
    """The gutter within a strip, or several if a sparse column lies within it."""
    least = min(crossed[index] for index in run)
    strips = []
    for is_clear, group in itertools.groupby(run, lambda index: crossed[index] == least):
        indices = list(group)
        if is_clear:
            strips.append((edges[indices[0]], edges[indices[-1] + 1]))
    wide = [strip for strip in strips if strip[1] - strip[0] > 4 and not least]
    return [(a + b) / 2 for a, b in wide or [max(strips, key=lambda s: s[1] - s[0])]]


def place(line: Line, gutters: Sequence[float]) -> tuple[Row, bool]:
    """A line's words in their columns, and whether any cell spans several."""
    row: Row = [[] for _ in range(len(gutters) + 1)]
    spans = False
    for piece in _narrowly_with_leaders(line):
        first, last = (bisect.bisect(gutters, x) for x in (piece[0].left + 1, piece[-1].right - 1))
        is_cut = all(
            bisect.bisect(gutters, w.left + 1) == bisect.bisect(gutters, w.right - 1) for w in piece
        )
        if first < last and is_cut and is_value(piece[-1].text) and len(pieces(line, 0.55)) > 2:
            for word in piece:
                row[bisect.bisect(gutters, word.x)].append(word)
        else:
            row[first] += piece
            spans |= first < last
    return row, spans


def _narrowly_with_leaders(line: Line) -> list[list[Word]]:
    found = _narrowly(line)
    placed = {id(word) for piece in found for word in piece}
    return found + [[word] for word in line.words if id(word) not in placed]


def into_rows(lines: Sequence[Line], gutters: Sequence[float], rules: Sequence[Rule]) -> list[Row]:
    return join_wrapped(lines, [place(line, gutters) for line in lines], gutters, rules)


def join_wrapped(
    lines: Sequence[Line],
    placed: list[tuple[Row, bool]],
    gutters: Sequence[float] = (),
    rules: Sequence[Rule] = (),
) -> list[Row]:
    """The table's rows, in which the lines of each cell that wraps are joined."""
    texts = [[joined(cell) if cell else "" for cell in row] for row, _ in placed]
    gaps = [b.top - a.bottom for a, b in itertools.pairwise(lines)]
    ruled = [any(a.y < rule.at < b.y for rule in rules) for a, b in itertools.pairwise(lines)]
    header = _header_height(texts, lines, ruled)
    body_gaps = gaps[header:] or [0.0]
    roomy = min(body_gaps) + 0.3 * lines[0].size  # a gap that only a new row has, if any does
    has_roomy = sum(gap > roomy for gap in body_gaps) >= max(1, len(body_gaps) / 8)
    # If such a gap is above every row of numbers, a line without one is never a new row.
    numbered = [
        gaps[n - 1] > roomy for n in range(header + 1, len(lines)) if count_values(texts[n])
    ]
    is_spaced = bool(numbered) and all(numbered)
    edge = max((row[0][-1].right for row, spans in placed if row[0] and not spans), default=0)
    drawn_within = drawn_with_the_line_above(lines)
    rows, last = [placed[0][0]], texts[0]
    for n in range(1, len(lines)):
        row, now = placed[n][0], texts[n]
        if ruled[n - 1] and (n >= header or placed[n - 1][1] or sum(ruled[:header]) < 3):
            joins = False
        elif n < header:
            joins = not _is_over_several(rows[-1], row, gutters)
        elif n == header > 0 or (has_roomy and gaps[n - 1] > roomy):
            joins = False
        else:
            is_new = all(text[:1].isupper() for text in now)
            may_wrap = not (is_new or _had_room(placed[n - 1][0][0], row[0], edge))
            is_tight = has_roomy and may_wrap
            is_text = not count_values(now) and not is_value(last[0])
            is_within = gaps[n - 1] < -1 or (n in drawn_within and may_wrap and is_text)
            joins = is_spaced or _goes_on(
                last, now, rows[-1], row, is_tight=is_tight, is_within=is_within
            )
        if joins:
            rows[-1] = [a + b for a, b in zip(rows[-1], row, strict=True)]
            last = [f"{a} {b}".strip() for a, b in zip(last, now, strict=True)]
        else:
            rows.append(row)
            last = now
    return rows


def drawn_with_the_line_above(lines: Sequence[Line]) -> set[int]:
    """The indices of lines that continue a cell, going by the order of drawing.

    Most writers draw a cell whole, so its second line comes before the next cell's first.
    """
    found, latest = set(), -1.0
    for number, line in enumerate(lines):
        orders = [word.order for word in line.words]
        if min(orders) < latest:
            found.add(number)
        latest = max(latest, *orders)
    is_by_row = len(lines) - len(found) >= max(3, len(lines) / 8)  # and not by column
    return found if is_by_row else set()


def _had_room(above: list[Word], below: list[Word], edge: float) -> bool:
    """Whether the first word below would have fitted above. If so, the cell did not wrap."""
    return bool(above and below) and above[-1].right + below[0].width + below[0].size / 2 < edge


def is_caption(first_word: str) -> bool:
    return first_word.lower().rstrip(":.s") in ("table", "figure", "exhibit", "source", "note")


def count_values(texts: Sequence[str]) -> int:
    return sum(map(is_value, texts[1:]))


def _header_height(texts: list[list[str]], lines: Sequence[Line], ruled: list[bool]) -> int:
    """How many lines the header has: those above the numbers, less any group's heading."""

    def is_data(row: list[str]) -> bool:
        filled = [text for text in row[1:] if text]
        years = sum(
            bool(re.fullmatch(r"(19|20)\d\d(?![.,]\d)\D{0,3}\d{0,4}", text)) for text in filled
        )
        return bool(filled) and count_values(row) - years >= len(filled) / 2 and bool(row[0])

    first = next((n for n, row in enumerate(texts) if is_data(row)), None)
    if first is None or first > 9:
        first = next((n + 1 for n, rule in enumerate(ruled[:5]) if rule), 0)
    elif under := [n + 1 for n in range(first) if ruled[n] and any(texts[n][1:])]:
        first = under[-1] if first - under[-1] < 2 or not any(texts[under[-1]][1:]) else first
    while first and not any(texts[first - 1][1:]):
        first -= 1
    return first


def _is_over_several(above: Row, below: Row, gutters: Sequence[float]) -> bool:
    """Whether a heading above stands for several columns, each with a heading of its own below."""
    for column, cell in enumerate(above):
        if cell and column:
            last = bisect.bisect(gutters, max(word.right for word in cell) - 1)
            if last > column and sum(map(bool, below[column : last + 1])) > 1:
                return True
    return False


def _goes_on(
    last: list[str], now: list[str], above: Row, row: Row, *, is_tight: bool, is_within: bool
) -> bool:
    both = [n for n, (a, b) in enumerate(zip(last, now, strict=True)) if a and b]
    if any(is_value(last[n]) and is_value(now[n]) for n in both):
        return False
    if is_within:  # it overlaps the line above, or is drawn with it
        return True
    if not any(last[1:]) and last[0]:
        return not last[0].endswith(":") and (not now[0] or _wraps(last[0], now[0]))
    if not now[0]:
        return not count_values(now) or not both
    if not any(now[1:]):
        is_hanging = bool(above[0]) and row[0][0].left > above[0][0].left + 2
        return _wraps(last[0], now[0]) or (is_tight and is_hanging)
    if count_values(now) or BULLET.match(now[0]):
        return False
    return is_tight or all(_wraps(last[n], now[n]) for n in both)


def _wraps(before: str, after: str) -> bool:
    starts_small = after[0].islower() and not before[:1].islower()
    return starts_small or after[0] == "(" or bool(_UNFINISHED.search(before))


def is_aligned(column: Sequence[list[Word]]) -> bool:
    cells = [cell for cell in column if cell]
    lefts = [min(word.left for word in cell) for cell in cells]
    rights = [max(word.right for word in cell) for cell in cells]
    for edges in (lefts, rights, [(a + b) / 2 for a, b in zip(lefts, rights, strict=True)]):
        middle = statistics.median_low(edges)
        if sum(abs(edge - middle) < 2.5 for edge in edges) >= max(
            0.5 * len(cells), min(2, len(cells))
        ):
            return True
    return False
