"""Best of N: each candidate runs in a branch of one session, and only the winner's files land."""

import tempfile
from pathlib import Path

from capsand.runtime import SandboxRuntime

SET_UP = "import statistics\npast, actual = [10, 12, 15, 19], 24"
CANDIDATES = {  # a model would write these
    "mean": "forecast = statistics.mean(past)",
    "last": "forecast = past.pop()",
    "trend": "forecast = 2 * past[-1] - past[-2]",
    "broken": "forecast = past[9]",
}
REPORT = "\nfs.writeText('forecast.txt', str(forecast))\nabs(forecast - actual)"

with tempfile.TemporaryDirectory() as data, SandboxRuntime(data) as runtime:
    session = runtime.session(staged=True)
    session.run(SET_UP)

    scored = []
    for name, candidate in CANDIDATES.items():
        branch = session.fork()
        outcome = branch.run(candidate + REPORT)
        print(name, outcome.value if outcome.ok else outcome.error)
        if outcome.ok:
            scored.append((outcome.value, name, branch))

    _, name, winner = min(scored)
    winner.commit().unwrap()
    print(f"{name} wins with", Path(data, "forecast.txt").read_text())
