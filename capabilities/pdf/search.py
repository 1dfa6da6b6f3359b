"""A literal search, over the pages' text as any reader gives it."""

import bisect
import re
import unicodedata
from collections.abc import Iterator
from typing import Protocol

from ...sandbox.results import Result
from ..budget import current_budget
from ..refusals import refuse
from .layout.characters import IS_CJK, cleaned
from .protocols import PDF

_LONGEST_QUERY = 1000
_MOST_MATCHES = 100_000
_AROUND = 100  # characters of context on each side
_WINDOW = 10_000  # of text that is searched between two looks at the clock
_LONGEST_GAP = 16  # of white space, where the query has a space
_LINE_END_HYPHEN = r"(?:[-\xad] ?\n ?)?"
_SPACES = re.compile(r"[^\S\n]+")


class Searchable(Protocol):
    @property
    def pageCount(self) -> int: ...

    def pageText(self, page: int) -> Result[str]: ...

    def needsOcr(self, page: int) -> bool: ...


class Query:
    def __init__(self, text: str, case_sensitive: bool, *, whole_line: bool = False) -> None:
        self._text = " ".join(_folded(cleaned(text), case_sensitive).split())
        if not 0 < len(self._text) <= _LONGEST_QUERY:
            refuse("invalid_argument", f"The query must have 1 to {_LONGEST_QUERY} characters.")
        self._case_sensitive = case_sensitive
        self._pattern = None if whole_line else _pattern(self._text)

    def find(self, text: str) -> Iterator[tuple[int, str]]:
        """The line and the context of each match."""
        if self._pattern:
            return _find(self._pattern, _LONGEST_GAP * len(self._text), text, self._case_sensitive)
        lines = zip(text.split("\n"), _folded(text, self._case_sensitive).split("\n"), strict=True)
        return (
            (number, " ".join(line.split()))
            for number, (line, folded) in enumerate(lines, 1)
            if folded.strip() == self._text
        )


def search(pdf: Searchable, query: str, case_sensitive: bool, limit: int) -> PDF.Found:
    wanted = Query(query, case_sensitive)
    if limit < 1:
        refuse("invalid_argument", "limit must be 1 or more.")
    matches: list[PDF.Match] = []
    unread = []
    for page in range(1, pdf.pageCount + 1):
        current_budget().check_time()
        text = pdf.pageText(page)
        if text.isErr or pdf.needsOcr(page):
            unread.append(page)
        for line, context in wanted.find(text.unwrapOr("")):
            if len(matches) == min(limit, _MOST_MATCHES):
                return PDF.Found(matches, True, unread)
            matches.append(PDF.Match(page, line, context))
    current_budget().check_time()  # or a page that was cut short would pass for one that needs OCR
    return PDF.Found(matches, False, unread)


def _folded(text: str, case_sensitive: bool) -> str:
    text = unicodedata.normalize("NFC", text).replace("\u2010", "-").replace("\u2011", "-")
    if not case_sensitive:
        text = unicodedata.normalize("NFC", text.replace("İ", "i").casefold())
    return _SPACES.sub(" ", text)


def _unfolded_column(line: str, column: int, case_sensitive: bool) -> int:
    """Folding makes one character of an accent and its letter, and two of ß."""
    ends = range(len(line))
    return bisect.bisect_left(ends, column, key=lambda n: len(_folded(line[:n], case_sensitive)))


def _pattern(query: str) -> re.Pattern[str]:
    parts = []
    for letter, following in zip(query, query[1:] + " ", strict=True):
        parts.append(rf"\s{{1,{_LONGEST_GAP}}}" if letter == " " else re.escape(letter))
        if letter != " " != following and not (letter + following).isdigit():  # 1990-/1995
            may_break = letter in "-–—/" or IS_CJK.match(letter) or IS_CJK.match(following)
            parts.append(r"(?: ?\n ?)?" if may_break else _LINE_END_HYPHEN)
    return re.compile("".join(parts) + r"(?![\u0300-\u036f])")


def _find(
    pattern: re.Pattern[str], longest: int, text: str, case_sensitive: bool
) -> Iterator[tuple[int, str]]:
    folded = _folded(text, case_sensitive)
    lines: list[str] = []
    at = counted = line = 0
    while at < len(folded):
        current_budget().check_time()
        found = pattern.search(folded, at, at + _WINDOW + longest + 1)
        if not found or found.start() >= at + _WINDOW:
            at += _WINDOW
            continue
        lines = lines or text.split("\n")
        line += folded.count("\n", counted, found.start())
        counted, at = found.span()
        column = found.start() - folded.rfind("\n", 0, found.start()) - 1
        whole = _SPACES.sub(" ", "\n".join(lines[line : line + found[0].count("\n") + 1]))
        if column > _AROUND and not whole.isascii():
            column = _unfolded_column(whole, column, case_sensitive)
        start = max(column - _AROUND, 0)
        yield line + 1, " ".join(whole[start : column + len(found[0]) + _AROUND].split())
