"""Reading order: the page is cut at the gutters between columns of text, again and again."""

import functools
import itertools
import operator
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from .model import Box, Line, Rule, Table, around, is_level
from .panels import find_panels
from .phrases import BULLET, LEADER, MARKER, count_words, is_index_entry

Item = Line | Table

_ORDER = operator.attrgetter("order")
_MOST_GUTTERS = 12  # candidates tried for each cut of the page
_DEEPEST = 12
_MOST_BARS = 3  # more are the rules of a table
_TALLEST_ROW = 5  # lines
_SHORTEST_COLUMNS = 7  # lines, of those that are told from a table next to them


class _Drawn(NamedTuple):
    """When each side of a gutter is drawn, as places in the page's order of drawing."""

    middle_left: float
    first_right: float
    right: list[Item]


class Setting(NamedTuple):
    """What bears on the order of reading, besides the text."""

    bars: list[Rule]  # long rules across the page, past which columns do not run on
    figures: Sequence[Box]
    leans_right: bool


def in_reading_order(items: list[Item], setting: Setting, depth: int = 0) -> Iterator[list[Item]]:
    """Yield the page's regions in reading order. Each is to be read from the top down."""
    bars, figures, leans_right = setting
    bands = _bands(items)
    best: tuple[int, int, float] | None = None
    gutters = _gutters(items) if depth < _DEEPEST else []
    breaks = {n for n in range(1, len(bands)) if _has_gap_above(bands, n)} if gutters else set()
    drawn = functools.cache(lambda gutter: _drawn_in_turn(bands, gutter))
    for gutter in gutters:
        is_paired = functools.partial(_is_paired, bands, gutter, figures, drawn)
        runs = _clear_runs(bands, breaks, gutter, is_paired, best[1] - best[0] if best else 0)
        for run in (part for whole in runs for part in _without_rows(bands, *whole, gutter)):
            start, end = _trimmed(bands, *run, gutter, leans_right)
            is_taller = best is None or end - start > best[1] - best[0]
            is_cut = is_taller and _are_columns(*_sides(bands[start:end], gutter))
            if is_cut and not _is_a_row(bands, start, end, gutter):
                best = start, end, gutter
    if best is None:
        yield from _around_panels(items, setting, depth)
        return
    start, end, gutter = best
    if barred := _barred_at(bands, start, end, gutter, bars):
        parts = [_all(bands[:barred]), _all(bands[barred:])]
    else:
        sides = _sides(bands[start:end], gutter)[:: -1 if leans_right else 1]
        parts = [_all(bands[:start]), *sides, _all(bands[end:])]
    for part in parts:
        yield from in_reading_order(part, setting, depth + 1)


def _around_panels(items: list[Item], setting: Setting, depth: int) -> Iterator[list[Item]]:
    """Yield a region that has no columns, cut where short blocks stand side by side."""
    panels = find_panels(items) if depth < _DEEPEST else []
    if not panels:
        yield from [items] * bool(items)
        return
    taken = {phrase for panel in panels for phrase in panel}
    middle, rest = around([*taken]).y, [item for item in items if item not in taken]
    yield from _around_panels([item for item in rest if item.y < middle], setting, depth + 1)
    for panel in panels[:: -1 if setting.leans_right else 1]:
        yield [*panel]
    yield from _around_panels([item for item in rest if item.y >= middle], setting, depth + 1)


def _barred_at(
    bands: list[list[Item]], start: int, end: int, gutter: float, bars: list[Rule]
) -> int | None:
    """Return the first band above which a rule runs across both columns, if few do."""
    inside = _all(bands[start:end])
    left, right = min(item.left for item in inside), max(item.right for item in inside)
    heights = [b.at for b in bars if b.start < (left + gutter) / 2 and b.end > (gutter + right) / 2]
    barred = [
        index
        for index in (range(start + 1, end) if heights else ())
        if any(bands[index - 1][-1].y < at < bands[index][0].top for at in heights)
    ]
    return barred[0] if 0 < len(barred) <= _MOST_BARS else None


