"""Holds the worker's copy, the "newborn", from its fork until it leaves the session.

Like the worker, the copy is untrusted. It waits in a trapped call, so it can change nothing while
it is checked and given new descriptors.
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
    """The state of a step that forks the session, and so may pass the process limit by two."""

    def __init__(self, table: ProcessTable) -> None:
        self._table = table
        self._newborn: Newborn | None = None

    def announce(self, call: int) -> int:
        """Handle `setsid`, the signal from both sides: hold the copy, and let the worker poll."""
        caller = self._table.caller
        if caller is self._table.worker or self._newborn:
            return 0 if self._newborn else -errno.EAGAIN
        self._newborn = Newborn(caller, call)
        return ANSWERED

    def check(self) -> Newborn:
        """Return the copy. Refuse unless it is the only child, is detached, and has one thread."""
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
        """Remove the copy from the session's table, and let it live."""
        assert self._newborn
        self._table.release(self._newborn.process)
        self._newborn = None

    def end(self) -> None:
        """Kill a copy that has not been released."""
        give_up = time.monotonic() + _SECONDS_TO_DIE
        process = self._newborn and self._newborn.process
        while process and process.is_still_alive() and time.monotonic() < give_up:
            process.signal(signal.SIGKILL)
            time.sleep(0.0005)
