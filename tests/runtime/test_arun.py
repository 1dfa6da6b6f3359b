import asyncio
import contextvars
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import tree, value_of
from processes import is_running
from waiting import eventually, time_limits

from capsand.capabilities import capability
from capsand.runtime import SandboxRuntime


def test_the_loop_goes_on_while_a_script_runs(runtime, data):
    async def main():
        pieces = asyncio.Queue()
        source = "print('waiting')\nwhile not fs.exists('go'): pass\nn"
        task = asyncio.create_task(runtime.arun(source, inputs={"n": 3}, on_output=pieces.put))
        assert await pieces.get() == "waiting\n"
        (data / "go").touch()
        return await task

    assert asyncio.run(main()).value == 3


def test_more_runs_than_the_loop_has_threads_go_on_at_once(data):
    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        barrier = asyncio.Barrier(6)
        runtime = SandboxRuntime(data, capabilities={"meet": barrier.wait})
        return await asyncio.gather(*(runtime.arun("meet()") for _ in range(6)))

    assert sorted(outcome.value for outcome in asyncio.run(main())) == [*range(6)]


@pytest.mark.parametrize("busy", ["while True: pass", "sum(range(10**18))", "forever()"])
def test_cancelling_stops_the_worker_and_what_it_awaits(busy, data):
    async def main():
        pids, ended = asyncio.Queue(), asyncio.Event()

        async def forever():
            try:
                pids.put_nowait(None)
                await asyncio.Event().wait()
            finally:
                ended.set()

        runtime = SandboxRuntime(data, capabilities={"forever": forever})
        start = "import os\nf = open('half', 'w'); f.write('x'); f.flush(); print(os.getpid())\n"
        task = asyncio.create_task(runtime.arun(start + busy, seconds=999, on_output=pids.put))
        pid = int(await pids.get())
        if busy == "forever()":
            await pids.get()
        assert is_running(pid)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await asyncio.to_thread(eventually, lambda: not is_running(pid))
        if busy == "forever()":
            await asyncio.wait_for(ended.wait(), 20)
        return await runtime.arun("1")

    before = tree(data)
    assert asyncio.run(main()).value == 1
    eventually(lambda: "capsand-run" not in [thread.name for thread in threading.enumerate()])
    assert tree(data) == before | {"half": b"x"}


def test_capabilities_and_on_output_see_the_callers_loop_and_context(data):
    user, loops = contextvars.ContextVar("user"), []

    async def who():
        loops.append(asyncio.get_running_loop())
        return user.get()

    async def main():
        user.set("ada")
        runtime = SandboxRuntime(data, capabilities={"who": who, "plain": lambda: user.get()})
        outcome = await runtime.arun(
            "print()\nwho(), plain()", on_output=lambda _: loops.append(asyncio.get_running_loop())
        )
        assert loops == [asyncio.get_running_loop()] * 2
        return outcome.value, runtime.run("who()").value  # a blocking run, inside a loop

    assert asyncio.run(main()) == (("ada", "ada"), "ada")


def test_runs_past_max_concurrent_wait_in_order_and_off_the_clock(data):
    order, running = [], []

    def work(n: int) -> int:
        running.append(n), order.append(n)
        time.sleep(seconds / 4)
        together = len(running)
        running.remove(n)
        return together

    runtime = SandboxRuntime(data, capabilities={"work": work}, max_concurrent=1)

    async def main():
        runs = [runtime.arun(f"work({n})", seconds=seconds) for n in range(7)]
        tasks = list(map(asyncio.create_task, runs))
        await asyncio.sleep(0)
        tasks.pop(3).cancel()
        return await asyncio.gather(*tasks)

    for seconds in time_limits(0.2):  # noqa: B007
        order.clear()
        outcomes = asyncio.run(main())
        if all(outcome.ok for outcome in outcomes):
            break
    assert [outcome.value for outcome in outcomes] == [1] * 6
    assert order == [0, 1, 2, 4, 5, 6]
    with ThreadPoolExecutor(3) as pool:
        assert [outcome.value for outcome in pool.map(runtime.run, ["work(0)"] * 3)] == [1] * 3
    with pytest.raises(ValueError, match="max_concurrent"):
        SandboxRuntime(data, max_concurrent=0)


def test_a_capability_may_run_a_script_though_no_place_is_free(data):
    grants = {"inner": lambda: runtime.run("6 * 7").value}
    runtime = SandboxRuntime(data, capabilities=grants, max_concurrent=1)
    assert value_of(runtime, "inner()") == 42


def test_an_async_close_finishes_on_the_callers_loop_however_the_run_ends(data):
    async def main():
        closed, waiting = asyncio.Queue(), asyncio.Event()

        @capability
        class Connection:
            async def wait(self):
                waiting.set()
                await asyncio.Event().wait()

            async def close(self):
                await asyncio.sleep(0.01)
                closed.put_nowait(asyncio.get_running_loop())

        runtime = SandboxRuntime(data, capabilities={"connect": lambda: Connection()})
        task = asyncio.create_task(runtime.arun("connect().wait()"))
        await waiting.wait()
        task.cancel()
        async with runtime.session() as session:
            await session.arun("kept = connect()")
        loops = [await asyncio.wait_for(closed.get(), 20) for _ in range(2)]
        assert loops == [asyncio.get_running_loop()] * 2

    asyncio.run(main())


def test_on_output_gets_everything_despite_a_timeout(runtime):
    for seconds in time_limits():
        pieces = []
        run = runtime.arun("while 1: print(1)", seconds=seconds, on_output=pieces.append)
        if (outcome := asyncio.run(run)).stdout:
            break
    assert (outcome.error.kind, outcome.warnings) == ("timeout", [])
    assert "".join(pieces) == outcome.stdout
