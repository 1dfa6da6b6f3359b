"""Approval that comes late, `Limits.waiting_seconds`, and `Session.interrupt`."""

import asyncio
import threading
import time

import pytest
from waiting import eventually, time_limits

from capsand.runtime import Limits, SandboxRuntime


def slow(seconds, is_async):
    async def awaited(call=None):
        await asyncio.sleep(seconds)

    return awaited if is_async else lambda call=None: time.sleep(seconds)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("source", ["pay()", "fs.remove('note.txt')", "open('note.txt', 'a')"])
def test_no_call_starts_after_the_runs_time(data, is_async, source):
    paid = []
    for seconds in time_limits(0.2):
        grants, on_call = {"pay": lambda: paid.append(1)}, slow(2 * seconds, is_async)
        outcome = SandboxRuntime(data, capabilities=grants, on_call=on_call).run(
            source, seconds=seconds
        )
        if outcome.calls:
            break
    assert (outcome.error.kind, paid, (data / "note.txt").exists()) == ("timeout", [], True)
    name = outcome.calls[0].name
    assert (
        outcome.warnings[0] == f"The run ended before on_call answered, so {name} was not called."
    )


def test_an_async_call_does_not_start_when_its_loop_comes_free_too_late(data):
    paid = []

    async def pay():
        paid.append(1)

    async def main():
        loop = asyncio.get_running_loop()
        runtime = SandboxRuntime(
            data,
            capabilities={"pay": pay},
            on_call=lambda _: loop.call_soon_threadsafe(time.sleep, 1),
        )
        outcome = await runtime.arun("pay()", seconds=0.5)
        await asyncio.sleep(0.05)
        return outcome

    assert (asyncio.run(main()).error.kind, paid) == ("timeout", [])


@pytest.mark.parametrize(
    ("waiter", "is_async", "source"),
    [
        ("on_call", False, "open('note.txt').close()"),
        ("on_call", True, "fs.exists('note.txt')"),
        ("tool", False, "tool()"),
        ("tool", True, "tool()"),
        ("tool", True, "await asyncio.gather(tool(), tool())"),
    ],
)
def test_waiting_costs_a_step_neither_its_time_nor_its_state(data, waiter, is_async, source):
    for seconds in time_limits(0.2):
        wait = slow(2 * seconds + 0.5, is_async)
        options = {"on_call": wait} if waiter == "on_call" else {"capabilities": {"tool": wait}}
        session = SandboxRuntime(data, limits=Limits(waiting_seconds=600), **options).session()
        session.run("import asyncio\nkept = 1")
        outcome = session.run(f"{source}\nprint('on')\nwhile True: pass", seconds=seconds)
        if outcome.stdout and not outcome.state_lost:
            break
    assert (outcome.error.kind, outcome.error.line) == ("timeout", 3)
    assert outcome.cpu_seconds < seconds + 0.5  # the wait gave it no more time to compute
    assert session.run("kept").value == 1


@pytest.mark.parametrize("is_async", [False, True])
def test_waiting_has_an_end(data, is_async):
    limits = Limits(seconds=0.2, waiting_seconds=0.3)
    runtime = SandboxRuntime(data, limits=limits, on_call=slow(0.2, is_async))
    outcome = runtime.run("for _ in range(50): fs.exists('a')")
    assert outcome.error.kind == "timeout" and len(outcome.calls) <= 3


BUSY = """
import asyncio, signal, threading, time
signal.signal(signal.SIGALRM, signal.SIG_IGN)
start = time.process_time()
def spin():
    for n in range(1, 30):
        while time.process_time() < start + n / 10: pass
        print(n / 10, flush=True)
"""


@pytest.mark.parametrize(
    ("is_async", "source"),
    [
        (False, "threading.Timer(0.05, spin).start()\ntool()"),
        (True, "task = asyncio.create_task(tool())\nawait asyncio.sleep(0.05)\nspin()"),
    ],
)
def test_waiting_gains_a_script_no_cpu_time(data, is_async, source):
    """Its thread can't print while the host is in a sync call, so this one only counts."""
    counting = BUSY if is_async else BUSY.replace("print(n / 10, flush=True)", "pass")
    limits = Limits(seconds=0.3, waiting_seconds=600)
    grants = {"tool": slow(60 if is_async else 2.5, is_async)}
    session = SandboxRuntime(data, limits=limits, capabilities=grants, restricted=False).session()
    outcome = session.run(counting + source)
    if outcome.ok:  # on a crowded machine, it had too little of a core to use its time up
        assert session.run("time.process_time() - start", seconds=30).value < 1
    else:
        assert outcome.error.kind == "timeout"
        assert all(float(line) < 1 for line in outcome.stdout.split())


def test_a_tools_call_may_wait_too(data):
    limits = Limits(seconds=1, waiting_seconds=60)
    waits = [1.2]
    runtime = SandboxRuntime(
        data, limits=limits, on_call=lambda _: time.sleep(waits.pop() if waits else 0)
    )
    list_documents = next(t for t in runtime.tools() if t.__name__ == "list_documents")
    assert "report.pdf" in list_documents()


def interrupted(session, source):
    """The step's outcome, when it is interrupted after it has printed."""
    printed = threading.Event()
    stopper = threading.Thread(target=lambda: printed.wait(60) and session.interrupt())
    stopper.start()
    outcome = session.run(f"print('on', flush=True)\n{source}", on_output=lambda _: printed.set())
    stopper.join()
    return outcome


@pytest.mark.parametrize("waiting_seconds", [0, 600])
@pytest.mark.parametrize(
    "source",
    [
        "while True: pass",
        "time.sleep(1000)",
        "while True: fs.exists('a')",
        "tool()",
        "await asyncio.gather(tool(), tool())",
    ],
)
def test_an_interrupt_keeps_the_state(data, source, waiting_seconds, isolation, long_grace):
    limits = Limits(waiting_seconds=waiting_seconds)
    grants = {"tool": slow(1000, True)}
    runtime = SandboxRuntime(data, capabilities=grants, limits=limits, isolation=isolation)
    session = runtime.session()
    session.run("import asyncio, time\nkept = 1")
    outcome = interrupted(session, source)
    assert (outcome.error.kind, outcome.state_lost, outcome.stdout) == (
        "interrupted",
        False,
        "on\n",
    )
    assert session.run("time.sleep(0.06)\nkept").value == 1  # no signal comes late


def test_an_interrupt_ends_code_that_python_cannot_interrupt(runtime):
    session = runtime.session()
    outcome = interrupted(session, "sum(range(10**15))")
    assert outcome.error.kind == "interrupted" and outcome.seconds < 25
    assert session.run("1").value == 1


def test_an_interrupt_at_any_moment_spares_the_next_step(runtime, long_grace):
    session = runtime.session()
    session.interrupt()
    assert session.run("kept = 1").ok
    for delay in range(60):
        stopper = threading.Timer(delay / 50_000, session.interrupt)
        stopper.start()
        outcome = session.run("sum(range(10_000))")
        stopper.join()
        assert outcome.ok or outcome.error.kind == "interrupted"
        assert session.run("kept").value == 1


def test_an_interrupted_session_is_suspended_again(runtime):
    session = runtime.session()
    source = """
import threading, time
def spin():
    while True: pass
threading.Thread(target=spin, daemon=True).start()
"""
    session.run(source)
    eventually(lambda: not interrupted(session, "time.sleep(100)").state_lost)
    before = session.run("time.process_time()").value
    time.sleep(0.6)
    assert session.run("time.process_time()").value - before < 0.4
