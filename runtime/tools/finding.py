"""`find_in_document`."""

import itertools
from typing import Annotated, Any, Literal

import attrs

from ...capabilities.pdf.granted import PDF
from ...capabilities.pdf.search import Query
from ...sandbox.results import UnwrapError
from .access import Access
from .answers import ROOM_FOR_JSON, Answer, json_answer, room_taken
from .cursors import digest
from .definition import Between
from .paging import advanced, opened_at, spares_other_pages

MAX_RESULTS = 200
_SPARE_BYTES = 64 << 10  # for the other fields, and the last match


def find_in_document(
    access: Access,
    filePath: str,
    query: str,
    matchMode: Literal["contains", "exact"] = "contains",
    caseSensitive: bool = True,
    maxResults: Annotated[int, Between(1, MAX_RESULTS)] = 50,
    ocr: bool = False,
    cursor: str | None = None,
    password: str | None = None,
) -> Answer:
    """Find a phrase in a PDF, and give the page, the line and the words around each match. Use it
    before read_pages on a long document. No match proves nothing unless coverageComplete is true:
    scanned pages are searched only with ocr=true. If the answer is truncated, call again with the
    same arguments and its nextCursor.

    Args:
        query: Literal text, not a pattern. It is found across line breaks too.
        matchMode: "contains", or "exact" to match a whole line.
        caseSensitive: Whether upper and lower case differ.
        maxResults: The most matches in one answer, from 1 to 200.
    """
    terms = digest(query, matchMode, caseSensitive)
    place = opened_at(
        access, "find_in_document", filePath, password, cursor=cursor, ocr=ocr, query=terms
    )
    with place as (pdf, start):
        wanted = Query(query, caseSensitive, whole_line=matchMode == "exact")
        answer: dict[str, Any] = {"filePath": access.shown(filePath), "pageCount": pdf.pageCount}
        matches: list[dict[str, Any]] = []
        unread: list[int] = []
        room = ROOM_FOR_JSON - _SPARE_BYTES
        done, offset, is_full = 0, start.offset, False
        try:
            for page in start.rest:
                text, is_whole = _text(access, pdf, page, wanted, ocr)
                if not is_whole:
                    unread.append(page)
                    room -= room_taken(page) + 2
                for line, context in itertools.islice(wanted.find(text), offset, None):
                    if is_full := len(matches) == maxResults or room < 0:
                        break
                    matches.append({"page": page, "line": line, "context": context})
                    room, offset = room - room_taken(matches[-1]), offset + 1
                if is_full:
                    break
                done, offset = done + 1, 0
                access.progress(done, len(start.rest))
                if room < 0:
                    break
        except UnwrapError:
            if not ((done or matches) and access.budget.is_out_of_time):
                raise
    has_gaps = start.has_gaps or bool(unread)
    following = attrs.evolve(advanced(start, done, offset), has_gaps=has_gaps)
    answer |= {
        "matches": matches,
        "searchedPages": done + bool(offset),
        "pagesNeedingOcr": unread,
        "coverageComplete": not (has_gaps or following.rest),
        "truncated": bool(following.rest),
    }
    if following.rest:
        answer["nextCursor"] = following.encode()
    return json_answer(answer)


def _text(access: Access, pdf: PDF, page: int, wanted: Query, ocr: bool) -> tuple[str, bool]:
    """The page's text, and whether it is complete: not so for an unread scan or a damaged page."""
    text = ""
    try:
        text = pdf.pageText(page).unwrap()
        if not pdf.needsOcr(page):
            return text, True
        if not ocr:
            return text, False
        # OCR can misread what the text layer has right, so use whichever has more matches.
        texts = pdf.pageOcr(page).unwrap(), text
        return max(texts, key=lambda each: sum(1 for _ in wanted.find(each))), True
    except UnwrapError as refusal:
        if not spares_other_pages(access, refusal):
            raise
        return text, False
