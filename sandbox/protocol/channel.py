"""Frames over a socket. With a deadline, no peer can make a call wait past it."""

import errno
import os
import select
import socket
import time
from collections.abc import Callable
from typing import Any

from .. import gil_fairness
from . import messages, wire

_READ_BYTES = 1 << 16
NO_SIGPIPE = int(getattr(socket, "MSG_NOSIGNAL", 0))
_NO_WAIT = NO_SIGPIPE | int(socket.MSG_DONTWAIT)
_LONGEST_POLL_SECONDS = 3600  # poll() takes its milliseconds as a C int
_SLOW_MILLISECONDS = 3
_ROOM_FOR_DESCRIPTORS = socket.CMSG_SPACE(4 * messages.DESCRIPTOR.size)
_NOT_INHERITED = int(getattr(socket, "MSG_CMSG_CLOEXEC", 0))
_MOST_READS_BEFORE_A_TRAP = 8  # more than a socket holds
_START = wire.LENGTH.size
# Waking a process takes longer than answering a call, so an eager end spins before it sleeps.
_WATCH_SECONDS = 0.0003
_MOST_WAITS_UNWATCHED = 64


class Closed(Exception):
    """The peer has gone."""


class Expired(Exception):
    """The deadline has passed."""


def send_with_descriptors(connection: socket.socket, data: bytes, *descriptors: int) -> None:
    """Not `socket.send_fds`, which drops its flags."""
    packed = b"".join(map(messages.DESCRIPTOR.pack, descriptors))
    try:
        connection.sendmsg([data], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, packed)], NO_SIGPIPE)
    except OSError as error:
        if error.errno == errno.ETOOMANYREFS:  # all that a user has in transit count as open files
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE)) from None
        raise


def receive_with_descriptors(connection: socket.socket, size: int) -> tuple[bytes, list[int]]:
    """Not `socket.recv_fds`, which imports a module on first use; a worker may be unable to."""
    try:
        data, attached, _, _ = connection.recvmsg(size, _ROOM_FOR_DESCRIPTORS, _NOT_INHERITED)
    except ConnectionError:
        raise Closed from None
    if not data:
        raise Closed
    packed = attached[0][2] if attached else b""
    return data, [descriptor for (descriptor,) in messages.DESCRIPTOR.iter_unpack(packed)]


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
        self.inbox: list[int] | None = None  # if set, it gets the descriptors that arrive
        self.serve_trap: Callable[[], object] | None = None
        self.bell: socket.socket | None = None  # `on_bell` is called if it is readable in a wait
        self.on_bell: Callable[[], object] = int
        self._listener = -1
        self._reads_before_trap: int | None = None  # None: no trapped call is known to wait

    def attend_to(self, listener: int) -> None:
        """From now on, any wait for the peer also serves its trapped calls.

        A thread that waits in one may hold the lock that another needs to finish its frame.
        """
        self._listener = listener
        self._poller = self._poller_for(select.POLLIN)

    def send(self, value: object, adapt: wire.Adapt = wire.refuse) -> None:
        self.send_frame(wire.encode(value, adapt))

    def receive(self, revive: wire.Revive | None = None) -> Any:
        return wire.decode(self.receive_body(), revive, self.checkpoint)

    def send_frame(self, frame: bytes) -> None:
        flags = NO_SIGPIPE if self.deadline is None else _NO_WAIT
        rest: bytes | memoryview = frame
        while True:
            try:
                if (sent := self.socket.send(rest, flags)) == len(rest):
                    return
                rest = memoryview(rest)[sent:]
            except BlockingIOError:
                if (self._listener, select.POLLIN) in self._wait(self._poller_for(select.POLLOUT)):
                    self._serve_trap()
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

    @property
    def has_unread(self) -> bool:
        """Whether something has been taken off the socket, and not yet received."""
        return bool(self._received)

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

    def checkpoint(self) -> None:
        gil_fairness.give_way()
        self.check_deadline()

    def _poller_for(self, event: int) -> "select.poll":
        poller = select.poll()
        if self._listener >= 0:  # first, so that a frame sent before a trapped call shows with it
            poller.register(self._listener, select.POLLIN)
        poller.register(self.socket, event)
        return poller

    def _read(self) -> bytes:
        if self.serve_trap:
            self._serve_until_readable()
        elif not (self.is_eager and self._watch()) and self.deadline is not None:
            self._wait_to_read()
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
        if self._reads_before_trap:
            self._reads_before_trap = self._reads_before_trap - 1 if len(data) == _READ_BYTES else 0
        return data

    def _serve_until_readable(self) -> None:
        """A trapped call takes its turn after the frames that were sent before it."""
        while True:
            if self._reads_before_trap == 0:
                self._serve_trap()
            ready = (self.is_eager and self._watch()) or self._wait_to_read()
            has_data = ready[-1][0] != self._listener
            if ready[0] == (self._listener, select.POLLIN):
                waited = self._reads_before_trap or _MOST_READS_BEFORE_A_TRAP
                self._reads_before_trap = waited if has_data else 0
            if has_data:
                return

    def _serve_trap(self) -> None:
        self._reads_before_trap = None
        self.checkpoint()
        if self.serve_trap:
            self.serve_trap()

    def _watch(self) -> list[tuple[int, int]]:
        """Spin for a moment, and give what became ready. Each miss makes later waits skip this."""
        if self._unwatched:
            self._unwatched -= 1
            return []
        end = time.monotonic() + _WATCH_SECONDS
        while time.monotonic() < end:
            if ready := self._poller.poll(0):
                self._penalty -= self._penalty > 0
                return ready
            os.sched_yield()
        self._unwatched = self._penalty
        self._penalty = min(2 * self._penalty + 1, _MOST_WAITS_UNWATCHED)
        return []

    def _wait_to_read(self) -> list[tuple[int, int]]:
        if self.bell is None:
            return self._wait(self._poller)
        poller = self._poller_for(select.POLLIN)
        poller.register(self.bell, select.POLLIN)
        while (ready := self._wait(poller))[-1][0] == self.bell.fileno():
            self.on_bell()
        return ready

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
