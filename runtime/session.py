"""`Session`: scripts that share their names and handles, as the cells of a notebook do."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeVar
from weakref import WeakSet

from ..capabilities.core.context import RUNNING
from ..sandbox.host import forks
from ..sandbox.host.file_client import FileClient
from ..sandbox.protocol import messages
from ..sandbox.results import Ok, Result
from .outcome import Change, Outcome
from .runs.admission import Gate, Ticket
from .runs.commands import Text, command_for
from .runs.files import new_client
from .runs.grants import Terms
from .runs.interpreter import Interpreter
from .runs.job import SECONDS_TO_FINISH, Job, OnOutput

if TYPE_CHECKING:
    from .runs.staged import Staged

T = TypeVar("T")
_LOST_UNSEEN = "The session's earlier names and handles were lost, so this step started clean."
_NO_TRAPS = "that needs the kernel boundary, on a kernel that can trap system calls"


class Session:
    """From `SandboxRuntime.session()`. Steps run one at a time, in the order they were asked."""

    def __init__(self, terms: Terms, staged: bool, all_open: "WeakSet[Session]") -> None:
        """`all_open` has the sessions that its runtime will close."""
        self._files = new_client(terms, is_staged=staged)
        self._staged = _new_stage(self._files) if staged else None
        self._terms = terms
        self._turns = Gate(1)
        self._lock = forks.lock()
        self._interpreter: Interpreter | None = None
        self._running: Job | None = None
        self._lost_unseen = False  # no outcome could tell of it
        self._closed = False
        self._all_open = all_open
        all_open.add(self)
        self._untold: list[str] = []  # warnings for the next step

    def run(
        self,
        source: str,
        *,
        inputs: Mapping[str, Any] | None = None,
        seconds: float | None = None,
        on_output: OnOutput | None = None,
        stdin: str | bytes | None = None,
    ) -> Outcome:
        """Run one step, with the arguments of `SandboxRuntime.run`."""
        job = self._job(source, inputs, seconds, on_output, stdin)
        return Ticket(self._turns).around(lambda: self._step(job))

    async def arun(
        self,
        source: str,
        *,
        inputs: Mapping[str, Any] | None = None,
        seconds: float | None = None,
        on_output: OnOutput | None = None,
        stdin: str | bytes | None = None,
    ) -> Outcome:
        """As `run`. Cancelling it stops the worker, and so loses the session's state."""
        job = self._job(source, inputs, seconds, on_output, stdin)
        return await job.in_thread(lambda: self._step(job), Ticket(self._turns))

    def exec(
        self,
        command: str | Sequence[Text],
        *,
        stdin: str | bytes | None = None,
        cwd: Text | None = None,
        env: Mapping[str, str] | None = None,
        seconds: float | None = None,
        on_output: OnOutput | None = None,
    ) -> Outcome:
        """Run a program as a step, in the session's working directory and environment."""
        job = self._job(
            "", None, seconds, on_output, stdin, command=command_for(self._terms, command, cwd, env)
        )
        return Ticket(self._turns).around(lambda: self._step(job))

    async def aexec(
        self,
        command: str | Sequence[Text],
        *,
        stdin: str | bytes | None = None,
        cwd: Text | None = None,
        env: Mapping[str, str] | None = None,
        seconds: float | None = None,
        on_output: OnOutput | None = None,
    ) -> Outcome:
        """As `exec`. Cancelling it ends the step as `interrupt` does, so the state stays."""
        job = self._job(
            "", None, seconds, on_output, stdin, command=command_for(self._terms, command, cwd, env)
        )

        def stop() -> None:
            deadline = job.context.deadline
            (deadline.interrupt if self._running is job else deadline.cancel)()

        return await job.in_thread(lambda: self._step(job), Ticket(self._turns), stop)

    def fork(self) -> "Session":
        """Return a branch: an exact copy of this session as it is between two steps.

        It raises RuntimeError for what can't be copied, such as a running thread.
        """
        from .runs.branching import Branching

        job = self._job("", None, max(self._terms.limits.seconds, SECONDS_TO_FINISH))
        if not self._terms.pool.started.trapped:
            raise RuntimeError(f"The session can't be forked: {_NO_TRAPS}.")
        branch = Session(self._terms, self._files.is_staged, self._all_open)
        job.branching = branching = Branching(branch._files)

        def in_its_turn() -> None:
            failure = self._unseen_step(job).error
            if failure or job.is_unwanted or not self._interpreter:
                cause = failure.message.rstrip(".") if failure else "it has been closed"
                raise RuntimeError(f"The session can't be forked: {cause}.")
            branch._interpreter = self._interpreter.branch(branching)
            branch._untold = self._untold[:]

        try:
            Ticket(self._turns).around(in_its_turn)
        except BaseException:
            branch.close()
            raise
        return branch

    def interrupt(self) -> None:
        """End the step that is running, if one is, as a timeout would. May come from any thread."""
        if running := self._running:
            running.context.deadline.interrupt()

    @property
    def changes(self) -> list[Change]:
        """What `commit` would do. Empty unless the session is staged."""
        return self._between_steps(lambda staged: staged.changes(), [])

    def diff(self) -> str:
        """Those changes as a unified diff."""
        return self._between_steps(lambda staged: staged.diff(), "")

    def commit(self) -> Result[None]:
        """Let them all land. If another has changed one of those files, none does: `conflict`."""
        done: Result[None] = Ok(None)
        return self._between_steps(lambda staged: staged.commit(), done)

    def discard(self) -> None:
        """Forget those changes. The session's names stay."""
        self._between_steps(self._discard, None)

    def save(self, path: str | os.PathLike[str]) -> list[str]:
        """Write a file for `runtime.session(resume=path)`. Return the names that it lacks."""
        from .runs.saved_file import save

        return save(self._job(""), path, self._transfer)

    def close(self) -> None:
        """End the worker and close its handles. A running step is stopped, a stage discarded."""
        with self._lock:
            self._closed = True
            if running := self._running:
                return running.context.deadline.cancel()
        self._let_go()

    def __reduce_ex__(self, _: object) -> NoReturn:
        """`copy` and `pickle` both ask this, and either would share the worker."""
        raise TypeError("a Session can't be copied or pickled. Use its fork() or save().")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """Off the loop, so that the loop is free to await each handle's async `close`."""
        await Job(self._terms, "").in_thread(self.close, Ticket(Gate(1)))

    def _transfer(self, job: Job, transfer: messages.Transfer) -> Outcome:
        def in_its_turn() -> Outcome:
            self._require_open()
            if self._staged and self._staged.changes():
                raise RuntimeError("this Session has staged changes. Commit or discard them first.")
            untold = self._untold + [_LOST_UNSEEN] * self._lost_unseen
            job.transfer = transfer._replace(
                has_supervisor=self._files.is_attached, warnings=untold
            )
            return self._unseen_step(job)

        return Ticket(self._turns).around(in_its_turn)

    def _unseen_step(self, job: Job) -> Outcome:
        """The caller gets no outcome of such a step, so the next one gives its warnings."""
        outcome = self._step(job)
        self._untold = outcome.warnings[:]
        self._lost_unseen |= outcome.state_lost
        return outcome

    def _discard(self, staged: "Staged") -> None:
        still_open = staged.discard()
        if self._interpreter:
            self._interpreter.discarded += still_open

    def _between_steps(self, action: Callable[["Staged"], T], otherwise: T) -> T:
        self._job("")  # raises if that would wait for ever, or the session is closed
        if not (staged := self._staged):
            return otherwise

        def in_its_turn() -> T:
            self._require_open()  # closing it meanwhile has discarded the stage
            return action(staged)

        return Ticket(self._turns).around(in_its_turn)

    def _job(self, *request: Any, command: messages.Command | None = None) -> Job:
        self._require_open()
        if (running := self._running) and running.context is RUNNING.get():
            raise RuntimeError("a session's step can't wait for another step of the same session")
        return Job(self._terms, *request, command=command)

    def _step(self, job: Job) -> Outcome:
        try:
            return job.gate.around(lambda: self._perform(job))
        finally:
            self._running = None  # before the lock, the wait for which Ctrl-C may cut short
            with self._lock:
                is_closed = self._closed
            if is_closed:
                self._let_go()

    def _perform(self, job: Job) -> Outcome:
        with self._lock:
            self._require_open()
            if job.is_unwanted:  # cancelled while it waited
                return Outcome()
            self._running = job
        outcome = None
        while self._untold:
            job.context.output.warn(self._untold.pop(0))
        interpreter = self._live_interpreter(job)
        try:
            outcome = interpreter.perform(job)
            return outcome
        finally:
            self._lost_unseen = interpreter.has_ended and (
                job.context.deadline.is_cancelled or not outcome
            )

    def _live_interpreter(self, job: Job) -> Interpreter:
        old = self._interpreter
        if old and not old.has_ended and not old.is_inherited:
            return old
        if self._lost_unseen or (old and not old.has_ended):
            job.context.output.warn(_LOST_UNSEEN)
        self._interpreter = Interpreter(self._terms, messages.STEP, self._files)
        return self._interpreter

    def _let_go(self) -> None:
        with self._lock:
            interpreter, self._interpreter = self._interpreter, None
        is_live = interpreter and not interpreter.has_ended and not interpreter.is_inherited
        if interpreter and is_live and (failure := interpreter.close()):
            warnings.warn(failure.message, RuntimeWarning, stacklevel=3)
        if self._staged:
            self._staged.discard()
        self._files.close()

    def _require_open(self) -> None:
        if self._closed:
            raise RuntimeError("this Session is closed")


def run_as_step(session: Session, job: Job) -> Outcome:
    """For capsand's own service. The job's terms may have another `on_call`, and more grants."""
    return Ticket(session._turns).around(lambda: session._step(job))


def resumed(session: Session, path: str | os.PathLike[str]) -> Session:
    """Fill a new session from a saved file. If that fails, the session is closed."""
    from .runs.saved_file import resume

    try:
        resume(session._job(""), path, session._transfer)
    except BaseException:
        session.close()
        raise
    return session


def _new_stage(files: FileClient) -> "Staged":
    from .runs.staged import Staged

    return Staged(files)
