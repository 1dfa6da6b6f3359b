"""The fork server loads a program once, forks its workers, and stops them on time.

The host sends a `Recipe`, and the server answers with `Started` or with the reason why it can't
start. From then on the host sends fixed-size `Order`s. The server never sees a script or its data,
so a worker inherits neither.
"""

import collections
import contextlib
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
from typing import NoReturn

from ..paths import is_reserved
from ..program import Program, Surroundings
from ..protocol import messages
from ..protocol.channel import Channel
from ..protocol.descriptors import Closed, receive_with_descriptors, send_with_descriptors
from ..protocol.messages import Order, Recipe
from ..supervisor.branching.router import Router
from . import child_python, memory, packages, readable, rlimits
from .worker import WorkerLife, silence
from .workers import Workers

_FAR_DESCRIPTOR = 1000  # `select` accepts no descriptor above 1023
_SECONDS_BEFORE_IDLE_TASKS = 0.2  # a process that runs one small script has ended by then
_SECONDS_FOR_A_TASK = 0.5
_ORDERS_IN_A_ROW = 8
_NEEDS_LANDLOCK = "modules= needs Landlock, and this kernel has none: its workers can open no file."


def main() -> None:
    rlimits.allow_many_descriptors()
    # Each worker's socket will get this number too, far above a script's own descriptors.
    number = os.dup2(0, min(rlimits.most_descriptors(), _FAR_DESCRIPTOR) - 1, inheritable=False)
    control = Channel(socket.socket(fileno=number))
    _forget_the_host()
    recipe: Recipe = messages.recognize(control.receive())
    granted = messages.Packages(*recipe.packages or ([], {}, [], [], {}))
    paths = readable.paths_for(recipe) + granted.readable
    standard_folders = sys.path[:]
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
    # If a thread changes the path of an `execve` after the supervisor has checked it, only Landlock
    # limits the call to the granted programs.
    programs = [*recipe.programs, *(granted.readable if recipe.programs else ())]
    programs = [*programs, *child_python.executables()] if trapped and may_open else []
    surroundings = Surroundings(
        is_confined, may_open, bool(trapped), paths, names, bool(recipe.programs)
    )
    try:
        program = _load(recipe, surroundings)
        paths += readable.loaded_packages(recipe)
        idle_tasks = collections.deque(program.idle_tasks)
        packages.load(granted, recipe.pool_size if trapped else 1)
        # With packages the start is slow anyway, so these need not wait.
        while idle_tasks and granted.preloaded:
            idle_tasks.popleft()()
        # A worker may not list the standard library's folder, so the importer lists it now.
        importlib.machinery.PathFinder.find_spec("no such module")
        if is_confined:
            channel = number if runs_scripts else None
            boundary = confine.Boundary(landlock_abi, paths, bool(trapped), channel, programs)
            enter_boundary = boundary.enter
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
    server = _Server(control.socket, life, idle_tasks)
    grants = messages.NO_GRANTS
    if programs:
        made_up = child_python.environment(granted)
        grants = messages.Grants(paths, standard_folders, programs, bool(recipe.programs), *made_up)
    control.send_frame(messages.frame(messages.Started(landlock_abi, trapped, grants)))
    try:
        server.serve()
    except Closed:
        pass  # the host has closed its socket, or has died
    finally:
        server.workers.stop_all()
        if recipe.programs:  # the host made this folder, and may have died
            _remove_working_folder()
    os._exit(0)  # the host is waiting, and there is nothing to clean up


def _remove_working_folder() -> None:
    with contextlib.suppress(OSError):
        if is_reserved(os.path.basename(folder := os.getcwd())):
            for link in os.listdir():
                os.unlink(link)
            os.rmdir(folder)


def _forget_the_host() -> None:
    """Clear the state of the host that survives `exec`."""
    silence(0)
    os.environ.clear()
    sys.argv[:] = ["script"]
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, a worker's pid could be reused


def _load(recipe: Recipe, surroundings: Surroundings) -> Program:
    """Import the program without running its parent packages, which hold the host's code."""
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
        idle_tasks: collections.deque[Callable[[], None]],
    ) -> None:
        self._idle_tasks, self._idle_tasks_begin = (
            idle_tasks,
            time.monotonic() + _SECONDS_BEFORE_IDLE_TASKS,
        )
        self._control = control
        self._life = life
        self.workers = Workers()

    def serve(self) -> None:
        while True:
            longest = self.workers.run_timers()
            # An idle task may be slow, and must not delay a signal that is nearly due.
            has_time = bool(self._idle_tasks) and self.workers.next_due() > _SECONDS_FOR_A_TASK
            if has_time:
                longest = min(longest, max(self._idle_tasks_begin - time.monotonic(), 0))
            if self._obey_all(longest):
                continue
            if has_time and self._idle_tasks_begin <= time.monotonic():
                self._idle_tasks.popleft()()
                self._life.record_size()

    def _obey_all(self, seconds: float) -> bool:
        """Wait up to `seconds` for an order, and return whether one came.

        The orders queued behind it are read too, since they may cancel a timer that has fallen due.
        """
        for count in range(_ORDERS_IN_A_ROW):
            if not select.select([self._control], [], [], 0 if count else seconds)[0]:
                return bool(count)
            data, descriptors = receive_with_descriptors(self._control, messages.ORDER.size)
            try:
                self._obey(Order(*messages.ORDER.unpack(data)), *descriptors)
            finally:
                for descriptor in descriptors:
                    os.close(descriptor)
        return True

    def _obey(self, order: Order, *descriptors: int) -> None:
        if order.action == messages.FORK and descriptors:
            with contextlib.suppress(OSError):  # the host sees the socket close
                self.workers.add(order.worker, os.fork() or self._life.live(descriptors[0]))
        elif order.action == messages.OPEN_MEMORY and descriptors:
            _send_memory(order.pid, descriptors[0])
        elif order.action == messages.ROUTE:
            server = os.getpid()
            with contextlib.suppress(OSError):  # the session's worker then dies
                self.workers.add_helper(os.fork() or self._route(server, *descriptors))
        elif order.action == messages.TAKE_BRANCH:
            self.workers.take_orphan(order.worker, order.pid)
        elif answer := self.workers.obey(order, self._life.held):
            self._control.sendall(messages.ANSWER.pack(*answer))

    def _route(self, server: int, *descriptors: int) -> NoReturn:
        try:
            from .linux import privileges

            privileges.die_with(server)
            self._control.close()
            Router(*descriptors).run()
        finally:
            os._exit(0)


def _send_memory(pid: int, descriptor: int) -> None:
    with (
        contextlib.suppress(OSError),  # the supervisor sees the socket close
        socket.socket(fileno=os.dup(descriptor)) as reply,
        open(f"/proc/{pid}/mem", "r+b", 0) as file,
    ):
        send_with_descriptors(reply, b"\0", file.fileno())
