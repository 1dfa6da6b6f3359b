"""A literal search, over the pages' text as any reader gives it. A worker does the matching."""

import contextlib
from collections.abc import Iterator
from typing import Protocol

from ...sandbox.results import Result
from ..core.context import current_run
from ..core.refusals import refuse
from ..core.shapes import Count
from .protocols import PDF
from .texts import Texts

_MOST_MATCHES = 100_000
_LONGEST_SENT = 100_000  # characters of a query; the worker refuses far fewer
_FIRST_BATCH, _LARGEST_BATCH = 256, 16_384  # matches in one answer


class Searchable(Protocol):
    @property
    def pageCount(self) -> int: ...

    def pageText(self, page: int) -> Result[str]: ...

    def needsOcr(self, page: int) -> bool: ...


class Query:
    """A search query, which holds a worker until it is closed or its run ends."""

    def __init__(
        self,
        text: str,
        case_sensitive: bool,
        *,
        whole_line: bool = False,
        isolation: str = "kernel",
    ) -> None:
        self._terms = text[:_LONGEST_SENT], case_sensitive, whole_line
        self._texts = Texts(isolation)
        current_run().at_end(self.close)
        self._ask_for("", 0, 0)  # a bad query is refused before any page is read

    def find(self, text: str) -> Iterator[tuple[int, str]]:
        """Yield the line and the context of each match."""
        start, count, lines = 0, _FIRST_BATCH, text.count("\n") + 1
        while text and text is not self._unmatched:
            batch = self._ask_for(text, start, start + count)
            if not all(1 <= line <= lines for line, _ in batch):
                refuse("internal_error", "The search gave a senseless answer.")
            yield from batch
            if len(batch) < count:
                return
            start, count = start + count, min(4 * count, _LARGEST_BATCH)

    def is_in_another_case(self, text: str) -> bool:
        """Return whether a text that has no match would have one if case were ignored."""
        if text is not self._unmatched:
            self._ask_for(text, 0, 1)
        return self._has_another_case

    def close(self) -> None:
        self._texts.close()

    def _ask_for(self, text: str, start: int, stop: int) -> list[tuple[int, str]]:
        shape = tuple[list[tuple[Count, str]], bool]
        matches, has_another_case = self._texts.ask(shape, "find", self._terms, text, start, stop)
        # Most pages have no match, and asking about them twice would double a search's time.
        self._unmatched = None if matches or start else text
        self._has_another_case = bool(has_another_case)
        return list(matches)


def search(
    pdf: Searchable, query: str, case_sensitive: bool, limit: int, isolation: str
) -> PDF.Found:
    if limit < 1:
        refuse("invalid_argument", "limit must be 1 or more.")
    with contextlib.closing(Query(query, case_sensitive, isolation=isolation)) as wanted:
        return _through_the_pages(pdf, wanted, query, limit)


def _through_the_pages(pdf: Searchable, wanted: Query, query: str, limit: int) -> PDF.Found:
    matches: list[PDF.Match] = []
    unread = []
    in_another_case = None
    for page in range(1, pdf.pageCount + 1):
        current_run().deadline.check()
        text = pdf.pageText(page)
        if text.isErr or pdf.needsOcr(page):
            unread.append(page)
        for line, context in wanted.find(text.unwrapOr("")):
            if len(matches) == min(limit, _MOST_MATCHES):
                return PDF.Found(matches, True, unread)
            matches.append(PDF.Match(page, line, context))
        if not (matches or in_another_case) and wanted.is_in_another_case(text.unwrapOr("")):
            in_another_case = page
    current_run().deadline.check()  # or a page that was cut short would pass for one that needs OCR
    if in_another_case and not matches:
        current_run().output.warn(
            f"search found no {query[:100]!r} in this upper and lower case, but "
            f"caseSensitive=False finds it on page {in_another_case}."
        )
    return PDF.Found(matches, False, unread)
