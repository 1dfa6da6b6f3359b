"""The agent tools of a workspace, over MCP's streamable HTTP.

No MCP session is kept: each POST stands alone, and its tool call ends with it. A script's state is
in the workspace's own named sessions, the same as for `runs`.
"""

import asyncio
import contextvars
import copy
from collections.abc import Mapping
from typing import Any, cast

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from sse_starlette.sse import AppStatus
from starlette.types import Message

from ..integrations.mcp import server_for
from ..job import Job
from ..outcome import Outcome
from ..tools.access import Progress
from ..tools.answers import Answer, failure_answer
from ..tools.scripts import Scripts
from ..tools.toolbox import Toolbox
from .call import Call
from .refusals import Refusal
from .service import Service
from .sessions import NamedSession
from .threads import on_thread
from .workspace import Workspace

_CALL: contextvars.ContextVar[Call] = contextvars.ContextVar("capsand_call")
AppStatus.disable_automatic_graceful_drain()  # type: ignore[no-untyped-call]  # or SIGTERM would cut calls off


async def serve_tools(service: Service, call: Call, workspace: Workspace) -> None:
    unread = [body := await call.json()]
    await workspace.open()
    if workspace.tool_server is None:
        workspace.tool_server = await on_thread(lambda: server_for(_Tools(service, workspace)))

    async def receive() -> Message:
        if not unread:
            await asyncio.Event().wait()  # if the client goes, the call is cancelled
        return {"type": "http.request", "body": unread.pop()}

    _CALL.set(call)
    manager = StreamableHTTPSessionManager(
        workspace.tool_server, stateless=True, max_request_body_size=len(body) + 1
    )
    async with manager.run():
        await manager.handle_request(call.scope, receive, call.send)


class _Tools(Toolbox):
    """Its calls wait in the service's queue, and use the service's sessions."""

    def __init__(self, service: Service, workspace: Workspace) -> None:
        super().__init__(workspace.runner, over_mcp=True)
        self._service, self._workspace = service, workspace

    async def acall(self, name: str, arguments: Mapping[str, Any], progress: Progress) -> Answer:
        service, workspace = self._service, self._workspace
        asked = arguments.get("session") if name == "run_task" else None
        try:
            with service.sessions.using(
                workspace, asked if type(asked) is str else None
            ) as session:
                tools = copy.copy(self)
                tools._scripts = cast(Scripts, _Script(service, workspace, session, _CALL.get()))
                async with service.place(workspace.name, session):
                    return await on_thread(
                        lambda: tools.call(name, arguments, progress), service.run_threads
                    )
        except Refusal as refusal:
            return failure_answer(refusal)


class _Script:
    """Stands in for `Scripts`, in one call whose session has been found already."""

    def __init__(
        self, service: Service, workspace: Workspace, session: NamedSession | None, call: Call
    ) -> None:
        self._service, self._runner, self._session = service, workspace.runner, session
        self._call = call

    def run(self, code: str, _: str | None) -> Outcome:
        def run() -> Outcome:
            if self._session:
                return self._session.run(code)
            return self._runner.run(Job(self._runner.terms, code))

        return self._service.counted(self._call, run)
