"""The table of contents."""

import collections
import functools
from collections.abc import Iterator
from typing import Any

import pypdfium2.raw as raw

from ...characters import cleaned
from ..bindings.calls import address, string
from ..layout.headings import title_key

_MOST_FOR_HEADINGS = 600  # the upper levels; a page must not cost more in a longer document


class Outline:
    def __init__(self, pdf: Any) -> None:
        self._pdf = pdf

    def rows(self) -> list[tuple[str, int, int]]:
        """Return each entry's title, page and level, once even if the entries form a loop."""
        rows, seen = [], set[int]()
        waiting = [(raw.FPDFBookmark_GetFirstChild(self._pdf, None), 0)]
        while waiting:
            entry, level = waiting.pop()
            if entry and address(entry) not in seen:
                seen.add(address(entry))
                title = cleaned(string(raw.FPDFBookmark_GetTitle, entry))
                rows.append((title.strip(), self._page_of(entry), level))
                waiting.append((raw.FPDFBookmark_GetNextSibling(self._pdf, entry), level))
                waiting.append((raw.FPDFBookmark_GetFirstChild(self._pdf, entry), level + 1))
        return rows

    def level_of(self, page: int, title: str) -> int | None:
        """Return the level, from 1, of the entry with this title that leads to this page."""
        entries = self._by_title.get(title_key(title), ())
        return next((level for entry, level in entries if self._page_of(entry) == page), None)

    @functools.cached_property
    def _by_title(self) -> dict[str, list[tuple[Any, int]]]:
        found = collections.defaultdict(list)
        for entry, level in self._widest_first():
            found[title_key(string(raw.FPDFBookmark_GetTitle, entry))].append((entry, level))
        found.pop("", None)
        return found

    def _widest_first(self) -> Iterator[tuple[Any, int]]:
        parents, seen = collections.deque([(None, 1)]), set[int]()
        while parents:
            parent, level = parents.popleft()
            entry = raw.FPDFBookmark_GetFirstChild(self._pdf, parent)
            while entry and address(entry) not in seen and len(seen) < _MOST_FOR_HEADINGS:
                seen.add(address(entry))
                yield entry, level
                parents.append((entry, level + 1))
                entry = raw.FPDFBookmark_GetNextSibling(self._pdf, entry)

    def _page_of(self, entry: Any) -> int:
        action = raw.FPDFBookmark_GetAction(entry)
        if action and raw.FPDFAction_GetType(action) != raw.PDFACTION_GOTO:
            return 0  # it may have a page number, but of another file
        return page_number(self._pdf, raw.FPDFBookmark_GetDest(self._pdf, entry))


def page_number(pdf: Any, destination: Any) -> int:
    """Return a destination's page, or 0 if it is missing or is not in this document."""
    index = raw.FPDFDest_GetDestPageIndex(pdf, destination) if destination else -1
    return int(index) + 1 if 0 <= index < len(pdf) else 0
