"""Where one text meets the next: a script, an overlap, or a gap that hidden text leaves."""

import re
from collections.abc import Iterator

from . import calls
from .raised import find_scripts
from .rectangles import overlap
from .sheet import UNREAD, Sheet

_OVERLAP = 0.25  # ems; kerning and an italic's overhang take less
_WITHIN_A_NUMBER = re.compile(r"(?<=\d)[.,]?\d|(?<=\d[.,])\d")
_LAST_OF_A_WORD = re.compile(r"[\w,.;:)%]")


def find_seams(sheet: Sheet) -> dict[int, str]:
    """What to write for the indices at which a script starts, or two texts collide."""
    objects = sheet.objects
    (lefts, _, rights, _), ys, heights = objects.sides, objects.matrices[5], objects.heights
    pairs = zip(ys, ys[1:], rights, lefts[1:], heights, heights[1:], strict=False)
    steps = [
        at
        for at, (y, next_y, right, left, height, next_height) in enumerate(pairs)
        if (
            left < right - 1.2
            if y == next_y
            else abs(next_y - y) < (reach := height + next_height) and abs(left - right) < reach
        )
    ]
    if not objects.is_upright:
        a, b, *_ = objects.matrices
        steps = [at for at in steps if a[at] > 50 * abs(b[at]) and a[at + 1] > 50 * abs(b[at + 1])]
    if not steps:
        return {}
    collisions = dict(_collisions(sheet, [at for at in steps if lefts[at + 1] < rights[at] - 1.2]))
    return collisions | find_scripts(sheet, [at for at in steps if ys[at] != ys[at + 1]])


def _collisions(sheet: Sheet, steps: list[int]) -> Iterator[tuple[int, str]]:
    objects, units, handle = sheet.objects, sheet.units, sheet.handle
    for at in steps:
        sizes = sorted((objects.size_at(at), objects.size_at(at + 1)))
        shared = objects.sides[2][at] - objects.sides[0][at + 1]
        is_unlike = sizes[1] > 2 * sizes[0]
        rise = abs(objects.matrices[5][at] - objects.matrices[5][at + 1])
        if shared < _OVERLAP * sizes[0] or (rise > 0.15 * sizes[0] and not is_unlike):
            continue
        one, other = sorted(sheet.drawn(number) for number in objects.texts[at : at + 2])
        if not one or one[-1] + 1 != other[0] or (min(len(one), len(other)) < 2 and not is_unlike):
            continue
        pair = units[one[-1] : other[0] + 1]
        if _LAST_OF_A_WORD.match(pair) and max(pair) < "\u02b0":  # no accent, no joined script
            back = calls.loose_box(handle, one[-1])[2] - calls.origin(handle, other[0])[0]
            if back > _OVERLAP * sizes[0]:
                yield other[0], " " + pair[1]


def close_gaps(sheet: Sheet, hidden: set[int]) -> dict[int, str]:
    """What to write for hidden characters, and for the spaces around them."""
    edits: dict[int, str] = {}
    units, done = sheet.units, 0
    for index in sorted(hidden):
        if index < done:
            continue
        start = done = index
        while start and units[start - 1] == " ":
            start -= 1
        while done < len(units) and (done in hidden or units[done] == " "):
            done += 1
            if units[done - 1] in "\x02\ufffe":
                break
        edits |= dict.fromkeys(range(start, done), UNREAD)
        before, after = units[start - 1 : start], units[done : done + 1]
        if units[done - 1] in "\x02\ufffe":  # a hyphen stands for the line's end too
            edits[done - 1] = "\n"
        elif before not in "\n\x02\ufffe" and after not in "\r":
            edits[start] = " "
        if _cuts_a_number(sheet, index, index):
            edits[index - 1] = units[index - 1] + "…"
        if _cuts_a_number(sheet, done, done - 1):
            edits[done] = "…" + after
    return edits


def _cuts_a_number(sheet: Sheet, cut: int, hidden: int) -> bool:
    """Whether digits stand on both sides of `cut`, and nothing replaces the `hidden` one."""
    if not _WITHIN_A_NUMBER.match(sheet.units, cut) or sheet.owner(cut - 1) != sheet.owner(cut):
        return False
    box = calls.ink(sheet.handle, hidden)
    return not any(overlap(box, sheet.objects.boxes[patch]) for patch in sheet.withheld.patches)
