"""Tells from a sample of its pages whether a PDF is text or a scan, for `describe_document`."""

from typing import Any, NamedTuple

from ....capabilities.pdf.granted import PDF, read_by_pdfium
from ....sandbox.results import UnwrapError
from ..access import Access
from .document import ABOUT_HIDDEN_TEXT, affects_one_page
from .pdf_annotations import count_annotations

_PAGES_SAMPLED = 100


class _Page(NamedTuple):
    kind: str
    has_text: bool = False
    has_hidden_text: bool = False


def sampled_facts(access: Access, pdf: PDF) -> dict[str, Any]:
    count = pdf.pageCount
    kinds = _sample(access, pdf, count)
    counts = count_annotations(access, pdf, kinds)

    def pages(*wanted: str) -> list[int]:
        return [number for number, page in kinds.items() if page.kind in wanted]

    answer: dict[str, Any] = {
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
    return answer | {"note": " ".join(notes)} if notes else answer


def has_hidden_text(pdf: PDF, page: int) -> bool:
    """Return whether a page has hidden text. No text is revealed, so `on_call` is not asked."""
    return bool((read_by_pdfium(pdf) or pdf).pageHiddenText(page).unwrapOr("").strip())


def is_damaged(pdf: PDF, page: int) -> bool:
    """Return whether a page fails a checksum, which only the built-in reader can tell."""
    own = read_by_pdfium(pdf)
    return own is not None and own.is_damaged(page)


def _sample(access: Access, pdf: PDF, count: int) -> dict[int, _Page]:
    """Classify evenly spaced pages, as many as time allows, and return them by page number."""
    size = min(count, _PAGES_SAMPLED)
    kinds = {}
    for page in (1 + n * (count - 1) // max(size - 1, 1) for n in range(size)):
        try:
            kinds[page] = _Page(*_kind_of_page(pdf, page), has_hidden_text(pdf, page))
        except UnwrapError as refusal:
            if kinds and access.context.deadline.has_passed:
                break
            if not affects_one_page(access, refusal):
                raise
            kinds[page] = _Page("damaged")
        access.progress(len(kinds), size)
    return kinds


def _kind_of_page(pdf: PDF, page: int) -> tuple[str, bool]:
    has_text = bool(pdf.pageText(page).unwrap().strip())
    if is_damaged(pdf, page):
        return "damaged", has_text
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
