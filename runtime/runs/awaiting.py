"""Lets an event loop wait for a run, and a run wait for an async capability.

Imported on first need, since asyncio is slow to load.
"""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import os
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from ...capabilities.core.context import RunContext, current_run
from ...capabilities.core.refusals import refuse
from ...sandbox.host import forks
from .admission import Ticket

T = TypeVar("T")

_starting = forks.lock()


async def in_thread(work: Callable[[], T], ticket: Ticket, cancel: Callable[[], None]) -> T:
    """Wait for admission, then work on a new thread: the loop's own executor may be full."""
    loop = asyncio.get_running_loop()
    done: concurrent.futures.Future[T] = concurrent.futures.Future()
    done.set_running_or_notify_cancel()
    context = contextvars.copy_context()

    def work_and_leave() -> None:
        try:
            try:
                result = context.run(work)
            finally:
                ticket.leave()
        except BaseException as error:
            done.set_exception(error)
        else:
            done.set_result(result)

    def start() -> None:
        try:
            threading.Thread(target=work_and_leave, name="capsand-run", daemon=True).start()
        except RuntimeError as error:
            ticket.leave()
            done.set_exception(error)

    ticket.enter(start)
    try:
        return await asyncio.wrap_future(done, loop=loop)
    except asyncio.CancelledError:
        if not ticket.withdraw():
            cancel()
        raise


def wait_for(awaitable: Awaitable[T], loop: asyncio.AbstractEventLoop | None, least: float) -> T:
    """Await for the run's remaining time, but `least` seconds or more."""
    future = start(awaitable, loop, is_a_call=not least)
    seconds = max(current_run().deadline.at - time.monotonic(), least)
    return result_of(future, seconds)  # type: ignore[no-any-return]


def start(
    awaitable: Awaitable[Any], loop: asyncio.AbstractEventLoop | None, *, is_a_call: bool
) -> concurrent.futures.Future[Any]:
    """On `loop` or a shared one. A call is dropped if its run has ended before the loop is free."""
    if loop is None or not loop.is_running() or loop is _loop_of_this_thread():
        loop = _shared_loop()
    context = current_run() if is_a_call else RunContext()
    outcome = _outcome_of(awaitable, context)
    if isinstance(awaitable, Coroutine):  # or one that is dropped would warn of a missing `await`
        weakref.finalize(outcome, awaitable.close).atexit = False
    return asyncio.run_coroutine_threadsafe(outcome, loop)


def result_of(future: concurrent.futures.Future[Any], seconds: float) -> Any:
    context = current_run()
    try:
        with context.deadline.interruptible(future.cancel):
            value, error = future.result(min(seconds, threading.TIMEOUT_MAX))
    except (TimeoutError, concurrent.futures.CancelledError):
        context.deadline.check()
        refuse("io_error", "The call was cancelled.")
    finally:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            future.cancel()
    if error:
        raise error
    return value


def _loop_of_this_thread() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


async def _outcome_of(
    awaitable: Awaitable[Any], context: RunContext
) -> tuple[Any, BaseException | None]:
    """Exceptions come back as values, so that a TimeoutError is not taken for the run's own."""
    if context.deadline.has_passed or context.is_over:
        raise asyncio.CancelledError
    try:
        return await awaitable, None
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        return None, error


def _shared_loop() -> asyncio.AbstractEventLoop:
    with _starting:
        return _loop_of(os.getpid())


@functools.cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """One loop that lasts, since a client or a pool stays bound to the loop that first used it."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="capsand-loop", daemon=True).start()
    return loop
