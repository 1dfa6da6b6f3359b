"""Starts OCR of the next pages early in a loop, since one page takes a core several seconds."""

import contextlib
from collections.abc import Callable, Container

from ...sandbox.results import Result, UnwrapError
from ..core.context import current_run
from ..ocr.engine import ConfinedOcr, Recognition
from ..ocr.granted import text_of
from .readahead import take_slot

_MOST_AHEAD = 3


class OcrAhead:
    def __init__(self, engine: ConfinedOcr) -> None:
        self.pages_wanted: Container[int] | None = None
        self._engine = engine
        self._begun: dict[int, tuple[Recognition, Callable[[], object]]] = {}  # with its slot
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
        recognition, free_slot = self._begun.pop(page, (None, int))
        free_slot()
        with recognition or self._engine.begin(picture_of(page)) as recognition:
            for later in following if is_a_loop else following[:1]:
                if self.pages_wanted is None or later in self.pages_wanted:
                    with contextlib.suppress(UnwrapError):  # raised again when the page is read
                        if later not in self._begun and (is_a_loop or is_a_scan(later)):
                            self._begin(later, picture_of)
            return text_of(recognition, subject)

    def _begin(self, page: int, picture_of: Callable[[int], bytes]) -> None:
        if free_slot := take_slot(self):
            try:
                self._begun[page] = self._engine.begin(picture_of(page)), free_slot
            except BaseException:
                free_slot()
                raise
            current_run().at_end(self.drop)

    def drop(self, but: Container[int] = ()) -> None:
        for page in [page for page in self._begun if page not in but]:
            recognition, free_slot = self._begun.pop(page)
            recognition.close()
            free_slot()
