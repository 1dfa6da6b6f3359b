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
_MOST_SURPLUS = 256  # connections past the limit, which are kept only to be told of it
_SECONDS_FOR_A_FIRST_WORD = 1  # a younger connection is not closed to make room


class Connections:
    def __init__(self, limits: ServiceLimits) -> None:
        self.limits = limits
        self.open: set[Connection] = set()
        self.idle: dict[Connection, float] = {}  # since when. The longest idle is first

    def admit(self, connection: "Connection") -> None:
        most = self.limits.max_connections
        while len(self.open) >= most and self.idle:
            oldest, since = next(iter(self.idle.items()))
            if time.monotonic() - since < _SECONDS_FOR_A_FIRST_WORD:
                break
            oldest.drop()
        connection.is_surplus = len(self.open) >= most
        self.open.add(connection)
        if len(self.open) > most + _MOST_SURPLUS:
            connection.drop()


class Connection(H11Protocol):
    """The application finds it in a request's `scope["state"]`."""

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
        self._await_request(self._all.limits.header_seconds, has_begun=True)

    def data_received(self, data: bytes) -> None:
        if not (self._requests or self._has_header_timer):
            self._await_request(self._all.limits.header_seconds, has_begun=True)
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
            is_closing = self.transport.is_closing()
            seconds = self._all.limits.stall_seconds if is_closing else KEEP_ALIVE_SECONDS + 1
            self._await_request(seconds, has_begun=False)

    def drop(self) -> None:
        self._forget()
        self.transport.abort()

    def _await_request(self, seconds: float, *, has_begun: bool) -> None:
        self._stop_waiting()
        if self in self._all.open:
            self._has_header_timer, self._all.idle[self] = has_begun, time.monotonic()
            unsent = self.transport.get_write_buffer_size()
            self._timer = self.loop.call_later(seconds, self._expire, unsent)

    def _expire(self, unsent_before: int) -> None:
        if 0 < self.transport.get_write_buffer_size() < unsent_before:  # the client still reads
            self._await_request(self._all.limits.stall_seconds, has_begun=self._has_header_timer)
        else:
            self.drop()

    def _stop_waiting(self) -> None:
        self._all.idle.pop(self, None)
        if self._timer:
            self._timer.cancel()

    def _forget(self) -> None:
        self._all.open.discard(self)
        self._stop_waiting()
