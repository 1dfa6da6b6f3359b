"""The run on whose behalf a capability is being called, kept in a context variable."""

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Self

import attrs

from ...sandbox.host.file_client import FileClient
from .deadline import Deadline
from .output import Output


@attrs.define(eq=False)
class RunContext:
    deadline: Deadline = attrs.Factory(Deadline)
    output: Output = attrs.Factory(Output)
    files: FileClient | None = None  # if None, files are used in this process, with no limits
    is_over: bool = False  # a task that a capability started may outlive the run
    _at_end: dict[Callable[[], object], None] = attrs.field(factory=dict, init=False)

    def at_end(self, action: Callable[[], object]) -> None:
        """Call `action` when the run ends. An action that is registered twice is called once."""
        self._at_end[action] = None

    def end(self) -> None:
        self.is_over = True
        while self._at_end:
            self._at_end.popitem()[0]()


RUNNING: ContextVar[RunContext | None] = ContextVar("capsand_run", default=None)


def current_run() -> RunContext:
    """Return the calling run's context. Outside a run, it is one without limits."""
    return RUNNING.get() or RunContext()


class Spender:
    """The base of built-in capabilities, which keep to their run's limits on any thread.

    A script can pass a handle to the application's code, which may use it on a thread whose context
    has no run. So the object remembers the runs that made it or passed it on, and each public
    member of a direct subclass is wrapped to restore that run.
    """

    _runs: tuple[RunContext, ...]

    def __new__(cls, *_: object, **__: object) -> Self:
        self = super().__new__(cls)
        self._runs = ()
        pass_on(self)
        return self

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()) if Spender in cls.__bases__ else ():
            if inspect.isfunction(member) and not name.startswith("_"):
                setattr(cls, name, _within_its_run(member))
            elif isinstance(member, property) and member.fget and not name.startswith("_"):
                setattr(cls, name, property(_within_its_run(member.fget)))


def pass_on(target: object) -> None:
    """Record that the current run's script is passing `target` to a capability."""
    if isinstance(target, Spender) and (run := RUNNING.get()):
        others = (each for each in target._runs if not (each.is_over or each is run))
        target._runs = (*others, run)


def _within_its_run(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def wrapper(self: Spender, /, *args: object, **kwargs: object) -> object:
        if RUNNING.get() or not (runs := [each for each in self._runs if not each.is_over]):
            return method(self, *args, **kwargs)
        if len(runs) > 1:
            raise RuntimeError(
                f"several runs hold this {type(self).__name__}, so a helper thread must use it "
                "in the call's context. Pass that on with contextvars.copy_context()."
            )
        token = RUNNING.set(runs[0])
        try:
            return method(self, *args, **kwargs)
        finally:
            RUNNING.reset(token)

    return wrapper
