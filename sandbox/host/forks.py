"""Keeps capsand usable in the child when the application forks, as gunicorn does at any moment.

The other threads vanish in the child, so the locks that they held are freed here. The workers stay
the parent's, so each object that is watched lets go of them.
"""

import os
import threading
import weakref
from typing import Any, Protocol

from .. import cpython


class Inherited(Protocol):
    def after_fork(self) -> None:
        """In the child: let go of what is the parent's."""


# A fork waits for this lock. Hold it from making a descriptor that a child must not keep, until
# that descriptor is closed or its owner is watched.
put_off = threading.RLock()
_watched: "weakref.WeakSet[Inherited]" = weakref.WeakSet()
_locks: "weakref.WeakSet[Any]" = weakref.WeakSet()


def watch(inherited: Inherited) -> None:
    _watched.add(inherited)


def lock() -> threading.Lock:
    """A lock that is free in the child."""
    _locks.add(made := threading.Lock())
    return made


def _in_child() -> None:
    put_off.release()
    for each in _locks:
        cpython.free_after_fork(each)
    for inherited in list(_watched):  # the list keeps finalizers from running before all are done
        inherited.after_fork()


os.register_at_fork(
    before=put_off.acquire, after_in_parent=put_off.release, after_in_child=_in_child
)
