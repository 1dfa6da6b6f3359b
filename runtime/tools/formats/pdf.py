"""A PDF as a `Paged` document. Pages that need it are read by OCR, if the call asks for that."""

from collections.abc import Container, Mapping
from typing import Any

from ....capabilities.ocr.granted import UNSURE as OCR_IS_UNSURE
from ....capabilities.pdf import protocols
from ....capabilities.pdf.granted import PDF, can_read_scans, read_ahead_only, read_by_pdfium
from ....capabilities.pdf.page_ocr import refuse_without_engine
from ....capabilities.pdf.pdfium_document import FAILS_CHECKSUM
from ....capabilities.pdf.search import Query
from ....capabilities.pdf.texts import Texts
from ....sandbox.results import UnwrapError
from ...runs.transcript import shortened
from ..access import Access
from ..answers import encodable, room_taken
from .document import (
    DAMAGED,
    HIDDEN,
    UNREAD,
    UNSURE,
    Paged,
    PageText,
    ReadOptions,
    affects_one_page,
)
from .pdf_sample import has_hidden_text, is_damaged, sampled_facts

_ROOM_FOR_COMMENTS = 200_000  # bytes, for each page
_LONGEST_COMMENT = 10_000


class PagedPdf(Paged):
    def __init__(self, access: Access, pdf: PDF) -> None:
        self._access, self._pdf = access, pdf
        self.page_count = pdf.pageCount
        if own := read_by_pdfium(pdf):
            own.wants_text_too = True

    @property
    def outline(self) -> list[protocols.PDF.Heading]:
        return self._pdf.outline

    @property
    def metadata(self) -> Mapping[str, str]:
        return self._pdf.metadata

    @property
    def can_read_scans(self) -> bool:
        return can_read_scans(self._pdf)

    def require_ocr(self) -> None:
        if not self.can_read_scans:
            refuse_without_engine()

    def read_ahead_only(self, pages: Container[int]) -> None:
        read_ahead_only(self._pdf, pages)

    def read(self, page: int, options: ReadOptions, entry: dict[str, Any]) -> None:
        pdf = self._pdf
        markdown = "" if options.force_ocr else pdf.pageMarkdown(page, options.margins).unwrap()
        entry["needsOcr"] = needs_ocr = pdf.needsOcr(page)
        if has_hidden_text(pdf, page):
            entry["hasHiddenText"] = True
        warnings = [f"Page {page} {FAILS_CHECKSUM}"] if is_damaged(pdf, page) else []
        entry |= {"damaged": True} if warnings else {}
        if options.force_ocr or (needs_ocr and options.ocr):
            text, warning = _read_by_ocr(self._access, pdf, page)
            with Texts(self._access.terms.pool.isolation) as texts:
                markdown, entry["source"] = texts.as_markdown(text), "ocr"
            warnings += [warning] if warning else []
        entry |= {"warning": " ".join(warnings)} if warnings else {}
        entry["empty"] = not (needs_ocr or markdown.strip() or "warning" in entry)
        entry["markdown"] = markdown
        if options.comments:
            entry |= _comments(pdf, page)

    def text(self, page: int, wanted: Query, ocr: bool) -> PageText:
        text = ""
        remarks: tuple[str, ...] = ()
        try:
            text = self._pdf.pageText(page).unwrap()
            remarks += (HIDDEN,) * has_hidden_text(self._pdf, page)
            remarks += (DAMAGED,) * is_damaged(self._pdf, page)
            if not self._pdf.needsOcr(page):
                return PageText(text, remarks)
            if ocr:
                read, warning = _read_by_ocr(self._access, self._pdf, page)
                # OCR can misread what the text layer has right, so use whichever has more matches.
                text = max(read, text, key=lambda each: sum(1 for _ in wanted.find(each)))
                return PageText(text, remarks + (UNSURE,) * bool(warning))
        except UnwrapError as refusal:
            if not affects_one_page(self._access, refusal):
                raise
        return PageText(text, (*remarks, UNREAD))

    def facts(self) -> dict[str, Any]:
        return sampled_facts(self._access, self._pdf)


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


def _read_by_ocr(access: Access, pdf: PDF, page: int) -> tuple[str, str | None]:
    """Return the page's text, and the warning that OCR is unsure of it, if there is one."""
    warnings = access.context.output.warnings
    warnings.clear()
    text = pdf.pageOcr(page).unwrap()
    return text, next((warning for warning in warnings if warning.startswith(OCR_IS_UNSURE)), None)