def _without_rows(
    bands: list[list[Item]], start: int, end: int, gutter: float
) -> list[tuple[int, int]]:
    """Trim off a wide table above or below the columns, which clears the gutter by chance.

    The table is drawn row by row, and the columns one after the other. Two stories in
    columns, one above the other, are parted in the same way.
    """
    if end - start <= _SHORTEST_COLUMNS:
        return [(start, end)]
    firsts = [min(map(_ORDER, band)) for band in bands[start:end]]
    lasts = [max(map(_ORDER, band)) for band in bands[start:end]]
    # Cut where all that is above is drawn before all that is beneath, or after it.
    cuts = [start]
    for index in range(1, end - start):
        since = cuts[-1] - start
        first, last = min(firsts[since:index]), max(lasts[since:index])
        beneath = zip(firsts[index:], lasts[index:], strict=True)
        if all(last < begun or ended < first for begun, ended in beneath):
            cuts.append(start + index)
    columns, tops = [], []
    for top, bottom in itertools.pairwise([*cuts, end]):
        if all(sides := _sides(bands[top:bottom], gutter)):
            tops.append(top)
            if bottom - top >= _SHORTEST_COLUMNS and min(map(_share_of_prose, sides)) > 0.6:
                columns.append((top, bottom))
    are_stacked = len(tops) > 1 and all(_has_gap_above(bands, top) for top in tops[1:])
    has_rows = len(tops) > len(columns) + 1
    return columns if columns and (are_stacked or has_rows) else [(start, end)]


def _bands(items: list[Item]) -> list[list[Item]]:
    bands: list[list[Item]] = []
    bottom = 0.0
    for item in sorted(items, key=lambda item: item.top):
        if not bands or item.top >= bottom - 0.25 * item.size:
            bands.append([])
            bottom = item.bottom
        bands[-1].append(item)
        bottom = max(bottom, item.bottom)
    return bands


def _gutters(items: list[Item]) -> list[float]:
    """Return candidate gutters: just left of where many lines start, or right of where many end."""
    lines = [
        i for i in items if isinstance(i, Table) or count_words(i.words) >= 2 or is_index_entry(i)
    ]
    if len(lines) < 3:
        return []
    first_end, last_start = min([i.right for i in items]), max([i.left for i in items])
    votes: dict[int, list[float]] = {}
    for line in lines:
        # One bullet is enough: the text after it starts further in.
        weight = 2 if isinstance(line, Table) or BULLET.match(line.words[0].text) else 1
        for edge in (line.left - 0.5 * line.size, line.right + 0.5 * line.size):
            if first_end < edge < last_start:
                votes.setdefault(round(edge / 4), []).extend([edge] * weight)
    ranked = sorted(votes.values(), key=len, reverse=True)[:_MOST_GUTTERS]
    gutters = [statistics.median(edges) for edges in ranked if len(edges) >= 2]
    return _clearest(items, first_end, last_start) + gutters if gutters else []


def _clearest(items: list[Item], start: float, end: float) -> list[float]:
    """Return the middle of the widest strip that the fewest lines cross, for ragged text."""
    edges = sorted([(item.left, 1) for item in items] + [(item.right, -1) for item in items])
    counts = itertools.accumulate([step for _, step in edges])
    strips = [
        (count, a - b, (a + b) / 2)
        for count, ((a, _), (b, _)) in zip(counts, itertools.pairwise(edges), strict=False)
        if start <= a and b <= end and b - a > 4
    ]
    return [min(strips)[2]] if strips else []


