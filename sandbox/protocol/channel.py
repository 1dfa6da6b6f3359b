"""Sends and receives frames over a socket. No peer can make a call wait past the deadline.

A channel is also a small event loop. While it waits for its peer, it runs the callbacks of other
descriptors, so one thread can serve a worker, its output pipes and its supervisor.
"""

import math
import select
import socket
import time
from collections.abc import Callable
from typing import Any

from .. import gil_fairness
from . import wire
from .descriptors import NO_SIGPIPE, Closed, receive_with_descriptors, send_with_descriptors
from .spinning import Spinner

_READ_BYTES = 1 << 16
_FIRST_BYTES = 1 << 12  # the start of a frame, which fits in any socket's buffer
_NO_WAIT = NO_SIGPIPE | int(socket.MSG_DONTWAIT)
_LONGEST_POLL_SECONDS = 3600  # poll() takes its milliseconds as a C int
_SLOW_MILLISECONDS = 3
_PREFIX_BYTES = wire.LENGTH.size


class Expired(Exception):
    """The deadline has passed."""


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        if connection.gettimeout() is not None:  # from socket.setdefaulttimeout
            connection.setblocking(True)
        self.socket = connection
        self.deadline: float | None = None  # on time.monotonic's clock
        self.is_eager = False  # whether to spin briefly before sleeping
        self.when_slow: Callable[[], object] | None = None  # called once a wait has taken 3 ms
        self._received = bytearray()
        self._poller = select.poll()
        self._poller.register(connection, select.POLLIN)
        self._spinner = Spinner()
        self.inbox: list[int] | None = None  # if set, this collects the descriptors that arrive
        self._callbacks: dict[int, tuple[Callable[[], object], bool]] = {}

    def attend_to(
        self, descriptor: int, action: Callable[[], object], *, sends: bool = False
    ) -> None:
        """From now on, call `action` whenever `descriptor` is readable during a wait.

        An action that `sends` on this channel is never called while a frame is half sent.
        """
        self._callbacks[descriptor] = action, sends
        self._poller.register(descriptor, select.POLLIN)

    def ignore(self, *descriptors: int) -> None:
        """Stop attending to the given descriptors, or to all of them if none is given."""
        for descriptor in descriptors or list(self._callbacks):
            if self._callbacks.pop(descriptor, None):
                self._poller.unregister(descriptor)

    def send(self, value: object, adapt: wire.Adapt = wire.refuse) -> None:
        self.send_frame(wire.encode(value, adapt))

    def receive(self, revive: wire.Revive | None = None) -> Any:
        return wire.decode(self.receive_body(), revive, self.checkpoint)

    def send_frame(self, frame: bytes, descriptor: int | None = None) -> None:
        flags = NO_SIGPIPE if self.deadline is None else _NO_WAIT
        rest: bytes | memoryview = (
            frame if descriptor is None else self._send_start(frame, descriptor)
        )
        while rest:
            try:
                if (sent := self.socket.send(rest, flags)) == len(rest):
                    return
                rest = memoryview(rest)[sent:]
            except BlockingIOError:
                self._wait_to_send()
            except ConnectionError:
                raise Closed from None

    def offer(self, frame: bytes, descriptor: int | None = None) -> bytes:
        """Send as much of a frame as the socket takes without waiting, and return the rest."""
        if descriptor is not None:
            return self._send_start(frame, descriptor)
        try:
            start = frame if len(frame) < _READ_BYTES else frame[:_FIRST_BYTES]
            return frame[self.socket.send(start, _NO_WAIT) :]
        except OSError:
            return frame

    def receive_body(self, most_bytes: int = wire.MAX_FRAME_BYTES) -> bytes | bytearray:
        self.check_deadline()
        if self._received:  # There will be no wait in which other threads could run.
            gil_fairness.give_way()
        else:
            data = self._read()
            if len(data) > _PREFIX_BYTES and wire.body_length(data) == len(data) - _PREFIX_BYTES:
                return data[_PREFIX_BYTES:]
            self._received += data
        while len(self._received) < _PREFIX_BYTES:
            self._received += self._read()
        if (end := _PREFIX_BYTES + wire.body_length(self._received)) > _PREFIX_BYTES + most_bytes:
            raise wire.Malformed("a frame that is too long")
        while len(self._received) < end:
            self.check_deadline()  # a peer that trickles bytes never makes `_read` wait
            self._received += self._read()
        if end == len(self._received):  # a large frame is not copied
            body, self._received = self._received, bytearray()
        else:
            body = self._received[:end]
            del self._received[:end]
        del body[:_PREFIX_BYTES]
        return body

    @property
    def has_unread(self) -> bool:
        """Whether bytes have been read from the socket but not yet returned as a frame."""
        return bool(self._received)

    def has_news(self, within: float = 0) -> bool:
        """Return whether the peer has sent data or has closed, waiting up to `within` seconds."""
        return bool(self._received or self._poller.poll(within * 1000))

    def check_deadline(self) -> None:
        if self.deadline is not None and time.monotonic() >= self.deadline:
            raise Expired

    def checkpoint(self) -> None:
        """Let other runs' threads go on, and raise Expired if the deadline has passed."""
        gil_fairness.give_way()
        self.check_deadline()

    def _send_start(self, frame: bytes, descriptor: int) -> bytes:
        """Send the start of a frame with a descriptor, and return the rest."""
        try:
            send_with_descriptors(self.socket, frame[:_FIRST_BYTES], descriptor)
        except ConnectionError:
            return frame  # sending the rest will report that the peer has gone
        return frame[_FIRST_BYTES:]

    def _read(self) -> bytes:
        if self._callbacks:
            while not self._run_callbacks(self._spin() or self._wait(self._poller)):
                self.checkpoint()
        elif not self._spin() and self.deadline is not None:
            self._wait(self._poller)
        if self.inbox is not None:
            data, descriptors = receive_with_descriptors(self.socket, _READ_BYTES)
            self.inbox += descriptors
            return data
        try:
            data = self.socket.recv(_READ_BYTES)
        except ConnectionError:
            raise Closed from None
        if not data:
            raise Closed
        return data

    def _spin(self) -> list[tuple[int, int]]:
        return self._spinner.watch(self._poller) if self.is_eager else []

    def _wait_to_send(self) -> None:
        """Wait for room, and run callbacks: the peer may be blocked on one of their descriptors."""
        poller = select.poll()
        poller.register(self.socket, select.POLLOUT)
        for descriptor, (_, sends) in self._callbacks.items():
            if not sends:
                poller.register(descriptor, select.POLLIN)
        self._run_callbacks(self._wait(poller))

    def _run_callbacks(self, ready: list[tuple[int, int]]) -> bool:
        """Run the callbacks of the ready descriptors, and return whether the socket is ready."""
        is_ready = False
        for descriptor, _ in ready:
            if other := self._callbacks.get(descriptor):
                other[0]()
            else:
                is_ready |= descriptor == self.socket.fileno()
        return is_ready

    def _wait(self, poller: "select.poll") -> list[tuple[int, int]]:
        if self.when_slow:
            if ready := poller.poll(_SLOW_MILLISECONDS):
                return ready
            self.when_slow()
        while True:
            left = math.inf if self.deadline is None else self.deadline - time.monotonic()
            if left <= 0:
                raise Expired
            if ready := poller.poll(min(left, _LONGEST_POLL_SECONDS) * 1000):
                return ready
