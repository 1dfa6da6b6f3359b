"""Threads are real, and counted."""

import os

import pytest
from helpers import CAPSAND, failure_of, needs_landlock, on_a_kernel_without, python, value_of

from capsand.runtime import Limits, SandboxRuntime

START_UNTIL_REFUSED = """
import threading
go, started = threading.Event(), []
try:
    while len(started) < 200:
        thread = threading.Thread(target=go.wait)
        thread.start()
        started.append(thread)
except RuntimeError:
    pass
go.set()
for thread in started: thread.join()
len(started)
"""


def test_tasks_can_wait_for_one_another(runtime):
    source = """
import asyncio, threading
from concurrent.futures import ThreadPoolExecutor
meeting = threading.Barrier(3, timeout=20)
with ThreadPoolExecutor(3) as pool:
    places = sorted(pool.map(lambda _: meeting.wait(), range(3)))
places, sorted(await asyncio.gather(*(asyncio.to_thread(meeting.wait) for _ in range(3))))
"""
    assert value_of(runtime, source) == ([0, 1, 2], [0, 1, 2])


@pytest.mark.parametrize("most", [3, 64])
def test_so_many_threads_at_once_whoever_the_host_runs_as(most, data):
    runtime = SandboxRuntime(data, limits=Limits(threads=most, memory_mb=64))
    with runtime.session() as session:
        for _ in range(2):  # those that have ended make room
            outcome = session.run(START_UNTIL_REFUSED)
            assert (outcome.value, outcome.error) == (most, None)
            assert outcome.warnings == [f"A script may have {most} threads at once. Use fewer."]


def test_a_pool_that_is_too_large_makes_do(data):
    source = """
import time
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(100) as pool:
    total = sum(pool.map(lambda n: time.sleep(0.01) or n, range(20)))
total
"""
    assert value_of(SandboxRuntime(data, limits=Limits(threads=4)), source) == 190


def test_any_thread_may_print_and_call_and_gets_its_own_answer(runtime, data):
    source = """
from concurrent.futures import ThreadPoolExecutor
def work(n):
    fs.writeText(f"{n}.txt", str(n)).unwrap()
    print("line", n)
    with open(f"{n}.txt", "a") as file:
        file.write("!")
    return fs.readText(f"{n}.txt").unwrap()
with ThreadPoolExecutor(8) as pool:
    texts = list(pool.map(work, range(40)))
texts
"""
    outcome = runtime.run(source)
    assert (outcome.value, outcome.warnings) == ([f"{n}!" for n in range(40)], [])
    assert sorted(outcome.stdout.splitlines()) == sorted(f"line {n}" for n in range(40))


def test_a_run_waits_for_its_threads_but_not_for_daemons(runtime):
    source = """
import threading, time
threading.Thread(target=time.sleep, args=[1000], daemon=True).start()
threading.Timer(0.05, print, ["late"]).start()
threading.Thread(target=lambda: 1 / 0).start()
"""
    outcome = runtime.run(source)
    assert (outcome.error, outcome.stdout) == (None, "late\n")
    assert "ZeroDivisionError" in outcome.warnings[0]
    assert "threading.py" not in outcome.warnings[0]


def test_a_thread_that_never_ends_is_a_timeout(runtime):
    source = "from threading import *\ndef spin():\n  while True: pass\nThread(target=spin).start()"
    assert runtime.run(source, seconds=0.3).error.kind == "timeout"


def test_a_thread_lives_on_to_the_next_step(runtime):
    first = """
import queue, threading
jobs = queue.Queue()
def serve():
    print(fs.readText(jobs.get()).unwrap())
thread = threading.Thread(target=serve)
thread.start()
"""
    with runtime.session() as session:
        assert session.run(first).ok
        assert not session.run("1 / 0").state_lost
        assert session.run("jobs.put('note.txt'); thread.join()").stdout == "inside\n"


def test_a_thread_that_is_busy_between_steps_loses_no_line(runtime, data):
    first = """
import threading
def count():
    for n in range(200):
        print(n)
        with open("log.txt", "a") as log: log.write(f"{n}\\n")
thread = threading.Thread(target=count)
thread.start()
"""
    with runtime.session() as session:
        steps = [session.run(source) for source in (first, "1", "2", "thread.join()")]
    assert [step.error for step in steps] == [None] * 4
    lines = "".join(f"{n}\n" for n in range(200))
    assert "".join(step.stdout for step in steps) == (data / "log.txt").read_text() == lines


