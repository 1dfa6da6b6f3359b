"""The kernel boundary, step by step. The first step that fails stops the worker."""

import os
from collections.abc import Collection, Iterable

from . import bpf, landlock, privileges, seccomp, syscalls, trapping


class Boundary:
    """Worked out once in the fork server, and entered by each worker.

    The server itself gives up what it does not need, which its workers then need not do.
    """

    def __init__(
        self,
        landlock_abi: int,
        readable: Iterable[str],
        traps: bool = False,
        channel: int | None = None,
        executable: Collection[str] = (),
    ) -> None:
        """`channel` is given for workers that run scripts: the descriptor of their socket."""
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
        else:  # a supervisor may look at the descriptors only of a process that can be dumped
            privileges.forbid_dumps()

    def enter(self) -> list[int]:
        """Return the descriptors that a supervisor needs to answer trapped calls, if any are."""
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
