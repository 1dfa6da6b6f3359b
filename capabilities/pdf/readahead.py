"""PDFium has one thread, so a loop over pages gains by asking several workers ahead of it.

Reading ahead is only an optimization. If anything goes wrong, the workers are stopped and the
caller asks its question again, of a single worker.
"""

import contextlib
import time
import weakref
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from ...sandbox.cores import usable_cores
from ...sandbox.host import forks
from ...sandbox.host.launcher import ConfinementError
from ...sandbox.host.worker import Worker
from ...sandbox.protocol import wire
from ...sandbox.protocol.channel import Expired
from ...sandbox.protocol.descriptors import Closed
from ..core.context import current_run
from ..core.parser_messages import Question

# How many pages each worker may be ahead, for the questions that are worth it.
_DEPTHS = {"text": 16, "markdown": 6, "tables": 6, "words": 4, "figures": 6, "render": 2}
_DEPTHS["markdown_and_text"] = _DEPTHS["markdown"]
_MOST_ASKED = 2 * sum(_DEPTHS.values())
_MOST_WORKERS = 4  # for one document
_PATIENCE_SECONDS = 1.0  # how long to wait for a page that no caller wants yet
_MOST_KEPT_BYTES = 4 << 20


def for_page(request: Question, page: int) -> Question:
    """Return the same question about another page, which is always the first argument."""
    return Question(request.method, (page, *request.arguments[1:]))


class _HeldUp(Exception):
    """A worker is stuck on an earlier page, which nobody is waiting for."""


class Slots:
    """The cores that are free for reading ahead. A document's first worker needs no slot."""

    def __init__(self) -> None:
        self._start_afresh()
        forks.watch(self)

    def _start_afresh(self) -> None:
        # Not a Semaphore: the collector frees slots, perhaps while this thread holds its lock.
        self.free = [None] * (usable_cores() - 1)

    after_fork = _start_afresh


slots = Slots()


class _Loop(NamedTuple):
    """How far a caller has come in asking one question of page after page."""

    last: Question | None = None
    streak: int = 0  # requests in a row that were each for the next page
    asked_up_to: int = 0  # the last page that was read ahead


class _Lane:
    """One worker, and the requests that it has yet to answer, oldest first."""

    def __init__(self, worker: Worker, release: Callable[[], object] = int) -> None:
        self.worker = worker
        self.asked: deque[Question] = deque()
        self.release = release


def take_slot(holder: object) -> Callable[[], object] | None:
    """Reserve a core. Return a function that frees it, or None if all cores are taken.

    The slot is also freed when `holder` is collected.
    """
    free = slots.free
    try:
        return weakref.finalize(holder, free.append, free.pop())
    except IndexError:
        return None


class ReadAhead:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._lanes: list[_Lane] = []
        self._pending: dict[Question, _Lane] = {}
        self._kept: dict[Question, bytes | bytearray] = {}  # answers that came before a wanted one
        self._loops: dict[str, _Loop] = {}  # by method

    @property
    def is_running(self) -> bool:
        return bool(self._lanes)

    @property
    def is_idle(self) -> bool:
        return not (self._pending or self._kept)

    def has(self, request: Question) -> bool:
        return request in self._pending or request in self._kept

    def pages_to_ask(self, request: Question) -> range:
        """Record a request. If it continues a loop, return the later pages that are now due."""
        method = request.method
        last, streak, asked = self._loops.get(method, _Loop())
        if method not in _DEPTHS or request == last:
            return range(0)
        page: int = request.arguments[0]
        is_next = last == for_page(request, page - 1)
        streak, asked = (streak + 1, asked) if is_next else (0, page)
        width = len(self._lanes) or 2
        furthest = page + min(3 * streak, width * _DEPTHS[method])
        self._loops[method] = _Loop(request, streak, max(asked, furthest))
        return range(max(asked, page) + 1, furthest + 1)

    def start(self, first: Worker | None, new_worker: Callable[[], Worker | None]) -> None:
        """Start the workers. `first` is the document's own, which has already loaded its fonts."""
        with contextlib.suppress(OSError, Closed, Expired, ConfinementError):
            if not (first := first or new_worker()):
                return
            self._lanes.append(_Lane(first))
            while len(self._lanes) < _MOST_WORKERS and (release := take_slot(self)):
                worker = None
                try:
                    worker = new_worker()
                finally:
                    if not worker:
                        release()
                if not worker:
                    return
                self._lanes.append(_Lane(worker, release))

    def ask(self, request: Question) -> None:
        if not self._lanes or self.has(request):
            return
        lane = min(self._lanes, key=lambda lane: len(lane.asked))
        if (
            len(lane.asked) >= _MOST_ASKED
        ):  # the script has abandoned the loops that wanted these pages
            return self.stop()
        lane.asked.append(request)  # first, or Ctrl-C could leave a busy worker that seems idle
        self._pending[request] = lane
        lane.worker.channel.deadline = time.monotonic() + _PATIENCE_SECONDS
        try:
            lane.worker.channel.send(request)
        except (Closed, Expired):
            self.stop()

    def take(self, request: Question) -> object:
        """Return the answer, or None if it is lost. Raise Expired if this page takes too long.

        After any exception, the caller must call `stop`.
        """
        try:
            if not (lane := self._pending.get(request)):
                body = self._kept.pop(request)
            else:
                self._await_turn(lane, request)
                body = self._receive(lane, self._seconds)
            return wire.decode(body, None, current_run().deadline.check)
        except (_HeldUp, Closed, wire.Malformed):
            self.stop()
            return None

    def give_back(self) -> Worker | None:
        """Return an idle worker to the document, if there is one."""
        for lane in self._lanes:
            if not lane.asked:
                self._lanes.remove(lane)
                lane.release()
                return lane.worker
        return None

    def stop(self) -> None:
        self._pending.clear()
        self._kept.clear()
        self._loops.clear()
        while self._lanes:
            lane = self._lanes.pop()
            lane.worker.close()
            lane.release()

    def _await_turn(self, lane: _Lane, request: Question) -> None:
        """Receive the answers that precede `request`'s. Their time doesn't count against it."""
        end = time.monotonic() + self._seconds
        while (earlier := lane.asked[0]) != request:
            try:
                body = self._receive(lane, min(_PATIENCE_SECONDS, end - time.monotonic()))
            except Expired:
                raise _HeldUp from None
            if len(body) + sum(map(len, self._kept.values())) > _MOST_KEPT_BYTES:
                self._kept.clear()
            if len(body) <= _MOST_KEPT_BYTES:
                self._kept[earlier] = body

    def _receive(self, lane: _Lane, seconds: float) -> bytes | bytearray:
        context = current_run()
        lane.worker.channel.deadline = min(time.monotonic() + seconds, context.deadline.at)
        with context.deadline.interruptible(lane.worker.kill):
            body = lane.worker.channel.receive_body()
        del self._pending[lane.asked.popleft()]
        return body
