"""One server, held open on a thread of its own, so that any thread or event loop can call it."""

import asyncio
import concurrent.futures
import contextlib
import importlib.metadata
import os
import sys
import threading
from collections.abc import AsyncIterator
from typing import Any, TextIO, cast

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from ....sandbox.results import Err
from ...runs.transcript import printable, shortened
from .config import Command, Entry

MOST_TOOLS = 1000
# Counts the connections above a process. It ends a circle of files that start each other's servers.
_DEPTH, _DEEPEST = "CAPSAND_CONNECT_DEPTH", 3
_SECONDS_TO_LEAVE = 5
_HTTP_TIMEOUT = httpx2.Timeout(30, read=None)  # a call has its run's time


class Connection:
    def __init__(self, name: str, entry: Entry, seconds: float) -> None:
        """Starts to connect, and returns."""
        self._name = name
        self._entry = entry
        self._client: Client | None = None
        self._listed: concurrent.futures.Future[list[types.Tool]] = concurrent.futures.Future()
        self._loop = asyncio.new_event_loop()
        self._scope: anyio.CancelScope | None = None
        self._closing = asyncio.Event()
        self._thread = threading.Thread(
            target=self._run, args=[seconds], name="capsand-mcp", daemon=True
        )
        self._thread.start()

    def tools(self) -> list[types.Tool]:
        """Waits until it is connected. Raises ConnectionError."""
        return [tool for tool in self._listed.result() if self._entry.offers(tool.name)]

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult | Err:
        gone = Err(f"The MCP server '{self._name}' is no longer connected.", "io_error")
        if (client := self._client) is None:
            return gone
        work = client.call_tool(tool, arguments)
        try:
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))
        except MCPError as error:
            if error.code == types.CONNECTION_CLOSED:
                return gone
            return Err(error.message, "tool_error")
        except Exception as error:  # its text may hold the URL, and with it a key
            cause = type(error).__name__
            return Err(f"The MCP server '{self._name}' gave no valid answer ({cause}).", "io_error")

    def start_closing(self) -> None:
        def stop() -> None:
            self._closing.set()
            if self._scope:
                self._scope.deadline = self._loop.time() + _SECONDS_TO_LEAVE * bool(self._client)

        with contextlib.suppress(RuntimeError):  # the loop has ended
            self._loop.call_soon_threadsafe(stop)

    def wait_until_closed(self) -> None:
        self._thread.join()

    def _run(self, seconds: float) -> None:
        cause = f"it did not list its tools within {seconds:g} s"
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._hold(seconds))
        except Exception as error:
            cause = _cause_of(error)
        finally:
            if not self._listed.done():
                message = f"the MCP server {self._name!r} could not be connected: {cause}"
                advice = 'Correct its entry, or give it "disabled": true.'
                self._listed.set_exception(ConnectionError(f"{message}. {advice}"))

    async def _hold(self, seconds: float) -> None:
        # Not `Task.cancel`, which could interrupt the SDK while it ends the server's process.
        with anyio.move_on_after(0 if self._closing.is_set() else seconds) as self._scope:
            me = types.Implementation(name="capsand", version=importlib.metadata.version("capsand"))
            # The SDK's check of a result would run the server's regular expressions in the host.
            client = Client(self._transport(), client_info=me, validate_tool_results=False)
            async with client:
                tools = await _list_tools(client)
                self._scope.deadline = float("inf")
                self._client = client
                try:
                    self._listed.set_result(tools)
                    await self._closing.wait()
                finally:
                    self._client = None

    @contextlib.asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        place = self._entry.place
        async with contextlib.AsyncExitStack() as stack:
            if isinstance(place, Command):
                transport = stdio_client(_parameters(place), cast(TextIO, sys.__stderr__))
            elif place.is_sse:
                transport = sse_client(place.url, place.headers, sse_read_timeout=float("inf"))
            else:
                http = httpx2.AsyncClient(headers=place.headers, timeout=_HTTP_TIMEOUT)
                await stack.enter_async_context(http)
                transport = streamable_http_client(
                    place.url, http_client=http, keep_open_on_network_error=True
                )
            yield await stack.enter_async_context(transport)


def _parameters(command: Command) -> StdioServerParameters:
    if (depth := int(os.environ.get(_DEPTH, 0))) >= _DEEPEST:
        raise ValueError("servers that connect to servers seem to form a circle")
    env = command.env | {_DEPTH: str(depth + 1)}
    program, *args = command.words
    return StdioServerParameters(command=program, args=args, env=env, cwd=command.cwd)


async def _list_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    while client.server_capabilities.tools is not None:
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if len(tools) > MOST_TOOLS:
            raise ValueError(f"it has over {MOST_TOOLS} tools")
        if not (cursor := page.next_cursor):
            break
    return tools


def _cause_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, httpx2.HTTPStatusError):  # its text holds the URL
        return f"HTTP status {error.response.status_code}"
    return printable(shortened(str(error) or type(error).__name__, 500)).rstrip(".")
