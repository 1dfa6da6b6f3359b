"""How many links, comments and attachments a document has, for `describe_document`."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterator
from typing import Any

from ....capabilities.pdf.granted import PDF, read_by_pdfium
from ....sandbox.results import UnwrapError
from ..access import Access
from .document import spares_other_pages

_MOST_PAGES_FOR_LINKS = 500  # a page must be loaded to count them, and a manual has some on each
_MOST_SECONDS = 10


def count_parts(access: Access, pdf: PDF, sample: Collection[int]) -> dict[str, Any]:
    """A count is None where the reader or the time limit did not allow it."""
    answer: dict[str, Any] = dict.fromkeys(("linkCount", "commentCount", "attachmentCount"))
    with contextlib.suppress(UnwrapError):
        count = pdf.pageCount
        counted = dict(_annotations(access, pdf, sample))
        for place, name in enumerate(("linkCount", "commentCount")):
            numbers = [each[place] for each in counted.values()]
            answer[name] = sum(numbers) if numbers and min(numbers) >= 0 else None
        if commented := [page for page, (_, comments) in counted.items() if comments > 0]:
            answer["pagesWithComments"] = commented[:1000]
        if 0 < len(counted) < count:
            answer["countedPages"] = len(counted)
    with contextlib.suppress(UnwrapError):
        own = read_by_pdfium(pdf)
        answer["attachmentCount"] = own.count_attachments() if own else len(pdf.attachments)
    return answer


def _annotations(
    access: Access, pdf: PDF, sample: Collection[int]
) -> Iterator[tuple[int, tuple[int, int]]]:
    """The links and comments of each page that was counted. -1: the reader does not tell."""
    pages, count_on = _way_to_count(pdf, sample)
    end = time.monotonic() + min(_MOST_SECONDS, (access.context.deadline.at - time.monotonic()) / 2)
    for page in pages:
        try:
            yield page, count_on(page)
        except UnwrapError as refusal:
            if not spares_other_pages(access, refusal):
                return
        if time.monotonic() > end:
            return


def _way_to_count(
    pdf: PDF, sample: Collection[int]
) -> tuple[Collection[int], Callable[[int], tuple[int, int]]]:
    def by_reading(page: int) -> tuple[int, int]:
        links, comments = pdf.pageLinks(page), pdf.pageComments(page)
        return links.map(len).unwrapOr(-1), comments.map(len).unwrapOr(-1)

    every = range(1, pdf.pageCount + 1)
    if not (own := read_by_pdfium(pdf)):
        return sample, by_reading
    may_have_links, may_have_comments = own.may_have_annotations()
    if not (may_have_links or may_have_comments):
        return every, lambda _: (0, 0)
    is_whole = may_have_comments or len(every) <= _MOST_PAGES_FOR_LINKS
    return every if is_whole else sample, own.count_annotations
