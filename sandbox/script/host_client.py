"""A script's line to the host: calls that wait for an answer, messages that don't, and the stop."""

import builtins
import gc
import os
import signal
from collections.abc import Callable
from threading import RLock, get_ident
from types import FrameType
from typing import Any

from .. import cpython, messages, wire
from ..channel import Channel

_ALARM = int(signal.SIGALRM)
_MOST_WARNINGS = 20
_LONGEST_TIMER_SECONDS = 1e8
_AGAIN_SECONDS = 0.025  # a stop can get lost, in a finalizer or inside an event loop


class Stopped(KeyboardInterrupt):
    """The run is past a limit. As a KeyboardInterrupt, it gets through asyncio and unittest."""


class HostClient:
    channel: Channel

    def __init__(self) -> None:
        self._unanswered = 0
        self._turn = RLock()  # one thread at a time has the line
        self._busy_thread: int | None = None
        self._stop_is_due = False
        self._warned: set[str] = set()

    def begin(self, seconds: float) -> None:
        """Raise Stopped in the script after that time. The host stops it anyway, soon after."""
        self._warned.clear()
        cpython.set_signal_handler(_ALARM, self._on_alarm)
        signal.setitimer(signal.ITIMER_REAL, min(seconds, _LONGEST_TIMER_SECONDS), _AGAIN_SECONDS)

    def end(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)

    def send(self, frame: bytes) -> None:
        self._undisturbed(self.channel.send_frame, frame)

    def tell(self, message: tuple[object, ...]) -> None:
        self.send(messages.frame(message))

    def ask(self, frame: bytes, revive: wire.Revive | None = None) -> Any:
        answer = self._undisturbed(self._exchange, frame, revive)
        if type(answer) is messages.Raised:
            raise getattr(builtins, answer.exception)(answer.message)
        return answer if type(answer) is messages.Refused else answer.value

    def receive(self, revive: wire.Revive) -> Any:
        """The host's next message that is not the answer to a call."""
        while self._unanswered:
            self.channel.receive_body()
            self._unanswered -= 1
        return messages.recognize(self._undisturbed(self.channel.receive, revive))

    def conclude(self, frame: bytes, revive: wire.Revive) -> Any:
        """Send a script's last word. No other thread gets one in before the next request."""
        with self._turn:
            self.send(frame)
            return self.receive(revive)

    def warn(self, text: str) -> None:
        if text not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(text)
            self.tell(messages.Warned(text[:1000]))

    def _exchange(self, frame: bytes, revive: wire.Revive | None) -> Any:
        try:
            self.channel.send_frame(frame)
            self._unanswered += 1
            while self._unanswered:  # more than one, if an exception cut an earlier call short
                body = self.channel.receive_body()
                self._unanswered -= 1
        except MemoryError:
            os._exit(messages.OUT_OF_MEMORY)  # part of a frame is lost, so nothing more can be said
        answer = messages.recognize(wire.decode(body, revive))
        if type(answer) is messages.Stopped:
            signal.setitimer(signal.ITIMER_REAL, _AGAIN_SECONDS, _AGAIN_SECONDS)
            self._stop_is_due = True
        return answer

    def _undisturbed(self, action: Callable[..., Any], *arguments: object) -> Any:
        """Neither the stop nor a finalizer, such as a file's, may cut into a frame."""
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

    def _on_alarm(self, _: int, frame: FrameType | None) -> None:
        while frame:
            if frame.f_code.co_filename == "<frozen importlib._bootstrap>":
                return  # half an import would break the session; the alarm comes again
            frame = frame.f_back
        if self._busy_thread != get_ident():
            raise Stopped
        self._stop_is_due = True


host = HostClient()
