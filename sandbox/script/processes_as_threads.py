"""What `multiprocessing` gives a script. Its "processes" are threads, and share all their data."""

import atexit
import itertools
import os
import queue
import threading
import types
from typing import Any, Self

from .files.mount import mount

_LOCKS = "Barrier BoundedSemaphore Condition Event Lock RLock Semaphore"
_LARGEST_POOL = 16  # a script that asks for more would only use up its threads
_TERMINATED = -15
_numbers = itertools.count(1)


class Process(threading.Thread):
    def __init__(
        self, group: None = None, target: Any = None, name: str = "", *args: Any, **kwargs: Any
    ) -> None:
        number = next(_numbers)
        super().__init__(group, target, name or f"Process-{number}", *args, **kwargs)
        self.exitcode: int | None = None
        self.pid: int | None = None

    def start(self) -> None:
        if not self.daemon:  # waited for here, since Python would wait for a terminated one too
            atexit.register(self.join)
        self.daemon, run = True, self.run

        def run_and_note() -> None:
            exitcode = 1
            try:
                run()
                exitcode = 0
            except SystemExit as exit:
                exitcode = exit.code if isinstance(exit.code, int) else int(exit.code is not None)
            finally:
                self.exitcode = self.exitcode or exitcode

        vars(self)["run"] = run_and_note
        super().start()
        self.pid = self.native_id

    def is_alive(self) -> bool:
        return self.exitcode is None and super().is_alive()

    def join(self, timeout: float | None = None) -> None:
        if self.exitcode != _TERMINATED:
            super().join(timeout)

    def terminate(self) -> None:
        """It ends at its next line of Python."""
        if self.is_alive():
            import ctypes

            self.exitcode = _TERMINATED
            thread, exception = ctypes.c_ulong(self.ident or 0), ctypes.py_object(SystemExit)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, exception)

    kill = terminate

    def close(self) -> None:
        """A thread holds nothing to let go of."""


class Queue(queue.Queue[Any]):
    def close(self) -> None:
        """No pipe lies beneath it, and no thread feeds one."""

    join_thread = cancel_join_thread = close


class _Locked:
    def __init__(self) -> None:
        self._lock = threading.RLock()

    def get_lock(self) -> Any:
        return self._lock


class Value(_Locked):
    def __init__(self, kind: object, value: object = 0, lock: object = True) -> None:
        super().__init__()
        self.value = float(value) if kind in ("f", "d") else value  # type: ignore[arg-type]


class Array(_Locked, list[Any]):
    def __init__(self, kind: object, items: Any, lock: object = True) -> None:
        _Locked.__init__(self)
        items = [0] * items if isinstance(items, int) else items
        self[:] = map(float, items) if kind in ("f", "d") else items


class Manager:
    dict, list, Namespace = dict, list, types.SimpleNamespace
    Array, Queue, JoinableQueue, Value = Array, Queue, Queue, Value

    def __getattr__(self, name: str) -> Any:
        if name not in _LOCKS.split():
            raise AttributeError(f"a Manager has no attribute '{name}'")
        return getattr(threading, name)

    def __enter__(self) -> Self:
        return self

    def shutdown(self, *_: object) -> None:
        """There is no server to stop."""

    __exit__ = shutdown


def Pool(
    processes: int | None = None,
    initializer: Any = None,
    initargs: Any = (),
    maxtasksperchild: object = None,
) -> Any:
    from multiprocessing.pool import ThreadPool

    size = (os.cpu_count() or 1) if processes is None else processes
    return ThreadPool(min(size, _LARGEST_POOL), initializer, initargs)


def active_children() -> list[Process]:
    return [each for each in threading.enumerate() if isinstance(each, Process) and each.is_alive()]


def current_process() -> Any:
    from multiprocessing import process

    thread = threading.current_thread()
    return thread if isinstance(thread, Process) else process.current_process()


def install(context: Any) -> None:
    """In `multiprocessing.context`, from which the package takes its names."""
    if not mount.is_trapped:
        return
    makers = {name: getattr(threading, name) for name in _LOCKS.split()}
    makers |= {each.__name__: each for each in (Array, Manager, Pool, Queue, Value)}
    makers |= {each.__name__: each for each in (active_children, current_process)}
    for name, maker in (makers | {"JoinableQueue": Queue}).items():
        setattr(context.BaseContext, name, staticmethod(maker))
    for kind in context.BaseContext.__subclasses__():
        kind.Process = Process
