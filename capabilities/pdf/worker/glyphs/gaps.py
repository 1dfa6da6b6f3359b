"""The spaces and line breaks around characters that are left out, or that leave their baseline."""

import re

from ..bindings import calls
from ..bindings.rectangles import overlap
from ..page.sheet import UNREAD, Sheet

TOUCHING = 0.14  # ems
_WITHIN_A_NUMBER = re.compile(r"(?<=\d)[.,]?\d|(?<=\d[.,])\d")


def neighbour(units: str, index: int, step: int) -> int:
    """Return the index of the next character that is no space, or -1."""
    index += step
    while 0 <= index < len(units) and units[index] in " \r\n":
        index += step
    return index if index < len(units) else -1


def close_up(sheet: Sheet, before: int, after: int, size: float, least: str = "") -> dict[int, str]:
    """Replace all that is between two characters of one line with one space or none."""
    handle, between = sheet.handle, range(before + 1, after)
    one, other = calls.loose_box(handle, before), calls.loose_box(handle, after)
    rise = calls.origin(handle, after)[1] - calls.origin(handle, before)[1]
    if not between or abs(rise) > 0.9 * size or other[0] < one[0] - size:
        return {}
    spaces = [index for index in between if sheet.units[index] == " "]
    is_typed = not all(calls.char_is_generated(handle, index) for index in spaces)
    if least or is_typed or other[0] - one[2] > TOUCHING * size:
        return dict.fromkeys(between, UNREAD) | {between[0]: " "}
    return dict.fromkeys(between, "")


def close_gaps(sheet: Sheet, hidden: set[int]) -> dict[int, str]:
    """Return what to write for characters that are left out, and for the spaces around them."""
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
    """Return whether digits stand on both sides of `cut`, and nothing replaces the `hidden` one."""
    if not _WITHIN_A_NUMBER.match(sheet.units, cut) or sheet.owner(cut - 1) != sheet.owner(cut):
        return False
    box = calls.ink(sheet.handle, hidden)
    return not any(overlap(box, sheet.objects.boxes[patch]) for patch in sheet.withheld.patches)
