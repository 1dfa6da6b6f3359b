"""`Limits.waiting_seconds`: time spent waiting for the application extends a run's deadline.

Only the time for which the worker was really idle counts, as measured by the fork server. That
figure is known only afterwards. So a wait first moves the deadline as far as it could go, and the
end of the wait moves it back to the exact moment.
"""

import contextlib
import time
from collections.abc import Iterator

from ...capabilities.core.deadline import Deadline
from ...sandbox.host.worker import Worker


class Clock:
    def __init__(self, deadline: Deadline, waiting_seconds: float) -> None:
        self.worker: Worker | None = None  # a tool's call has none
        self.grace = 0.0  # seconds from the deadline until the worker is killed
        self._deadline = deadline
        self._allowed = waiting_seconds
        self._idle = 0.0
        self._began: float | None = None  # the start of the present wait
        self._unextended = 0.0  # the deadline without any credit for waiting

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        self.begin_waiting()
        try:
            yield
        finally:
            self.end_waiting()

    def begin_waiting(self) -> None:
        deadline, left = self._deadline, self._allowed - self._credit
        if left <= 0 or self._began is not None or deadline.has_passed:
            return
        self._began, self._unextended = time.monotonic(), deadline.at - self._credit
        deadline.at += left
        if self.worker:
            self.worker.begin_wait(left)

    def end_waiting(self) -> None:
        if self._began is None:
            return
        self._idle += self.worker.end_wait() if self.worker else time.monotonic() - self._began
        self._began, self._deadline.at = None, self._unextended + self._credit
        if self.worker:
            self.worker.set_deadline(self._deadline.at + self.grace)

    @property
    def _credit(self) -> float:
        return min(max(self._idle, 0), self._allowed)
