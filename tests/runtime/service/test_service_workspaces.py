"""Files, runs, sessions and tokens, through a real server."""

import base64
import os
import re
from urllib.parse import quote

import pytest
from make_report import build_pdf, text_page
from serving import ENDLESS, TOKEN, UNTIL_GO, answer_to, events_of, hang_up_once
from waiting import eventually

from capsand.runtime import Outcome

# Files


@pytest.mark.parametrize("path", ["a.csv", "in/deep/a b.csv", "né 😀+%20?#.txt", 'a"\r\nb.html'])
def test_a_file_goes_up_and_comes_down_as_an_attachment(service, w, path):
    url, content = f"{w}/files/{quote(path)}", b"<script>alert(1)</script>\0\xff"
    assert service.ask("PUT", url, b"old").status == 201
    assert service.ask("PUT", url, iter([content[:5], content[5:]])).status == 200
    (entry,) = service.ok("GET", f"{w}/files").json["files"]
    assert list(entry) == ["path", "sizeBytes", "modifiedAt"]
    assert (entry["path"], entry["sizeBytes"]) == (path, len(content))
    assert service.run(w, "len(open(path, 'rb').read())", inputs={"path": path})["value"] == 27
    _, headers, body = service.ok("GET", url)
    assert body == content
    assert headers["Content-Type"] == "application/octet-stream"
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert headers["Content-Disposition"].startswith("attachment; ")
    assert headers["Content-Disposition"].endswith(quote(path.rpartition("/")[2], safe=""))
    assert service.ask("DELETE", url).status == 204
    assert service.ask("GET", url).refusal(404)


@pytest.mark.parametrize("path", ["../{0}/s", "%2e%2e%2f{0}%2fs", "{1}/s", "file", "folder/s"])
def test_no_path_leads_out_of_a_workspace(service, w, path):
    other = service.folder / f"{w}-other"
    service.ok("PUT", f"{other.name}/files/s", b"secret")
    service.ok("PUT", f"{w}/files/own", b"own")
    for name, target in {"file": other / "s", "folder": other, "near": "own"}.items():
        (service.folder / w / name).symlink_to(target)
    url = f"{w}/files/{path.format(other.name, other)}"
    assert service.ask("GET", url).refusal(400)
    assert service.ask("PUT", url, b"changed").refusal(400)
    assert service.files(w) == {"own": 3}
    service.ask("DELETE", url)
    assert service.ok("GET", f"{w}/files/near").body == b"own"
    service.ok("DELETE", w)
    assert (other / "s").read_bytes() == b"secret"


@pytest.mark.parametrize("name", ["..", "%2e%2e", ".capsand-service", "a%00", "a%0a", "a" * 129])
def test_a_bad_name_is_no_workspace(service, name):
    assert "name" in service.ask("PUT", f"{name}/files/a", b"").refusal(400)
    assert "name" in service.ask("DELETE", name).refusal(400)


def test_an_escaped_slash_in_a_name_reaches_no_other_workspace(service, w):
    service.ok("PUT", f"{w}/files/in%2Fa", b"own")
    service.run(w, "kept = 1", session="s")
    for name in (f"{w}/files/in/a", f"{w}/sessions/s"):
        assert "name" in service.ask("DELETE", quote(name, safe="")).refusal(400)
    assert "name" in service.ask("PUT", f"{w}%2Ffiles/files/b", b"").refusal(400)
    assert (service.files(w), service.sessions(w)) == ({"in/a": 3}, {"s": "idle"})


def test_a_link_is_no_workspace(service, w, data):
    (service.folder / w).symlink_to(data)
    assert "link" in service.ask("GET", f"{w}/files/note.txt").refusal(400)
    service.ask("DELETE", w)
    assert (data / "note.txt").exists()


def test_an_upload_is_whole_or_absent(service, w):
    service.ok("PUT", f"{w}/files/old", b"old")
    for name in ("old", "new/a"):
        upload = service.begin_upload(f"{w}/files/{name}", 4 << 20, bytes(3 << 20))
        assert service.files(w) == {"old": 3}
        upload.close()
        eventually(lambda name=name: f"{w}/files/{name} 499" in service.log)
    assert os.listdir(service.folder / w) == ["old"]
    assert service.ok("GET", f"{w}/files/old").body == b"old"


