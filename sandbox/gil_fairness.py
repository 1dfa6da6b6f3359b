"""The threads that serve runs share one interpreter lock, and take turns at it.

Left alone, one whose script floods it keeps that lock for 5 ms or more, and every system call of
every other run waits that long.
"""

import os
import time
from threading import get_ident

_TURN_SECONDS = 0.0003  # of CPU time
_turn_ends: dict[int, float] = {}  # by thread
os.register_at_fork(after_in_child=_turn_ends.clear)


def join() -> bool:
    """False if this thread is serving a run already, whose capability has started another."""
    is_new = get_ident() not in _turn_ends
    _turn_ends[get_ident()] = 0
    return is_new


def leave() -> None:
    _turn_ends.pop(get_ident(), None)


def is_alone() -> bool:
    return len(_turn_ends) < 2


def give_way() -> None:
    """Call it often in any work whose length a script chooses."""
    if len(_turn_ends) < 2 or (end := _turn_ends.get(get_ident())) is None:
        return
    if (used := time.thread_time()) >= end:
        _turn_ends[get_ident()] = used + _TURN_SECONDS
        if end:
            time.sleep(1e-6)  # after a mere release, it has the lock back before another wakes
