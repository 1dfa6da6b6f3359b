"""PDFium has one thread, so a loop over pages gains by asking several workers ahead of it.

Nothing here is needed for an answer: whatever goes wrong, the caller asks again in the plain way.
"""

import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable

from ...sandbox import wire
from ...sandbox.channel import Closed, Expired
from ...sandbox.cores import usable_cores
from ...sandbox.launcher import ConfinementError, Worker
from ..budget import current_budget

Request = tuple[object, ...]  # the question, the page, and the question's other arguments

# How many pages each worker may be ahead, for the questions that are worth it.
_DEPTHS = {"text": 16, "markdown": 6, "render": 2}
_MOST_ASKED = 2 * sum(_DEPTHS.values())
_MOST_WORKERS = 4  # for one document
_PATIENCE_SECONDS = 1.0  # with a page that nobody has asked for yet
_MOST_KEPT_BYTES = 4 << 20


class _Slots:
    """All documents together use no more further workers than there are further cores."""

    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.free = threading.Semaphore(usable_cores() - 1)


_slots = _Slots()


class _Lane:
    def __init__(self, worker: Worker, release: Callable[[], object]) -> None:
        self.worker = worker
        self.asked: deque[Request] = deque()
        self.release = weakref.finalize(self, release)


class ReadAhead:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._lanes: list[_Lane] = []
        self._pending: dict[Request, _Lane] = {}
        self._kept: dict[Request, bytes | bytearray] = {}  # answers that came before a wanted one
        self._loop: dict[object, tuple[Request, int, int]] = {}  # last request, streak, page asked

    @property
    def is_running(self) -> bool:
        return bool(self._lanes)

    @property
    def is_idle(self) -> bool:
        return not (self._pending or self._kept)

    def has(self, request: Request) -> bool:
        return request in self._pending or request in self._kept

    def pages_to_ask(self, request: Request, page: int) -> range:
        """Note a request. Gives the pages after it that are now due, if it goes on a loop."""
        question, rest = request[0], request[2:]
        last, streak, asked = self._loop.get(question, (None, 0, 0))
        if question not in _DEPTHS or request == last:
            return range(0)
        streak, asked = (streak + 1, asked) if last == (question, page - 1, *rest) else (0, page)
        width = len(self._lanes) or 2
        furthest = page + min(3 * streak, width * _DEPTHS[str(question)])
        self._loop[question] = request, streak, max(asked, furthest)
        return range(max(asked, page) + 1, furthest + 1)

    def start(self, first: Worker | None, new_worker: Callable[[], Worker]) -> None:
        """Takes over the document's own worker, which has its fonts loaded already."""
        try:
            self._lanes.append(_Lane(first or new_worker(), lambda: None))
            while len(self._lanes) < _MOST_WORKERS and (free := _slots.free).acquire(False):
                try:
                    self._lanes.append(_Lane(new_worker(), free.release))
                except BaseException:
                    free.release()
                    raise
        except (OSError, Closed, Expired, ConfinementError):
            pass

    def ask(self, request: Request) -> None:
        if self._lanes and not self.has(request):
            lane = min(self._lanes, key=lambda lane: len(lane.asked))
            if len(lane.asked) >= _MOST_ASKED:  # the loops that wanted those were left
                self.stop()
                return
            lane.worker.channel.deadline = time.monotonic() + _PATIENCE_SECONDS
            try:
                lane.worker.channel.send(request)
            except (Closed, Expired):
                self.stop()
                return
            lane.asked.append(request)
            self._pending[request] = lane

    def take(self, request: Request) -> object:
        """The answer, or None. Raises Expired if this very page takes too long."""
        budget = current_budget()
        deadline = min(time.monotonic() + self._seconds, budget.deadline)
        is_its_turn = False
        try:
            while lane := self._pending.get(request):
                is_its_turn = lane.asked[0] == request
                patience = deadline if is_its_turn else time.monotonic() + _PATIENCE_SECONDS
                lane.worker.channel.deadline = min(deadline, patience)
                with budget.interruptible(lane.worker.kill):
                    body = lane.worker.channel.receive_body()
                del self._pending[answered := lane.asked.popleft()]
                if not is_its_turn and sum(map(len, self._kept.values())) > _MOST_KEPT_BYTES:
                    self._kept.clear()
                self._kept[answered] = body
            return wire.decode(self._kept.pop(request), None, budget.check_time)
        except BaseException as error:
            self.stop()
            is_ours = isinstance(error, Expired) and is_its_turn
            if is_ours or not isinstance(error, (Closed, Expired, wire.Malformed)):
                raise
            return None

    def stop(self) -> Worker | None:
        """Gives back a worker, if one has nothing left to do."""
        idle = next((lane.worker for lane in self._lanes if not lane.asked), None)
        while self._lanes:
            lane = self._lanes.pop()
            if lane.worker is not idle:
                lane.worker.close()
            lane.release()
        self._pending.clear()
        self._kept.clear()
        self._loop.clear()
        return idle
