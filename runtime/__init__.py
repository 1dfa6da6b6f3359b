"""Run model-written Python on a data directory, inside a kernel sandbox."""

from ..sandbox.host.launcher import ConfinementError
from .limits import Limits
from .outcome import Call, Failure, Outcome
from .sandbox_runtime import SandboxRuntime
from .session import Session

__all__ = ["Call", "ConfinementError", "Failure", "Limits", "Outcome", "SandboxRuntime", "Session"]
