"""What runs may cost the application, and what is left of a runtime that is closed."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from unittest import mock

import pytest
from forging import forging
from helpers import failure_of, python, value_of
from hypothesis import example, given, settings
from hypothesis import strategies as st
from processes import is_running, script_server, waiting_runs
from waiting import eventually

from capsand.capabilities import Err, Ok
from capsand.runtime import Limits, Outcome, SandboxRuntime, sandbox_runtime
from capsand.runtime.broker import large_frames
from capsand.runtime.runs import runner, script_pool
from capsand.runtime.runs.admission import Ticket
from capsand.sandbox.protocol import wire

PEAK = """
import json, sys
from capsand.runtime import Limits, SandboxRuntime

def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10

runtime = SandboxRuntime(sys.argv[1], limits=Limits(memory_mb=64, seconds=100))
(run_task,) = runtime.tools("task")
run_task("'é' * 3_000_000")
before = peak()
outcome = runtime.run(sys.argv[2])
seen = [outcome.error and outcome.error.kind, len(outcome.text()), outcome.to_dict()["warnings"]]
del outcome
run_task(sys.argv[2])
print(json.dumps([peak() - before, *seen]))
"""


@pytest.mark.parametrize(
    ("source", "kind", "is_cut"),
    [
        (r"'\0' * 6_000_000 + '\U0001F600'", None, False),
        ("bytes(12_000_000)", None, False),
        ("1 << 80_000_000", None, False),
        (r"'\ud800' * 3_000_000 + '\U0001F600'", None, True),
        (r"{('\0' * 12_000_000,): 1}", None, True),
        ("[set()] * 150_000", None, True),
        (r"['\0' * 1_000_000 + '\U0001F600'] * 20", "limit", False),
    ],
)
@pytest.mark.sweep
def test_a_value_costs_the_host_no_more_than_the_memory_limit(source, kind, is_cut, data):
    result = python(PEAK, data, source)
    megabytes, failure, shown, warnings = json.loads(result.stdout or result.stderr)
    assert (failure, any("is cut" in warning for warning in warnings)) == (kind, is_cut)
    assert megabytes <= 64
    assert shown < 5000


def test_a_value_that_would_outgrow_the_limit_in_the_host_is_refused(data):
    runtime = SandboxRuntime(data, limits=Limits(memory_mb=16))
    source = "['a' * 50_000 + '\U0001f600'] * n"  # four times as large decoded as on the wire
    assert len(value_of(runtime, source, n=40)) == 40
    assert "16 MB in the application" in failure_of(runtime, source, n=110).message


@pytest.mark.parametrize(
    "value",
    [
        "a" * 200_000 + "z",
        b"a" * 200_000 + b"z",
        list(range(100_000)),
        {n: (str(n), [n / 2]) for n in range(20_000)},
        Ok([Err("a" * 200_000, "code"), Decimal("1.5")]),
        {("a" * 200_000, 1): None},
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_huge_value_is_shown_by_the_ends_of_its_repr(value):
    head, notice, tail = Outcome(value=value).text().removeprefix("Value:\n").split("\n")
    assert (head, tail) == (repr(value)[:1950], repr(value)[-1950:])
    assert notice == "[... over 96000 characters truncated ...]"


def test_a_script_s_table_is_never_unpacked_in_one_go(unrestricted):
    assert value_of(unrestricted, "[[None]] * 50") == [[None]] * 50
    frame = "wire.encode(('finished', [[None]] * 50), packs_tables={})"
    source = forging(f"send_bytes({frame})\ntime.sleep(60)")
    assert unrestricted.run(source.replace("={}", "=False")).value == [[None]] * 50
    assert "broke the protocol" in failure_of(unrestricted, source.replace("={}", "=True")).message


def test_a_huge_int_is_shown_by_its_hex_digits():
    text = Outcome(value=(0xABC << 4_000_000) + 0xDEF).text()
    assert text.startswith("Value:\n'0xabc000") and text.endswith("000def'")


@settings(deadline=None)
@given(st.binary(max_size=12) | st.text(st.characters(), max_size=12))
@example("a\ud800é")
@example("abc\U0001f600")
@example(b"ab\xf0\x9f\x98")
@example(b"ab\xc3")
@example(b"ab\x80")
def test_a_text_decoded_in_steps_is_the_same_text(data):
    data = data.encode(errors="surrogatepass") if isinstance(data, str) else data

    def outcome_of(decode, *arguments):
        try:
            return (text := decode(*arguments)), text.isascii(), text.__sizeof__()
        except UnicodeDecodeError:
            return None

    for in_the_earlier_step in range(5):
        whole = b"a" * (wire.LONG_TEXT_BYTES - in_the_earlier_step) + data
        in_steps = outcome_of(large_frames.long_text, memoryview(whole), int)
        is_same = in_steps == outcome_of(whole.decode, "utf-8", "surrogatepass")
        assert is_same, in_the_earlier_step  # pytest would take minutes to show the difference


def test_a_step_of_decoding_ends_where_the_test_above_cuts_its_texts():
    def checkpoints(size):
        large_frames.long_text(memoryview(bytes(size)), checkpoint := mock.Mock())
        return checkpoint.call_count

    assert checkpoints(wire.LONG_TEXT_BYTES) < checkpoints(wire.LONG_TEXT_BYTES + 1)


def test_a_long_text_comes_whole(runtime):
    text = "é€" * (wire.LONG_TEXT_BYTES // 4) + "\U0001f600"
    assert value_of(runtime, "text", text=text) == text


@pytest.mark.parametrize("way", ["run", "atomic", "arun", "map", "step", "tool"])
def test_a_run_that_waits_never_starts_once_the_runtime_is_closed(way, data):
    began, may_end = threading.Event(), threading.Event()

    def hold():
        began.set()
        may_end.wait(60)

    runtime = SandboxRuntime(data, max_concurrent=1, capabilities={"hold": hold})
    source = "fs.writeText('late.txt', '')"
    queue = {
        "run": lambda: runtime.run(source),
        "atomic": lambda: runtime.run(source, atomic=True),
        "arun": lambda: asyncio.run(runtime.arun(source)),
        "map": lambda: list(runtime.map(source, [{}] * 3)),
        "step": lambda: runtime.session().run(source),
        "tool": lambda: runtime.tools("text")[-1]("report.pdf", 1),
    }[way]
    with ThreadPoolExecutor(2) as threads:
        try:
            first = threads.submit(runtime.run, "hold()")
            assert began.wait(60)
            queued = threads.submit(queue)
            eventually(lambda: waiting_runs(runtime))
            runtime.close()
            assert "is closed" in str(queued.exception(20) or queued.result())
        finally:
            may_end.set()
        assert first.result().ok
    assert not (data / "late.txt").exists()
    assert not (data / "pdf-renders").exists()


def test_a_commit_that_waits_does_not_report_what_closing_discarded_as_landed(data, monkeypatch):
    began, may_end, is_waiting = threading.Event(), threading.Event(), threading.Event()
    enter = Ticket.enter

    def note_the_wait(ticket, admit):
        enter(ticket, admit)
        is_waiting.set()

    def hold():
        began.set()
        may_end.wait(60)

    runtime = SandboxRuntime(data, capabilities={"hold": hold})
    session = runtime.session(staged=True)
    with ThreadPoolExecutor(2) as threads:
        try:
            threads.submit(session.run, "fs.writeText('staged.txt', ''); hold()")
            assert began.wait(60)
            monkeypatch.setattr(Ticket, "enter", note_the_wait)
            commit = threads.submit(session.commit)
            assert is_waiting.wait(60)
            runtime.close()
        finally:
            may_end.set()
        assert "is closed" in str(commit.exception(20))
    assert not (data / "staged.txt").exists()


def test_only_the_last_four_unused_fork_servers_are_kept(data):
    in_use = SandboxRuntime(data, modules=["colorsys"])
    session = in_use.session()
    session.run("x = 1")
    servers = []
    for name in ("bisect", "heapq", "keyword", "numbers", "token"):
        with SandboxRuntime(data, modules=[name]) as runtime:
            servers.append(script_server(runtime))
    assert [is_running(server) for server in servers] == [False, True, True, True, True]
    assert session.run("x").value == 1
    assert SandboxRuntime(data, modules=["bisect"]).run("2").value == 2
    in_use.close()


def test_a_runtime_closes_though_another_thread_has_just_let_its_server_go(data, monkeypatch):
    pools = script_pool.ScriptPools(unused_kept=1)
    monkeypatch.setattr(sandbox_runtime, "script_pools", pools)
    monkeypatch.setattr(runner, "script_pools", pools)
    first, second = SandboxRuntime(data, modules=["colorsys"]), SandboxRuntime(data)
    server, release = script_server(first), pools.release
    kept_pool = sandbox_runtime.runner_of(second).terms.pool

    def release_after_the_second(pool):
        pools.release = release
        second.close()
        release(pool)

    pools.release = release_after_the_second
    try:
        first.close()
        assert not is_running(server)
    finally:
        kept_pool.close()
