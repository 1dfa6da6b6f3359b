"""The boxes that rules and shades mark out. Any of them may hold a table."""

import bisect
import collections
import itertools
import statistics
from collections.abc import Iterator

from ..model import Box, Line, Rule, Word, into_lines
from ..phrases import count_words
from .grid import Grid
from .lookalikes import is_justified
from .pieces import SPACE, parted
from .ruling import NEAR, Ruling
from .wording import is_caption

_LEAST_WIDTH = 60


def find_frames(ruling: Ruling, words: list[Word]) -> tuple[list[Box], list[Box]]:
    """Return the frames that have a wall at each side, and the others, the surest first."""
    stacks = list(_stacks(ruling, words))
    closed, others = [], []
    for box in _lattices(ruling):
        walls = ruling.walls_at(box.y)
        if all(any(abs(x - side) < NEAR for x in walls) for side in (box.left, box.right)):
            closed.append(box)
            continue
        for stack in stacks:  # walls often stop short at a heading, and the rules go on
            if stack.is_near(box, 0) and abs(stack.width - box.width) < 6 * NEAR:
                box.top, box.bottom = min(box.top, stack.top), max(box.bottom, stack.bottom)
        others.append(box)
    return closed, others + stacks


def lines_of(frame: Box, words: list[Word], ruling: Ruling) -> tuple[list[Line], int, int]:
    """Return the lines that a frame's table may have, and the range of those in the frame."""
    inside = into_lines(word for word in words if frame.holds(word))
    within = _without_captions(inside, frame, ruling)
    if not within:
        return [], 0, 0

    def fits(line: Line) -> bool:
        return frame.left - line.size < line.left and line.right < frame.right + line.size

    around = [word for word in words if word.left < frame.right and word.right > frame.left]
    above = [*itertools.takewhile(fits, into_lines(w for w in around if w.y < frame.top)[::-1])]
    below = [*itertools.takewhile(fits, into_lines(w for w in around if w.y > frame.bottom))]
    # A caption or a note ends the table on its own side only.
    above = above if within[0] is inside[0] else []
    below = below if within[-1] is inside[-1] else []
    return [*above[::-1], *within, *below], len(above), len(above) + len(within)


def _without_captions(lines: list[Line], frame: Box, ruling: Ruling) -> list[Line]:
    """Remove a caption from the top of a frame's lines, and notes from the bottom."""
    cuts = [r.at for r in ruling.between(frame.top, frame.bottom) if r.start < frame.x < r.end]
    bands = [list(run) for _, run in itertools.groupby(lines, lambda ln: bisect.bisect(cuts, ln.y))]

    def is_text(band: list[Line]) -> bool:
        is_open = not any(frame.left + 6 < x < frame.right - 6 for x in ruling.walls_at(band[0].y))
        is_one = all(len(parted(line, 2.5)) == 1 for line in band)
        is_long = sum(len(line.words) for line in band) > 9
        stretched = [line for line in band[:-1] if is_justified(line)]  # a last line never is
        is_spaced = any(len(parted(line, SPACE)) > 3 and line not in stretched for line in band)
        return is_open and is_one and (is_caption(band[0]) or (is_long and not is_spaced))

    while bands and is_text(bands[0]):
        del bands[0]
    while bands and is_text(bands[-1]):
        del bands[-1]
    return [line for band in bands for line in band]


def goes_on_sideways(frame: Box, grid: Grid, words: list[Word], ruling: Ruling) -> bool:
    """Return whether a frame covers only some of a table's columns, as rules under amounts do."""
    for rule in () if grid.columns.walls else ruling.between(frame.top - 2, frame.bottom + 2):
        is_across = rule.start < frame.right and rule.end > frame.left
        if is_across and rule.end - rule.start > 1.1 * frame.width:
            return True

    def has_its_own_frame(word: Word) -> bool:
        near = ruling.between(word.top - 4 * word.size, word.bottom + 4 * word.size)
        return any(r.start < word.x < r.end and r.end - r.start > 12 * word.size for r in near)

    level = [
        w for w in words if grid.top < w.y < grid.bottom and not frame.left < w.x < frame.right
    ]
    labelled = continued = 0
    for first, *_ in grid.body_tiers if level else ():
        beside = [word for word in level if abs(word.y - first.y) < 0.35 * first.size]
        after = [word for word in beside if word.x > frame.right]
        labelled += len(after) < len(beside) and first.is_amount
        continued += bool(after) and not count_words(after) and not has_its_own_frame(after[0])
    return max(labelled, continued) >= len(grid.body_tiers) / 2


