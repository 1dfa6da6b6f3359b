"""A document with pages, which is all that reading, describing and searching know of a file."""

import abc
from collections.abc import Callable, Container, Mapping
from typing import Any, NamedTuple

from ....capabilities.pdf.protocols import PDF
from ....capabilities.pdf.search import Query
from ....sandbox.results import UnwrapError
from ..access import Access

ABOUT_HIDDEN_TEXT = "Hidden text is in the file but not shown on the page, and is left out."
# The lists of pages in a search's answer.
UNREAD, DAMAGED = "pagesNeedingOcr", "damagedPages"
UNSURE, HIDDEN = "pagesWithUnsureOcr", "pagesWithHiddenText"
UNDECODED, EMBEDDED = "pagesNotInUtf8", "pagesWithEmbeddedObjects"

_OF_ONE_PAGE = ("invalid_pdf", "invalid_document", "resource_limit", "ocr_failed")


class ReadOptions(NamedTuple):
    ocr: bool = False
    comments: bool = False
    margins: bool = True
    force_ocr: bool = False


class PageText(NamedTuple):
    """A page as it is searched."""

    text: str
    remarks: tuple[str, ...] = ()  # the lists of pages in which the answer is to name it
    # A match's fields, from its line in `text` and the words around it.
    match: Callable[[int, str], dict[str, Any]] = lambda line, context: {
        "line": line,
        "context": context,
    }


class Paged(abc.ABC):
    """Pages count from 1. Each holds the same part of an unchanged file, in any process."""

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
        """No other pages will be read."""

    @abc.abstractmethod
    def read(self, page: int, options: ReadOptions, entry: dict[str, Any]) -> None:
        """Fill in a page of `read_pages`. What is in `entry` by then is given if this refuses."""

    @abc.abstractmethod
    def text(self, page: int, wanted: Query, ocr: bool) -> PageText: ...

    @abc.abstractmethod
    def facts(self) -> dict[str, Any]:
        """The fields of `describe_document` that this kind of file adds or changes."""


def spares_other_pages(access: Access, refusal: UnwrapError) -> bool:
    """Whether the refusal concerns one page alone, so that the others can still be read."""
    return refusal.code in _OF_ONE_PAGE and not access.context.deadline.has_passed
