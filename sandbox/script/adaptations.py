"""Changes to standard modules, made as each is imported, so that they work in a worker."""

import importlib.machinery
import os
import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

from ..messages import DATA_ROOT
from . import charts
from .files import install
from .host_client import Stopped
from .policy import dynamic, guards, modules


def _run_tasks_in_turn(module: Any) -> None:
    def submit(self: Any, fn: Callable[..., object], /, *args: object, **kwargs: object) -> Any:
        if self._shutdown:
            raise RuntimeError("cannot schedule new futures after shutdown")
        if initializer := vars(self).pop("_initializer", None):
            initializer(*self._initargs)
        future = module._base.Future()
        future.set_running_or_notify_cancel()
        try:
            future.set_result(fn(*args, **kwargs))
        except Stopped:
            raise
        except BaseException as error:
            future.set_exception(error)
        return future

    module.ThreadPoolExecutor.submit = submit


def _end_a_loop_without_a_thread(module: Any) -> None:
    async def shutdown_default_executor(self: object, timeout: float | None = None) -> None:
        """Its tasks were done as they came."""

    module.BaseEventLoop.shutdown_default_executor = shutdown_default_executor


def _copy_contents_only(shutil: Any) -> None:
    """`fs` sets no mode and no time."""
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


def _know_the_scripts_typing(dataclasses: Any) -> None:
    """The text "typing.ClassVar" counts only if the script's `typing` is the real module."""
    original = dataclasses._is_type

    def is_type(annotation: str, cls: type, module: ModuleType, kind: object, test: Any) -> bool:
        copies = [modules.view(module.__name__)] if dynamic.is_enforced else []
        return any(
            original(annotation, cls, each, kind, lambda found, _: test(found, module))
            for each in (module, *copies)
        )

    dataclasses._is_type = is_type
    dynamic.guard_library(dataclasses)


def _patch_through_the_policy(mock: Any) -> None:
    def resolve_name(name: str) -> Any:
        return (guards.resolve_name if dynamic.is_enforced else original)(name)

    original = mock.pkgutil.resolve_name
    mock.pkgutil = SimpleNamespace(resolve_name=resolve_name)


_AFTER_IMPORT: dict[str, Callable[[ModuleType], object]] = {
    "asyncio.base_events": _end_a_loop_without_a_thread,
    "concurrent.futures.thread": _run_tasks_in_turn,
    "dataclasses": _know_the_scripts_typing,
    "glob": lambda module: install.refuse_loudly(module, "glob", "iglob"),
    "matplotlib.pyplot": charts.show_through_stdout,
    "mimetypes": lambda module: module.knownfiles.clear(),  # they are the host's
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
