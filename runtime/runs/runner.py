"""`Runner`: the internal API of a runtime, which tools, batches and integrations also use."""

import contextlib
import weakref
from collections.abc import Mapping

import attrs

from ...sandbox.protocol import messages
from ..outcome import Outcome
from ..session import Session
from .files import new_client
from .grants import Grant, Terms
from .interpreter import Interpreter
from .job import Job
from .script_pool import script_pools


def perform_once(job: Job, task: str) -> Outcome:
    """Run or check a script in a fresh worker, with files that last for this job only."""
    with contextlib.closing(new_client(job.terms)) as files:
        return Interpreter(job.terms, task, files).perform(job)


class Runner:
    def __init__(self, terms: Terms) -> None:
        self._terms: Terms | None = terms
        self._sessions: weakref.WeakSet[Session] = weakref.WeakSet()

    @property
    def terms(self) -> Terms:
        if (terms := self._terms) is None:
            raise RuntimeError("this SandboxRuntime is closed")
        return terms

    def run(self, job: Job, *, atomic: bool = False) -> Outcome:
        return job.gate.around(lambda: self._perform(job, atomic))

    async def arun(self, job: Job, *, atomic: bool = False) -> Outcome:
        return await job.in_thread(lambda: self._perform(job, atomic), job.gate)

    def session(
        self, more_grants: Mapping[str, Grant] | None = None, *, staged: bool = False
    ) -> Session:
        terms = self.terms
        if more_grants:
            terms = attrs.evolve(terms, grants={**terms.grants, **more_grants})
        return self.session_on(terms, staged=staged)

    def session_on(self, terms: Terms, *, staged: bool = False) -> Session:
        """Open a session under other terms. It is still closed with the runtime."""
        return Session(terms, staged, self._sessions)

    def close(self) -> None:
        terms, self._terms = self._terms, None
        for session in list(self._sessions):
            session.close()
        if terms:
            terms.gate.abolish()  # wake the queued runs, which then find the runtime closed
            script_pools.release(terms.pool)

    def _perform(self, job: Job, atomic: bool) -> Outcome:
        _ = self.terms  # raises if the runtime was closed while the job waited
        if not atomic:
            return perform_once(job, messages.RUN)
        from .staged import perform_atomically

        return perform_atomically(job)
