"""The bridge to asyncio: a loop can wait for a run, and a run can wait for an async capability.

This module is imported on first use, because asyncio is slow to load.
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

_SECONDS_TO_CLEAN_UP = 5

_starting = forks.lock()


async def in_thread(work: Callable[[], T], ticket: Ticket, cancel: Callable[[], None]) -> T:
    """Wait for admission, then call `work` on a new thread, as the loop's executor may be full."""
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
            _delay_exit_for(done)
        raise


def _delay_exit_for(done: concurrent.futures.Future[Any]) -> None:
    """Let a cancelled run clean up before Python's exit functions close its supervisor.

    The run's own thread is a daemon, so that a stuck capability can't keep the application alive.
    """
    wait = functools.partial(concurrent.futures.wait, [done], _SECONDS_TO_CLEAN_UP)
    with contextlib.suppress(RuntimeError):  # the process can start no more threads
        threading.Thread(target=wait, name="capsand-cancelled", daemon=False).start()


def wait_for(awaitable: Awaitable[T], loop: asyncio.AbstractEventLoop | None, least: float) -> T:
    """Block until the awaitable is done or the run's time is up.

    A nonzero `least` is for cleanup and output, which get at least that many seconds even after the
    deadline.
    """
    future = start(awaitable, loop, is_a_call=not least)
    seconds = max(current_run().deadline.at - time.monotonic(), least)
    return result_of(future, seconds)  # type: ignore[no-any-return]


def start(
    awaitable: Awaitable[Any], loop: asyncio.AbstractEventLoop | None, *, is_a_call: bool
) -> concurrent.futures.Future[Any]:
    """Schedule the awaitable on `loop`, or on the shared loop if `loop` can't run it now.

    With `is_a_call`, the awaitable is dropped if its run has ended before the loop gets to it.
    """
    if loop is None or not loop.is_running() or loop is _loop_of_this_thread():
        loop = _shared_loop()
    context = current_run() if is_a_call else RunContext()
    outcome = _outcome_of(awaitable, context)
    # Close a dropped coroutine, or Python would warn that it was never awaited.
    if isinstance(awaitable, Coroutine):
        weakref.finalize(outcome, awaitable.close).atexit = False
    return asyncio.run_coroutine_threadsafe(outcome, loop)


def result_of(future: concurrent.futures.Future[Any], seconds: float) -> Any:
    """Wait for a future from `start`, and return or raise what its awaitable did."""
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
    """Return (value, exception), so that a capability's TimeoutError is not taken for ours."""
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
    """Start one lasting loop per process: an async client stays bound to the first loop it uses."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="capsand-loop", daemon=True).start()
    return loop
