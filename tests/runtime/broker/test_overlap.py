"""Async calls overlap. Each tool here ends only once the others have begun, so no test is timed."""

import asyncio
import threading

import pytest
from helpers import failure_of, value_of, warnings_of
from waiting import eventually

from capsand.capabilities import Err, capability
from capsand.runtime import Limits, SandboxRuntime
from capsand.sandbox.protocol.messages import MOST_CALLS_AT_ONCE


@capability
class Desk:
    def __init__(self, together=4):
        self._together = together
        self.begun = self.running = self.most = self.closed = 0
        self.cancelled = []

    async def meet(self, n: int) -> int:
        self.begun += 1
        self.running += 1
        self.most = max(self.most, self.running)
        while self.begun < self._together:
            await asyncio.sleep(0.002)
        self.running -= 1
        return 10 * n

    async def echo(self, value: object) -> object:
        return value

    async def fail(self) -> None:
        raise KeyError("gone")

    async def hang(self, name: str) -> None:
        try:
            await asyncio.sleep(1000)
        except asyncio.CancelledError:
            self.cancelled.append(name)
            raise

    def thread(self) -> int:
        return threading.get_ident()

    def refuse(self) -> None:
        raise ValueError("no")


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture
def runtime(data, desk):
    grants = {"desk": desk, "meet": desk.meet}
    with SandboxRuntime(data, capabilities=grants, limits=Limits(seconds=15)) as runtime:
        yield runtime


ONE = "async def one(n):\n    return await meet(n)\n"
LIMITED = "async def limited(call):\n    return await call\n"
TOGETHER = [
    "await asyncio.gather(meet(0), meet(1), desk.meet(2), desk.meet(n=3))",
    "await asyncio.gather(*[meet(n) for n in range(4)])",
    "await asyncio.gather(*(meet(n) for n in desk.echo([0, 1, 2, 3])))",
    "await asyncio.gather(*map(meet, range(4)))",
    "await asyncio.gather(*map(lambda n: meet(n), range(4)))",
    "await asyncio.gather(*list(meet(n) if n else desk.meet(0) for n in range(4)))",
    "await asyncio.gather(*[meet(0)] + [meet(n) for n in (1, 2, 3)])",
    "await asyncio.gather(*{n: meet(n) for n in range(4)}.values())",
    "await asyncio.gather(*[meet(desk.echo(n)) for n in range(4)])",
    "from asyncio import gather as all_of\nf = meet\nawait all_of(f(0), f(1), f(2), f(3))",
    ONE + "await asyncio.gather(*map(one, range(4)))",
    ONE + "calls = [one(n) for n in range(4)]\nawait asyncio.gather(*calls)",
    LIMITED + "await asyncio.gather(*[limited(meet(n)) for n in range(4)])",
    "await asyncio.gather(*[asyncio.wait_for(meet(n), 60) for n in range(4)])",
    "tasks = [asyncio.create_task(meet(n)) for n in range(4)]\n[await task for task in tasks]",
    "sorted([await each for each in asyncio.as_completed([meet(n) for n in range(4)])])",
    "async with asyncio.TaskGroup() as group:\n"
    "    tasks = [group.create_task(meet(n)) for n in range(4)]\n"
    "[task.result() for task in tasks]",
    "async def main():\n    return await asyncio.gather(*[meet(n) for n in range(4)])\n"
    "asyncio.run(main())",
    "await asyncio.gather(meet(0), meet(1), *[asyncio.to_thread(meet, n) for n in (2, 3)])",
    "from concurrent.futures import ThreadPoolExecutor\n"
    "with ThreadPoolExecutor(4) as pool:\n    found = list(pool.map(meet, range(4)))\nfound",
]


@pytest.mark.parametrize("source", TOGETHER)
def test_calls_overlap(runtime, source):
    outcome = runtime.run(f"import asyncio\n{source}")
    assert (outcome.error, outcome.value, outcome.warnings) == (None, [0, 10, 20, 30], [])
    assert sum(call.name.endswith("meet") for call in outcome.calls) == 4


def test_they_overlap_on_the_callers_loop_and_in_a_session(runtime):
    async def main():
        async with runtime.session() as session:
            return await session.arun(f"import asyncio\n{TOGETHER[1]}")

    assert asyncio.run(main()).value == [0, 10, 20, 30]


