"""A runtime as capsand's own tools, batches and integrations use it."""

import weakref
from collections.abc import Mapping

import attrs

from ..sandbox import messages
from .grants import Grant, Terms
from .interpreter import Interpreter
from .job import Job
from .outcome import Outcome
from .session import Session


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
        return job.gate.around(lambda: _perform(job, atomic))

    async def arun(self, job: Job, *, atomic: bool = False) -> Outcome:
        return await job.in_thread(lambda: _perform(job, atomic), job.gate)

    def session(
        self, more_grants: Mapping[str, Grant] | None = None, *, staged: bool = False
    ) -> Session:
        terms = self.terms
        if more_grants:
            terms = attrs.evolve(terms, grants={**terms.grants, **more_grants})
        self._sessions.add(session := Session(terms, staged))
        return session

    def close(self) -> None:
        self._terms = None
        for session in list(self._sessions):
            session.close()


def _perform(job: Job, atomic: bool) -> Outcome:
    if not atomic:
        return Interpreter(job.terms, messages.RUN).perform(job)
    from .staged import perform_atomically

    return perform_atomically(job)
