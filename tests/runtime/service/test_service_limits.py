"""Each limit's flag, and the server's own life. These start servers of their own."""

import hashlib
import os
import re
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import attrs
import processes
import pytest
from helpers import CAPSAND, PROJECT
from make_report import report
from serving import ENDLESS, UNTIL_GO, answer_to, events_of, serve
from waiting import eventually

from capsand.runtime.service.limits import ServiceLimits, flag_of

MB = 1 << 20
sweep = pytest.mark.sweep


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    flags = """--max-request 0.1 --max-upload 2 --max-disk 3 --max-files 20 --max-runs 4
    --max-queue 2 --max-sessions 3 --max-workspace-sessions 2 --max-program-output 1000
    --timeout 600"""
    with serve(tmp_path_factory.mktemp("small"), *flags.split()) as server:
        yield server


def test_a_large_request_is_refused_before_it_is_sent(small, w):
    unsent = small.begin("POST", f"{w}/runs", content_length=str(MB))
    assert "--max-request" in answer_to(unsent).refusal(413)
    assert "--max-request" in small.ask("POST", f"{w}/mcp", iter([bytes(MB)])).refusal(413)
    assert "--max-upload" in answer_to(small.begin_upload(f"{w}/files/a", 3 * MB)).refusal(413)
    assert "--max-upload" in small.ask("PUT", f"{w}/files/a", iter([bytes(3 * MB)])).refusal(413)
    assert small.files(w) == {}


def test_uploads_and_runs_share_a_workspaces_disk(small, w):
    for _ in range(2):  # a file that is replaced gives its room back
        small.ok("PUT", f"{w}/files/a", bytes(2 * MB))
    assert "--max-disk" in answer_to(small.begin_upload(f"{w}/files/b", 2 * MB)).refusal(413)
    assert "--max-disk" in small.ask("PUT", f"{w}/files/b", iter([bytes(2 * MB)])).refusal(413)
    write = "with open('b', 'wb') as file: file.write(bytes(2 << 20))"
    for fields in ({}, {"atomic": True}, {"session": "s"}):
        assert "--max-disk" in small.run(w, write, **fields)["error"]["message"]
    assert small.run(f"{w}x", write)["ok"]
    assert small.run(w, f"import os\nos.remove('a')\n{write}")["ok"]
    assert small.files(w) == {"b": 2 * MB}
    small.ok("DELETE", w)


def test_uploads_at_once_cannot_pass_the_disks_limit_together(small, w):
    uploads = [small.begin_upload(f"{w}/files/{name}", 2 * MB) for name in "ab"]
    for upload in uploads:
        upload.send(bytes(2 * MB - 1))
    eventually(lambda: f"{w}/files/a 413" in small.log or f"{w}/files/b 413" in small.log)
    for upload in uploads:
        upload.send(b"\0")
    assert sorted(answer_to(upload).status for upload in uploads) == [201, 413]


def test_the_number_of_files_is_limited(small, w):
    failure = small.run(w, "for n in range(30): fs.writeText(str(n), '').unwrap()")["error"]
    assert "--max-files" in failure["message"]
    assert "--max-files" in small.ask("PUT", f"{w}/files/a", b"").refusal(413)
    assert len(small.files(w)) == 20


def test_sessions_are_limited(small, w):
    def step(workspace, session):
        return small.ask("POST", f"{workspace}/runs", {"code": "1", "session": session})

    assert [step(w, session).status for session in "aba"] == [200] * 3
    assert "--max-workspace-sessions" in step(w, "c").refusal(429)
    assert step(f"{w}x", "a").status == 200
    assert "--max-sessions" in step(f"{w}x", "b").refusal(429)
    small.ok("DELETE", w)
    assert step(f"{w}x", "b").status == 200
    small.ok("DELETE", f"{w}x")


def test_a_busy_workspace_fills_its_queue_and_starves_no_other(small, w):
    busy = [small.begin_run(w, UNTIL_GO) for _ in range(5)]
    small.await_metric("queue_length", 2)
    for accept in ("application/json", "text/event-stream"):
        refused = small.ask("POST", f"{w}/runs", {"code": "1"}, accept=accept)
        assert "--max-queue" in refused.refusal(429)
        assert refused.headers["Retry-After"]
    assert small.run(f"{w}x", "1")["ok"]
    assert small.run_code("1")["status"] == "Success"
    small.ok("PUT", f"{w}/files/go", b"")
    assert all(answer_to(run).json["ok"] for run in busy)


