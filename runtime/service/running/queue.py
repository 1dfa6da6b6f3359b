"""Decides which run starts next. A tenant is a workspace, or all callers of `/run_code` together.

There are --max-runs places, and a free place goes to the tenant with the fewest runs in progress.
Runs can't be preempted, so that rule alone would let one tenant hold every place for a whole time
limit. The last quarter of the places is therefore reserved for tenants that have no run in
progress. When the queue is full, the tenant with the most queued runs loses its newest.

A run that has waited a second for its client's answer is set aside, and another run gets its place.
Otherwise a few people who are slow to approve a call would block everybody's runs.
"""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Iterator

import attrs

from ..limits import ServiceLimits
from ..refusals import Refusal, too_many

_SECONDS_UNTIL_SET_ASIDE = 1


@attrs.define(eq=False)
class Turn:
    """One run's entry in the queue. `verdict` becomes None when it may start, or a refusal."""

    tenant: str
    session: object  # the steps of one session run one at a time, in order
    verdict: "asyncio.Future[Refusal | None]"
    timer: asyncio.TimerHandle | None = None  # set while the run waits for its client

    async def wait(self) -> None:
        if refusal := await asyncio.shield(self.verdict):
            raise refusal


class RunQueue:
    def __init__(self, limits: ServiceLimits) -> None:
        self._limits = limits
        self._places, self._length = limits.max_runs, limits.max_queue
        self._kept_free = max(limits.max_runs // 4, 1)
        self._set_aside: set[Turn] = set()  # a subset of `_running`
        self._running: set[Turn] = set()
        self._waiting: dict[str, list[Turn]] = {}  # the tenant served longest ago is first
        self.waiting = 0

    @property
    def running(self) -> int:
        return len(self._running)

    @contextlib.contextmanager
    def join(self, tenant: str, session: object = None) -> Iterator[Turn]:
        """Join the queue. The caller must `wait` for the turn, and the block's end releases it."""
        turn = Turn(tenant, session, asyncio.get_running_loop().create_future())
        self._waiting.setdefault(tenant, []).append(turn)
        self.waiting += 1
        try:
            self._admit()
            if self.waiting > self._length:
                self._reject_one(tenant)
            if turn.verdict.done() and (refusal := turn.verdict.result()):
                raise refusal
            yield turn
        finally:
            if not turn.verdict.done():
                self._stop_waiting(turn)
            self.note_waiting(turn, False)
            self._running.discard(turn)
            self._admit()

    def note_waiting(self, turn: Turn, is_waiting: bool) -> None:
        """Record whether a run waits for its client. Once answered, it goes on without queueing."""

        def set_aside() -> None:
            self._set_aside.add(turn)
            self._admit()

        if is_waiting and not turn.timer:
            turn.timer = asyncio.get_running_loop().call_later(_SECONDS_UNTIL_SET_ASIDE, set_aside)
        elif turn.timer and not is_waiting:
            turn.timer.cancel()
            turn.timer = None
            self._set_aside.discard(turn)

    def _admit(self) -> None:
        while self._waiting and (turn := self._next()):
            self._stop_waiting(turn)
            if turn.tenant in self._waiting:
                self._waiting[turn.tenant] = self._waiting.pop(turn.tenant)
            self._running.add(turn)
            turn.verdict.set_result(None)

    def _next(self) -> Turn | None:
        limits = self._limits
        free = self._places - len(self._running) + min(len(self._set_aside), limits.max_waiting)
        if free <= 0:
            return None
        held = Counter(turn.tenant for turn in self._running)
        busy = {turn.session for turn in self._running} - {None}
        steps = Counter(turn.tenant for turn in self._running if turn.session)
        for tenant in sorted(self._waiting, key=held.__getitem__):
            if held[tenant] and free <= self._kept_free:
                break
            may_wake = (
                len(busy) < limits.max_sessions and steps[tenant] < limits.max_workspace_sessions
            )
            for turn in self._waiting[tenant]:
                if not turn.session or (may_wake and turn.session not in busy):
                    return turn
        return None

    def _reject_one(self, newcomer: str) -> None:
        longest = max(self._waiting.values(), key=len)
        own = self._waiting.get(newcomer, longest)
        turn = (own if len(own) == len(longest) else longest)[-1]
        self._stop_waiting(turn)
        message = (
            f"The queue is full: {self._length} runs may wait (--max-queue), behind "
            f"{self._places} at once (--max-runs)."
        )
        turn.verdict.set_result(too_many(message, "Try again shortly, or send fewer at once."))

    def _stop_waiting(self, turn: Turn) -> None:
        self.waiting -= 1
        self._waiting[turn.tenant].remove(turn)
        if not self._waiting[turn.tenant]:
            del self._waiting[turn.tenant]
