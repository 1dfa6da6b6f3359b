"""Adapts executors and event loops to the limit on threads."""

import errno
import socket
import threading
from collections.abc import Callable, Iterable
from typing import Any

from ... import cpython
from ..files import reasons
from ..files.mount import mount
from ..host_client import Stopped


def fit_executors(module: Any) -> None:
    """Make an executor use the threads that it can get. With none, it runs its tasks in turn."""
    import concurrent.futures

    executor = module.ThreadPoolExecutor
    construct, shut_down, queue_up = executor.__init__, executor.shutdown, executor.submit
    cpython.keep_to_the_threads_it_has(executor)

    def __init__(
        self: Any,
        max_workers: int | None = None,
        thread_name_prefix: str = "",
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[object] = (),
    ) -> None:
        construct(self, max_workers, thread_name_prefix, initializer, initargs)
        self._takes_tasks, self._has_threads = True, mount.is_trapped
        self._before_first_task = initializer and (lambda: initializer(*initargs))

    def shutdown(self: Any, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._takes_tasks = False
        shut_down(self, wait, cancel_futures=cancel_futures)

    def submit(self: Any, fn: Callable[..., object], /, *args: object, **kwargs: object) -> Any:
        if not self._takes_tasks:
            raise RuntimeError("cannot schedule new futures after shutdown")
        if self._has_threads:
            try:
                return queue_up(self, fn, *args, **kwargs)
            except RuntimeError as error:
                if "start new thread" not in str(error):
                    raise
                self._has_threads = False
        if initialize := vars(self).pop("_before_first_task", None):
            initialize()
        future: concurrent.futures.Future[object] = concurrent.futures.Future()
        future.set_running_or_notify_cancel()
        try:
            future.set_result(fn(*args, **kwargs))
        except Stopped:
            raise
        except BaseException as error:
            future.set_exception(error)
        return future

    executor.__init__, executor.shutdown, executor.submit = __init__, shutdown, submit


def end_loops_without_a_thread(module: Any) -> None:
    """Let `asyncio.run` wait for its executor even if no thread can be started to do that."""
    original = module.BaseEventLoop.shutdown_default_executor

    async def shutdown_default_executor(self: Any, *args: object, **kwargs: object) -> None:
        if not mount.is_trapped:  # the executor has had no threads, so its tasks have ended
            return
        try:
            await original(self, *args, **kwargs)
        except RuntimeError as error:
            if "start new thread" not in str(error):
                raise
            reasons.reason_for(errno.EAGAIN)  # fetching the reason keeps it from becoming a warning
            cpython.wait_for_default_executor(self)

    module.BaseEventLoop.shutdown_default_executor = shutdown_default_executor


def wake_loops_without_a_trap(selector_events: Any) -> None:
    """Make an event loop's socket pair without a trapped call, which would need a supervisor."""

    class Sockets:
        socketpair = staticmethod(cpython.bare_socket_pair)

        def __getattr__(self, name: str) -> Any:
            return getattr(socket, name)

    selector_events.socket = Sockets()


def wait_for_threads() -> None:
    """Wait for the non-daemon threads, as Python does before it exits."""
    if threading.active_count() > 1:
        cpython.shut_down_threads(threading)
