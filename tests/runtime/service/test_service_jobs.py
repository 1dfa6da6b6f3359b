"""Background runs, a client's tools and approvals, branches and programs, through a real server."""

import base64
import json
import sys

import attrs
import pytest
from helpers import PROJECT
from make_report import report
from serving import ENDLESS, UNTIL_GO, answer_to, events_of, serve
from waiting import time_limits
from websites import website

from capsand.runtime import Limits

PRICE = {
    "name": "get-price",
    "title": "As MCP has it",
    "description": "In euros.",
    "inputSchema": {
        "type": "object",
        "properties": {"item": {"type": "string"}, "count": {"type": "integer"}},
        "required": ["item"],
    },
}

# Background runs


def test_a_background_run_is_followed_again_from_where_its_client_stopped(service, w):
    run = service.start(w, f"print('a')\n{UNTIL_GO}\nprint('b')\n7;")
    events = service.follow(run)
    name, data, last = next(events)
    assert (name, data) == ("output", {"text": "a\n"})
    events.close()
    assert service.ok("GET", run).json == {"state": "running", "calls": [], "outcome": None}
    service.ok("PUT", f"{w}/files/go", b"")
    printed, (name, outcome, last) = service.follow(run, last_event_id=last)
    assert (printed[:2], name, outcome["value"]) == (("output", {"text": "b\n"}), "outcome", 7)
    assert service.outcome_of(run) == outcome
    assert next(service.follow(run))[1] == {"text": "a\nb\n"}
    assert service.ask("GET", run, accept="text/event-stream", last_event_id=last).status == 204
    for wrong in ("99", "-1", "x"):
        answer = service.ask("GET", run, accept="text/event-stream", last_event_id=wrong)
        assert "Last-Event-ID" in answer.refusal(400)


@pytest.mark.parametrize("session", [None, "s"])
def test_a_run_that_is_stopped_keeps_its_output(service, w, session):
    run = service.start(w, f"print('so far')\n{ENDLESS}", session=session)
    service.await_file(f"{w}/began")
    assert [service.ask("DELETE", run).status for _ in range(2)] == [204, 204]
    outcome = service.ok("GET", run).json["outcome"]
    assert (outcome["error"]["kind"], outcome["stdout"]) == ("interrupted", "so far\n")


def test_a_run_belongs_to_its_workspace_and_ends_with_it(service, w):
    service.outcome_of(ended := service.start(w, "1"))
    going = service.start(w, ENDLESS)
    for method in ("GET", "DELETE"):
        assert service.ask(method, going.replace(w, f"{w}x", 1)).refusal(404)
    service.await_file(f"{w}/began")
    service.ok("DELETE", w)
    assert [service.ask("GET", run).status for run in (ended, going)] == [404, 404]
    assert service.metric("running") == 0


def test_stderr_and_displays_come_as_they_happen(service, w):
    service.ok("PUT", f"{w}/files/a.pdf", report())
    code = f"""import sys
print('oh', file=sys.stderr)
display(1)
stdout.image(fs.openPDF('a.pdf').unwrap().pagePng(1).unwrap())
{UNTIL_GO}
1 / 0"""
    events = events_of(
        service.begin("POST", f"{w}/runs", {"code": code}, accept="text/event-stream")
    )
    early = []
    while len(shown := [data for name, data in early if name == "display"]) < 2:
        early.append(next(events))
    assert "".join(data["text"] for name, data in early if name == "stderr") == "oh\n"
    assert base64.b64decode(shown[1]["image/png"]).startswith(b"\x89PNG")
    service.ok("PUT", f"{w}/files/go", b"")
    *late, (_, outcome) = events
    assert shown == outcome["displays"]
    complaints = [data["text"] for name, data in early + late if name == "stderr"]
    assert "".join(complaints) == outcome["stderr"]


# Tools


