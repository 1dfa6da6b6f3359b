"""`pdf_info` and `pdf_extract_text`, which take only PDFs and answer in plain text.

They have no cursors. If the text is cut, a notice in brackets names the pages to ask for next.
"""

import bisect
import posixpath
from typing import Annotated

from ....capabilities.pdf.argument_checks import check_page
from ....capabilities.pdf.granted import read_ahead_only
from ....capabilities.pdf.texts import Texts
from ....sandbox.results import UnwrapError
from ...runs.transcript import shortened
from ..access import Access
from ..answers import Answer, size_of, text_answer
from ..definition import Between
from ..formats.document import ABOUT_HIDDEN_TEXT, affects_one_page
from ..formats.opening import open_only_pdf
from ..formats.pdf_sample import has_hidden_text, is_damaged
from ..selection import Pages, Selection, parse_pages
from .describe_document import LONGEST_METADATA

_WORDS = ("Title", "Author", "Subject", "Keywords", "Creator", "Producer")
_DATES = {"Created": "CreationDate", "Modified": "ModDate"}
_BETWEEN_PAGES = "\n\n"
_MOST_BYTES_OVER_MCP = 850_000  # with the notices, that is under a result's 1 MB
_USE_READ_PAGES = "read_pages gives so long a page in pieces."
_NO_TEXT = (
    "No text content found. This may be a scanned document. "
    "Use pdf_render_page to get a picture of a page."
)


def pdf_info(access: Access, path: str, password: str | None = None) -> Answer:
    """Give a PDF's number of pages, file size, title, author and dates."""
    shown = access.shown(path)
    with open_only_pdf(access, path, password) as pdf:
        metadata = pdf.metadata
        facts = {"File": posixpath.basename(shown), "Path": shown, "Pages": str(pdf.pageCount)}
    facts["File size"] = f"{access.stat(path).sizeBytes} bytes"
    words = {name: metadata.get(name, "") for name in _WORDS}
    with Texts(access.terms.pool.isolation) as texts:
        words |= {k: texts.iso_date(metadata[key]) for k, key in _DATES.items() if key in metadata}
    facts |= {k: shortened(v.strip(), LONGEST_METADATA) for k, v in words.items() if v.strip()}
    lines = (f"{name}: {' '.join(value.splitlines())}" for name, value in facts.items())
    return text_answer("\n".join(lines), dict(facts))


def pdf_extract_text(
    access: Access,
    path: str,
    pages: Pages | None = None,
    max_chars: Annotated[int, Between(0)] = 50000,
    password: str | None = None,
) -> Answer:
    """Extract the plain text of a PDF, or of some of its pages. If the text is cut, a notice at
    the end says on which page to go on.

    Args:
        pages: Pages from 1, such as "3", "1-5" or "1,3,5-7". Default: all.
        max_chars: The most characters of text to give.
    """
    asked = parse_pages(pages, "invalid_page_range")
    texts: dict[int, str] = {}
    scans: list[int] = []
    hiding: list[int] = []
    corrupt: list[int] = []
    damaged: dict[int, UnwrapError] = {}
    notes, is_unfinished = [], False
    with open_only_pdf(access, path, password) as pdf:
        count, room, bytes_left = pdf.pageCount, max_chars, _MOST_BYTES_OVER_MCP
        chosen = Selection.whole(count) if asked is None else in_range(asked, count)
        read_ahead_only(pdf, chosen)
        for done, page in enumerate(chosen):
            try:
                text = pdf.pageText(page).unwrap().strip("\n")
                scans += [page] * pdf.needsOcr(page)
                hiding += [page] * has_hidden_text(pdf, page)
                corrupt += [page] * is_damaged(pdf, page)
            except UnwrapError as refusal:
                if done and access.context.deadline.has_passed:
                    notes.append(f"[Stopped at the time limit. {_go_on(chosen, done)}]")
                    is_unfinished = True
                    break
                if not affects_one_page(access, refusal):
                    raise
                text, damaged[page] = "", refusal
            if text.strip():
                if access.over_mcp and size_of(text[: max(room, 0)]) > max(bytes_left, 2):
                    texts[page] = _head(text, bytes_left)
                    advice = _go_on(chosen, done) if len(texts) > 1 else _USE_READ_PAGES
                    given = max_chars - room + len(texts[page])
                    notes.append(f"[Truncated at {given} characters. An answer is full. {advice}]")
                    break
                if len(text) > room:
                    advice = _go_on(chosen, done)
                    if not texts:
                        advice += f" That page alone needs max_chars={len(text)}."
                    notes.append(f"[Truncated at {max_chars} characters. {advice}]")
                    texts[page] = text[: max(room, 0)]
                    break
                texts[page] = text
                room -= len(text) + len(_BETWEEN_PAGES)
                bytes_left -= size_of(text + _BETWEEN_PAGES)
            access.progress(done + 1, len(chosen))
    if damaged and len(damaged) == len(chosen):
        raise next(iter(damaged.values()))
    remarks = [
        (scans if texts or is_unfinished else [], "need OCR, so text is missing: {}."),
        ([*damaged], "could not be read: {}."),
        (corrupt, "fail a checksum, so text may be wrong or missing: {}."),
        (hiding, f"have hidden text: {{}}. {ABOUT_HIDDEN_TEXT}"),
    ]
    notes[:0] = [f"[These pages {say.format(Selection.of(some))}]" for some, say in remarks if some]
    name = posixpath.basename(access.shown(path))
    spec = f" (pages: {asked.spelling})" if asked else ""
    header = f"Extracted text from {name}{spec} [{count} total pages]:"
    if not (texts or is_unfinished):
        header = _NO_TEXT
    body = _BETWEEN_PAGES.join(filter(None, texts.values()))
    data = {"pageCount": count, "pages": [{"page": n, "text": text} for n, text in texts.items()]}
    data["notes"] = notes
    return text_answer("\n\n".join(filter(None, [header, body, *notes])), data)


def in_range(pages: Selection, count: int) -> Selection:
    if (outside := pages.first_outside(count)) is not None:
        check_page(outside, count)
    return pages.without_repeats()


def _head(text: str, most_bytes: int) -> str:
    return text[: bisect.bisect(range(1, len(text)), most_bytes, key=lambda n: size_of(text[:n]))]


def _go_on(chosen: Selection, done: int) -> str:
    rest = chosen.after(done)
    return f'Go on at page {rest.ranges[0][0]}, with pages="{rest}".'
