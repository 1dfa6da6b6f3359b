"""Asks one document's workers. After a crash or a hang, the next request gets a new worker."""

import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Container
from typing import Any

from ...sandbox import messages
from ...sandbox.channel import Closed, Expired
from ...sandbox.host import forks
from ...sandbox.host.launcher import Worker, homes_of
from ...sandbox.host.pool import Pool, check_isolation
from ..core.budget import current_budget
from ..core.refusals import refuse
from ..core.worker_client import Failures, believed, exchange, unless_a_fault
from ..fs.directory import explained
from .cache import MOST_BYTES_OF_ONE, Cache, size_of, version_of
from .messages import Opening, Request
from .readahead import ReadAhead

DEFAULT_SECONDS, DEFAULT_MEMORY_MB = 20, 1024
_LONGEST_PASSWORD = 4096
_NOT_KEPT = ("render", "attachment")  # a few of these would push out all the text


@functools.cache
def parser_pool(isolation: str) -> Pool:
    homes = homes_of(("pypdfium2", "isal"))
    recipe = messages.Recipe(f"{__package__}.worker.program", homes, isolation, reads=("fonts",))
    return Pool(recipe, spares=2)


class Parsers:
    """What the documents of one reader share. No process starts until a document needs one."""

    def __init__(
        self, isolation: str, seconds: float = DEFAULT_SECONDS, memory_mb: int = DEFAULT_MEMORY_MB
    ) -> None:
        self.pool = parser_pool(check_isolation(isolation))
        self.seconds = seconds  # for each call
        self.memory_mb = memory_mb
        self.cache = Cache()


class Connection:
    def __init__(self, parsers: Parsers, src: str, file: int, password: str | None) -> None:
        """Takes over the descriptor `file`."""
        self._close_file = weakref.finalize(self, os.close, file)
        self._pages_wanted: Container[int] = ()
        self._parsers = parsers
        self._src = src
        self._file = file
        self._password = password
        if password and len(password) > _LONGEST_PASSWORD:
            self._close_file()
            refuse("invalid_argument", f"A password may have {_LONGEST_PASSWORD} characters.")
        self._version = version_of(file, password)
        self._failures = _failures(src, self._parsers)
        # pageText, needsOcr and pageHiddenText send the same request, often one after the other.
        self._last_text: dict[Request, Any] = {}
        self._unhold = current_budget().hold(file)
        self._start_afresh()
        forks.watch(self)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._worker: Worker | None = None
        self._ahead = ReadAhead(self._parsers.seconds)

    after_fork = _start_afresh

    def read_ahead_only(self, pages: Container[int]) -> None:
        self._pages_wanted = pages

    def ask(self, shape: object, request: Request) -> Any:
        """The answer, from the cache or from a worker. It is refused unless it has `shape`."""
        with self._lock:
            self.require_open()
            if request in self._last_text:
                return self._last_text[request]
            is_kept = request.question not in _NOT_KEPT
            key = (self._version, request) if self._version and is_kept else None
            if key is None or (value := self._parsers.cache.get(key)) is None:
                value = believed(self._answer(request), shape, self._failures)
                if key:
                    self._parsers.cache.put(key, value)
            if request.question == "text" and size_of(value) <= MOST_BYTES_OF_ONE:
                self._last_text = {request: value}
            return value

    def require_open(self) -> None:
        if not self._close_file.alive:
            raise ValueError("this PDF is closed")

    def close(self) -> None:
        with self._lock:
            self._drop_workers()
            if self._close_file.alive:
                self._unhold()
                self._close_file()

    def _answer(self, request: Request) -> object:
        with explained(self._src):
            try:
                self._ask_ahead(request)
                if self._ahead.has(request) and (answer := self._take(request)) is not None:
                    return answer
                if self._ahead.is_idle:
                    self._stop_reading_ahead()
                if self._worker and self._worker.channel.has_news():  # it died while idle
                    self._drop_worker()
                self._worker = self._worker or self._new_worker()
                return exchange(self._worker, request, self._parsers.seconds, self._failures)
            except BaseException:  # any worker may be halfway through a question or an answer
                self._drop_workers()
                raise

    def _take(self, request: Request) -> object:
        try:
            answer = self._ahead.take(request)
        except Expired:
            current_budget().check_time()
            refuse("resource_limit", self._failures.too_slow)
        if answer is None:
            current_budget().check_time()
        return unless_a_fault(answer)

    def _ask_ahead(self, request: Request) -> None:
        """If the request continues a loop over pages, send it and those that will come next."""
        pages = self._ahead.pages_to_ask(request)
        due = [request._replace(page=page) for page in pages if page in self._pages_wanted]
        due = [later for later in due if (self._version, later) not in self._parsers.cache]
        if not due:
            return
        current_budget().at_end(self._rest)
        if not self._ahead.is_running:
            first, self._worker = self._worker, None
            self._ahead.start(first, self._new_worker)
        for wanted in (request, *due):
            self._ahead.ask(wanted)

    def _rest(self) -> None:
        """Stop reading ahead when a run ends, so that a session uses no CPU between steps."""
        with self._lock:
            self._stop_reading_ahead()

    def _stop_reading_ahead(self) -> None:
        if self._ahead.is_running:
            self._worker = self._worker or self._ahead.give_back()
            self._ahead.stop()
            self._parsers.pool.refill()

    def _new_worker(self) -> Worker:
        worker = self._parsers.pool.take()
        worker.allow(messages.Allowance(self._parsers.memory_mb), self._file)
        with contextlib.suppress(Closed):  # the first question will show it
            worker.channel.send(Opening(self._parsers.seconds, self._password))
        return worker

    def _drop_workers(self) -> None:
        self._stop_reading_ahead()
        self._drop_worker()

    def _drop_worker(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None
            self._parsers.pool.refill()


def _failures(src: str, parsers: Parsers) -> Failures:
    memory = f"more than {parsers.memory_mb} MB of memory"
    return Failures(
        code="invalid_pdf",
        other_codes=("encrypted_pdf", "invalid_argument", "resource_limit"),
        too_slow=f"Reading {src} took over {parsers.seconds:g} s, and was stopped.",
        out_of_memory=f"Reading {src} needs {memory}.",
        crashed="Failed to read PDF: the parser {}. The file is damaged here, or needs "
        f"{memory}. Other pages may still work.",
        senseless="Failed to read PDF: the parser gave a senseless answer",
    )
