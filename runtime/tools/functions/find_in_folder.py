"""`find_in_documents`: a `Search` through the files of a folder, in order of their paths.

Its cursor counts the documents that are done, and has a digest of their paths and states. So a
change to what has been searched makes it stale, and a change to what is still to come is harmless.
"""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Annotated, Any

import attrs

from ....capabilities.core.refusals import refuse
from ....sandbox.results import UnwrapError
from ...runs.transcript import shortened
from .. import cursors
from ..access import Access
from ..answers import Answer, json_answer
from ..cursors import Cursor, digest
from ..definition import Between
from ..formats.document import Paged
from ..formats.opening import SUFFIXES, open_paged, suffix_of
from ..search import MAX_RESULTS, TERMS, Coverage, MatchMode, Search
from ..selection import Selection
from ..start_page import check_arguments
from .list_documents import paths_to_search, unlistable_folders

_TOOL = "find_in_documents"
_FIRST_PAGE = Selection.whole(1)
_LONGEST_MESSAGE = 300
_MOST_FOLDERS_NAMED = 10
_MOST_UNSEARCHED = 200  # per answer, so that a folder of pictures can't fill a model's context
_TOO_SLOW = UnwrapError("The call's whole time went on this document.", "resource_limit")
_NO_FILES = "There is no PDF or other file to search."
_CHANGED = UnwrapError("The file changed while it was being searched.", "io_error")


def find_in_documents(
    access: Access,
    query: str,
    subdirectory: str | None = None,
    pattern: str = "*",
    matchMode: MatchMode = "contains",
    caseSensitive: bool = True,
    maxResults: Annotated[int, Between(1, MAX_RESULTS)] = 50,
    ocr: bool = False,
    cursor: str | None = None,
    password: str | None = None,
) -> Answer:
    """Find a phrase in all the documents of a folder and its subfolders, and give the file, the
    page, the line and the words around each match. A pattern such as "*.pdf" narrows the search.
    No match proves nothing unless coverageComplete is true: `unsearched` names the files that
    could not be read, and `remarks` the pages. If the answer is truncated, call again with the
    same arguments and its nextCursor.

    Args:
        password: Tried on the PDFs that are encrypted.
    """
    search = Search(access, query, matchMode, caseSensitive, maxResults, ocr)
    folder, paths = paths_to_search(access, subdirectory, pattern)
    place = Cursor(
        tool=_TOOL,
        file=digest(folder, pattern),
        stamp="",
        query=digest(query, matchMode, caseSensitive),
        ocr=ocr,
        rest=_FIRST_PAGE,
    )
    walk = _Walk(access, search, _resumed(cursor, place) if cursor else place, paths, password)
    for closed in itertools.islice(
        () if cursor else unlistable_folders(access, folder), _MOST_FOLDERS_NAMED
    ):
        walk.skip(*closed)
    while walk.place.document < len(paths) and not (search.is_over or walk.is_full):
        walk.step()
        access.progress(walk.place.document, len(paths))
    is_truncated = walk.place.document < len(paths)
    answer = {
        "matches": search.matches,
        "documentCount": len(paths),
        "searchedDocuments": walk.searched,
        "unsearched": walk.unsearched,
        "remarks": walk.remarks,
        "coverageComplete": not (walk.place.has_gaps or is_truncated),
        "truncated": is_truncated,
    }
    if is_truncated:
        answer["nextCursor"] = walk.place.encode()
    return json_answer(answer | (search.notes() if paths else {"note": _NO_FILES}))


def _resumed(cursor: str, fresh: Cursor) -> Cursor:
    place = cursors.decode(cursor, _TOOL)
    if place.file != fresh.file:
        refuse("invalid_cursor", "The cursor is from another subdirectory or pattern.")
    check_arguments(place, fresh.ocr, fresh.query, TERMS)
    return place


