"""Workers and fork servers that die, stall or flood, and the orders that keep their time."""

import errno
import time
import tracemalloc
from types import SimpleNamespace
from unittest import mock

import pytest
from forging import forging
from helpers import python, value_of
from make_report import build_pdf, text_page
from processes import (
    IMPORT,
    descendants,
    descriptor_count,
    is_running,
    kill,
    parser_server,
    script_server,
    state,
    wait_until_gone,
    worker_of,
    workers_of,
)
from waiting import eventually, pauses_come_late, run_out, time_limits

from capsand.capabilities import capability
from capsand.runtime import Limits, SandboxRuntime
from capsand.sandbox.cores import usable_cores
from capsand.sandbox.host import launcher
from capsand.sandbox.host import worker as host_worker
from capsand.sandbox.protocol import channel


def deaf(source):
    return forging(f"go_deaf()\n{source}")


def test_a_worker_killed_in_a_call_leaves_its_file_unwritten(data):
    def kill_me(pid: int) -> bytes:
        kill(pid)
        return bytes(1 << 20)

    runtime = SandboxRuntime(data, restricted=False, capabilities={"kill": kill_me})
    outcome = runtime.run(deaf("file = fs.openFile('note.txt', 'w').unwrap()\nkill(os.getpid())"))
    assert (outcome.error.kind, outcome.files) == ("crash", [])
    assert value_of(runtime, "fs.readText('note.txt')") == "inside"


@pytest.mark.parametrize("victim", ["worker", "server"])
def test_a_parser_killed_while_idle_costs_no_call(victim, runtime, data):
    server = parser_server(data)
    session = runtime.session()
    assert session.run("pdf = fs.openPDF('report.pdf').unwrap()").ok
    workers = workers_of(server)
    kill(*([server] if victim == "server" else workers))
    wait_until_gone(*workers)
    assert session.run("pdf.pagePng(1, 0.1).isOk").value is True


def test_a_parsers_server_killed_in_a_call_costs_that_call(runtime, data, monkeypatch):
    slow = "0 0 m 612 9 l 600 792 l 9 780 l f " * 100_000
    (data / "a.pdf").write_bytes(build_pdf([slow, text_page("Fine")]))
    server, send = parser_server(data), channel.Channel.send_frame

    def send_and_kill(self, frame):
        send(self, frame)
        if b"render" in frame:
            kill(server)

    monkeypatch.setattr(channel.Channel, "send_frame", send_and_kill)
    source = "pdf = fs.openPDF('a.pdf').unwrap()\npdf.pagePng(1, 8).code, pdf.pageText(2).unwrap()"
    assert value_of(runtime, source) == ("invalid_pdf", "Fine")


def test_a_dead_server_sends_the_host_no_sigpipe(data):
    host = """
import signal, sys
from capsand.runtime import SandboxRuntime
signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # as many command-line programs do
def kill_server() -> None:
    processes.kill(*processes.fork_servers())
runtime = SandboxRuntime(sys.argv[1], capabilities={"kill_server": kill_server})
print(runtime.run("kill_server()\\nwhile True: pass").error.kind)
print(runtime.run("1").value)
kill_server()  # while it is idle
print(runtime.run("1").value)
"""
    assert python(IMPORT + host, data).stdout == "crash\n1\n1\n"


def test_an_unconfined_worker_does_not_outlive_its_server_and_its_time(data):
    runtime = SandboxRuntime(data, isolation="process")
    session, server = runtime.session(), script_server(runtime)
    for seconds in time_limits():
        worker = worker_of(session)
        source = "print('go')\nsum(range(10**18))"
        outcome = session.run(source, seconds=seconds, on_output=lambda _: kill(server))
        if outcome.stdout:
            break
    try:
        assert outcome.state_lost
        wait_until_gone(worker)
    finally:
        if is_running(worker):
            kill(worker)
    assert value_of(runtime, "1") == 1


