"""Runs, steps, calls and plain computing."""

import asyncio
import compileall
import contextlib
import functools
import operator
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import RestrictedPython
from pydantic_monty import Monty
from sandlock import Sandbox
from smolagents import LocalPythonExecutor

from capsand.runtime import SandboxRuntime

from .timing import OURS, Row, equal_to

SMALL, SMALL_ANSWER = "sum([n * n for n in range(100)])", 328350
CALLS = 500
CALLING = f"total = 0\nfor n in range({CALLS}):\n    total = add(total, n)\ntotal"
COMPUTING = {
    "Arithmetic": """
total = 0
for n in range(1_500_000):
    total = (total + n * n) % 1_000_003
answer = total
""",
    "Dict and string work": """
counts = {}
for n in range(400_000):
    word = f"w{n % 997}".upper().replace("1", "i")
    counts[word] = counts.get(word, 0) + len(word.split("i"))
answer = sum(counts.values())
""",
    "Method calls": """
class Counter:
    def __init__(self):
        self._count = 0
    def add(self, step):
        self._count += step
        return self
counter = Counter()
for n in range(1_200_000):
    counter.add(1)
answer = counter._count
""",
}
PANDAS = """
import pandas as pd
print(pd.DataFrame({"k": list("abab"), "v": [1, 2, 3, 4]}).groupby("k")["v"].sum().max())
"""
FIRST_RESULT = {
    OURS: "from capsand.runtime import SandboxRuntime\n"
    f"print(SandboxRuntime('.').run({SMALL!r}).value)",
    "Monty": "from pydantic_monty import Monty\n"
    f"with Monty() as pool, pool.checkout() as session: print(session.feed_run({SMALL!r}))",
}


def add(a: int, b: int) -> int:
    return a + b


def output_of(*command: str, cwd: Path | None = None) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, cwd=cwd).stdout


def in_new_session(pool: Monty) -> object:
    with pool.checkout() as session:
        return session.feed_run(SMALL)


def restricted_python() -> object:
    names = {"__builtins__": RestrictedPython.safe_builtins, "sum": sum, "_getiter_": iter}
    return eval(RestrictedPython.compile_restricted(SMALL, mode="eval"), names)


def smolagents() -> object:
    executor = LocalPythonExecutor([])
    executor.send_tools({})
    return executor(SMALL).output


def under_sandlock(command: tuple[str, ...]) -> int | None:
    """Return None where sandlock can't run."""
    folders = ["/usr", "/lib", "/lib64", "/etc", sys.prefix, sys.base_prefix]
    result = Sandbox(fs_readable=[each for each in folders if Path(each).exists()]).run([*command])
    return int(result.stdout) if result.success else None


def small_run(folder: Path) -> Iterator[Row]:
    bare = (sys.executable, "-I", "-S", "-c", f"print({SMALL})")
    with SandboxRuntime(folder) as runtime, Monty() as pool:
        contenders = {
            OURS: lambda: runtime.run(SMALL).value,
            "Monty, new session in a warm pool": lambda: in_new_session(pool),
            "RestrictedPython alone": restricted_python,
            "smolagents' executor": smolagents,
            "python -I -S -c": lambda: int(output_of(*bare)),
        }
        if has_sandlock := under_sandlock(bare) == SMALL_ANSWER:
            peer = {"sandlock and python -I -S -c": lambda: under_sandlock(bare)}
            contenders = {OURS: contenders[OURS], **peer, **contenders}
        wrapped = ("bwrap", "--ro-bind", "/", "/", "--unshare-all", "--die-with-parent", *bare)
        if shutil.which("bwrap") and not subprocess.run(wrapped, capture_output=True).returncode:
            contenders["bubblewrap and python -I -S -c"] = lambda: int(output_of(*wrapped))
        name = "One small run, 20 ms after the last"
        target = 0.07 if has_sandlock else None
        yield Row(name, contenders, equal_to(SMALL_ANSWER), target, 200, before_each=operator.call)


