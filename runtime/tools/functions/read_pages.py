"""`read_pages`: adds whole pages to the answer until a limit on pages, size or time is reached.

A page that is too large for an answer of its own is cut, and the cursor holds the offset into it.
"""

import bisect
import itertools
from typing import Annotated, Any

from ....sandbox.results import UnwrapError
from ..access import Access
from ..answers import ROOM_FOR_JSON, Answer, encodable, json_answer, room_taken
from ..cursors import digest
from ..definition import Between
from ..formats.document import ABOUT_HIDDEN_TEXT, Paged, ReadOptions, affects_one_page
from ..selection import Pages, parse_pages
from ..start_page import advanced, opened_at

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
    comments: bool = False,
    margins: bool = True,
    forceOcr: bool = False,
) -> Answer:
    """Read a PDF, a workbook, a Word file, a presentation, or a text, Markdown or CSV file, page
    by page, as Markdown with its headings, lists and tables. A page is a slide, or a stretch of
    rows, paragraphs or lines. A cell such as 1.2 (=1.234) shows 1.2 and stores 1.234. If the answer
    is truncated, call again with the same arguments, but its nextCursor in place of pages. A page
    with needsOcr is a scan, or has text that can't be extracted: read it with ocr=true.

    Args:
        pages: Page numbers from 1, in the order wanted, such as [4, 1] or "3-7". Default: all.
            Leave it out when you pass a cursor.
        maxPages: The most pages in one answer, from 1 to 50.
        comments: Give a PDF page's comments too: notes, replies, and highlights with their text.
        margins: false leaves out running heads, running feet and page numbers.
        forceOcr: Read every page by OCR, even one that has text. For text that comes out garbled.
    """
    chosen = parse_pages(pages, "invalid_argument")
    ocr, how = ocr or forceOcr, (comments, margins, forceOcr)
    options = ReadOptions(ocr, *how)
    is_plain = options == ReadOptions(ocr)
    terms = "" if is_plain else digest(*how), "comments, margins or forceOcr value"
    place = opened_at(
        access, "read_pages", filePath, password, cursor=cursor, ocr=ocr, terms=terms, pages=chosen
    )
    with place as (document, start):
        answer: dict[str, Any] = {"filePath": access.shown(filePath)}
        answer["pageCount"] = document.page_count
        room = ROOM_FOR_JSON - _SPARE_BYTES - room_taken(answer) - len(start.encode())
        entries: list[dict[str, Any]] = []
        reason, offset = "maxPages", 0
        document.read_ahead_only(numbers := list(itertools.islice(start.rest, maxPages)))
        for number in numbers:
            try:
                entry = _read(access, document, number, options, 0 if entries else start.offset)
            except UnwrapError:
                if not (entries and access.context.deadline.has_passed):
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
    if any("hasHiddenText" in entry for entry in entries):
        answer["note"] = ABOUT_HIDDEN_TEXT
    return json_answer(answer)


def _read(
    access: Access, document: Paged, number: int, options: ReadOptions, offset: int
) -> dict[str, Any]:
    entry: dict[str, Any] = {"page": number, "markdown": "", "needsOcr": False, "empty": False}
    entry["source"] = "text"
    try:
        document.read(number, options._replace(comments=options.comments and not offset), entry)
    except UnwrapError as refusal:
        if not affects_one_page(access, refusal):
            raise
        entry["error"] = refusal.error
    entry = dict(encodable(entry))
    if offset:
        entry |= {"markdown": entry["markdown"][offset:], "markdownOffset": offset}
    return entry


def _cut(entry: dict[str, Any], room: int) -> dict[str, Any]:
    """Shorten the entry's Markdown in place, so that the entry fits `room`."""
    markdown = entry["markdown"][:room]
    entry |= {"markdown": "", "truncatedMarkdown": True}
    room -= room_taken(entry)
    fits = bisect.bisect_right(range(len(markdown)), room, key=lambda n: room_taken(markdown[:n]))
    entry["markdown"] = markdown[: fits - 1]
    return entry
