"""The SDK's own client on a real `capsand mcp` process, for tests that are not async."""

import contextlib
import functools
import json
import subprocess

import httpx2
from anyio.from_thread import start_blocking_portal
from helpers import CAPSAND
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


class Server:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def start(self, tool, progress=None, **arguments):
        """A future, which can be cancelled."""
        call = functools.partial(self.client.call_tool, progress_callback=progress)
        return self.portal.start_task_soon(call, tool, arguments)

    def call(self, tool, **arguments):
        return self.start(tool, **arguments).result(120)

    def text(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert not result.is_error, result.content[0].text
        return result.content[0].text

    def json(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert not result.is_error, result.content[0].text
        assert len(result.content[0].text.encode()) <= 512 << 10
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def failure(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert result.is_error, result.content[0].text
        said = json.loads(result.content[0].text)
        assert list(said) == ["error", "message", "recovery"]
        assert all(said.values())
        return said

    def code(self, tool, **arguments):
        return self.failure(tool, **arguments)["error"]

    def follow(self, tool, pages=None, **arguments):
        answers = [self.json(tool, **arguments, **({"pages": pages} if pages else {}))]
        while answers[-1]["truncated"]:
            answers.append(self.json(tool, **arguments, cursor=answers[-1]["nextCursor"]))
        assert "nextCursor" not in answers[-1]
        return answers


@contextlib.contextmanager
def serving(*arguments, command=(CAPSAND, "mcp"), **options):
    process = StdioServerParameters(command=command[0], args=[*command[1:], *map(str, arguments)])
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(process, **options)) as client,
    ):
        yield Server(portal, client)


@contextlib.contextmanager
def over_http(url, token, **options):
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=120)
    client = Client(streamable_http_client(url, http_client=http), **options)
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(http),
        portal.wrap_async_context_manager(client),
    ):
        yield Server(portal, client)


class BareServer(subprocess.Popen):
    """For what the SDK's client won't do: send in one burst, or leave rudely."""

    def __init__(self, folder):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        super().__init__([CAPSAND, "mcp", folder, "--timeout", "600"], text=True, **pipes)
        self.sent = 0
        about = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        self._send("initialize", {"protocolVersion": "2025-06-18", **about})
        self.stdout.readline()

    def run_tasks(self, *scripts, session=None):
        calls = [{"code": code, "session": session} for code in scripts]
        self._send("tools/call", *({"name": "run_task", "arguments": call} for call in calls))

    def answer(self):
        return json.loads(self.stdout.readline())["result"]["content"][0]["text"]

    def _send(self, method, *requests):
        for params in requests:
            self.sent += 1
            message = {"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params}
            self.stdin.write(json.dumps(message) + "\n")
        self.stdin.flush()
