import contextvars
import itertools
import signal
import subprocess
import sys
import threading
import time

import pytest
from helpers import python
from processes import descendants, state
from waiting import eventually

from capsand.runtime import Limits, SandboxRuntime
from capsand.runtime.batch import threads
from capsand.runtime.runs.admission import Ticket

CORES = 3


@pytest.fixture(autouse=True)
def cores(monkeypatch):
    """With the machine's own count, one core would show nothing of runs side by side."""
    monkeypatch.setattr(threads, "usable_cores", lambda: CORES)


def numbers(count=None):
    return ({"n": n} for n in itertools.islice(itertools.count(), count))


def test_outcomes_come_in_order_and_a_failure_stops_nothing(runtime):
    source = "import time\ntime.sleep(0.1 * (n == 0))\n12 // (n - 2)"
    outcomes = list(runtime.map(source, numbers(5)))
    assert [outcome.value for outcome in outcomes] == [-6, -12, None, 12, 6]
    assert outcomes[2].error.kind == "exception"
    assert list(runtime.map("1", [])) == []


def test_every_core_has_a_run(data):
    together = threading.Barrier(CORES, timeout=20)
    with SandboxRuntime(data, capabilities={"meet": lambda: together.wait()}) as runtime:
        assert all(outcome.ok for outcome in runtime.map("meet()", numbers(CORES)))


def test_max_concurrent_holds(data):
    alone = threading.Lock()
    grants = {"enter": lambda: alone.acquire(blocking=False), "leave": lambda: alone.release()}
    source = "import time\nfree = enter()\ntime.sleep(0.01)\nleave()\nfree"
    with SandboxRuntime(data, capabilities=grants, max_concurrent=1) as runtime:
        assert all(outcome.value for outcome in runtime.map(source, numbers(8)))


def test_behind_a_slow_run_only_so_many_inputs_are_taken(data):
    bound, taken, ended = 8 * (CORES + 1), [], []

    def note(n):
        if n == 0:
            eventually(lambda: len(ended) >= bound - 1)
        ended.append(n)

    with SandboxRuntime(data, capabilities={"note": note}) as runtime:
        outcomes = runtime.map("note(n)\nn", (taken.append(each) or each for each in numbers()))
        assert not taken
        assert next(outcomes).value == 0
        assert len(taken) == bound
        assert [next(outcomes).value for _ in range(2 * bound)] == list(range(1, 2 * bound + 1))
        outcomes.close()


@pytest.mark.parametrize("is_dropped", [False, True])
def test_closing_stops_the_runs_and_frees_their_places(is_dropped, data):
    source = "if n:\n    file = fs.openFile(f'{n}.left', 'w').unwrap()\n"
    source += "    fs.writeText(f'{n}.began', '')\n"
    source += "    while True: pass\nwhile not fs.glob('*.began').unwrap(): pass"
    with SandboxRuntime(data, limits=Limits(seconds=3600), max_concurrent=2) as runtime:
        outcomes = runtime.map(source, numbers())
        assert next(outcomes).ok
        if is_dropped:
            del outcomes
        else:
            outcomes.close()
        assert runtime.run("1 + 1").value == 2
        eventually(lambda: not any(t.name == "capsand-batch" for t in threading.enumerate()))
    assert len(list(data.glob("*.began"))) <= 2
    assert not list(data.glob("*.left"))


def test_runs_get_their_places_in_order(data, monkeypatch):
    delays = iter([0.3])
    enter = Ticket.__enter__
    monkeypatch.setattr(
        Ticket, "__enter__", lambda self: time.sleep(next(delays, 0)) or enter(self)
    )
    begun = []
    with SandboxRuntime(
        data, capabilities={"note": lambda n: begun.append(n)}, max_concurrent=1
    ) as runtime:
        assert all(outcome.ok for outcome in runtime.map("note(n)", [{"n": n} for n in range(6)]))
    assert begun == list(range(6))


def test_ctrl_c_stops_the_workers(data):
    source = """
import sys
from capsand.runtime import Limits, SandboxRuntime
runtime = SandboxRuntime(sys.argv[1], limits=Limits(seconds=3600))
try:
    list(runtime.map("fs.writeText('began', '')\\nwhile True: pass", [{}] * 100))
except KeyboardInterrupt:
    print(runtime.run("1 + 1").value, flush=True)
    sys.stdin.read()
"""
    command = [sys.executable, "-c", source, data]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        eventually((data / "began").exists)
        host.send_signal(signal.SIGINT)
        assert host.stdout.readline() == b"2\n"
        eventually(lambda: "R" not in map(state, descendants(host.pid)))


def test_an_unfinished_map_does_not_hold_up_the_exit(data):
    source = """
import sys
from capsand.runtime import Limits, SandboxRuntime
runtime = SandboxRuntime(sys.argv[1], limits=Limits(seconds=3600))
outcomes = runtime.map("while n: pass", ({"n": n} for n in range(100)))
next(outcomes)
"""
    result = python(source, data)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("bad", "raised"),
    [("a.pdf", TypeError), ({"fs": 1}, ValueError), ({"n": object()}, TypeError), (None, OSError)],
)
def test_a_fault_in_the_inputs_is_raised_in_its_turn(bad, raised, runtime):
    def inputs():
        yield from numbers(3)
        if bad is None:
            raise OSError("the source of the inputs broke")
        yield bad

    outcomes = runtime.map("n", inputs())
    assert [next(outcomes).value for _ in range(3)] == [0, 1, 2]
    with pytest.raises(raised):
        next(outcomes)


def test_a_wrong_call_raises_at_once(runtime):
    with pytest.raises(TypeError, match="one dict for each run"):
        runtime.map("n", {"n": [1, 2]})
    with pytest.raises(TypeError, match="source"):
        runtime.map(b"n", [])
    outcomes = runtime.map("n", numbers())
    next(outcomes)
    runtime.close()
    with pytest.raises(RuntimeError, match="closed"):
        list(outcomes)
    with pytest.raises(RuntimeError, match="closed"):
        runtime.map("n", [])


def test_a_capability_sees_the_callers_context_and_may_itself_map(data):
    user = contextvars.ContextVar("user")
    user.set("ada")

    def inner():
        return [outcome.value for outcome in runtime.map("who() * n", numbers(3))]

    grants = {"who": lambda: user.get(), "inner": inner}
    with SandboxRuntime(data, capabilities=grants, max_concurrent=1) as runtime:
        assert next(runtime.map("inner()", [{}])).value == ["", "ada", "adaada"]


def test_a_generator_may_fill_one_list_again_for_each_run(runtime):
    def chunks():
        chunk = []
        for n in range(30):
            chunk[:] = n, n + 1
            yield {"chunk": chunk}

    assert [o.value for o in runtime.map("chunk", chunks())] == [[n, n + 1] for n in range(30)]