def test_looking_makes_no_folder(service, w):
    assert service.files(w) == {}
    assert service.ask("GET", f"{w}/files/a").refusal(404)
    assert service.ask("DELETE", w).refusal(404)
    assert not (service.folder / w).exists()


def test_workspaces_share_no_file_session_or_cached_page(service, w):
    step = """kept = fs.openPDF('a.pdf').unwrap().pageText(1).unwrap()
open('/tmp/t', 'w').write(kept)"""
    for name in (f"{w}a", f"{w}b"):
        assert "NameError" in service.run(name, "kept", session="s")["stderr"]
        assert service.files(name) == {}
        service.ok("PUT", f"{name}/files/a.pdf", build_pdf([text_page(name)]))
        assert service.run(name, step, session="s")["ok"]
    for name in (f"{w}a", f"{w}b"):
        assert service.run(name, "kept, open('/tmp/t').read()", session="s")["value"] == [name] * 2
    assert not service.run(f"{w}a", f"open('../{w}b/a.pdf')")["ok"]


def test_deleting_a_workspace_ends_all_that_it_had(service, w):
    holder = service.holding(service.token_for(w))
    service.run(w, "kept = 1", session="s")
    running = service.begin_run(w, ENDLESS)
    service.await_file(f"{w}/began")
    assert service.ask("DELETE", w).status == 204
    assert "deleted" in answer_to(running).refusal(409)
    assert not (service.folder / w).exists()
    assert "NameError" in service.run(w, "kept", session="s")["stderr"]
    service.token_for(w)
    assert holder.ask("GET", f"{w}/files").refusal(401)


# Runs


def test_a_run_gives_its_outcome_as_a_notebook_would(service, w):
    outcome = service.run(w, "print(input())\nn * 2", inputs={"n": 21}, stdin="né\n")
    assert list(outcome) == list(Outcome().to_dict())
    assert (outcome["value"], outcome["stdout"]) == (42, "né\n42\n")
    assert outcome["displays"] == [{"text/plain": "42"}]


def test_a_failed_script_is_a_200_and_atomic_undoes_it(service, w):
    code = "fs.writeText('a', 'b')\n1 / 0"
    assert service.run(w, code, atomic=True)["error"]["line"] == 2
    assert service.files(w) == {}
    service.run(w, code)
    assert service.files(w) == {"a": 1}


