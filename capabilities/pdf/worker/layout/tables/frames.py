"""The boxes that rules and shades mark out. Any of them may hold a table."""

import bisect
import collections
import itertools
from collections.abc import Iterator

from ..model import Box, Line, Rule, Word, into_lines
from ..phrases import count_words
from .pieces import SPACE, parted
from .ruling import NEAR, Ruling
from .wording import is_caption

_LEAST_WIDTH = 60


def find_frames(ruling: Ruling, words: list[Word]) -> list[Box]:
    """The surest first. Where walls stop short, as at a heading, the rules say how far it goes."""
    stacks = list(_stacks(ruling, words))
    frames = []
    for box in _lattices(ruling):
        walls = ruling.walls_at(box.y)
        is_closed = all(any(abs(x - side) < NEAR for x in walls) for side in (box.left, box.right))
        for stack in () if is_closed else stacks:
            if stack.is_near(box, 0) and abs(stack.width - box.width) < 6 * NEAR:
                box.top, box.bottom = min(box.top, stack.top), max(box.bottom, stack.bottom)
        frames.append(box)
    return frames + stacks


def _lattices(ruling: Ruling) -> list[Box]:
    """The box of each set of rules that meet and have a wall within, the smallest first."""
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
    """The box of each run of rules that are as long as each other, with rows between them."""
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
        boxes = [Box(left, top, right, bottom) for top, bottom in itertools.pairwise(levels)]
        verdicts = [(box, _holds_rows(box, bands[n])) for n, box in enumerate(boxes, 1)]
        for holds_rows, run in itertools.groupby(verdicts, lambda verdict: verdict[1]):
            if holds_rows:
                some = [box for box, _ in run]
                yield Box(left, some[0].top, right, some[-1].bottom)


def _is_one_of_a_row(rule: Rule, ruling: Ruling) -> bool:
    """Whether it underlines one column, beside those of the next. Pages' gutters are wider."""
    level = ruling.between(rule.at - 1, rule.at + 1)
    return any(0 < max(r.start - rule.end, rule.start - r.end) < 10 for r in level)


def _holds_rows(box: Box, words: list[Word]) -> bool:
    """Whether a band is part of a table, and not the space between two."""
    if not words:
        return box.height < 16
    if any(
        word.left < box.left - word.size or word.right > box.right + word.size for word in words
    ):
        return False
    if sum(word.style.turn != 0 for word in words) > 1:
        return True  # turned headings
    lines = into_lines(words)
    edges = [box.top, *(y for line in lines for y in (line.top, line.bottom)), box.bottom]
    blank = max(b - a for a, b in zip(edges[::2], edges[1::2], strict=True)) / lines[0].size
    single = [line for line in lines if len(parted(line, 0.9)) == 1]
    is_padded = len(single) == len(lines) and blank > 1.3
    edge = max(
        lines[0].top - box.top if lines[0] in single else 0,
        box.bottom - lines[-1].bottom if lines[-1] in single else 0,
    )
    if (
        blank > 4
        or (
            edge > 1.5 * lines[0].size
            and len(single) < len(lines)
            and lines[0].left < box.x
            and lines[0] in single
            and lines[-1] in single
        )
        or (is_padded and lines[-1].left < box.x)
        or any(map(is_caption, single))
    ):
        return False
    return sum(_is_prose(line, box) for line in single) <= (len(lines) == 1 and blank < 0.7)


def _is_prose(line: Line, box: Box) -> bool:
    is_long = line.width > 0.7 * box.width and count_words(line.words) > 6
    return is_long and len(parted(line, SPACE)) < 4
