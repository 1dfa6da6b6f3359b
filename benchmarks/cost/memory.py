"""What idle workers, runtimes and sessions hold."""

import contextlib
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from capsand.runtime import SandboxRuntime

from .runs import SMALL
from .timing import Figure, seconds_of

SESSIONS = 200


def idle(folder: Path) -> Iterator[Figure]:
    with SandboxRuntime(folder) as runtime, contextlib.ExitStack() as sessions:
        made, ran = [], []
        for _ in range(50):
            time.sleep(0.02)
            made.append(seconds_of(lambda: SandboxRuntime(folder).close()))
            time.sleep(0.02)
            ran.append(seconds_of(lambda: runtime.run(SMALL)))
        ratio = statistics.median(made) / statistics.median(ran)
        yield Figure("A second `SandboxRuntime`", ratio, 5, "small runs")

        with runtime.session() as session:
            server = psutil.Process(session.run("import os; os.getpid()").value).parent()
        time.sleep(0.5)
        try:
            server.children()[0].memory_full_info()
        except psutil.AccessDenied:
            print("Only root may look at a worker's memory, so those figures are left out.")
            return
        own = max(worker.memory_full_info().uss for worker in server.children())
        yield Figure("An idle worker's own memory", own / 1e6, 5, "MB")
        for _ in range(SESSIONS):
            assert sessions.enter_context(runtime.session()).run("x = 1").ok
        whole = sum(process.memory_full_info().pss for process in (server, *server.children()))
        yield Figure(f"{SESSIONS} idle sessions, with their fork server", whole / 1e6, 1500, "MB")
