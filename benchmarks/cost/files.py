"""Ordinary work on files, beside the same script under plain CPython and under sandlock."""

import ast
import contextlib
import functools
import shutil
import statistics
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sandlock import Sandbox

from capsand.runtime import Limits, SandboxRuntime

from .timing import OURS, Figure, Row, Timed, equal_to, seconds_of

ROWS = 1_000_000
READING = """
answer = 0
with open("large.csv") as file:
    for line in file:
        answer += len(line.split(","))
"""
WRITING = """
with open("out/lines.txt", "w") as file:
    for n in range(1_000_000):
        file.write(f"{n:07},North harbour,grains\\n")
answer = os.path.getsize("out/lines.txt")
"""
COMMITS = """
database = sqlite3.connect("out/rows.db")
database.execute("create table t(n)")
for n in range(3000):
    database.execute("insert into t values (?)", [n])
    database.commit()
answer = database.execute("select count(*) from t").fetchone()[0]
database.close()
"""
SMALL_FILES = """
for n in range(900):
    with open(f"out/{n}.txt", "w") as file:
        file.write(f"file {n}\\n")
answer = 0
for n in range(900):
    with open(f"out/{n}.txt") as file:
        answer += file.read() == f"file {n}\\n"
"""
APPENDING = """
for n in range(2000):
    with open("out/log.txt", "a") as file:
        file.write(f"line {n}\\n")
with open("out/log.txt") as file:
    answer = len(file.readlines())
"""
LOOKING = """
answer = sum(os.stat("large.csv").st_size > 0 for _ in range(3000))
"""
IMPORTS = "import os, sqlite3, time\n"
TIMED = IMPORTS + "start = time.perf_counter(){}print((answer, time.perf_counter() - start))"
SANDLOCK = "sandlock"
# The name, the script, its answer, the target, the samples, and whether it must beat sandlock.
WORK = [
    ("Read a CSV file of 45 MB by lines", READING, 5 * ROWS, 1.1, 15, False),
    ("Write 29 MB by lines", WRITING, 29 * ROWS, 1.05, 15, False),
    ("3,000 SQLite commits", COMMITS, 3000, 1.15, 5, False),
    ("Write and then read 900 small files", SMALL_FILES, 900, 5, 15, True),
    ("2,000 appends, with a close each", APPENDING, 2000, 7, 15, True),
    ("3,000 `stat`s", LOOKING, 3000, 18, 15, True),
]


def files(folder: Path) -> Iterator[Row | Figure]:
    def start_empty(_: object) -> None:
        shutil.rmtree(folder / "out", ignore_errors=True)
        (folder / "out").mkdir()

    with open(folder / "large.csv", "w") as file:
        file.writelines(
            f"{n:07},2026-03-14,North harbour,{n % 97:02}.50,grain\n" for n in range(ROWS)
        )
    has_sandlock = _under_sandlock(folder, "\nanswer = 1\n").answer == 1  # it needs a new kernel
    with SandboxRuntime(folder, limits=Limits(seconds=120)) as runtime:

        def ours(source: str) -> object:
            return runtime.run(f"{IMPORTS}{source}answer").value

        for name, source, answer, target, samples, must_beat in WORK:
            contenders = {
                OURS: functools.partial(ours, source),
                "plain CPython": functools.partial(_plain, folder, source),
            }
            if has_sandlock:
                contenders[SANDLOCK] = functools.partial(_under_sandlock, folder, source)
            row = Row(name, contenders, equal_to(answer), target, samples, before_each=start_empty)
            yield row
            if must_beat and has_sandlock:
                yield Figure(f"{name}: our time over sandlock's", row.ratio(SANDLOCK), 1, "×")

        def look(_: object = None) -> None:
            if ours(LOOKING) != 3000:
                raise SystemExit("The looks gave a wrong answer.")

        busy, both = [], []
        with ThreadPoolExecutor(2) as threads:
            for _ in range(9):
                alone = seconds_of(look)
                both.append(seconds_of(lambda: list(threads.map(look, range(2)))) / alone)
                with _a_busy_thread():
                    busy.append(seconds_of(look) / alone)
    name = "3,000 `stat`s beside a busy thread of the application, over their time alone"
    yield Figure(name, statistics.median(busy), 2, "×")
    yield Figure("Two such runs at once, over the time of one", statistics.median(both), 2, "×")


def _plain(folder: Path, source: str) -> object:
    with contextlib.chdir(folder):
        exec(IMPORTS + source, names := {})
    return names["answer"]


def _under_sandlock(folder: Path, source: str) -> Timed:
    """The folder has a virtual path there too. Python's start is left out of sandlock's time."""
    timed = TIMED.format(source)
    sandbox = Sandbox(
        chroot="/",
        fs_mount={"/mnt": str(folder)},
        fs_readable=["/usr", "/lib", "/lib64", "/etc", sys.base_prefix],
        fs_writable=["/mnt"],
        cwd="/mnt",
    )
    result = sandbox.run([str(Path(sys.executable).resolve()), "-I", "-S", "-c", timed])
    if not result.success:
        return Timed(f"a failure: {result.error or result.stderr}", 0)
    return Timed(*ast.literal_eval(result.stdout.decode()))


@contextlib.contextmanager
def _a_busy_thread() -> Iterator[None]:
    def spin() -> None:
        while not is_over.is_set():
            pass

    is_over = threading.Event()
    (thread := threading.Thread(target=spin)).start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
