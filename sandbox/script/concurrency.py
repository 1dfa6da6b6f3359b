"""Executors and event loops, within the limit on threads."""

import socket
import threading
from collections.abc import Callable, Iterable
from typing import Any

from .. import cpython
from .files.mount import mount
from .host_client import Stopped


def fit_executors(module: Any) -> None:
    """An executor makes do with the threads that it can have. With none, it runs tasks in turn."""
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
    async def shutdown_default_executor(self: object, timeout: float | None = None) -> None:
        """The original starts a thread to wait for tasks, and there may be none to be had."""

    module.BaseEventLoop.shutdown_default_executor = shutdown_default_executor


def wake_loops_without_a_trap(selector_events: Any) -> None:
    """An event loop makes a pair of sockets, for which a run must not have to take a supervisor."""

    class Sockets:
        socketpair = staticmethod(cpython.bare_socket_pair)

        def __getattr__(self, name: str) -> Any:
            return getattr(socket, name)

    selector_events.socket = Sockets()


def wait_for_threads() -> None:
    """As Python does before it exits."""
    if threading.active_count() > 1:
        cpython.shut_down_threads(threading)
