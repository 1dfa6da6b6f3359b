"""The broker holds all authority. It looks each call up, checks it, counts it and logs it."""

import builtins
import re
from typing import Any

from ...capabilities.core.interface import Arguments, Member
from ...capabilities.core.refusals import Unreadable
from ...sandbox import messages, wire
from ...sandbox.results import Err, UnwrapError
from ..grants import Terms
from ..job import Job
from ..outcome import Call
from ..transcript import shortened
from .call_log import bounded_call, describe_call, with_real_paths
from .handles import Handles, Held
from .host_paths import without_host_paths

_DATA_ROOT = re.compile(rf"\A{messages.DATA_ROOT}(/+|\Z)")
_MOST_LOGGED = 1000
_CLOSED = "this handle is closed; open it again"


class LimitPassed(Exception):
    """Ends the run as `limit`."""


class Broker:
    """Serves one run, or one step of a session."""

    def __init__(self, terms: Terms, job: Job, handles: Handles) -> None:
        self.handles = handles
        self.log: list[Call] = []
        self._terms = terms
        self._job = job
        self._calls = 0
        self._is_log_full = False

    def call(self, call: messages.Call, *, stale: bool) -> bytes:
        """The frame that answers a call. If `stale`, an argument is a handle that was closed."""
        number, name, args, kwargs = call
        held = self.handles.find(number)
        self._count()
        if held is None or stale:
            return (
                _returned(None) if name == "close" and not stale else _raised(ValueError, _CLOSED)
            )
        member = held.interface.members.get(name)
        if member is None:
            raise wire.Malformed("a member that was never granted")
        label = held.label
        if name != messages.FUNCTION:
            label += f".{member.traits.logged_as or name}"
        issued = self.handles.issued
        try:
            arguments = member.bind(args, kwargs)
            for parameter in member.traits.paths:  # as `os.path.abspath` gives them
                arguments[parameter] = _DATA_ROOT.sub("", arguments[parameter])
            denial = self._admit(label, held, member, arguments)
            if denial is not None and not member.returns_result:
                return _raised(PermissionError, self.reword(denial.error, args, kwargs))
            value = denial
            if denial is None:
                if name == "close":
                    self.handles.forget(number)
                value = self._job.settle(member.call(held.target, arguments))
            if isinstance(value, Err):
                value = Err(self.reword(value.error, args, kwargs), value.code)
            answer = _returned(value, self.handles.adapt)
            issued = self.handles.issued
            return answer
        except wire.TooLarge as error:
            raise LimitPassed(f"{label} gave too much: {error}.") from None
        except UnwrapError as refusal:
            message = self.reword(refusal.error, args, kwargs)
            if member.returns_result:
                return _returned(Err(message, refusal.code))
            denied = refusal.code == "permission_denied"
            return _raised(PermissionError if denied else RuntimeError, message)
        except (Exception, SystemExit) as error:  # argparse exits on a bad argument
            return _raised(type(error), f"{label}: {self.reword(_text_of(error), args, kwargs)}")
        finally:
            if issued != self.handles.issued:
                self.handles.take_back(since=issued)

    def call_for_host(self, held: Held, name: str, args: tuple[object, ...]) -> object:
        """A tool's call: admitted and counted as a script's is. Any failure is a refusal."""
        self._count()
        member, label = held.interface.members[name], f"{held.label}.{name}"
        arguments = member.bind(args, {})
        try:
            value = self._admit(label, held, member, arguments)
            if value is None:
                value = member.call(held.target, arguments)
        except (UnwrapError, Unreadable) as refusal:
            value = Err(refusal.error, refusal.code)
        except (Exception, SystemExit) as error:  # from the application's reader or engine
            value = Err(f"{label} raised {type(error).__name__}: {error}", "io_error")
        if isinstance(value, Err):
            value = Err(self.reword(value.error, args), value.code)
            return value if member.returns_result else value.unwrap()
        return value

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

    def _admit(
        self, label: str, held: Held, member: Member, arguments: dict[str, Any]
    ) -> Err | None:
        """The Err that denies the call, if any does."""
        on_call, no_writes = self._terms.on_call, self._terms.no_writes
        if self._is_log_full and not (on_call or no_writes):
            return None
        call = describe_call(label, held, member, arguments)
        if on_call and call.paths:
            call = with_real_paths(call, self._terms.directory)
        if len(self.log) < _MOST_LOGGED:
            self.log.append(bounded_call(call, member, is_shared=on_call is not None))
        elif not self._is_log_full:
            self._is_log_full = True
            self._job.budget.warn(f"Only the first {_MOST_LOGGED} calls are in the log.")
        try:
            verdict = self._job.settle(on_call(call)) if on_call else None
        except Exception as error:
            self._job.budget.warn(f"on_call raised {type(error).__name__}, which denies the call.")
            verdict = Err(f"{call.name} was denied.", "permission_denied")
        if isinstance(verdict, Err):
            return verdict
        if call.effect == "write" and no_writes:
            return Err(no_writes, "permission_denied")
        return None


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
