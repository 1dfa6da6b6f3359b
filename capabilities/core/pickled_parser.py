"""Sends an application's parser class to a fork server, without running the application there.

Importing the parser's module would run the application's code again, unconfined. So the
application's classes and functions are pickled by value, and the server imports only installed
packages. It never looks in the application's folders, where scripts may be able to write. This
module is imported on first use.
"""

import os
import sys
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle

from ...sandbox.host import forks
from ...sandbox.host.launcher import homes_of
from .parsers import close_pools

_INSTALL_FOLDERS = {"site-packages", "dist-packages"}
_pickles: "weakref.WeakKeyDictionary[Any, dict[tuple[str, ...], bytes]]"
_pickles = weakref.WeakKeyDictionary()
_lock = forks.lock()


def pickle_of(parser: Callable[..., object], modules: tuple[str, ...]) -> bytes:
    """Pickle a parser once, so that its readers share a fork server, which ends with the class."""
    with _lock:
        known = _pickles.setdefault(parser, {})
        if modules not in known:
            known[modules] = _by_value(parser, modules)
            weakref.finalize(parser, close_pools, known[modules]).atexit = False
        return known[modules]


def installed_folders() -> tuple[str, ...]:
    listed = [folder for folder in sys.path if os.path.basename(folder) in _INSTALL_FOLDERS]
    return (*map(os.path.abspath, listed), *homes_of(("attrs", "cloudpickle")))


def _by_value(parser: Callable[..., object], modules: tuple[str, ...]) -> bytes:
    registered = cloudpickle.list_registry_pickle_by_value()
    own = {each for each in _own_modules(modules) if each.__name__ not in registered}
    try:
        for module in own:
            cloudpickle.register_pickle_by_value(module)
        return bytes(cloudpickle.dumps(parser))
    except Exception as error:
        raise TypeError(
            f"the parser can't be copied to a worker: {error}. It must use no global that holds "
            "a connection, a lock or an open file. Name a library that it uses in `modules`."
        ) from error
    finally:
        for name in cloudpickle.list_registry_pickle_by_value() - registered:
            cloudpickle.unregister_pickle_by_value(sys.modules[name])


def _own_modules(modules: tuple[str, ...]) -> Iterator[types.ModuleType]:
    """Yield the application's modules: the loaded ones that are not installed libraries."""
    libraries = {"capsand", *sys.stdlib_module_names, *(name.split(".")[0] for name in modules)}
    for name, module in sys.modules.copy().items():
        if type(module) is types.ModuleType and name.partition(".")[0] not in libraries:
            path = str(vars(module).get("__file__"))
            is_own = path.endswith(".py") and _INSTALL_FOLDERS.isdisjoint(path.split(os.sep))
            if is_own and vars(module).get("__name__") == name:
                yield module
