"""A pool of workers that are forked ahead of need. Every runtime in the process shares it."""

import atexit
import contextlib
import errno
import os
import time
import weakref
from collections import deque

from ..protocol import messages
from ..protocol.channel import Expired
from ..protocol.descriptors import Closed
from . import forks
from .launcher import START_SECONDS, ForkServer, Unforkable, cannot_confine
from .worker import Worker, log_fault

_ATTEMPTS = 8  # more than a pool has spares, all of which may have been killed while idle
_pools: "weakref.WeakSet[Pool]" = weakref.WeakSet()


def check_isolation(isolation: str) -> str:
    if isolation not in ("kernel", "process"):
        raise ValueError(f'isolation must be "kernel" or "process", not {isolation!r}')
    return isolation


class Pool:
    """A pool starts its fork server on first use, and again if the server dies."""

    def __init__(self, recipe: messages.Recipe, spares: int) -> None:
        self.packages = frozenset(recipe.packages.importable if recipe.packages else ())
        self._recipe = recipe
        self._spares_wanted = spares
        self._spares: deque[Worker] = deque()
        self._planned: Worker | None = None
        self._server: ForkServer | None = None
        self._lock = forks.lock()
        self._proven = False
        _pools.add(self)
        forks.watch(self)

    def start(self) -> None:
        """Raise ConfinementError unless a worker can be confined on this machine."""
        if not self._proven:
            self.take().close()
            self._proven = True

    @property
    def isolation(self) -> str:
        return self._recipe.isolation

    @property
    def started(self) -> messages.Started:
        with self._lock:
            return self._live_server().started

    @property
    def can_run_programs(self) -> bool:
        return bool((started := self.started).trapped and started.landlock_abi)

    def take(self) -> Worker:
        """Return a confined worker that has done no job. The caller must close it."""
        for _ in range(_ATTEMPTS):
            with self._lock:
                server = self._live_server()
                worker = self._spares.popleft() if self._spares else self._fork(server)
            if self._is_ready(worker):
                if not self._spares:
                    self.refill()
                return worker
        if worker.lacks_a_descriptor:
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        raise ChildProcessError("no worker process could be started")

    def prepare(self) -> None:
        """Do part of the next `refill` and `take` now, while the caller is waiting for a script."""
        with self._lock, contextlib.suppress(OSError, Closed):
            if self._server and not self._planned:
                self._planned = Worker(self._server)
            if self._spares and not self._spares[0].report and self._spares[0].channel.has_news():
                # If Ctrl-C loses its report, the spare must not stay in the pool.
                spare = self._spares.popleft()
                spare.report = _next_message(spare)
                self._spares.appendleft(spare)

    def refill(self) -> None:
        # Out of descriptors, which `take` will report.
        with self._lock, contextlib.suppress(OSError):
            while self._server and len(self._spares) < self._spares_wanted:
                self._spares.append(self._fork(self._server))

    def close(self) -> None:
        if server := self._release():
            server.close()

    def after_fork(self) -> None:
        if self._server:
            # Do this first, or closing the spares would kill the parent's workers.
            self._server.after_fork()
        self._release()

    def _live_server(self) -> ForkServer:
        while self._server is None or not self._server.is_alive():
            self.close()
            try:
                self._server = ForkServer(self._recipe)
            except Unforkable as error:
                self._recipe.packages.preloaded.remove(str(error))
        return self._server

    def _fork(self, server: ForkServer) -> Worker:
        worker, self._planned = self._planned or Worker(server), None
        worker.fork()
        return worker

    def _is_ready(self, worker: Worker) -> bool:
        worker.channel.deadline = time.monotonic() + START_SECONDS
        try:
            said = worker.report = worker.report or _next_message(worker)
            if type(said) is messages.Ready:
                if not worker.channel.has_news():
                    return True
                said = _next_message(worker)
        except Closed:
            said = None
        except Expired:
            said = None
            with self._lock:
                self.close()  # the server is stuck
        worker.close()
        match said:
            case messages.Unconfined(cause):
                raise cannot_confine(cause)
            case messages.Fault():
                log_fault(said)
        return False

    def _release(self) -> ForkServer | None:
        server, self._server = self._server, None
        if self._planned:
            self._spares.append(self._planned)
            self._planned = None
        while self._spares:
            self._spares.pop().close()
        return server


def _next_message(worker: Worker) -> object:
    return messages.recognize(worker.channel.receive())


def _at_exit() -> None:
    for pool in _pools:
        pool.close()


atexit.register(_at_exit)
