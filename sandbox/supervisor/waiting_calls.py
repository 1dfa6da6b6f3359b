"""Trapped calls that block: opening a FIFO, and connecting to a socket whose queue is full.

The supervisor must not block, so it retries each call at every periodic check. A call is dropped
when its caller has died, and is interrupted when its caller has a signal to handle.
"""

import contextlib
import ctypes
import errno
import os
import select
from collections.abc import Callable
from typing import NamedTuple

from ..files.beneath import closing
from .listener import ANSWERED, Listener
from .processes.process import Process

_ERESTARTSYS = (
    512  # the kernel restarts the call if the handler has SA_RESTART, and else gives EINTR
)
_SPLICE_F_NONBLOCK = 2


class WaitingCall(NamedTuple):
    call: int
    process: Process
    thread: int
    attempt: Callable[[], bool]  # answers the call and returns True, once it can be made
    held: contextlib.ExitStack


class WaitingCalls:
    def __init__(self, listener: Listener) -> None:
        self.on_first: Callable[[], None] = lambda: None
        self._listener = listener
        self._waiting: list[WaitingCall] = []

    @property
    def has_any(self) -> bool:
        return bool(self._waiting)

    def add(self, waiting: WaitingCall) -> int:
        self._waiting.append(waiting)
        for _ in range(2):  # a new reader unblocks a waiting writer, which unblocks the reader
            self.retry()
        if self._waiting:
            self.on_first()
        return ANSWERED

    def _drop_dead_callers(self) -> None:
        for waiting in self._waiting[:]:
            if not self._listener.is_waiting(waiting.call):
                self._end(waiting)

    def retry(self) -> None:
        self._drop_dead_callers()
        for waiting in self._waiting[:]:
            try:
                if not waiting.attempt():
                    if not waiting.process.has_signal_for(waiting.thread):
                        continue
                    self._listener.answer(waiting.call, -_ERESTARTSYS)
            except OSError as error:
                self._listener.answer(waiting.call, -(error.errno or errno.EIO))
            self._end(waiting)

    def close(self) -> None:
        while self._waiting:
            self._waiting.pop().held.close()

    def open_fifo(self, call: int, process: Process, thread: int, pin: int, flags: int) -> int:
        """Answer an open of the FIFO that `pin` holds, once its other end is open too."""
        self._drop_dead_callers()  # a dead reader must not take the next writer's data
        access, is_blocking = flags & os.O_ACCMODE, not flags & os.O_NONBLOCK
        held, opened = contextlib.ExitStack(), list[int]()
        held.callback(os.close, pin)

        def attempt() -> bool:
            if not opened:
                try:
                    opened.append(os.open(f"/proc/self/fd/{pin}", access | os.O_NONBLOCK))
                except OSError as error:
                    if error.errno == errno.ENXIO and is_blocking:  # it has no reader yet
                        return False
                    raise
                held.callback(os.close, opened[0])
            if is_blocking and access == os.O_RDONLY and not _has_had_a_writer(opened[0]):
                return False
            os.set_blocking(opened[0], is_blocking)
            self._listener.answer_with(call, os.dup(opened[0]), flags)
            return True

        return self.add(WaitingCall(call, process, thread, attempt, held))

    def _end(self, waiting: WaitingCall) -> None:
        self._waiting.remove(waiting)
        waiting.held.close()


def _has_had_a_writer(reader: int) -> bool:
    """Return whether a writer has opened the FIFO.

    `poll` shows data, or a writer that has left. A writer that is still silent makes `tee` fail
    with EAGAIN, whereas it returns 0 if there is no writer.
    """
    (poller := select.poll()).register(reader, select.POLLIN)
    if poller.poll(0):
        return True
    out, into = os.pipe()
    with closing(out), closing(into):
        return bool(ctypes.CDLL(None).tee(reader, into, ctypes.c_size_t(1), _SPLICE_F_NONBLOCK))
