"""`read_pages`."""

import bisect
import itertools
from typing import Annotated, Any

from ...capabilities.pdf.escaping import plain_page
from ...capabilities.pdf.granted import PDF, read_ahead_only
from ...sandbox.results import UnwrapError
from .access import Access
from .answers import ROOM_FOR_JSON, Answer, encodable, json_answer, room_taken
from .definition import Between
from .paging import advanced, opened_at, spares_other_pages
from .selection import Pages, parse_pages

MAX_PAGES = 50
_SPARE_BYTES = 4096  # for the fields around the pages, and for a client that adds spaces


def read_pages(
    access: Access,
    filePath: str,
    pages: Pages | None = None,
    maxPages: Annotated[int, Between(1, MAX_PAGES)] = 10,
    cursor: str | None = None,
    ocr: bool = False,
    password: str | None = None,
) -> Answer:
    """Read a PDF as Markdown, page by page, with its headings, lists and tables. If the answer
    is truncated, call again with the same filePath and its nextCursor. A page with needsOcr is a
    scan, or has text that can't be extracted: read it with ocr=true.

    Args:
        pages: Page numbers from 1, in the order wanted, such as [4, 1] or "3-7". Default: all.
            Leave it out when you pass a cursor.
        maxPages: The most pages in one answer, from 1 to 50.
    """
    chosen = parse_pages(pages, "invalid_argument")
    place = opened_at(
        access, "read_pages", filePath, password, cursor=cursor, ocr=ocr, pages=chosen
    )
    with place as (pdf, start):
        answer: dict[str, Any] = {"filePath": access.shown(filePath), "pageCount": pdf.pageCount}
        room = ROOM_FOR_JSON - _SPARE_BYTES - room_taken(answer) - len(start.encode())
        entries: list[dict[str, Any]] = []
        reason, offset = "maxPages", 0
        read_ahead_only(pdf, numbers := list(itertools.islice(start.rest, maxPages)))
        for number in numbers:
            try:
                entry = _read(access, pdf, number, ocr, 0 if entries else start.offset)
            except UnwrapError:
                if not (entries and access.budget.is_out_of_time):
                    raise
                reason = "timeLimit"
                break
            if (size := room_taken(entry)) > room:
                reason = "maxPayloadBytes"
                if not entries:
                    entries.append(_cut(entry, room))
                    offset = start.offset + len(entry["markdown"])
                break
            room -= size
            entries.append(entry)
            access.progress(len(entries), min(maxPages, len(start.rest)))
    following = advanced(start, 0 if offset else len(entries), offset)
    answer["returnedPages"] = [entry["page"] for entry in entries]
    answer |= {"pages": entries, "truncated": bool(following.rest)}
    if following.rest:
        answer |= {"truncationReason": reason, "nextCursor": following.encode()}
    return json_answer(answer)


def _read(access: Access, pdf: PDF, number: int, ocr: bool, offset: int) -> dict[str, Any]:
    entry = {"page": number, "markdown": "", "needsOcr": False, "empty": False, "source": "text"}
    try:
        markdown = pdf.pageMarkdown(number).unwrap()
        entry["needsOcr"] = needs_ocr = pdf.needsOcr(number)
        entry["empty"] = not (needs_ocr or markdown.strip())
        if needs_ocr and ocr:
            markdown, entry["source"] = plain_page(pdf.pageOcr(number).unwrap()), "ocr"
        entry["markdown"] = encodable(markdown)[offset:]
    except UnwrapError as refusal:
        if not spares_other_pages(access, refusal):
            raise
        entry["error"] = encodable(refusal.error)
    return entry | {"markdownOffset": offset} if offset else entry


def _cut(entry: dict[str, Any], room: int) -> dict[str, Any]:
    markdown = entry["markdown"][:room]
    entry |= {"markdown": "", "truncatedMarkdown": True}
    room -= room_taken(entry)
    fits = bisect.bisect_right(range(len(markdown)), room, key=lambda n: room_taken(markdown[:n]))
    entry["markdown"] = markdown[: fits - 1]
    return entry
