"""Preloads standard modules in the fork server."""

import contextlib
import functools
import importlib
import sys
import warnings
from collections.abc import Callable

from .. import cpython
from .policy import modules
from .policy.allowed import ALLOWED

with contextlib.suppress(ImportError):  # serves where the system has no time zones
    import tzdata  # type: ignore[import-not-found,import-untyped,unused-ignore]  # noqa: F401

# Each module here makes every fork a little slower, and its own import free.
_COMMON = """
    collections datetime decimal functools itertools json math operator os os.path random re string
    sys time typing _strptime bisect copy csv dataclasses enum heapq io textwrap pathlib fractions
    statistics base64 hashlib uuid pprint glob shutil tempfile zipfile gzip tarfile encodings.cp437
    encodings.utf_16_le sqlite3 pickle xml.etree.ElementTree logging concurrent.futures.thread
    unittest asyncio subprocess multiprocessing.pool multiprocessing.dummy multiprocessing.queues
    multiprocessing.synchronize multiprocessing.popen_fork
"""
# `traceback` imports these on first use, which can take longer than a stopped script has to report.
_FOR_TRACEBACKS = "_colorize unicodedata"
# These need shared libraries from outside the Python installation, which a worker can't read.
_LINKED = "_bz2 _hashlib _lzma _uuid _sqlite3 _zstd binascii pyexpat zlib"
# Loaded on first use by the modules that scripts may import.
_HELPERS = """
    _pydatetime _pylong concurrent.futures.thread sqlite3.dump unittest._log unittest.async_case
    pickle dbm.dumb shelve importlib.metadata fcntl
    xml.dom.expatbuilder xml.sax.expatreader _ast_unparse importlib.resources.readers tomllib._re
"""


def preload(*, everything: bool) -> None:
    """Load what a worker can't. With `everything`, the worker will be unable to open any file."""
    names = [*_FOR_TRACEBACKS.split(), *_LINKED.split()]
    if everything:
        import pkgutil

        encodings = pkgutil.iter_modules(importlib.import_module("encodings").__path__)
        names += [*ALLOWED, *_COMMON.split(), *_HELPERS.split()]
        names += (f"encodings.{found.name}" for found in encodings)
    for name in names:
        _load(name)


def idle_tasks() -> list[Callable[[], None]]:
    """Return the tasks that load the common modules. Until then, a script imports them itself."""
    return [functools.partial(_load_with_its_view, name) for name in _COMMON.split()]


def _load_with_its_view(name: str) -> None:
    if _load(name) and name in ALLOWED and not modules.are_real:
        modules.view(name)


def _load(name: str) -> bool:
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(ImportError):
        importlib.import_module(name)  # not every build has every module
    cpython.forget_exit_functions()
    return name in sys.modules


class NoLandlock:
    """The first import finder where no file can be opened. It explains why an import fails."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name not in sys.builtin_module_names:
            raise ModuleNotFoundError(
                f"'{name}' can't be imported: this kernel has no Landlock, so scripts have only "
                "the modules that were loaded in advance.",
                name=name,
            )
