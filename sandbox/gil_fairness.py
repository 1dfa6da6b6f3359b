"""Makes the host's threads that serve runs take turns at the GIL.

Without this, a thread whose script floods it with messages keeps the GIL for 5 ms or more, and
every system call of every other run's thread waits that long.
"""

import os
import time
from threading import get_ident

_TURN_SECONDS = 0.0003  # of CPU time
_turn_ends: dict[int, float] = {}  # by thread
os.register_at_fork(after_in_child=_turn_ends.clear)


def join() -> bool:
    """Register this thread. Return False if it is registered already, as in a nested run."""
    is_new = get_ident() not in _turn_ends
    _turn_ends[get_ident()] = 0
    return is_new


def leave() -> None:
    _turn_ends.pop(get_ident(), None)


def is_alone() -> bool:
    return len(_turn_ends) < 2


def give_way() -> None:
    """Release the GIL if this thread's turn is over. Call this in any loop that a script drives."""
    if len(_turn_ends) < 2 or (end := _turn_ends.get(get_ident())) is None:
        return
    if (used := time.thread_time()) >= end:
        _turn_ends[get_ident()] = used + _TURN_SECONDS
        if end:
            # Without a real sleep, this thread would retake the GIL before another wakes.
            time.sleep(1e-6)
