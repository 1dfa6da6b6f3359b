"""What one run may still spend, and what it has made. Capabilities find it in their context."""

import functools
import inspect
import math
import os
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Self

import attrs

from ...sandbox import gil_fairness
from .changes import ChangeLog
from .refusals import refuse

_MOST_WARNINGS = 50


@attrs.define
class Budget:
    deadline: float = math.inf  # on time.monotonic's clock
    write_mb: float = math.inf
    files: float = math.inf
    may_write: bool = True
    bytes_written: int = 0
    files_made: int = 0
    written: dict[str, None] = attrs.Factory(dict)  # paths, in order
    held: dict[int, os.stat_result] = attrs.Factory(dict)  # open files, by descriptor
    made: set[tuple[int, int]] = attrs.Factory(set)  # inodes that hold only this run's work
    watchers: dict[object, Any] = attrs.Factory(dict)  # by directory; see `DataDirectory.watcher`
    stage: Any = None  # holds the run's changes back; see `DataDirectory.stage`
    changes: ChangeLog = attrs.Factory(ChangeLog)
    warnings: list[str] = attrs.Factory(list)
    print: Callable[[str], object] = len  # outside a run, printed text goes nowhere
    images: list[bytes] = attrs.Factory(list)
    displays: list[dict[str, Any]] = attrs.Factory(list)  # each image is in one of these too
    is_cancelled: bool = False
    is_interrupted: bool = False  # unless it is cancelled too, its script may still unwind
    is_over: bool = False  # a task that a capability started may outlive the run
    _interrupts: list[Callable[[], object]] = attrs.field(factory=list, init=False)
    _at_end: dict[Callable[[], object], None] = attrs.field(factory=dict, init=False)

    def at_end(self, action: Callable[[], object]) -> None:
        self._at_end[action] = None

    def end(self) -> None:
        self.is_over = True
        while self._at_end:
            self._at_end.popitem()[0]()

    def cancel(self) -> None:
        """End the run's time now, and whatever it is waiting for. May come from any thread."""
        self.is_cancelled = True
        self.interrupt()

    def interrupt(self) -> None:
        self.is_interrupted = True
        for interrupt in self._interrupts[:]:
            interrupt()

    def interruptible(self, interrupt: Callable[[], object]) -> "_Interruptible":
        """If the run is interrupted during this block, `interrupt` must make the block end."""
        return _Interruptible(self, interrupt)

    @property
    def is_out_of_time(self) -> bool:
        return self.is_interrupted or time.monotonic() >= self.deadline

    def check_time(self) -> None:
        gil_fairness.give_way()
        if self.is_out_of_time:
            refuse("resource_limit", "The run's time is up.")

    def check_room(self, size: int = 0, files: int = 0) -> None:
        if self.bytes_written + size > self.write_mb * (1 << 20):
            refuse("resource_limit", f"A run may write {self.write_mb:g} MB in all. Write less.")
        if self.files_made + files > self.files:
            message = f"A run may make {self.files} files and folders. Put more in each file."
            refuse("resource_limit", message)

    def spend(self, size: int = 0, files: int = 0) -> None:
        self.check_room(size, files)
        self.bytes_written += size
        self.files_made += files

    def hold(self, descriptor: int) -> Callable[[], object]:
        """Note that a handle has this file open. Gives the function that takes the note back."""
        self.held[descriptor] = os.fstat(descriptor)
        return functools.partial(self.held.pop, descriptor, None)

    def is_held(self, file: os.stat_result) -> bool:
        """If so, replacing the file frees no disk, and its copy must be counted."""
        return any(os.path.samestat(file, other) for other in list(self.held.values()))

    def note_made(self, file: os.stat_result) -> None:
        self.made.add((file.st_dev, file.st_ino))

    def note_written(self, path: str, *, is_new: bool = False) -> None:
        self.changes.note(path, not is_new, True)
        if not path.startswith("/"):  # a file of /tmp is no result
            self.written[path] = None

    def note_gone(
        self, path: str, file: os.stat_result | None = None, moved_to: str | None = None
    ) -> None:
        """A file that the run made and removed, such as a database's journal, no longer counts."""
        if file and (file.st_dev, file.st_ino) in self.made:
            self.made.remove((file.st_dev, file.st_ino))
            self.files_made -= 1
        for old in [old for old in self.written if old == path or old.startswith(path + "/")]:
            del self.written[old]
            if moved_to is not None:
                self.written[moved_to + old.removeprefix(path)] = None

    def warn(self, warning: str) -> None:
        if len(self.warnings) < _MOST_WARNINGS and warning not in self.warnings:
            self.warnings.append(warning)


class _Interruptible:
    def __init__(self, budget: Budget, interrupt: Callable[[], object]) -> None:
        self._budget, self._interrupt = budget, interrupt

    def __enter__(self) -> None:
        self._budget._interrupts.append(self._interrupt)
        if self._budget.is_interrupted:
            self._interrupt()

    def __exit__(self, *_: object) -> None:
        self._budget._interrupts.remove(self._interrupt)


RUNNING: ContextVar[Budget | None] = ContextVar("capsand_budget", default=None)


def current_budget() -> Budget:
    """The calling run's budget; outside a run, one without limits."""
    return RUNNING.get() or Budget()


class Spender:
    """A built-in capability, which keeps to its run's budget on any thread.

    A script can pass a handle to the application's code, and that may use it on a thread whose
    context has no budget. So the object remembers the runs that made it or passed it on.
    """

    _budgets: tuple[Budget, ...]

    def __new__(cls, *_: object, **__: object) -> Self:
        self = super().__new__(cls)
        self._budgets = ()
        pass_on(self)
        return self

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()) if Spender in cls.__bases__ else ():
            if inspect.isfunction(member) and not name.startswith("_"):
                setattr(cls, name, _within_its_run(member))
            elif isinstance(member, property) and member.fget and not name.startswith("_"):
                setattr(cls, name, property(_within_its_run(member.fget)))


def pass_on(target: object) -> None:
    """The calling run's script is giving this object to a capability."""
    if isinstance(target, Spender) and (budget := RUNNING.get()):
        others = (each for each in target._budgets if not (each.is_over or each is budget))
        target._budgets = (*others, budget)


def _within_its_run(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def wrapper(self: Spender, /, *args: object, **kwargs: object) -> object:
        if RUNNING.get() or not (budgets := [each for each in self._budgets if not each.is_over]):
            return method(self, *args, **kwargs)
        if len(budgets) > 1:
            raise RuntimeError(
                f"several runs hold this {type(self).__name__}, so a helper thread must use it "
                "in the call's context. Pass that on with contextvars.copy_context()."
            )
        token = RUNNING.set(budgets[0])
        try:
            return method(self, *args, **kwargs)
        finally:
            RUNNING.reset(token)

    return wrapper
