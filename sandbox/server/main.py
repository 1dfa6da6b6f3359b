"""The fork server: loads a program once, forks its workers, and stops them on time.

It never sees a script or its data, so a worker inherits neither.
"""

import collections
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

from ..program import Program, Surroundings
from ..protocol import messages
from ..protocol.channel import Channel
from ..protocol.descriptors import Closed, receive_with_descriptors
from ..protocol.messages import Order, Recipe
from . import memory, packages, readable, rlimits
from .waiting import Wait
from .worker import WorkerLife, silence

_FAR_DESCRIPTOR = 1000  # `select` takes none above 1023
_REAP_EVERY_SECONDS = 0.05
_ALARM_EVERY_SECONDS = 0.025
_SECONDS_BEFORE_CHORES = 0.2  # a process that runs one small script has ended by then
_LEAST_EXTENSION_SECONDS = 0.001
_NEEDS_LANDLOCK = "modules= needs Landlock, and this kernel has none: its workers can open no file."


def main() -> None:
    rlimits.allow_many_descriptors()
    # A worker's socket gets this number too, which is out of the way of a script's own descriptors.
    number = os.dup2(0, min(rlimits.most_descriptors(), _FAR_DESCRIPTOR) - 1, inheritable=False)
    control = Channel(socket.socket(fileno=number))
    _forget_the_host()
    recipe: Recipe = messages.recognize(control.receive())
    granted = messages.Packages(*recipe.packages or ([], {}, [], []))
    paths = readable.paths_for(recipe) + granted.readable
    is_confined = recipe.isolation == "kernel"
    runs_scripts, landlock_abi, trapped = recipe.pool_size > 0, 0, {}
    if is_confined:
        from .linux import confine, landlock, trapping

        landlock_abi = landlock.abi()
        trapped = trapping.trapped_calls() if runs_scripts and trapping.is_possible() else {}
    may_open = landlock_abi > 0 or not is_confined
    if granted.importable and not may_open:
        return control.send_frame(messages.frame(messages.Unloadable(_NEEDS_LANDLOCK, True)))
    names = {*granted.importable, *(name.partition(".")[0] for name in granted.preloaded)}
    enter_boundary: Callable[[], list[int]] | None = None
    try:
        program = _load(recipe, Surroundings(is_confined, may_open, bool(trapped), paths, names))
        paths += readable.loaded_packages(recipe)
        chores = collections.deque(program.chores)
        packages.load(granted, recipe.pool_size if trapped else 1)
        while chores and granted.preloaded:  # this start is slow anyway
            chores.popleft()()
        # A worker may not list the standard library's folder, so the importer lists it now.
        importlib.machinery.PathFinder.find_spec("no such module")
        if is_confined:
            channel = number if runs_scripts else None
            enter_boundary = confine.Boundary(landlock_abi, paths, bool(trapped), channel).enter
    except packages.LeftThreads as error:
        return control.send_frame(messages.frame(messages.Unforkable(str(error))))
    except ImportError as error:
        return control.send_frame(messages.frame(messages.Unloadable(str(error))))
    except OSError as error:
        return control.send_frame(messages.frame(messages.Unconfined(error.strerror or str(error))))
    rlimits.apply_fixed(for_scripts=runs_scripts)
    program.warm()
    silence(2)  # until now, the host was reading it for the cause of a failed start
    is_watched = bool(trapped) and memory.can_watch()
    life = WorkerLife(
        control,
        program,
        enter_boundary,
        runs_scripts=runs_scripts,
        is_trapped=bool(trapped),
        is_watched=is_watched,
    )
    gc.enable()
    server = _Server(control.socket, life, chores)
    library = (paths, sys.path) if trapped and may_open else ([], [])
    started = messages.Started(landlock_abi, trapped, *library)
    control.send_frame(messages.frame(started))
    try:
        server.serve()
    except Closed:
        pass  # the host has closed its socket, or has died
    finally:
        server.stop_all()
    os._exit(0)  # the host is waiting, and there is nothing to tidy


def _forget_the_host() -> None:
    """Undo what survives exec."""
    silence(0)
    os.environ.clear()
    sys.argv[:] = ["script"]
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, a worker's pid could be reused


def _load(recipe: Recipe, surroundings: Surroundings) -> Program:
    """Import the program without the host-side code that its packages' `__init__` would bring."""
    names = recipe.module.split(".")
    for depth in range(2, len(names)):
        package = types.ModuleType(".".join(names[:depth]))
        package.__path__ = [os.path.join(sys.modules[names[0]].__path__[0], *names[1:depth])]
        sys.modules.setdefault(package.__name__, package)
    standard = sys.path[:]
    sys.path += recipe.import_from
    loaded = importlib.import_module(recipe.module)
    sys.path[:] = standard
    program: Program = loaded.Program(recipe.settings, surroundings)
    return program


