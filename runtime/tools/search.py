"""The search of one tool call, through one document or several.

A `Search` collects matches until the answer is full or time runs out. For each document it returns
a `Coverage`, which says where to resume and which pages could not be searched in full.
"""

import itertools
from collections.abc import Callable, Iterable
from typing import Any, Literal

import attrs

from ...capabilities.pdf.search import Query
from ...sandbox.results import UnwrapError
from .access import Access
from .answers import ROOM_FOR_JSON, room_taken
from .formats.document import (
    ABOUT_HIDDEN_TEXT,
    DAMAGED,
    EMBEDDED,
    HIDDEN,
    UNDECODED,
    UNREAD,
    UNSURE,
    Paged,
    PageText,
)

MatchMode = Literal["contains", "exact"]

MAX_RESULTS = 200
TERMS = "query, matchMode or caseSensitive"
_SPARE_BYTES = 64 << 10  # for the other fields, and the last match
_NOTES = {
    UNSURE: f"OCR was unsure of the {UNSURE}, so matches may be missing there.",
    HIDDEN: f"{ABOUT_HIDDEN_TEXT} It was not searched.",
    UNDECODED: f"Only the ASCII characters of the {UNDECODED} were searched.",
    EMBEDDED: f"The objects on the {EMBEDDED}, such as workbooks, were not searched.",
}


@attrs.define
class Coverage:
    """How far the search came in one document."""

    offset: int  # how many of the next page's matches were already given
    done: int = 0  # how many pages are finished
    remarks: dict[str, list[int]] = attrs.Factory(dict)  # page numbers, by the answer's field

    @property
    def has_gaps(self) -> bool:
        return not self.remarks.keys().isdisjoint((UNREAD, UNSURE, DAMAGED, UNDECODED, EMBEDDED))


class Search:
    def __init__(
        self,
        access: Access,
        query: str,
        mode: MatchMode,
        case_sensitive: bool,
        most: int,
        ocr: bool,
    ) -> None:
        self.matches: list[dict[str, Any]] = []
        self.timeout: UnwrapError | None = None
        self._access = access
        self._wanted = Query(
            query, case_sensitive, whole_line=mode == "exact", isolation=access.terms.pool.isolation
        )
        self._most = most
        self._ocr = ocr
        self._room = ROOM_FOR_JSON - _SPARE_BYTES
        self._has_more = False
        self._in_another_case = ""  # the first place where only the case differs
        self._remarks: set[str] = set()

    @property
    def is_over(self) -> bool:
        return self._has_more or self._room < 0 or self.timeout is not None

    def reserve(self, part: object) -> None:
        """Count a part of the answer against the answer's size limit."""
        self._room -= room_taken(part) + 2

    def through(
        self,
        document: Paged,
        pages: Iterable[int],
        offset: int,
        progress: Callable[[int], object] = lambda _: None,
        path: str | None = None,  # if given, each match names this file
    ) -> Coverage:
        coverage = Coverage(offset)
        try:
            for page in pages:
                text = document.text(page, self._wanted, self._ocr)
                for remark in text.remarks:
                    coverage.remarks.setdefault(remark, []).append(page)
                    self._remarks.add(remark)
                    self.reserve(page)
                self._collect(text, page, path, coverage)
                if not self._has_more:
                    coverage.done, coverage.offset = coverage.done + 1, 0
                    progress(coverage.done)
                if self.is_over:
                    break
        except UnwrapError as refusal:
            if not self._access.context.deadline.has_passed:
                raise
            self.timeout = refusal
        return coverage

    def notes(self) -> dict[str, str]:
        """Return the answer's `note` field, if there is anything to note."""
        notes = [note for remark, note in _NOTES.items() if remark in self._remarks]
        if self._in_another_case and not self.matches:
            advice = f"caseSensitive=false finds a match, on {self._in_another_case}."
            notes.insert(0, f"Nothing matches in this upper and lower case, but {advice}")
        return {"note": " ".join(notes)} if notes else {}

    def _collect(self, read: PageText, page: int, path: str | None, coverage: Coverage) -> None:
        text = read.text
        for line, context in itertools.islice(self._wanted.find(text), coverage.offset, None):
            if len(self.matches) == self._most or self._room < 0:
                self._has_more = True
                return
            match = {"page": page} | read.match(line, context)
            self.matches.append({"filePath": path} | match if path else match)
            self.reserve(self.matches[-1])
            coverage.offset += 1
        if not (self.matches or self._in_another_case) and self._wanted.is_in_another_case(text):
            self._in_another_case = f"page {page} of {path}" if path else f"page {page}"
