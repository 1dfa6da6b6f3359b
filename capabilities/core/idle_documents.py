"""Keeps the documents that agent tools have parsed, so that the next call need not parse again.

A caller takes a kept connection out for its sole use. A kept worker still counts under
`worker_cap`, and is ended like any idle worker when another document needs its seat.
"""

import contextlib
import threading
import weakref

from ...sandbox.host import forks
from .connection import Connection

_MOST_KEPT = 2
_IDLE_SECONDS = 120
_LEAST_BYTES = 20_000  # a smaller file is parsed in about the time that a worker takes to start


class IdleDocuments:
    """The connections are closed when this object is collected, if not before."""

    def __init__(self) -> None:
        self._lock = forks.lock()
        self._kept: dict[Connection, threading.Timer] = {}  # the oldest is first
        weakref.finalize(self, _close_all, self._kept)

    def exchange(self, new: Connection) -> Connection:
        """Swap `new` for a kept connection to the same unchanged file, if there is one."""
        with self._lock:
            old = next((each for each in self._kept if each.identity == new.identity), None)
            if old is None:
                return new
            self._kept.pop(old).cancel()
        new.close()
        return old

    def keep(self, connection: Connection) -> None:
        """Take over a connection that its user is done with."""
        unwanted: Connection | None = connection
        if _is_worth_keeping(connection):
            timer = threading.Timer(_IDLE_SECONDS, _expire, [weakref.ref(self), connection])
            timer.daemon = True
            with self._lock, contextlib.suppress(RuntimeError):  # no thread can be started
                timer.start()
                self._kept[connection], unwanted = timer, None
                if len(self._kept) > _MOST_KEPT:
                    self._kept.pop(unwanted := next(iter(self._kept))).cancel()
        if unwanted:
            unwanted.close()

    def _close_if_due(self, connection: Connection) -> None:
        with self._lock:
            if self._kept.get(connection) is not threading.current_thread():
                return  # it was taken out just as its timer fired
            del self._kept[connection]
        connection.close()


def _is_worth_keeping(connection: Connection) -> bool:
    """Exclude small files, and hard-linked ones, which a script can't write while they are open."""
    if not (connection.identity and connection.has_worker and (status := connection.status)):
        return False
    return status.st_size >= _LEAST_BYTES and status.st_nlink == 1


def _expire(owner: "weakref.ref[IdleDocuments]", connection: Connection) -> None:
    if idle := owner():
        idle._close_if_due(connection)


def _close_all(kept: dict[Connection, threading.Timer]) -> None:
    while kept:
        connection, timer = kept.popitem()
        timer.cancel()
        connection.close()