class _Server:
    def __init__(
        self,
        control: socket.socket,
        life: WorkerLife,
        chores: collections.deque[Callable[[], None]],
    ) -> None:
        self._chores, self._chores_begin = chores, time.monotonic() + _SECONDS_BEFORE_CHORES
        self._most_memory: dict[int, int] = {}  # of the workers that are running
        self._too_large: set[int] = set()
        self._next_look = 0.0
        self._control = control
        self._life = life
        self._pids: dict[int, int] = {}  # not reaped until the host lets go, so never reused
        self._timers: dict[int, tuple[float, int]] = {}  # when, and which signal
        self._paused: set[int] = set()
        self._waits: dict[int, Wait] = {}
        self._alarms: dict[int, float] = {}  # when each is next signalled
        self._dying: list[int] = []

    def serve(self) -> None:
        while True:
            longest = self._tidy()
            if self._chores:
                longest = min(longest, max(self._chores_begin - time.monotonic(), 0))
            if select.select([self._control], [], [], longest)[0]:
                data, descriptors = receive_with_descriptors(self._control, messages.ORDER.size)
                self._obey(Order(*messages.ORDER.unpack(data)), *descriptors)
            elif self._chores and self._chores_begin <= time.monotonic():
                self._chores.popleft()()
                self._life.settle()

    def stop_all(self) -> None:
        for number in list(self._pids):
            self._stop(number)
        for pid in self._dying:
            os.waitpid(pid, 0)

    def _obey(self, order: Order, descriptor: int | None = None) -> None:
        number = order.worker
        if order.action == messages.FORK and descriptor is not None:
            try:
                self._pids[number] = os.fork() or self._life.live(descriptor)
            except OSError:
                pass  # the host sees the socket close
            finally:
                os.close(descriptor)
        elif order.action in (messages.STOP_AFTER, messages.ALARM) and number in self._pids:
            due = time.monotonic() + order.seconds
            if number in self._alarms and number in self._timers:
                due = min(due, self._timers[number][0])
            self._timers[number] = (due, signal.SIGKILL)
            if number in self._waits:
                self._waits[number].end()
            if order.action == messages.ALARM:
                self._alarms[number] = 0
            if self._life.held and order.memory_mb:
                if not self._most_memory:  # most runs end before the first look
                    self._next_look = time.monotonic() + memory.LOOK_EVERY_SECONDS
                self._most_memory[number] = memory.most_for(order.memory_mb, self._life.held)
            if number in self._paused:
                self._paused.remove(number)
                os.kill(self._pids[number], signal.SIGCONT)
        elif order.action == messages.PAUSE_AFTER and number in self._pids:
            self._timers[number] = (time.monotonic() + order.seconds, signal.SIGSTOP)
        elif order.action == messages.STOP:
            self._stop(number)
        elif order.action == messages.STOP_AND_REPORT:
            was_too_large = number in self._too_large
            status = os.waitpid(self._dying.pop(), 0)[1] if self._stop(number) else 0
            code = messages.OUT_OF_MEMORY if was_too_large else os.waitstatus_to_exitcode(status)
            self._control.sendall(messages.ANSWER.pack(number, code))
        elif order.action == messages.BEGIN_WAIT and number in self._timers:
            self._waits[number] = Wait(self._pids[number], order.seconds)
        elif order.action == messages.END_WAIT:
            if number in self._timers:  # or it could fall due before the host has set it anew
                self._put_off(number)
            idle = wait.idle_seconds() if (wait := self._waits.pop(number, None)) else 0
            self._control.sendall(messages.ANSWER.pack(number, round(idle * 1e6)))
        elif order.action == messages.END_ALARM:
            self._alarms.pop(number, None)
            self._control.sendall(messages.ANSWER.pack(number, 0))

    def _stop(self, number: int) -> bool:
        for table in (self._timers, self._most_memory, self._waits, self._alarms):
            table.pop(number, None)
        self._paused.discard(number)
        self._too_large.discard(number)
        if pid := self._pids.pop(number, None):
            os.kill(pid, signal.SIGKILL)
            self._dying.append(pid)
        return bool(pid)

    def _tidy(self) -> float:
        """Signal the overdue and reap the dead. Returns how long until there may be more."""
        now = time.monotonic()
        for number in [number for number, (due, _) in self._timers.items() if due <= now]:
            if self._put_off(number) >= _LEAST_EXTENSION_SECONDS:
                continue
            if number in self._waits:
                self._waits[number].end()
            os.kill(self._pids[number], sent := self._timers.pop(number)[1])
            self._most_memory.pop(number, None)
            if sent == signal.SIGSTOP:
                self._paused.add(number)
        for number in [number for number, due in self._alarms.items() if due <= now]:
            self._alarms[number] = now + _ALARM_EVERY_SECONDS
            os.kill(self._pids[number], signal.SIGALRM)
        self._dying = [pid for pid in self._dying if not os.waitpid(pid, os.WNOHANG)[0]]
        longest = _REAP_EVERY_SECONDS if self._dying else 3600.0
        if self._most_memory:
            longest = self._watch_memory(now)
        times = [*(due for due, _ in self._timers.values()), *self._alarms.values()]
        return max(min([longest, *(due - now for due in times)]), 0)

    def _put_off(self, number: int) -> float:
        """Move its timer by the time that it has been idle in a wait, and give that."""
        more = self._waits[number].extension() if number in self._waits else 0
        due, action = self._timers[number]
        self._timers[number] = due + more, action
        return more

    def _watch_memory(self, now: float) -> float:
        """Returns how long until the next look."""
        if self._next_look <= now:
            self._next_look = now + memory.LOOK_EVERY_SECONDS
            for number, most in self._most_memory.items():
                held = memory.held(self._pids[number])
                if not 0 < held <= most:  # with 0 it has ended, or can no longer be watched
                    os.kill(self._pids[number], signal.SIGKILL)
                if held > most:
                    self._too_large.add(number)
        return self._next_look - now
