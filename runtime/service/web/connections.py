"""Bounds the number of connections, and the time that one may stay open with no request under way.

uvicorn does neither. It waits for ever for a request's headers, and for a client to read the end of
an answer. While a request is under way, `Call` has the timeouts.
"""

import asyncio
import time
from typing import Any, cast

from uvicorn.protocols.http.h11_impl import H11Protocol

from ..limits import ServiceLimits

KEEP_ALIVE_SECONDS = 75  # longer than a load balancer's, which must be the one to close
_MOST_SURPLUS = 256  # connections past the limit, which are accepted only to get a 503
_MIN_IDLE_SECONDS = 1  # a younger connection is not closed to make room


class Connections:
    def __init__(self, limits: ServiceLimits) -> None:
        self.limits = limits
        self.open: set[Connection] = set()
        self.idle: dict[Connection, float] = {}  # when each became idle, oldest first

    def admit(self, connection: "Connection") -> None:
        most = self.limits.max_connections
        while len(self.open) >= most and self.idle:
            oldest, since = next(iter(self.idle.items()))
            if time.monotonic() - since < _MIN_IDLE_SECONDS:
                break
            oldest.drop()
        connection.is_surplus = len(self.open) >= most
        self.open.add(connection)
        if len(self.open) > most + _MOST_SURPLUS:
            connection.drop()


class Connection(H11Protocol):
    """uvicorn's protocol with timeouts added. The application finds it in `scope["state"]`."""

    def __init__(self, connections: Connections, **arguments: Any) -> None:
        arguments["app_state"] = {"connection": self}
        super().__init__(**arguments)
        self.is_surplus = False
        self._all = connections
        self._requests = 0  # with pipelining, one can begin just before the last has ended
        self._timer: asyncio.TimerHandle | None = None
        self._has_header_timer = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(cast(asyncio.Transport, transport))
        self._all.admit(self)
        self._wait(for_headers=True)

    def data_received(self, data: bytes) -> None:
        if not (self._requests or self._has_header_timer):
            self._wait(for_headers=True)
        super().data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._forget()

    def begin_request(self) -> None:
        self._requests += 1
        self._stop_waiting()

    def end_request(self) -> None:
        self._requests -= 1
        if not self._requests:
            self._wait(for_headers=False)

    def drop(self) -> None:
        self._forget()
        self.transport.abort()

    def _wait(self, *, for_headers: bool) -> None:
        """Start the timeout for headers, or else for draining the response and for keep-alive."""
        self._stop_waiting()
        if self in self._all.open:
            self._has_header_timer, self._all.idle[self] = for_headers, time.monotonic()
            limits, unsent = self._all.limits, self.transport.get_write_buffer_size()
            seconds = limits.stall_seconds if unsent else KEEP_ALIVE_SECONDS
            seconds = limits.header_seconds if for_headers else seconds
            self._timer = self.loop.call_later(seconds, self._expire, unsent)

    def _expire(self, unsent_before: int) -> None:
        if self.transport.get_write_buffer_size() < unsent_before:  # the client still reads
            self._wait(for_headers=self._has_header_timer)
        else:
            self.drop()

    def _stop_waiting(self) -> None:
        self._all.idle.pop(self, None)
        if self._timer:
            self._timer.cancel()

    def _forget(self) -> None:
        self._all.open.discard(self)
        self._stop_waiting()
