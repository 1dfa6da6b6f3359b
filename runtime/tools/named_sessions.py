"""The sessions that `run_task` and `run_command` keep under names that a model chooses.

A session starts when its name is first used. It ends after IDLE_SECONDS without a call, or when it
is the least recently used and a new session needs its place. The next call to it gets a warning.
"""

import threading
from collections import OrderedDict, deque

import attrs

from ...capabilities.core.refusals import refuse
from ...sandbox.host import forks
from ..outcome import Outcome
from ..runs.commands import command_for
from ..runs.job import Job
from ..runs.runner import Runner
from ..session import Session

MOST_SESSIONS = 8
IDLE_SECONDS = 15 * 60.0
_LONGEST_NAME = 200
_ENDED = "This session had expired, so its earlier names and handles are gone."


@attrs.define(eq=False)
class _Named:
    session: Session
    users: int = 0
    expiry: threading.Timer | None = None

    def cancel_expiry(self) -> None:
        if self.expiry:
            self.expiry.cancel()
            self.expiry = None


class Scripts:
    """Runs a script or a command, either alone or as a step of a named session."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._lock = forks.lock()
        self._open: OrderedDict[str, _Named] = OrderedDict()  # least recently used first
        self._ended: deque[str] = deque(maxlen=1000)

    def run(self, code: str, name: str | None, *, is_command: bool = False) -> Outcome:
        if not name:
            terms = self._runner.terms
            if is_command:
                return self._runner.run(Job(terms, "", command=command_for(terms, code)))
            return self._runner.run(Job(terms, code))
        if len(name) > _LONGEST_NAME:
            refuse("invalid_argument", f"A session's name may have {_LONGEST_NAME} characters.")
        named, had_ended = self._enter(name)
        try:
            outcome = (named.session.exec if is_command else named.session.run)(code)
        finally:
            self._leave(name, named)
        return attrs.evolve(outcome, warnings=[_ENDED, *outcome.warnings]) if had_ended else outcome

    def _enter(self, name: str) -> tuple[_Named, bool]:
        evicted = None
        with self._lock:
            if name not in self._open:
                if len(self._open) >= MOST_SESSIONS:
                    idle = [other for other, named in self._open.items() if not named.users]
                    if not idle:
                        refuse("resource_limit", f"{MOST_SESSIONS} sessions are running. Wait.")
                    evicted = self._remove(idle[0])
                self._open[name] = _Named(self._runner.session())
            named = self._open[name]
            named.users += 1
            named.cancel_expiry()
            if had_ended := name in self._ended:
                self._ended.remove(name)
        if evicted:
            evicted.close()
        return named, had_ended

    def _leave(self, name: str, named: _Named) -> None:
        with self._lock:
            named.users -= 1
            self._open.move_to_end(name)
            if not named.users:
                named.expiry = threading.Timer(IDLE_SECONDS, self._expire, [name, named])
                named.expiry.daemon = True
                named.expiry.start()

    def _expire(self, name: str, named: _Named) -> None:
        with self._lock:
            if named.expiry is not threading.current_thread():  # a call cancelled this timer
                return
            session = self._remove(name)
        session.close()

    def _remove(self, name: str) -> Session:
        named = self._open.pop(name)
        named.cancel_expiry()
        self._ended.append(name)
        return named.session
