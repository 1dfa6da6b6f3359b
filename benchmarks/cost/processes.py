"""Programs and child processes, beside the same work outside any sandbox, and under sandlock."""

import functools
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from sandlock import Sandbox

from capsand.runtime import SandboxRuntime
from capsand.sandbox.host.system_programs import ENVIRONMENT

from .timing import OURS, Figure, Row, equal_to, seconds_of

OUTSIDE, SANDLOCK = "no sandbox", "sandlock"
PIPELINES = """
import subprocess
line = "printf 'b\\\\na\\\\n' | sort | head -n 1 > first.txt; cat first.txt"
answer = [subprocess.check_output(["sh", "-c", line]) for _ in range(20)] == [b"a\\n"] * 20
"""
PYTHONS = """
import subprocess, sys
line = [sys.executable, "-c", "import json; print(json.dumps([1]))"]
answer = [subprocess.check_output(line) for _ in range(5)] == [b"[1]\\n"] * 5
"""
SQUARES = """
from multiprocessing import Pool
def work(count):
    return sum(n * n % 7 for n in range(count))
if processes == 1:
    found = list(map(work, [8_000_000] * 2))
else:
    with Pool(processes) as pool:
        found = pool.map(work, [8_000_000] * 2)
found[0] == found[1] > 0
"""
LEAST_SPEEDUP = 1.7


def processes(folder: Path) -> Iterator[Row | Figure]:
    (data := folder / "processes").mkdir()
    # A bare environment, as a child Python has inside, so that it reads no .pth files.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "bare"], check=True)
    with SandboxRuntime(data, programs=True) as runtime, _Outside(data, folder / "bare") as outside:
        for name, source, target in [
            ("20 shell pipelines", PIPELINES, 2.5),
            ("5 child Pythons", PYTHONS, 1.6),
        ]:
            contenders = {
                OURS: lambda source=source: runtime.run(source + "answer").value,
                OUTSIDE: functools.partial(outside.run, source),
            }
            yield Row(name, contenders, equal_to(True), target, samples=21)

        if _under_sandlock(data) == "a\n":
            contenders = {
                OURS: lambda: runtime.exec("echo a").stdout,
                SANDLOCK: functools.partial(_under_sandlock, data),
            }
            yield Row('`exec("echo a")`', contenders, equal_to("a\n"), 0.8, samples=101)

        def squares(count: int) -> None:
            if runtime.run(SQUARES, inputs={"processes": count}).value is not True:
                raise SystemExit("The pool gave a wrong answer.")

        shares = [seconds_of(lambda: squares(2)) / seconds_of(lambda: squares(1)) for _ in range(5)]
    name = "Pure Python on `Pool(2)`, over its time in one process"
    yield Figure(name, statistics.median(shares), 1 / LEAST_SPEEDUP, "×")


class _Outside(subprocess.Popen):
    """A warm Python with the sandbox's environment, which runs each line that it is sent."""

    def __init__(self, data: Path, venv: Path) -> None:
        loop = "import sys\nfor line in sys.stdin: exec(eval(line)); print(answer, flush=True)"
        command, pipe = [venv / "bin/python", "-c", loop], subprocess.PIPE
        super().__init__(command, cwd=data, env=ENVIRONMENT, stdin=pipe, stdout=pipe, text=True)

    def run(self, source: str) -> bool:
        print(repr(source), file=self.stdin, flush=True)
        return self.stdout.readline() == "True\n"


def _under_sandlock(data: Path) -> str | None:
    """The folder has a virtual path there too. Return None where sandlock can't run."""
    sandbox = Sandbox(
        chroot="/",
        fs_mount={"/mnt": str(data)},
        fs_readable=["/usr", "/lib", "/lib64", "/etc", "/bin"],
        fs_writable=["/mnt"],
        cwd="/mnt",
    )
    result = sandbox.run([shutil.which("bash"), "-c", "echo a"])
    return result.stdout.decode() if result.success else None
