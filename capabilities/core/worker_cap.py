"""The cap on live parser workers in the whole process. Each worker takes one seat.

When all seats are taken, the document that has been idle longest gives up its worker. If none is
idle, callers wait in line. A waiting caller holds no seat, and every question has a time limit, so
there is no deadlock. This module uses no lock, because the garbage collector may free a seat at any
moment.
"""

import time
import weakref
from collections import deque
from collections.abc import Callable
from typing import Protocol

from ...sandbox.cores import usable_cores
from ...sandbox.host import forks
from ...sandbox.host.worker import Worker
from .context import current_run

_FOR_EACH_CORE, _AT_LEAST = 4, 8
_POLL_SECONDS = 0.002


class Holder(Protocol):
    last_used: float

    def give_up_if_idle(self) -> bool: ...


class Seats:
    def __init__(self, count: int) -> None:
        self.count = count
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._free = [None] * self.count  # a list as a counter, since `pop` and `append` are atomic
        self._line: deque[object] = deque()
        self._holders: dict[object, weakref.ref[Holder]] = {}  # by seat

    @property
    def are_wanted(self) -> bool:
        return bool(self._line)

    def seat(self, holder: Holder, start: Callable[[], Worker], *, wait: bool) -> Worker | None:
        """Start a worker, which keeps its seat until it is closed or garbage collected.

        Without `wait`, return None if no seat is available at once.
        """
        if not ((not self._line and self._take()) or (wait and self._wait())):
            return None
        free, holders, seat = self._free, self._holders, object()

        def leave() -> None:
            holders.pop(seat, None)
            free.append(None)

        try:
            worker = start()
        except BaseException:
            leave()
            raise
        holders[seat] = weakref.ref(holder)
        worker.when_closed = weakref.finalize(worker, leave)
        return worker

    def _take(self) -> bool:
        if not self._free:
            self._make_room()
        try:
            self._free.pop()
        except IndexError:
            return False
        return True

    def _wait(self) -> bool:
        line, me = self._line, object()
        try:
            line.append(me)
            while not (line[0] is me and self._take()):
                current_run().deadline.check()
                time.sleep(_POLL_SECONDS)
            return True
        finally:
            line.remove(me)

    def _make_room(self) -> None:
        holders = filter(None, [holder() for holder in self._holders.copy().values()])
        for holder in sorted(holders, key=lambda holder: holder.last_used):
            if holder.give_up_if_idle():
                return


seats = Seats(max(_FOR_EACH_CORE * usable_cores(), _AT_LEAST))
