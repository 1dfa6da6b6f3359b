"""Changes to standard modules, made as each is imported, so that they work in a worker."""

import importlib.machinery
import os
import sys
from collections.abc import Callable, Iterable
from types import ModuleType, SimpleNamespace
from typing import Any

from .. import cpython
from ..messages import DATA_ROOT
from . import charts
from .files import install
from .host_client import Stopped
from .policy import annotations, dynamic, guards, modules


def _run_tasks_in_turn(module: Any) -> None:
    """A worker has one thread, so a ThreadPoolExecutor does each task as it is submitted."""
    from concurrent.futures import Future

    executor = module.ThreadPoolExecutor
    construct, shut_down = executor.__init__, executor.shutdown

    def __init__(
        self: Any,
        max_workers: int | None = None,
        thread_name_prefix: str = "",
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[object] = (),
    ) -> None:
        construct(self, max_workers, thread_name_prefix, initializer, initargs)
        self._takes_tasks = True
        self._before_first_task = initializer and (lambda: initializer(*initargs))

    def shutdown(self: Any, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._takes_tasks = False
        shut_down(self, wait, cancel_futures=cancel_futures)

    def submit(self: Any, fn: Callable[..., object], /, *args: object, **kwargs: object) -> Any:
        if not self._takes_tasks:
            raise RuntimeError("cannot schedule new futures after shutdown")
        if initialize := vars(self).pop("_before_first_task", None):
            initialize()
        future: Future[object] = Future()
        future.set_running_or_notify_cancel()
        try:
            future.set_result(fn(*args, **kwargs))
        except Stopped:
            raise
        except BaseException as error:
            future.set_exception(error)
        return future

    executor.__init__, executor.shutdown, executor.submit = __init__, shutdown, submit


def _end_a_loop_without_a_thread(module: Any) -> None:
    async def shutdown_default_executor(self: object, timeout: float | None = None) -> None:
        """The original starts a thread to wait for tasks, which here are done already."""

    module.BaseEventLoop.shutdown_default_executor = shutdown_default_executor


def _copy_contents_only(shutil: Any) -> None:
    """The data directory has no modes or times to set, so a copy leaves them out."""
    shutil.copymode = shutil.copystat = lambda src, dst, *, follow_symlinks=True: None


def _keep_databases_in_memory(module: Any) -> None:
    original = module.connect

    def connect(database: Any, *args: Any, **kwargs: Any) -> Any:
        if os.fsdecode(database) != ":memory:" and "memory" not in str(
            kwargs.get("uri") and database
        ):
            raise module.OperationalError(
                "sqlite3 can't open a file here. Connect to ':memory:', and load a database with "
                "connection.deserialize(open(path, 'rb').read()) or save one from serialize()."
            )
        connection = original(database, *args, **kwargs)
        module.Connection.execute(connection, "PRAGMA temp_store = MEMORY")
        return connection

    connect.__module__ = module.__name__
    module.connect = connect


def _know_the_scripts_typing(dataclasses: ModuleType) -> None:
    cpython.let_dataclasses_accept(
        dataclasses, lambda real: modules.view(real.__name__) if dynamic.is_enforced else real
    )
    dynamic.guard_library(dataclasses)


def _patch_through_the_policy(mock: Any) -> None:
    """`mock.patch("os.system")` names its target in a string, which must pass the policy too."""

    def resolve_name(name: str) -> Any:
        return (guards.resolve_name if dynamic.is_enforced else original)(name)

    original = mock.pkgutil.resolve_name
    mock.pkgutil = SimpleNamespace(resolve_name=resolve_name)


_AFTER_IMPORT: dict[str, Callable[[ModuleType], object]] = {
    "annotationlib": annotations.guard,
    "asyncio.base_events": _end_a_loop_without_a_thread,
    "concurrent.futures.thread": _run_tasks_in_turn,
    "dataclasses": _know_the_scripts_typing,
    "glob": lambda module: install.refuse_loudly(module, "glob", "iglob"),
    "matplotlib.pyplot": charts.show_through_stdout,
    "mimetypes": lambda module: module.knownfiles.clear(),  # these files are on the host
    "os": lambda module: install.refuse_loudly(module, "walk"),
    "posixpath": lambda module: install.refuse_loudly(module, "exists", "isdir", "isfile"),
    "shutil": _copy_contents_only,
    "sqlite3": _keep_databases_in_memory,
    "tempfile": lambda module: setattr(module, "tempdir", DATA_ROOT),
    "unittest.mock": _patch_through_the_policy,
    **dict.fromkeys(["doctest", "inspect", "timeit", "typing"], dynamic.guard_library),
}


def install_all() -> None:
    for name, adapt in _AFTER_IMPORT.items():
        if name in sys.modules:
            adapt(sys.modules[name])
    sys.meta_path.insert(0, _Adapting)


class _Adapting:
    """An import finder that adapts a module as soon as its code has run."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _AFTER_IMPORT:
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        if spec:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:  # the modules in a zip file share one loader
                    _AFTER_IMPORT[name](module)

            spec.loader.exec_module = exec_module
        return spec
