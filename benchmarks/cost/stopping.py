"""How long a script that ignores its timeout lives on after its time is up."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from capsand.runtime import SandboxRuntime

from .timing import Figure

SECONDS, SAMPLES = 0.1, 9
# The kill is due 50 ms after the limit, or 500 ms in a session. The bounds add this much, in which
# the kernel ends the process and the host builds the outcome.
MILLISECONDS_TO_REPORT = 10
STUBBORN = """
while True:
    try:
        while True: 9**9**9
    except BaseException:
        pass
"""


def kills(folder: Path) -> Iterator[Figure]:
    def milliseconds_late(run) -> float:
        run("1")
        started = time.perf_counter()
        outcome = run(STUBBORN, seconds=SECONDS)
        late = time.perf_counter() - started - SECONDS
        if outcome.ok or outcome.error.kind != "timeout":
            raise SystemExit(f"An endless script gave {outcome.text()}")
        return 1000 * late

    with SandboxRuntime(folder) as runtime, runtime.session() as session:
        for name, run, promised in (("run", runtime.run, 50), ("step", session.run, 500)):
            late = statistics.median(milliseconds_late(run) for _ in range(SAMPLES))
            title = f"From the time limit to the outcome of a {name} that ignores it"
            yield Figure(title, late, promised + MILLISECONDS_TO_REPORT, "ms")
