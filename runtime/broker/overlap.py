"""The async calls of one run that are in progress while its script goes on.

Each call gets a ticket. When a call finishes on its event loop, a socket wakes the run's thread,
which tells the worker `Done`. The worker then collects the answer by its ticket.
"""

import concurrent.futures
import contextlib
import itertools
import socket
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from ..runs import awaiting
from ..runs.job import Job

# Takes a function that returns or raises as the call did, and returns the frame that answers it.
Finish = Callable[[Callable[[], object]], bytes]
_tickets = itertools.count(1)  # shared by all runs, so an old ticket never matches a later call


class Overlap:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._calls: dict[int, tuple[concurrent.futures.Future[Any], Finish]] = {}
        self._unreported: set[int] = set()
        self._wake_lock = threading.Lock()
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)
        self.wakeup = self._reader.fileno()  # readable when a call has finished

    def __len__(self) -> int:
        """Count finished but uncollected calls too, so that the cap also bounds their memory."""
        return len(self._calls)

    @property
    def is_awaiting(self) -> bool:
        return bool(self._unreported)

    def start(self, call: Awaitable[Any], finish: Finish) -> int:
        ticket, future = next(_tickets), awaiting.start(call, self._job.loop, is_a_call=True)
        self._calls[ticket] = future, finish
        self._unreported.add(ticket)
        future.add_done_callback(self._wake)
        return ticket

    def newly_done(self) -> list[int]:
        with contextlib.suppress(BlockingIOError):
            self._reader.recv(1 << 12)
        done = sorted(ticket for ticket in self._unreported if self._calls[ticket][0].done())
        self._unreported.difference_update(done)
        return done

    def take(self, ticket: int) -> bytes | None:
        """Return the frame that answers a finished call. Cancel an unfinished call instead."""
        self._unreported.discard(ticket)
        if ticket not in self._calls:
            return None
        future, finish = self._calls.pop(ticket)
        if future.done():
            return finish(lambda: awaiting.result_of(future, 0))
        with contextlib.suppress(RuntimeError):  # the loop has closed
            future.cancel()
        return None

    def tickets(self) -> list[int]:
        return list(self._calls)

    def close(self) -> None:
        with self._wake_lock:
            self._writer.close()
        self._reader.close()

    def _wake(self, _: object) -> None:
        with self._wake_lock, contextlib.suppress(OSError):  # the run has ended
            self._writer.send(b"\0")
