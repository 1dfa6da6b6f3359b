"""A run's output as server-sent events: any number of `output`, and then `outcome` or `error`."""

import asyncio
import json
from collections import deque
from collections.abc import Coroutine
from typing import Any

from ..refusals import Refusal
from ..threads import undisturbed
from .answers import JsonAnswer
from .call import Call

MEDIA_TYPE = "text/event-stream"
_QUIET_SECONDS = 10  # a proxy closes a connection that is silent for long
_HEADERS = [
    (b"content-type", MEDIA_TYPE.encode()),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),  # or nginx would hold the events back
]


def is_wanted_as_events(call: Call) -> bool:
    return any(MEDIA_TYPE in accepted.lower() for accepted in call.headers.getlist("accept"))


class EventStream:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._loop = asyncio.get_running_loop()
        self._printed: deque[str] = deque()  # the limit on a run's output bounds it
        self._news = asyncio.Event()
        self._is_told = False

    def on_output(self, text: str) -> None:
        """On the run's thread, which never waits for a slow client."""
        self._printed.append(text)
        if not self._is_told:
            self._is_told = True
            self._loop.call_soon_threadsafe(self._news.set)

    async def follow(self, run: Coroutine[Any, Any, JsonAnswer]) -> None:
        task = asyncio.create_task(run)
        task.add_done_callback(lambda _: self._news.set())
        call = self._call
        try:
            await call.begin_answer(_HEADERS)
            call.last_words = _error_event
            while not task.done() or self._printed:
                await call.send_body(await self._next_event(), has_more=True)
            outcome = task.result()
            call.last_words = None  # no event can begin inside another
            await outcome.send_body(call, b"event: outcome\ndata: ", b"\n\n")
        finally:
            task.cancel()
            await undisturbed(asyncio.gather(task, return_exceptions=True))

    async def _next_event(self) -> bytes:
        try:
            async with asyncio.timeout(_QUIET_SECONDS):
                await self._news.wait()
        except TimeoutError:
            return b": still running\n\n"
        self._news.clear()
        self._is_told = False
        text = "".join(self._printed.popleft() for _ in range(len(self._printed)))
        return _event("output", json.dumps({"text": text}).encode()) if text else b""


def _error_event(refusal: Refusal) -> bytes:
    return _event("error", bytes(refusal.response().body))


def _event(name: str, data: bytes) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), data)
