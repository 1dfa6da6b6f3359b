"""The async calls of one run that are under way, while its script goes on."""

import concurrent.futures
import contextlib
import itertools
import socket
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from ..runs import awaiting
from ..runs.job import Job

# Given a function that returns or raises as the call did, gives the frame that answers it.
Finish = Callable[[Callable[[], object]], bytes]
_tickets = itertools.count(1)  # for all runs, so that a step can't collect what a later one began


class Overlap:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._calls: dict[int, tuple[concurrent.futures.Future[Any], Finish]] = {}
        self._untold: set[int] = set()
        self._ringing = threading.Lock()
        self.bell, self._clapper = socket.socketpair()  # readable when a call has ended
        self.bell.setblocking(False)
        self._clapper.setblocking(False)

    def __len__(self) -> int:
        """Answers that were not yet collected count, which bounds their memory too."""
        return len(self._calls)

    @property
    def is_awaiting(self) -> bool:
        return bool(self._untold)

    def start(self, call: Awaitable[Any], finish: Finish) -> int:
        ticket, future = next(_tickets), awaiting.start(call, self._job.loop, is_a_call=True)
        self._calls[ticket] = future, finish
        self._untold.add(ticket)
        future.add_done_callback(self._ring)
        return ticket

    def newly_done(self) -> list[int]:
        with contextlib.suppress(BlockingIOError):
            self.bell.recv(1 << 12)
        done = sorted(ticket for ticket in self._untold if self._calls[ticket][0].done())
        self._untold.difference_update(done)
        return done

    def take(self, ticket: int) -> bytes | None:
        """The call's answer. If it has none yet, it is cancelled."""
        self._untold.discard(ticket)
        future, finish = self._calls.pop(ticket, (None, None))
        if future and finish and future.done():
            return finish(lambda: awaiting.result_of(future, 0))
        with contextlib.suppress(RuntimeError):  # the loop has closed
            _ = future and future.cancel()
        return None

    def tickets(self) -> list[int]:
        return list(self._calls)

    def close(self) -> None:
        with self._ringing:
            self._clapper.close()
        self.bell.close()

    def _ring(self, _: object) -> None:
        with self._ringing, contextlib.suppress(OSError):  # the run has ended
            self._clapper.send(b"\0")
