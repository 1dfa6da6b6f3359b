"""A real `capsand serve` on a free port of loopback, and a plain client for it."""

import contextlib
import http.client
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from waiting import eventually

TOKEN = "the-main-token-of-this-test"
CAPSAND = str(Path(sys.executable).with_name("capsand"))  # benchmarks import this, without pytest
ENDLESS = "open('began', 'a').close()\nwhile True: pass"
UNTIL_GO = """import os, time
open('began', 'a').close()
while not os.path.exists('go'): time.sleep(0.01)"""


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    def refusal(self, status):
        """Its message, once its status and shape have been checked."""
        assert (self.status, list(self.json)) == (status, ["error", "message", "recovery"]), self
        assert all(self.json.values())
        return self.json["message"]


def answer_to(connection):
    with contextlib.closing(connection):
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())


class Client:
    """A path without a leading slash is below /v1/workspaces/."""

    def __init__(self, port, token=TOKEN):
        self.port, self.token = port, token
        self.url = f"http://127.0.0.1:{port}"

    def holding(self, token):
        return Client(self.port, token)

    def begin(self, method, path, body=None, **headers):
        """Sends the request, and gives its connection. A dict is sent as JSON."""
        headers = {name.replace("_", "-").title(): value for name, value in headers.items()}
        usual = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        if method == "POST":
            usual["Content-Type"] = "application/json"
        headers = {name: value for name, value in (usual | headers).items() if value is not None}
        path = path if path.startswith("/") else f"/v1/workspaces/{path}"
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request(method, path, json.dumps(body) if type(body) is dict else body, headers)
        return connection

    def begin_upload(self, path, size, start=b""):
        """The rest of its body is for the caller to send."""
        connection = self.begin("PUT", path, content_length=str(size))
        connection.send(start)
        return connection

    def ask(self, method, path, body=None, **headers):
        return answer_to(self.begin(method, path, body, **headers))

    def ok(self, method, path, body=None):
        answer = self.ask(method, path, body)
        assert answer.status < 300, answer
        return answer

    def begin_run(self, workspace, code, **fields):
        return self.begin("POST", f"{workspace}/runs", {"code": code, **fields})

    def run(self, workspace, code, **fields):
        return self.ok("POST", f"{workspace}/runs", {"code": code, **fields}).json

    def start(self, workspace, code, **fields):
        """Start a background run, and return its path."""
        answer = self.ok("POST", f"{workspace}/runs", {"code": code, "background": True, **fields})
        assert answer.status == 202
        return f"{workspace}/runs/{answer.json['id']}"

    def status_once(self, run, condition):
        def look():
            status = self.ok("GET", run).json
            assert status["state"] != "ended" or condition(status), status
            return condition(status) and status

        return eventually(look, 120)

    def calls_of(self, run, count=1):
        return self.status_once(run, lambda status: len(status["calls"]) >= count)["calls"]

    def outcome_of(self, run):
        return self.status_once(run, lambda status: status["state"] == "ended")["outcome"]

    def answer(self, run, call, **body):
        return self.ask("POST", f"{run}/calls/{call['id']}", body)

    def follow(self, run, **headers):
        return events_of(self.begin("GET", run, accept="text/event-stream", **headers), ids=True)

    def sessions(self, workspace):
        listing = self.ok("GET", f"{workspace}/sessions").json["sessions"]
        return {session["name"]: session["state"] for session in listing}

    def run_code(self, code, **fields):
        return self.ok("POST", "/run_code", {"code": code, "language": "python", **fields}).json

    def token_for(self, workspace, seconds=600):
        return self.ok("POST", f"{workspace}/tokens", {"seconds": seconds}).json["token"]

    def files(self, workspace):
        listing = self.ok("GET", f"{workspace}/files").json["files"]
        return {file["path"]: file["sizeBytes"] for file in listing}

    def metric(self, name):
        text = self.ok("GET", "/metrics").body.decode()
        found = re.search(rf"(?m)^(?:capsand_)?{re.escape(name)} (\S+)$", text)
        return float(found[1]) if found else 0

    def await_metric(self, name, value):
        eventually(lambda: self.metric(name) == value)


class Server(Client):
    def __init__(self, process, folder, log, token):
        self.process, self.folder, self._log = process, folder, log
        greeting = process.stdout.readline()
        assert greeting.startswith("Serving on http://127.0.0.1:"), self.log
        token = token or process.stdout.readline().removeprefix("Token: ").strip()
        super().__init__(int(greeting.rpartition(":")[2]), token)

    @property
    def log(self):
        return os.pread(self._log.fileno(), 1 << 30, 0).decode()

    def await_file(self, path):
        eventually((self.folder / path).exists)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)


def hang_up_once(connection, condition):
    with contextlib.closing(connection):
        eventually(condition)


def events_of(connection, ids=False):
    """Each server-sent event, as its name, its data and, with `ids`, its id."""
    with contextlib.closing(connection):
        response = connection.getresponse()
        assert response.headers["Content-Type"] == "text/event-stream"
        for line in response:
            if line.startswith(b"event: "):
                event = line[7:].strip().decode(), json.loads(next(response)[6:])
                yield (*event, next(response).removeprefix(b"id: ").strip()) if ids else event


@contextlib.contextmanager
def serve(folder, *flags, token=TOKEN, launcher=()):
    """With no `token`, the server makes one. Fails if its log has a traceback."""
    command = [*launcher, CAPSAND, "serve", folder, "--port", 0, *flags]
    environment = os.environ | {"CAPSAND_TOKEN": token or ""}
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            list(map(str, command)), stdout=subprocess.PIPE, stderr=log, env=environment, text=True
        ) as process,
    ):
        try:
            yield (server := Server(process, Path(folder), log, token))
            server.stop()
            assert '  File "' not in server.log, server.log[-4000:]
        finally:
            process.kill()
