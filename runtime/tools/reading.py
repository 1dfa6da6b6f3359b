"""`read_pages`."""

import bisect
import itertools
from typing import Annotated, Any, NamedTuple

from ...capabilities.pdf.escaping import plain_page
from ...capabilities.pdf.granted import PDF, read_ahead_only
from ...sandbox.results import UnwrapError
from ..transcript import shortened
from .access import Access
from .answers import ROOM_FOR_JSON, Answer, encodable, json_answer, room_taken
from .cursors import digest
from .definition import Between
from .pages import ABOUT_HIDDEN_TEXT, has_hidden_text, read_by_ocr
from .paging import advanced, opened_at, spares_other_pages
from .selection import Pages, parse_pages

MAX_PAGES = 50
_SPARE_BYTES = 4096  # for the fields around the pages, and for a client that adds spaces
_ROOM_FOR_COMMENTS = 200_000  # of one page
_LONGEST_COMMENT = 10_000


class _Options(NamedTuple):
    comments: bool = False
    margins: bool = True
    force_ocr: bool = False

    def terms(self) -> tuple[str, str]:
        return "" if self == _Options() else digest(*self), "comments, margins or forceOcr value"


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
    """Read a PDF as Markdown, page by page, with its headings, lists and tables. If the answer
    is truncated, call again with the same arguments, but its nextCursor in place of pages. A page
    with needsOcr is a scan, or has text that can't be extracted: read it with ocr=true.

    Args:
        pages: Page numbers from 1, in the order wanted, such as [4, 1] or "3-7". Default: all.
            Leave it out when you pass a cursor.
        maxPages: The most pages in one answer, from 1 to 50.
        comments: Give each page's comments too: notes, replies, and highlights with their text.
        margins: false leaves out running heads, running feet and page numbers.
        forceOcr: Read every page by OCR, even one that has text. For text that comes out garbled.
    """
    chosen = parse_pages(pages, "invalid_argument")
    options, ocr = _Options(comments, margins, forceOcr), ocr or forceOcr
    terms = options.terms()
    place = opened_at(
        access, "read_pages", filePath, password, cursor=cursor, ocr=ocr, terms=terms, pages=chosen
    )
    with place as (pdf, start):
        answer: dict[str, Any] = {"filePath": access.shown(filePath), "pageCount": pdf.pageCount}
        room = ROOM_FOR_JSON - _SPARE_BYTES - room_taken(answer) - len(start.encode())
        entries: list[dict[str, Any]] = []
        reason, offset = "maxPages", 0
        read_ahead_only(pdf, numbers := list(itertools.islice(start.rest, maxPages)))
        for number in numbers:
            try:
                entry = _read(access, pdf, number, ocr, options, 0 if entries else start.offset)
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
    if any("hasHiddenText" in entry for entry in entries):
        answer["note"] = ABOUT_HIDDEN_TEXT
    return json_answer(answer)


def _read(
    access: Access, pdf: PDF, number: int, ocr: bool, options: _Options, offset: int
) -> dict[str, Any]:
    entry = {"page": number, "markdown": "", "needsOcr": False, "empty": False, "source": "text"}
    try:
        markdown = "" if options.force_ocr else pdf.pageMarkdown(number, options.margins).unwrap()
        entry["needsOcr"] = needs_ocr = pdf.needsOcr(number)
        if has_hidden_text(pdf, number):
            entry["hasHiddenText"] = True
        if options.force_ocr or (needs_ocr and ocr):
            text, warning = read_by_ocr(access, pdf, number)
            markdown, entry["source"] = plain_page(text), "ocr"
            entry |= {"warning": encodable(warning)} if warning else {}
        entry["empty"] = not (needs_ocr or markdown.strip() or "warning" in entry)
        entry["markdown"] = encodable(markdown)[offset:]
        if options.comments and not offset:
            entry |= _comments(pdf, number)
    except UnwrapError as refusal:
        if not spares_other_pages(access, refusal):
            raise
        entry["error"] = encodable(refusal.error)
    return entry | {"markdownOffset": offset} if offset else entry


def _comments(pdf: PDF, number: int) -> dict[str, Any]:
    comments: list[dict[str, Any]] = []
    room = _ROOM_FOR_COMMENTS
    for comment in pdf.pageComments(number).unwrap():
        texts = {name: getattr(comment, name) for name in ("kind", "text", "author", "quoted")}
        entry = encodable({name: shortened(text, _LONGEST_COMMENT) for name, text in texts.items()})
        if (room := room - room_taken(entry) - 1) < 0:
            return {"comments": comments, "commentsTruncated": True}
        comments.append(entry)
    return {"comments": comments}


def _cut(entry: dict[str, Any], room: int) -> dict[str, Any]:
    markdown = entry["markdown"][:room]
    entry |= {"markdown": "", "truncatedMarkdown": True}
    room -= room_taken(entry)
    fits = bisect.bisect_right(range(len(markdown)), room, key=lambda n: room_taken(markdown[:n]))
    entry["markdown"] = markdown[: fits - 1]
    return entry
