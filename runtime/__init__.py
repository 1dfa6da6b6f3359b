"""Run model-written Python on a data directory, inside a kernel sandbox.

A `SandboxRuntime` fixes the terms: grants, limits and a directory. Each script is a `Job`, which an
`Interpreter` sends to a worker. The broker answers that worker's calls until there is an `Outcome`.
"""

from ..sandbox.host.launcher import ConfinementError
from .limits import Limits
from .outcome import Call, Change, Failure, Outcome
from .sandbox_runtime import SandboxRuntime
from .session import Session

__all__ = [
    "Call",
    "Change",
    "ConfinementError",
    "Failure",
    "Limits",
    "Outcome",
    "SandboxRuntime",
    "Session",
]
