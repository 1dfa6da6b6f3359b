"""Other MCP servers as capabilities, with real server processes."""

import contextlib
import http.server
import json
import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import CAPSAND, PROJECT
from mcp import types
from mcp_client import serving
from processes import is_running, wait_until_gone
from waiting import eventually

from capsand.capabilities import Err, Ok
from capsand.runtime import SandboxRuntime
from capsand.runtime.integrations.mcp_servers import connect
from capsand.runtime.integrations.mcp_servers.config import read_config
from capsand.runtime.integrations.mcp_servers.members import capability_of
from capsand.runtime.integrations.mcp_servers.names import identifiers

OTHER = {"command": sys.executable, "args": [str(PROJECT / "tests/support/other_server.py")]}


@pytest.fixture(scope="module")
def servers():
    entry = OTHER | {"env": {"GIVEN": "${OUTER}!"}, "excludeTools": ["die"]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OUTER", "hello")
        servers = connect({"mcpServers": {"my-shop": entry, "off": {"disabled": True}}})
    with servers:
        yield servers


@pytest.fixture
def shop(servers, data):
    with SandboxRuntime(data, capabilities=servers) as runtime:
        yield runtime


def test_schemas_are_signatures(shop):
    prompt = shop.describe()
    for line in [
        "my_shop.make_part(name: str, size: Literal['S', 'L'] = 'S', "
        "inside: list[Part] | None = None) -> Result[Part]  "
        "# Make a part. [name: What to call it.]",
        "my_shop.meet(number: int) -> Result[int]",
        "Part(name: str, parts: list[Part] = ...)",
        "Calls of my_shop can overlap",
    ]:
        assert f"\n{line}" in prompt
    assert "my_shop.die" not in prompt
    assert "\nmy_shop.meet(" in shop.run("help(my_shop)").stdout
    assert shop.check("my_shop.make_part('a', 'L').unwrap()['name']") == []
    for wrong in ["make_part('a', 'M')", "make_part()", "meet('1')", "makePart('a')", "die()"]:
        assert len(shop.check(f"my_shop.{wrong}")) == 1
        assert not shop.run(f"my_shop.{wrong}").ok


@pytest.mark.parametrize(
    ("call", "answer"),
    [
        (
            "make_part('a', inside=[{'name': 'b'}])",
            Ok({"name": "aS", "parts": [{"name": "b", "parts": []}]}),
        ),
        ("import_('GIVEN')", Ok("hello!")),
        ("import_('OUTER')", Ok("unset")),
        (
            "picture()",
            Ok(
                [
                    {"type": "text", "text": "A dot"},
                    {"type": "image", "data": b"\x89PNG", "mimeType": "image/png"},
                ]
            ),
        ),
        ("refuse()", Err("Error executing tool refuse: Not today.", "tool_error")),
    ],
)
def test_answers_are_plain_data(call, answer, shop):
    assert shop.run(f"[my_shop.{call}]").value == [answer]


def test_what_json_cannot_hold_does_not_end_the_connection(shop):
    assert "can't be sent as JSON" in shop.run("my_shop.import_('\\ud800')").error.message
    assert shop.run("my_shop.import_('a')").value == "unset"


def test_calls_overlap_and_on_call_sees_and_denies_each(servers, data):
    seen = []

    def on_call(call):
        seen.append((call.name, call.args))
        if call.name == "my_shop.pid":
            raise PermissionError("No.")

    source = "import asyncio\nawait asyncio.gather(*[my_shop.meet(n) for n in range(4)])"
    with SandboxRuntime(data, capabilities=servers, on_call=on_call) as runtime:
        assert runtime.check(source) == []
        assert runtime.run(source).value == [Ok(n) for n in range(4)]
        assert seen == [("my_shop.meet", {"number": n}) for n in range(4)]
        assert runtime.run("my_shop.pid()").error.code == "permission_denied"


def test_an_interrupted_call_is_cancelled_at_the_server(shop):
    with shop.session() as session, ThreadPoolExecutor() as threads:
        step = threads.submit(session.run, "my_shop.wait()")
        eventually(lambda: shop.run("my_shop.waited()").value == ["begun"])
        session.interrupt()
        assert step.result().error.kind == "interrupted"
    eventually(lambda: shop.run("my_shop.waited()").value == ["begun", "ended"])


def test_a_server_that_dies_or_is_closed_gives_errs(data):
    with connect({"a": OTHER, "fs": OTHER}) as servers, ThreadPoolExecutor() as threads:
        runtime = SandboxRuntime(data, capabilities=servers)
        assert runtime.run("a.die().code, a.pid().code").value == ("io_error", "io_error")
        pid = runtime.run("fs.list().unwrap(); fs_.pid()").value
        assert is_running(pid)
        waiting = threads.submit(runtime.run, "fs_.wait()")
        eventually(lambda: runtime.run("fs_.waited()").value)
        servers.close()
        assert not is_running(pid)
        assert waiting.result().error.code == runtime.run("fs_.pid()").error.code == "io_error"


@pytest.mark.parametrize("restarts", [False, pytest.param(True, marks=pytest.mark.sweep)])
@pytest.mark.parametrize(("transport", "path"), [("streamable-http", "mcp"), ("sse", "sse")])
def test_a_server_at_a_url(transport, path, restarts, data):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def start():
        command = [sys.executable, *OTHER["args"], transport, str(port)]
        stack.callback((process := stack.enter_context(subprocess.Popen(command))).kill)
        eventually(listens)
        return process.pid

    with contextlib.ExitStack() as stack:
        pid = start()
        with connect({"web": {"url": f"http://127.0.0.1:{port}/{path}"}}) as servers:
            runtime = SandboxRuntime(data, capabilities=servers)
            assert runtime.run("web.pid()").value == pid
            if restarts:
                assert runtime.run("web.die().code, web.pid().code").value == ("io_error",) * 2
                pid = start()
                assert runtime.run("web.pid()").value == pid


class WithSessions(http.server.BaseHTTPRequestHandler):
    """Streamable HTTP as it was while it had sessions, which the SDK's own server has left."""

    def do_POST(self):
        server, message = (
            self.server,
            json.loads(self.rfile.read(int(self.headers["content-length"]))),
        )
        method, asked = message["method"], message.get("params") or {}
        if server.refusal:
            return self.answer(server.refusal)
        if method == "initialize":
            server.begun += 1
            about = {"serverInfo": {"name": "old", "version": "1"}, "capabilities": {"tools": {}}}
            return self.answer(200, message, result=about | {"protocolVersion": "2025-06-18"})
        if (session := self.headers["mcp-session-id"]) != server.session:
            return self.answer(server.for_a_stranger if session else 400)
        if "id" not in message:
            return self.answer(202)
        if method == "tools/list":
            if (page := server.pages.get(asked.get("cursor"))) is None:
                return self.answer(200, message, error={"code": -32602, "message": "No cursor."})
            tools = [{"name": name, "inputSchema": {"type": "object"}} for name in page[0]]
            return self.answer(200, message, result={"tools": tools, "nextCursor": page[1]})
        server.ran.append(asked["name"])
        if asked["name"] == "crash":
            server.session += "'"
        else:
            self.answer(200, message, result={"content": [{"type": "text", "text": session}]})

    def do_GET(self):
        self.answer(405)

    do_DELETE = do_GET

    def answer(self, status, message=None, **reply):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("mcp-session-id", self.server.given or self.server.session)
        self.end_headers()
        if message:
            self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def old():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), WithSessions) as server:
        vars(server).update(session="first", given=None, begun=0, ran=[], refusal=None)
        server.for_a_stranger, server.pages = 404, {None: (["work", "crash"], None)}
        server.config = {"old": {"url": f"http://127.0.0.1:{server.server_port}/mcp"}}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_calls_that_a_restarted_server_refuses_run_once_in_one_new_session(old, data):
    with connect(old.config) as servers:
        runtime = SandboxRuntime(data, capabilities=servers)
        old.session = "second"
        source = "import asyncio\nawait asyncio.gather(*[old.work() for _ in range(4)])"
        assert runtime.run(source).value == [Ok("second")] * 4
        assert (old.begun, old.ran) == (2, ["work"] * 4)
        old.session, old.given = "third", "never valid"
        assert runtime.run("old.work()").error.code == "io_error"
        assert old.begun <= 4


