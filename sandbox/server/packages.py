"""Loads the packages of `modules=` once, in the fork server."""

import contextlib
import gc
import importlib
import importlib.machinery
import importlib.util
import os
import sys
import time
import warnings
from collections.abc import Iterator
from typing import Any

from ..paths import SCRIPT
from ..procfs import DISPENSABLE_THREADS
from ..protocol.messages import Packages

# Libraries size their thread pools by these, or else by all the cores of the machine.
_POOL_SIZES = """
    OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS NUMEXPR_NUM_THREADS VECLIB_MAXIMUM_THREADS
    RAYON_NUM_THREADS POLARS_MAX_THREADS OPENCV_FOR_THREADS_NUM NUMBA_NUM_THREADS
"""
_ENVIRONMENT = {"MPLBACKEND": "agg", "MPL_IGNORE_SYSTEM_FONTS": "1"}
_ASSUMED_BY_WHEELS = """
    libatomic.so.1 libdl.so.2 libexpat.so.1 libgcc_s.so.1 libm.so.6 libmvec.so.1 libpthread.so.0
    librt.so.1 libstdc++.so.6 libutil.so.1 libz.so.1
"""


class LeftThreads(Exception):
    """Importing a module has left threads running. The message is the module's name."""


def load(packages: Packages, pool_size: int) -> None:
    """Import the packages. On failure, raise ImportError with a message for the application."""
    if not (packages.preloaded or packages.importable):
        return
    from . import warm_up

    sys.meta_path.append(_Finder(packages))
    _link_system_libraries()
    sys.modules["__main__"].__file__ = SCRIPT  # otherwise libraries assume an interactive prompt
    with _environment(pool_size), _only_cores(pool_size):
        for name in packages.preloaded:
            with _loading(name):
                importlib.import_module(name)
            warm_up.load_submodules(name)
            if _has_threads():
                raise LeftThreads(name)
        for name, prepare in warm_up.IF_GRANTED.items():
            if name in packages.importable:
                with _loading(name):
                    prepare()
    gc.collect()


class _Finder:
    """Finds only the granted packages, so that optional imports act the same on every machine."""

    def __init__(self, packages: Packages) -> None:
        self._packages = packages

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._packages.importable:
            return None
        origin, folders = self._packages.importable[name]
        if origin:
            return importlib.util.spec_from_file_location(
                name, origin, submodule_search_locations=folders or None
            )
        namespace = importlib.machinery.ModuleSpec(name, None, is_package=True)
        namespace.submodule_search_locations = folders
        return namespace

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        """Many packages ask importlib.metadata for their own version."""
        from importlib.metadata import Distribution

        wanted = (getattr(context, "name", None) or "").replace("-", "_").lower()
        for folder in self._packages.metadata:
            if wanted in ("", os.path.basename(folder).partition("-")[0].lower()):
                yield Distribution.at(folder)


def _has_threads() -> bool:
    """Return whether threads remain after a fork, before which OpenBLAS and others stop theirs."""
    if not _other_threads():
        return False
    with warnings.catch_warnings(action="ignore"):  # Python warns of a fork in a threaded process
        os.waitpid(os.fork() or os._exit(0), 0)
    time.sleep(0.005)  # a thread that has been joined is listed a moment longer
    return bool(_other_threads())


def _other_threads() -> list[str]:
    import glob

    names = []
    for path in glob.glob("/proc/self/task/*/comm"):
        with contextlib.suppress(OSError), open(path) as file:
            names.append(file.read().strip())
    return [name for name in names if name not in DISPENSABLE_THREADS][1:]


def _link_system_libraries() -> None:
    """Load the system libraries that wheels link against.

    Where calls are not trapped, a worker can't read them when it imports an extension module later.
    """
    import ctypes

    for name in _ASSUMED_BY_WHEELS.split():
        with contextlib.suppress(OSError):
            ctypes.CDLL(name)


@contextlib.contextmanager
def _environment(pool_size: int) -> Iterator[None]:
    """Set the environment for imports.

    HOME is a temporary folder, so that no library reads the user's settings or leaves a cache.
    """
    import tempfile

    lasting = _ENVIRONMENT | dict.fromkeys(_POOL_SIZES.split(), str(pool_size))
    with tempfile.TemporaryDirectory(prefix="capsand-", dir="/tmp") as home:
        os.environ.update(lasting, HOME=home, MPLCONFIGDIR=home)
        try:
            yield
        finally:
            os.environ.clear()
            for name, value in lasting.items():  # for native code that a worker loads later
                os.putenv(name, value)


@contextlib.contextmanager
def _only_cores(count: int) -> Iterator[None]:
    """Report as many cores as a worker will see, for libraries that count them on import."""
    import random

    cores, cpu_count = os.sched_getaffinity(0), os.cpu_count
    os.cpu_count = lambda: count
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, random.sample(sorted(cores), min(count, len(cores))))
    try:
        yield
    finally:
        os.cpu_count = cpu_count
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, cores)


@contextlib.contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        cause = f"'{name}' in modules could not be imported. {type(error).__name__}: {error}"
        raise ImportError(cause) from None