def _clear_runs(
    bands: list[list[Item]],
    breaks: set[int],
    gutter: float,
    is_paired: Callable[[tuple[int, int]], bool],
    taller_than: int,
) -> Iterator[tuple[int, int]]:
    """Yield each run of bands that leaves the gutter clear. `breaks` have a blank strip above."""
    crossed = [n for n, band in enumerate(bands) for i in band if i.left < gutter < i.right]
    for above, end in itertools.pairwise([-1, *crossed, len(bands)]):
        start = above + 1
        if end - start <= taller_than or not all(_sides(bands[start:end], gutter)):
            continue
        # A blank strip across both columns ends them, unless more of both follows.
        cuts = [start, *sorted(breaks.intersection(range(start + 1, end))), end]
        for is_both, group in itertools.groupby(itertools.pairwise(cuts), is_paired):
            if is_both:
                paired = list(group)
                yield paired[0][0], paired[-1][1]


def _trimmed(
    bands: list[list[Item]], start: int, end: int, gutter: float, leans_right: bool
) -> tuple[int, int]:
    """Move `start` and `end` past short lines that lie above or below the columns."""

    def is_in_first(band: list[Item]) -> bool:
        return all((item.x < gutter) != leans_right for item in band)

    is_odd_start = 0 < start < end - 1 and is_in_first(bands[start])
    if is_odd_start and _gap_above(bands, start) < _gap_above(bands, start + 1) - 1:
        start += 1
    first, second = _sides(bands[start:end], gutter)[:: -1 if leans_right else 1]
    if first and second and min(map(_ORDER, first)) < min(map(_ORDER, second)):
        last = max(map(_ORDER, second))
        while is_in_first(bands[end - 1]) and min(map(_ORDER, bands[end - 1])) > last:
            end -= 1
    return start, end


def _gap_above(bands: list[list[Item]], index: int) -> float:
    return bands[index][0].top - max([item.bottom for item in bands[index - 1]])


def _has_gap_above(bands: list[list[Item]], index: int) -> bool:
    return _gap_above(bands, index) > 1.4 * min([item.size for item in bands[index]])


def _is_paired(
    bands: list[list[Item]],
    gutter: float,
    figures: Sequence[Box],
    drawn: Callable[[float], _Drawn | None],
    part: tuple[int, int],
) -> bool:
    """Return whether these bands belong to the columns. A footer may clear the gutter by chance."""
    start, end = part
    left, right = _sides(bands[start:end], gutter)
    if min(len(left), len(right)) >= 2 and len(_bands(left)) >= 2 and len(_bands(right)) >= 2:
        return True
    if any(isinstance(item, Table) for item in left + right) and left and right:
        return True
    if bool(left) != bool(right) and _is_beside_a_figure(left + right, gutter, figures):
        return True
    # The page goes on to draw the other column, so this lies within the columns.
    least = 3 if start == 0 or end == len(bands) else 1
    return len(left + right) >= least and _draws_around(drawn(gutter), left, right)


def _is_beside_a_figure(side: list[Item], gutter: float, figures: Sequence[Box]) -> bool:
    """Return whether a figure fills the other column, next to these items."""
    box = around(side)
    return any(
        (figure.x < gutter) != (box.x < gutter) and figure.shared_height(box) > box.height / 2
        for figure in figures
    )


def _draws_around(drawn: _Drawn | None, left: list[Item], right: list[Item]) -> bool:
    if not drawn:
        return False
    top = min(item.top for item in left + right)
    last_above = max([item.order for item in drawn.right if item.top < top], default=-1)
    is_left_in = all(item.order < max(last_above, drawn.first_right) for item in left)
    return is_left_in and all(item.order > drawn.middle_left for item in right)


def _drawn_in_turn(bands: list[list[Item]], gutter: float) -> _Drawn | None:
    """Return when each side is drawn, or None unless the left mostly comes before the right."""
    left, right = _sides(bands, gutter)
    lefts = [item.order for item in left if item.right <= gutter]
    rights = [item.order for item in right if item.left >= gutter]
    if not lefts or not rights or (middle := statistics.median(lefts)) >= statistics.median(rights):
        return None
    return _Drawn(middle, min(rights), right)