class _Walk:
    """Searches the documents in turn. `place` is always a cursor that a later call could use."""

    def __init__(
        self, access: Access, search: Search, place: Cursor, paths: list[str], password: str | None
    ) -> None:
        self.place = self._start = place
        self.searched = 0
        self.unsearched: list[dict[str, str]] = []
        self.remarks: list[dict[str, Any]] = []
        self._access, self._search, self._paths, self._password = access, search, paths, password
        self._stamp = ""  # a digest of the finished documents' paths and states
        for path in paths[: place.document]:
            self._stamp = digest(self._stamp, access.identify_listed(path))
        stamp = self._stamp
        if place.document < len(paths) and (place.offset or place.rest != _FIRST_PAGE):
            stamp = digest(stamp, access.identify_listed(paths[place.document]))
        access.context.deadline.check()
        if stamp != place.stamp:
            message = "Among the files searched so far, one has since changed, come or gone."
            refuse("stale_cursor", message)

    def step(self) -> None:
        """Search one document, or as much of it as the answer has room and time for."""
        path = self._paths[self.place.document]
        state = self._access.identify_listed(path)
        stamp = digest(self._stamp, state)
        try:
            if not self._search_in(path, stamp):
                if self.place != self._start or not self._search.timeout:
                    return
                self.skip(path, _TOO_SLOW)  # otherwise every call would stop at this file
            elif state != self._access.identify_listed(path) and not self._is_out_of_time:
                self.skip(path, _CHANGED)
        except UnwrapError as refusal:
            if refusal.code == "ocr_unavailable":
                raise
            if self._is_out_of_time:
                self._search.timeout = refusal
                if self.place != self._start:
                    return
            self.skip(path, _TOO_SLOW if self._is_out_of_time else refusal)
        self._stamp, following = stamp, self.place.document + 1
        self.place = attrs.evolve(
            self.place, document=following, stamp=stamp, rest=_FIRST_PAGE, offset=0
        )

    @property
    def is_full(self) -> bool:
        return len(self.unsearched) >= _MOST_UNSEARCHED

    @property
    def _is_out_of_time(self) -> bool:
        return self._access.context.deadline.has_passed

    def _search_in(self, path: str, stamp: str) -> bool:
        """Search from `place`, and return whether the search reached the document's end."""
        if suffix_of(path) not in SUFFIXES:
            refuse("unsupported", "No tool reads this kind of file.")
        with self._opened(path) as document:
            if self.place.ocr:
                document.require_ocr()
            pages = range(next(iter(self.place.rest)), document.page_count + 1)
            coverage = self._search.through(document, pages, self.place.offset, path=path)
        self._note(path, coverage)
        if coverage.done or coverage.offset:
            rest = Selection.of([pages.start + coverage.done])
            self.place = attrs.evolve(self.place, stamp=stamp, rest=rest, offset=coverage.offset)
        self.searched += coverage.done == len(pages)
        return coverage.done == len(pages)

    @contextlib.contextmanager
    def _opened(self, path: str) -> Iterator[Paged]:
        """Try without the password first: some files need none, and refuse a wrong password."""
        with contextlib.ExitStack() as stack:
            try:
                document = stack.enter_context(open_paged(self._access, path, None))
            except UnwrapError as refusal:
                if refusal.code != "encrypted_pdf" or not self._password:
                    raise
                document = stack.enter_context(open_paged(self._access, path, self._password))
            yield document

    def _note(self, path: str, coverage: Coverage) -> None:
        if coverage.remarks:
            self.remarks.append({"filePath": path} | coverage.remarks)
            self._search.reserve([path, *coverage.remarks, "filePath"])
        if coverage.has_gaps:
            self.place = attrs.evolve(self.place, has_gaps=True)

    def skip(self, path: str, cause: UnwrapError) -> None:
        message = shortened(cause.error, _LONGEST_MESSAGE)
        self.unsearched.append({"filePath": path, "error": cause.code, "message": message})
        self._search.reserve(self.unsearched[-1])
        self.place = attrs.evolve(self.place, has_gaps=True)
