"""Asks one PDF's workers, of which a loop over pages has several."""

import os
from collections.abc import Container
from typing import Any

from ...sandbox.protocol.channel import Expired
from ..core.cache import MOST_BYTES_OF_ONE, Cache, size_of
from ..core.connection import Connection
from ..core.context import current_run
from ..core.parser_messages import Question
from ..core.parsers import Failures, Parser
from .readahead import ReadAhead, for_page

_NOT_KEPT = ("render", "attachment")  # a few of these would push out all the text

PARSER = Parser(
    source=f"{__package__}.worker.document:Document",
    modules=("pypdfium2", "spellchecker"),
    noun="a PDF",
    failures=Failures(
        code="invalid_pdf",
        other_codes=("encrypted_pdf", "invalid_argument", "resource_limit"),
        refused="{cause}",
        crashed="Failed to read PDF: the parser {cause}. The file is damaged here, or needs "
        "more than {memory_mb} MB of memory. Other pages may still work.",
        senseless="Failed to read PDF: the parser gave a senseless answer",
    ),
    blames_the_file=False,
    reads=("fonts",),
    spares=2,
)


class PdfConnection(Connection):
    def __init__(
        self,
        parser: Parser,
        src: str,
        file: int,
        status: os.stat_result | None,
        password: str | None,
        cache: Cache,
    ) -> None:
        self._pages_wanted: Container[int] = ()
        # pageText, needsOcr and pageHiddenText ask the same question, often one after the other.
        self._last_text: dict[object, Any] = {}
        super().__init__(parser, src, file, (password,), cache, status)

    def after_fork(self) -> None:
        super().after_fork()
        self._ahead = ReadAhead(self._parser.seconds)

    def read_ahead_only(self, pages: Container[int]) -> None:
        self._pages_wanted = pages

    def ask(self, shape: object, method: str, *arguments: object, keep: bool = False) -> Any:
        """Ask the worker. `keep` is ignored, because the method decides whether to cache."""
        if method == "text" and (value := self._last_text.get(arguments)):
            self.require_open()
            return value
        value = super().ask(shape, method, *arguments, keep=method not in _NOT_KEPT)
        if method in ("text", "markdown_and_text") and size_of(value) <= MOST_BYTES_OF_ONE:
            self._last_text = {
                arguments[:1]: value if method == "text" else (value[0][1], value[1])
            }
        return value

    def _answer(self, question: Question) -> object:
        self._ask_ahead(question)
        if self._ahead.has(question):
            try:
                if (answer := self._ahead.take(question)) is not None:
                    return answer
            except Expired:
                self._too_slow()
            current_run().deadline.check()
        if self._ahead.is_idle:
            self._stop_reading_ahead()
        return super()._answer(question)

    def _ask_ahead(self, question: Question) -> None:
        """If the question continues a loop over pages, send it and those that will come next."""
        pages = self._ahead.pages_to_ask(question)
        due = [for_page(question, page) for page in pages if page in self._pages_wanted]
        due = [later for later in due if (self._version, later) not in self._cache]
        if not due:
            return
        current_run().at_end(self._rest)
        if not self._ahead.is_running:
            first, self._worker = self._worker, None
            self._ahead.start(first, self._new_worker)
        for wanted in (question, *due):
            self._ahead.ask(wanted)

    def _rest(self) -> None:
        """Stop reading ahead when a run ends, so that a session uses no CPU between steps."""
        with self._lock:
            self._stop_reading_ahead()

    def _stop_reading_ahead(self) -> None:
        if self._ahead.is_running:
            self._worker = self._worker or self._ahead.give_back()
            self._ahead.stop()
            self._pool.refill()

    def _drop_workers(self) -> None:
        self._stop_reading_ahead()
        self._drop_worker()
