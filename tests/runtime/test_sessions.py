import asyncio
import gc
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from forging import forging
from processes import cpu_ticks, is_running, kill, state, wait_until_gone, worker_of
from waiting import eventually, run_out, time_limits

from capsand.runtime import Limits, SandboxRuntime


@pytest.fixture
def session(unrestricted):
    with unrestricted.session() as session:
        assert session.run("from time import sleep\nkept = 41").ok
        yield session


def test_names_imports_inputs_and_handles_last(runtime):
    with runtime.session() as session, runtime.session() as other:
        first = (
            "import math\npdf = fs.openPDF(name).unwrap()\nfile = open('note.txt')\nfile.read(2)"
        )
        assert session.run(first, inputs={"name": "report.pdf"}).value == "in"
        second = session.run("math.floor(pdf.pageCount), pdf.pageText(1).isOk, file.read(), name")
        assert second.value == (4, True, "side", "report.pdf")
        assert "NameError" in other.run("pdf").error.message
        assert "NameError" in runtime.run("pdf").error.message


def test_each_steps_outcome_is_its_own(session):
    first = (
        "print('one'); fs.writeText('a', ''); fs.remove('gone')\nimport sys; sys.stderr.write('!')"
    )
    png = "stdout.image(fs.openPDF('report.pdf').unwrap().pagePng(1, 0.1).unwrap())"
    one = session.run(f"{first}\n{png}\nimport io; sys.stdout = io.StringIO()")
    assert (one.stdout, one.files, len(one.images), len(one.warnings)) == ("one\n", ["a"], 1, 2)
    two = session.run("print('two')")
    assert (two.stdout, two.files, two.images, two.calls, two.warnings) == ("two\n", [], [], [], [])
    assert session.run(first).warnings == one.warnings


def test_run_task_is_called_only_in_its_own_step(session):
    assert session.run("def runTask(fs): print('called'); return kept").value == 41
    assert session.run("kept + 1").text() == "Value: 42"


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("1 / 0", "exception"),
        ("raise SystemExit(2)", "exception"),
        ("def f(): f()\nf()", "exception"),
        ("Err('no')", "err"),
        ("bytearray(1 << 30)", "memory"),
        ("def f():\n  x = []\n  while True: x.append(bytearray(1 << 20))\nf()", "memory"),
        ("bytes(65 << 20)", "limit"),
        ("while True: pass", "timeout"),
        ("while True: print('x' * 100_000)", "timeout"),
        ("while True: fs.exists('a')", "timeout"),
        ("sleep(99)", "timeout"),
        ("import re; re.match('(a+)+b', 'a' * 99)", "timeout"),
        ("import asyncio; asyncio.run(asyncio.sleep(99))", "timeout"),
        ("class C:\n  def __del__(self): sleep(99)\nC()\nsleep(99)", "timeout"),
        ("import asyncio\nwhile True: await asyncio.sleep(0)", "timeout"),
        ("while True:\n  try: sleep(99)\n  except Exception: pass", "timeout"),
        ("try: sleep(99)\nexcept BaseException: pass", "timeout"),
    ],
)
def test_a_failure_that_python_can_handle_keeps_the_state(source, kind, session, long_grace):
    if "asyncio" in source:
        session.run("import asyncio")  # or the time would be up before it is loaded
    source = f"kept = 42\nprint('begun')\n{source}"
    outcome = run_out(session, source) if kind == "timeout" else session.run(source)
    assert (outcome.error.kind, outcome.state_lost) == (kind, False)
    assert session.run("kept, fs.readText('note.txt').unwrap()").value == (42, "inside")


def test_a_refused_step_keeps_the_state(runtime):
    with runtime.session() as session:
        session.run("import os\nkept = 1")
        for source in ["(", "import absent", "kept = 2\nprint.__code__", "#" * (2 << 20)]:
            assert not session.run(source).ok
        assert session.run("kept").value == 1


