"""The mix for a real `capsand serve` on loopback, with clients that are slow or go away."""

import base64
import contextlib
import json
import random
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from make_report import build_pdf, text_page
from serving import Server, answer_to, events_of, serve

from .checks import SLACK_OF_SUPERVISORS, Sample, Wrong

WORKSPACES = 24
# No honest run meets the time, most workspaces are closed between their uses, and sessions are
# often saved between their steps.
FLAGS = [
    "--timeout",
    "120",
    "--memory",
    "48",
    "--max-idle-runtimes",
    "4",
    "--max-sessions",
    "3",
    "--max-kept",
    "4",
]
SECONDS_BETWEEN_RESTARTS = 20
ECHO = {"name": "echo", "inputSchema": {"properties": {"text": {"type": "string"}}}}


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise Wrong(f"{found!r:.300} is not {wanted!r:.300}")


def _workspace(chance: random.Random) -> str:
    return f"shared-{chance.randrange(WORKSPACES)}"


class Restarts:
    """A second server, since restarting the first would hide its leaks."""

    def __init__(self, folder: Path, stack: contextlib.ExitStack) -> None:
        self._folder, self._running = folder, stack.enter_context(contextlib.ExitStack())
        self._lock = threading.Lock()
        self._server = self._running.enter_context(serve(folder, *FLAGS))
        self._due, self._tokens = 0.0, list[str]()

    def add_session(self, token: str) -> None:
        with self._lock:
            self._server.run(token, "kept = token", session="s", inputs={"token": token})
            self._tokens.append(token)
            if time.monotonic() > self._due:
                self.restart_and_check()

    def restart_and_check(self) -> None:
        tokens, self._tokens = self._tokens, []
        self._running.close()
        self._server = self._running.enter_context(serve(self._folder, *FLAGS))
        for token in tokens:
            expect(self._server.run(token, "kept", session="s")["value"], token)
            self._server.ok("DELETE", token)
        self._due = time.monotonic() + SECONDS_BETWEEN_RESTARTS