def test_a_call_that_may_have_run_is_not_repeated(old, data):
    with connect(old.config) as servers:
        runtime = SandboxRuntime(data, capabilities=servers)
        assert "may or may not have run" in runtime.run("old.crash()").error.message
        assert runtime.run("old.work()").value == "first'"
        old.session, old.for_a_stranger = "second", 400
        assert "HTTP status 400" in runtime.run("old.work()").error.message
        assert runtime.run("old.work()").value == "second"
    assert old.ran == ["crash", "work", "work"]


def test_a_refusal_names_its_status(old, data):
    with connect(old.config) as servers:
        runtime = SandboxRuntime(data, capabilities=servers)
        old.refusal = 401
        assert "HTTP status 401" in runtime.run("old.work()").error.message
        with pytest.raises(ConnectionError, match="HTTP status 401"):
            connect(old.config)
        old.refusal = 404
        assert "connected again (HTTP status 404)" in runtime.run("old.work()").error.message
        old.refusal = None
        assert runtime.run("old.work()").value == "first"


@pytest.mark.parametrize(
    ("after_the_empty_cursor", "names"), [(("c", None), "abc"), (("a", "2"), "ab"), (None, "ab")]
)
def test_an_empty_cursor_is_followed(after_the_empty_cursor, names, old):
    old.pages = {None: ("a", "2"), "2": ("b", ""), "": after_the_empty_cursor}
    with connect(old.config, seconds=20) as servers:
        assert [name for name in dir(servers["old"]) if name[0] != "_"] == list(names)


