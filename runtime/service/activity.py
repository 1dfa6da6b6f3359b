"""What a request and a run have in common: a task that others can end early, for a reason."""

import asyncio
from typing import Any

from .refusals import Refusal


class Activity:
    def __init__(self) -> None:
        self.outcome = ""  # how its run ended, for the log
        self.known_as: object = None  # to a later request that cancels it
        self.aborted_by: Refusal | None = None
        self.ended = asyncio.Event()
        self._task: asyncio.Task[Any] | None = None

    def abort(self, reason: Refusal) -> None:
        """Stop what it is doing. Its client is told `reason`, if that is still possible."""
        if self._task and not self.aborted_by:
            self.aborted_by = reason
            self._task.cancel()
