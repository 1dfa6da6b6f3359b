"""Wraps every undocumented name of the standard library that capsand uses.

Any Python release may drop one of these names, so each is looked up only when it is needed. Each
docstring says what is lost if the name is missing. Names that Python documents, such as
`sys._getframe` and `os._exit`, are used directly elsewhere.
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
    """Clear `atexit`. Otherwise the handlers of preloaded libraries run when a script ends."""
    getattr(atexit, "_clear", lambda: None)()


def run_exit_functions() -> None:
    """Run the `atexit` handlers. Otherwise a script's own handlers are never called."""
    if last := _exit_function_of_multiprocessing():
        atexit.unregister(last)  # `end_child_processes` calls it
    getattr(atexit, "_run_exitfuncs", lambda: None)()


def end_child_processes(*, waits: bool) -> None:
    """Shut `multiprocessing` down. Otherwise its children are killed at the script's last line."""
    if last := _exit_function_of_multiprocessing():
        util = sys.modules["multiprocessing.util"]
        children = sys.modules["multiprocessing.process"].active_children()
        for child in () if waits else children:
            if not child.daemon:  # an executor's child would wait for work for ever
                os.kill(child.pid, signal.SIGKILL)
        if children or getattr(util, "_finalizer_registry", None):
            last()


def _exit_function_of_multiprocessing() -> Any:
    return getattr(sys.modules.get("multiprocessing.util"), "_exit_function", None)


def virtual_subclasses(cls: type) -> list[type]:
    """Return the classes that were given to `cls.register`.

    Otherwise the abstract classes of a resumed session forget them.
    """
    dump = getattr(abc, "_get_dump", None) if isinstance(cls, abc.ABCMeta) else None
    return [each for reference in dump(cls)[0] if (each := reference())] if dump else []


def forget_interpreter_options(subprocess: Any) -> None:
    """Keep the fork server's `-S` from reaching a child Python, which would find no package."""
    subprocess._args_from_interpreter_flags = list


def choose_start_method(context: Any, choose: Callable[[], str | None]) -> None:
    """Let `choose` pick the default start method, or return None for the usual one.

    Otherwise `multiprocessing` always has its usual default.
    """
    if usual := getattr(getattr(context, "_default_context", None), "_default_context", None):
        context.DefaultContext._default_context = property(lambda _: usual.get_context(choose()))


def bare_socket_pair() -> Any:
    """Return a socket pair that is not wrapped by `socket.socket`.

    The wrapper asks for each end's address, which costs two trapped calls.
    """
    return getattr(socket, "_socket", socket).socketpair()


def restart_log_clock(logging: Any) -> None:
    """Reset `logging`'s clock. Otherwise `relativeCreated` counts from the fork server's start."""
    is_in_nanoseconds = isinstance(getattr(logging, "_startTime", None), int)  # from Python 3.13
    logging._startTime = time.time_ns() if is_in_nanoseconds else time.time()


def set_signal_handler(number: int, handler: Callable[..., object]) -> None:
    """Set a handler as `signal.signal` does, without the time that it spends converting enums."""
    sys.modules.get("_signal", signal).signal(number, handler)


def set_signal_mask(how: int, numbers: Iterable[int]) -> set[int]:
    """Set the mask as `signal.pthread_sigmask` does, without converting the old mask to enums."""
    old: set[int] = sys.modules.get("_signal", signal).pthread_sigmask(how, numbers)
    return old


def hold_back_during_imports(number: int) -> None:
    """Block a signal while any module is being imported.

    Otherwise the signal can fail a trapped call of the importer, and leave a package half loaded.
    """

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
    """Reset a lock in a forked child.

    Otherwise it stays held if another thread was in the middle of acquiring it during the fork.
    """
    with contextlib.suppress(RuntimeError):  # `release` found it free
        getattr(lock, "_at_fork_reinit", lock.release)()


def count_other_threads() -> int:
    """Count Python's other threads, including those of `_thread`, but not native threads."""
    return _thread._count()


def note_new_process(threading: Any) -> None:
    """Update the main thread's id after a fork that bypassed `os.fork`."""
    threading.main_thread()._set_native_id()


def shut_down_threads(threading: Any) -> None:
    """Wait for non-daemon threads. Otherwise they end with the script's last line."""
    getattr(threading, "_shutdown", lambda: None)()


def wait_for_default_executor(loop: object) -> None:
    """Shut a loop's executor down. Otherwise its tasks may end after `asyncio.run` has returned."""
    if executor := getattr(loop, "_default_executor", None):
        executor.shutdown()


def keep_to_the_threads_it_has(executor: Any) -> None:
    """Make ThreadPoolExecutor carry on with its present threads when no more can start.

    Otherwise a task for which no thread could start may run twice.
    """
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
    """Make `dataclasses` accept a restricted script's copy of `typing`.

    Before Python 3.14, the annotation "typing.ClassVar" counts only if `typing` is the real module.
    Without this patch, such an annotation makes an ordinary field.
    """
    if original := getattr(dataclasses, "_is_type", None):

        def is_type(text: str, cls: type, module: ModuleType, kind: object, test: Any) -> bool:
            return any(
                original(text, cls, each, kind, lambda found, _: test(found, module))
                for each in (module, copy_of(module))
            )

        dataclasses._is_type = is_type


def origin_of(forward_ref: object) -> tuple[Any, Any]:
    """Return the owner and the globals of an `annotationlib.ForwardRef`. Either may be None.

    Without them, a restricted script must pass `owner` or `globals` to `evaluate`.
    """
    return getattr(forward_ref, "__owner__", None), getattr(forward_ref, "__globals__", None)
