"""A formula within a line has parts above and beneath it, which would seem lines of their own."""

import re

from .model import Line, Word, merged

_HANGING = "√∑∏∫"  # TeX's glyphs of these hang from their baseline
_IS_WORDY = re.compile(r"[^\W\d_]{4}").search
_MOST_STRAYS = 8  # words


def lower_hanging_signs(words: list[Word]) -> None:
    """Move each sign that hangs down into a line to the height of the word before it."""
    for at in [at for at, word in enumerate(words) if word.text[0] in _HANGING and at]:
        sign, before = words[at], words[at - 1]
        is_next = -sign.size < sign.left - before.right < 1.5 * sign.size
        if is_next and 0.4 * sign.size < before.y - sign.y < 1.3 * sign.size:
            sign.top, sign.bottom, sign.y = before.top, before.bottom, before.y


def with_strays_taken_in(lines: list[Line]) -> list[Line]:
    """Put raised and lowered symbols back into the line of prose that has room for them."""
    whole: list[Line] = []
    for line in lines:
        if whole and _fits(line, whole[-1]):
            whole[-1] = merged(whole[-1], line)
        elif whole and _fits(whole[-1], line):
            whole[-1] = merged(line, whole[-1])
        else:
            whole.append(line)
    return whole


def _fits(stray: Line, line: Line) -> bool:
    if line.bottom < stray.top or stray.bottom < line.top or len(stray.words) > _MOST_STRAYS:
        return False
    wordy = [word for word in line.words if _IS_WORDY(word.text)]
    if len(wordy) < 2 or any(_IS_WORDY(word.text) for word in stray.words):
        return False
    is_within = line.left - line.size < stray.left and stray.right < line.right + 4 * line.size
    return is_within and all(a.shared_width(b) < a.width / 3 for a in stray.words for b in wordy)