def test_a_request_can_lower_the_time(service, w):
    assert service.run(w, "while True: pass", seconds=0.05)["error"]["kind"] == "timeout"


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"{", "JSON"),
        (b"[]", "object"),
        (b'{"code": "\xff"}', "JSON"),
        (b'{"code": "", "inputs": {"a": ' + b"[" * 9999, "JSON"),
        ({}, "code"),
        ({"code": 1}, "code"),
        ({"code": "", "memory_mb": 9999}, "memory_mb"),
        ({"code": "", "seconds": 0}, "seconds"),
        ({"code": "", "session": ""}, "session"),
        ({"code": "", "session": "s", "atomic": True}, "atomic"),
        ({"code": "", "inputs": {"fs": 1}}, "inputs"),
        ({"code": "", "inputs": {"a b": 1}}, "inputs"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_body_is_told_what_is_wrong(service, w, body, named):
    assert named in service.ask("POST", f"{w}/runs", body).refusal(400)


@pytest.mark.parametrize("kind", ["text/plain", "application/x-www-form-urlencoded", None])
def test_a_post_must_be_json(service, w, kind):
    for route in (f"{w}/runs", f"{w}/tokens", f"{w}/mcp", "/run_code"):
        assert service.ask("POST", route, {"code": "1"}, content_type=kind).refusal(415)
    usual = "application/json; charset=utf-8"
    assert service.ask("POST", f"{w}/runs", b'\xef\xbb\xbf{"code": "1"}', content_type=usual).json[
        "ok"
    ]


def test_an_unknown_route_or_method_is_refused_as_all_else_is(service, w):
    assert service.ask("GET", "/v2").refusal(404)
    assert "POST" in service.ask("GET", f"{w}/runs").refusal(405)


def test_output_comes_as_it_is_printed(service, w):
    body = {"code": f"print('a\\n\\ndata: b')\n{UNTIL_GO}\nprint('c')\n'd' * 600_000;"}
    events = events_of(service.begin("POST", f"{w}/runs", body, accept="text/event-stream"))
    assert next(events) == ("output", {"text": "a\n\ndata: b\n"})
    service.ok("PUT", f"{w}/files/go", b"")
    printed, (name, outcome) = events
    assert printed == ("output", {"text": "c\n"})
    assert (name, outcome["value"]) == ("outcome", "d" * 600_000)


@pytest.mark.parametrize(
    "source",
    [
        """{'\\0"é😀' * 50_000: [[], {}, None, True, -1.5e300, 2**70, {'a': ['']}] * 9000}""",
        "[*range(300), 'a' * 600_000, [], {}, None, 1.5, *range(600)]",
        "{str(n): [n] * (99_000 if n == 300 else n % 2) for n in range(900)}",
    ],
    ids=["long key", "long item", "long value"],
)
def test_a_large_answer_comes_in_pieces_that_join_to_its_json(service, w, source):
    answer = service.ok("POST", f"{w}/runs", {"code": f"{source};"})
    assert answer.headers["Transfer-Encoding"] == "chunked"
    assert answer.json["value"] == eval(source)


@pytest.mark.parametrize("accept", ["application/json", "text/event-stream"])
@pytest.mark.parametrize("session", [None, "s"])
def test_a_client_that_goes_away_stops_its_run(service, w, session, accept):
    body = {"code": f"kept = 1\n{ENDLESS}", "session": session}
    for _ in range(5):  # on a crowded machine, a step may be killed before it has unwound
        stopped = service.metric(name := 'runs_total{outcome="cancelled"}')
        (began := service.folder / w / "began").unlink(missing_ok=True)
        hang_up_once(service.begin("POST", f"{w}/runs", body, accept=accept), began.exists)
        service.await_metric(name, stopped + 1)
        service.await_metric("running", 0)
        if not session or service.run(w, "kept", session=session)["value"] == 1:
            return
    pytest.fail("The session lost its state each time.")


def test_a_step_can_be_interrupted_and_a_session_deleted(service, w):
    running = service.begin_run(w, UNTIL_GO, session="a/b é")
    service.await_file(f"{w}/began")
    url = f"{w}/sessions/{quote('a/b é', safe='')}"
    assert service.ask("POST", f"{url}/interrupt", {}).status == 204
    assert answer_to(running).json["error"]["kind"] == "interrupted"
    service.run(w, "kept = 1", session="a/b é")
    assert service.ask("DELETE", url).status == 204
    assert service.ask("DELETE", url).refusal(404)
    assert service.ask("POST", f"{url}/interrupt", {}).refusal(404)
    after = service.run(w, "kept", session="a/b é")
    assert (after["ok"], after["state_lost"]) == (False, False)


def test_the_steps_of_a_session_take_turns(service, w):
    service.run(w, "import time\nn = 0", session="s")
    steps = [service.begin_run(w, "n += 1\ntime.sleep(0.01)\nn", session="s") for _ in range(6)]
    assert sorted(answer_to(step).json["value"] for step in steps) == [1, 2, 3, 4, 5, 6]


# Tokens, and what the service tells of itself


def routes_of(service, workspace):
    for path, methods in service.ok("GET", "/openapi.json").json["paths"].items():
        for method in methods:
            yield (
                method.upper(),
                path.format(workspace=workspace, path="a", session="s", run="r", call=1),
            )


@pytest.mark.parametrize("token", [None, "wrong", TOKEN[:-1], TOKEN + "x", "é"])
def test_only_health_needs_no_token(service, w, token):
    stranger = service.holding(token)
    routes = [*routes_of(service, w), ("GET", "/nowhere")]
    assert len(routes) == 24
    for method, path in routes:
        assert stranger.ask(method, path).status == (200 if path == "/health" else 401), path
    assert not (service.folder / w).exists()


def test_a_token_can_be_the_password_of_basic(service, w):
    for password, status in ((TOKEN, 200), (service.token_for(w), 200), ("wrong", 401), ("", 401)):
        basic = f"Basic {base64.b64encode(f'anyone:{password}'.encode()).decode()}"
        assert service.ask("GET", f"{w}/files", authorization=basic).status == status


def test_a_workspaces_token_opens_nothing_else(service, w):
    holder = service.holding(token := service.token_for(w))
    assert holder.run(w, "1")["ok"]
    for method, path in {*routes_of(service, f"{w}x"), ("POST", f"{w}/tokens")}:
        assert holder.ask(method, path).status == (200 if path == "/health" else 403), path
    ours, theirs = token.split("."), service.token_for(f"{w}x", 900).split(".")
    for part, workspace in ((1, f"{w}x"), (2, w), (3, w)):
        forged = ".".join([*ours[:part], theirs[part], *ours[part + 1 :]])
        assert service.holding(forged).ask("GET", f"{workspace}/files").refusal(401)


def test_a_workspaces_token_expires(service, w):
    holder = service.holding(service.token_for(w, 0.05))
    eventually(lambda: holder.ask("GET", f"{w}/files").status != 200)
    assert "expired" in holder.ask("GET", f"{w}/files").refusal(401)
    too_long = service.ask("POST", f"{w}/tokens", {"seconds": 1e300})
    assert "--max-token-seconds" in too_long.refusal(400)


def test_the_log_has_a_line_for_each_request_with_no_token_or_script(service, w):
    token = service.token_for(w)
    service.holding(token).run(w, "raise ValueError('PRIVATE')")
    service.ask("POST", f"{w}/runs?token={token}", {"code": ["PRIVATE"]})
    service.ask("POST", f"{w}/mcp", {"PRIVATE": 1}, accept="application/json, text/event-stream")
    service.ask("GET", f"{w}/files/{TOKEN}/{token}%0Aforged")
    eventually(lambda: "forged" in service.log)
    assert re.findall(rf"(?m)^\S+Z 127.0.0.1 (\w+) \S+/{w}/(\S+) (\d+) \d+ms(.*)", service.log) == [
        ("POST", "tokens", "200", ""),
        ("POST", "runs", "200", " exception"),
        ("POST", "runs", "400", ""),
        ("POST", "mcp", "400", ""),
        ("GET", "files/[token]/[token]%0Aforged", "404", ""),
    ]
    assert not [secret for secret in (TOKEN, token, "PRIVATE") if secret in service.log]


def test_metrics_are_in_prometheuss_format(service, w):
    from prometheus_client.parser import text_string_to_metric_families

    names = 'runs_total{outcome="syntax"}', "run_seconds_count", "queue_seconds_count", "sessions"
    before = list(map(service.metric, names))
    service.run(w, "(", session="s")
    assert list(map(service.metric, names)) == [figure + 1 for figure in before]
    assert service.metric("workers") >= service.metric("sessions")
    text = service.ok("GET", "/metrics").body.decode()
    assert "capsand_queue_length" in {each.name for each in text_string_to_metric_families(text)}


def test_the_openapi_description_is_valid_and_true(service, w):
    validator = pytest.importorskip("openapi_spec_validator")
    import jsonschema

    validator.validate(described := service.ok("GET", "/openapi.json").json)
    run = service.start(w, "open('b', 'w')", approve=["write"], session="s")
    answers = {
        "Outcome": service.run(w, "fs.writeText('a', 'b')\ndisplay(1)\n1 / 0"),
        "RunCodeAnswer": service.run_code("print(1)"),
        "Listing": service.ok("GET", f"{w}/files").json,
        "Sessions": service.ok("GET", f"{w}/sessions").json,
        "Prompt": service.ok("GET", f"{w}/describe").json,
        "OpenCall": service.calls_of(run)[0],
        "RunStatus": service.ok("GET", run).json,
    }
    for name, answer in answers.items():
        schema = described["components"]["schemas"][name]
        jsonschema.validate(answer, described | schema)
        assert answer.keys() == schema["properties"].keys() - {"error"} | {*schema["required"]}
    service.ok("DELETE", w)
