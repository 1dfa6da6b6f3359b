"""A first-come, first-served semaphore, which both threads and event loops can wait for.

A `Gate` lets `width` callers in at once, and each caller holds its place with a `Ticket`. Leaving
is idempotent, so cleanup after Ctrl-C may repeat it without freeing two places.
"""

import sys
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import TypeVar

from ...sandbox.host import forks

T = TypeVar("T")
Admit = Callable[[], object]


class Gate:
    def __init__(self, width: int) -> None:
        self.width = width
        self.is_abolished = False
        self.inside: set[Ticket] = set()
        self.waiting: OrderedDict[Ticket, Admit] = OrderedDict()
        self.lock = forks.lock()
        forks.watch(self)

    def abolish(self) -> None:
        """Remove the limit, which admits every waiting caller and all later ones."""
        with self.lock:
            self.is_abolished, self.width = True, sys.maxsize
            waiting, self.waiting = self.waiting, OrderedDict()
            self.inside.update(waiting)
        for admit in waiting.values():
            admit()

    def after_fork(self) -> None:
        self.inside.clear()
        self.waiting.clear()


class Ticket:
    """One caller's place inside a gate or in its queue."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    def enter(self, admit: Admit) -> None:
        """Call `admit` once there is room, on the thread that made room. `leave` must follow."""
        gate = self._gate
        with gate.lock:
            if len(gate.inside) >= gate.width:
                gate.waiting[self] = admit
                return
            gate.inside.add(self)
        admit()

    def withdraw(self) -> bool:
        """Leave the queue. Return False if the ticket has already been admitted."""
        with self._gate.lock:
            return self._gate.waiting.pop(self, None) is not None

    def leave(self) -> None:
        """Give up the place or leave the queue, and admit the next caller if there is room."""
        gate = self._gate
        with gate.lock:
            gate.inside.discard(self)
            if not gate.waiting:
                return
            gate.waiting.pop(self, None)
            if not gate.waiting or len(gate.inside) >= gate.width:
                return
            follower, admit = gate.waiting.popitem(last=False)
            gate.inside.add(follower)
        admit()

    def around(self, work: Callable[[], T]) -> T:
        """Call `work` inside the gate.

        A bare `with` would leak the place if Ctrl-C came just as its block began or ended.
        """
        try:
            with self:
                return work()
        except BaseException:
            self.leave()
            raise

    def __enter__(self) -> None:
        gate = self._gate
        try:
            with gate.lock:
                if len(gate.inside) < gate.width:
                    return gate.inside.add(self)
            turn = threading.Lock()
            turn.acquire()
            self.enter(turn.release)
            turn.acquire()
        except BaseException:  # Ctrl-C
            self.leave()
            raise

    def __exit__(self, *_: object) -> None:
        self.leave()
