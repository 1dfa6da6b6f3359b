"""The runs that have an id: those in progress, and background runs that ended recently."""

import asyncio
import time

import attrs

from ...outcome import Outcome, with_value_cut
from ..budget import Budget
from ..limits import MB, ServiceLimits
from ..refusals import Refusal, shutting_down
from ..web.events import Event
from .run import Run, last_event

_RUN_BYTES = 8000  # the memory of a `Run` without its events
_LEFT_OUT = (
    "The outcome was too large to keep (--max-kept), so its displays and calls are left out."
)


class RunDirectory:
    def __init__(self, limits: ServiceLimits) -> None:
        self.kept = Budget[Run](limits.max_kept, self._forget)
        self._limits = limits
        self._runs: dict[str, Run] = {}
        self._ended: dict[Run, float] = {}  # when each run ended, oldest first

    def add(self, run: Run, *, is_kept: bool) -> None:
        self._runs[run.id] = run
        run.held.callback(lambda: self._keep(run) if is_kept else self._runs.pop(run.id))

    def find(self, tenant: str, id: str) -> Run:
        if (run := self._runs.get(id)) and run.tenant == tenant:
            return run
        message = (
            "The workspace has no run with that id. A background run is kept for "
            f"{self._limits.keep_seconds:g} s after its end (--keep-seconds), within "
            f"{self._limits.max_kept:g} MB for all (--max-kept), and not through a restart."
        )
        raise Refusal(404, "run_not_found", message, "Look for its files, or run it again.")

    def fitted(self, run: Run, outcome: Outcome) -> Event:
        """Return the run's final event, trimmed to fit --max-kept. Call this on a thread."""
        last, room = last_event(outcome), self._limits.max_kept * MB
        if last.size + run.log.size <= room:
            return last
        for event in run.log.events:
            if event.name == "display":
                event.withdraw()
        warnings = [*outcome.warnings, _LEFT_OUT]
        outcome = attrs.evolve(outcome, images=[], displays=[], calls=[], warnings=warnings)
        last = last_event(outcome)
        return last if last.size + run.log.size <= room else last_event(with_value_cut(outcome))

    def forget_old(self) -> None:
        long_ago = time.monotonic() - self._limits.keep_seconds
        while self._ended and self._ended[oldest := next(iter(self._ended))] < long_ago:
            self._forget(oldest)

    def forget_all_of(self, tenant: str) -> None:
        for run in [run for run in self._ended if run.tenant == tenant]:
            self._forget(run)

    def abort_waiting(self) -> None:
        """Abort the runs that wait for a client, since no answer can arrive during a shutdown."""
        for run in self._runs.values():
            if run.calls.pending:
                run.abort(shutting_down())

    @property
    def any_under_way(self) -> bool:
        return len(self._runs) > len(self._ended)

    async def end_all(self) -> None:
        while self.any_under_way:
            for run in self._runs.values():
                run.abort(shutting_down())
            await asyncio.sleep(0.02)

    def _keep(self, run: Run) -> None:
        self._ended[run] = time.monotonic()
        self.kept.add(run.tenant, run, run.log.size + _RUN_BYTES)

    def _forget(self, run: Run) -> None:
        self.kept.remove(run.tenant, run)
        del self._runs[run.id], self._ended[run]
        for reader in run.readers:  # a slow reader would keep the run in memory
            message = "The run is no longer kept (--keep-seconds, --max-kept)."
            reader.abort(Refusal(404, "run_not_found", message, "Run it again."))
