"""Counts a PDF's links, comments and attachments, for `describe_document`."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterator
from typing import Any

from ....capabilities.pdf.granted import PDF, read_by_pdfium
from ....sandbox.results import UnwrapError
from ..access import Access
from .document import affects_one_page

_MOST_PAGES_FOR_LINKS = 500  # counting loads each page that has links, which is slow in a manual
_MOST_SECONDS = 10


def count_annotations(access: Access, pdf: PDF, sample: Collection[int]) -> dict[str, Any]:
    """Return the counts. A count is None if the reader or the time limit did not allow it."""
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
    """Yield each page with its numbers of links and comments, or -1 where those are unknown."""
    pages, count_on = _counting_plan(pdf, sample)
    end = time.monotonic() + min(_MOST_SECONDS, (access.context.deadline.at - time.monotonic()) / 2)
    for page in pages:
        try:
            yield page, count_on(page)
        except UnwrapError as refusal:
            if not affects_one_page(access, refusal):
                return
        if time.monotonic() > end:
            return


def _counting_plan(
    pdf: PDF, sample: Collection[int]
) -> tuple[Collection[int], Callable[[int], tuple[int, int]]]:
    """Return the pages to count on, and a function that counts a page's links and comments."""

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
