"""Work that can block is done on a thread, and has ended by the time that its caller goes on."""

import asyncio
import contextlib
import contextvars
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from typing import TypeVar

import anyio

from ...capabilities.core.context import RUNNING, RunContext

T = TypeVar("T")
_SECONDS_BETWEEN_STOPS = 0.05


async def on_thread(
    work: Callable[[], T],
    threads: Executor | None = None,
    *,
    stop: Callable[[], object] | None = None,
) -> T:
    """The work gets a deadline of its own, and a run that it starts is cancelled with that.

    If this is cancelled, `stop` is called, which by default cancels the deadline. It is called
    again and again, since the work may not have begun.
    """
    run, context = RunContext(), contextvars.Context()
    context.run(RUNNING.set, run)
    done = asyncio.get_running_loop().run_in_executor(threads, context.run, work)
    return await _to_its_end(done, stop or run.deadline.cancel)


async def undisturbed(work: Awaitable[T]) -> T:
    """If this is cancelled, the work is still finished first."""
    return await _to_its_end(asyncio.ensure_future(work), lambda: None)


async def _to_its_end(done: "asyncio.Future[T]", stop: Callable[[], object]) -> T:
    try:
        return await asyncio.shield(done)
    except asyncio.CancelledError:
        with anyio.CancelScope(shield=True):  # or the MCP SDK would cancel each of these waits
            while not done.done():
                stop()
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait([done], timeout=_SECONDS_BETWEEN_STOPS)
        if not done.cancelled():
            done.exception()  # nobody is left to hear of it
        raise
