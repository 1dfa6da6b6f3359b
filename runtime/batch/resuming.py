"""Works out from a batch's results file which files are left to run."""

import contextlib
import os
from collections.abc import Callable, Iterator

from ..runs.transcript import printable
from .lines import Batch
from .plan import Plan
from .results import ResultsFile
from .tally import Tally


@contextlib.contextmanager
def resume(
    out: str, batch: Batch, pattern: str, matches: list[str], tally: Tally, *, retry: bool
) -> Iterator[tuple[list[str], Callable[[bytes], None]]]:
    """Yield the paths to run and the function that saves a line. Count earlier lines in `tally`.

    The steps are ordered so that a kill between any two of them loses nothing.
    """
    plan = Plan(out, batch, pattern)
    if not os.path.exists(out):  # the user removed the results, to start again
        plan.discard()
    with ResultsFile(out, batch) as results:
        done: set[str] = set()
        written: set[str] = set()
        again: set[str] = set()
        may_retry = set(matches) if retry else set()
        for line in results.read():
            written.update(line.files)
            if line.failure and line.path in may_retry:
                again.add(line.path)
            else:
                done.add(line.path)
                tally.count(line)
        planned = plan.load()
        if planned is None:
            planned = [path for path in matches if printable(path) not in written]
        paths = sorted(again.union(planned) - done)
        if paths:
            plan.save(paths)
        if again:
            results.drop(again - done)
        yield paths, results.add
        results.sync()
        plan.discard()
