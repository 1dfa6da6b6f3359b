"""The broker: the only way from a script, or from an agent tool, to a capability.

A call is counted against the limits, looked up in its handle's table of members, and bound to that
member's signature. It is then logged and admitted, by `on_call` and `read_only`. Only then does the
capability run. Its result or exception is encoded as a frame, with the host's paths removed from
error messages.
"""

import builtins
import contextlib
import functools
import inspect
import itertools
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...capabilities.built_in import INTERFACES, member_named
from ...capabilities.core.follow_ups import CALLED, FollowUp
from ...capabilities.core.interface import Arguments, Member
from ...capabilities.core.refusals import Unreadable
from ...capabilities.filesystem import FileSystem, directory_of
from ...capabilities.fs.text import advice_on_encoding
from ...sandbox import paths
from ...sandbox.host.file_client import FileClient
from ...sandbox.protocol import messages, supervision, wire
from ...sandbox.results import Err, UnwrapError
from ..outcome import Call
from ..runs.grants import Terms
from ..runs.job import Job
from ..runs.transcript import shortened
from .call_log import bounded_call, describe_call, from_the_top, real_paths
from .handles import Handles, Held
from .host_paths import without_host_paths

if TYPE_CHECKING:
    from .overlap import Overlap

_MOST_LOGGED = supervision.MOST_CALLS_LOGGED
_CLOSED = "this handle is closed; open it again"


class LimitPassed(Exception):
    """Ends the run with a failure of kind `limit`."""


class _Denied(UnwrapError):
    """`on_call` or `read_only` refused the call. A script sees PermissionError, for any code."""


