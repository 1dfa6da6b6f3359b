"""A limit on how many may go on at once. The others wait in order."""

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
        """Admit all who wait, and all who come later."""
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
    """One caller's way through a gate."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    def enter(self, admit: Admit) -> None:
        """`admit` is called when there is room, on whichever thread makes it. Then call `leave`."""
        gate = self._gate
        with gate.lock:
            if len(gate.inside) >= gate.width:
                gate.waiting[self] = admit
                return
            gate.inside.add(self)
        admit()

    def withdraw(self) -> bool:
        """Give up waiting. False if it has been admitted already."""
        with self._gate.lock:
            return self._gate.waiting.pop(self, None) is not None

    def leave(self) -> None:
        """Whether it is inside, still waits, or has left already."""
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
        """As `with`, which loses the place if Ctrl-C comes just as the block begins or ends."""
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
