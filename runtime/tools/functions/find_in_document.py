"""`find_in_document`: a `Search` through one file. Its cursor holds a page and a match on it."""

from typing import Annotated, Any

import attrs

from ..access import Access
from ..answers import Answer, json_answer
from ..cursors import digest
from ..definition import Between
from ..search import MAX_RESULTS, TERMS, MatchMode, Search
from ..start_page import advanced, opened_at


def find_in_document(
    access: Access,
    filePath: str,
    query: str,
    matchMode: MatchMode = "contains",
    caseSensitive: bool = True,
    maxResults: Annotated[int, Between(1, MAX_RESULTS)] = 50,
    ocr: bool = False,
    cursor: str | None = None,
    password: str | None = None,
) -> Answer:
    """Find a phrase in any document that read_pages takes, and give the page, the line and the
    words around each match, and its cell or paragraph. Use it before read_pages on a long document.
    No match proves nothing unless coverageComplete is true: scanned pages are searched only with
    ocr=true. If the answer is truncated, call again with the same arguments and its nextCursor."""
    terms = digest(query, matchMode, caseSensitive)
    place = opened_at(
        access, "find_in_document", filePath, password, cursor=cursor, ocr=ocr, terms=(terms, TERMS)
    )
    with place as (document, start):
        search = Search(access, query, matchMode, caseSensitive, maxResults, ocr)
        answer: dict[str, Any] = {"filePath": access.shown(filePath)}
        answer["pageCount"] = document.page_count
        coverage = search.through(
            document, start.rest, start.offset, lambda done: access.progress(done, len(start.rest))
        )
    if search.timeout and not (coverage.done or search.matches):
        raise search.timeout
    has_gaps = start.has_gaps or coverage.has_gaps
    following = attrs.evolve(advanced(start, coverage.done, coverage.offset), has_gaps=has_gaps)
    answer |= {
        "matches": search.matches,
        "searchedPages": coverage.done + bool(coverage.offset),
        "pagesNeedingOcr": [],
        **coverage.remarks,
        "coverageComplete": not (has_gaps or following.rest),
        "truncated": bool(following.rest),
    }
    if following.rest:
        answer["nextCursor"] = following.encode()
    return json_answer(answer | search.notes())
