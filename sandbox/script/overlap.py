"""Waits for an async call that the host has begun, while other tasks and threads make theirs."""

import contextlib
import functools
import select
import sys
import time
import weakref
from collections.abc import Iterator
from typing import Any

from ..protocol import messages, wire
from .host_client import host

_LEAST_PATIENCE_SECONDS = 0.005
_lines: "weakref.WeakKeyDictionary[Any, _LoopsLine]" = weakref.WeakKeyDictionary()


def call_beside_threads(begin: bytes, revive: wire.Revive) -> Any:
    answer = host.ask(begin, revive)
    while type(answer) is messages.Pending:  # more than once, if a request is redirected
        with _under_way(answer.ticket) as done:
            started = time.monotonic()
            while not done:
                # Another thread may take the news off the socket first, so this must look again.
                patience = max(_LEAST_PATIENCE_SECONDS, (time.monotonic() - started) / 20)
                select.select([host.channel.socket], [], [], patience)
                host.take_news()
        answer = host.ask(messages.frame(messages.Collect(answer.ticket)), revive)
    return answer


async def call_beside_tasks(begin: bytes, revive: wire.Revive) -> Any:
    asyncio = sys.modules["asyncio"]
    loop = asyncio.get_running_loop()
    line = _lines.get(loop) or _lines.setdefault(loop, _LoopsLine(asyncio))
    async with line.room:
        answer = host.ask(begin, revive)
        while type(answer) is messages.Pending:
            news = asyncio.Event()
            wake = functools.partial(loop.call_soon_threadsafe, news.set)
            with _under_way(answer.ticket, wake), line.listening(loop):
                await news.wait()
            answer = host.ask(messages.frame(messages.Collect(answer.ticket)), revive)
        return answer


class _LoopsLine:
    def __init__(self, asyncio: Any) -> None:
        self.room = asyncio.Semaphore(messages.MOST_CALLS_AT_ONCE)
        self._listeners = 0

    @contextlib.contextmanager
    def listening(self, loop: Any) -> Iterator[None]:
        if not self._listeners:
            loop.add_reader(host.channel.socket.fileno(), host.take_news)
        self._listeners += 1
        try:
            yield
        finally:
            self._listeners -= 1
            if not self._listeners:
                loop.remove_reader(host.channel.socket.fileno())


@contextlib.contextmanager
def _under_way(ticket: int, wake: Any = None) -> Iterator[list[bool]]:
    """Yield a list that gets an item when the call ends. An exception cancels the call."""
    done: list[bool] = []

    def note_done() -> None:
        done.append(True)
        with contextlib.suppress(RuntimeError):  # its loop has closed
            _ = wake and wake()

    try:
        host.when_done(ticket, note_done)
        yield done
    except BaseException:
        host.tell(messages.Cancel(ticket))
        raise
