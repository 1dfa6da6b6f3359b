"""Time and the host's memory, at one size of work and at ten times that size."""

import statistics
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

from capsand.runtime import SandboxRuntime

from .documents import made
from .timing import Figure, seconds_of

ROUNDS = 5
LINE = b"%-99s\n" % b"a line"
WORK = {  # each script's value is its size, and the smaller size
    "pages": (
        "pdf = fs.openPDF(f'{n}.pdf').unwrap()\n"
        "sum(bool(pdf.pageText(page + 1).unwrap()) for page in range(n))",
        100,
    ),
    "calls": ("sum(one() for _ in range(n))", 3000),
    "printed lines": ("sum(not print('line number', k) for k in range(n))", 10_000),
    "file size": ("sum(1 for line in open(f'{n}.txt'))", 50_000),
}


def tenfold(folder: Path) -> Iterator[Figure]:
    for factor in (1, 10):
        pages, lines = factor * WORK["pages"][1], factor * WORK["file size"][1]
        (folder / f"{pages}.pdf").write_bytes(made(pages))
        (folder / f"{lines}.txt").write_bytes(LINE * lines)

    def run(source: str, size: int) -> None:
        with SandboxRuntime(folder, capabilities={"one": lambda: 1}) as runtime:
            outcome = runtime.run(source, inputs={"n": size})
        if outcome.value != size:
            raise SystemExit(f"{source} gave {outcome.text()[:200]}")

    def peak(source: str, size: int) -> int:
        tracemalloc.start()
        run(source, size)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    for name, (source, size) in WORK.items():
        ratios = []
        for _ in range(ROUNDS):
            small, large = (seconds_of(lambda n=n: run(source, n)) for n in (size, 10 * size))  # noqa: B023
            ratios.append(large / small)
        yield Figure(f"Ten times the {name}: time", statistics.median(ratios), 12, "×")
        more = max(peak(source, 10 * size) - peak(source, size), 0) / 1e6
        # The text of the further pages is returned, and is kept in the reader's cache.
        bound = 5 if name == "pages" else 0.5
        yield Figure(f"Ten times the {name}: more memory in the host", more, bound, "MB")
