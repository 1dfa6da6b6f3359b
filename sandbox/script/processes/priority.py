"""Lets a script change its own priority and resource limits, as it could outside the sandbox."""

import os
import resource
import threading
from collections.abc import Callable
from typing import Any

from ..files.install import replace


def accept_own_pid() -> None:
    """Pass the caller's own id as 0, since the seccomp filter can't tell it from another's."""

    def with_zero(original: Callable[..., Any], position: int, own: Callable[[], int]) -> Any:
        def function(*args: Any, **kwargs: Any) -> Any:
            if args[position : position + 1] == (own(),):
                args = (*args[:position], 0, *args[position + 1 :])
            return original(*args, **kwargs)

        return function

    # On Linux each thread has a priority of its own, and the main thread's id is the pid.
    for name in ("getpriority", "setpriority"):
        replace(os, name, with_zero(getattr(os, name), 1, threading.get_native_id))
    replace(resource, "prlimit", with_zero(vars(resource)["prlimit"], 0, os.getpid))


def tolerate_renicing() -> None:
    """Make `os.nice` and `os.setpriority` fail only because of the program's own calls.

    Under load, `/run_code` raises the nice value of long programs from outside. Linux lets no
    unprivileged process lower its value again, so a call that works on an idle machine would fail.
    """
    _nice, _setpriority = os.nice, os.setpriority
    own_value = os.getpriority(os.PRIO_PROCESS, 0)  # what it would be without the judge

    def nice(increment: int, /) -> int:
        nonlocal own_value
        try:
            value = _nice(increment)
        except PermissionError:  # libc reads the value and then sets it, and the judge came between
            value = _nice(increment)
        own_value += increment
        return value

    def setpriority(which: int, who: int, priority: int) -> None:
        nonlocal own_value
        try:
            _setpriority(which, who, priority)
        except PermissionError:
            is_own = which == os.PRIO_PROCESS and who in (0, threading.get_native_id())
            if not is_own or priority < own_value:
                raise
        own_value = priority

    replace(os, "nice", nice)
    replace(os, "setpriority", setpriority)
