"""Starts OCR of the next pages early, since one page takes a core several seconds.

The requested page always gets a worker. A later page gets a worker only if a slot, which stands for
a free core, is available. If a later page finishes first, its text is kept, and its slot goes to
the next page.
"""

import contextlib
import time
from collections.abc import Callable, Container

from ...sandbox.results import Result, UnwrapError
from ..core.context import current_run
from ..ocr.engine import ConfinedOcr, Recognition
from ..ocr.granted import text_of
from .readahead import take_slot

_MOST_AHEAD = 3
_POLL_SECONDS = 0.02
_LONGEST_POLLING = 30  # in seconds; after that, the engine's own time limit governs the wait


class OcrAhead:
    def __init__(self, engine: ConfinedOcr) -> None:
        self.pages_wanted: Container[int] | None = None
        self._engine = engine
        self._begun: dict[int, Recognition] = {}
        self._slots: dict[int, Callable[[], object]] = {}  # frees the slot of an unfinished page
        self._last: int | None = None

    def read(
        self,
        page: int,
        last_page: int,
        subject: str,
        picture_of: Callable[[int], bytes],
        is_a_scan: Callable[[int], bool],
    ) -> Result[str]:
        is_a_loop, self._last = self._last == page - 1, page
        following = range(page + 1, min(page + _MOST_AHEAD, last_page) + 1)
        self.drop(but=(page, *following))
        self._free_slot(page)

        def begin_later_pages() -> None:
            for later in following if is_a_loop else following[:1]:
                if self.pages_wanted is None or later in self.pages_wanted:
                    with contextlib.suppress(UnwrapError):  # raised again when the page is read
                        if later not in self._begun and (is_a_loop or is_a_scan(later)):
                            self._begin(later, picture_of)

        with self._begun.pop(page, None) or self._engine.begin(picture_of(page)) as recognition:
            begin_later_pages()
            if is_a_loop:
                self._wait(recognition, begin_later_pages)
            return text_of(recognition, subject)

    def drop(self, but: Container[int] = ()) -> None:
        for page in [page for page in self._begun if page not in but]:
            self._begun.pop(page).close()
            self._free_slot(page)

    def _wait(self, recognition: Recognition, on_free_slot: Callable[[], None]) -> None:
        """Collect the later pages that finish while `recognition` is still running."""
        end = time.monotonic() + _LONGEST_POLLING
        while self._slots and recognition.has_worker and time.monotonic() < end:
            if recognition.collect(within=_POLL_SECONDS):
                return
            current_run().deadline.check()
            for page in [page for page in self._slots if self._begun[page].collect()]:
                self._free_slot(page)
                on_free_slot()

    def _begin(self, page: int, picture_of: Callable[[int], bytes]) -> None:
        if free_slot := take_slot(self):
            try:
                self._begun[page] = self._engine.begin(picture_of(page))
            except BaseException:
                free_slot()
                raise
            self._slots[page] = free_slot
            current_run().at_end(self.drop)

    def _free_slot(self, page: int) -> None:
        if free_slot := self._slots.pop(page, None):
            free_slot()