def test_memory_is_counted_over_all_threads(data):
    source = """
import threading
from concurrent.futures import ThreadPoolExecutor
meeting = threading.Barrier(64, timeout=5)
def hold(_):
    meeting.wait()
    return b"x" * size
with ThreadPoolExecutor(64) as pool:
    held = list(pool.map(hold, range(64)))
"""
    runtime = SandboxRuntime(data, limits=Limits(memory_mb=64))
    value_of(runtime, source, size=1 << 18)
    assert failure_of(runtime, source, size=4 << 20).kind == "memory"


def test_address_space_counts_only_once_it_is_used(data):
    source = """
import mmap, time
NO_RESERVE = 0x4000
arena = mmap.mmap(-1, 2 << 30, mmap.MAP_PRIVATE | NO_RESERVE)
for _ in range(megabytes):
    arena.write(b"x" * (1 << 20))
time.sleep(pause)
"""
    runtime = SandboxRuntime(data, limits=Limits(memory_mb=64), restricted=False)
    value_of(runtime, source, megabytes=20, pause=0.05)
    assert failure_of(runtime, source, megabytes=200, pause=10).kind == "memory"


@needs_landlock
def test_a_pool_that_an_import_starts_is_alive_in_each_worker(data, tmp_path):
    (tmp_path / "pooled.py").write_text(
        "from concurrent.futures import ThreadPoolExecutor\n"
        "pool = ThreadPoolExecutor(1)\npool.submit(int).result()\n"
    )
    host = """
import sys
from capsand.runtime import SandboxRuntime
runtime = SandboxRuntime(sys.argv[1], modules=["pooled"])
for _ in range(2):
    print(runtime.run("import pooled; pooled.pool.submit(abs, -1).result(5)").text())
"""
    result = python(host, data, cwd=tmp_path, env=os.environ)
    assert result.stdout == "Value: 1\n" * 2, result.stderr


@needs_landlock
def test_pools_fit_the_limit_on_a_machine_of_64_cores(data):
    host = """
import sys
from capsand.runtime import Limits, SandboxRuntime
from capsand.runtime.runs import script_pool
script_pool.usable_cores = lambda: 64
script = '''
import ctypes, multiprocessing.pool, os, numpy as np
getenv = ctypes.CDLL(None).getenv
getenv.restype = ctypes.c_char_p
square = np.ones((500, 500))
with multiprocessing.pool.ThreadPool() as pool:
    assert pool.map(lambda _: (square @ square)[0, 0], range(4)) == [500] * 4
{os.cpu_count(), len(os.sched_getaffinity(0)), int(getenv(b"OMP_NUM_THREADS"))}
'''
for most in (64, 8):
    options = dict(modules=["numpy"], limits=Limits(threads=most), restricted=False)
    print(SandboxRuntime(sys.argv[1], **options).run(script).text())
"""
    result = python(host, data)
    assert result.stdout == "Value: {4}\nValue: {1}\n", result.stderr


@needs_landlock
def test_a_package_that_counts_cores_as_it_loads_is_told_what_a_script_is(data, tmp_path):
    (tmp_path / "sized.py").write_text(
        "import os\nn = os.cpu_count(), len(os.sched_getaffinity(0))"
    )
    host = """
import sys
from capsand.runtime import Limits, SandboxRuntime
runtime = SandboxRuntime(sys.argv[1], modules=["sized"], limits=Limits(threads=8))
print(runtime.run("import sized; sized.n").text())
"""
    result = python(host, data, cwd=tmp_path, env=os.environ)
    assert result.stdout == "Value: (1, 1)\n", result.stderr


def test_without_traps_executors_take_turns_and_threads_name_what_is_missing():
    pooled = "from concurrent.futures import *\nprint(*ThreadPoolExecutor().map(abs, [-1, -2]))"
    assert on_a_kernel_without("traps", CAPSAND, "run", "-c", pooled).stdout == "1 2\n"
    for flags, source in [
        ([], "from threading import Thread; Thread().start()"),
        (["--unrestricted"], "import threading; threading.Thread().start()"),
    ]:
        refused = on_a_kernel_without("traps", CAPSAND, "run", *flags, "-c", source)
        assert (refused.returncode, "trap system calls" in refused.stderr) == (1, True), source


@pytest.mark.parametrize("threads", [0, 1, 8])
def test_asyncio_run_waits_for_its_executor(threads, data, isolation):
    source = """
import asyncio, time
async def main():
    asyncio.get_running_loop().run_in_executor(None, lambda: (time.sleep(0.2), print("first")))
asyncio.run(main())
print("second")
"""
    with SandboxRuntime(data, isolation=isolation, limits=Limits(threads=threads)) as runtime:
        outcome = runtime.run(source)
    assert (outcome.error, outcome.stdout) == (None, "first\nsecond\n")
