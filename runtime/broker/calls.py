"""The broker holds all authority. It looks each call up, checks it, counts it and logs it."""

import builtins
import contextlib
import errno
import functools
import inspect
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...capabilities.built_in import INTERFACES, member_named
from ...capabilities.core.interface import Arguments, Effect, Member
from ...capabilities.core.refusals import Unreadable
from ...sandbox import paths
from ...sandbox.protocol import messages, wire
from ...sandbox.results import Err, UnwrapError
from ..outcome import Call
from ..runs.grants import Terms
from ..runs.job import Job
from ..runs.transcript import shortened
from .call_log import bounded_call, describe_call, plain, with_real_paths
from .handles import Handles, Held
from .host_paths import without_host_paths

if TYPE_CHECKING:
    from .overlap import Overlap

_MOST_LOGGED = 1000
_CLOSED = "this handle is closed; open it again"


class LimitPassed(Exception):
    """Ends the run as `limit`."""


class _Denied(UnwrapError):
    """By `on_call` or `read_only`, whatever the code."""


class Broker:
    """Serves one run, or one step of a session."""

    def __init__(self, terms: Terms, job: Job, handles: Handles) -> None:
        self.handles = handles
        self.log: list[Call] = []
        self.overlap: Overlap | None = None  # made for the first call that needs it
        self._is_stopped = False
        self._terms = terms
        self._job = job
        self._calls = 0
        self._is_log_full = False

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
            held, call, lambda: self._dispatch(held, name, args, kwargs, settle, number)
        )

    def collect(self, ticket: int) -> bytes:
        answer = None if self.overlap is None else self.overlap.take(ticket)
        return answer or _raised(RuntimeError, "the call was cancelled when its step ended")

    def cancel(self, ticket: int) -> None:
        issued = self.handles.issued
        with contextlib.suppress(LimitPassed):
            self.collect(ticket)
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

    def admit_file_use(
        self, name: str, args: dict[str, Any], effect: Effect, on: tuple[str, ...]
    ) -> None:
        """A use of the data directory by `open`, `os` or native code, as a call of `fs`."""
        if self._is_stopped or self._job.budget.is_out_of_time:
            raise OSError(errno.ECANCELED, "")
        self._count()
        if self._is_watched:
            call = self._logged(Call(name, args, effect, tuple(map(plain, on))), has_secrets=False)
            if (denial := self._judge(call)) is not None:
                raise UnwrapError(self.reword(denial.error, on), denial.code)

    def stop(self) -> None:
        """The run is past a limit, so no more files may be opened."""
        self._is_stopped = True
        self.fail()

    def fail(self) -> None:
        """No file that is closed from here on is whole."""
        for workspace in self._job.budget.watchers.values():
            workspace.is_failing = True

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
        self._calls += 1
        if self._calls > self._job.limits.calls:
            raise LimitPassed(f"A run may make {self._job.limits.calls} capability calls.")

    def _answer(self, held: Held, call: messages.Call, perform: Callable[[], object]) -> bytes:
        _, name, args, kwargs = call
        member, issued = held.interface.members[name], self.handles.issued
        try:
            if type(value := perform()) is messages.Pending:
                return messages.frame(value)
            if isinstance(value, Err):
                value = Err(self.reword(value.error, args, kwargs), value.code)
            answer = _returned(value, self.handles.adapt)
            issued = self.handles.issued
            return answer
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
        for parameter in member.traits.paths if number >= 0 else ():  # a script's `/data`
            arguments[parameter] = _from_the_root(arguments[parameter])
        denial = self._admit(_label(held, name), held, member, arguments)
        if denial is not None:
            raise _Denied(denial.error, denial.code)
        if name == "close" and number >= 0:
            self.handles.forget(number)
        if not self._job.limits.waiting_seconds or held.interface in INTERFACES:
            return settle(member.call(held.target, arguments))
        with self._job.clock.waiting():
            return settle(member.call(held.target, arguments))

    def _leave_running(self, held: Held, call: messages.Call, value: Any) -> object:
        if not inspect.isawaitable(value):
            return value
        if self.overlap is None:
            from .overlap import Overlap

            self.overlap = Overlap(self._job)
        if len(self.overlap) >= messages.MOST_CALLS_AT_ONCE:
            return self._job.settle(value)
        return messages.Pending(
            self.overlap.start(value, functools.partial(self._answer, held, call))
        )

    @property
    def _is_watched(self) -> bool:
        return not self._is_log_full or bool(self._terms.on_call or self._terms.no_writes)

    def _admit(
        self, label: str, held: Held, member: Member, arguments: dict[str, Any]
    ) -> Err | None:
        """The Err that denies the call, if any does."""
        if not self._is_watched:
            return None
        call = describe_call(label, held, member, arguments)
        call = self._logged(call, has_secrets=bool(member.secrets or member.keywords))
        denial = self._judge(call)
        if denial is None and self._terms.on_call and "." in (needed := member.traits.needs):
            delegate = member_named(needed)
            passed_on = dict(zip(delegate.signature.parameters, arguments.values(), strict=False))
            args = describe_call(needed, held, delegate, passed_on).args
            return self._judge(Call(needed, args, call.effect, call.paths))
        return denial

    def _logged(self, call: Call, *, has_secrets: bool) -> Call:
        """Gives the call as `on_call` is to see it."""
        is_asked = self._terms.on_call is not None
        if is_asked and call.paths:
            call = with_real_paths(call, self._terms.directory)
        if len(self.log) < _MOST_LOGGED:
            self.log.append(bounded_call(call, is_shared=is_asked or has_secrets))
        elif not self._is_log_full:
            self._is_log_full = True
            self._job.budget.warn(f"Only the first {_MOST_LOGGED} calls are in the log.")
        return call

    def _judge(self, call: Call) -> Err | None:
        denial, no_writes = self._ask(call), self._terms.no_writes
        if denial is None and call.effect == "write" and no_writes:
            return Err(no_writes, "permission_denied")
        return denial

    def _ask(self, call: Call) -> Err | None:
        if (on_call := self._terms.on_call) is None:
            return None
        budget, raised = self._job.budget, None
        try:
            with self._job.clock.waiting():
                verdict = self._job.settle(on_call(call))
        except Exception as error:
            raised = type(error).__name__
        if budget.is_out_of_time:  # no call starts after its run's time
            budget.warn(f"The run ended before on_call answered, so {call.name} was not called.")
            return Err("The run's time is up.", "resource_limit")
        if raised:
            budget.warn(f"on_call raised {raised}, which denies the call.")
            return Err(f"{call.name} was denied.", "permission_denied")
        return verdict if isinstance(verdict, Err) else None


def _from_the_root(path: Any) -> Any:
    if type(path) in (list, tuple, set, frozenset):
        return type(path)(map(_from_the_root, path))
    is_absolute = isinstance(path, (str, os.PathLike)) and str(path).startswith("/")
    rest = paths.in_data(str(path)) if is_absolute else None
    return path if rest is None else type(path)(rest)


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