def test_calls_overlap_and_each_is_answered_once(service, w):
    code = "import asyncio\nawait asyncio.gather(*[get_price(x, 2) for x in 'abc'])"
    run = service.start(w, code, tools=[PRICE])
    a, b, c = sorted(service.calls_of(run, 3), key=lambda call: call["arguments"]["item"])
    assert a == {"id": a["id"], "name": "get-price", "arguments": {"item": "a", "count": 2}}
    assert service.ok("GET", run).json["state"] == "waiting"
    for wrong in ({}, {"allow": True}, {"value": 1, "error": "both"}, {"error": 1}):
        assert service.answer(run, c, **wrong).refusal(400)
    assert service.answer(run, c, value=None).status == 204
    assert "already" in service.answer(run, c, value=1).refusal(409)
    assert service.answer(run, {"id": 4}, value=1).refusal(404)
    service.answer(run, b, error="Sold out.")
    service.answer(run, a, value={"euros": [1.5]})
    sold_out = {"error": "Sold out.", "code": "tool_error"}
    assert service.outcome_of(run)["value"] == [{"ok": {"euros": [1.5]}}, sold_out, {"ok": None}]
    assert "call" not in [name for name, _, _ in service.follow(run)]


def test_a_stream_names_its_run_and_brings_its_calls(service, w):
    body = {"code": "get_price('a').unwrap() + 1;", "tools": [PRICE]}
    events = events_of(service.begin("POST", f"{w}/runs", body, accept="text/event-stream"))
    (first, started), (second, call) = next(events), next(events)
    assert (first, second) == ("run", "call")
    service.answer(run := f"{w}/runs/{started['id']}", call, value=1)
    assert [outcome["value"] for _, outcome in events] == [2]
    assert service.ask("GET", run).refusal(404)


def test_arguments_are_checked_before_the_client_hears_of_them(service, w):
    outcome = service.outcome_of(service.start(w, "help(get_price)\nget_price(1)", tools=[PRICE]))
    assert "get_price(item: str, count: int | None = None)" in outcome["stdout"]
    assert "'item' must be" in outcome["error"]["message"]


def test_an_answer_that_comes_late_is_refused(service, w):
    for seconds in time_limits(0.3):
        run = service.start(w, "get_price('a')", tools=[PRICE], seconds=seconds)
        assert service.outcome_of(run)["error"]["kind"] == "timeout"
        if (late := service.answer(run, {"id": 1}, value=1)).status != 404:
            break
    assert "no longer" in late.refusal(409)


def test_each_step_of_a_session_has_the_tools_that_it_declares(service, w):
    service.run(w, "def total(item): return get_price(item).unwrap() * 2", session="s")
    for code, name in (("older = get_price\ntotal('a')", "s"), ("older('a').unwrap() * 2", "b")):
        run = service.start(w, code, session=name, tools=[PRICE])
        service.answer(run, *service.calls_of(run), value=21)
        assert service.outcome_of(run)["value"] == 42
        assert "NameError" in service.run(w, "total('a')", session=name)["stderr"]
        assert "closed" in service.run(w, "older('a')", session=name)["stderr"]
        service.ask("POST", f"{w}/sessions/s/fork", {"name": "b"})