def _lattices(ruling: Ruling) -> list[Box]:
    """Return the box of each set of rules that meet and have a wall within, the smallest first."""
    across, down = ruling.across, ruling.down
    owners = list(range(len(across) + len(down)))

    def owner(index: int) -> int:
        while owners[index] != index:
            owners[index] = index = owners[owners[index]]
        return index

    levels = [rule.at for rule in across]
    for number, wall in enumerate(down, len(across)):
        first = bisect.bisect_left(levels, wall.start - NEAR)
        for index in range(first, bisect.bisect(levels, wall.end + NEAR)):
            if across[index].start - NEAR <= wall.at <= across[index].end + NEAR:
                owners[owner(index)] = owner(number)
    sets: dict[int, tuple[list[Rule], list[Rule]]] = collections.defaultdict(lambda: ([], []))
    for index, rule in enumerate(across + down):
        sets[owner(index)][index >= len(across)].append(rule)
    boxes = []
    for rules, walls in sets.values():
        if rules and walls:
            xs = [x for rule in rules for x in (rule.start, rule.end)]
            ys = [y for wall in walls for y in (wall.start, wall.end)]
            box = Box(min(xs), min(ys), max(xs), max(ys))
            has_rows = any(box.top + 2 * NEAR < r.at < box.bottom - 2 * NEAR for r in rules)
            if has_rows and any(box.left + 2 * NEAR < w.at < box.right - 2 * NEAR for w in walls):
                boxes.append(box)
    return sorted(boxes, key=lambda box: box.width * box.height)


def _stacks(ruling: Ruling, words: list[Word]) -> Iterator[Box]:
    """Yield the box of each run of rules that are as long as each other, with rows between them."""
    alike: list[list[Rule]] = []
    for rule in ruling.across:
        if rule.end - rule.start > _LEAST_WIDTH and not _is_one_of_a_row(rule, ruling):
            same = (s for s in alike if abs(s[0].start - rule.start) + abs(s[0].end - rule.end) < 8)
            if (stack := next(same, None)) is None:
                alike.append(stack := [])
            stack.append(rule)
    for stack in sorted((s for s in alike if len(s) > 1), key=lambda s: s[0].start - s[0].end):
        left, right = stack[0].start - NEAR, stack[0].end + NEAR
        levels = [rule.at for rule in stack]
        bands = collections.defaultdict(list)
        for word in words:
            if word.left < right and word.right > left:
                bands[bisect.bisect(levels, word.y)].append(word)
        size = statistics.median([w.size for n in range(1, len(levels)) for w in bands[n]] or [1])
        boxes = [Box(left, top, right, bottom) for top, bottom in itertools.pairwise(levels)]
        verdicts = [(box, _holds_rows(box, bands[n], size)) for n, box in enumerate(boxes, 1)]
        for holds_rows, run in itertools.groupby(verdicts, lambda verdict: verdict[1]):
            if holds_rows:
                some = [box for box, _ in run]
                yield Box(left, some[0].top, right, some[-1].bottom)


def _is_one_of_a_row(rule: Rule, ruling: Ruling) -> bool:
    """Return whether a rule underlines one column, close beside the next column's rule."""
    level = ruling.between(rule.at - 1, rule.at + 1)
    return any(0 < max(r.start - rule.end, rule.start - r.end) < 10 for r in level)


def _holds_rows(box: Box, words: list[Word], size: float) -> bool:
    """Return whether a band is part of a table, not the space between two tables.

    `size` is the usual font size between the rules.
    """
    if not words:
        return box.height < 16
    if any(word.left < box.left - size or word.right > box.right + size for word in words):
        return False
    if sum(word.style.turn != 0 for word in words) > 1:
        return True  # turned headings
    lines = into_lines(words)
    edges = [box.top, *(y for line in lines for y in (line.top, line.bottom)), box.bottom]
    blanks = [(b - a) / size for a, b in zip(edges[::2], edges[1::2], strict=True)]
    single = [line for line in lines if len(parted(line, 0.9)) == 1]
    if max(blanks) > 4 or any(map(is_caption, single)):
        return False
    if len(single) == len(lines):
        stands_out = lines[0].size > 1.12 * size or any(line.is_typed for line in lines)
        is_set_off = max(blanks) > (0.7 if stands_out else 1.3)
        is_wide = len(lines) > 1 and all(line.width > 0.7 * box.width for line in lines[:-1])
        if is_wide or (is_set_off and lines[-1].left < box.x):
            return False
    elif lines[0] in single and lines[-1] in single and max(blanks[0], blanks[-1]) > 1.5:
        return False  # a table of its own, between two texts
    return sum(_is_prose(line, box) for line in single) <= (len(lines) == 1 and max(blanks) < 0.7)


def _is_prose(line: Line, box: Box) -> bool:
    is_long = line.width > 0.7 * box.width and count_words(line.words) > 6
    return is_long and len(parted(line, SPACE)) < 4
