"""Runs blocking work on threads. Even a cancelled caller waits until its work has ended."""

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
    """Run `work` on a thread, in a fresh context with its own deadline.

    If the caller is cancelled, `stop` is called repeatedly until the work ends, since the work may
    not have begun. By default `stop` cancels the deadline, and with it any run that `work` started.
    """
    run, context = RunContext(), contextvars.Context()
    context.run(RUNNING.set, run)
    done = asyncio.get_running_loop().run_in_executor(threads, context.run, work)
    return await _wait_until_done(done, stop or run.deadline.cancel)


async def undisturbed(work: Awaitable[T]) -> T:
    """Await `work` to completion. If the caller is cancelled, that takes effect afterwards."""
    return await _wait_until_done(asyncio.ensure_future(work), lambda: None)


async def _wait_until_done(done: "asyncio.Future[T]", stop: Callable[[], object]) -> T:
    try:
        return await asyncio.shield(done)
    except asyncio.CancelledError:
        with anyio.CancelScope(shield=True):  # otherwise the MCP SDK cancels every wait below
            while not done.done():
                stop()
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait([done], timeout=_SECONDS_BETWEEN_STOPS)
        if not done.cancelled():
            done.exception()  # marks it as retrieved, so that asyncio does not log it
        raise