class Mix:
    """Each kind of run has a token of its own, so an answer that is another run's is wrong."""

    # The service starts its threads as it needs them, up to a fixed number. Each idle runtime
    # has a descriptor.
    slack = Sample(0, 16, 11, 0, 16, 2, *SLACK_OF_SUPERVISORS)
    seconds_to_rest = 1.5  # it stops dropped runs, and then tidies up

    def __init__(self, server: Server, restarts: Restarts) -> None:
        self.server, self.host, self._restarts = server, server.process.pid, restarts
        self.kinds = [kind for kind, share in SHARES.items() for _ in range(share)]

    def leftovers(self) -> set[str]:
        self._restarts.restart_and_check()
        folder = self.server.folder
        files = [*folder.glob("[!.]*/*"), *folder.glob(".capsand-service/*.sessions/*")]
        counts = ("running", "queue_length", "sessions", "unsent_bytes")
        return {path.name for path in files} | set(filter(self.server.metric, counts))

    def run(self, token: str, chance: random.Random) -> None:
        n, source = chance.randrange(2000), "print(token)\n{token: sum(range(n))};"
        outcome = self.server.run(_workspace(chance), source, inputs={"token": token, "n": n})
        expect((outcome["stdout"], outcome["value"]), (f"{token}\n", {token: n * (n - 1) // 2}))

    def program(self, token: str, chance: random.Random) -> None:
        code, files = chance.randrange(3), {"in": base64.b64encode(token.encode()).decode()}
        source = f"import os\nprint(input(), os.listdir())\nos.rename('in', 'out')\nexit({code})"
        answer = self.server.run_code(
            source, stdin=token, files=files, fetch_files=["out"], run_timeout=120
        )
        found = answer["run_result"]["stdout"], answer["run_result"]["return_code"], answer["files"]
        expect(found, (f"{token} ['in']\n", code, {"out": files["in"]}))

    def large_value(self, token: str, chance: random.Random) -> None:
        n = chance.randrange(60_000)
        expect(self.server.run(_workspace(chance), f"'{token}' * {n};")["value"], token * n)

    def events(self, token: str, chance: random.Random) -> None:
        path, body = f"{_workspace(chance)}/runs", {"code": f"for _ in range(9): print('{token}')"}
        *output, (_, outcome) = events_of(
            self.server.begin("POST", path, body, accept="text/event-stream")
        )
        printed = "".join(data["text"] for name, data in output if name == "output")
        expect((printed, outcome["stdout"]), (f"{token}\n" * 9,) * 2)

    def session(self, token: str, chance: random.Random) -> None:
        workspace = _workspace(chance)
        for step in (f"kept = ['{token}']", "kept.append(1); 1 / 0", "kept"):
            outcome = self.server.run(workspace, step, session=token)
        self.server.ok("DELETE", f"{workspace}/sessions/{token}")
        expect(outcome["value"], [token, 1])

    def branch(self, token: str, chance: random.Random) -> None:
        workspace, names = _workspace(chance), (token, f"{token}-branch")
        self.server.run(workspace, f"kept = ['{token}']", session=token)
        self.server.ok("POST", f"{workspace}/sessions/{token}/fork", {"name": names[1]})
        for name in names:
            outcome = self.server.run(workspace, f"kept.append('{name}')\nkept", session=name)
            self.server.ok("DELETE", f"{workspace}/sessions/{name}")
            expect(outcome["value"], [token, name])

    def restart(self, token: str, chance: random.Random) -> None:
        self._restarts.add_session(token)

    def tools(self, token: str, chance: random.Random) -> None:
        source = f"""import asyncio
answers = await asyncio.gather(*[echo('{token}' + n) for n in '123'])
[answer.unwrap() for answer in answers], fs.writeText('{token}', '').code"""
        run = self.server.start(_workspace(chance), source, tools=[ECHO], approve=["write"])
        for name, data, _ in self.server.follow(run):
            if name == "call":
                text = data["arguments"].get("text")
                answer = {"allow": False} if "approval" in data else {"value": text}
                expect(self.server.answer(run, data, **answer).status, 204)
        expect(data["value"], [[token + n for n in "123"], "permission_denied"])

    def background(self, token: str, chance: random.Random) -> None:
        """Its client goes away, and comes back to stop it."""
        run = self.server.start(_workspace(chance), f"print('{token}')\necho()", tools=[ECHO])
        with contextlib.closing(self.server.follow(run)) as events:
            printed, last = next((data, id) for name, data, id in events if name == "output")
        self.server.ok("DELETE", run)
        *_, (_, outcome, _) = self.server.follow(run, last_event_id=last)
        expect((printed["text"], outcome["error"]["kind"]), (f"{token}\n", "interrupted"))

    def new_user(self, token: str, chance: random.Random) -> None:
        """With a workspace and a token of their own, and a PDF that they read through a tool."""
        user = self.server.holding(self.server.token_for(token))
        user.ok("PUT", f"{token}/files/a.pdf", build_pdf([text_page(token)]))
        call = {"name": "pdf_extract_text", "arguments": {"path": "a.pdf"}}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        accept = "application/json, text/event-stream"
        *_, (_, answer) = events_of(user.begin("POST", f"{token}/mcp", body, accept=accept))
        expect(token in json.dumps(answer), True)
        expect(user.ask("GET", f"{_workspace(chance)}/files").status, 403)
        self.server.ok("DELETE", token)

    def timeout(self, token: str, chance: random.Random) -> None:
        outcome = self.server.run(_workspace(chance), "while True: pass", seconds=0.03)
        expect(outcome["error"]["kind"], "timeout")
        answer = self.server.run_code("9**9**9", run_timeout=0.03)
        expect(answer["run_result"]["status"], "TimeLimitExceeded")

    def dropped_run(self, token: str, chance: random.Random) -> None:
        source = chance.choice(["import time; time.sleep(999)", "'a' * 9_000_000;"])
        path, fields = chance.choice(
            [(f"{_workspace(chance)}/runs", {}), ("/run_code", {"language": "python"})]
        )
        accept = chance.choice(["application/json", "text/event-stream"])
        connection = self.server.begin("POST", path, {"code": source, **fields}, accept=accept)
        time.sleep(chance.random() / 5)
        connection.close()

    def slow_upload(self, token: str, chance: random.Random) -> None:
        path, piece = f"{_workspace(chance)}/files/{token}", chance.randbytes(300_000)
        upload = self.server.begin_upload(path, 5 * len(piece))
        for _ in range(5):
            expect(self.server.ask("GET", path).status, 404)
            time.sleep(chance.random() / 20)
            upload.send(piece)
        expect(answer_to(upload).status, 201)
        self.server.begin("GET", path).close()  # a download that is dropped
        expect(self.server.ok("GET", path).body, piece * 5)
        self.server.ok("DELETE", path)

    def dropped_upload(self, token: str, chance: random.Random) -> None:
        path, start = f"{_workspace(chance)}/files/{token}", bytes(chance.randrange(2 << 20))
        self.server.begin_upload(path, 2 << 20, start).close()
        expect(self.server.ask("GET", path).status, 404)


SHARES = {
    Mix.run: 28,
    Mix.program: 20,
    Mix.tools: 4,
    Mix.background: 4,
    Mix.branch: 3,
    Mix.restart: 1,
    Mix.large_value: 4,
    Mix.events: 7,
    Mix.session: 6,
    Mix.new_user: 4,
    Mix.timeout: 4,
    Mix.dropped_run: 7,
    Mix.slow_upload: 4,
    Mix.dropped_upload: 4,
}


@contextlib.contextmanager
def started(folder: Path) -> Iterator[Mix]:
    with serve(folder, *FLAGS) as server, contextlib.ExitStack() as stack:
        yield Mix(server, Restarts(folder / ".restarted", stack))
