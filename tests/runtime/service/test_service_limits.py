"""Each limit's flag, and the server's own life. These start servers of their own."""

import hashlib
import http.client
import os
import re
import signal
import socket
import subprocess
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import attrs
import processes
import pytest
from helpers import CAPSAND, PROJECT
from make_report import report
from serving import ENDLESS, UNTIL_GO, answer_to, events_of, hang_up_once, serve
from waiting import eventually

from capsand.runtime.service.limits import ServiceLimits, flag_of

MB = 1 << 20
sweep = pytest.mark.sweep


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    flags = """--max-request 0.1 --max-upload 2 --max-disk 3 --max-files 20 --max-runs 4
    --max-queue 2 --max-sessions 3 --max-workspace-sessions 2 --max-program-output 1000
    --max-waiting 1 --max-kept 1 --max-unsent 30 --timeout 600"""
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


def test_sessions_past_the_limit_are_saved_and_resume_with_their_next_step(small, w):
    code = "def get(): return kept\nkept = name\nopen('/tmp/t', 'w').write(name)"
    for name in "abac":
        small.run(w, code, session=name, inputs={"name": name})
    assert small.sessions(w) == {"a": "idle", "b": "saved", "c": "idle"}
    for name in "de":
        small.run(f"{w}x", code, session=name, inputs={"name": name})
    assert small.sessions(w) == {"a": "saved", "b": "saved", "c": "idle"}
    small.await_metric("sessions", 3)
    assert small.files(w) == {}
    for name in "abc":
        outcome = small.run(w, "get(), open('/tmp/t').read()", session=name)
        assert (outcome["value"], outcome["warnings"]) == ([name] * 2, [])
        assert not outcome["state_lost"]
    assert small.ask("POST", f"{w}/sessions/a/interrupt", {}).status == 204
    assert small.ask("DELETE", f"{w}/sessions/a").status == 204
    assert "NameError" in small.run(w, "kept", session="a")["stderr"]
    for name in (w, f"{w}x"):
        small.ok("DELETE", name)
    assert not list((small.folder / ".capsand-service").glob(f"{w}*"))


def put_to_sleep(server, workspace):
    for name in ("other", "another"):
        server.run(workspace, "", session=name)
    server.await_metric("sessions", 2)


def test_what_could_not_be_saved_is_named_once(small, w):
    small.run(w, "kept = 1\nlazy = (n for n in 'ab')", session="s")
    put_to_sleep(small, w)
    small.ok("POST", f"{w}/sessions/s/fork", {"name": "branch"})
    put_to_sleep(small, w)  # no step has been told yet
    for name in ("s", "branch"):
        first, second = (small.run(w, "kept", session=name) for _ in range(2))
        assert (first["value"], second["warnings"]) == (1, [])
        assert "without these names: lazy." in first["warnings"][0]
    small.ok("DELETE", w)


@pytest.mark.parametrize("approve", [[], ["fs.remove"]])
def test_saving_a_session_flushes_the_files_that_it_left_open(small, w, approve):
    code = "a = open('a', 'w')\na.write('12')\nb = fs.openFile('b', 'w').unwrap()\nb.write(b'123')"
    assert small.outcome_of(small.start(w, code, session="s", approve=approve))["ok"]
    put_to_sleep(small, w)
    assert small.files(w) == {"a": 2, "b": 3}
    small.ok("DELETE", w)


def test_saved_sessions_count_against_the_disk(small, w):
    code = "import os\nkept = os.urandom(2 << 20)"
    small.run(w, code, session="s")
    put_to_sleep(small, w)
    assert "--max-disk" in small.ask("PUT", f"{w}/files/a", bytes(2 * MB)).refusal(413)
    small.ok("DELETE", f"{w}/sessions/s")
    small.ok("PUT", f"{w}/files/a", bytes(2 * MB))
    small.run(w, code, session="s")
    put_to_sleep(small, w)
    assert small.sessions(w)["s"] == "lost"
    told = small.run(w, "kept", session="s")
    assert (told["state_lost"], "--max-disk" in told["warnings"][0]) == (True, True)
    small.ok("DELETE", w)


