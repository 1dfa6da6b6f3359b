"""After the application forks, the child must not use its parent's locks or workers."""

import os
import weakref
from typing import Protocol

# Its hook must come first, or a worker that the child drops would be stopped for the parent too.
from ...sandbox import pool  # noqa: F401


class Inherited(Protocol):
    def start_afresh(self) -> None: ...


_inherited: "weakref.WeakSet[Inherited]" = weakref.WeakSet()


def afresh_after_fork(owner: Inherited) -> None:
    _inherited.add(owner)


def _after_fork() -> None:
    for owner in list(_inherited):
        owner.start_afresh()


os.register_at_fork(after_in_child=_after_fork)