def test_runs_with_the_same_tools_each_get_their_own_calls(service, w):
    runs = {item: service.start(w, f"get_price('{item}').unwrap()", tools=[PRICE]) for item in "ab"}
    for item, run in runs.items():
        (call,) = service.calls_of(run)
        assert (call["id"], call["arguments"]) == (1, {"item": item})
    for item, run in runs.items():
        service.answer(run, {"id": 1}, value=item * 2)
    assert [service.outcome_of(run)["value"] for run in runs.values()] == ["aa", "bb"]
    guarded = service.start(w, "get_price('a')", tools=[PRICE], approve=["get-price"])
    assert service.calls_of(guarded)[0]["approval"]
    service.ok("DELETE", guarded)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"tools": [PRICE], "background": False}, "tools or approve"),
        ({"tools": [PRICE, PRICE]}, "same name"),
        ({"tools": [PRICE | {"name": "fs"}]}, "fs"),
        ({"tools": [{"name": "a", "parameters": {}}]}, "inputSchema"),
        ({"tools": [PRICE] * 257}, "256"),
        ({"tools": [PRICE | {"description": "a" * 70_000}]}, "64 KB"),
        ({"tools": [PRICE | {"description": "a" * 60_000}] * 5}, "256 KB"),
        ({"tools": [PRICE], "inputs": {"get_price": 1}}, "inputs"),
        ({"approve": ["writes"]}, "writes"),
        ({"approve": "write"}, "approve"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_tools_and_approvals_are_told_what_is_wrong(service, w, fields, named):
    body = {"code": "1", "background": True} | fields
    assert named in service.ask("POST", f"{w}/runs", body).refusal(400)


def test_the_prompt_has_the_workspaces_grants_and_any_tools(service, w):
    plain = service.ok("GET", f"{w}/describe").json["prompt"]
    assert "fs.readText(" in plain and "get_price" not in plain
    assert "In euros." in service.ok("POST", f"{w}/describe", {"tools": [PRICE]}).json["prompt"]


# Approvals


@pytest.mark.parametrize("session", [None, "s"])
def test_each_write_waits_for_its_verdict(service, w, session):
    service.run(w, "open('old', 'w').close()", session=session)  # nothing was asked of this one
    code = "open('old').read()\nopen('a', 'w').close()\nfs.writeText('b', 'text')"
    run = service.start(w, code, approve=["write"], session=session)
    (call,) = service.calls_of(run)
    assert (call["approval"], call["effect"], call["paths"]) == (True, "write", ["a"])
    assert service.files(w) == {"old": 0}
    assert service.answer(run, call, value=True).refusal(400)
    service.answer(run, call, allow=True)
    (call,) = service.calls_of(run)
    assert (call["name"], "text" in call["arguments"].values()) == ("fs.writeText", True)
    service.answer(run, call, allow=False, error="Not b.")
    assert service.outcome_of(run)["error"]["message"] == "Not b."
    assert service.run(w, "open('c', 'w').close()", session=session)["ok"]
    assert service.files(w) == {"old": 0, "a": 0, "c": 0}


def test_a_call_can_be_named_for_approval(service, w):
    code = "import os\nopen('a', 'w').close()\nprint(get_price('a').code)\nos.remove('a')"
    run = service.start(w, code, tools=[PRICE], approve=["get-price", "fs.remove", "PDF.pageText"])
    for name in ("get_price", "fs.remove"):
        (call,) = service.calls_of(run)
        assert (call["name"], call["approval"]) == (name, True)
        service.answer(run, call, allow=False)
    outcome = service.outcome_of(run)
    assert (outcome["stdout"], service.files(w)) == ("permission_denied\n", {"a": 0})


def test_naming_either_http_call_guards_every_request(tmp_path):
    code = "import urllib.request\nprint(http.get(url).isOk)\nurllib.request.urlopen(url)"
    with website() as site, serve(tmp_path, "--allow-host", site.host) as server:
        for name in ("http.get", "http.request"):
            run = server.start("w", code, approve=[name], inputs={"url": site.url})
            for _ in range(2):
                server.answer(run, *server.calls_of(run), allow=False)
            assert server.outcome_of(run)["stdout"] == "False\n"
        assert site.seen == []
        assert server.run("w", code, inputs={"url": site.url})["ok"]
        assert len(site.seen) == 2


# Branches


def test_a_branch_is_a_copy_that_goes_its_own_way(service, w):
    def fork(source, name):
        return service.ask("POST", f"{w}/sessions/{source}/fork", {"name": name})

    assert fork("s", "b").refusal(404)
    service.run(w, "kept = [1]", session="s")
    assert (fork("s", "b").status, service.sessions(w)) == (201, {"b": "idle", "s": "idle"})
    assert service.run(w, "kept.append(2)\nkept", session="b")["value"] == [1, 2]
    assert service.run(w, "kept", session="s")["value"] == [1]
    assert [fork("s", name).status for name in ("b", "s", "")] == [409, 409, 400]
    assert fork("unknown", "c").refusal(404)
    service.ok("DELETE", f"{w}/sessions/s")
    code = "import threading, time\nthreading.Thread(target=time.sleep, args=[99]).start()\nkept"
    assert service.run(w, code, session="b")["value"] == [1, 2]
    assert "thread" in fork("b", "c").refusal(409)
    running = service.begin_run(w, UNTIL_GO, session="b")
    service.await_file(f"{w}/began")
    assert service.sessions(w) == {"b": "running"}
    service.ok("DELETE", w)
    answer_to(running)


# The runtime's flags


def test_exec_needs_programs(service, w):
    assert "--programs" in service.ask("POST", f"{w}/exec", {"command": "true"}).refusal(403)


@pytest.fixture(scope="module")
def equipped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("equipped")
    entry = {"command": sys.executable, "args": [str(PROJECT / "examples/servers/warehouse.py")]}
    (folder / "servers.json").write_text(json.dumps({"mcpServers": {"warehouse": entry}}))
    flags = f"""--programs --env PORT=Oslo --mount /examples={PROJECT}/examples/data
    --connect {folder}/servers.json --allow-origin https://app.example --waiting-seconds 600
    --write-mb 901 --files 902 --calls 903 --handles 94 --threads 95 --processes 96"""
    with serve(folder / "workspaces", *flags.split()) as server:
        yield server


def test_exec_runs_a_program_alone_or_in_a_session(equipped, w):
    def execute(command, **fields):
        return equipped.ask("POST", f"{w}/exec", {"command": command, **fields})

    fields = {"stdin": "in ", "cwd": "/examples", "env": {"A": "a"}}
    outcome = execute("cat; echo $A $PORT *.csv; exit 3", **fields).json
    assert (outcome["stdout"], outcome["exit_code"]) == ("in a Oslo cargo.csv\n", 3)
    equipped.run(w, "open('/tmp/t', 'w').write('kept')", session="s")
    assert execute(["cat", "/tmp/t"], session="s").json["stdout"] == "kept"
    assert "empty" in execute([]).refusal(400)
    assert "null byte" in execute("a\0").refusal(400)
    run = f"{w}/runs/{execute('touch a', background=True, approve=['write']).json['id']}"
    assert equipped.calls_of(run)[0]["paths"] == ["a"]
    equipped.ok("DELETE", run)
    assert equipped.files(w) == {}


def test_scripts_get_the_connected_servers_and_every_limit(equipped, w):
    assert equipped.run(w, "warehouse.stock_level('grain')")["value"] == 81
    prompt = equipped.ok("GET", f"{w}/describe").json["prompt"]
    assert "903 calls, 901 MB written, 902 new files, 95 threads, 96 processes, 94 open" in prompt
    assert len(attrs.fields(Limits)) == 10, "give the new field a flag"


def test_waiting_for_the_client_counts_against_waiting_seconds(equipped, w):
    for seconds in time_limits(0.3):
        run = equipped.start(w, "get_price('a')", tools=[PRICE], seconds=seconds)
        status = equipped.status_once(run, lambda status: status["state"] != "running")
        if status["calls"]:
            break
    equipped.run(w, f"import time\ntime.sleep({seconds + 0.2})")
    assert equipped.answer(run, *status["calls"], value=1).status == 204


@pytest.mark.parametrize(
    ("origin", "status"),
    [
        (None, 200),
        ("https://app.example", 200),
        ("http://localhost:6274", 200),
        ("http://app.example", 403),
        ("http://localhost.example", 403),
        ("null", 403),
    ],
)
def test_mcp_checks_the_origin(equipped, origin, status):
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    accept = "application/json, text/event-stream"
    assert equipped.ask("POST", "w/mcp", ping, accept=accept, origin=origin).status == status
