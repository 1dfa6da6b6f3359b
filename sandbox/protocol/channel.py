"""Frames over a socket. With a deadline, no peer can make a call wait past it."""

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
_FIRST_BYTES = 1 << 12  # go with a descriptor, and fit in any socket's buffer
_NO_WAIT = NO_SIGPIPE | int(socket.MSG_DONTWAIT)
_LONGEST_POLL_SECONDS = 3600  # poll() takes its milliseconds as a C int
_SLOW_MILLISECONDS = 3
_START = wire.LENGTH.size


class Expired(Exception):
    """The deadline has passed."""


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        if connection.gettimeout() is not None:  # from socket.setdefaulttimeout
            connection.setblocking(True)
        self.socket = connection
        self.deadline: float | None = None  # on time.monotonic's clock
        self.is_eager = False
        self.when_slow: Callable[[], object] | None = None  # called before a wait grows long
        self._received = bytearray()
        self._poller = select.poll()
        self._poller.register(connection, select.POLLIN)
        self._spinner = Spinner()
        self.inbox: list[int] | None = None  # if set, it gets the descriptors that arrive
        self._others: dict[int, tuple[Callable[[], object], bool]] = {}

    def attend_to(
        self, descriptor: int, action: Callable[[], object], *, sends: bool = False
    ) -> None:
        """From now on, call `action` whenever that descriptor is readable during a wait.

        An action that `sends` on this channel is not called in the middle of a frame.
        """
        self._others[descriptor] = action, sends
        self._poller.register(descriptor, select.POLLIN)

    def ignore(self, *descriptors: int) -> None:
        """Stop attending to those descriptors, or with none named, to all."""
        for descriptor in descriptors or list(self._others):
            if self._others.pop(descriptor, None):
                self._poller.unregister(descriptor)

    def send(self, value: object, adapt: wire.Adapt = wire.refuse) -> None:
        self.send_frame(wire.encode(value, adapt))

    def receive(self, revive: wire.Revive | None = None) -> Any:
        return wire.decode(self.receive_body(), revive, self.checkpoint)

    def send_frame(self, frame: bytes, descriptor: int | None = None) -> None:
        flags = NO_SIGPIPE if self.deadline is None else _NO_WAIT
        rest: bytes | memoryview = frame if descriptor is None else self._start(frame, descriptor)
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
        """Send what can go at once, which is at least its start, and give the rest."""
        if descriptor is not None:
            return self._start(frame, descriptor)
        try:
            start = frame if len(frame) < _READ_BYTES else frame[:_FIRST_BYTES]
            return frame[self.socket.send(start, _NO_WAIT) :]
        except OSError:
            return frame

    def receive_body(self, most_bytes: int = wire.MAX_FRAME_BYTES) -> bytes | bytearray:
        self.check_deadline()
        if self._received:  # the peer is ahead, so no wait lets other threads run
            gil_fairness.give_way()
        else:
            data = self._read()
            if len(data) > _START and wire.body_length(data) == len(data) - _START:
                return data[_START:]
            self._received += data
        while len(self._received) < _START:
            self._received += self._read()
        if (end := _START + wire.body_length(self._received)) > _START + most_bytes:
            raise wire.Malformed("a frame that is too long")
        while len(self._received) < end:
            self.check_deadline()  # a peer that drips bytes never makes `_read` wait
            self._received += self._read()
        if end == len(self._received):  # a large frame is not copied
            body, self._received = self._received, bytearray()
        else:
            body = self._received[:end]
            del self._received[:end]
        del body[:_START]
        return body

    @property
    def has_unread(self) -> bool:
        """Whether something has been taken off the socket, and not yet received."""
        return bool(self._received)

    def has_news(self, within: float = 0) -> bool:
        """Whether the peer has sent something or has gone, or does in so many seconds."""
        return bool(self._received or self._poller.poll(within * 1000))

    def check_deadline(self) -> None:
        if self.deadline is not None and time.monotonic() >= self.deadline:
            raise Expired

    def checkpoint(self) -> None:
        gil_fairness.give_way()
        self.check_deadline()

    def _start(self, frame: bytes, descriptor: int) -> bytes:
        """Send the start of a frame with a descriptor, and return the rest."""
        try:
            send_with_descriptors(self.socket, frame[:_FIRST_BYTES], descriptor)
        except ConnectionError:
            return frame  # sending that will show that the peer has gone
        return frame[_FIRST_BYTES:]

    def _read(self) -> bytes:
        if self._others:
            self._wait_to_read()
        elif (
            not (self.is_eager and self._spinner.watch(self._poller)) and self.deadline is not None
        ):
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

    def _wait_to_read(self) -> None:
        while not self._attend(
            (self.is_eager and self._spinner.watch(self._poller)) or self._wait(self._poller)
        ):
            self.checkpoint()

    def _wait_to_send(self) -> None:
        """The peer may be waiting for one of the other descriptors before it reads on."""
        poller = select.poll()
        poller.register(self.socket, select.POLLOUT)
        for descriptor, (_, sends) in self._others.items():
            if not sends:
                poller.register(descriptor, select.POLLIN)
        self._attend(self._wait(poller))

    def _attend(self, ready: list[tuple[int, int]]) -> bool:
        """Act on the other descriptors that are ready, and return whether the socket is."""
        is_ready = False
        for descriptor, _ in ready:
            if other := self._others.get(descriptor):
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
            left = (
                _LONGEST_POLL_SECONDS if self.deadline is None else self.deadline - time.monotonic()
            )
            if left <= 0:
                raise Expired
            if ready := poller.poll(min(left, _LONGEST_POLL_SECONDS) * 1000):
                return ready
