"""Many callers, and runtimes that share a process with runaway scripts."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import python, value_of
from processes import waiting_runs
from waiting import eventually, time_limits

from capsand.runtime import SandboxRuntime
from capsand.sandbox.protocol import wire
from capsand.sandbox.protocol.spinning import Spinner


def test_threads_and_steps_wait_in_order_and_off_the_clock(data):
    order, may_go_on = [], threading.Event()

    def note(n: int) -> None:
        order.append(n)
        may_go_on.wait(60)

    runtime = SandboxRuntime(data, capabilities={"note": note}, max_concurrent=1)
    for seconds in time_limits(0.2):
        order.clear()
        may_go_on.clear()
        with ThreadPoolExecutor(6) as threads:
            futures = [threads.submit(runtime.run, "note(0)")]
            eventually(lambda: order)
            for n in range(1, 6):
                target = runtime.session() if n % 2 else runtime
                futures.append(threads.submit(target.run, f"note({n})", seconds=seconds))
                eventually(lambda n=n: waiting_runs(runtime) == n)
            time.sleep(1.1 * seconds)
            may_go_on.set()
        if all(future.result().ok for future in futures):
            break
    assert order == list(range(6))


def test_runaways_that_fill_one_runtime_hold_up_no_other(runtime, data):
    sources = ["while True: pass", "while True: print(1)", "while True: fs.list()"] * 2
    crowded = SandboxRuntime(data, max_concurrent=3)
    with ThreadPoolExecutor(len(sources)) as threads, crowded:
        sessions = [crowded.session() for _ in sources]
        runaways = [
            threads.submit(s.run, source) for s, source in zip(sessions, sources, strict=True)
        ]
        eventually(lambda: waiting_runs(crowded) == 3)
        for n in range(5):
            assert value_of(runtime, "fs.writeText('a', str(n))\nfs.readText('a')", n=n) == str(n)
        assert not any(runaway.done() for runaway in runaways)


def test_a_run_that_keeps_the_host_busy_gives_way_to_others(runtime, data):
    """With Python's own switching off, another thread runs only if the busy one lets it."""
    busy = []

    def is_decoding() -> bool:
        frame = busy and sys._current_frames().get(busy[0])  # noqa: SLF001
        while frame and frame.f_code is not wire.decode.__code__:
            frame = frame.f_back
        return bool(frame)

    def flood():
        busy.append(threading.get_ident())
        session.run("big = [0] * 100_000\nwhile True:\n  try: fs.stat(big)\n  except TypeError: 0")

    other = SandboxRuntime(data, capabilities={"is_decoding": is_decoding})
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        with ThreadPoolExecutor(1) as threads, runtime.session() as session:
            threads.submit(flood)
            assert other.run("while not is_decoding(): pass", seconds=10).ok
    finally:
        sys.setswitchinterval(interval)


def test_no_run_spins_for_an_answer_while_another_runtimes_is_under_way(runtime, data, monkeypatch):
    spins = []
    monkeypatch.setattr(Spinner, "watch", lambda *_: spins.append(1))

    def run_another() -> int:
        before = len(spins)
        thread = threading.Thread(target=value_of, args=[runtime, "fs.exists('a')"])
        thread.start()
        thread.join()
        return len(spins) - before

    outer = SandboxRuntime(data, capabilities={"run_another": run_another})
    assert value_of(outer, "run_another()") == 0
    assert spins


CTRL_C_IN_THE_INTERPRETER = """
import itertools, math, sys
from capsand.capabilities.core.context import current_run
from capsand.runtime import SandboxRuntime
sys.unraisablehook = lambda _: None  # Ctrl-C in a finalizer
runtime = SandboxRuntime(sys.argv[1])

def interrupt(frame, event, _):
    global left
    if event in ("call", "c_return") and frame.f_code.co_filename.endswith("interpreter.py"):
        if (left := left - 1) < 0:
            raise KeyboardInterrupt

for moment in itertools.count():
    left = moment
    try:
        sys.setprofile(interrupt)
        runtime.run("1")
        sys.setprofile(None)
    except KeyboardInterrupt:
        assert current_run().deadline.at == math.inf, moment
    if left >= 0:
        break
print(moment > 20)
"""


def test_ctrl_c_leaves_no_runs_deadline_on_the_applications_thread(data):
    """A reader that the application used afterwards would say that the run's time is up."""
    result = python(CTRL_C_IN_THE_INTERPRETER, data)
    assert (result.stdout, result.stderr) == ("True\n", "")


EXIT_AFTER_CANCELLING = """
import asyncio, sys, time
from capsand.runtime import SandboxRuntime

async def main():
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    def slow() -> None:
        loop.call_soon_threadsafe(task.cancel)
        time.sleep(float(sys.argv[2]))
        print("returned")
    try:
        await SandboxRuntime(sys.argv[1], capabilities={"slow": slow}).arun("slow()")
    except asyncio.CancelledError:
        pass

asyncio.run(main())
"""


@pytest.mark.parametrize(("seconds", "printed"), [("0.5", "returned\n"), ("3600", "")])
def test_an_exiting_application_waits_for_a_cancelled_run_unless_it_is_stuck(
    seconds, printed, data
):
    result = python(EXIT_AFTER_CANCELLING, data, seconds)
    assert (result.returncode, result.stdout, result.stderr) == (0, printed, "")
