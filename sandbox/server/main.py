"""The fork server: loads a program once, forks its workers, and stops them on time.

It has one thread and never sees a script or its data, so a worker inherits neither.
"""

import gc
import importlib.machinery
import os
import select
import signal
import socket
import sys
import time
import types
from collections.abc import Callable
from typing import Any, NoReturn, Protocol

from .. import messages
from ..channel import Channel, Closed
from . import rlimits

_ROOM_FOR_ONE = socket.CMSG_LEN(messages.DESCRIPTOR.size)
_REAP_EVERY_SECONDS = 0.05
_IDLE_SECONDS = 0.012  # a worker that is wanted sooner would only lose time by rehearsing


class Program(Protocol):
    """What workers run. A recipe's module has a class of this name and shape."""

    readable: list[str]  # the files and folders that a worker may read

    def __init__(self, settings: Any, *, confined: bool, may_open: bool) -> None:
        """Load what workers need; without `may_open`, all that they will ever need."""

    def warm(self) -> None:
        """Touch the memory that real work will, so that its page faults are paid in advance."""

    def serve(self, channel: Channel, cap_memory: Callable[[int], None]) -> None:
        """Do one job. `cap_memory` takes the megabytes that the worker may grow by."""


def main() -> None:
    control = Channel(socket.socket(fileno=os.dup(0)))
    _forget_the_host()
    module, folders, settings, isolation = control.receive()
    confined = isolation == "kernel"
    landlock_abi = 0
    enter_boundary: Callable[[], None] | None = None
    if confined:
        from .linux import confine, landlock

        landlock_abi = landlock.abi()
    may_open = landlock_abi > 0 or not confined
    try:
        program = _load(module, folders, settings, confined=confined, may_open=may_open)
    except messages.Unloadable as error:
        return control.send(error.args)
    if confined:
        try:
            enter_boundary = confine.Boundary(landlock_abi, program.readable).enter
        except OSError as error:
            return control.send((messages.UNCONFINED, error.strerror or str(error)))
    rlimits.apply_fixed()
    _silence(2)  # until now, the host was reading it for the cause of a failed start
    program.warm()
    gc.freeze()  # or the first collection in each worker would copy every page
    gc.enable()
    server = _Server(control.socket, program, enter_boundary)
    control.send((messages.READY, landlock_abi))
    try:
        server.serve()
    finally:
        server.stop_all()
    os._exit(0)  # the host is waiting, and there is nothing to tidy


def _forget_the_host() -> None:
    """Undo what survives exec."""
    _silence(0)
    os.environ.clear()
    sys.argv[:] = ["script"]
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, a worker's pid could be reused


def _silence(*descriptors: int) -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(nothing, descriptor)
    os.close(nothing)


def _load(module: str, folders: tuple[str, ...], settings: object, **options: bool) -> Program:
    """Import the program without the host-side code that its packages' `__init__` would bring."""
    names = module.split(".")
    for depth in range(2, len(names)):
        package = types.ModuleType(".".join(names[:depth]))
        package.__path__ = [os.path.join(sys.modules[names[0]].__path__[0], *names[1:depth])]
        sys.modules.setdefault(package.__name__, package)
    standard = sys.path[:]
    sys.path += folders
    loaded = importlib.import_module(module)
    sys.path[:] = standard
    program: Program = loaded.Program(settings, **options)
    # A worker may not list the standard library's folder, so the importer lists it now.
    importlib.machinery.PathFinder.find_spec("no such module")
    return program


class _Server:
    def __init__(
        self, control: socket.socket, program: Program, enter_boundary: Callable[[], None] | None
    ) -> None:
        self._control = control
        self._channel = Channel(control)  # each worker's, once its socket is in that place
        self._program = program
        self._enter_boundary = enter_boundary
        self._size = rlimits.address_space_in_use()
        self._pids: dict[int, int] = {}  # not reaped until the host lets go, so never reused
        self._timers: dict[int, tuple[float, int]] = {}  # when, and which signal
        self._paused: set[int] = set()
        self._dying: list[int] = []

    def serve(self) -> None:
        """Obey the host until it closes the socket, which its death does too."""
        while True:
            if select.select([self._control], [], [], self._tidy())[0]:
                order, attached, _, _ = self._control.recvmsg(messages.ORDER.size, _ROOM_FOR_ONE)
                if not order:
                    return
                descriptors = messages.DESCRIPTOR.unpack(attached[0][2]) if attached else ()
                self._obey(*messages.ORDER.unpack(order), *descriptors)

    def stop_all(self) -> None:
        for number in list(self._pids):
            self._stop(number)
        for pid in self._dying:
            os.waitpid(pid, 0)

    def _obey(self, order: bytes, number: int, seconds: float, descriptor: int = -1) -> None:
        if order == messages.FORK and descriptor >= 0:
            self._stop(int(seconds))
            try:
                self._pids[number] = os.fork() or self._be_worker(descriptor)
            except OSError:
                pass  # the host sees the socket close
            finally:
                os.close(descriptor)
        elif order == messages.STOP_AFTER and number in self._pids:
            self._timers[number] = (time.monotonic() + seconds, signal.SIGKILL)
            if number in self._paused:
                self._paused.remove(number)
                os.kill(self._pids[number], signal.SIGCONT)
        elif order == messages.PAUSE_AFTER and number in self._pids:
            self._timers[number] = (time.monotonic() + seconds, signal.SIGSTOP)
        elif order == messages.STOP:
            self._stop(number)
        elif order == messages.STOP_AND_REPORT:
            status = os.waitpid(self._dying.pop(), 0)[1] if self._stop(number) else 0
            self._control.sendall(messages.REPORT.pack(number, os.waitstatus_to_exitcode(status)))

    def _stop(self, number: int) -> bool:
        self._timers.pop(number, None)
        self._paused.discard(number)
        if pid := self._pids.pop(number, None):
            os.kill(pid, signal.SIGKILL)
            self._dying.append(pid)
        return bool(pid)

    def _tidy(self) -> float:
        """Signal the overdue and reap the dead. Returns how long until there may be more."""
        now = time.monotonic()
        for number in [number for number, (due, _) in self._timers.items() if due <= now]:
            os.kill(self._pids[number], sent := self._timers.pop(number)[1])
            if sent == signal.SIGSTOP:
                self._paused.add(number)
        self._dying = [pid for pid in self._dying if not os.waitpid(pid, os.WNOHANG)[0]]
        longest = _REAP_EVERY_SECONDS if self._dying else 3600.0
        return min([longest, *(due - now for due, _ in self._timers.values())])

    def _be_worker(self, descriptor: int) -> NoReturn:
        exit_code = 1
        try:
            # The worker's own socket takes the place of the server's, which it must not keep.
            os.dup2(descriptor, self._control.fileno())
            os.close(descriptor)
            _silence(0, 1, 2)  # afresh: flags set on an inherited one would reach later workers
            channel = self._channel
            try:
                rlimits.forbid_processes()
                if self._enter_boundary:
                    self._enter_boundary()
            except OSError as error:
                channel.send((messages.UNCONFINED, error.strerror))
                raise
            channel.send_frame(messages.WORKER_IS_READY)
            if not channel.has_news(within=_IDLE_SECONDS):
                self._program.warm()
            self._program.serve(channel, self._cap_memory)
        except Closed:
            exit_code = 0
        except MemoryError:
            exit_code = messages.OUT_OF_MEMORY
        finally:
            os._exit(exit_code)

    def _cap_memory(self, megabytes: int) -> None:
        rlimits.cap_address_space(self._size + (megabytes << 20))
