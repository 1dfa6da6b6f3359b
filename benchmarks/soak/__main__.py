"""Many mixed runs from many threads. Fails on a wrong answer, or if what the host holds grows."""

import argparse
import itertools
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import direct, served
from .checks import Sample, growth, sample, token_of

ROUNDS = 20
MOST_SHOWN = 10
Mix = direct.Mix | served.Mix


def perform_all(mix: Mix, seed: int, numbers: Iterator[int]) -> tuple[Counter[str], list[str]]:
    """Do the runs that the seed and the numbers decide. Return their kinds, and what was wrong."""
    kinds, faults = Counter[str](), []
    for number in numbers:
        chance = random.Random(f"{seed} {number}")
        kind = chance.choice(mix.kinds) if number >= 0 else mix.kinds[number]
        kinds[kind.__name__] += number >= 0
        try:
            kind(mix, token_of(f"{seed} {number}"), chance)
        except Exception as error:
            faults.append(f"Run {number}, {kind.__name__}: {type(error).__name__}: {error}")
    return kinds, faults


def soak(mix: Mix, runs: int, threads: int, seed: int) -> list[str]:
    faults, samples, kinds = [], [], Counter[str]()
    rounds = min(ROUNDS, max(runs // 100, 1))
    ends = [-len(mix.kinds), *(runs * n // rounds for n in range(rounds + 1))]  # first, a warm-up
    print(f"{'runs':>8}{'seconds':>9}{'wrong':>7}", *Sample._fields, sep="  ")
    began = time.monotonic()
    for start, end in itertools.pairwise(ends):
        # The threads share one iterator. A future for each run would count as the host's memory.
        numbers = iter(range(start, end))
        with ThreadPoolExecutor(threads) as pool:
            shares = [pool.submit(perform_all, mix, seed, numbers) for _ in range(threads)]
        for done, wrong in (share.result() for share in shares):
            kinds += done
            faults += wrong
        time.sleep(mix.seconds_to_rest)
        samples.append(sample(mix.host))
        figures = (f"{x:{len(name)}.0f}" for name, x in samples[-1]._asdict().items())
        seconds = time.monotonic() - began
        print(f"{end:8}{seconds:9.0f}{len(faults):7}", *figures, sep="  ", flush=True)
    print(", ".join(f"{count} {kind}" for kind, count in kinds.most_common()))
    left = (f"{name} was left behind" for name in mix.leftovers())
    return [*growth(samples, mix.slack), *faults, *left]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--threads", type=int, default=32)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--service", action="store_true", help="go through `capsand serve`")
    options = parser.parse_args()
    if min(options.runs, options.threads) < 1:
        parser.error("--runs and --threads must be 1 or more")
    mode = served if options.service else direct
    with tempfile.TemporaryDirectory() as folder, mode.started(Path(folder)) as mix:
        faults = soak(mix, options.runs, options.threads, options.seed)
    verdict = f"FAILED: {len(faults)} faults" if faults else "Every answer was right; nothing grew."
    print(*faults[:MOST_SHOWN], verdict, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
