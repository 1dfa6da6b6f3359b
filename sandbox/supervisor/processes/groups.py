"""A run's process groups, which the kernel kills as soon as the supervisor lets go of them.

Each group has a "tether": a pipe whose two ends only the supervisor holds. Both ends are set up,
with O_ASYNC, to send SIGKILL to the group on any event, and closing one end is an event for the
other. So the group dies even if the supervisor is killed. The kernel remembers the group itself and
not its number, so a reused number is never hit.
"""

import fcntl
import os
import signal
from collections.abc import Container


def new_tether(target: int) -> tuple[int, int]:
    """Return a pipe whose closing kills `target`, which is a pid or a negated group id."""
    ends = os.pipe()
    for end in ends:
        fcntl.fcntl(end, fcntl.F_SETOWN, target)
        fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)
    return ends


class Groups:
    def __init__(self) -> None:
        self._tethers: dict[int, tuple[int, int]] = {}

    def __contains__(self, group: object) -> bool:
        return group in self._tethers

    def add(self, leader: int) -> None:
        """Tether a group. Call this before `leader` creates it, so that it is never untethered."""
        if leader not in self._tethers:
            self._tethers[leader] = new_tether(-leader)

    def release(self, leader: int) -> None:
        """Forget a group without killing it."""
        ends = self._tethers.pop(leader)
        for end in ends:
            fcntl.fcntl(end, fcntl.F_SETOWN, 0)
        for end in ends:
            os.close(end)

    def kill(self, except_for: Container[int] = ()) -> None:
        """Kill the groups, and forget them. A child that is being forked dies with its group."""
        for group in [group for group in self._tethers if group not in except_for]:
            for end in self._tethers.pop(group):
                os.close(end)