def test_no_call_is_made_once_time_is_up(session, data, long_grace):
    source = "try: sleep(99)\nfinally:\n  print(1)\n  fs.writeText('late', '')"
    outcome = run_out(session, source)
    assert (outcome.error.kind, outcome.stdout) == ("timeout", "1\n")
    assert not (data / "late").exists()
    assert session.run("fs.writeText('late', '')").files == ["late"]


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("sum(range(10**18))", "timeout"),
        ("while True:\n  try: sleep(99)\n  except BaseException: pass", "timeout"),
        ("import os; os.abort()", "crash"),
    ],
)
def test_otherwise_the_state_is_lost_and_the_next_step_starts_clean(source, kind, session):
    session.run("pdf = fs.openPDF('report.pdf').unwrap()")
    pid = worker_of(session)
    source = f"print('before')\n{source}"
    if kind == "timeout":
        outcome = run_out(session, source, lambda o: o.stdout and o.state_lost)
    else:
        outcome = session.run(source)
    assert (outcome.error.kind, outcome.state_lost, outcome.stdout) == (kind, True, "before\n")
    assert "names and handles are gone" in outcome.text()
    wait_until_gone(pid)
    after = session.run("'kept' in globals(), fs.exists('note.txt')")
    assert (after.value, after.state_lost, after.warnings) == ((False, True), False, [])


def test_a_worker_that_dies_between_steps_is_reported(session):
    kill(worker_of(session))
    assert session.run("kept").state_lost
    assert session.run("1").value == 1


def test_a_traceback_shows_the_earlier_steps_lines(session):
    session.run("\n\ndef invert(n):\n    return 1 / n")
    failure = session.run("n = 0\ninvert(n)").error
    assert failure.line == 2
    assert 'File "<step 2>", line 4, in invert\n    return 1 / n' in failure.traceback


def test_limits_are_for_a_step_except_memory_and_handles(data):
    limits = Limits(calls=3, files=1, handles=2, memory_mb=64, output_chars=4)
    with SandboxRuntime(data, limits=limits).session() as session:
        for n in range(3):
            outcome = session.run(f"fs.writeText('{n}', '').unwrap(); fs.exists(''); print('abc')")
            assert (outcome.ok, outcome.truncated) == (True, False)
        session.run("held = []")
        greedy = session.run("while True: fs.exists('')")
        assert (greedy.error.kind, greedy.error.line, greedy.state_lost) == ("limit", 1, False)
        opening = "held.append(fs.openFile('note.txt').unwrap())"
        assert [session.run(opening).ok for _ in range(3)] == [True, True, False]
        taking = "held.append(bytearray(25 << 20))"
        assert [session.run(taking).ok for _ in range(3)] == [True, True, False]


def test_a_session_outlives_the_time_limit_of_its_steps(session, long_grace):
    for _ in range(3):
        seconds = next(s for s in time_limits() if session.run("kept", seconds=s).ok)
        time.sleep(2 * seconds)
    assert session.run("kept").value == 41


def test_no_cpu_is_used_between_steps_even_by_a_script_that_goes_on(session):
    pid = worker_of(session)
    session.run(forging("send('finished', None)\nwhile True: pass"))
    eventually(lambda: state(pid) == "T")
    used = cpu_ticks(pid)
    time.sleep(0.2)
    assert cpu_ticks(pid) == used
    session.close()
    wait_until_gone(pid)


@pytest.mark.parametrize(
    ("steps", "kept"),
    [
        (["f.write(b'b')"], "ab"),
        (["1 / 0", "("], "a"),
        (["f.write(b'b'); 1 / 0", "1"], "inside"),
        (["f.write(b'b'); print('written'); sleep(99)", "1"], "inside"),
        (["f.write(b'b'); 1 / 0", "f = None"], "inside"),
        (["f.write(b'b'); 1 / 0", "f.write(b'c')"], "abc"),
        (["f.write(b'b'); 1 / 0", "f.close()"], "ab"),
        (["1 / 0", "with open('note.txt', 'w') as g: g.write('fixed')"], "fixed"),
        (["fs.writeText('note.txt', 'direct')"], "direct"),
    ],
)
@pytest.mark.filterwarnings("ignore:A file that was left open")
def test_a_file_left_open_is_kept_unless_a_failed_step_wrote_last(
    steps, kept, session, data, long_grace
):
    assert (
        "still open"
        in session.run("f = fs.openFile('note.txt', 'w').unwrap(); f.write(b'a')").warnings[0]
    )
    assert (data / "note.txt").read_text() == "inside"
    for step in steps:
        outcome = run_out(session, step) if "sleep" in step else session.run(step)
        assert not outcome.state_lost
    session.close()
    assert (data / "note.txt").read_text() == kept


