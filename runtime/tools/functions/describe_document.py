"""`describe_document`: the fields that all documents have, plus the `facts` of the format."""

import collections

import attrs

from ....capabilities.pdf.protocols import PDF as Records
from ...runs.transcript import shortened
from ..access import Access
from ..answers import MAX_PAYLOAD_BYTES, Answer, json_answer
from ..cursors import LIFETIME_SECONDS
from ..formats.opening import open_paged
from ..search import MAX_RESULTS
from .list_documents import about_file
from .read_pages import MAX_PAGES

_MOST_HEADINGS = 400
_LONGEST_TITLE = 160  # the outline then fits even if JSON takes six bytes for each character
_MOST_METADATA, LONGEST_METADATA = 12, 1000


def describe_document(access: Access, filePath: str, password: str | None = None) -> Answer:
    """Describe any document that read_pages takes, without reading it all: its page count,
    metadata and outline. Of a PDF, also whether it is text or a scan, and how many links, comments
    and attachments it has; of a workbook, each sheet's size, pages and top row. Call it first, to
    choose the pages to read."""
    with open_paged(access, filePath, password) as document:
        outline = document.outline
        metadata = list(document.metadata.items())[:_MOST_METADATA]
        answer = about_file(access.shown(filePath), access.stat(filePath)) | {
            "pageCount": document.page_count,
            "metadata": {key[:100]: shortened(text, LONGEST_METADATA) for key, text in metadata},
            "outline": [
                attrs.asdict(heading) | {"title": heading.title[:_LONGEST_TITLE]}
                for heading in _upper_levels(outline)
            ],
            "outlineTruncated": len(outline) > _MOST_HEADINGS,
            "documentType": "text_based",
            "needsOcr": False,
            "pagesNeedingOcr": [],
            "pagesWithoutText": [],
            "sampled": False,
            **document.facts(),
        }
        reads_scans = document.can_read_scans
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
    """Shorten a long outline by dropping its deepest levels, and only then its last entries."""
    room, deepest = _MOST_HEADINGS, None
    for level, count in sorted(collections.Counter(entry.level for entry in outline).items()):
        if (room := room - count) < 0 and deepest is not None:
            break
        deepest = level
    return [entry for entry in outline if entry.level <= (deepest or 0)][:_MOST_HEADINGS]
