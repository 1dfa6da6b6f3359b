"""A run's process groups, each of which the kernel kills when the supervisor lets go of it.

Each group has a tether: a pipe, both of whose ends only the supervisor holds. Both ends are set to
send SIGKILL to the group on any event, and closing one end is an event for the other. So a group
dies even if the supervisor is killed. The kernel remembers the group itself and not its number,
so a number that has been reused is never hit.
"""

import fcntl
import os
import signal
from collections.abc import Container


def new_tether(target: int) -> tuple[int, int]:
    """`target` is a pid, or minus the number of a group."""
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
        """Call this before that process makes its group, so that it is never loose."""
        if leader not in self._tethers:
            self._tethers[leader] = new_tether(-leader)

    def release(self, leader: int) -> None:
        """Forget a group, and let it live."""
        ends = self._tethers.pop(leader)
        for end in ends:
            fcntl.fcntl(end, fcntl.F_SETOWN, 0)
        for end in ends:
            os.close(end)

    def kill(self, but: Container[int] = ()) -> None:
        """Kill the groups, and forget them. A child that is being forked dies with its group."""
        for group in [group for group in self._tethers if group not in but]:
            for end in self._tethers.pop(group):
                os.close(end)