def _are_columns(left: list[Item], right: list[Item]) -> bool:
    """Return whether these are two columns of text, and not the two sides of a table."""
    if not left or not right:
        return False
    if all(len(item.words) == 1 and MARKER.fullmatch(item.words[0].text) for item in left):
        return False  # the marks of footnotes or of a list's items
    on_left = set(left)
    in_order = sorted(left + right, key=_ORDER)
    starts = [next(run) for _, run in itertools.groupby(in_order, on_left.__contains__)]
    fewer = min(len(left), len(right))
    gap = min(item.left for item in right) - max(item.right for item in left)
    if fewer == 1 and gap < 2 * left[0].size and left[0].words[-1].style.is_mono:
        return False  # two or three typed spaces
    if len(left) == len(right) == 1 and gap < 3 * left[0].size and isinstance(left[0], Line):
        return False  # a wide space in one line
    pairs = [is_level(a, b) for a, b in zip(starts[::2], starts[1::2], strict=False)]
    if 3 <= len(pairs) <= 0.7 * fewer and all(pairs):
        return False  # drawn cell by cell
    if len(starts) - 1 <= max(2, 0.3 * fewer):  # drawn one after the other
        prose = [_share_of_prose(side) for side in (left, right)]
        if _is_an_index(left) and _is_an_index(right):
            return True
        level = _share_level(left, right)
        is_unrelated = level < 0.4 and fewer >= 8  # two halves of a table would share their rows
        return min(prose) >= 0.4 or (max(prose) >= 0.5 and level < 0.7) or is_unrelated
    return fewer >= 3 and all(map(_is_set_full, (left, right)))


def _is_a_row(bands: list[list[Item]], start: int, end: int, gutter: float) -> bool:
    """Return whether these bands are one row of a table, whose wrapped cells look like columns."""
    if end - start > _TALLEST_ROW:
        return False
    left, right = _sides(bands[start:end], gutter)
    middle = (max(item.right for item in left) + min(item.left for item in right)) / 2
    near = sorted(_all(bands[max(start - _TALLEST_ROW, 0) : end + _TALLEST_ROW]), key=_ORDER)
    sides = [item.left > middle for item in near if not item.left < middle < item.right]
    return sum(a != b for a, b in itertools.pairwise(sides)) >= 5


def _is_an_index(side: list[Item]) -> bool:
    return sum(isinstance(item, Line) and is_index_entry(item) for item in side) > len(side) / 2


def _share_of_prose(side: list[Item]) -> float:
    """Return the share of a side's words that stand in lines of three or more."""
    counts = [len(i.words) if isinstance(i, Table) else count_words(i.words) for i in side]
    total = sum(max(len(item.words), count) for item, count in zip(side, counts, strict=True))
    return sum(count for count in counts if count >= 3) / total


def _share_level(left: list[Item], right: list[Item]) -> float:
    bottoms = [{round(item.bottom) for item in side} for side in (left, right)]
    fewer, more = sorted(bottoms, key=len)
    level = sum(bool({b - 1, b, b + 1} & more) for b in fewer)
    return level / len(more) if len(more) > 2 * len(fewer) else level / len(fewer)


def _is_set_full(side: list[Item]) -> bool:
    """Return whether most lines fill the column's width, as in a paragraph."""
    lines = [item for item in side if isinstance(item, Line)]
    if len(lines) < len(side) or any(LEADER.search(line.words[-1].text) for line in lines):
        return False
    widest = max(line.width for line in lines)
    full = [line for line in lines if line.width > 0.7 * widest and count_words(line.words) >= 4]
    return len(full) >= 0.65 * len(lines)


def _sides(bands: Sequence[list[Item]], gutter: float) -> tuple[list[Item], list[Item]]:
    sides: tuple[list[Item], list[Item]] = [], []
    for band in bands:
        for item in band:
            sides[item.left + item.right >= 2 * gutter].append(item)
    return sides


def _all(bands: Sequence[list[Item]]) -> list[Item]:
    return [item for band in bands for item in band]
