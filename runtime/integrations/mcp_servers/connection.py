"""A connection to one server. It has its own thread, so any thread or event loop can call it.

A server at a URL forgets its sessions when it restarts, and the next call then begins a new one.
A call is sent a second time only if the server has answered that it does not know the session.
"""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import importlib.metadata
import os
import sys
import threading
from collections.abc import AsyncIterator
from typing import Any, TextIO, cast

import anyio
import attrs
import httpx2
from anyio.abc import TaskStatus
from mcp import Client, MCPError, SessionNotFoundError, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from ....sandbox.results import Err
from ...runs.transcript import printable, shortened
from .config import Command, Entry

_MOST_TOOLS = 1000
# This variable counts nested connections, to stop configurations that start each other in a cycle.
_DEPTH, _DEEPEST = "CAPSAND_CONNECT_DEPTH", 3
_SECONDS_TO_LEAVE = 5
_HTTP_TIMEOUT = httpx2.Timeout(30, read=None)  # the run's time limit bounds a call
# Holds the last HTTP response to a task's requests. The SDK's errors leave out the status.
_RESPONSES = contextvars.ContextVar[list[httpx2.Response]]("responses")


@attrs.define
class _Session:
    client: Client
    calls: int = 0  # in progress. A stale session stays open until they are all answered
    is_stale: bool = False
    is_over: asyncio.Event = attrs.Factory(asyncio.Event)


class Connection:
    def __init__(self, name: str, entry: Entry, seconds: float) -> None:
        """Start connecting in the background."""
        self._name = name
        self._entry = entry
        self._is_open = False
        self._sessions: list[_Session] = []  # the last is the current one
        self._connecting = asyncio.Lock()
        self._first_responses: list[httpx2.Response] = []
        self._listed: concurrent.futures.Future[list[types.Tool]] = concurrent.futures.Future()
        self._loop = asyncio.new_event_loop()
        self._scope: anyio.CancelScope | None = None
        self._closing = asyncio.Event()
        self._thread = threading.Thread(
            target=self._run, args=[seconds], name="capsand-mcp", daemon=True
        )
        self._thread.start()

    def tools(self) -> list[types.Tool]:
        """Return the server's tools once it is connected, or raise ConnectionError."""
        return [tool for tool in self._listed.result() if self._entry.offers(tool.name)]

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult | Err:
        if not self._is_open:
            return self._lost("is no longer connected")
        try:
            work = asyncio.run_coroutine_threadsafe(self._call(tool, arguments), self._loop)
            return await asyncio.wrap_future(work)
        except Exception as error:  # its message may hold the URL, which may hold a secret
            return self._lost(f"gave no valid answer ({type(error).__name__})")

    def start_closing(self) -> None:
        def stop() -> None:
            self._closing.set()
            if self._scope:
                self._scope.deadline = self._loop.time() + _SECONDS_TO_LEAVE * self._is_open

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
            cause = _cause_of(error) + _status_in(self._first_responses)
        finally:
            if not self._listed.done():
                message = f"the MCP server {self._name!r} could not be connected: {cause}"
                advice = 'Correct its entry, or give it "disabled": true.'
                self._listed.set_exception(ConnectionError(f"{message}. {advice}"))

    async def _hold(self, seconds: float) -> None:
        _RESPONSES.set(self._first_responses)
        # Not `Task.cancel`, which could interrupt the SDK while it ends the server's process.
        with anyio.move_on_after(0 if self._closing.is_set() else seconds) as self._scope:
            async with anyio.create_task_group() as self._keepers:
                try:
                    tools = await _list_tools((await self._current_session()).client)
                    self._scope.deadline, self._is_open = float("inf"), True
                    self._listed.set_result(tools)
                    await self._closing.wait()
                finally:
                    self._is_open = False
                    for session in self._sessions:
                        session.is_over.set()

    async def _current_session(self) -> _Session:
        """Return a live session. Calls that find it stale at the same time share its successor."""
        async with self._connecting:
            if not self._sessions or self._sessions[-1].is_stale:
                session = await self._keepers.start(self._keep_session)
                self._sessions = [*(s for s in self._sessions if s.calls), session]
            return self._sessions[-1]

    async def _keep_session(self, *, task_status: TaskStatus[_Session]) -> None:
        """Hold a session open. The SDK's client must be exited by the task that entered it."""
        me = types.Implementation(name="capsand", version=importlib.metadata.version("capsand"))
        # The SDK's check of a result would run the server's regular expressions in the host.
        session = _Session(Client(self._transport(), client_info=me, validate_tool_results=False))
        has_started = False
        try:
            async with session.client:
                task_status.started(session)
                has_started = True
                await session.is_over.wait()
        except Exception:
            if not (has_started and self._is_open):
                raise
            session.is_stale |= not isinstance(self._entry.place, Command)

    async def _call(
        self, tool: str, arguments: dict[str, Any], *, may_resend: bool = True
    ) -> types.CallToolResult | Err:
        responses: list[httpx2.Response] = []
        _RESPONSES.set(responses)
        try:
            session = await self._current_session()
        except Exception:
            return self._lost(f"could not be connected again{_status_in(responses)}")
        responses.clear()
        session.calls += 1
        try:
            return await session.client.call_tool(tool, arguments)
        except SessionNotFoundError:
            session.is_stale = True
        except MCPError as error:
            place = self._entry.place
            if error.code == types.CONNECTION_CLOSED:
                # An SSE session ends with its stream. Other sessions may survive a network error.
                session.is_stale |= not isinstance(place, Command) and place.is_sse
                return self._lost("was disconnected, so the call may or may not have run")
            # Many servers give 400 for a session that they don't know, but so may a tool's failure.
            session.is_stale |= any(
                each.status_code == 400 and "mcp-session-id" in each.request.headers
                for each in responses
            )
            return Err(error.message + _status_in(responses), "tool_error")
        finally:
            session.calls -= 1
            if session.is_stale and not session.calls:
                session.is_over.set()
        if may_resend:  # the server refused the session, so it has not run the tool
            return await self._call(tool, arguments, may_resend=False)
        return self._lost("did not know the session that it had just begun (HTTP status 404)")

    def _lost(self, what: str) -> Err:
        return Err(f"The MCP server '{self._name}' {what}.", "io_error")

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
                http.event_hooks["response"].append(_note_response)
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
    """List every page of tools.

    An empty cursor is valid, so it is followed. A server that meant it as the end of the list then
    either refuses it or starts over.
    """
    tools: dict[str, types.Tool] = {}
    cursor: str | None = None
    asked: set[str | None] = set()
    while client.server_capabilities.tools is not None and cursor not in asked:
        asked.add(cursor)
        try:
            page = await client.list_tools(cursor=cursor)
        except MCPError as error:
            if cursor == "" and error.code == types.INVALID_PARAMS:
                break
            raise
        tools |= {tool.name: tool for tool in page.tools}
        if len(tools) > _MOST_TOOLS:
            raise ValueError(f"it has over {_MOST_TOOLS} tools")
        cursor = page.next_cursor
    return list(tools.values())


async def _note_response(response: httpx2.Response) -> None:
    if response.request.method == "POST" and (responses := _RESPONSES.get(None)) is not None:
        responses[:] = [response]


def _status_in(responses: list[httpx2.Response]) -> str:
    return "".join(f" (HTTP status {each.status_code})" for each in responses if each.is_error)


def _cause_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, httpx2.HTTPStatusError):  # its text holds the URL
        return f"HTTP status {error.response.status_code}"
    return printable(shortened(str(error) or type(error).__name__, 500)).rstrip(".")
