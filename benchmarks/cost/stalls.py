"""The longest that a script's huge value holds up the application's event loop."""

import asyncio
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from capsand.runtime import SandboxRuntime

from .timing import Figure

VALUES = {
    "a text of 60 million characters": r"'\0' * 60_000_000 + '\U0001F600'",
    "a million lists": "[[] for _ in range(1_000_000)]",
}


async def longest_stall(runtime: SandboxRuntime, source: str) -> float:
    async def use() -> object:
        outcome = await runtime.arun(source)
        if not outcome.ok:
            raise SystemExit(f"{source} gave {outcome.text()}")
        return outcome, outcome.text(), await asyncio.to_thread(outcome.to_dict)

    task, longest = asyncio.create_task(use()), 0.0
    while not task.done():
        before = time.perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - before)
    await task
    return 1000 * longest


def huge_values(folder: Path) -> Iterator[Figure]:
    with SandboxRuntime(folder) as runtime:
        for name, source in VALUES.items():
            stalls = [asyncio.run(longest_stall(runtime, source)) for _ in range(3)]
            yield Figure(f"The event loop's stall for {name}", statistics.median(stalls), 50, "ms")
