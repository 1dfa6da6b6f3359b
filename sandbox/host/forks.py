"""Keeps capsand usable in the child when the application forks, as gunicorn may at any moment.

The other threads vanish in the child, so the locks that they held are reset here. Workers and
supervisors still belong to the parent, so each watched object closes its connections to them.
"""

import os
import threading
import weakref
from typing import Any, Protocol

from .. import cpython


class Inherited(Protocol):
    def after_fork(self) -> None:
        """Release, in the child, whatever belongs to the parent."""


# A fork waits for this lock. Hold it from creating a descriptor that a child must not keep until
# that descriptor is closed or its owner is watched.
postponed = threading.RLock()
_watched: "weakref.WeakSet[Inherited]" = weakref.WeakSet()
_locks: "weakref.WeakSet[Any]" = weakref.WeakSet()


def watch(inherited: Inherited) -> None:
    _watched.add(inherited)


def lock() -> threading.Lock:
    """Return a new lock that is reset in a forked child."""
    _locks.add(made := threading.Lock())
    return made


def _in_child() -> None:
    postponed.release()
    for each in _locks:
        cpython.free_after_fork(each)
    for inherited in list(_watched):  # the list keeps finalizers from running before all are done
        inherited.after_fork()


os.register_at_fork(
    before=postponed.acquire, after_in_parent=postponed.release, after_in_child=_in_child
)
