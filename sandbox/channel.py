"""Frames over a socket. With a deadline, no peer can make a call wait past it."""

import os
import select
import socket
import time
from collections.abc import Callable
from typing import Any

from . import gil_fairness, messages, wire

_READ_BYTES = 1 << 16
NO_SIGPIPE = int(getattr(socket, "MSG_NOSIGNAL", 0))
_NO_WAIT = NO_SIGPIPE | int(socket.MSG_DONTWAIT)
_LONGEST_POLL_SECONDS = 3600  # poll() takes its milliseconds as a C int
_SLOW_MILLISECONDS = 3
_ROOM_FOR_A_DESCRIPTOR = socket.CMSG_LEN(messages.DESCRIPTOR.size)
_START = wire.LENGTH.size
# Waking a process takes longer than answering a call, so an eager end spins before it sleeps.
_WATCH_SECONDS = 0.0003
_MOST_WAITS_UNWATCHED = 64


class Closed(Exception):
    """The peer has gone."""


class Expired(Exception):
    """The deadline has passed."""


def send_with_descriptor(connection: socket.socket, data: bytes, descriptor: int) -> None:
    """Not `socket.send_fds`, which drops its flags."""
    rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, messages.DESCRIPTOR.pack(descriptor)
    connection.sendmsg([data], [rights], NO_SIGPIPE)


def receive_with_descriptor(connection: socket.socket, size: int) -> tuple[bytes, int | None]:
    """Not `socket.recv_fds`, which imports a module on first use; a worker may be unable to."""
    try:
        data, attached, _, _ = connection.recvmsg(size, _ROOM_FOR_A_DESCRIPTOR)
    except ConnectionError:
        raise Closed from None
    if not data:
        raise Closed
    return data, messages.DESCRIPTOR.unpack(attached[0][2])[0] if attached else None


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
        self._unwatched = self._penalty = 0

    def send(self, value: object, adapt: wire.Adapt = wire.refuse) -> None:
        self.send_frame(wire.encode(value, adapt))

    def receive(self, revive: wire.Revive | None = None) -> Any:
        return wire.decode(self.receive_body(), revive, self._checkpoint)

    def send_frame(self, frame: bytes) -> None:
        flags = NO_SIGPIPE if self.deadline is None else _NO_WAIT
        rest: bytes | memoryview = frame
        while True:
            try:
                if (sent := self.socket.send(rest, flags)) == len(rest):
                    return
                rest = memoryview(rest)[sent:]
            except BlockingIOError:
                writable = select.poll()
                writable.register(self.socket, select.POLLOUT)
                self._wait(writable)
            except ConnectionError:
                raise Closed from None

    def offer(self, frame: bytes) -> bytes:
        """Send what can go at once, and give the rest."""
        try:
            return frame[self.socket.send(frame, _NO_WAIT) :] if len(frame) < _READ_BYTES else frame
        except OSError:
            return frame

    def receive_body(self) -> bytes | bytearray:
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
        end = _START + wire.body_length(self._received)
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

    def has_news(self, within: float = 0) -> bool:
        """Whether the peer has sent something or has gone, or does in so many seconds."""
        return bool(self._received or self._poller.poll(within * 1000))

    def skip(self, frame: bytes) -> bool:
        """Whether this frame, and no more, has come. If so it is taken. Does not wait."""
        if self._poller.poll(0):
            self._received += self._read()
        if is_it := self._received == frame:
            self._received.clear()
        return is_it

    def check_deadline(self) -> None:
        if self.deadline is not None and time.monotonic() >= self.deadline:
            raise Expired

    def _checkpoint(self) -> None:
        gil_fairness.give_way()
        self.check_deadline()

    def _read(self) -> bytes:
        if not (self.is_eager and self._watch()) and self.deadline is not None:
            self._wait(self._poller)
        try:
            data = self.socket.recv(_READ_BYTES)
        except ConnectionError:
            raise Closed from None
        if not data:
            raise Closed
        return data

    def _watch(self) -> bool:
        """Spin for a moment, and say whether data came. Each miss makes later waits skip this."""
        if self._unwatched:
            self._unwatched -= 1
            return False
        end = time.monotonic() + _WATCH_SECONDS
        while time.monotonic() < end:
            if self._poller.poll(0):
                self._penalty -= self._penalty > 0
                return True
            os.sched_yield()
        self._unwatched = self._penalty
        self._penalty = min(2 * self._penalty + 1, _MOST_WAITS_UNWATCHED)
        return False

    def _wait(self, poller: "select.poll") -> None:
        if self.when_slow:
            if poller.poll(_SLOW_MILLISECONDS):
                return
            self.when_slow()
        while True:
            left = (
                _LONGEST_POLL_SECONDS if self.deadline is None else self.deadline - time.monotonic()
            )
            if left <= 0:
                raise Expired
            if poller.poll(min(left, _LONGEST_POLL_SECONDS) * 1000):
                return
