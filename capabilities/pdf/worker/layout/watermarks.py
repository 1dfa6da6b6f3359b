"""A watermark: words that are large, pale or slanted, and lie across the page's text."""

from collections.abc import Callable, Sequence

from .model import Box, Line, Word, around, into_lines, level_groups, usual_size
from .phrases import as_phrases

_LARGER, _LARGE, _HUGE = 1.3, 1.8, 3.0  # times the size of the text
_MOST_WORDS = 400  # that are looked at
_LEAST_COVERED = 3  # words, under a mark that is as dark as the text


def find_watermark(words: list[Word], is_pale: Callable[[Word], bool]) -> list[Word]:
    body = usual_size(words)
    larger = _LARGER * body
    odd = [word for word in words if word.size > larger or word.style.turn is None]
    if len(odd) == len(words):
        return []
    alike: dict[tuple[float, int, int], list[Word]] = {}
    for word in odd[:_MOST_WORDS]:
        alike.setdefault((word.size, word.style.font, round(word.style.angle)), []).append(word)
    found = []
    for (size, _, _), group in alike.items():
        pale = list(filter(is_pale, group))
        if group[0].style.turn is None:
            found += group if size >= _LARGE * body else pale
        elif pale or size >= _LARGE * body:
            text = [word for word in words if word.size * _LARGER < size]
            for line in _lines(pale or group):
                if _lies_across(line, text, is_pale=bool(pale), is_huge=size >= _HUGE * body):
                    found += pale or line
                    break
    return found


def as_lines(watermark: Sequence[Word]) -> list[Line]:
    """Return a watermark's lines. A line that is repeated over the page is returned once."""
    lines = into_lines(word for word in watermark if word.style.turn == 0)
    lines += as_phrases(word for word in watermark if word.style.turn != 0)
    return list({line.text(): line for line in lines}.values())


def _lines(words: list[Word]) -> list[list[Word]]:
    return level_groups(words) if words[0].style.turn == 0 else [words]


def _lies_across(line: list[Word], text: list[Word], *, is_pale: bool, is_huge: bool) -> bool:
    if sum(letter.isalpha() for word in line for letter in word.text) < 3 or not text:
        return False  # an initial, a bracket or a chapter's number
    box = around(line)
    # The box is as tall as the font, and a title's may reach the line beneath it.
    inset = 0.2 * box.height * (line[0].style.turn == 0)
    inks = [Box(word.left, word.top + inset, word.right, word.bottom - inset) for word in line]
    covered = sum(any(ink.holds(word) for ink in inks) for word in filter(box.holds, text))
    if not is_pale:
        return covered >= _LEAST_COVERED
    is_amid = sum(word.y < box.top for word in text) > len(text) / 5
    return covered > 0 or (is_huge and is_amid)
