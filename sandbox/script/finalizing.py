"""Lets go of a script's objects as CPython does at exit, so that their finalizers run.

CPython drops every module, which would cost a worker more than most runs do. A worker drops only
the script's own modules, and what commonly holds one of their functions or classes. A single such
reference keeps all the globals alive, and an unclosed zip file among them would stay incomplete.
"""

import signal
import sys
import threading
from types import ModuleType
from typing import Any

from .. import cpython
from ..protocol import messages
from .source import own_files

# The worker's own handlers must stay: one stops a finalizer that hangs, and one explains a limit.
_SIGNALS = sorted(set(range(1, signal.SIGSYS)) - {messages.STOP_SIGNAL, signal.SIGXFSZ})


def let_go() -> None:
    """Drop the references that others hold to the globals of the script and of its own modules."""
    if threading.active_count() == 1:  # a daemon thread must go on printing where it did
        for name in ("stdout", "stderr"):
            setattr(sys, name, getattr(sys, f"__{name}__", None))
    for number in _SIGNALS:
        if callable(signal.getsignal(number)):
            cpython.set_signal_handler(number, _ignore)
    loaded: dict[str, Any] = sys.modules
    loaded["__main__"] = ModuleType("__main__")
    for name, module in list(loaded.items()) if own_files else ():
        if type(module) is ModuleType and vars(module).get("__file__") in own_files:
            while name:  # a namespace package has no file, and holds its modules too
                loaded[name] = None  # with None there, a finalizer can't run the module again
                name = name.rpartition(".")[0]
    if typing := loaded.get("typing"):
        typing.clear_overloads()
        for clear_cache in getattr(typing, "_cleanups", ()):  # `List[Row]` is cached
            clear_cache()


def _ignore(*_: object) -> None:
    """Stand in for a script's handler, since the default action would look like a crash."""
