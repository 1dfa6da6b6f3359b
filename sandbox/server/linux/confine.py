"""Applies the kernel boundary step by step. The first step that fails stops the worker."""

import os
from collections.abc import Collection, Iterable

from . import bpf, landlock, privileges, seccomp, syscalls, trapping


class Boundary:
    """The fork server prepares the boundary once, and each worker enters it.

    The server drops the privileges that it does not need itself, so that its workers inherit that.
    """

    def __init__(
        self,
        landlock_abi: int,
        readable: Iterable[str],
        traps: bool = False,
        channel: int | None = None,
        executable: Collection[str] = (),
    ) -> None:
        """Prepare the rules. `channel` is a script worker's socket, and None for other workers."""
        self._server = os.getpid()
        self._traps = traps
        architecture = syscalls.this_architecture()
        self._filter = seccomp.program(
            architecture, may_open=landlock_abi > 0, traps=traps, channel=channel
        )
        self._ruleset = None
        if landlock_abi:
            self._ruleset = landlock.make_ruleset(landlock_abi, readable, executable)
        privileges.drop_capabilities()
        privileges.forbid_new_privileges()
        if traps:
            privileges.adopt_orphans()
        else:
            # With traps this must stay allowed, since a supervisor can inspect only a dumpable
            # process.
            privileges.forbid_dumps()

    def enter(self) -> list[int]:
        """Confine this process, and return the descriptors that its supervisor needs."""
        privileges.die_with(self._server)
        own = []
        if self._traps:
            os.setpgid(0, 0)  # a supervisor knows a run's processes by their groups
            own = trapping.open_self()
        if self._ruleset is not None:
            landlock.restrict(self._ruleset)
        if self._traps:
            return [trapping.install(self._filter), *own]
        bpf.install(self._filter)
        return []
