"""The host's handle of a worker: its socket, its deadline, and its end."""

import contextlib
import errno
import os
import signal
import socket
import time
import weakref
from collections.abc import Callable

from .. import procfs
from ..protocol import messages
from ..protocol.channel import Channel
from ..protocol.descriptors import NO_SIGPIPE, send_with_descriptors
from ..protocol.messages import Answer
from . import forks
from .launcher import ForkServer

_PAUSE_AFTER_SECONDS = 0.02


class Worker:
    """The host's handle of one confined process, which does one job."""

    def __init__(self, server: ForkServer) -> None:
        """Make the handle of a future process: one that `fork` orders, or a session's branch."""
        with forks.postponed:
            connection, self.far_end = socket.socketpair()
            self.channel = Channel(connection)
            forks.watch(self)
        if self.far_end.gettimeout() is not None:  # from socket.setdefaulttimeout
            self.far_end.setblocking(True)
        self.server = server
        self.number = number = next(server.worker_numbers)
        self.lacks_a_descriptor = False  # if true, the fork could not be ordered
        self.report: object = None  # its first message, once that has been read
        self.memory_mb = 0  # if set, the server kills the worker when it holds more
        self.grace = 0.0  # the server sends the stop signal this long before the deadline
        self._ending: Answer | None = None
        self.when_closed: Callable[[], object] = int
        self._pause_due = 0.0
        self._received: list[int] = []
        self.channel.inbox = self._received if server.pool_size else None
        ends = connection, self.far_end
        self._release = weakref.finalize(self, _release, server, number, self._received, *ends)

    def fork(self) -> None:
        """Order the process. If the order can't be sent, the worker's socket shows as closed."""
        try:
            self.server.fork(self.number, self.far_end)
        except OSError as error:
            self.lacks_a_descriptor = error.errno == errno.EMFILE
        finally:
            self.far_end.close()

    @property
    def output_pipes(self) -> list[int]:
        return self._received[:2]

    @property
    def for_supervisor(self) -> list[int]:
        """The descriptors for a supervisor. The first is readable while a call is waiting."""
        return self._received[2:]

    def take_up_descriptors(self) -> None:
        """Wait for the descriptors that a worker sends with its first job. Accept no later ones."""
        if self.channel.inbox is not None:
            self.channel.receive_body()
            # The kernel drops descriptors if the host has no room for them.
            if len(self.for_supervisor) < (3 if self.server.started.trapped else 1):
                raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
            self.channel.inbox = None

    def new_output_pipes(self) -> list[int]:
        """Make the output pipes of a branch, and return their writing ends."""
        self.channel.inbox, ends = None, []
        for _ in range(2):
            reading, writing = os.pipe()
            self._received.append(reading)
            ends.append(writing)
        return ends

    def allow(self, allowance: messages.Allowance, file: int | None = None) -> None:
        """Send the limits, before the first frame. If the worker is dead, that frame will fail."""
        data = pack_allowance(allowance)
        with contextlib.suppress(ConnectionError):
            if file is None:
                self.channel.socket.send(data, NO_SIGPIPE)
            else:
                send_with_descriptors(self.channel.socket, data, file)

    def set_deadline(self, deadline: float) -> None:
        """Set the deadline, which both the host and the fork server enforce.

        Telling the server costs a message. A session's quick step can skip it, because the pause
        that the last step ordered would stop the worker soon enough. If the step turns out to be
        slow, the server is told then.
        """
        self.channel.deadline = deadline
        self.channel.when_slow = self.enforce_deadline
        if self._pause_due - time.monotonic() < _PAUSE_AFTER_SECONDS / 4:
            self.enforce_deadline()

    def enforce_deadline(self) -> None:
        """Have the server kill the worker on time, even if the host is busy. Also resume it."""
        if self.channel.when_slow and self.channel.deadline is not None:
            self.channel.when_slow, self._pause_due = None, 0
            self.server.order(
                messages.STOP_AFTER,
                self.number,
                self.channel.deadline - time.monotonic(),
                self.memory_mb,
                self.grace,
            )

    def begin_wait(self, most_seconds: float) -> None:
        """Extend the deadline by the time for which the worker is idle, until `end_wait`."""
        self.enforce_deadline()
        self.channel.deadline = (self.channel.deadline or 0) + most_seconds
        self.server.order(messages.BEGIN_WAIT, self.number, most_seconds)

    def end_wait(self) -> float:
        """Return the worker's idle seconds in the wait. The caller must set the deadline again."""
        return self.server.ask(messages.END_WAIT, self.number).value / 1e6

    def alarm(self, grace: float) -> None:
        """Interrupt the script, and kill the worker unless `end_alarm` is called within `grace`.

        Any thread may call this.
        """
        self.server.order(messages.ALARM, self.number, grace)

    def end_alarm(self) -> None:
        self.server.ask(messages.END_ALARM, self.number)
        self._pause_due = 0  # the alarm took the place of any pause

    def kill(self) -> None:
        """Kill the worker without waiting for its exit. Any thread may call this."""
        self.server.order(messages.STOP_AFTER, self.number, 0)

    def pause_soon(self) -> None:
        """Have the server suspend the worker shortly. Steps in quick succession share one order."""
        self.channel.when_slow = None
        if self._pause_due - (now := time.monotonic()) < _PAUSE_AFTER_SECONDS / 2:
            self._pause_due = now + _PAUSE_AFTER_SECONDS
            self.server.order(messages.PAUSE_AFTER, self.number, _PAUSE_AFTER_SECONDS)

    def stop(self) -> int:
        """Kill the worker, and return its exit code or minus the signal.

        Its frames stay readable.
        """
        if not self._ending:
            self._ending = self.server.ask(messages.STOP_AND_REPORT, self.number, -signal.SIGKILL)
        return self._ending.value

    def cpu_seconds(self) -> float:
        """Return the worker's CPU time so far, or 0 if that is unknown until it is stopped."""
        if self._ending:
            return self._ending.cpu_seconds
        try:
            return procfs.cpu_seconds(self._pid)
        except OSError:  # it has died, or this is not Linux
            return 0.0

    def peak_bytes(self) -> int:
        """Return the worker's peak resident size, or 0 if that is unknown until it is stopped."""
        if self._ending:
            return self._ending.peak_bytes
        try:
            return procfs.size(self._pid, b"VmHWM")
        except OSError:
            return 0

    @property
    def _pid(self) -> int:
        assert isinstance(self.report, messages.Ready)
        return self.report.pid

    def close(self) -> None:
        self.channel.when_slow = None
        self.channel.ignore()
        self._release()
        self.when_closed()

    def after_fork(self) -> None:
        """Make the worker look dead to whatever holds it in the child, such as an open PDF."""
        _close(self._received, self.far_end)
        if (descriptor := self.channel.socket.fileno()) >= 0:
            try:
                dead, peer = socket.socketpair()
            except OSError:
                return self.channel.socket.close()
            with dead, peer:
                dead.setblocking(True)
                os.dup2(dead.fileno(), descriptor, inheritable=False)


def _release(server: ForkServer, number: int, received: list[int], *ends: socket.socket) -> None:
    server.order(messages.STOP, number)
    _close(received, *ends)


def _close(received: list[int], *ends: socket.socket) -> None:
    while received:
        os.close(received.pop())
    for end in ends:
        end.close()


def pack_allowance(allowance: messages.Allowance) -> bytes:
    return messages.ALLOWANCE.pack(min(allowance.memory_mb, 1 << 40), *allowance[1:])


def log_fault(fault: messages.Fault) -> None:
    """Log a worker's traceback. It names paths of the host, so only the application may see it."""
    import logging  # slow to load

    trace = "\n".join(ascii(line)[1:-1] for line in fault.trace[-5000:].split("\n"))
    logging.getLogger("capsand").error("A worker failed in capsand's own code:\n%s", trace)


def describe_exit(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exited with status {exit_code}"
    return f"was ended by signal {-exit_code} ({signal.strsignal(-exit_code)})"
