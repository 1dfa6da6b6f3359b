"""An application may fork at any moment, as gunicorn does. Its other threads vanish in the child,
with whatever they held, and its workers stay the parent's."""

import os
import threading
import weakref
from typing import Any, Protocol


class Inherited(Protocol):
    def after_fork(self) -> None:
        """In the child: let go of what is the parent's."""


# Held while descriptors are made that a child must not keep, until they are closed or watched.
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
        each._at_fork_reinit()  # as `logging` does; `release` fails on one that is half taken
    for inherited in list(_watched):  # the list keeps finalizers from running before all are done
        inherited.after_fork()


os.register_at_fork(
    before=put_off.acquire, after_in_parent=put_off.release, after_in_child=_in_child
)
