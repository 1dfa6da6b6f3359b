"""The kernel boundary, step by step. The first step that fails stops the worker."""

import os
from collections.abc import Iterable

from . import bpf, landlock, privileges, seccomp, syscalls


class Boundary:
    """Worked out once in the fork server, and entered by each worker.

    The server itself gives up what it does not need, which its workers then need not do.
    """

    def __init__(self, landlock_abi: int, readable: Iterable[str]) -> None:
        self._server = os.getpid()
        self._filter = seccomp.program(syscalls.this_architecture(), may_open=landlock_abi > 0)
        self._ruleset = landlock.make_ruleset(landlock_abi, readable) if landlock_abi else None
        privileges.drop_capabilities()
        privileges.forbid_new_privileges()
        privileges.forbid_dumps()

    def enter(self) -> None:
        privileges.die_with(self._server)
        if self._ruleset is not None:
            landlock.restrict(self._ruleset)
        bpf.install(self._filter)
