"""The cap on live parser workers in the whole process. Each worker takes one seat.

Callers put claims in one line. The first `count` claims have the seats, and the rest wait. When all
seats are taken, the document that has been idle longest gives up its worker. A waiting caller holds
no seat, and every question has a time limit, so there is no deadlock.

The line refers to its claims weakly. A claim belongs first to its caller and then to its worker, so
no seat is lost, wherever Ctrl-C interrupts the caller. This module uses no lock, because the
garbage collector may free a seat at any moment.
"""

import time
import weakref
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


class _Claim:
    def __init__(self, holder: Holder, line: "weakref.WeakKeyDictionary[_Claim, None]") -> None:
        self.holder, self._line = weakref.ref(holder), line

    def withdraw(self) -> None:
        self._line.pop(self, None)


class Seats:
    def __init__(self, count: int) -> None:
        self.count = count
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._line: weakref.WeakKeyDictionary[_Claim, None] = weakref.WeakKeyDictionary()

    @property
    def are_wanted(self) -> bool:
        return len(self._claims()) > self.count

    def seat(self, holder: Holder, start: Callable[[], Worker], *, wait: bool) -> Worker | None:
        """Start a worker, which keeps its seat until it is closed or garbage collected.

        Without `wait`, return None if no seat is available at once.
        """
        claim = _Claim(holder, self._line)
        try:
            self._line[claim] = None
            while not self._gets_a_seat(claim):
                if not wait:
                    claim.withdraw()
                    return None
                current_run().deadline.check()
                time.sleep(_POLL_SECONDS)
            worker = start()
            worker.when_closed = claim.withdraw
            return worker
        except BaseException:
            claim.withdraw()  # the traceback may keep the claim alive
            raise

    def _claims(self) -> list[_Claim]:
        return [claim for reference in self._line.keyrefs() if (claim := reference())]

    def _gets_a_seat(self, claim: _Claim) -> bool:
        """Return whether the claim has a seat. The first claim that waits evicts an idle worker."""
        claims = self._claims()
        if claims.index(claim) == self.count:
            holders = filter(None, [each.holder() for each in claims[: self.count]])
            for holder in sorted(holders, key=lambda holder: holder.last_used):
                if holder.give_up_if_idle():
                    break
        return self._claims().index(claim) < self.count


seats = Seats(max(_FOR_EACH_CORE * usable_cores(), _AT_LEAST))
