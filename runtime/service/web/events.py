"""A log of server-sent events. Any number of clients can follow it, each from its own position.

An event's id is its position in the log, so a client that comes back goes on after the last id that
it saw. Whoever adds to the log never waits for a client.
"""

import asyncio
import re
from typing import Any

import attrs
from starlette.responses import Response

from ..budget import size_in_memory
from ..refusals import Refusal, invalid
from .answers import JsonAnswer
from .call import Call

MEDIA_TYPE = "text/event-stream"
_QUIET_SECONDS = 10  # a proxy closes a connection that is silent for long
_EVENT_BYTES = 100  # the memory of an `Event` without its data
_HEADERS = {
    "content-type": MEDIA_TYPE,
    "cache-control": "no-store",
    "x-accel-buffering": "no",  # or nginx would hold the events back
}


def is_wanted_as_events(call: Call) -> bool:
    return any(MEDIA_TYPE in accepted.lower() for accepted in call.headers.getlist("accept"))


@attrs.define
class Event:
    """Consecutive events with one name and `str` data are sent as one, in the form `{"text"}`."""

    name: str
    data: Any  # None once the event has been withdrawn, and then it is skipped
    size: int = attrs.Factory(lambda self: size_in_memory(self.data), takes_self=True)

    def withdraw(self) -> None:
        self.data, self.size = None, 0


class EventLog:
    def __init__(self, *, has_ids: bool) -> None:
        self.events: list[Event] = []
        self._has_ids = has_ids
        self._loop = asyncio.get_running_loop()
        self._has_grown = asyncio.Event()
        self._is_waking = self._is_complete = False

    @property
    def size(self) -> int:
        return sum(event.size + _EVENT_BYTES for event in self.events)

    def add(self, event: Event) -> None:
        """Append an event and wake the readers. Any thread may call this."""
        self.events.append(event)
        if not self._is_waking:
            self._is_waking = True
            self._loop.call_soon_threadsafe(self._wake)

    def end_with(self, event: Event) -> None:
        self._is_complete = True
        self.add(event)

    async def resume(self, call: Call) -> None:
        last = call.headers.get("last-event-id") or "0"
        if not re.fullmatch(r"[0-9]{1,18}", last) or int(last) > len(self.events):
            advice = "Send the id of the last event that you got, or leave the header out."
            raise invalid("Last-Event-ID is not the id of one of this run's events.", advice)
        if self._is_complete and int(last) == len(self.events):
            await call.respond(Response(status_code=204))  # an EventSource then stops retrying
        else:
            await self.send(call, int(last))

    async def send(self, call: Call, position: int = 0) -> None:
        await call.begin_answer(_HEADERS)
        while position < len(self.events) or not self._is_complete:
            call.error_trailer = _error_event
            if position < len(self.events):
                position = await self._send_next(call, position)
                continue
            try:
                async with asyncio.timeout(_QUIET_SECONDS):
                    await self._has_grown.wait()
            except TimeoutError:
                await call.send_body(b": still running\n\n", has_more=True)
        call.error_trailer = None
        await call.send_body(b"")

    async def _send_next(self, call: Call, start: int) -> int:
        """Send the event at `start`, and return the position of the next one."""
        events, end = self.events, start + 1
        name, data, size = attrs.astuple(events[start], recurse=False)
        if isinstance(data, str):
            while end < len(events) and events[end].name == name:
                end += 1
            data = {"text": "".join(event.data for event in events[start:end])}
            size = len(data["text"])
        if data is not None:
            answer = await JsonAnswer.of(data, size)
            if answer.has_more:
                call.error_trailer = None  # an error event can't begin inside this one
            after = f"\nid: {end}\n\n" if self._has_ids else "\n\n"
            await answer.send_body(call, f"event: {name}\ndata: ".encode(), after.encode())
            if not self._is_complete:
                call.count_unsent(0)
        return end

    def _wake(self) -> None:
        self._is_waking = False
        self._has_grown.set()
        self._has_grown.clear()


def _error_event(refusal: Refusal) -> bytes:
    return b"event: error\ndata: %s\n\n" % bytes(refusal.response().body)