def test_a_client_that_goes_away_leaves_the_queue(small, w):
    first = small.begin_run(w, UNTIL_GO, session="s")
    small.await_file(f"{w}/began")
    second = small.begin_run(w, "open('second', 'w').close()", session="s")
    small.await_metric("queue_length", 1)
    second.close()
    small.await_metric("queue_length", 0)
    small.ok("PUT", f"{w}/files/go", b"")
    assert answer_to(first).json["ok"]
    assert "second" not in small.files(w)
    small.ok("DELETE", w)


def test_output_that_is_cut_fails_its_program(small):
    assert small.run_code("print('a' * 999)")["status"] == "Success"
    answer = small.run_code("print('a' * 1000)")
    assert (answer["status"], "--max-program-output" in answer["message"]) == ("Failed", True)


def test_each_limit_has_a_row_in_the_docs():
    rows = re.findall(r"(?m)^\| `(--[a-z-]+)`", (PROJECT / "docs/limits.md").read_text())
    assert rows == [flag_of(name) for name in attrs.fields_dict(ServiceLimits)]


@sweep
def test_a_large_value_is_not_copied_for_its_answer(tmp_path):
    """As JSON it is six times as long."""
    with serve(tmp_path) as server:
        before = processes.megabytes(server.process.pid, "VmHWM")
        assert len(server.run("w", "'\\0' * 30_000_000;")["value"]) == 30_000_000
        assert processes.megabytes(server.process.pid, "VmHWM") - before < 120


@sweep
def test_a_request_cannot_raise_the_time_or_write_when_read_only(tmp_path):
    with serve(tmp_path, "--timeout", 0.2, "--read-only") as server:
        outcome = server.run("w", "while True: pass", seconds=600)
        assert (outcome["error"]["kind"], "--timeout" in outcome["warnings"][0]) == (
            "timeout",
            True,
        )
        assert "--timeout" in server.run_code("while True: pass", run_timeout=600)["message"]
        assert "--read-only" in server.ask("PUT", "w/files/a", b"").refusal(403)
        assert "--read-only" in server.ask("DELETE", "w").refusal(403)


@sweep
def test_what_is_idle_or_stalled_is_closed(tmp_path):
    with serve(tmp_path, "--idle-seconds", 0.3, "--stall-seconds", 1) as server:
        server.run("w", "kept = 1", session="s")
        server.await_metric("sessions", 0)
        server.await_metric("workspaces", 0)
        after = server.run("w", "kept", session="s")
        assert (after["ok"], after["state_lost"]) == (False, True)
        assert "--stall-seconds" in answer_to(server.begin_upload("w/files/a", 9)).refusal(408)
        unread = server.begin_run("w", "'a' * 30_000_000;")
        server.await_metric("running", 1)
        server.await_metric("running", 0)
        unread.close()


@sweep
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_files_and_tokens_outlast_a_restart_and_a_session_is_told(tmp_path, how):
    with serve(tmp_path) as server:
        token = server.token_for("w")
        server.run("w", "kept = 1\nfs.writeText('a', 'b')", session="s")
        upload = server.begin_upload("w/files/a", 9 * MB, bytes(8 * MB))
        if how == signal.SIGTERM:
            upload.close()
        server.stop(how)
        upload.close()
    with serve(tmp_path) as server:
        holder = server.holding(token)
        told = holder.run("w", "open('a').read()", session="s")
        assert (told["value"], told["state_lost"]) == ("b", True)
        assert "restarted" in told["warnings"][0]
        assert not any(holder.run("w", "1", session=name)["state_lost"] for name in ("s", "new"))
        assert os.listdir(tmp_path / "w") == ["a"]
    with serve(tmp_path, token="another") as server:
        assert server.holding(token).ask("GET", "w/files").refusal(401)