@pytest.mark.parametrize(("mode", "kept"), [("w", 0), ("r+", 0), ("a", len("inside"))])
@pytest.mark.parametrize("staged", [False, True])
def test_each_step_is_charged_only_for_its_own_writes_to_an_open_file(mode, kept, staged, data):
    write = "f.write(bytes(700_000)).unwrap()\n"
    with SandboxRuntime(data, limits=Limits(write_mb=1)).session(staged=staged) as session:
        assert session.run(f"f = fs.openFile('note.txt', '{mode}').unwrap()\n{write}").ok
        assert session.run(write).ok
        closing = session.run(f"{write}f.close().unwrap()\nfs.writeBytes('b', bytes(700_000)).code")
        assert (closing.error, closing.value) == (None, "resource_limit")
        assert session.commit()
    assert (data / "note.txt").stat().st_size == kept + 2_100_000


def test_a_large_file_can_be_updated_in_a_later_step_than_the_one_that_opened_it(data):
    (data / "large").write_bytes(bytes(3 << 20))
    with SandboxRuntime(data, limits=Limits(write_mb=1)).session() as session:
        assert session.run("f = fs.openFile('large', 'r+').unwrap()").ok
        assert session.run("f.write(b'a').unwrap()\nf.close().unwrap()").error is None
    assert (data / "large").read_bytes() == b"a".ljust(3 << 20, b"\0")


@pytest.mark.parametrize("in_one_step", [True, False])
def test_a_file_that_no_longer_replaces_another_must_fit_in_the_limit(in_one_step, data):
    (data / "large").write_bytes(bytes(3 << 20))
    steps = [
        "f = fs.openFile('large', 'w').unwrap()\nf.write(bytes(3 << 20)).unwrap()\n",
        "fs.move('large', 'moved').unwrap()\nf.write(b'a').unwrap()\nf.close().code",
    ]
    with SandboxRuntime(data, limits=Limits(write_mb=1)).session() as session:
        *_, closing = map(session.run, ["".join(steps)] if in_one_step else steps)
    assert (closing.error, closing.value) == (None, "resource_limit")
    assert not (data / "large").exists()


def test_a_file_that_is_moved_by_copying_counts_once(data):
    source = """import os
fs.writeBytes('a', bytes(700_000)).unwrap()
os.replace('a', '/tmp/a')
os.path.getsize('/tmp/a'), fs.writeBytes('b', bytes(700_000)).code"""
    with SandboxRuntime(data, limits=Limits(write_mb=1)).session(staged=True) as session:
        outcome = session.run(source)
    assert (outcome.error, outcome.value) == (None, (700_000, "resource_limit"))


def test_a_file_that_a_step_writes_again_and_again_counts_once(data):
    source = "[fs.writeBytes('a', bytes(700_000)).isOk for _ in range(3)]"
    assert SandboxRuntime(data, limits=Limits(write_mb=1)).run(source).value == [True] * 3


def test_what_a_step_wrote_to_an_open_file_is_there_when_it_ends(session, data):
    assert session.run("f = open('note.txt', 'w'); f.write('a')").files == ["note.txt"]
    assert not session.run("f.write('b'); 1 / 0").ok
    assert (data / "note.txt").read_text() == "ab"
    assert session.run("1").files == []


def test_closing_the_session_or_its_runtime_or_dropping_it_ends_the_worker(data):
    runtime = SandboxRuntime(data)
    closed, dropped, last = (runtime.session() for _ in range(3))
    pids = [worker_of(session) for session in (closed, dropped, last)]
    closed.close(), closed.close()
    del dropped
    gc.collect()
    eventually(lambda: [*map(is_running, pids)] == [False, False, True])
    runtime.close()
    wait_until_gone(pids[2])
    for session in (closed, last):
        with pytest.raises(RuntimeError, match="closed"):
            session.run("1")


def test_closing_stops_a_running_step(session):
    started = threading.Event()
    with ThreadPoolExecutor() as pool:
        step = pool.submit(session.run, "print()\nwhile 1: pass", on_output=lambda _: started.set())
        assert started.wait(20)
        session.close()
        assert step.result().state_lost
        assert "by the application" in step.result().error.message