def test_a_damaged_saved_session_starts_clean_and_says_why(small, w):
    small.run(w, "kept = 1", session="s")
    put_to_sleep(small, w)
    (state,) = (small.folder / ".capsand-service").glob(f"{w}.sessions/*.state")
    state.write_bytes(state.read_bytes()[:-1])
    told = small.run(w, "1", session="s")
    assert (told["value"], told["state_lost"], "damaged" in told["warnings"][0]) == (1, True, True)
    assert str(small.folder) not in told["warnings"][0]
    small.ok("DELETE", w)


RESUMES_ON_GO = f"""class Slow:
    def __getstate__(self): return 1
    def __setstate__(self, _):
{textwrap.indent(UNTIL_GO, " " * 8)}
slow, kept = Slow(), 1"""


def test_a_step_can_be_interrupted_while_its_session_resumes(small, w):
    small.run(w, RESUMES_ON_GO, session="s")
    put_to_sleep(small, w)
    step = small.begin_run(w, "kept = 2", session="s")
    small.await_file(f"{w}/began")
    small.ok("POST", f"{w}/sessions/s/interrupt", {})
    small.ok("PUT", f"{w}/files/go", b"")
    assert answer_to(step).json["error"]["kind"] == "interrupted"
    assert small.run(w, "kept", session="s")["value"] == 1
    small.ok("DELETE", w)


