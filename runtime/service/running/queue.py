"""Who runs next. A tenant is a workspace, or all callers of `/run_code` together.

A free place goes to the tenant with the fewest runs under way. Runs can't be paused, so that alone
would let one tenant hold every place for a whole time limit. The last quarter of the places is
therefore kept for tenants that have none. A full queue turns away whoever has most of it.
"""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator

import attrs

from ..refusals import Refusal, too_many


@attrs.define(eq=False)
class _Turn:
    tenant: str
    session: object  # the turns of one session are taken one at a time, in order
    verdict: "asyncio.Future[Refusal | None]"


class RunQueue:
    def __init__(self, places: int, length: int) -> None:
        self._places, self._length = places, length
        self._kept_free = max(places // 4, 1)
        self._running: set[_Turn] = set()
        self._waiting: dict[str, list[_Turn]] = {}  # the tenant served longest ago is first
        self.waiting = 0

    @property
    def running(self) -> int:
        return len(self._running)

    @contextlib.asynccontextmanager
    async def place(self, tenant: str, session: object = None) -> AsyncIterator[None]:
        turn = _Turn(tenant, session, asyncio.get_running_loop().create_future())
        self._waiting.setdefault(tenant, []).append(turn)
        self.waiting += 1
        try:
            self._admit()
            if self.waiting > self._length:
                self._turn_one_away(tenant)
            if refusal := await asyncio.shield(turn.verdict):
                raise refusal
            yield
        finally:
            if not turn.verdict.done():
                self._stop_waiting(turn)
            self._running.discard(turn)
            self._admit()

    def _admit(self) -> None:
        while self._waiting and (turn := self._next()):
            self._stop_waiting(turn)
            if turn.tenant in self._waiting:
                self._waiting[turn.tenant] = self._waiting.pop(turn.tenant)
            self._running.add(turn)
            turn.verdict.set_result(None)

    def _next(self) -> _Turn | None:
        if not (free := self._places - len(self._running)):
            return None
        held = Counter(turn.tenant for turn in self._running)
        busy = {turn.session for turn in self._running} - {None}
        for tenant in sorted(self._waiting, key=held.__getitem__):
            if held[tenant] and free <= self._kept_free:
                break
            for turn in self._waiting[tenant]:
                if turn.session not in busy:
                    return turn
        return None

    def _turn_one_away(self, newcomer: str) -> None:
        longest = max(self._waiting.values(), key=len)
        own = self._waiting.get(newcomer, longest)
        turn = (own if len(own) == len(longest) else longest)[-1]
        self._stop_waiting(turn)
        message = (
            f"The queue is full: {self._length} runs may wait (--max-queue), behind "
            f"{self._places} at once (--max-runs)."
        )
        turn.verdict.set_result(too_many(message, "Try again shortly, or send fewer at once."))

    def _stop_waiting(self, turn: _Turn) -> None:
        self.waiting -= 1
        self._waiting[turn.tenant].remove(turn)
        if not self._waiting[turn.tenant]:
            del self._waiting[turn.tenant]
