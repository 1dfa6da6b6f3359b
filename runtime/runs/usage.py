"""Measures `Outcome.cpu_seconds` and `peak_memory_mb`, from the kernel and not from the worker."""

from ...sandbox.host.worker import Worker
from ...sandbox.protocol.supervision import StepReport

# Reading the peak costs a quarter of a quick step. So it is skipped until the worker has used this
# much more CPU time, in which memory can grow by only a few MB.
_CPU_BETWEEN_READINGS = 0.002


class Usage:
    """Tracks one worker. Its children are counted by the supervisor, and arrive in a StepReport."""

    def __init__(self) -> None:
        self._cpu = self._cpu_before = self._cpu_at_reading = 0.0
        self._peak = 0

    def begin(self, worker: Worker) -> None:
        """Start counting, leaving out the CPU time that the worker used before its job."""
        self._cpu = self._cpu_before = worker.cpu_seconds()

    def read(self, worker: Worker) -> bool:
        """Update the figures. Return False if they are unavailable until the worker is stopped."""
        cpu = worker.cpu_seconds()
        self._cpu = max(self._cpu, cpu)
        if not self._peak or cpu - self._cpu_at_reading > _CPU_BETWEEN_READINGS:
            self._peak, self._cpu_at_reading = max(self._peak, peak := worker.peak_bytes()), cpu
            return bool(peak)
        return bool(cpu)

    def end_step(self, report: StepReport | None) -> tuple[float, float]:
        """Return the step's CPU seconds, and the peak so far in MB."""
        if report:
            self._cpu = max(self._cpu, report.cpu_seconds)
            self._peak = max(self._peak, report.peak_bytes)
        seconds, self._cpu_before = self._cpu - self._cpu_before, self._cpu
        return seconds, self._peak / (1 << 20)
