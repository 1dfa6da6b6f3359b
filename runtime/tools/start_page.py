"""Opens a document at the page where a call starts, which a cursor or a selection names.

A cursor is valid only for the same file, unchanged, and for the same arguments as before.
"""

import contextlib
from collections.abc import Iterator

import attrs

from ...capabilities.core.refusals import refuse
from . import cursors
from .access import Access
from .answers import fail
from .cursors import Cursor
from .formats.document import Paged
from .formats.opening import open_paged
from .selection import Selection


@contextlib.contextmanager
def opened_at(
    access: Access,
    tool: str,
    path: str,
    password: str | None,
    *,
    cursor: str | None,
    ocr: bool,
    terms: tuple[str, str],
    pages: Selection | None = None,
) -> Iterator[tuple[Paged, Cursor]]:
    """Yield the document and the place to start: the cursor's, or else the first of `pages`.

    `terms` has a digest of the other arguments that must not change between calls, and their
    names for the error message.
    """
    query, names = terms
    file, stamp = access.identify(path)
    start = cursors.decode(cursor, tool) if cursor else None
    if start:
        _check_fit(start, file, stamp)
        if pages is not None:
            message = "cursor and pages can't be given together."
            fail("invalid_argument", message, "Leave out pages: the cursor holds the selection.")
        check_arguments(start, ocr, query, names)
    with open_paged(access, path, password) as document:
        if start:
            _check_fit(start, *access.identify(path))  # it may have changed while it was opened
            if start.rest.first_outside(document.page_count) is not None:
                refuse("invalid_cursor", "The cursor does not fit this document.")
        else:
            rest = existing(pages, document.page_count)
            start = Cursor(tool=tool, file=file, stamp=stamp, query=query, ocr=ocr, rest=rest)
        if ocr:
            document.require_ocr()
        yield document, start


def check_arguments(cursor: Cursor, ocr: bool, query: str, names: str) -> None:
    if (cursor.ocr, cursor.query) != (ocr, query):
        changed = names if cursor.query != query else "ocr value"
        advice = "Give the same arguments as before, or call again without a cursor."
        fail("invalid_argument", f"The cursor was made with another {changed}.", advice)


def existing(pages: Selection | None, count: int) -> Selection:
    """Return the selected pages, by default all. Fail if the document lacks any of them."""
    if pages is None:
        return Selection.whole(count)
    if (outside := pages.first_outside(count)) is not None:
        message = f"The document has {count} pages; page {outside} does not exist."
        fail("invalid_argument", message, "Call describe_document to read pageCount.")
    return pages.without_repeats()


def advanced(start: Cursor, pages: int, offset: int = 0) -> Cursor:
    return attrs.evolve(start, rest=start.rest.after(pages), offset=offset)


def _check_fit(cursor: Cursor, file: str, stamp: str) -> None:
    if cursor.file != file:
        refuse("invalid_cursor", "The cursor is from another file.")
    if cursor.stamp != stamp:
        refuse("stale_cursor", "The file has changed since the cursor was made.")
