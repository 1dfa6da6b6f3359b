"""A literal search of one text."""

import bisect
import contextlib
import itertools
import re
import unicodedata
from collections.abc import Iterator

from .....sandbox.results import UnwrapError
from ....core.refusals import refuse
from ...characters import cleaned
from .pattern import LONGEST_GAP, pattern_for

_LONGEST_QUERY = 1000
_AROUND = 100  # characters of context on each side
_PIECE, _LONGEST_CLUSTER = 64, 30  # characters that are normalized at once
_MOST_COMPOSED = 4  # characters that normalizing makes one of
_SPACES = re.compile(r"[^\S\n]+")


class Matcher:
    def __init__(self, text: str, case_sensitive: bool, whole_line: bool = False) -> None:
        is_huge = len(text) > LONGEST_GAP * _LONGEST_QUERY  # folding it would take long
        self._text = "" if is_huge else " ".join(_folded(cleaned(text), case_sensitive).split())
        if not 0 < len(self._text) <= _LONGEST_QUERY:
            refuse("invalid_argument", f"The query must have 1 to {_LONGEST_QUERY} characters.")
        self._case_sensitive = case_sensitive
        self._whole_line = whole_line
        self._pattern = pattern_for(self._text)
        self._in_any_case: Matcher | None = None
        if case_sensitive:
            with contextlib.suppress(UnwrapError):  # folding may take it past the limit
                self._in_any_case = Matcher(text, False, whole_line)

    def find(self, text: str) -> Iterator[tuple[int, str]]:
        """Yield the line and the context of each match."""
        if not self._whole_line:
            return _find(self._pattern, text, self._case_sensitive)
        lines = zip(text.split("\n"), _folded(text, self._case_sensitive).split("\n"), strict=True)
        return (
            (number, " ".join(line.split()))
            for number, (line, folded) in enumerate(lines, 1)
            if self._pattern.fullmatch(folded.strip())
        )

    def is_in_another_case(self, text: str) -> bool:
        """Return whether a text that has no match would have one if case were ignored."""
        return self._in_any_case is not None and any(self._in_any_case.find(text))


def _folded(text: str, case_sensitive: bool) -> str:
    text = _composed(text).replace("\u2010", "-").replace("\u2011", "-")
    if not case_sensitive:
        text = _composed(text.replace("İ", "i").casefold())
    return _SPACES.sub(" ", text)


def _composed(text: str) -> str:
    """Normalize to NFC in pieces, because Python sorts a run of accents in quadratic time."""
    if text.isascii() or unicodedata.is_normalized("NFC", text):  # which stops at any disorder
        return text
    pieces, start = [], 0
    while start < len(text):
        end = start + _PIECE
        end += len([*itertools.takewhile(_joins_on, text[end : end + _LONGEST_CLUSTER])])
        pieces.append(unicodedata.normalize("NFC", text[start:end]))
        start = end
    return "".join(pieces)


def _joins_on(character: str) -> bool:
    """Return whether it combines with what precedes it: an accent, or part of a Korean syllable."""
    return unicodedata.category(character)[0] == "M" or "\u1160" <= character <= "\u11ff"


class _Line:
    """Maps columns of a folded line back to the original. Ask for them from left to right."""

    def __init__(self, text: str, case_sensitive: bool) -> None:
        self.text = _SPACES.sub(" ", text)
        self._case_sensitive = case_sensitive
        self._place = self._column = 0

    def place_of(self, column: int) -> int:
        """Return the index in the line of a folded column. Folding joins accents, and doubles ß."""
        if column <= _AROUND or self.text.isascii():
            return column
        while True:  # a step at a time, so that each part of a long line is folded a few times only
            step = min(column - self._column, _PIECE)
            ahead = self.text[self._place : self._place + _MOST_COMPOSED * (step + 1)]
            length = len(ahead[:step])
            if not self._width(ahead[:length]) == step < self._width(ahead[: length + 1]):
                length = self._most_within(ahead, step)
            self._place += length
            self._column += self._width(ahead[:length])
            if step < _PIECE or not length:
                return self._place

    def _most_within(self, text: str, width: int) -> int:
        ends = range(1, len(text) + 1)
        return bisect.bisect_right(ends, width, key=lambda end: self._width(text[:end]))

    def _width(self, text: str) -> int:
        return len(_folded(text, self._case_sensitive))


def _find(pattern: re.Pattern[str], text: str, case_sensitive: bool) -> Iterator[tuple[int, str]]:
    folded = _folded(text, case_sensitive)
    lines: list[str] = []
    line: _Line | None = None
    counted = number = line_start = 0
    for found in pattern.finditer(folded):
        lines = lines or text.split("\n")
        if breaks := folded.count("\n", counted, found.start()):
            number, line = number + breaks, None
            line_start = folded.rfind("\n", counted, found.start()) + 1
        line = line or _Line(lines[number], case_sensitive)
        counted = found.start()
        place = line.place_of(found.start() - line_start)
        start, end = max(place - _AROUND, 0), place + len(found[0]) + _AROUND
        below = lines[number + 1 : number + 1 + found[0].count("\n")]
        whole = "\n".join([line.text[start:end], *(_SPACES.sub(" ", text) for text in below)])
        yield number + 1, " ".join(whole[: end - start].split())
