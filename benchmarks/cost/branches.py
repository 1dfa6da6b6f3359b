"""`session.fork()` and the branch's first step, beside a bare `os.fork` of the same heap."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from capsand.runtime import SandboxRuntime, Session

from .timing import OURS, Figure, Row, Timed, equal_to

BARE, BRANCHES = "os.fork", 50
SMALL = "heap = list(range(1000))"
FRAME = "import numpy, pandas\nheap = pandas.DataFrame(numpy.random.rand(2_500_000, 10))"
STEP = "len(heap) > 0"
# As with a branch, the time ends when the child has answered, and leaves out its exit.
PEER = f"""
import os, sys, time
exec(sys.argv[1])
for _ in sys.stdin:
    reading, writing = os.pipe()
    started = time.perf_counter()
    if not (child := os.fork()):
        os.write(writing, str({STEP}).encode())
        os._exit(0)
    answer, seconds = os.read(reading, 9).decode(), time.perf_counter() - started
    os.waitpid(child, 0), os.close(reading), os.close(writing)
    print(answer, seconds, flush=True)
"""


def branches(folder: Path) -> Iterator[Row | Figure]:
    for name, source, modules in [("small", SMALL, []), ("with a 200 MB frame", FRAME, ["pandas"])]:
        command, pipe = [sys.executable, "-c", PEER, source], subprocess.PIPE
        with (
            SandboxRuntime(folder, modules=modules) as runtime,
            runtime.session() as session,
            subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as peer,
        ):
            session.run(source)
            contenders = {
                OURS: lambda session=session: _fork_and_step(session),
                BARE: lambda peer=peer: _bare_fork(peer),
            }
            yield Row(f"A branch and its first step, {name}", contenders, equal_to(True), 2, 51)
            if modules:
                added = _added_by_branches(session) / 1e6
                yield Figure(f"{BRANCHES} idle branches with a 200 MB frame", added, 500, "MB")


def _fork_and_step(session: Session) -> Timed:
    started = time.perf_counter()
    with session.fork() as branch:
        return Timed(branch.run(STEP).value, time.perf_counter() - started)


def _bare_fork(peer: subprocess.Popen) -> Timed:
    print(file=peer.stdin, flush=True)
    answer, seconds = peer.stdout.readline().split()
    return Timed(answer == "True", float(seconds))


def _added_by_branches(session: Session) -> int:
    before = _memory()
    with contextlib.ExitStack() as held:
        for _ in range(BRANCHES):
            if held.enter_context(session.fork()).run(STEP).value is not True:
                raise SystemExit("A branch gave a wrong answer.")
        return _memory() - before


def _memory() -> int:
    """Return the proportional sizes and page tables of this process and all below it."""
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with contextlib.suppress(psutil.Error, OSError, IndexError):
            tables = Path(f"/proc/{process.pid}/status").read_text().split("VmPTE:")[1].split()[0]
            total += process.memory_full_info().pss + int(tables) * 1024
    return total
