"""The packages of `modules=`, loaded once in the fork server."""

import contextlib
import functools
import gc
import importlib
import importlib.machinery
import importlib.util
import io
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .. import messages

# Read as these libraries load. A worker has one thread, and can't read the system's fonts.
_ENVIRONMENT = {
    **dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
    **dict.fromkeys(["NUMEXPR_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"),
    "JOBLIB_MULTIPROCESSING": "0",
    "MPLBACKEND": "agg",
    "MPL_IGNORE_SYSTEM_FONTS": "1",
}
_ASSUMED_BY_WHEELS = """
    libatomic.so.1 libdl.so.2 libexpat.so.1 libgcc_s.so.1 libm.so.6 libmvec.so.1 libpthread.so.0
    librt.so.1 libstdc++.so.6 libutil.so.1 libz.so.1
"""
_REHEARSED_CSV = "a,b,c\nx,1,2026-01-02\ny,2.5,2026-01-03\n"


class Packages(NamedTuple):
    preloaded: list[str]  # the modules that the application named
    importable: dict[str, tuple[str | None, list[str]]]  # top-level name: its file, its folders
    readable: list[str]
    metadata: list[str]  # .dist-info folders


def load(packages: Packages, show: Callable[[bytes], object], *, may_open: bool) -> None:
    """`show` takes a chart, as a PNG."""
    if packages.importable and not may_open:
        cause = "modules= needs Landlock, and this kernel has none: its workers can open no file."
        raise messages.Unloadable(messages.NEEDS_LANDLOCK, cause)
    sys.meta_path.append(_Finder(packages))
    _link_system_libraries()
    with _environment():
        for name in packages.preloaded:
            with _loading(name):
                importlib.import_module(name)
        charts = functools.partial(_charts, show)
        preparations: dict[str, Callable[[], None]]
        preparations = {"numpy": _numpy, "pandas": _pandas, "matplotlib": charts}
        preparations["threadpoolctl"] = _no_thread_pools
        for name, prepare in preparations.items():
            if name in packages.importable:
                with _loading(name):
                    prepare()
    gc.collect()


class _Finder:
    """Finds the granted packages and no others, so that each sees the same on every machine."""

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


def _link_system_libraries() -> None:
    """A worker can't read them, and so couldn't load a package's later extension modules."""
    import ctypes

    for name in _ASSUMED_BY_WHEELS.split():
        with contextlib.suppress(OSError):
            ctypes.CDLL(name)


@contextlib.contextmanager
def _environment() -> Iterator[None]:
    """With a home of its own, so that no library reads the user's settings or writes a cache."""
    import tempfile

    with tempfile.TemporaryDirectory(prefix="capsand-", dir="/tmp") as home:
        os.environ.update(_ENVIRONMENT, HOME=home, MPLCONFIGDIR=home)
        try:
            yield
        finally:
            os.environ.clear()


@contextlib.contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        cause = f"'{name}' in modules could not be imported. {type(error).__name__}: {error}"
        raise messages.Unloadable(messages.UNLOADABLE, cause) from None


def _numpy() -> None:
    numpy = importlib.import_module("numpy")
    os.register_at_fork(after_in_child=numpy.random.seed)
    square = numpy.ones((200, 200))
    square @ square  # BLAS maps its buffer now, and not out of a script's memory limit


def _no_thread_pools() -> None:
    """scikit-learn asks it to limit threads, and it would look for them in /proc."""
    controller = importlib.import_module("threadpoolctl").ThreadpoolController
    controller._load_libraries = lambda self: None


def _pandas() -> None:
    table = importlib.import_module("pandas").read_csv(io.StringIO(_REHEARSED_CSV), parse_dates=[2])
    repr(table.groupby("a")["b"].sum()), repr(table), table.to_csv()  # loads what these need


def _charts(show: Callable[[bytes], object]) -> None:
    pyplot: Any = importlib.import_module("matplotlib.pyplot")

    def png_of(figure: Any) -> bytes:
        figure.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()

    def show_all(*_: object, **__: object) -> None:
        for number in pyplot.get_fignums():
            show(png_of(pyplot.figure(number)))
        pyplot.close("all")

    pyplot.show = show_all
    pyplot.Figure.show = lambda figure, warn=True: show(png_of(figure))
    pyplot.plot([0, 1])
    png_of(pyplot.gcf())
    pyplot.close("all")
    if "pandas" in sys.modules:
        sys.modules["pandas"].Series([0, 1]).plot()
        pyplot.close("all")
    # Workers would share these open files, and with them the position in each.
    sys.modules["matplotlib.font_manager"]._get_font.cache_clear()
