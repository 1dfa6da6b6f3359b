"""Phrases: words of a line that stand close. A wide gap parts columns, or the cells of a table."""

import itertools
import re
from collections.abc import Iterable

from ...characters import FIRST_CJK, IS_CJK
from .model import Line, Word, is_level, level_groups, line_of, upright

BULLET = re.compile("[•◦▪▫■□●○◆◇❖➢➤►▶▸‣⁃∙·✓✔]")
MARKER = re.compile(
    rf"{BULLET.pattern}|[-–—o*]|\(?(\d{{1,3}}|[a-zA-Z]|[ivxIVX]{{1,5}})[.)]|\[\d{{1,3}}\]"
)
# These two spell out their start, because `re` scans for a fixed start far faster.
LEADER = re.compile(r"[.·…] ?(?:[.·…] ?){4,}")
BLANK = re.compile("_" * 10 + "+")  # typed to fill a line, or to be written on
_AFTER_A_COMMA = re.compile(r"[^\d\s], \d{1,4}(,|–|$)")
_REACH = 0.8  # ems
_PAGE_NUMBER = re.compile(r"\d{1,4}|[ivx]{1,5}")


def into_phrases(words: Iterable[Word]) -> list[Line]:
    """Group words in the order of drawing, which keeps even close, level columns apart."""
    runs: list[list[Word]] = []
    run: list[Word] = []
    last = None
    for word in words:
        # Most words share a baseline and are one space apart, which needs no call to tell.
        if (
            last
            and (last.top < word.y < last.bottom or is_level(last, word))
            and (gap := word.left - last.right) > -last.size
            and (gap < _REACH * last.size or gap < reach(last, word))
        ):
            run.append(word)
        else:
            runs.append(run := [word])
        last = word
    phrases: list[Line] = []
    for row in level_groups(itertools.starmap(line_of, runs)):
        groups = [row[0].words[:]]
        for before, phrase in itertools.pairwise(row):
            widest = 0.6 * reach(before.words[-1], phrase.words[0])
            if not -phrase.size < phrase.left - before.right < widest:
                groups.append([])
            groups[-1] += phrase.words
        phrases += itertools.starmap(line_of, groups)
    return phrases


def as_phrases(words: Iterable[Word]) -> list[Line]:
    """Group words that run any way, by the order of drawing alone."""
    runs: list[list[Word]] = []
    for word in words:
        last = runs[-1][-1] if runs else None
        if last and last.style.turn == word.style.turn and last.is_near(word, 0.7 * word.size):
            runs[-1].append(word)
        else:
            runs.append([word])
    return [Line(list(map(upright, run))) for run in runs]


def reach(before: Word, after: Word) -> float:
    """Return the widest gap between these two words that still counts as a space."""
    size = before.size if before.size > after.size else after.size
    return size * (1.1 if before.style.is_mono else _REACH)


def ends_in_page_number(line: Line) -> bool:
    """Return whether a page number ends the line, as in a running head or a table of contents."""
    if len(line.words) < 2 or not _PAGE_NUMBER.fullmatch(line.words[-1].text):
        return False
    before, number = line.words[-2:]
    is_led = before.text == "." and len(line.words) > 3 and line.words[-3].text.endswith(".")
    return is_led or number.left - before.right > 2.5 * line.size


def is_index_entry(line: Line) -> bool:
    """Return whether the line is a term, and page numbers after a row of dots or a comma."""
    if not line.words[-1].text[-1].isdigit():
        return False
    text = " ".join(word.text for word in line.words)
    return bool(LEADER.search(text) or _AFTER_A_COMMA.search(text))


def count_words(words: list[Word]) -> float:
    """Return how many words of prose there are. Numbers don't count, and two ideographs are one."""
    count = 0.0
    for word in words:
        first = word.text[0]
        if first >= FIRST_CJK and IS_CJK.match(first):
            count += len(word.text) / 2
        elif first.isalpha():
            count += 1.0
    return count