def back_to_back(folder: Path) -> Iterator[Row]:
    with SandboxRuntime(folder) as runtime, Monty(max_checkouts_per_worker=1) as pool:
        contenders = {
            OURS: lambda: {runtime.run(SMALL).value for _ in range(100)},
            "Monty, one session for each worker": lambda: {
                in_new_session(pool) for _ in range(100)
            },
        }
        yield Row("100 runs back to back", contenders, equal_to({SMALL_ANSWER}), 1.2, 15)


def steps_and_calls(folder: Path) -> Iterator[Row]:
    with (
        SandboxRuntime(folder, capabilities={"add": add}) as runtime,
        runtime.session() as ours,
        Monty() as pool,
    ):
        with pool.checkout() as theirs:

            def steps(step):
                step("x = 0")
                for _ in range(198):
                    step("x = x + 1")
                return step("x")

            contenders = {
                OURS: lambda: steps(ours.run).value,
                "Monty": lambda: steps(theirs.feed_run),
            }
            yield Row("A session step", contenders, equal_to(198), None, 40, repeats=200)
            contenders = {OURS: lambda: ours.run("x").value, "Monty": lambda: theirs.feed_run("x")}
            yield Row(
                "A session step after 50 ms", contenders, equal_to(198), None, 100, pause=0.05
            )

        def monty_calling() -> object:
            with pool.checkout() as session:
                return session.feed_run(CALLING, external_lookup={"add": add})

        contenders = {OURS: lambda: runtime.run(CALLING).value, "Monty": monty_calling}
        answer = equal_to(sum(range(CALLS)))
        yield Row("A call to a host function", contenders, answer, None, 40, repeats=CALLS)


def calls_at_once(folder: Path) -> Iterator[Row]:
    async def slow(number: int) -> int:
        await asyncio.sleep(0.2)
        return number

    async def plain() -> object:
        return await asyncio.gather(*map(slow, range(8)))

    source = "import asyncio\nawait asyncio.gather(*[slow(n) for n in range(8)])"
    with SandboxRuntime(folder, capabilities={"slow": slow}) as runtime:
        contenders = {
            OURS: lambda: runtime.run(source).value,
            "plain CPython": lambda: asyncio.run(plain()),
        }
        yield Row("Eight calls of 0.2 s, gathered", contenders, equal_to([*range(8)]), 1.25, 15)


def computing(folder: Path) -> Iterator[Row]:
    def plain(source: str) -> object:
        exec(source, names := {"__name__": "__main__"})
        return names["answer"]

    with SandboxRuntime(folder) as runtime:
        for name, source in COMPUTING.items():
            contenders = {
                OURS: lambda source=source: runtime.run(f"{source}answer").value,
                "plain CPython": functools.partial(plain, source),
            }
            yield Row(name, contenders, equal_to(plain(source)), 1.1, 15)


def first_result(folder: Path) -> Iterator[Row]:
    """In a new process. As a user's would, the time takes in Python's own start and exit."""
    for layer in ("runtime", "capabilities", "sandbox"):  # as `pip install` does
        compileall.compile_dir(Path(__file__).parents[2] / layer, quiet=1)
    contenders = {
        name: functools.partial(output_of, sys.executable, "-c", source, cwd=folder)
        for name, source in FIRST_RESULT.items()
    }
    yield Row("Import, start and first result", contenders, equal_to(f"{SMALL_ANSWER}\n"), 1.5, 20)


def with_pandas(folder: Path) -> Iterator[Row]:
    with contextlib.closing(SandboxRuntime(folder, modules=["pandas"])) as runtime:
        contenders = {
            OURS: lambda: runtime.run(PANDAS).stdout,
            "a new python that imports pandas": lambda: output_of(sys.executable, "-c", PANDAS),
        }
        yield Row("A small pandas script", contenders, equal_to("6\n"), 0.1, 15, pause=0.1)
