"""The undocumented names of the standard library that capsand uses, for the host and for workers.

Any Python may drop one. So each is looked up when it is needed, and each function says what is lost
without it. Names that Python documents, such as `sys._getframe` and `os._exit`, are not here.
"""

import _thread
import abc
import atexit
import contextlib
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any


def forget_exit_functions() -> None:
    """Without it, those that libraries registered run when a script ends, beside its own."""
    getattr(atexit, "_clear", lambda: None)()


def run_exit_functions() -> None:
    """Without it, what a script gives to `atexit.register` is never called."""
    if last := _exit_function_of_multiprocessing():
        atexit.unregister(last)  # `end_child_processes` calls it
    getattr(atexit, "_run_exitfuncs", lambda: None)()


def end_child_processes(*, waits: bool) -> None:
    """Without it, those of `multiprocessing` are killed at the script's last line."""
    if last := _exit_function_of_multiprocessing():
        util = sys.modules["multiprocessing.util"]
        children = sys.modules["multiprocessing.process"].active_children()
        for child in () if waits else children:
            if not child.daemon:  # an executor's, which waits for work for ever
                os.kill(child.pid, signal.SIGKILL)
        if children or getattr(util, "_finalizer_registry", None):
            last()


def _exit_function_of_multiprocessing() -> Any:
    return getattr(sys.modules.get("multiprocessing.util"), "_exit_function", None)


def virtual_subclasses(cls: type) -> list[type]:
    """Without it, a resumed session's abstract classes forget what was given to `register`."""
    dump = getattr(abc, "_get_dump", None) if isinstance(cls, abc.ABCMeta) else None
    return [each for reference in dump(cls)[0] if (each := reference())] if dump else []


def forget_interpreter_options(subprocess: Any) -> None:
    """Without it, a child Python gets the fork server's `-S`, and so finds no package."""
    subprocess._args_from_interpreter_flags = list


def choose_start_method(context: Any, choose: Callable[[], str | None]) -> None:
    """Without it, `multiprocessing` has its usual default, as where `choose` gives None."""
    if usual := getattr(getattr(context, "_default_context", None), "_default_context", None):
        context.DefaultContext._default_context = property(lambda _: usual.get_context(choose()))


def bare_socket_pair() -> Any:
    """Without it, a new pair costs two trapped calls, since `socket` asks each end's address."""
    return getattr(socket, "_socket", socket).socketpair()


def restart_log_clock(logging: Any) -> None:
    """Without it, a log record's `relativeCreated` counts from the fork server's start."""
    is_in_nanoseconds = isinstance(getattr(logging, "_startTime", None), int)  # from Python 3.13
    logging._startTime = time.time_ns() if is_in_nanoseconds else time.time()


def set_signal_handler(number: int, handler: Callable[..., object]) -> None:
    """Without it, each run is a little slower: `signal.signal` seeks the old handler in an enum."""
    sys.modules.get("_signal", signal).signal(number, handler)


def set_signal_mask(how: int, numbers: Iterable[int]) -> set[int]:
    """Without it, file calls are slower under a signal handler: the old mask is made into enums."""
    old: set[int] = sys.modules.get("_signal", signal).pthread_sigmask(how, numbers)
    return old


def hold_back_during_imports(number: int) -> None:
    """Without it, that signal can make an import's trapped call fail, and leave half a package."""

    def holding_back(lock_manager: Any) -> type:
        class HoldingBack(lock_manager):  # type: ignore[misc]
            def __enter__(self) -> None:
                super().__enter__()
                self.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [number])

            def __exit__(self, *error: object) -> None:
                super().__exit__(*error)
                signal.pthread_sigmask(signal.SIG_SETMASK, self.mask)

        return HoldingBack

    bootstrap = sys.modules.get("_frozen_importlib")
    for name in ("_ModuleLockManager", "_HierarchicalLockManager"):
        if lock_manager := getattr(bootstrap, name, None):
            setattr(bootstrap, name, holding_back(lock_manager))


def free_after_fork(lock: Any) -> None:
    """Without it, a lock stays taken if another thread was halfway into it during the fork."""
    with contextlib.suppress(RuntimeError):  # `release` found it free
        getattr(lock, "_at_fork_reinit", lock.release)()


def count_other_threads() -> int:
    """Unlike `threading`, this counts those that `_thread` has started, and no native ones."""
    return _thread._count()


def note_new_process(threading: Any) -> None:
    """After a fork that Python has not been told of, in a process with one thread."""
    threading.main_thread()._set_native_id()


def shut_down_threads(threading: Any) -> None:
    """Without it, a script's threads end with its last line, as if they were daemons."""
    getattr(threading, "_shutdown", lambda: None)()


def keep_to_the_threads_it_has(executor: Any) -> None:
    """Without it, a ThreadPoolExecutor may run the task for which no thread could start twice."""
    if add_thread := getattr(executor, "_adjust_thread_count", None):

        def add_thread_if_possible(self: Any) -> None:
            try:
                add_thread(self)
            except RuntimeError:
                if not getattr(self, "_threads", None):
                    raise
                self._max_workers = len(self._threads)

        executor._adjust_thread_count = add_thread_if_possible


def let_dataclasses_accept(dataclasses: Any, copy_of: Callable[[ModuleType], ModuleType]) -> None:
    """Until Python 3.14, the text "typing.ClassVar" counts only if `typing` is the real module.

    Without it, such an annotation makes an ordinary field in a restricted script.
    """
    if original := getattr(dataclasses, "_is_type", None):

        def is_type(text: str, cls: type, module: ModuleType, kind: object, test: Any) -> bool:
            return any(
                original(text, cls, each, kind, lambda found, _: test(found, module))
                for each in (module, copy_of(module))
            )

        dataclasses._is_type = is_type


def origin_of(forward_ref: object) -> tuple[Any, Any]:
    """The object and the globals that an `annotationlib.ForwardRef` was made for, or None.

    Without them, a restricted script must pass `owner` or `globals` to its `evaluate`.
    """
    return getattr(forward_ref, "__owner__", None), getattr(forward_ref, "__globals__", None)
