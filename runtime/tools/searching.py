"""One call's search, through one document or several, until its answer is full."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any, Literal

import attrs

from ...capabilities.pdf.granted import PDF
from ...capabilities.pdf.search import Query
from ...sandbox.results import UnwrapError
from .access import Access
from .answers import ROOM_FOR_JSON, room_taken
from .pages import ABOUT_HIDDEN_TEXT, has_hidden_text, read_by_ocr
from .paging import spares_other_pages

MatchMode = Literal["contains", "exact"]

MAX_RESULTS = 200
TERMS = "query, matchMode or caseSensitive"
_SPARE_BYTES = 64 << 10  # for the other fields, and the last match
_UNREAD, _UNSURE, _HIDDEN = "pagesNeedingOcr", "pagesWithUnsureOcr", "pagesWithHiddenText"
_NOTES = {
    _UNSURE: f"OCR was unsure of the {_UNSURE}, so matches may be missing there.",
    _HIDDEN: f"{ABOUT_HIDDEN_TEXT} It was not searched.",
}


@attrs.define
class Coverage:
    """How far the search came in one document."""

    offset: int  # matches already given of the next page
    done: int = 0  # pages
    remarks: dict[str, list[int]] = attrs.Factory(dict)  # pages, by their field in the answer

    @property
    def has_gaps(self) -> bool:
        return _UNREAD in self.remarks or _UNSURE in self.remarks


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
        self._wanted = Query(query, case_sensitive, whole_line=mode == "exact")
        self._most = most
        self._ocr = ocr
        self._room = ROOM_FOR_JSON - _SPARE_BYTES
        self._has_more = False
        self._in_another_case = ""  # the first place where only the case differs
        self._remarks: set[str] = set()

    @property
    def is_over(self) -> bool:
        return self._has_more or self._room < 0 or self.timeout is not None

    def make_room_for(self, part: object) -> None:
        self._room -= room_taken(part) + 2

    def through(
        self,
        document: PDF,
        pages: Iterable[int],
        offset: int,
        progress: Callable[[int], object] = lambda _: None,
        path: str | None = None,  # for each match to name
    ) -> Coverage:
        coverage = Coverage(offset)
        try:
            for page in pages:
                text, remarks = self._read(document, page)
                for remark in remarks:
                    coverage.remarks.setdefault(remark, []).append(page)
                    self._remarks.add(remark)
                    self.make_room_for(page)
                self._collect(text, page, path, coverage)
                if not self._has_more:
                    coverage.done, coverage.offset = coverage.done + 1, 0
                    progress(coverage.done)
                if self.is_over:
                    break
        except UnwrapError as refusal:
            if not self._access.budget.is_out_of_time:
                raise
            self.timeout = refusal
        return coverage

    def notes(self) -> dict[str, str]:
        """The answer's `note`, if it needs one."""
        notes = [note for remark, note in _NOTES.items() if remark in self._remarks]
        if self._in_another_case and not self.matches:
            advice = f"caseSensitive=false finds a match, on {self._in_another_case}."
            notes.insert(0, f"Nothing matches in this upper and lower case, but {advice}")
        return {"note": " ".join(notes)} if notes else {}

    def _collect(self, text: str, page: int, path: str | None, coverage: Coverage) -> None:
        for line, context in itertools.islice(self._wanted.find(text), coverage.offset, None):
            if len(self.matches) == self._most or self._room < 0:
                self._has_more = True
                return
            match = {"page": page, "line": line, "context": context}
            self.matches.append({"filePath": path} | match if path else match)
            self.make_room_for(self.matches[-1])
            coverage.offset += 1
        if not (self.matches or self._in_another_case) and self._wanted.is_in_another_case(text):
            self._in_another_case = f"page {page} of {path}" if path else f"page {page}"

    def _read(self, document: PDF, page: int) -> tuple[str, list[str]]:
        """The page's text, and the lists of pages in which the answer is to name it."""
        text, remarks = "", []
        try:
            text = document.pageText(page).unwrap()
            remarks += [_HIDDEN] * has_hidden_text(document, page)
            if not document.needsOcr(page):
                return text, remarks
            if self._ocr:
                read, warning = read_by_ocr(self._access, document, page)
                # OCR can misread what the text layer has right, so use whichever has more matches.
                text = max(read, text, key=lambda each: sum(1 for _ in self._wanted.find(each)))
                return text, remarks + [_UNSURE] * bool(warning)
        except UnwrapError as refusal:
            if not spares_other_pages(self._access, refusal):
                raise
        return text, [*remarks, _UNREAD]
