"""Finds the descendants of a process. Not every kernel lists a process's children in /proc."""

import contextlib
import os
import time

from ....sandbox import procfs

_SECONDS_UNTIL_STALE = 5  # by then a pid may belong to another process


class ProcessTree:
    """A cache that reads each process's parent only once, so that a refresh is cheap."""

    def __init__(self) -> None:
        self._parents: dict[int, int] = {}
        self._children: dict[int, set[int]] = {}
        self._stale_at = 0.0

    def refresh(self) -> None:
        if time.monotonic() > self._stale_at:
            self._parents, self._children = {}, {}
        self._stale_at = time.monotonic() + _SECONDS_UNTIL_STALE
        present = {int(name) for name in os.listdir("/proc") if name.isdecimal()}
        for pid in present - self._parents.keys():
            with contextlib.suppress(OSError):  # the process has ended
                self._attach(pid, procfs.parse_stat(procfs.read(f"/proc/{pid}/stat")).parent)
        for pid in self._parents.keys() - present:
            parent = self._parents.pop(pid)
            self._children[parent].discard(pid)
            for orphan in self._children.pop(pid, ()):  # keep orphans in their ancestor's family
                self._attach(orphan, parent)

    def family_of(self, pid: int) -> list[int]:
        """Return that process and its descendants, each parent before its children."""
        family = [pid]
        for member in family if time.monotonic() <= self._stale_at else ():
            family += self._children.get(member, set()).difference(family)
        return family

    def _attach(self, pid: int, parent: int) -> None:
        self._parents[pid] = parent
        self._children.setdefault(parent, set()).add(pid)
