"""A presentation as a `Paged` document. Each slide is a page."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from ....capabilities.core.documents_extra import INSTALL_ADVICE
from ....capabilities.core.refusals import refuse
from ....capabilities.pdf.protocols import PDF
from ....capabilities.pdf.search import Query
from ....capabilities.slides.confined_slides import PARSER, ConfinedSlides
from ....sandbox.results import UnwrapError
from ..access import Access
from .document import DAMAGED, EMBEDDED, HIDDEN, Paged, PageText, ReadOptions, affects_one_page


@contextlib.contextmanager
def paged_slides(access: Access, path: str) -> Iterator[Paged]:
    if not PARSER.is_installed:
        refuse("unsupported", f"A presentation can't be read. {INSTALL_ADVICE}")
    with access.parsed("readBytes", PARSER, path) as connection:
        yield _PagedSlides(access, ConfinedSlides(connection))


class _PagedSlides(Paged):
    def __init__(self, access: Access, slides: ConfinedSlides) -> None:
        self._access, self._slides = access, slides
        self.page_count = slides.count

    @property
    def outline(self) -> list[PDF.Heading]:
        return [PDF.Heading(title, number, 0) for number, title in self._slides.titles()]

    @property
    def metadata(self) -> Mapping[str, str]:
        return self._slides.properties()

    def read(self, page: int, options: ReadOptions, entry: dict[str, Any]) -> None:
        slide = self._slides.slide(page)
        entry |= {"markdown": slide.markdown, "empty": not slide.markdown}
        entry |= {"slideIsHidden": True} if slide.is_hidden else {}
        entry |= {"hasHiddenText": True} if slide.has_hidden_text else {}

    def text(self, page: int, wanted: Query, ocr: bool) -> PageText:
        try:
            slide = self._slides.slide(page)
        except UnwrapError as refusal:
            if not affects_one_page(self._access, refusal):
                raise
            return PageText("", (DAMAGED,))
        remarks = (HIDDEN,) * slide.has_hidden_text + (EMBEDDED,) * slide.has_unread_objects
        return PageText(slide.text, remarks)

    def facts(self) -> dict[str, Any]:
        return {"format": "presentation"}