@pytest.mark.parametrize(
    ("entry", "seconds", "cause"),
    [
        ({"command": "/no/such/program"}, 60, "No such file"),
        ({"command": "true"}, 60, "could not be connected"),
        ({"command": "sh", "args": ["-c", "cat > /dev/null"]}, 0.2, "within 0.2 s"),
    ],
)
def test_a_server_that_does_not_start_is_named(entry, seconds, cause):
    with pytest.raises(ConnectionError, match=f"'bad'.*{cause}"):
        connect({"mcpServers": {"bad": entry}}, seconds=seconds)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{", "is not JSON"),
        ("[]", "must have the form"),
        ('{"mcpServers": {"a": {}}}', "'a': it needs a"),
        ('{"mcpServers": {"a": {"command": "x", "args": "y"}}}', '"args" must be a list'),
        ('{"mcpServers": {"a": {"command": "${NOT_SET_ANYWHERE}"}}}', "is not set"),
        ('{"mcpServers": {"a": {"url": "file:///a"}}}', "must start with http"),
    ],
)
def test_a_fault_in_the_file(text, said, tmp_path):
    (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(ValueError, match=said):
        connect(tmp_path / "mcp.json")


def test_a_file_as_editors_write_it(tmp_path):
    file = tmp_path / "mcp.json"
    file.write_text(
        '{"servers": { // ours\n"a": {"command": "x", "args": ["${NO_SUCH:-//,]}",]},}}'
    )
    assert read_config(file)["a"].place.words == ["x", "//,]"]


def test_names_stay_apart():
    names = ["a-b", "a.b", "a_b", "from", "2fa", "__class__", "", "ﬁle"]
    expected = ["a_b_2", "a_b_3", "a_b", "from_", "n2fa", "class_", "unnamed", "file"]
    assert list(identifiers(names).values()) == expected


class Echo:
    """In place of a connection, for schemas that the SDK's server would not write."""

    def __init__(self, schema):
        self.schema = {"type": "object"} | schema

    def tools(self):
        return [types.Tool(name="echo", input_schema=self.schema)]

    async def call(self, tool, arguments):
        return types.CallToolResult(content=[], structured_content=arguments)


TEXT = {"type": "string"}


@pytest.mark.parametrize(
    ("schema", "signature", "arguments", "sent"),
    [
        (
            {"properties": {"a-b": TEXT, "from": TEXT}, "required": ["from"]},
            "from_: str, a_b: str | None = None",
            "'x'",
            {"from": "x"},
        ),
        (
            {"properties": {"a": {"type": ["string", "null"]}, "b": {"type": ["string", "null"]}}},
            "a: str | None = ..., b: str | None = ...",
            "None",
            {"a": None},
        ),
        ({}, "**_others", "x=1", {"x": 1}),
        (
            {"properties": {"a": {"$ref": "#/properties/a"}, "b": {"$ref": "other.json"}, "c": 7}},
            "a=None, b=None, c=None",
            "1, c=[2]",
            {"a": 1, "c": [2]},
        ),
        (
            {"oneOf": [{"properties": {k: TEXT}, "required": [k]} for k in ("id", "self")]},
            "id: str | None = None, self: str | None = None",
            "self='x'",
            {"self": "x"},
        ),
    ],
)
def test_unusual_schemas(schema, signature, arguments, sent, data):
    runtime = SandboxRuntime(data, capabilities={"s": capability_of("s", Echo(schema))})
    assert f"\ns.echo({signature}) -> Result[Any]" in runtime.describe()
    assert runtime.run(f"s.echo({arguments})").value == sent
    assert runtime.check(f"s.echo({arguments})") == []


def test_the_command_connects_to_the_file_that_lists_it(data, tmp_path):
    file, page = tmp_path / "mcp.json", (PROJECT / "docs/mcp-servers.md").read_text()
    block = re.search(r"```json\n(.*?)```", page, re.DOTALL)[1]
    block = block.replace("/path/to/bin/capsand", str(CAPSAND)).replace("/path/to", str(tmp_path))
    listed = json.loads(block)["mcpServers"]
    file.write_text(json.dumps({"mcpServers": listed | {"shop": OTHER}}))
    with serving(*listed["capsand"]["args"], "--read-only", command=[CAPSAND]) as server:
        tool = server.tools()["run_task"]
        assert "make_part(name)" in tool.description
        assert "capsand" not in tool.description
        assert (tool.annotations.read_only_hint, tool.annotations.open_world_hint) == (False, True)
        pid = int(server.text("run_task", code="shop.pid()").removeprefix("Value: "))
    wait_until_gone(pid)


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["--connect", "missing.json"], 2, "missing.json"),
        (["--connect", "mcp.json", "--tools", "pages"], 2, "group task"),
        (["--connect", "mcp.json"], 0, "scripts can change mcp.json"),
    ],
)
def test_the_command_says_what_is_wrong(arguments, status, said, data):
    (data / "mcp.json").write_text('{"mcpServers": {}}')
    command = [CAPSAND, "mcp", ".", *arguments]
    result = subprocess.run(command, cwd=data, input="", capture_output=True, text=True)
    assert (result.returncode, result.stdout, said in result.stderr) == (status, "", True)
