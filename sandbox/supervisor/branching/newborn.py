"""The worker's copy, from its fork until it leaves the session. Like the worker, it is untrusted.

It waits in a trapped call, so it can change nothing while it is checked and given new descriptors.
"""

import errno
import signal
import time
from typing import NamedTuple

from ...protocol.messages import HAS_A_CHILD
from ...results import refuse
from ..listener import ANSWERED
from ..processes.process import Process
from ..processes.table import ProcessTable

_SECONDS_TO_DIE = 5


class Newborn(NamedTuple):
    process: Process
    call: int


class Birth:
    """Lasts for one step, in which the worker may fork twice whatever its limit on processes is."""

    def __init__(self, table: ProcessTable) -> None:
        self._table = table
        self._newborn: Newborn | None = None

    def announce(self, call: int) -> int:
        """Both processes call `setsid`. The copy is held, and the worker learns whether it is."""
        caller = self._table.caller
        if caller is self._table.worker or self._newborn:
            return 0 if self._newborn else -errno.EAGAIN
        self._newborn = Newborn(caller, call)
        return ANSWERED

    def check(self) -> Newborn:
        """Refuse unless the copy is alone, and shares nothing but what `copies` will replace."""
        table, newborn = self._table, self._newborn
        is_settled = table.settle()
        process = newborn and newborn.process
        for child in table.children:
            if child is not process:
                name = child.names[1] or child.read_file("comm").strip()
                refuse("unsupported", HAS_A_CHILD.format(name.decode(errors="replace")))
        if not (newborn and process and is_settled and table.children == [process]):
            refuse("io_error", "its copy did not start")
        stat = process.stat
        is_apart = stat.group == process.pid and stat.parent != table.worker.pid
        if not is_apart or stat.threads != 1 or stat.has_executed:
            refuse("io_error", "its copy did not start properly")
        return newborn

    def release(self) -> None:
        """The copy is no longer this session's."""
        assert self._newborn
        self._table.release(self._newborn.process)
        self._newborn = None

    def end(self) -> None:
        """Kill a copy that has not been released."""
        give_up = time.monotonic() + _SECONDS_TO_DIE
        while self._newborn and time.monotonic() < give_up:
            if not ((process := self._newborn.process).look() and process.is_alive):
                break
            process.signal(signal.SIGKILL)
            time.sleep(0.0005)
