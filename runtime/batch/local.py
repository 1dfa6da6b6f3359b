"""Runs a batch on this machine."""

import queue
from collections.abc import Generator, Iterable
from concurrent.futures import Future

import attrs

from ..outcome import Outcome
from ..runs.admission import Gate
from ..runs.runner import Runner
from .lines import Batch, Line
from .threads import RunPool, default_width


def run_here(
    runner: Runner, batch: Batch, paths: Iterable[str], jobs: int | None
) -> Generator[Line, None, None]:
    """Yield lines as their runs end, so that a slow file does not delay saving the others."""
    width = jobs or default_width()
    running: dict[Future[Outcome], str] = {}
    ended: queue.SimpleQueue[Future[Outcome]] = queue.SimpleQueue()

    def next_line() -> Line:
        future = ended.get()
        return batch.line(running.pop(future), future.result())

    terms = attrs.evolve(runner.terms, gate=Gate(width))  # `jobs` may be above the usual limit
    with RunPool(Runner(terms), width) as pool:
        for path in paths:
            future = pool.submit(batch.source, batch.inputs_for(path))
            running[future] = path
            future.add_done_callback(ended.put)
            if len(running) >= width:
                yield next_line()
        while running:
            yield next_line()
