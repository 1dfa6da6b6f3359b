"""`Paged`, the interface through which the tools read, describe and search any kind of file."""

import abc
from collections.abc import Callable, Container, Mapping
from typing import Any, NamedTuple

from ....capabilities.pdf.protocols import PDF
from ....capabilities.pdf.search import Query
from ....sandbox.results import UnwrapError
from ..access import Access

ABOUT_HIDDEN_TEXT = "Hidden text is in the file but not shown on the page, and is left out."
# The fields of a search's answer that list pages with some problem. These are called remarks.
UNREAD, DAMAGED = "pagesNeedingOcr", "damagedPages"
UNSURE, HIDDEN = "pagesWithUnsureOcr", "pagesWithHiddenText"
UNDECODED, EMBEDDED = "pagesNotInUtf8", "pagesWithEmbeddedObjects"

_PAGE_ERRORS = ("invalid_pdf", "invalid_document", "resource_limit", "ocr_failed")


class ReadOptions(NamedTuple):
    ocr: bool = False
    comments: bool = False
    margins: bool = True
    force_ocr: bool = False


class PageText(NamedTuple):
    """A page as it is searched."""

    text: str
    remarks: tuple[str, ...] = ()  # the answer's fields that should list this page
    # Builds a match's fields from its line number in `text` and the words around it.
    match: Callable[[int, str], dict[str, Any]] = lambda line, context: {
        "line": line,
        "context": context,
    }


class Paged(abc.ABC):
    """Pages count from 1. An unchanged file must have the same pages in every process."""

    page_count: int

    @property
    @abc.abstractmethod
    def outline(self) -> list[PDF.Heading]: ...

    @property
    def metadata(self) -> Mapping[str, str]:
        return {}

    @property
    def can_read_scans(self) -> bool:
        return False

    def require_ocr(self) -> None:  # noqa: B027
        """Refuse if the document may have scans, and nothing can read them."""

    def read_ahead_only(self, pages: Container[int]) -> None:  # noqa: B027
        """Limit reading ahead to these pages, since no others will be read."""

    @abc.abstractmethod
    def read(self, page: int, options: ReadOptions, entry: dict[str, Any]) -> None:
        """Fill in a page of `read_pages`. If this refuses, the fields set so far are kept."""

    @abc.abstractmethod
    def text(self, page: int, wanted: Query, ocr: bool) -> PageText: ...

    @abc.abstractmethod
    def facts(self) -> dict[str, Any]:
        """Return the fields of `describe_document` that this kind of file adds or changes."""


def affects_one_page(access: Access, refusal: UnwrapError) -> bool:
    """Return whether the refusal concerns one page alone, so that the others can still be read."""
    return refusal.code in _PAGE_ERRORS and not access.context.deadline.has_passed
