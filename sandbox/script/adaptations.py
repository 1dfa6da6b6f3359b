"""Changes to standard modules, made as each is imported, so that they work in a worker."""

import errno
import functools
import importlib.machinery
import os
import sys
import time
from collections.abc import Callable
from types import CodeType, FrameType, ModuleType, SimpleNamespace, TracebackType
from typing import Any

from .. import cpython
from ..paths import SCRATCH_ROOT
from . import source
from .display import showing, stand_in
from .files import reasons
from .files.mount import mount
from .policy import annotations, dynamic, guards, modules
from .processes import concurrency, native_threads, refusals, starting


def use_scratch_space(tempfile: Any) -> None:
    """Set the temporary folder, so that `tempfile` does not probe it by writing a file."""
    tempfile.tempdir = SCRATCH_ROOT


def set_time_zone(name: str, folder: str) -> None:
    os.putenv("TZDIR", folder)  # not in `os.environ`, where a script would see a path of the host
    os.environ["TZ"] = name
    time.tzset()
    for fact in ("altzone", "daylight", "timezone", "tzname"):
        setattr(modules.view("time"), fact, getattr(time, fact))


def _extract_as_any_user(tarfile: Any) -> None:
    """Ignore a failed `chown`, after which `tarfile` as root would skip a file's mode and times."""
    original = tarfile.TarFile.chown

    @functools.wraps(original)
    def chown(*args: Any, **kwargs: Any) -> None:
        try:
            original(*args, **kwargs)
        except tarfile.ExtractError:
            reasons.reason_for(errno.EPERM)  # fetching the reason keeps it from becoming a warning

    tarfile.TarFile.chown = chown


def _keep_shelves_in_python(dbm: ModuleType) -> None:
    """Hide the native kinds of `dbm` where calls are not trapped, since they can't open files."""
    if not mount.is_trapped:
        native: dict[str, Any] = dict.fromkeys(["dbm.gnu", "dbm.ndbm", "dbm.sqlite3"])
        sys.modules.update(native)  # with None there, importing one fails


def _keep_databases_in_memory(module: Any) -> None:
    if mount.is_trapped:
        return
    original = module.connect

    def connect(database: Any, *args: Any, **kwargs: Any) -> Any:
        if os.fsdecode(database) != ":memory:" and "memory" not in str(
            kwargs.get("uri") and database
        ):
            raise module.OperationalError(
                "sqlite3 can't open a file here, since this kernel can't trap system calls. "
                "Connect to ':memory:', and load a database with "
                "connection.deserialize(open(path, 'rb').read()) or save one from serialize()."
            )
        connection = original(database, *args, **kwargs)
        module.Connection.execute(connection, "PRAGMA temp_store = MEMORY")
        return connection

    connect.__module__ = module.__name__
    module.connect = connect


def _keep_no_compiled_code(caching: Any) -> None:
    """Disable numba's cache, which writes beside a source file that a script does not have."""

    class NoCache(caching.NullCache):  # type: ignore[misc]
        def __init__(self, py_func: object) -> None:
            pass

    caching.FunctionCache, caching.make_library_cache = NoCache, lambda prefix: NoCache


def _know_the_scripts_typing(dataclasses: ModuleType) -> None:
    cpython.let_dataclasses_accept(
        dataclasses, lambda real: modules.view(real.__name__) if dynamic.is_enforced else real
    )
    dynamic.guard_library(dataclasses)


def _inspect_the_scripts_frames(inspect: Any) -> None:
    """End `inspect.stack()` at the script, and name `__main__` as the module of its frames."""

    @functools.wraps(with_the_workers := inspect.getouterframes)
    def getouterframes(*args: Any, **kwargs: Any) -> Any:
        stack = with_the_workers(*args, **kwargs)
        # Only the main thread has the worker's frames. Any other's stack starts in `threading`.
        if stack and stack[-1].function == "<module>":
            own = [n for n, entry in enumerate(stack) if source.is_script(entry.filename)]
            return stack[: own[-1] + 1] if own else stack
        return stack

    @functools.wraps(by_its_file := inspect.getmodule)
    def getmodule(object: Any, _filename: str | None = None) -> Any:
        has_code = isinstance(object, FrameType | TracebackType | CodeType)
        if has_code and source.is_main(inspect.getfile(object)):
            return sys.modules["__main__"]
        return by_its_file(object, _filename)

    vars(inspect).update(getouterframes=getouterframes, getmodule=getmodule)
    dynamic.guard_library(inspect)


def _patch_through_the_policy(mock: Any) -> None:
    """Apply the policy to targets that are named in a string, as in `mock.patch("os.system")`."""

    def resolve_name(name: str) -> Any:
        return (guards.resolve_name if dynamic.is_enforced else original)(name)

    original = mock.pkgutil.resolve_name
    mock.pkgutil = SimpleNamespace(resolve_name=resolve_name)


def _know_what_is_run(runpy: Any) -> None:
    """Record the files that `runpy` runs, so that tracebacks show their frames."""

    @functools.wraps(original := runpy.run_path)
    def run_path(path_name: Any, *args: Any, **kwargs: Any) -> Any:
        source.own_files.add(os.fsdecode(path_name))
        return original(path_name, *args, **kwargs)

    runpy.run_path = run_path


def _tell_the_cores(context: Any) -> None:
    """Give loky the core count, or it would run `lscpu` and print a traceback when that fails."""
    context.physical_cores_cache = os.cpu_count()


_LOKY = ("loky.backend", "joblib.externals.loky.backend")
_AFTER_IMPORT: dict[str, Callable[[ModuleType], object]] = {
    "annotationlib": annotations.guard,
    "asyncio.base_events": concurrency.end_loops_without_a_thread,
    "asyncio.selector_events": concurrency.wake_loops_without_a_trap,
    "concurrent.futures.thread": concurrency.fit_executors,
    "dataclasses": _know_the_scripts_typing,
    "dbm": _keep_shelves_in_python,
    "inspect": _inspect_the_scripts_frames,
    "IPython.core.display_functions": stand_in.adapt_the_real,
    "matplotlib.pyplot": showing.adapt_pyplot,
    "mimetypes": lambda module: module.knownfiles.clear(),  # these files are on the host
    "multiprocessing.context": starting.prefer_fork,
    "multiprocessing.synchronize": refusals.guard_locks,
    "numba.core.caching": _keep_no_compiled_code,
    "PIL.Image": showing.adapt_pillow,
    "plotly.basedatatypes": showing.adapt_plotly_figures,
    "plotly.io": showing.adapt_plotly_io,
    "pyarrow.lib": native_threads.start_no_signal_thread,
    "runpy": _know_what_is_run,
    "sqlite3": _keep_databases_in_memory,
    "subprocess": refusals.guard_subprocess,
    "tarfile": _extract_as_any_user,
    "tempfile": use_scratch_space,
    "unittest.mock": _patch_through_the_policy,
    **dict.fromkeys(["doctest", "timeit", "typing"], dynamic.guard_library),
    **{f"{home}.spawn": starting.prepare_children for home in ("multiprocessing", *_LOKY)},
    **{f"{home}.context": _tell_the_cores for home in _LOKY},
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
