"""The questions that the host may ask about a text."""

import functools
import itertools

from ... import escaping
from .dates import iso_date
from .matching import Matcher

_matcher = functools.lru_cache(maxsize=1)(Matcher)


class Questions:
    """`terms` are a query's text, whether its case counts, and whether it is a whole line."""

    def find(
        self, terms: tuple[str, bool, bool], text: str, start: int, stop: int
    ) -> tuple[list[tuple[int, str]], bool]:
        """Return some of the matches, and if there are none, whether another case has one."""
        matcher = _matcher(*terms)
        matches = list(itertools.islice(matcher.find(text), start, stop))
        return matches, not matches and matcher.is_in_another_case(text)

    def as_markdown(self, text: str) -> str:
        return escaping.plain_page(text)

    def iso_date(self, text: str) -> str:
        return iso_date(text)
