"""Decides which sessions, across all workspaces, are awake. Only an awake session has a worker.

A session wakes when one of its steps gets a place in the queue. If too many sessions are then
awake, the one that has been idle longest is saved to disk. The queue never runs more steps at once
than there may be awake sessions, so there is always an idle one to save, and no user is refused.

Saving runs the script's own pickling code, which may take a whole time limit. So each workspace
saves one session at a time. A slow save delays only the sessions of its own workspace that need to
wake, unless --max-runs workspaces are saving at once.
"""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, TypeVar

from ..limits import LONGEST_SESSION_NAME, ServiceLimits
from ..refusals import Refusal, invalid, too_many
from ..threads import on_thread, undisturbed
from .session import NamedSession
from .workspace import Workspace

T = TypeVar("T")
_POLL_SECONDS = 0.02


class Sessions:
    def __init__(self, limits: ServiceLimits) -> None:
        self._limits = limits
        self._known: dict[Workspace, dict[str, NamedSession]] = {}  # awake, or wanted by a request
        self._awake: dict[NamedSession, None] = {}  # the longest idle is first
        # The latest task that saves or deletes each session. The name's next use waits for it.
        self._leaving: dict[tuple[Workspace, str], asyncio.Task[Any]] = {}
        self._threads = ThreadPoolExecutor(limits.max_runs, "capsand-save")

    def __len__(self) -> int:
        return len(self._awake) + len(self._leaving)

    def find(self, workspace: Workspace, name: str) -> NamedSession | None:
        return self._known.get(workspace, {}).get(name)

    def has_any_in(self, workspace: Workspace) -> bool:
        return workspace in self._known or any(each is workspace for each, _ in self._leaving)

    async def states_in(self, workspace: Workspace) -> dict[str, str]:
        """Return the state of each session in the workspace, by name."""
        # A session can wake or be saved while the disk is read, so check memory before and after.
        before = self._states_in_memory(workspace)
        noted, saved = await on_thread(
            lambda: (workspace.record.sessions(), workspace.saved.names())
        )
        on_disk = dict.fromkeys(noted, "lost") | dict.fromkeys(saved, "saved")
        return on_disk | before | self._states_in_memory(workspace)

    @contextlib.contextmanager
    def using(self, workspace: Workspace, name: str | None) -> Iterator[NamedSession | None]:
        """Yield the session of that name, without waking it. Yield None if there is no name."""
        if not name:
            yield None
            return
        if len(name) > LONGEST_SESSION_NAME:
            raise invalid(f"A session's name may have {LONGEST_SESSION_NAME} characters.")
        if not (self._limits.max_sessions and self._limits.max_workspace_sessions):
            message = "The service has no sessions (--max-sessions, --max-workspace-sessions)."
            raise too_many(message, "Run without one.")
        session = self.find(workspace, name) or NamedSession(name, workspace)
        self._known.setdefault(workspace, {})[name] = session
        session.users += 1
        try:
            yield session
        finally:
            session.users -= 1
            self._forget_if_unused(session)

    @contextlib.asynccontextmanager
    async def awake(self, session: NamedSession) -> AsyncIterator[None]:
        """Let the session have a worker during the block. The caller must hold a queue place."""
        session.is_busy = True
        try:
            while session not in self._awake and self._must_wait(session):
                await asyncio.wait(self._leaving.values(), return_when=asyncio.FIRST_COMPLETED)
            self._touch(session)
            self._make_room(session.workspace)
            yield
        finally:
            session.is_busy = False
            if session in self._awake:
                del self._awake[session]
                if session.has_worker:
                    self._touch(session)
            self._make_room(session.workspace)

    async def fork(self, source: NamedSession, branch: NamedSession, threads: Executor) -> None:
        """Make `branch` a copy of `source`. The caller must be inside `awake(source)`."""
        while leaving := self._leaving.get((branch.workspace, branch.name)):
            await asyncio.wait([leaving])
        is_saved = await on_thread(lambda: branch.workspace.saved.find(branch.name))
        if not (is_saved or branch.has_begun or branch is source):
            copy = await on_thread(source.copy, threads)
            if not (branch.has_begun or branch.is_busy or branch.is_closed):
                branch.adopt(copy, source)
                self._touch(branch)
                await self._in_order(branch, lambda: branch.note(is_open=True))
                return
            await on_thread(copy.close)
        advice = "Choose another name, or delete that session first."
        raise Refusal(409, "session_exists", "A session has that name already.", advice)

    def save_idle(self, seconds: float) -> None:
        long_ago = time.monotonic() - seconds
        self._save([each for each in self._awake if each.last_used <= long_ago], len(self._awake))

    async def save_all(self) -> None:
        """Save every session. Wait for the busy ones, since a resume or a fork can't be stopped."""
        while self._awake or self._leaving:
            self.save_idle(0)
            await asyncio.sleep(_POLL_SECONDS)

    async def delete(self, workspace: Workspace, name: str) -> bool:
        """End a session and delete its saved files. Return False if there was no such session."""
        found = self.find(workspace, name)
        session = found or NamedSession(name, workspace)
        session.is_closed = True
        self._awake.pop(session, None)
        self._forget_if_unused(session)

        def erase() -> bool:
            session.close()
            return workspace.saved.remove(name) | session.note(is_open=False)

        return await undisturbed(self._in_order(session, erase)) or bool(found)

    async def delete_awake(self, workspace: Workspace) -> None:
        leaving = [task for (each, _), task in self._leaving.items() if each is workspace]
        deleting = [self.delete(workspace, name) for name in self._known.get(workspace, ())]
        await asyncio.gather(*leaving, *deleting, return_exceptions=True)

    def _states_in_memory(self, workspace: Workspace) -> dict[str, str]:
        states = {name: "saved" for each, name in self._leaving if each is workspace}
        for name, session in self._known.get(workspace, {}).items():
            if session in self._awake:
                states[name] = "running" if session.is_busy else "idle"
        return states

    def _touch(self, session: NamedSession) -> None:
        if not session.is_closed:
            self._awake[session], session.last_used = None, time.monotonic()

    def _make_room(self, workspace: Workspace) -> None:
        own = [each for each in self._awake if each.workspace is workspace]
        self._save(own, len(own) - self._limits.max_workspace_sessions)
        self._save(self._awake, len(self._awake) - self._limits.max_sessions)

    def _save(self, sessions: Iterable[NamedSession], count: int) -> None:
        """Start saving up to `count` idle sessions, preferring those with no step in the queue."""
        idle = (each for each in sessions if not each.is_busy)
        for session in sorted(idle, key=lambda each: each.users > 0)[:count] if count > 0 else ():
            del self._awake[session]
            self._in_order(session, session.save, self._threads)
            self._forget_if_unused(session)

    def _in_order(
        self, session: NamedSession, work: Callable[[], T], threads: Executor | None = None
    ) -> "asyncio.Task[T]":
        """Run `work` on a thread, after any earlier save or deletion of the session."""
        earlier = self._leaving.get(key := (session.workspace, session.name))

        async def in_its_turn() -> T:
            try:
                if earlier:
                    await asyncio.wait([earlier])
                async with session.workspace.saving if threads else contextlib.nullcontext():
                    return await on_thread(work, threads)
            finally:
                if self._leaving[key] is task:
                    del self._leaving[key]

        task = self._leaving[key] = asyncio.create_task(in_its_turn())
        return task

    def _must_wait(self, session: NamedSession) -> bool:
        """Return whether saves must finish first. They hold workers, so they must not pile up."""
        behind = Counter(workspace for workspace, _ in self._leaving)
        is_leaving = (session.workspace, session.name) in self._leaving
        return is_leaving or behind[session.workspace] > 1 or len(behind) >= self._limits.max_runs

    def _forget_if_unused(self, session: NamedSession) -> None:
        is_unused = session.is_closed or not (session.users or session in self._awake)
        if is_unused and self.find(session.workspace, session.name) is session:
            del self._known[session.workspace][session.name]
            if not self._known[session.workspace]:
                del self._known[session.workspace]
