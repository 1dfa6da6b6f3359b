"""The base class of requests and runs: an asyncio task that can be aborted with a reason."""

import asyncio
from typing import Any

from .refusals import Refusal


class Activity:
    def __init__(self) -> None:
        self.outcome = ""  # how its run ended, for the log
        self.mcp_id: object = None  # how an MCP client names this request in order to cancel it
        self.aborted_by: Refusal | None = None
        self.ended = asyncio.Event()
        self._task: asyncio.Task[Any] | None = None

    def abort(self, reason: Refusal) -> None:
        """Cancel the task. The client is told `reason`, if that is still possible."""
        if self._task and not self.aborted_by:
            self.aborted_by = reason
            self._task.cancel()
