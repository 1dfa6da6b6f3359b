"""The workspaces that are in use. An idle one is closed, and leaves nothing in memory."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterator

from ..activity import Activity
from ..limits import ServiceLimits
from ..refusals import Refusal
from ..threads import on_thread, undisturbed
from ..web.call import Call
from .sessions import Sessions
from .workspace import Workspace


class Workspaces:
    def __init__(
        self, make: Callable[[str], Workspace], sessions: Sessions, limits: ServiceLimits
    ) -> None:
        self._make = make
        self._sessions = sessions
        self._limits = limits
        self._known: dict[str, Workspace] = {}  # the longest unused is first
        self._deleting: dict[str, asyncio.Task[bool]] = {}

    def __len__(self) -> int:
        return len(self._known)

    @contextlib.asynccontextmanager
    async def using(self, name: str, call: Call) -> AsyncIterator[Workspace]:
        """Yield a workspace for a request. Deleting the workspace meanwhile aborts the request."""
        while deletion := self._deleting.get(name):
            await asyncio.wait([deletion])
        workspace = self._known[name] = self._known.get(name) or self._make(name)
        with self.keeping(workspace, call):
            yield workspace

    @contextlib.contextmanager
    def keeping(self, workspace: Workspace, user: Activity) -> Iterator[None]:
        """Keep a workspace open for a request, or for a run that may outlive its request."""
        name = workspace.name
        workspace.calls.add(user)
        try:
            yield
        finally:
            workspace.calls.remove(user)
            workspace.last_used = time.monotonic()
            if self._known.get(name) is workspace:
                del self._known[name]
                if workspace.is_open or workspace.calls:
                    self._known[name] = workspace
            if len(self._known) > self._limits.max_idle_runtimes:
                self.close_idle()

    def close_idle(self) -> None:
        unused = (each for each in self._known.values() if not each.calls)
        idle = [each for each in unused if not self._sessions.has_any_in(each)]
        too_many = len(idle) - self._limits.max_idle_runtimes
        long_ago = time.monotonic() - self._limits.idle_seconds
        for position, workspace in enumerate(idle):
            if position < too_many or workspace.last_used < long_ago:
                self._known.pop(workspace.name).close()

    async def delete(self, workspace: Workspace, call: Call) -> bool:
        """Delete a workspace, and return whether it existed. New requests for it wait meanwhile."""
        del self._known[workspace.name]
        others = workspace.calls - {call}
        for other in others:
            message = "The workspace was deleted while this request was under way."
            other.abort(Refusal(409, "workspace_deleted", message, "Start again in a new one."))

        async def erase() -> bool:
            try:
                for other in others:
                    await other.ended.wait()
                await self._sessions.delete_awake(workspace)
                workspace.close()
                return await on_thread(workspace.erase)
            finally:
                del self._deleting[workspace.name]

        deletion = self._deleting[workspace.name] = asyncio.create_task(erase())
        return await undisturbed(deletion)
