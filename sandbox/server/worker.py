"""A worker's life from its fork to its exit.

The worker confines itself, reports that it is ready, waits for a job, applies that job's limits,
and then lets the program serve the job.
"""

import contextlib
import gc
import os
import socket
from collections.abc import Callable
from typing import NoReturn

from .. import procfs
from ..program import HEADROOM_MB, Program, supervisor_socket
from ..protocol import messages
from ..protocol.channel import Channel
from ..protocol.descriptors import Closed, receive_with_descriptors, send_with_descriptors
from . import memory, rlimits

_IDLE_SECONDS = 0.012  # a worker that is wanted sooner would only lose time by warming up
_FAULT = 70  # the exit code that sysexits.h has for a fault in the software
_DESCRIPTORS = messages.frame(messages.Descriptors())


def silence(*descriptors: int) -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(nothing, descriptor)
    os.close(nothing)


class WorkerLife:
    """The fork server makes one instance, and each forked worker calls `live` on its copy."""

    def __init__(
        self,
        channel: Channel,
        program: Program,
        enter_boundary: Callable[[], list[int]] | None,
        *,
        runs_scripts: bool,
        is_trapped: bool,
        is_watched: bool,
    ) -> None:
        self._channel = channel
        self._program = program
        self._enter_boundary = enter_boundary
        self._runs_scripts, self._is_trapped = runs_scripts, is_trapped
        self._cap_memory = rlimits.cap_writable_memory if is_watched else rlimits.cap_address_space
        self._is_watched = is_watched
        self._for_the_host: list[int] = []
        self.record_size()

    def record_size(self) -> None:
        """Record the server's size whenever it has grown. A job's memory counts from this size."""
        gc.freeze()  # otherwise the first collection in each worker would copy every page
        if self._is_watched:
            self._size, self.held = procfs.size("self", b"VmData"), memory.held("self")
        else:
            self._size, self.held = rlimits.address_space_in_use(), 0

    def live(self, own_socket: int) -> NoReturn:
        exit_code = _FAULT
        try:
            # The worker's own socket takes the place of the server's, which it must not keep.
            os.dup2(own_socket, self._channel.socket.fileno(), inheritable=False)
            os.close(own_socket)
            # Open these anew, since flags set on an inherited descriptor would reach later workers.
            silence(0, 1, 2)
            if self._confine():
                self._serve()
            exit_code = 0
        except Closed:
            exit_code = 0
        except MemoryError:
            exit_code = messages.OUT_OF_MEMORY
        except BaseException as error:
            with contextlib.suppress(BaseException):
                self._channel.send_frame(messages.frame(messages.Fault(_trace_of(error))))
        finally:
            os._exit(exit_code)

    def _confine(self) -> bool:
        for_the_host = self._for_the_host
        try:
            if self._runs_scripts:
                for_the_host += map(_pipe_at, (1, 2))
            if self._runs_scripts and not self._is_trapped:
                near, far = (end.detach() for end in socket.socketpair())
                os.dup2(near, supervisor_socket(self._channel), inheritable=False)
                os.close(near)
                for_the_host.append(far)
            # RLIMIT_NPROC counts threads too, which are allowed where calls are trapped.
            if not self._is_trapped:
                rlimits.forbid_processes()
            for_the_host += self._enter_boundary() if self._enter_boundary else []
        except OSError as error:
            self._channel.send_frame(messages.frame(messages.Unconfined(str(error.strerror))))
            return False
        ready = messages.frame(messages.Ready(os.getpid(), self.held))
        if for_the_host:  # this pays the page faults of `_hand_over` in advance
            send_with_descriptors(self._channel.socket, ready)
        else:
            self._channel.send_frame(ready)
        return True

    def _hand_over(self) -> None:
        """Send the host the worker's pipes and seccomp listener.

        This waits for the job, since the kernel limits the descriptors that one user has in
        transit.
        """
        send_with_descriptors(self._channel.socket, _DESCRIPTORS, *self._for_the_host)
        # With the listener, a script could answer its own calls.
        for descriptor in self._for_the_host:
            os.close(descriptor)

    def _serve(self) -> None:
        if not self._channel.has_news(within=_IDLE_SECONDS):
            self._program.warm()
        data, files = receive_with_descriptors(self._channel.socket, messages.ALLOWANCE.size)
        allowance = messages.Allowance(*messages.ALLOWANCE.unpack(data))
        if self._for_the_host:
            self._hand_over()
        # The memory limit is set after the job is received, since decoding a value takes twice its
        # size.
        job = self._channel.receive(self._program.revive)
        self._cap_memory(self._size + ((allowance.memory_mb + HEADROOM_MB) << 20))
        rlimits.cap_descriptors(allowance.descriptors)
        if allowance.cpu_seconds:
            rlimits.cap_cpu(allowance.cpu_seconds)
        self._program.serve(self._channel, job, files[0] if files else None)


def _pipe_at(number: int) -> int:
    """Make `number` the writing end of a new pipe, and return the reading end."""
    reading, writing = os.pipe()
    os.dup2(writing, number)
    os.close(writing)
    return reading


def _trace_of(error: BaseException) -> str:
    """Format a traceback without the module `traceback`, which would open the source files."""
    lines, at = [], error.__traceback__
    while at:
        code = at.tb_frame.f_code
        lines.append(f"{code.co_filename}, line {at.tb_lineno}, in {code.co_name}")
        at = at.tb_next
    return "\n".join([*lines[-20:], f"{type(error).__name__}: {error}"])
