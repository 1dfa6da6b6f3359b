"""`Outcome.cpu_seconds` and `peak_memory_mb`. They come from the kernel, not from the worker."""

from ...sandbox.host.launcher import Worker
from ...sandbox.protocol.supervision import StepReport

# Reading the peak takes a quarter of a quick step's time, and in so little it grows by a few MB.
_CPU_BETWEEN_READINGS = 0.002


class Usage:
    """Follows one worker. Its own figures leave out its children, which its supervisor has."""

    def __init__(self) -> None:
        self._cpu = self._cpu_before = self._cpu_at_reading = 0.0
        self._peak = 0

    def begin(self, worker: Worker) -> None:
        """What a new worker has used while it was waiting is not the script's."""
        self._cpu = self._cpu_before = worker.cpu_seconds()

    def read(self, worker: Worker) -> bool:
        """Return False if the figures can't be had until the worker has been stopped."""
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
