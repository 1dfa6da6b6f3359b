"""Ordinary work on files, beside the same script under plain CPython in the same folder."""

import contextlib
import functools
import shutil
from collections.abc import Iterator
from pathlib import Path

from capsand.runtime import SandboxRuntime

from .timing import OURS, Row, equal_to

ROWS = 1_000_000
READING = """
answer = 0
with open("large.csv") as file:
    for line in file:
        answer += len(line.split(","))
"""
APPENDING = """
for n in range(2000):
    with open("out/log.txt", "a") as file:
        file.write(f"line {n}\\n")
with open("out/log.txt") as file:
    answer = len(file.readlines())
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
WORK = [
    ("A CSV file of 45 MB, by lines", READING, 5 * ROWS, 1.1),
    ("2,000 appends, with a close each", APPENDING, 2000, 20),
    ("Write and then read 900 small files", SMALL_FILES, 900, 5),
]


def files(folder: Path) -> Iterator[Row]:
    def plain(source: str) -> object:
        with contextlib.chdir(folder):
            exec(source, names := {})
        return names["answer"]

    def start_empty(_: object) -> None:
        shutil.rmtree(folder / "out", ignore_errors=True)
        (folder / "out").mkdir()

    with open(folder / "large.csv", "w") as file:
        file.writelines(
            f"{n:07},2026-03-14,North harbour,{n % 97:02}.50,grain\n" for n in range(ROWS)
        )
    with SandboxRuntime(folder) as runtime:
        for name, source, answer, target in WORK:
            contenders = {
                OURS: lambda source=source: runtime.run(f"{source}answer").value,
                "plain CPython": functools.partial(plain, source),
            }
            yield Row(name, contenders, equal_to(answer), target, 15, before_each=start_empty)