def is_refusing(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


@sweep
@pytest.mark.parametrize("group", [False, True], ids=["the server", "its process group"])
def test_sigterm_lets_runs_finish(tmp_path, group):
    from mcp_client import over_http

    with (
        serve(tmp_path, launcher=["setsid"]) as server,
        over_http(f"{server.url}/v1/workspaces/m/mcp", server.token) as tools,
    ):
        tools.tools()
        run, call = server.begin_run("w", UNTIL_GO), tools.start("run_task", code=UNTIL_GO)
        for workspace in "wm":
            server.await_file(f"{workspace}/began")
        (os.killpg if group else os.kill)(server.process.pid, signal.SIGTERM)
        eventually(lambda: is_refusing(server.port))
        for workspace in "wm":
            (tmp_path / workspace / "go").touch()
        assert answer_to(run).json["ok"]
        assert not call.result(60).is_error
        assert server.process.wait(60) == 0


@sweep
def test_sigterm_waits_no_longer_than_its_bound(tmp_path):
    with serve(tmp_path, "--shutdown-seconds", 1, "--timeout", 600) as server:
        run, step = server.begin_run("a", ENDLESS), server.begin_run("b", ENDLESS, session="s")
        stream = server.begin("POST", "c/runs", {"code": ENDLESS}, accept="text/event-stream")
        upload = server.begin_upload("a/files/half", 9, b"half")
        for workspace in "abc":
            server.await_file(f"{workspace}/began")
        family = processes.descendants(server.process.pid)
        assert server.stop() == 0
        for connection in (run, step, upload):
            assert "--shutdown-seconds" in answer_to(connection).refusal(503)
        assert [name for name, _ in events_of(stream)] == ["error"]
        processes.wait_until_gone(*family)


@sweep
def test_without_a_token_one_is_made_and_kept_out_of_the_log(tmp_path):
    with serve(tmp_path, token=None) as server:
        assert len(server.token) >= 32
        assert server.holding(None).ask("GET", "w/files").refusal(401)
        assert server.files("w") == {}
        server.stop()
        assert "GET" in server.log
        assert server.token not in server.log


@sweep
@pytest.mark.parametrize("flags", ["--max-runs 0", "--max-disk inf", "--port 70000", "--port {}"])
def test_a_wrong_flag_is_named(service, tmp_path, flags):
    command = [CAPSAND, "serve", tmp_path, "--port", "0", *flags.format(service.port).split()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2
    assert flags.split()[0] in result.stderr.splitlines()[-1]


@sweep
def test_under_process_isolation_a_program_keeps_the_policy(tmp_path):
    with serve(tmp_path, "--isolation", "process") as server:
        assert server.run_code("print(input())", stdin="a")["run_result"]["stdout"] == "a\n"
        assert server.run_code("import ctypes")["status"] == "Failed"


@sweep
def test_a_gigabyte_each_way_leaves_memory_flat(tmp_path):
    with serve(tmp_path) as server:
        server.ok("PUT", "w/files/a", bytes(4 * MB))
        before, sent = processes.megabytes(server.process.pid, "VmHWM"), hashlib.sha1()
        upload, began = server.begin_upload("w/files/a", 1024 * MB), time.monotonic()
        for number in range(1024):
            upload.send(piece := b"%8d" % number * (MB // 8))
            sent.update(piece)
        assert answer_to(upload).json["sizeBytes"] == 1024 * MB
        download, between = server.begin("GET", "w/files/a"), time.monotonic()
        assert hashlib.file_digest(download.getresponse(), "sha1").digest() == sent.digest()
        download.close()
        growth = processes.megabytes(server.process.pid, "VmHWM") - before
        print(
            f"Up {between - began:.1f} s, down {time.monotonic() - between:.1f} s, {growth=:.1f} MB"
        )
        assert growth < 32
        server.ok("DELETE", "w")


@sweep
def test_five_thousand_workspaces_fit_in_1024_descriptors(tmp_path):
    def use(number):
        server.ok("PUT", f"w{number}/files/a.pdf", pdf)
        code = "fs.openPDF('a.pdf').unwrap().pageCount + n" if number % 10 == 0 else "4 + n"
        session = "s" if number % 80 == 0 else None  # nearly as many as there may be
        outcome = server.run(f"w{number}", code, inputs={"n": number}, session=session)
        assert outcome["value"] == 4 + number, outcome
        return processes.descriptor_count(server.process.pid)

    limited, pdf = ["sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh"], report()
    with serve(tmp_path, launcher=limited) as server, ThreadPoolExecutor(8) as clients:
        most = max(clients.map(use, range(5000)))
        print(f"{most} descriptors, {processes.megabytes(server.process.pid):.0f} MB")
        assert server.metric("workspaces") <= 128
        assert server.files("w1") == {"a.pdf": len(pdf)}
