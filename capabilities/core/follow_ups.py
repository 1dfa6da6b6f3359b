"""Lets one call lead to another that `on_call` must also see, as an HTTP redirect does.

An async capability runs on an event loop, from which it can't ask `on_call`. So when a script has
called it, it returns a `FollowUp`, and the broker admits and makes the next call.
"""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

# The object whose async member the broker is calling. Any other object is being called by the
# application's own code, which expects a finished answer.
CALLED: ContextVar[object] = ContextVar("capsand_called", default=None)


class FollowUp(NamedTuple):
    member: str  # the call as `on_call` and the log are to see it
    arguments: dict[str, Any]
    proceed: Callable[[], Awaitable[Any]]