class Broker:
    """Serves one run, or one step of a session."""

    def __init__(self, terms: Terms, job: Job, handles: Handles, files: FileClient) -> None:
        self.handles = handles
        self._log: list[tuple[float, Call]] = []  # each with its time
        self.overlap: Overlap | None = None  # made for the first call that needs it
        self._terms = terms
        self._job = job
        self._files = files
        self._is_log_full = self._is_cancelling = False

    def call(self, call: messages.Call, *, stale: bool, may_overlap: bool = False) -> bytes:
        """Make a script's call, and return the frame that answers it.

        `stale` says that one of the arguments is a closed handle. With `may_overlap`, an async
        capability is left running, and the answer is a `Pending` ticket.
        """
        number, name, args, kwargs = call
        held = self.handles.find(number)
        self._count()
        if held is None or stale:
            is_closed_again = name == "close" and not stale
            return _returned(None) if is_closed_again else _raised(ValueError, _CLOSED)
        if name not in held.interface.members:
            raise wire.Malformed("a member that was never granted")
        settle: Callable[[Any], object] = self._job.settle
        if may_overlap and name != "close":
            settle = functools.partial(self._leave_running, held, call)
        return self._answer(
            held, call, settle, lambda: self._dispatch(held, name, args, kwargs, settle, number)
        )

    def collect(self, ticket: int) -> bytes:
        """Return the frame that answers an async call that was left running."""
        answer = None if self.overlap is None else self.overlap.take(ticket)
        return answer or _raised(RuntimeError, "the call was cancelled when its step ended")

    def cancel(self, ticket: int) -> None:
        """Cancel an async call. If it has finished, abandon the handles that it returned."""
        issued, self._is_cancelling = self.handles.issued, True
        with contextlib.suppress(LimitPassed):
            self.collect(ticket)
        self._is_cancelling = False
        self.handles.take_back(since=issued)

    def end_calls(self) -> None:
        """Cancel the async calls that are still running as the step ends."""
        if (overlap := self.overlap) is not None:
            for ticket in overlap.tickets():
                self.cancel(ticket)
            self.overlap = None
            overlap.close()

    def help(self, name: str) -> bytes:
        from ..describe.prompt import help_on

        self._count()
        return _returned(help_on(self._terms, name))

    def call_for_host(self, held: Held, name: str, args: tuple[object, ...]) -> object:
        """Make an agent tool's call, counted and admitted like a script's.

        Any failure becomes an `Err`, which is raised as UnwrapError if the member returns no
        Result.
        """
        self._count()
        try:
            value = self._dispatch(held, name, args, {}, self._job.settle)
            return Err(self.reword(value.error, args), value.code) if type(value) is Err else value
        except (UnwrapError, Unreadable) as refusal:
            error, code = refusal.error, refusal.code
        except (Exception, SystemExit) as cause:  # from the application's reader or engine
            error, code = f"{held.label}.{name} raised {type(cause).__name__}: {cause}", "io_error"
        failure = Err(self.reword(error, args), code)
        return failure if held.interface.members[name].returns_result else failure.unwrap()

    def advise_on_encoding(self, sample: bytes) -> bytes:
        self._count()
        return _returned(advice_on_encoding(sample))

    def judge_file_call(self, asked: supervision.Ask) -> tuple[str, str] | None:
        """Ask `on_call` about a call of `open`, `os` or native code. Return the denial, if any."""
        if (denial := self._ask_on_call(Call(*asked))) is None:
            return None
        return self.reword(denial.error, asked.paths), denial.code

    def whole_log(self, file_calls: list[supervision.Logged]) -> list[Call]:
        """Merge the supervisor's file calls into the log by time, and return its first entries."""
        log = self._log
        if file_calls:
            logged = (
                (each[0], bounded_call(Call(*each[1:]), must_copy=False)) for each in file_calls
            )
            log = sorted([*log, *logged], key=lambda entry: entry[0])[:_MOST_LOGGED]
        meters = self._files.meters
        made = meters[supervision.CAPABILITY_CALLS] + meters[supervision.FILE_CALLS]
        if len(log) == _MOST_LOGGED and (self._is_log_full or made > _MOST_LOGGED):
            self._job.context.output.warn(f"Only the first {_MOST_LOGGED} calls are in the log.")
        return [call for _, call in log]

    def reword(
        self, message: str, args: tuple[object, ...] = (), kwargs: Arguments | None = None
    ) -> str:
        """Shorten a message and remove the host's paths. Names that the script knows are kept."""
        keywords = itertools.chain.from_iterable((kwargs or {}).items())
        given = itertools.islice(itertools.chain(args, keywords), 40)
        known = [*given, paths.DATA_ROOT, paths.SCRATCH_ROOT, *self._terms.mounts.points]
        return without_host_paths(
            shortened(message, 10_000),
            self._terms.directory.host_paths,
            [item for item in known if isinstance(item, str)],
            hides_all=self._terms.calls_application,
        )

    def _count(self) -> None:
        meters = self._files.meters
        meters[supervision.CAPABILITY_CALLS] = calls = meters[supervision.CAPABILITY_CALLS] + 1
        if calls + meters[supervision.FILE_CALLS] > self._job.limits.calls:
            raise LimitPassed(f"A run may make {self._job.limits.calls} capability calls.")

    def _answer(
        self,
        held: Held,
        call: messages.Call,
        settle: Callable[[Any], object],
        perform: Callable[[], object],
    ) -> bytes:
        """Call `perform`, and encode its result or its exception as a frame for the script."""
        _, name, args, kwargs = call
        member, issued = held.interface.members[name], self.handles.issued
        try:
            value = perform()
            while type(value) is FollowUp:
                value = None if self._is_cancelling else self._follow_up(held, value, settle)
            if type(value) is messages.Pending:
                return messages.frame(value)
            if isinstance(value, Err):
                value = Err(self.reword(value.error, args, kwargs), value.code)
            answer = _returned(value, self.handles.adapt)
            issued = self.handles.issued  # the answer will be sent, so its handles stay
            return answer
        except LimitPassed:
            raise
        except wire.TooLarge as error:
            raise LimitPassed(f"{_label(held, name)} gave too much: {error}.") from None
        except UnwrapError as refusal:
            message = self.reword(refusal.error, args, kwargs)
            if member.returns_result:
                return _returned(Err(message, refusal.code))
            denied = isinstance(refusal, _Denied) or refusal.code == "permission_denied"
            return _raised(PermissionError if denied else RuntimeError, message)
        except (Exception, SystemExit) as error:  # argparse exits on a bad argument
            text = self.reword(_text_of(error), args, kwargs)
            return _raised(type(error), f"{_label(held, name)}: {text}")
        finally:
            if issued != self.handles.issued:
                self.handles.take_back(since=issued)

    def _dispatch(
        self,
        held: Held,
        name: str,
        args: tuple[object, ...],
        kwargs: Arguments,
        settle: Callable[[Any], object],
        number: int = -1,
    ) -> object:
        """Check the arguments, admit the call and make it. `settle` receives the raw result.

        `number` is the handle's number for a script's call, and -1 for a tool's.
        """
        member = held.interface.members[name]
        arguments = member.bind(args, kwargs)
        if not (member.traits.paths and self._judges_by_path(member, arguments)):
            return self._admit_and_call(held, name, arguments, settle, number)
        # Pause the script's file calls. Otherwise another of its threads could change a link
        # between the verdict on a path and the use of that path.
        self._files.tell(supervision.Hold(True))
        try:
            return self._admit_and_call(held, name, arguments, settle, number)
        finally:
            with contextlib.suppress(UnwrapError):
                self._files.tell(supervision.Hold(False))

    def _admit_and_call(
        self,
        held: Held,
        name: str,
        arguments: dict[str, Any],
        settle: Callable[[Any], object],
        number: int,
    ) -> object:
        member, folder = held.interface.members[name], None
        if member.traits.paths and number >= 0:  # a script's paths start at its working directory
            folder = self._files.working_folder
            if not (folder and self._uses_working_directory(held)):
                own_folder = None if isinstance(held.target, FileSystem) else folder
                for parameter in member.traits.paths:
                    arguments[parameter] = from_the_top(arguments[parameter], own_folder)
                folder = None
        self._admit(held, name, arguments, folder)
        if name == "close" and number >= 0:
            self.handles.forget(number)
        if member.is_async:
            settle = functools.partial(_settle_as_called, held.target, settle)
        if not self._job.limits.waiting_seconds or held.interface in INTERFACES:
            return settle(member.call(held.target, arguments))
        with self._job.clock.waiting():
            return settle(member.call(held.target, arguments))

    def _follow_up(self, held: Held, call: FollowUp, settle: Callable[[Any], object]) -> object:
        """Count, log, admit and make a call that an earlier call led to, such as a redirect."""
        self._count()
        self._admit(held, call.member, call.arguments, None)
        with self._job.clock.waiting():
            return settle(call.proceed())

    def _leave_running(self, held: Held, call: messages.Call, value: Any) -> object:
        """Start an awaitable result in the background, and return its `Pending` ticket."""
        if not inspect.isawaitable(value):
            return value
        if self.overlap is None:
            from .overlap import Overlap

            self.overlap = Overlap(self._job)
        if len(self.overlap) >= messages.MOST_CALLS_AT_ONCE:
            return self._job.settle(value)
        again = functools.partial(self._leave_running, held, call)
        finish = functools.partial(self._answer, held, call, again)
        return messages.Pending(self.overlap.start(value, finish))

    def _judges_by_path(self, member: Member, arguments: Arguments) -> bool:
        """Return whether this call's paths can decide if it is admitted."""
        if self._terms.on_call:
            return True
        return bool(self._terms.no_writes) and member.effect(arguments) == "write"

    def _uses_working_directory(self, held: Held) -> bool:
        """Return whether the object itself resolves paths from the script's working directory."""
        if isinstance(held.target, FileSystem):
            return directory_of(held.target) is self._files.data
        return held.interface in INTERFACES and self._terms.directory is self._files.data

    def _admit(self, held: Held, name: str, arguments: dict[str, Any], folder: str | None) -> None:
        """Log the call, and raise _Denied unless both `on_call` and `read_only` allow it."""
        has_on_call, no_writes = bool(self._terms.on_call), self._terms.no_writes
        if self._is_log_full and not (has_on_call or no_writes):
            return
        member = held.interface.members[name]
        call = describe_call(_label(held, name), held, member, arguments, folder)
        if call.paths and self._judges_by_path(member, arguments):
            directory = self._files.data if folder else self._files.data.from_the_top()
            real = real_paths(call, map(arguments.get, member.traits.paths), directory)
            both = tuple(dict.fromkeys([*call.paths, *real]))
            call = Call(call.name, call.args, call.effect, both)
        if len(self._log) < _MOST_LOGGED:
            must_copy = has_on_call or bool(member.secrets or member.keywords)
            self._log.append((time.monotonic(), bounded_call(call, must_copy=must_copy)))
        else:
            self._is_log_full = True
        self._require_approval(call)
        if call.effect == "write" and no_writes:
            is_in_scratch = call.paths and all(map(paths.in_scratch, call.paths))
            if not (is_in_scratch and held.interface in INTERFACES):
                raise _Denied(no_writes, "permission_denied")
        # `fs.openPDF` passes its arguments to `pdfReader.open`, so `on_call` must allow both.
        if has_on_call and "." in (needed := member.traits.needs):
            delegate = member_named(needed)
            passed_on = dict(zip(delegate.signature.parameters, arguments.values(), strict=False))
            args = describe_call(needed, held, delegate, passed_on).args
            self._require_approval(Call(needed, args, call.effect, call.paths))

    def _require_approval(self, call: Call) -> None:
        if (denial := self._ask_on_call(call)) is not None:
            raise _Denied(denial.error, denial.code)

    def _ask_on_call(self, call: Call) -> Err | None:
        """Return the Err with which `on_call` denies the call, or None if it is allowed."""
        if (on_call := self._terms.on_call) is None:
            return None
        context, raised = self._job.context, None
        try:
            with self._job.clock.waiting():
                verdict = self._job.settle(on_call(call))
        except Exception as error:
            raised = type(error).__name__
        if context.deadline.has_passed:  # no call starts after its run's time
            context.output.warn(
                f"The run ended before on_call answered, so {call.name} was not called."
            )
            return Err("The run's time is up.", "resource_limit")
        if raised:
            context.output.warn(f"on_call raised {raised}, which denies the call.")
            return Err(f"{call.name} was denied.", "permission_denied")
        return verdict if isinstance(verdict, Err) else None


