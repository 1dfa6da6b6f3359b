"""Keeps `os.nice` and `os.setpriority` working in a program whose nice value the judge has raised.

Under load, `/run_code` raises the nice value of long programs from outside. Linux lets no
unprivileged process lower its value again, so a call that succeeds on an idle machine would fail.
"""

import os

from .replacing import like_a_built_in

_nice, _setpriority = os.nice, os.setpriority


def tolerate_renicing() -> None:
    """Replace both functions with versions that fail only because of the program's own calls."""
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
            if (which, who) != (os.PRIO_PROCESS, 0) or priority < own_value:
                raise
        own_value = priority

    vars(os).update(
        nice=like_a_built_in(nice, _nice, "os"),
        setpriority=like_a_built_in(setpriority, _setpriority, "os"),
    )
