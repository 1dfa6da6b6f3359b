"""The standard library in a worker: what is loaded before the fork."""

import contextlib
import importlib
import sys
import warnings

from .policy import modules
from .policy.allowed import ALLOWED

with contextlib.suppress(ImportError):  # serves where the system has no time zones
    import tzdata  # type: ignore[import-not-found,import-untyped,unused-ignore]  # noqa: F401

# Each module here makes every fork a little slower, and its own import free.
_COMMON = """
    _strptime collections copy csv dataclasses datetime decimal functools itertools json math
    operator os random re string sys textwrap time typing unicodedata
"""
# `traceback` imports this on first use, which can take longer than a stopped script has to report.
_FOR_TRACEBACKS = "_colorize"
# These need shared libraries from outside the Python installation, which a worker can't read.
_LINKED = "_bz2 _hashlib _lzma _uuid _sqlite3 _zstd binascii pyexpat zlib"
# Loaded on first use by the modules that scripts may import.
_HELPERS = """
    _pydatetime _pylong concurrent.futures.thread sqlite3.dump unittest._log unittest.async_case
    xml.dom.expatbuilder xml.sax.expatreader _ast_unparse importlib.resources.readers tomllib._re
"""


def preload(*, everything: bool) -> None:
    """With `everything`, all that scripts may import: their worker will open no file."""
    names = [*_COMMON.split(), _FOR_TRACEBACKS, *_LINKED.split()]
    if everything:
        import pkgutil

        encodings = pkgutil.iter_modules(importlib.import_module("encodings").__path__)
        names += [*ALLOWED, *_HELPERS.split(), *(f"encodings.{found.name}" for found in encodings)]
    with warnings.catch_warnings(action="ignore"):
        for name in names:
            with contextlib.suppress(ImportError):  # not every build has every module
                importlib.import_module(name)


def prepare_views() -> None:
    for name in ALLOWED.intersection(_COMMON.split()):
        modules.view(name)
    modules.view("os.path")


class NoLandlock:
    """The first finder, where no file can be opened: says why a module can't be had."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name not in sys.builtin_module_names:
            raise ModuleNotFoundError(
                f"'{name}' can't be imported: this kernel has no Landlock, so scripts have only "
                "the modules that were loaded in advance.",
                name=name,
            )