def _settle_as_called(target: object, settle: Callable[[Any], object], value: object) -> object:
    """Set `CALLED` while `settle` starts its task, which gets a copy of this context."""
    outer = CALLED.get()
    try:
        CALLED.set(target)
        return settle(value)
    finally:
        CALLED.set(outer)


def _label(held: Held, name: str) -> str:
    is_function = name == messages.FUNCTION
    return held.label if is_function else f"{held.label}.{name}"


def _text_of(error: BaseException) -> str:
    kind = type(error)
    try:
        text = str(error)
    except Exception:  # as for a KeyError that holds a script's huge int
        return kind.__name__
    # Only built-in exception classes reach the script, so the text names any other class.
    is_named = (
        kind.__module__.partition(".")[0] in ("builtins", "capsand") and kind is not SystemExit
    )
    return text if is_named else f"{kind.__name__}: {text}"


def _returned(value: object, adapt: wire.Adapt = wire.refuse) -> bytes:
    return messages.frame(messages.Returned(value), adapt)


def _raised(kind: type[BaseException], message: str) -> bytes:
    """Encode an exception as its nearest built-in class that takes only a message."""
    kind = kind if issubclass(kind, Exception) else RuntimeError
    simple = (c for c in kind.__mro__ if getattr(builtins, c.__name__, None) is c)
    nearest = next(c for c in simple if not issubclass(c, (UnicodeError, BaseExceptionGroup)))
    return messages.frame(messages.Raised(nearest.__name__, message))
