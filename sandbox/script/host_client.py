"""A worker's connection to the host. It carries calls and notices, and handles the stop signal."""

import builtins
import gc
import os
from collections.abc import Callable
from threading import RLock, get_ident
from types import FrameType
from typing import Any

from .. import cpython
from ..protocol import messages, wire
from ..protocol.channel import Channel

_MOST_WARNINGS = 20

# The arguments are a frame, whether it gets an answer, and the folder from which its relative paths
# start, if it has any.
Forward = Callable[[bytes, bool, str | None], bytes]


class Stopped(KeyboardInterrupt):
    """The run is past a limit. As a KeyboardInterrupt, it gets through asyncio and unittest."""


class HostClient:
    channel: Channel

    def __init__(self) -> None:
        self.start_afresh(None)

    def start_afresh(self, forward: Forward | None) -> None:
        """Reset the state. A forked child has no channel, and passes its frames to `forward`."""
        self.forward = forward
        self.has_called = False  # whether this run or step has called a capability
        self._unanswered = 0
        self._turn = RLock()  # one thread at a time uses the channel
        self._busy_thread: int | None = None
        self._is_timed = self._stop_is_due = False
        self._warned: set[str] = set()
        self._done: set[int] = set()  # tickets for which nobody is waiting yet
        self._waiting: dict[int, Callable[[], None]] = {}

    def begin(self) -> None:
        """Begin a run or step. From now on, the fork server's stop signal raises Stopped."""
        self._warned.clear()
        self._done.clear()
        # Wake the threads whose calls were cancelled when an earlier step ended.
        while self._waiting:
            self._waiting.popitem()[1]()
        self.has_called = False
        self.resume()

    def resume(self) -> None:
        """Undo `end`, to run more of the script's code. Calls that are under way go on."""
        self._is_timed = True
        cpython.set_signal_handler(messages.STOP_SIGNAL, self._on_stop)

    def end(self) -> None:
        self._is_timed = False

    def send(self, frame: bytes) -> None:
        if self.forward:
            self._uninterrupted(self.forward, frame, False, None)
        else:
            self._uninterrupted(self.channel.send_frame, frame)

    def tell(self, message: tuple[object, ...]) -> None:
        self.send(messages.frame(message))

    def exchange(self, frame: bytes) -> bytes:
        """Return the body of the answer to a child's frame."""
        return bytes(self._uninterrupted(self._exchange, frame))

    def ask(
        self, frame: bytes, revive: wire.Revive | None = None, folder: str | None = None
    ) -> Any:
        answer = self._uninterrupted(self._answer_to, frame, revive, folder)
        if type(answer) is messages.Raised:
            raise getattr(builtins, answer.exception)(answer.message)
        return answer.value if type(answer) is messages.Returned else answer

    def receive(self, revive: wire.Revive) -> Any:
        """Return the host's next message that is not the answer to a call."""
        return self._uninterrupted(self._next_request, revive)

    def when_done(self, ticket: int, action: Callable[[], None]) -> None:
        """Call `action` when a call has ended, on whichever thread reads that news."""
        with self._turn:
            self._waiting[ticket] = action
            if ticket in self._done:
                self._done.remove(ticket)
                self._waiting.pop(ticket)()

    def take_news(self) -> None:
        self._uninterrupted(self._read_while, self.channel.has_news)

    def conclude(self, frame: bytes, revive: wire.Revive) -> Any:
        """Send a step's last frame, and hold the channel until the next request has come."""
        with self._turn:
            self.send(frame)
            return self.receive(revive)

    def warn(self, text: str) -> None:
        if text not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(text)
            self.tell(messages.Warned(text[:1000]))

    def _answer_to(self, frame: bytes, revive: wire.Revive | None, folder: str | None) -> Any:
        body = self.forward(frame, True, folder) if self.forward else self._exchange(frame)
        answer = messages.recognize(wire.decode(body, revive))
        self._stop_is_due |= type(answer) is messages.Stopped
        return answer

    def _exchange(self, frame: bytes) -> bytes | bytearray:
        try:
            self.channel.send_frame(frame)
            self._unanswered += 1
            # Several answers are due if an exception interrupted an earlier call.
            while self._unanswered:
                body = self._read()
            # No event loop would be woken for data that is already buffered.
            if self.channel.has_unread:
                self._read_while(lambda: self.channel.has_unread)
        except MemoryError:
            os._exit(messages.OUT_OF_MEMORY)  # part of a frame is lost, so the channel is unusable
        return body

    def _next_request(self, revive: wire.Revive) -> Any:
        while True:
            is_late_answer, body = self._unanswered, self._read()
            if not (is_late_answer or body.startswith(messages.START_OF_DONE)):
                return messages.recognize(wire.decode(body, revive))

    def _read_while(self, has_more: Callable[[], bool]) -> None:
        while has_more():
            self._read()

    def _read(self) -> bytes | bytearray:
        body = self.channel.receive_body()
        if not body.startswith(messages.START_OF_DONE):
            self._unanswered -= self._unanswered > 0
        elif (ticket := messages.recognize(wire.decode(body)).ticket) in self._waiting:
            self._waiting.pop(ticket)()
        else:
            self._done.add(ticket)
        return body

    def _uninterrupted(self, action: Callable[..., Any], *arguments: object) -> Any:
        """Run `action` so that neither the stop signal nor a finalizer can interrupt a frame."""
        with self._turn:
            if self._busy_thread:
                raise RuntimeError("a signal handler can't print or use a capability")
            self._busy_thread = get_ident()
            was_collecting = gc.isenabled()
            try:
                gc.disable()
                return action(*arguments)
            finally:
                self._busy_thread = None
                if was_collecting:
                    gc.enable()
                if self._stop_is_due:
                    self._stop_is_due = False
                    raise Stopped

    def _on_stop(self, _: int, frame: FrameType | None) -> None:
        while frame:
            if frame.f_code.co_filename == "<frozen importlib._bootstrap>":
                return  # half an import would break the session; the signal comes again
            frame = frame.f_back
        if not self._is_timed:  # the host's interrupt has come too early or too late
            return
        if self._busy_thread != get_ident():
            raise Stopped
        self._stop_is_due = True


host = HostClient()