def test_a_worker_is_stopped_though_its_successor_cannot_be_ordered(unrestricted, monkeypatch):
    send = launcher.socket.socket.sendmsg

    def refuse(*_):  # as when too many descriptors are on their way
        monkeypatch.setattr(launcher.socket.socket, "sendmsg", send)
        raise OSError(errno.ETOOMANYREFS, "")

    source = deaf("print(1)\nsend('finished', os.getpid())\ntime.sleep(99)")
    for _ in range(2):  # the second takes a spare, and leaves room for another
        outcome = unrestricted.run(
            source,
            seconds=99,
            on_output=lambda _: monkeypatch.setattr(launcher.socket.socket, "sendmsg", refuse),
        )
        wait_until_gone(outcome.value)
    monkeypatch.undo()
    assert value_of(unrestricted, "1") == 1


@pytest.mark.parametrize(
    "misdeed",
    [
        "announce(99); send_bytes(b'half'); time.sleep(99)",
        "send_bytes(b'\\1\\0'); time.sleep(99)",
        "while True: os.write(1, b'x' * 1000)",
        "while True: send('warned', os.urandom(8).hex())",
        "while True: send('keeps', [0] * 1000)",
        "while True: send('call', 1, 'exists', ('a',), {}, times=100)",
    ],
)
def test_half_a_frame_or_a_flood_ends_with_the_run(misdeed, unrestricted):
    outcome = run_out(unrestricted, deaf(f"print('deaf')\n{misdeed}"))
    assert outcome.error.kind == "timeout"
    assert len(outcome.text()) < 50_000
    assert value_of(unrestricted, "1") == 1


def waits_never_seem_slow(monkeypatch):
    """Keep a stall of the machine from handing the deadline to the fork server."""
    set_deadline = host_worker.Worker.set_deadline

    def set_and_ignore_stalls(worker, deadline):
        set_deadline(worker, deadline)
        if worker.channel.when_slow:
            worker.channel.when_slow = lambda: None

    monkeypatch.setattr(host_worker.Worker, "set_deadline", set_and_ignore_stalls)


def pauses_seem_far_off(monkeypatch):
    """Order each pause by a clock that stands far ahead, so that the next step sends no order."""
    pause_soon, later = host_worker.Worker.pause_soon, time.monotonic() + 600

    def pause_by_that_clock(worker):
        with mock.patch.object(host_worker, "time", SimpleNamespace(monotonic=lambda: later)):
            pause_soon(worker)

    monkeypatch.setattr(host_worker.Worker, "pause_soon", pause_by_that_clock)


def test_a_frame_that_drips_ends_with_the_run(unrestricted, monkeypatch):
    waits_never_seem_slow(monkeypatch)
    drip = """
print('deaf')
for byte in wire.encode(('warned', 'x' * 50_000)):
    send_bytes(bytes([byte]))
    time.sleep(0.001)
"""
    outcome = run_out(unrestricted, deaf(drip))
    assert (outcome.error.kind, outcome.stdout) == ("timeout", "deaf\n")
    monkeypatch.undo()
    assert value_of(unrestricted, "1") == 1


@pytest.mark.parametrize("host_code", ["capability", "on_call", "on_output", "close"])
def test_the_server_has_the_deadline_before_any_host_code_runs(host_code, data, monkeypatch):
    waits_never_seem_slow(monkeypatch)
    pauses_seem_far_off(monkeypatch)
    pauses_come_late(monkeypatch)
    deaths, worker = [], None

    def hang(where):
        if where == host_code and worker:
            deaths.append(eventually(lambda: not is_running(worker)))

    @capability
    class Thing:
        def another(self) -> object:
            hang("capability")
            return Thing()

        def close(self) -> None:
            hang("close")

    options = {"capabilities": {"thing": Thing()}, "on_call": lambda _: hang("on_call")}
    session = SandboxRuntime(data, restricted=False, **options).session()
    sources = {"on_output": "print(1)", "close": "send('release', held._number)"}
    for seconds in time_limits():
        worker = None
        worker = session.run(deaf("held = thing.another()\nos.getpid()")).value
        outcome = session.run(
            deaf(sources.get(host_code, "thing.another()") + "\ntime.sleep(99)"),
            seconds=seconds,
            on_output=lambda _: hang("on_output"),
        )
        if deaths:
            break
    assert (outcome.error.kind, deaths[:1]) == ("timeout", [True])
    worker = None
    assert session.run("1").value == 1


