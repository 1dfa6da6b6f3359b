"""The agent tools of a workspace, over MCP's streamable HTTP.

The transport is stateless: each POST stands alone, and its tool call ends with it. Scripts keep
their state in the workspace's named sessions, which `W/runs` uses too. A client of the older
protocol cancels a call with a second POST. It gets an MCP session id only so that its request ids
can be told apart from those of other clients.
"""

import asyncio
import contextlib
import contextvars
import copy
import re
import secrets
from collections.abc import Mapping
from typing import Any, cast

import pydantic_core
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from sse_starlette.sse import AppStatus
from starlette.types import Message

from ...integrations.mcp import server_for
from ...outcome import Outcome
from ...runs.commands import command_for
from ...runs.job import Job
from ...tools.access import Progress
from ...tools.answers import Answer, failure_answer
from ...tools.named_sessions import Scripts
from ...tools.toolbox import Toolbox
from ..refusals import Refusal
from ..service import Service
from ..state.session import NamedSession
from ..state.workspace import Workspace
from ..threads import on_thread
from ..web.call import Call

_CALL: contextvars.ContextVar[Call] = contextvars.ContextVar("capsand_call")
_ON_LOOPBACK = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")
_CLIENT_ID = "mcp-session-id"
# Otherwise SIGTERM would cut off the calls that are under way.
AppStatus.disable_automatic_graceful_drain()  # type: ignore[no-untyped-call]


async def serve_tools(service: Service, call: Call, workspace: Workspace) -> None:
    origin = call.headers.get("origin")
    if not (origin is None or origin in service.origins or _ON_LOOPBACK.fullmatch(origin)):
        advice = "Send no Origin, or have the service started with --allow-origin for it."
        raise Refusal(403, "permission_denied", "Pages of that Origin may not use MCP.", advice)
    unread = [body := await call.json()]
    await workspace.open()
    if workspace.tool_server is None:
        workspace.tool_server = await on_thread(lambda: server_for(_Tools(service, workspace)))

    method, request_id = await on_thread(lambda: _method_and_id(body))
    if client := call.headers.get(_CLIENT_ID):
        if method == "notifications/cancelled":
            for other in workspace.calls:
                if other.mcp_id == (client, request_id):
                    other.abort(Refusal(409, "cancelled", "The call was cancelled.", "Call again."))
        elif method == "tools/call":
            call.mcp_id, call.error_trailer = (client, request_id), lambda refusal: b""

    async def send(message: Message) -> None:
        if method == "initialize" and "headers" in message:
            client_id = _CLIENT_ID.encode(), secrets.token_hex(16).encode()
            message["headers"] = [*message["headers"], client_id]
        await call.send(message)

    async def receive() -> Message:
        if not unread:
            await asyncio.Event().wait()  # `Call` cancels this task if the client disconnects
        return {"type": "http.request", "body": unread.pop()}

    _CALL.set(call)
    manager = StreamableHTTPSessionManager(
        workspace.tool_server, stateless=True, max_request_body_size=len(body) + 1
    )
    async with manager.run():
        await manager.handle_request(call.scope, receive, send)


def _method_and_id(body: bytes) -> tuple[object, object]:
    """Return a JSON-RPC message's method, and the id of the request that it makes or cancels."""
    with contextlib.suppress(ValueError):  # the SDK will report the malformed message
        match pydantic_core.from_json(body):
            case {"method": method, "id": str(request_id) | int(request_id)}:
                return method, request_id
            case {"method": method, "params": {"requestId": str(request_id) | int(request_id)}}:
                return method, request_id
    return None, None


class _Tools(Toolbox):
    """A toolbox whose calls wait in the service's queue, and use the service's sessions."""

    def __init__(self, service: Service, workspace: Workspace) -> None:
        super().__init__(workspace.runner, over_mcp=True)
        self._service, self._workspace = service, workspace

    async def acall(self, name: str, arguments: Mapping[str, Any], progress: Progress) -> Answer:
        service, workspace = self._service, self._workspace
        asked = arguments.get("session") if name in ("run_task", "run_command") else None
        try:
            with service.sessions.using(
                workspace, asked if type(asked) is str else None
            ) as session:
                tools = copy.copy(self)
                tools._scripts = cast(Scripts, _Script(service, workspace, session, _CALL.get()))
                async with service.place(workspace.name, session):
                    return await on_thread(
                        lambda: tools.call(name, arguments, progress),
                        service.run_threads,
                        stop=session.abandon_step if session else None,
                    )
        except Refusal as refusal:
            return failure_answer(refusal)


class _Script:
    """Replaces `Scripts` for one tool call, whose session has already been looked up."""

    def __init__(
        self, service: Service, workspace: Workspace, session: NamedSession | None, call: Call
    ) -> None:
        self._service, self._runner, self._session = service, workspace.runner, session
        self._call = call

    def run(self, code: str, _: str | None, *, is_command: bool = False) -> Outcome:
        terms = self._runner.terms
        job = Job(terms, "", command=command_for(terms, code)) if is_command else Job(terms, code)
        return self._service.counted(self._call, lambda: (self._session or self._runner).run(job))
