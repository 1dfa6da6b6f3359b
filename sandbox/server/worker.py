"""A worker's life, from the fork to its exit: confine it, wait for its job, limit it, and serve."""

import contextlib
import os
from collections.abc import Callable
from typing import NoReturn

from .. import messages
from ..channel import Channel, Closed, receive_with_descriptor
from ..program import RESERVE_MB, Program
from . import rlimits

_IDLE_SECONDS = 0.012  # a worker that is wanted sooner would only lose time by warming up
_FAULT = 70  # the exit code that sysexits.h has for a fault in the software


def silence(*descriptors: int) -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(nothing, descriptor)
    os.close(nothing)


class WorkerLife:
    """Made once in the fork server, and lived by each worker."""

    def __init__(
        self, channel: Channel, program: Program, enter_boundary: Callable[[], None] | None
    ) -> None:
        self._channel = channel
        self._program = program
        self._enter_boundary = enter_boundary
        self._size = rlimits.address_space_in_use()

    def live(self, own_socket: int) -> NoReturn:
        exit_code = _FAULT
        try:
            # The worker's own socket takes the place of the server's, which it must not keep.
            os.dup2(own_socket, self._channel.socket.fileno())
            os.close(own_socket)
            silence(0, 1, 2)  # afresh: flags set on an inherited one would reach later workers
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
        try:
            rlimits.forbid_processes()
            if self._enter_boundary:
                self._enter_boundary()
        except OSError as error:
            self._channel.send_frame(messages.frame(messages.Unconfined(str(error.strerror))))
            return False
        self._channel.send_frame(messages.WORKER_IS_READY)
        return True

    def _serve(self) -> None:
        if not self._channel.has_news(within=_IDLE_SECONDS):
            self._program.warm()
            rlimits.warm()
        data, file = receive_with_descriptor(self._channel.socket, messages.ALLOWANCE.size)
        allowance = messages.Allowance(*messages.ALLOWANCE.unpack(data))
        # The limit comes after the job, since decoding takes twice the room that its value does.
        job = self._channel.receive(self._program.revive)
        rlimits.cap_address_space(self._size + ((allowance.memory_mb + RESERVE_MB) << 20))
        if allowance.cpu_seconds:
            rlimits.cap_cpu(allowance.cpu_seconds)
        self._program.serve(self._channel, job, file)


def _trace_of(error: BaseException) -> str:
    """Without the module `traceback`, which would open the source files."""
    lines, at = [], error.__traceback__
    while at:
        code = at.tb_frame.f_code
        lines.append(f"{code.co_filename}, line {at.tb_lineno}, in {code.co_name}")
        at = at.tb_next
    return "\n".join([*lines[-20:], f"{type(error).__name__}: {error}"])
