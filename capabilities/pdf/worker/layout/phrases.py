"""Phrases: words of a line that stand close. A wide gap parts columns, or the cells of a table."""

import re
from collections.abc import Iterable

from ...characters import IS_CJK
from .model import Line, Word, is_level, level_groups, upright

BULLET = re.compile("[•◦▪▫■□●○◆◇❖➢➤►▶▸‣⁃∙·✓✔]")
MARKER = re.compile(
    rf"{BULLET.pattern}|[-–—o*]|\(?(\d{{1,3}}|[a-zA-Z]|[ivxIVX]{{1,5}})[.)]|\[\d{{1,3}}\]"
)
LEADER = re.compile(r"(?:[.·…] ?){5,}")
BLANK = re.compile("_{10,}")  # typed to fill a line, or to be written on
_AFTER_A_COMMA = re.compile(r"[^\d\s], \d{1,4}(,|–|$)")
_PAGE_NUMBER = re.compile(r"\d{1,4}|[ivx]{1,5}")


def into_phrases(words: Iterable[Word]) -> list[Line]:
    """Group words in the order of drawing, which keeps even close, level columns apart."""
    runs: list[list[Word]] = []
    for word in words:
        last = runs[-1][-1] if runs else None
        if (
            last
            and is_level(last, word)
            and -last.size < word.left - last.right < reach(last, word)
        ):
            runs[-1].append(word)
        else:
            runs.append([word])
    merged: list[list[Word]] = []
    for row in level_groups(map(Line, runs)):
        for before, phrase in zip([None, *row], row, strict=False):
            gap = phrase.left - before.right if before else 0
            if before and -phrase.size < gap < 0.6 * reach(before.words[-1], phrase.words[0]):
                merged[-1] += phrase.words
            else:
                merged.append(phrase.words[:])
    return [Line(run) for run in merged]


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
    """The widest gap between these two words that still counts as a space."""
    size = before.size if before.size > after.size else after.size
    return size * (1.1 if before.style.is_mono else 0.8)


def ends_in_page_number(line: Line) -> bool:
    """Whether a page number ends the line, as in a running head or a table of contents."""
    if len(line.words) < 2 or not _PAGE_NUMBER.fullmatch(line.words[-1].text):
        return False
    before, number = line.words[-2:]
    is_led = before.text == "." and len(line.words) > 3 and line.words[-3].text.endswith(".")
    return is_led or number.left - before.right > 2.5 * line.size


def is_index_entry(line: Line) -> bool:
    """Whether the line is a term, and page numbers after a row of dots or a comma."""
    if not line.words[-1].text[-1].isdigit():
        return False
    text = " ".join(word.text for word in line.words)
    return bool(LEADER.search(text) or _AFTER_A_COMMA.search(text))


def count_words(words: list[Word]) -> float:
    """How many words of prose there are. Numbers don't count, and two ideographs are one."""
    count = 0.0
    for word in words:
        first = word.text[0]
        count += len(word.text) / 2 if first > "\u2e7f" and IS_CJK.match(first) else first.isalpha()
    return count