def test_steps_from_many_threads_take_turns(session):
    with ThreadPoolExecutor(8) as pool:
        outcomes = pool.map(session.run, ["n = kept; fs.exists(''); kept = n + 1; n"] * 40)
        assert sorted(outcome.value for outcome in outcomes) == [*range(41, 81)]


def test_async_steps_keep_their_order_and_a_cancelled_one_is_reported(session):
    async def main():
        steps = [session.arun(f"kept += 1\n{n}, kept") for n in range(5)]
        assert [o.value for o in await asyncio.gather(*steps)] == [(n, 42 + n) for n in range(5)]
        started = asyncio.Event()
        endless = "print()\nwhile True: pass"
        task = asyncio.create_task(session.arun(endless, on_output=lambda _: started.set()))
        await started.wait()
        task.cancel()
        return await session.arun("'kept' in globals()")

    outcome = asyncio.run(main())
    assert outcome.value is False
    assert "started clean" in outcome.warnings[0]


def test_a_step_cannot_wait_for_its_own_session(data):
    session = SandboxRuntime(data, capabilities={"again": lambda: session.run("1")}).session()
    with session:
        assert "same session" in session.run("again()").error.message


def test_handles_that_a_step_drops_or_loses_to_a_timeout_are_freed(data, long_grace):
    with SandboxRuntime(data, limits=Limits(handles=3)).session() as session:
        for _ in range(5):
            assert session.run("fs.openPDF('report.pdf').unwrap().pageCount").value == 4
        loop = "def loop():\n  while True:\n    with fs.openFile('note.txt').unwrap(): pass\nloop()"
        for _ in range(20):
            assert session.run(loop, seconds=0.02).error.kind == "timeout"
        assert session.run("[fs.openFile('note.txt').unwrap() for _ in range(3)] and 1").value == 1


def test_an_input_that_cannot_cross_costs_nothing(session):
    with pytest.raises(TypeError):
        session.run("1", inputs={"bad": object()})
    assert session.run("kept").value == 41


@pytest.mark.parametrize("size", [10_000, 50_000])
def test_a_full_session_can_be_emptied(size, data):
    with SandboxRuntime(data, limits=Limits(memory_mb=64)).session() as session:
        for _ in range(3):
            full = session.run(f"x = []\nwhile True: x.append(bytes({size}))")
            assert (full.error.kind, full.state_lost) == ("memory", False)
            assert session.run("len(x) > 9").value
            assert session.run("del x").ok


def test_a_timeout_breaks_no_import(runtime):
    for seconds in (0.003, 0.008, 0.015):
        with runtime.session() as session:
            session.run("import asyncio", seconds=seconds)
            assert session.run("import asyncio\nasyncio.run(asyncio.sleep(0, 1))").value == 1


def test_the_alarm_fails_no_file_call_of_an_import(session, data, long_grace):
    (data / "looking.py").write_text(
        "import os, time\n"
        "end = time.monotonic() + 1.5\n"
        "while time.monotonic() < end:\n"
        "    os.stat(os.__file__)\n"
        "is_whole = True"
    )
    outcome = session.run("import looking\nwhile True: pass", seconds=0.5)
    assert (outcome.error.kind, outcome.state_lost) == ("timeout", False)
    assert session.run("looking.is_whole").value is True


def test_a_slow_listener_does_not_cost_the_state(session):
    outcome = run_out(
        session,
        "while 1: print()",
        lambda o: len(o.stdout) > 200 and not o.state_lost,  # more than it can hear in the grace
        on_output=lambda _: time.sleep(0.01),
    )
    assert outcome.error.kind == "timeout"


def test_closing_a_session_finalizes_the_files_that_are_open(runtime, data):
    source = """
import io, tempfile, zipfile
archive = zipfile.ZipFile("a.zip", "w")
archive.writestr("a", "zipped")
text, temporary = io.TextIOWrapper(open("b", "wb"), "utf-8"), tempfile.NamedTemporaryFile(dir=".")
text.write("wrapped")
"""
    with runtime.session() as session:
        assert session.run(source).ok
    with zipfile.ZipFile(data / "a.zip") as archive:
        assert (archive.read("a"), (data / "b").read_text()) == (b"zipped", "wrapped")
    assert not list(data.glob("tmp*"))
