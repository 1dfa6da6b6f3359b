"""Run model-written Python on a data directory, inside a kernel sandbox.

A `SandboxRuntime` fixes the terms of its runs: the grants, the limits and the directory. Each
script becomes a `Job`, which an `Interpreter` sends to a worker process. The broker answers that
worker's calls until the script ends, and the caller then gets an `Outcome`.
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