def test_a_step_that_the_last_steps_pause_overtakes_is_woken(unrestricted, monkeypatch):
    pauses_seem_far_off(monkeypatch)
    session = unrestricted.session()
    worker = worker_of(session)
    eventually(lambda: state(worker) == "T")
    assert session.run("1").value == 1
    eventually(lambda: state(worker) == "T")


def test_a_finished_step_is_not_killed_at_its_deadline(unrestricted, monkeypatch):
    pauses_seem_far_off(monkeypatch)  # the steps would share one order
    pauses_come_late(monkeypatch)
    session = unrestricted.session()
    for seconds in time_limits(0.05):
        assert session.run("kept = 7").ok
        if session.run("fs.exists('a')", seconds=seconds).ok:
            break
    time.sleep(seconds + 0.65)  # past its grace too
    assert session.run("kept").value == 7


def test_a_flood_of_large_frames_costs_the_host_one_at_a_time(data):
    host = f"""
import sys, tracemalloc
from capsand.runtime import SandboxRuntime
runtime = SandboxRuntime(sys.argv[1], restricted=False)
def peak(message, count):
    source = {deaf("")!r} + f"send({{message}}, times={{count}})"
    tracemalloc.start()
    assert runtime.run(source).ok
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
for message in ["'keeps', [set()] * 10_000", "'keeps', list(range(30_000))"]:
    print(peak(message, 3) < 1.3 * peak(message, 1))
"""
    result = python(host, data)
    assert (result.stdout, result.stderr) == ("True\nTrue\n", "")


def test_a_huge_path_is_not_copied_on_its_way_to_being_refused(runtime):
    def peak(call):
        tracemalloc.start()
        try:
            assert runtime.run(f"text = 'a/' * 500_000 + chr(0x1F600)\n{call}.isErr").value
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak("fs.stat(text)") < 1.3 * peak("fs.openFile('a', text)")


def test_open_handles_bound_the_hosts_descriptors_and_processes(data):
    (data / "long.pdf").write_bytes(build_pdf([text_page(f"Page {n}") for n in range(40)]))
    counts = []

    def count() -> None:
        processes = sum(map(is_running, descendants()))
        counts.append((descriptor_count(), processes))

    limits = Limits(handles=8)
    runtime = SandboxRuntime(data, capabilities={"count": count}, limits=limits)
    source = """
count()
held = [opened.value for opened in (open_one() for _ in range(20)) if opened]
for handle in held:
    use(handle)
count()
len(held)
"""
    pdfs = """
def open_one(): return fs.openPDF("long.pdf")
def use(pdf): [pdf.pagePng(page, 0.1) for page in range(1, 5)]  # a loop, which is read ahead of
"""
    files = """
def open_one(): return fs.openFile("note.txt", "a")
def use(file): file.write(b"x")
"""
    value_of(runtime, "fs.openPDF('long.pdf')\nfs.writeText('note.txt', '')\nNone")
    further = usable_cores() - 1  # workers that read ahead, for all documents together
    for kind in (pdfs, files):
        assert value_of(runtime, kind + source) == 8
        (descriptors, processes), (most_descriptors, most_processes) = counts[-2:]
        assert most_descriptors - descriptors <= 2 * 8 + further + 2
        assert most_processes - processes <= 8 + further + 2
        count()
        assert counts[-1][0] <= descriptors + 2
