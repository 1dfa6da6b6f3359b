"""The line to one document's worker. After a crash or a hang, the next call gets a new one."""

import contextlib
import functools
import os
import socket
import threading
import weakref
from typing import Any, NamedTuple

from ...sandbox.launcher import Recipe, Worker
from ...sandbox.pool import Pool
from ..asking import Failures, believed, exchange
from ..budget import current_budget
from ..fs.directory import explained


class Allowance(NamedTuple):
    seconds: float  # for each call
    memory_mb: int


@functools.cache
def parser_pool(isolation: str) -> Pool:
    return Pool(Recipe(f"{__package__}.parser.worker", ("pypdfium2",), None, isolation), spares=2)


class Connection:
    def __init__(
        self, pool: Pool, allowance: Allowance, src: str, file: int, password: str | None
    ) -> None:
        """Takes over the descriptor `file`."""
        self._pool = pool
        self._allowance = allowance
        self._src = src
        self._file = file
        self._password = password
        self._failures = _failures(src, allowance)
        self._worker: Worker | None = None
        self._lock = threading.Lock()
        self._close_file = weakref.finalize(self, os.close, file)
        self._unhold = current_budget().hold(file)

    def ask(self, shape: object, *request: object) -> Any:
        with self._lock, explained(self._src):
            self.require_open()
            try:
                answer = self._exchange(request)
            except BaseException:
                self._drop_worker()  # it may be halfway through an answer
                raise
        return believed(answer, shape, self._failures)

    def require_open(self) -> None:
        if not self._close_file.alive:
            raise ValueError("this PDF is closed")

    def close(self) -> None:
        with self._lock:
            self._drop_worker()
            if self._close_file.alive:
                self._unhold()
                self._close_file()

    def _exchange(self, request: tuple[object, ...]) -> object:
        if self._worker and self._worker.channel.has_news():  # it died while idle
            self._drop_worker()
        messages = [request]
        if self._worker is None:
            self._worker = self._pool.take()
            with contextlib.suppress(ConnectionError):
                socket.send_fds(self._worker.channel.socket, [b"."], [self._file])
            messages.insert(0, (self._allowance.memory_mb, self._password))
        return exchange(self._worker, messages, self._allowance.seconds, self._failures)

    def _drop_worker(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None
            self._pool.refill()


def _failures(src: str, allowance: Allowance) -> Failures:
    memory = f"more than {allowance.memory_mb} MB of memory"
    return Failures(
        code="invalid_pdf",
        other_codes=("encrypted_pdf", "invalid_argument", "resource_limit"),
        too_slow=f"Reading {src} took over {allowance.seconds:g} s, and was stopped.",
        out_of_memory=f"Reading {src} needs {memory}.",
        crashed="Failed to read PDF: the parser {}. The file is damaged here, or needs "
        f"{memory}. Other pages may still work.",
        senseless="Failed to read PDF: the parser gave a senseless answer",
    )