def test_tasks_overlap_without_a_kernel_boundary(data, desk):
    runtime = SandboxRuntime(data, capabilities={"meet": desk.meet}, isolation="process")
    assert value_of(runtime, f"import asyncio\n{TOGETHER[1]}") == [0, 10, 20, 30]


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("desk.echo(1) + await desk.echo(2)", 3),
        ("(await fs.readText('note.txt')).unwrap()", "inside"),
        ("pdf = fs.openPDF('report.pdf').unwrap()\n(await pdf.pageText(4)).unwrap()", ""),
        ("await stdout.println('a')", None),
        ("await asyncio.gather(fs.exists('note.txt'), desk.echo(2))", [True, 2]),
        ("await asyncio.gather(asyncio.sleep(0, fs.exists('note.txt')))", [True]),
        ("await asyncio.gather(asyncio.sleep(0, f'{desk.echo(1)}{desk.echo([2])[0]}'))", ["12"]),
        ("await asyncio.gather(*desk.echo([]))", []),
        ("def gather(x): return x\nawait asyncio.sleep(0)\ngather(desk.echo(5))", 5),
        (
            "found = await asyncio.gather(desk.fail(), desk.refuse(), return_exceptions=True)\n"
            "[type(each).__name__ for each in found]",
            ["KeyError", "ValueError"],
        ),
    ],
)
def test_other_calls_give_their_answers(runtime, source, value):
    assert value_of(runtime, f"import asyncio\n{source}") == value


def test_gathering_answers_works_and_says_how_to_overlap(runtime):
    source = "import asyncio\nfound = [desk.echo(n) for n in (1, 2)]\nawait asyncio.gather(*found)"
    outcome = runtime.run(source)
    assert outcome.value == [1, 2] and "ran in turn" in outcome.warnings[0]
    assert "TypeError" in failure_of(runtime, "import asyncio\nawait asyncio.gather(1)").message


def test_a_failure_names_the_scripts_line(runtime):
    failure = failure_of(runtime, "import asyncio\n\nawait asyncio.gather(desk.fail())")
    assert (failure.line, failure.kind) == (3, "exception") and "gone" in failure.message


def test_the_number_in_flight_is_bounded(data):
    desk = Desk(together=MOST_CALLS_AT_ONCE)
    runtime = SandboxRuntime(data, capabilities={"meet": desk.meet})
    source = "import asyncio\nawait asyncio.gather(*[meet(n) for n in range(300)])"
    assert value_of(runtime, source) == [10 * n for n in range(300)]
    assert desk.most == MOST_CALLS_AT_ONCE


def test_the_host_keeps_that_bound_by_itself(data, desk):
    source = """
import asyncio, sys
sys.modules["capsand.sandbox.protocol.messages"].MOST_CALLS_AT_ONCE = 1000
await asyncio.gather(*[desk.hang("a") for _ in range(200)])
"""
    runtime = SandboxRuntime(data, capabilities={"desk": desk}, restricted=False)
    outcome = runtime.run(source, seconds=2)
    assert (outcome.error.kind, len(outcome.calls)) == ("timeout", MOST_CALLS_AT_ONCE + 1)


def test_sync_capabilities_and_on_call_stay_on_the_callers_thread(data, desk):
    asked = []

    def on_call(call):
        asked.append(threading.get_ident())
        return Err("not that") if call.args.get("value") == 2 else None

    runtime = SandboxRuntime(data, capabilities={"desk": desk}, on_call=on_call)
    source = """
import asyncio
found = await asyncio.gather(desk.thread(), desk.echo(1), desk.echo(2), return_exceptions=True)
found[:2] + [str(found[2])]
"""
    assert value_of(runtime, source) == [threading.get_ident(), 1, "not that"]
    assert asked == [threading.get_ident()] * 3


def test_a_call_is_cancelled_with_its_task_its_step_and_its_time(runtime, desk, long_grace):
    session = runtime.session()
    source = """
import asyncio
try:
    await asyncio.wait_for(desk.hang("task"), 0.2)
except TimeoutError:
    asyncio.create_task(desk.hang("step"))
    await asyncio.sleep(0.2)
"""
    assert session.run(source).ok
    late = session.run("await asyncio.gather(desk.hang('time'))", seconds=0.5)
    assert (late.error.kind, late.state_lost) == ("timeout", False)
    eventually(lambda: desk.cancelled == ["task", "step", "time"])
    assert session.run("await desk.echo(1)").value == 1


def test_a_thread_that_outlives_its_step_is_told_that_its_call_ended(runtime, desk):
    session = runtime.session()
    first = """
import time
from concurrent.futures import ThreadPoolExecutor
future = ThreadPoolExecutor(1).submit(desk.hang, "left")
time.sleep(0.3)
"""
    assert session.run(first).ok
    assert "cancelled when its step ended" in session.run("str(future.exception())").value


def test_large_answers_do_not_hold_up_a_script_that_prints(runtime):
    source = """
import asyncio
tasks = [asyncio.create_task(desk.echo("x" * 2_000_000)) for _ in range(4)]
await asyncio.sleep(0)
for _ in range(200):
    print("y" * 20_000)
    open("note.txt").close()
[len(await task) for task in tasks]
"""
    outcome = runtime.run(source)
    assert (outcome.value, warnings_of(outcome)) == ([2_000_000] * 4, [])
