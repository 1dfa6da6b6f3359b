"""The named sessions of all workspaces. One that has lost its state says so in its next step."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Any

import attrs

from ....capabilities.core.context import current_run
from ....sandbox.results import UnwrapError
from ...outcome import Outcome
from ...session import Session
from ..limits import ServiceLimits
from ..refusals import Refusal, invalid, too_many
from ..threads import on_thread, undisturbed
from .records import Record
from .workspace import Workspace

LONGEST_NAME = 200
_LOST = (
    "This session's earlier names and handles were lost, since it was idle too long, the service "
    "was restarted or a step had to be killed. This step started clean. The files are still there."
)


class NamedSession:
    def __init__(self, name: str, session: Session, record: Record) -> None:
        self.name = name
        self.users = 0
        self.expiry: asyncio.TimerHandle | None = None
        self.has_begun = self.is_closed = False
        self._session = session
        self._record = record
        self._is_abandoned = self._must_tell = False

    def run(self, code: str, *, is_command: bool = False, **options: Any) -> Outcome:
        """On a thread, and one step at a time."""
        self._is_abandoned = False
        if not self.has_begun:
            self.has_begun = True
            with contextlib.suppress(UnwrapError):  # a full disk need not stop a step
                self._must_tell = self._record.note_session(self.name, is_open=True)
        try:
            outcome = (self._session.exec if is_command else self._session.run)(code, **options)
        except RuntimeError:
            if not self.is_closed:
                raise
            message = "The session was deleted while this step waited."
            raise Refusal(409, "session_deleted", message, "Send it again for a new one.") from None
        if self._must_tell:
            outcome = attrs.evolve(outcome, warnings=[_LOST, *outcome.warnings], state_lost=True)
        is_unheard = self._is_abandoned or current_run().deadline.is_cancelled
        self._must_tell = is_unheard and outcome.state_lost
        return outcome

    def interrupt(self) -> None:
        self._session.interrupt()

    def abandon_step(self) -> None:
        """Its client has gone. To interrupt it keeps the state, where a kill would lose it."""
        self._is_abandoned = True
        self.interrupt()

    def close(self) -> None:
        self.is_closed = True
        self._session.close()


class Sessions:
    def __init__(self, limits: ServiceLimits) -> None:
        self._limits = limits
        self._open: dict[Workspace, dict[str, NamedSession]] = {}
        self._closing: dict[asyncio.Task[None], Workspace] = {}

    def __len__(self) -> int:
        return sum(map(len, list(self._open.values())))  # a copy, since a thread may ask

    def find(self, workspace: Workspace, name: str) -> NamedSession | None:
        return self._open.get(workspace, {}).get(name)

    def has_any_in(self, workspace: Workspace) -> bool:
        return workspace in self._open or workspace in self._closing.values()

    @contextlib.contextmanager
    def using(self, workspace: Workspace, name: str | None) -> Iterator[NamedSession | None]:
        if not name:
            yield None
            return
        session = self.find(workspace, name) or self._begin(workspace, name)
        session.users += 1
        if session.expiry:
            session.expiry.cancel()
        try:
            yield session
        finally:
            session.users -= 1
            if not session.users and self.find(workspace, name) is session:
                idle = self._limits.idle_seconds if session.has_begun else 0
                loop = asyncio.get_running_loop()
                session.expiry = loop.call_later(idle, self._end, workspace, name)

    async def close(self, workspace: Workspace, name: str | None = None) -> None:
        """That one, or all of the workspace's."""
        for each in list(self._open.get(workspace, ())):
            if name in (each, None):
                self._end(workspace, each)
        if closing := [task for task, owner in self._closing.items() if owner is workspace]:
            await undisturbed(asyncio.wait(closing))

    def _begin(self, workspace: Workspace, name: str) -> NamedSession:
        if len(name) > LONGEST_NAME:
            raise invalid(f"A session's name may have {LONGEST_NAME} characters.")
        advice = "Delete a session, use one that is open, or run without one."
        if len(self._open.get(workspace, ())) >= (most := self._limits.max_workspace_sessions):
            message = f"A workspace may have {most} sessions (--max-workspace-sessions)."
            raise too_many(message, advice)
        if len(self) >= (most := self._limits.max_sessions):
            raise too_many(f"The service may have {most} sessions (--max-sessions).", advice)
        session = NamedSession(name, workspace.runner.session(), workspace.record)
        self._open.setdefault(workspace, {})[name] = session
        return session

    def _end(self, workspace: Workspace, name: str) -> None:
        session = self._open[workspace].pop(name)
        if not self._open[workspace]:
            del self._open[workspace]
        if session.expiry:
            session.expiry.cancel()
        task = asyncio.create_task(on_thread(session.close))
        self._closing[task] = workspace
        task.add_done_callback(self._closing.pop)
