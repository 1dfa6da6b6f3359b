"""`describe_document`."""

import collections
from typing import NamedTuple

import attrs

from ...capabilities.pdf.granted import PDF, can_read_scans
from ...capabilities.pdf.protocols import PDF as Records
from ...sandbox.results import UnwrapError
from ..transcript import shortened
from .access import Access
from .answers import MAX_PAYLOAD_BYTES, Answer, json_answer
from .counting import count_parts
from .cursors import LIFETIME_SECONDS
from .listing import about_file
from .pages import ABOUT_HIDDEN_TEXT, has_hidden_text
from .paging import spares_other_pages
from .reading import MAX_PAGES
from .searching import MAX_RESULTS

_PAGES_SAMPLED = 100
_MOST_HEADINGS = 400
_LONGEST_TITLE = 160  # so that the outline fits, at six bytes for a character
_MOST_METADATA, LONGEST_METADATA = 12, 1000


class _Page(NamedTuple):
    kind: str
    has_text: bool = False
    has_hidden_text: bool = False


def describe_document(access: Access, filePath: str, password: str | None = None) -> Answer:
    """Describe a PDF without reading it all: its page count, metadata and outline, whether it
    is text or a scan, and how many links, comments and attachments it has. Call it first, to
    choose the pages to read."""
    with access.open_pdf(filePath, password) as pdf:
        count, outline = pdf.pageCount, pdf.outline
        metadata = list(pdf.metadata.items())[:_MOST_METADATA]
        answer = about_file(access.shown(filePath), access.stat(filePath)) | {
            "pageCount": count,
            "metadata": {key[:100]: shortened(text, LONGEST_METADATA) for key, text in metadata},
            "outline": [
                attrs.asdict(heading) | {"title": heading.title[:_LONGEST_TITLE]}
                for heading in _upper_levels(outline)
            ],
            "outlineTruncated": len(outline) > _MOST_HEADINGS,
        }
        kinds = _sample(access, pdf, count)
        counts = count_parts(access, pdf, kinds)
        reads_scans = can_read_scans(pdf)

    def pages(*wanted: str) -> list[int]:
        return [number for number, page in kinds.items() if page.kind in wanted]

    answer |= {
        "documentType": _document_type({page.kind for page in kinds.values()}),
        "needsOcr": bool(pages("scan", "unreadable")),
        "pagesNeedingOcr": pages("scan", "unreadable"),
        "pagesWithoutText": [number for number, page in kinds.items() if not page.has_text],
        "sampled": len(kinds) < count,
    }
    if pages("damaged"):
        answer["damagedPages"] = pages("damaged")
    answer |= counts
    notes = []
    if len(kinds) < count:
        notes.append(
            f"Only a sample of {len(kinds)} of the {count} pages was looked at for documentType, "
            "needsOcr and the lists of pages."
        )
    if "countedPages" in counts:
        notes.append(f"Links and comments were counted on only {counts['countedPages']} pages.")
    if hiding := [number for number, page in kinds.items() if page.has_hidden_text]:
        answer["pagesWithHiddenText"] = hiding
        notes.append(ABOUT_HIDDEN_TEXT)
    if notes:
        answer["note"] = " ".join(notes)
    answer["capabilities"] = {"markdown": True, "search": True, "ocr": reads_scans}
    answer["limits"] = {
        "maxPages": MAX_PAGES,
        "maxResults": MAX_RESULTS,
        "maxPayloadBytes": MAX_PAYLOAD_BYTES,
        "cursorSeconds": LIFETIME_SECONDS,
        "seconds": access.terms.limits.seconds,
    }
    return json_answer(answer)


def _upper_levels(outline: list[Records.Heading]) -> list[Records.Heading]:
    """A long outline loses its deepest levels before its last chapters."""
    room, deepest = _MOST_HEADINGS, None
    for level, count in sorted(collections.Counter(entry.level for entry in outline).items()):
        if (room := room - count) < 0 and deepest is not None:
            break
        deepest = level
    return [entry for entry in outline if entry.level <= (deepest or 0)][:_MOST_HEADINGS]


def _sample(access: Access, pdf: PDF, count: int) -> dict[int, _Page]:
    """The pages that were looked at."""
    size = min(count, _PAGES_SAMPLED)
    kinds = {}
    for page in (1 + n * (count - 1) // max(size - 1, 1) for n in range(size)):
        try:
            kinds[page] = _Page(*_kind_of_page(pdf, page), has_hidden_text(pdf, page))
        except UnwrapError as refusal:
            if kinds and access.budget.is_out_of_time:
                break
            if not spares_other_pages(access, refusal):
                raise
            kinds[page] = _Page("damaged")
        access.progress(len(kinds), size)
    return kinds


def _kind_of_page(pdf: PDF, page: int) -> tuple[str, bool]:
    has_text = bool(pdf.pageText(page).unwrap().strip())
    if pdf.needsOcr(page):
        return "scan" if pdf.pageContent(page).images else "unreadable", has_text
    if has_text:
        return "text", True
    return "drawing" if pdf.pageContent(page).paths else "blank", False


def _document_type(kinds: set[str]) -> str:
    if "text" in kinds:
        return "mixed" if kinds & {"scan", "unreadable"} else "text_based"
    if "scan" in kinds:
        return "scanned"
    return "image_based" if kinds & {"unreadable", "drawing"} else "text_based"
