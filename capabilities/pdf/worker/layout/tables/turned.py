"""Headings that are turned, by any angle. Each gets a stand-in: a level word at its foot."""

import collections
import itertools
import math
from collections.abc import Iterator

from ..model import Word


def phrases_of(words: list[Word]) -> list[list[Word]]:
    """Group turned words into their lines, each in reading order."""
    by_angle = collections.defaultdict(list)
    for word in words:
        by_angle[round(word.style.angle)].append(word)
    return [phrase for angle, some in by_angle.items() for phrase in _phrases(some, angle)]


def _phrases(words: list[Word], angle: float) -> Iterator[list[Word]]:
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))

    def across(word: Word) -> float:
        return word.x * sin + word.y * cos

    def along(word: Word) -> float:
        return word.x * cos - word.y * sin

    lines: list[list[Word]] = []
    for word in sorted(words, key=across):
        if not lines or across(word) - across(lines[-1][0]) > 0.5 * word.size:
            lines.append([])
        lines[-1].append(word)
    for line in lines:
        line.sort(key=along)
        phrase = line[:1]
        for before, word in itertools.pairwise(line):
            if along(word) - along(before) - (_length(before) + _length(word)) / 2 > word.size:
                yield phrase
                phrase = []
            phrase.append(word)
        yield phrase


def _length(word: Word) -> float:
    cos, sin = (abs(f(math.radians(word.style.angle))) for f in (math.cos, math.sin))
    return (word.width + word.height) / (cos + sin) - word.size


def stand_in(phrase: list[Word]) -> Word:
    """Return a word one em wide at a turned phrase's lower end, which points at its column."""
    foot = max(phrase, key=lambda word: word.bottom)
    style, size = foot.style, foot.size
    leans_right = style.angle % 180 < 90
    x = foot.x
    if style.turn is None:
        x = foot.left + size / 2 if leans_right else foot.right - size / 2
    box = (x - size / 2, foot.bottom - size, x + size / 2, foot.bottom)
    return Word(" ".join(word.text for word in phrase), box, style, foot.order)