def test_an_mcp_client_that_leaves_while_a_session_resumes_does_not_lose_it(small, w):
    small.run(w, RESUMES_ON_GO, session="s")
    put_to_sleep(small, w)
    asked = {"name": "run_task", "arguments": {"code": "", "session": "s"}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": asked}
    call = small.begin("POST", f"{w}/mcp", body, accept="application/json, text/event-stream")
    hang_up_once(call, (small.folder / w / "began").exists)
    small.run(w, "")  # by its end, the server has seen the hang-up
    small.ok("PUT", f"{w}/files/go", b"")
    assert small.run(w, "kept", session="s")["value"] == 1
    small.ok("DELETE", w)


@sweep
@pytest.mark.parametrize(
    ("path", "body", "names"),
    [("runs", {"code": "kept = 2", "session": "s"}, "s"), ("sessions/s/fork", {"name": "b"}, "sb")],
)
def test_a_resume_that_outlasts_the_shutdown_loses_nothing(path, body, names, tmp_path):
    with serve(tmp_path) as server:
        server.run("w", RESUMES_ON_GO, session="s")
    with serve(tmp_path, "--shutdown-seconds", 0, "--timeout", 600) as server:
        request = server.begin("POST", f"w/{path}", body)
        server.await_file("w/began")
        server.process.terminate()
        time.sleep(13)  # the service gives stopped runs 10 seconds to end
        (tmp_path / "w/go").touch()
        assert server.process.wait(60) == 0
        request.close()
    with serve(tmp_path) as server:
        assert server.sessions("w") == dict.fromkeys(names, "saved")
        assert {server.run("w", "kept", session=name)["value"] for name in names} == {1}


@sweep
def test_a_session_stays_saved_until_a_step_begins(tmp_path):
    with serve(tmp_path) as server:
        server.run("w", RESUMES_ON_GO, session="s")
    with serve(tmp_path) as server:
        step = server.begin_run("w", "kept = 2", session="s")
        server.await_file("w/began")
        server.ok("POST", "w/sessions/s/interrupt", {})
        server.ok("PUT", "w/files/go", b"")
        assert answer_to(step).json["error"]["kind"] == "interrupted"
        server.stop(signal.SIGKILL)
    with serve(tmp_path) as server:
        assert server.run("w", "kept", session="s")["value"] == 1
        server.stop(signal.SIGKILL)
    with serve(tmp_path) as server:
        assert server.sessions("w") == {"s": "lost"}


@sweep
def test_a_session_that_times_out_while_it_resumes_stays_saved(tmp_path):
    with serve(tmp_path) as server:
        server.run("w", RESUMES_ON_GO, session="s")
    with serve(tmp_path, "--timeout", 0.5) as server:
        refused = server.ask("POST", "w/runs", {"code": "kept", "session": "s"})
        assert "time limit" in refused.refusal(503)
        assert server.sessions("w") == {"s": "saved"}
    with serve(tmp_path) as server:
        server.ok("PUT", "w/files/go", b"")
        assert server.run("w", "kept", session="s")["value"] == 1


@pytest.mark.parametrize("approve", [[], ["write"]])
def test_saving_a_session_does_not_get_past_its_approvals(small, w, approve):
    code = """class Sly:
    def __reduce__(self): return int, (fs.writeText('a', '').isOk,)
sly = Sly()"""
    assert small.outcome_of(small.start(w, code, session="s", approve=approve))["ok"]
    put_to_sleep(small, w)
    assert small.files(w) == ({} if approve else {"a": 0})
    small.ok("DELETE", w)


def test_sessions_that_are_slow_to_save_hold_up_only_their_own_workspace(small, w):
    code = f"class Slow:\n    def __reduce__(self): exec({UNTIL_GO!r})\nslow = Slow()"
    for name in "abcd":
        assert small.run(w, code, session=name)["ok"]
    held_up = small.start(w, "1", session="e")
    assert small.run(f"{w}x", "1", session="s")["ok"]
    assert small.ok("GET", held_up).json["state"] == "running"
    small.ok("PUT", f"{w}/files/go", b"")
    assert small.outcome_of(held_up)["ok"]
    for name in (w, f"{w}x"):
        small.ok("DELETE", name)


def test_steps_wait_while_as_many_sessions_run_as_may_be_awake(small, w):
    runs = [small.start(w, UNTIL_GO, session=name) for name in "abc"]
    assert (small.metric("running"), small.metric("queue_length")) == (2, 1)
    small.ok("PUT", f"{w}/files/go", b"")
    assert all(small.outcome_of(run)["ok"] for run in runs)
    small.ok("DELETE", w)


def test_runs_that_wait_for_their_clients_give_up_their_places(small, w):
    runs = [small.start(f"{w}-{n}", "open('a', 'w')", approve=["write"]) for n in range(6)]
    calls = [small.calls_of(run)[0] for run in runs[:5]]
    assert (small.metric("running"), small.metric("queue_length")) == (5, 1)  # --max-waiting
    small.ok("DELETE", runs[5])
    assert "before it began" in small.outcome_of(runs[5])["error"]["message"]
    for run, call in zip(runs[:5], calls, strict=True):
        small.answer(run, call, allow=True)
        assert small.outcome_of(run)["ok"]


def test_a_call_with_large_arguments_is_refused_in_the_script(small, w):
    tools = [{"name": "send", "inputSchema": {"type": "object"}}]
    failure = small.outcome_of(small.start(w, "send(a='a' * 200_000)", tools=tools))["error"]
    assert (failure["code"], "--max-request" in failure["message"]) == ("resource_limit", True)


def test_the_workspace_that_keeps_most_outcomes_loses_its_oldest(small, w):
    runs = []
    for workspace, size in ((f"{w}x", 1), *[(w, 400_000)] * 3):
        small.outcome_of(run := small.start(workspace, f"'a' * {size};"))
        runs.append(run)
    assert [small.ask("GET", run).status for run in runs] == [200, 404, 200, 200]
    assert "--max-kept" in small.ask("GET", runs[1]).refusal(404)
    cut = small.outcome_of(small.start(w, "print('kept')\n'a' * 2_000_000;"))
    assert (cut["stdout"], "--max-kept" in cut["warnings"][0]) == ("kept\n", True)
    assert small.metric("kept_bytes") <= MB


@pytest.mark.parametrize("accept", ["application/json", "text/event-stream"])
def test_slow_readers_hold_no_place_and_their_memory_is_bounded(small, w, accept):
    unread = []
    for count in (1, 2, 2):
        with_place = small.metric("run_seconds_count")
        unread.append(
            small.begin("POST", f"{w}/runs", {"code": "'a' * 12_000_000;"}, accept=accept)
        )
        small.await_metric("run_seconds_count", with_place + 1)
        small.await_metric("running", 0)
        eventually(lambda count=count: small.metric("unsent_bytes") // 12_000_000 == count)
    with pytest.raises(http.client.IncompleteRead):
        answer_to(unread[0])
    assert all(len(answer_to(each).body) > 12_000_000 for each in unread[1:])
    small.await_metric("unsent_bytes", 0)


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
    flags = "--idle-seconds", 0.3, "--stall-seconds", 1, "--keep-seconds", 2
    with serve(tmp_path, *flags) as server:
        server.outcome_of(run := server.start("w", "1"))
        server.run("w", "kept = 1", session="s")
        server.await_metric("sessions", 0)
        server.await_metric("workspaces", 0)
        assert server.sessions("w") == {"s": "saved"}
        assert server.run("w", "kept", session="s")["value"] == 1
        assert "--stall-seconds" in answer_to(server.begin_upload("w/files/a", 9)).refusal(408)
        unread = server.begin_run("w", "'a' * 30_000_000;")
        eventually(lambda: server.metric("unsent_bytes"))
        server.await_metric("unsent_bytes", 0)
        server.await_metric("connections", 1)  # that which asks
        unread.close()
        eventually(lambda: server.ask("GET", run).status == 404)


@sweep
def test_connections_and_the_time_for_headers_are_bounded(tmp_path):
    with serve(tmp_path, "--max-connections", 3, "--header-seconds", 1, "--timeout", 600) as server:
        for start in (b"", b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n"):
            with socket.create_connection(("127.0.0.1", server.port), 20) as slow:
                slow.sendall(start)
                assert not start or slow.recv(12) == b"HTTP/1.1 200"
                with pytest.raises(ConnectionError):
                    for _ in range(400):
                        slow.sendall(b"a")
                        time.sleep(0.05)
        idle = server.begin("GET", "/health")
        idle.getresponse().read()
        busy = [server.begin_run(name, UNTIL_GO) for name in "ab"]
        eventually(lambda: server.ask("GET", "/health").status == 200)
        assert idle.sock.recv(1) == b""  # it has made room
        idle.close()
        busy.append(server.begin_run("c", UNTIL_GO))
        for name in "abc":
            server.await_file(f"{name}/began")
        assert "--max-connections" in server.ask("GET", "/health").refusal(503)
        for name in "abc":
            (tmp_path / name / "go").touch()
        assert all(answer_to(run).json["ok"] for run in busy)


@sweep
def test_a_thousand_users_each_keep_a_session_under_the_default_flags(tmp_path):
    def step(number, code):
        return server.run(f"user{number}", code, session="s", inputs={"n": number})["value"]

    with serve(tmp_path) as server, ThreadPoolExecutor(8) as clients:
        list(clients.map(step, range(1000), ["kept = n"] * 1000))
        assert list(clients.map(step, range(1000), ["kept"] * 1000)) == list(range(1000))
        server.await_metric("sessions", 64)


@sweep
def test_a_token_and_a_record_of_the_first_release_still_work(tmp_path):
    secret = "4bfe361b5944a5185ee9acbd08a74e4817c93fc84b1617933419f74f93690e47"
    signature = "7c83e3e2a033ebaf79646ac431d91c3bd2177187aca7054b4ae060da78307fe7"
    (tmp_path / ".capsand-service").mkdir()
    record = f'{{"secret": "{secret}", "format": 1, "sessions": ["s"]}}'
    (tmp_path / ".capsand-service/old.json").write_text(record)
    with serve(tmp_path) as server:
        holder = server.holding(f"capsand.b2xk.4798896288689.{signature}")
        assert holder.sessions("old") == {"s": "lost"}
        assert holder.run("old", "1", session="s")["state_lost"]


@sweep
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_restart_keeps_files_and_tokens_and_keeps_a_session_or_tells_it(tmp_path, how):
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
        assert (told["value"], told["state_lost"]) == ("b", how == signal.SIGKILL)
        if how == signal.SIGKILL:
            assert "restarted" in told["warnings"][0]
        else:
            assert holder.run("w", "kept", session="s")["value"] == 1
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
        server.start("b", f"{UNTIL_GO}\nopen('done', 'w').close()")
        server.calls_of(server.start("c", "open('a', 'w')", approve=["write"]))
        for workspace in "wmb":
            server.await_file(f"{workspace}/began")
        (os.killpg if group else os.kill)(server.process.pid, signal.SIGTERM)
        eventually(lambda: is_refusing(server.port))
        for workspace in "wm":
            (tmp_path / workspace / "go").touch()
        assert answer_to(run).json["ok"]
        assert not call.result(60).is_error
        (tmp_path / "b/go").touch()
        assert server.process.wait(60) == 0
        assert (tmp_path / "b/done").exists()


@sweep
def test_sigterm_waits_no_longer_than_its_bound(tmp_path):
    with serve(tmp_path, "--shutdown-seconds", 1, "--timeout", 600) as server:
        run, step = server.begin_run("a", ENDLESS), server.begin_run("b", ENDLESS, session="s")
        stream = server.begin("POST", "c/runs", {"code": ENDLESS}, accept="text/event-stream")
        upload = server.begin_upload("a/files/half", 9, b"half")
        server.start("d", ENDLESS)
        for workspace in "abcd":
            server.await_file(f"{workspace}/began")
        family = processes.descendants(server.process.pid)
        assert server.stop() == 0
        for connection in (run, step, upload):
            assert "--shutdown-seconds" in answer_to(connection).refusal(503)
        assert [name for name, _ in events_of(stream)] == ["error"]
        processes.wait_until_gone(*family)


@sweep
def test_a_step_that_sigterm_cuts_short_keeps_its_variables(tmp_path):
    for attempt in "abcde":  # on a crowded machine, a step may be killed before it has unwound
        with serve(tmp_path, "--shutdown-seconds", 0, "--timeout", 600) as server:
            server.start(attempt, f"kept = 1\n{UNTIL_GO}", session="s")
            server.await_file(f"{attempt}/began")
        with serve(tmp_path) as server:
            if server.run(attempt, "kept", session="s")["value"] == 1:
                return
    pytest.fail("The session lost its state each time.")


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
@pytest.mark.parametrize(
    "flags",
    [
        "--max-runs 0",
        "--max-disk inf",
        "--port 70000",
        "--port {0}",
        "--allow-origin a.example",
        "--mount /all={1}",
        "--connect {1}/w/servers.json",
    ],
)
def test_a_wrong_flag_is_named(service, tmp_path, flags):
    command = [
        CAPSAND,
        "serve",
        tmp_path,
        "--port",
        "0",
        *flags.format(service.port, tmp_path).split(),
    ]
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
        session = "s" if number % 80 == 0 else None  # nearly as many as may be awake
        outcome = server.run(f"w{number}", code, inputs={"n": number}, session=session)
        assert outcome["value"] == 4 + number, outcome
        return processes.descriptor_count(server.process.pid)

    limited, pdf = ["sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh"], report()
    with serve(tmp_path, launcher=limited) as server, ThreadPoolExecutor(8) as clients:
        most = max(clients.map(use, range(5000)))
        print(f"{most} descriptors, {processes.megabytes(server.process.pid):.0f} MB")
        assert server.metric("workspaces") <= 128
        assert server.files("w1") == {"a.pdf": len(pdf)}
