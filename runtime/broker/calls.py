"""The broker holds all authority. It looks each call up, checks it, counts it and logs it."""

import builtins
import contextlib
import functools
import inspect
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
    """Ends the run as `limit`."""


class _Denied(UnwrapError):
    """By `on_call` or `read_only`, whatever the code."""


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
        """The frame that answers a call. If `stale`, an argument is a handle that was closed."""
        number, name, args, kwargs = call
        held = self.handles.find(number)
        self._count()
        if held is None or stale:
            return (
                _returned(None) if name == "close" and not stale else _raised(ValueError, _CLOSED)
            )
        if name not in held.interface.members:
            raise wire.Malformed("a member that was never granted")
        settle: Callable[[Any], object] = self._job.settle
        if may_overlap and name != "close":
            settle = functools.partial(self._leave_running, held, call)
        return self._answer(
            held, call, settle, lambda: self._dispatch(held, name, args, kwargs, settle, number)
        )

    def collect(self, ticket: int) -> bytes:
        answer = None if self.overlap is None else self.overlap.take(ticket)
        return answer or _raised(RuntimeError, "the call was cancelled when its step ended")

    def cancel(self, ticket: int) -> None:
        issued, self._is_cancelling = self.handles.issued, True
        with contextlib.suppress(LimitPassed):
            self.collect(ticket)
        self._is_cancelling = False
        self.handles.take_back(since=issued)

    def end_calls(self) -> None:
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
        """A tool's call: admitted and counted as a script's is. Any failure is a refusal."""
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
        if (denial := self._ask(Call(*asked))) is None:
            return None
        return self.reword(denial.error, asked.paths), denial.code

    def whole_log(self, file_calls: list[supervision.Logged]) -> list[Call]:
        """Return the first calls, of capabilities and on files, in the order of their times."""
        log = self._log
        if file_calls:
            logged = (
                (each[0], bounded_call(Call(*each[1:]), is_shared=False)) for each in file_calls
            )
            log = sorted([*log, *logged], key=lambda entry: entry[0])[:_MOST_LOGGED]
        meters = self._files.meters
        made = meters[supervision.CAPABILITY_CALLS] + meters[supervision.FILE_CALLS]
        if len(log) == _MOST_LOGGED and (self._is_log_full or made > _MOST_LOGGED):
            self._job.context.output.warn(f"Only the first {_MOST_LOGGED} calls are in the log.")
        return [call for _, call in log]

    def abandon(self, number: int) -> bytes:
        self.handles.abandon(number)
        return _returned(None)

    def reword(
        self, message: str, args: tuple[object, ...] = (), kwargs: Arguments | None = None
    ) -> str:
        sent = [item for item in (*args, *(kwargs or {}).values())[:20] if isinstance(item, str)]
        host_paths = self._terms.directory.host_paths
        return without_host_paths(shortened(message, 10_000), host_paths, sent)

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
            issued = self.handles.issued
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
        """The one place that calls a capability. `settle` gets what that gives."""
        member = held.interface.members[name]
        arguments = member.bind(args, kwargs)
        if not (member.traits.paths and self._judges_by_path(member, arguments)):
            return self._admit_and_call(held, name, arguments, settle, number)
        # Or another of the script's threads could change a link once its path has been judged.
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
        if member.traits.paths and number >= 0:  # they are a script's
            folder = self._files.working_folder
            if not (folder and self._follows_the_script(held)):
                own_folder = None if isinstance(held.target, FileSystem) else folder
                for parameter in member.traits.paths:
                    arguments[parameter] = from_the_top(arguments[parameter], own_folder)
                folder = None
        denial = self._admit(_label(held, name), held, member, arguments, folder)
        if denial is not None:
            raise _Denied(denial.error, denial.code)
        if name == "close" and number >= 0:
            self.handles.forget(number)
        if member.is_async:
            settle = functools.partial(_settle_as_called, held.target, settle)
        if not self._job.limits.waiting_seconds or held.interface in INTERFACES:
            return settle(member.call(held.target, arguments))
        with self._job.clock.waiting():
            return settle(member.call(held.target, arguments))

    def _follow_up(self, held: Held, call: FollowUp, settle: Callable[[Any], object]) -> object:
        """Count, log and admit the call that another has led to, and then make it."""
        self._count()
        member = held.interface.members[call.member]
        denial = self._admit(_label(held, call.member), held, member, call.arguments, None)
        if denial is not None:
            raise _Denied(denial.error, denial.code)
        with self._job.clock.waiting():
            return settle(call.proceed())

    def _leave_running(self, held: Held, call: messages.Call, value: Any) -> object:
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

    @property
    def _is_watched(self) -> bool:
        return not self._is_log_full or bool(self._terms.on_call or self._terms.no_writes)

    def _judges_by_path(self, member: Member, arguments: Arguments) -> bool:
        if self._terms.on_call:
            return True
        return bool(self._terms.no_writes) and member.effect(arguments) == "write"

    def _follows_the_script(self, held: Held) -> bool:
        """Return whether the object itself resolves paths from the script's working directory."""
        if isinstance(held.target, FileSystem):
            return directory_of(held.target) is self._files.data
        return held.interface in INTERFACES and self._terms.directory is self._files.data

    def _admit(
        self, label: str, held: Held, member: Member, arguments: dict[str, Any], folder: str | None
    ) -> Err | None:
        """Return the Err that denies the call, if any does."""
        if not self._is_watched:
            return None
        call, is_asked = (
            describe_call(label, held, member, arguments, folder),
            bool(self._terms.on_call),
        )
        if call.paths and self._judges_by_path(member, arguments):
            directory = self._files.data if folder else self._files.data.from_the_top()
            real = real_paths(call, map(arguments.get, member.traits.paths), directory)
            call = Call(
                call.name, call.args, call.effect, tuple(dict.fromkeys([*call.paths, *real]))
            )
        if len(self._log) < _MOST_LOGGED:
            is_shared = is_asked or bool(member.secrets or member.keywords)
            self._log.append((time.monotonic(), bounded_call(call, is_shared=is_shared)))
        else:
            self._is_log_full = True
        denial, no_writes = self._ask(call), self._terms.no_writes
        if denial is None and call.effect == "write" and no_writes:
            is_in_scratch = call.paths and all(map(paths.in_scratch, call.paths))
            if not (is_in_scratch and held.interface in INTERFACES):
                return Err(no_writes, "permission_denied")
        if denial is None and is_asked and "." in (needed := member.traits.needs):
            delegate = member_named(needed)
            passed_on = dict(zip(delegate.signature.parameters, arguments.values(), strict=False))
            args = describe_call(needed, held, delegate, passed_on).args
            return self._ask(Call(needed, args, call.effect, call.paths))
        return denial

    def _ask(self, call: Call) -> Err | None:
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
    """The task that `settle` starts gets a copy of this context."""
    token = CALLED.set(target)
    try:
        return settle(value)
    finally:
        CALLED.reset(token)


def _label(held: Held, name: str) -> str:
    is_function = name == messages.FUNCTION
    return held.label if is_function else f"{held.label}.{name}"


def _text_of(error: BaseException) -> str:
    kind = type(error)
    try:
        text = str(error)
    except Exception:  # as for a KeyError that holds a script's huge int
        return kind.__name__
    # Only built-in classes cross, so the name of another is kept in the text.
    is_named = (
        kind.__module__.partition(".")[0] in ("builtins", "capsand") and kind is not SystemExit
    )
    return text if is_named else f"{kind.__name__}: {text}"


def _returned(value: object, adapt: wire.Adapt = wire.refuse) -> bytes:
    return messages.frame(messages.Returned(value), adapt)


def _raised(kind: type[BaseException], message: str) -> bytes:
    """As the nearest built-in exception that can be made from a message alone."""
    kind = kind if issubclass(kind, Exception) else RuntimeError
    simple = (c for c in kind.__mro__ if getattr(builtins, c.__name__, None) is c)
    nearest = next(c for c in simple if not issubclass(c, (UnicodeError, BaseExceptionGroup)))
    return messages.frame(messages.Raised(nearest.__name__, message))
