"""Line numbers in a margin, as pleadings, transcripts, bills and manuscripts have them.

They rise evenly, in a strip that other text keeps out of. So may the first column of a table
or the numbers of a list, but there no sentence runs on from one number to the next.
"""

import bisect
import itertools
import statistics
from collections.abc import Iterator

from ...characters import IS_CJK
from .model import Box, Line, Word, around, into_lines, is_level, usual_size
from .phrases import count_words, into_phrases

_STEPS = (1, 2, 3, 4, 5, 10)
_YEARS = range(1700, 2100)
_ALIGNED = 2.5  # points
_LEAST_GAP = 0.2  # ems between a number and its line
_HEAD = 0.12  # of the page's height: a running head or foot may cross the strip
_TINY = 0.75  # of the size of the text
_FULL_PAGE = 20  # lines of a pleading or a transcript
_MOST_NUMBERS = 600  # more are a table's
_ENDINGS = tuple(".:;!?。")


def find_line_numbers(words: list[Word], page: Box) -> list[Word]:
    numbers = [w for w in words if w.text.isdecimal() and len(w.text) < 6 and w.style.turn == 0]
    found: list[Word] = []
    for column in _columns(numbers) if len(numbers) <= _MOST_NUMBERS else ():
        run, step = _rising(column)
        if run and all(int(word.text) in _YEARS for word in run):
            continue
        if len(run) >= (3 if step < 5 else 2) and run[0] not in found:
            found += run if _numbers_lines(run, step, words, page) else []
    return found or (_lone_number(numbers, words) if numbers else [])


def _columns(numbers: list[Word]) -> Iterator[list[Word]]:
    """Yield each column of numbers of one size, flush at either side or centred."""
    column: list[Word] = []
    for word in sorted(numbers, key=lambda word: (word.size, word.x)):
        if column and (word.size != column[-1].size or word.x - column[-1].x > word.size / 2):
            yield from [column] * (len(column) > 1)
            column = []
        column.append(word)
    yield from [column] * (len(column) > 1)


def _rising(column: list[Word]) -> tuple[list[Word], int]:
    """Return the numbers that rise evenly down the page, and their step. A few may be astray."""
    column = sorted(column, key=lambda word: word.y)
    rises = [int(b.text) - int(a.text) for a, b in itertools.pairwise(column)]
    step = statistics.mode(rises)
    if step not in _STEPS or rises.count(step) < 0.7 * (len(rises) - 1):
        return [], 0
    turns = [False, *(0 < rise <= 3 * step for rise in rises), False]
    return [word for n, word in enumerate(column) if turns[n] or turns[n + 1]], step


def _numbers_lines(run: list[Word], step: int, words: list[Word], page: Box) -> bool:
    strip, own = around(run), set(run)
    reach = _LEAST_GAP * run[0].size
    others = [word for word in words if word.style.turn == 0 and word not in own]
    crossing = [word for word in others if word.shared_width(strip) > -reach]
    head = _HEAD * page.height
    if len(run) >= _FULL_PAGE / 2 and others and run[0].size < _TINY * usual_size(others):
        crossing = []  # in a narrow gutter, the numbers of one column run into the other
    # What stands just above the numbers may be the header of a table's column.
    start = strip.top - 3 * run[0].size * (strip.top > page.top + head or len(run) < _FULL_PAGE)
    if any(strip.top < word.y < strip.bottom for word in crossing):
        return False
    is_headed = any(start < word.y < strip.bottom for word in crossing)
    is_in_margin = not any(page.top + head < word.y < page.bottom - head for word in crossing)
    is_doubtful = is_headed or (not is_in_margin and len(run) < _FULL_PAGE / 2)
    beside = [word for word in others if strip.top < word.y < strip.bottom]
    left = [word for word in beside if word.x < strip.x]
    right = [word for word in beside if word.x > strip.x]
    return any(
        _are_numbered(side, run, step) and (not is_doubtful or _is_one_paragraph(side))
        for side in (right, left)
        if side
    )


def _is_one_paragraph(side: list[Word]) -> bool:
    """Return whether nearly every line runs on into the next, which no rows or items do."""
    lines = into_lines(side)
    widest = max(line.width for line in lines)
    wraps = sum(_runs_on(a, b, widest) for a, b in itertools.pairwise(lines))
    return wraps >= max(0.6 * len(lines), 3)


def _lone_number(numbers: list[Word], words: list[Word]) -> list[Word]:
    """Return the only line number of a short text that numbers every fifth line, if it has one."""
    number = min(numbers, key=lambda word: word.left)
    if int(number.text) % 5 or int(number.text) in _YEARS:
        return []
    others = [word for word in words if word is not number]
    if any(word.left < number.right + number.size / 2 for word in others):
        return []
    near = [word for word in others if abs(word.y - number.y) < 6 * word.size]
    is_beside = any(is_level(number, word) for word in near)
    is_below = any(word.bottom < number.y for word in near)
    return [number] if is_beside and is_below and _is_one_paragraph(near) else []


def _are_numbered(side: list[Word], run: list[Word], step: int) -> bool:
    """Return whether the words beside the numbers are lines of text, not rows or list items."""
    lines = into_lines(side)
    long = [line for line in lines if count_words(line.words) >= 4]
    if len(long) < 0.2 * len(lines) or sum(map(_is_a_row, lines)) > len(lines) / 2:
        return False
    heights = [line.y for line in lines]
    places = [bisect.bisect(heights, number.bottom) for number in run]
    counts = [b - a for a, b in itertools.pairwise(places)]
    if step > 1:
        return step - 1 <= statistics.median_low(counts) <= 2 * step and counts[0] > 1
    if sum(count > 1 for count in counts) > 0.3 * len(counts):
        # An item of several lines has one number. A ruler down the page ignores the lines.
        return len(run) >= _FULL_PAGE and _is_even(run)
    blank = sum(not any(is_level(number, line) for line in lines) for number in run)
    if len(run) >= _FULL_PAGE and _is_even(run) and blank >= 2:
        return True
    widest = max(line.width for line in long)
    wraps = sum(_runs_on(a, b, widest) for a, b in itertools.pairwise(lines))
    return wraps >= max(0.15 * len(lines), 1)


def _is_even(run: list[Word]) -> bool:
    pitches = [b.y - a.y for a, b in itertools.pairwise(run)]
    return max(pitches) - min(pitches) < _ALIGNED


def _is_a_row(line: Line) -> bool:
    """Return whether wide gaps part the line into cells. Two columns of prose are no cells."""
    if line.widest_gap < 1.5 * line.size:
        return False
    phrases = [p for p in into_phrases(line.words) if not p.words[0].text.endswith((".", ":"))]
    short = [phrase for phrase in phrases if count_words(phrase.words) < 3]
    return len(phrases) > 1 and bool(short) and (len(phrases) < 3 or len(short) > 1)


def _runs_on(line: Line, following: Line, widest: float) -> bool:
    last, first = line.words[-1].text, following.words[0].text
    if line.width < 0.75 * widest or count_words(line.words) < 5 or last.endswith(_ENDINGS):
        return False
    if first[0].islower() or IS_CJK.match(first) or (first[0].isdigit() and last.islower()):
        return True
    # Where case says nothing, a sentence that ends within the next line began before it.
    is_caseless = not any(letter.islower() for word in line.words for letter in word.text)
    return is_caseless and any(word.text.endswith(_ENDINGS) for word in following.words)
