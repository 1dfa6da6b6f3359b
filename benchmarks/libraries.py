"""Time scripts that use libraries, beside a fork of a CPython that has their imports loaded.

The first line of a script names its `modules=`, and NAME.in is its standard input. Exits with 1 if
a target is missed. Needs the extra `libraries`.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from capsand.runtime import Limits, SandboxRuntime

from .cost import report
from .cost.timing import OURS, Figure, Row

PEER = "a fork of CPython"
MEAN_TARGET, WORST_TARGET = 1.0, 1.5


def race(script: Path, folder: Path, share: float) -> Row:
    source, given = script.read_text(), script.with_suffix(".in")
    stdin = given.read_text() if given.exists() else None
    modules = source.splitlines()[0].split()[2:]
    command = [sys.executable, Path(__file__).with_name("forking_peer.py"), script.resolve()]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}

    def empty_the_folder(_: object) -> None:
        for path in folder.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def ours() -> str:
        outcome = runtime.run(source, stdin=stdin)
        return outcome.stdout if outcome.ok else outcome.text()

    def theirs() -> str:
        print(file=peer.stdin, flush=True)
        return json.loads(peer.stdout.readline())

    with (
        SandboxRuntime(folder, modules=modules, limits=Limits(seconds=120)) as runtime,
        subprocess.Popen(command, cwd=folder, text=True, **pipes) as peer,
    ):
        expected = json.loads(peer.stdout.readline())
        contenders = {OURS: ours, PEER: theirs}
        row = Row(script.stem, contenders, expected.__eq__, WORST_TARGET, 11, pause=0.1)
        row.before_each = empty_the_folder
        row.measure(share)
    return row


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--quick", action="store_true", help="a few scripts; no target can fail")
    options = parser.parse_args()

    scripts = [options.folder / f"{name}.py" for name in options.names]
    scripts = scripts or sorted(options.folder.glob("*.py"))[:: 8 if options.quick else 1]
    print("| Script | capsand, ms | The fork, ms | Our time over theirs |\n|---|---:|---:|---:|")
    ratios = []
    for script in scripts:
        with tempfile.TemporaryDirectory() as folder:
            row = race(script, Path(folder), 0 if options.quick else 1)
        ratios.append(row.ratio())
        times = f"{row.median(OURS):.1f} | {row.median(PEER):.1f} | {row.ratio():.2f}×"
        print(f"| {row.name} | {times} |", flush=True)
    figures = [
        Figure("Geometric mean", statistics.geometric_mean(ratios), MEAN_TARGET, "×"),
        Figure("The worst", max(ratios), WORST_TARGET, "×"),
    ]
    print(report.FIGURES_HEADER, *map(report.figure_line, figures), sep="\n")
    return not options.quick and not all(figure.is_met for figure in figures)


if __name__ == "__main__":
    sys.exit(main())
