"""The host's objects that one script holds, by number."""

import copy
import enum
import itertools
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, MappingView
from typing import Any, cast

import attrs

from ...capabilities.built_in import INTERFACES
from ...capabilities.core.annotations import fields_of, is_text_on_the_wire, name_of
from ...capabilities.core.context import current_run
from ...capabilities.core.interface import Interface, interface_of
from ...capabilities.core.refusals import refuse
from ...sandbox import gil_fairness
from ...sandbox.protocol import messages, wire
from ...sandbox.results import Err, UnwrapError

_MOST_LENT_NAMES = 1000


@attrs.frozen
class Held:
    label: str  # as in the log: "fs" for a grant, "PDF" for a handle
    target: Any
    interface: Interface
    is_grant: bool


def as_data(value: Any, is_key: bool, packages: Collection[str] | None = None) -> object:
    """How the host's enums, records and frames cross. `packages` are those that the script has."""
    if isinstance(value, enum.Enum):
        return value.value
    if names := tuple(fields_of(type(value))):
        values = tuple(getattr(value, name) for name in names)
        return wire.Tagged(messages.RECORD, name_of(type(value)), names, values)
    if is_text_on_the_wire(type(value)):
        return str(value)
    if isinstance(value, (Iterator, MappingView, range, deque)) and not is_key:
        return list(itertools.islice(cast(Iterable[object], value), wire.MAX_ELEMENTS + 1))
    from . import frames

    return frames.as_tagged(value, packages) or wire.refuse(value)


class Handles:
    settle: Callable[[Any], Any]  # awaits what an async `close` gives

    def __init__(self, limit: int, packages: Collection[str] = ()) -> None:
        self._packages = packages
        self._limit = limit
        self._held: dict[int, Held] = {}
        self._numbers: dict[int, int] = {}  # by id, so that one object is one handle
        self.issued = 0
        self._grants = 0
        self._lent: dict[str, int] = {}  # the number of each name that has been lent
        self._used: set[int] = set()  # in this step
        self._doubtful: set[int] = set()  # last used in a step that failed, or before a fork

    @property
    def any_open(self) -> bool:
        return len(self._held) > self._grants

    def check_room(self) -> None:
        if len(self._held) - self._grants >= self._limit:
            refuse("resource_limit", f"A run may have {self._limit} handles open. Close some.")

    def grant(self, name: str, target: object, interface: Interface) -> wire.Tagged:
        self._grants += 1
        return self._add(Held(name, target, interface, is_grant=True))

    def lend(self, grants: list[Held]) -> dict[str, wire.Tagged]:
        """Grant these for one step, and take back those of the last step.

        A name keeps its number, so a script's older reference to it works whenever it is lent.
        """
        self._grants -= sum(bool(self._held.pop(each, None)) for each in self._lent.values())
        if len(self._lent) > _MOST_LENT_NAMES:
            self._lent.clear()
        for held in grants:
            if held.label not in self._lent:
                self._lent[held.label], self.issued = self.issued, self.issued + 1
            self._held[self._lent[held.label]] = held
        self._grants += len(grants)
        return {held.label: self._tag(self._lent[held.label]) for held in grants}

    def adapt(self, value: Any, is_key: bool) -> object:
        """How a capability's answer crosses, where it is not plain data."""
        gil_fairness.give_way()
        if interface := interface_of(type(value)):
            if id(value) in self._numbers:
                return self._tag(self._numbers[id(value)])
            held = Held(interface.name, value, interface, is_grant=False)
            try:
                self.check_room()
            except UnwrapError:
                self._let_go(held, succeeded=False)
                raise
            return self._add(held)
        return self.as_data(value, is_key)

    def as_data(self, value: Any, is_key: bool) -> object:
        return as_data(value, is_key, self._packages)

    def find(self, number: int) -> Held | None:
        """None if the handle has been closed."""
        if not 0 <= number < self.issued:
            raise wire.Malformed("a handle that it was never given")
        if number in self._held:
            self._used.add(number)
        return self._held.get(number)

    def forget(self, number: int) -> None:
        if not self._held[number].is_grant:
            del self._numbers[id(self._held.pop(number).target)]
            self._used.discard(number)
            self._doubtful.discard(number)

    def abandon(self, number: int) -> None:
        if (held := self.find(number)) and not held.is_grant:
            self.forget(number)
            self._let_go(held, succeeded=False)

    def take_back(self, since: int) -> None:
        """Close the handles that were issued for an answer which will not be sent."""
        for number in range(since, self.issued):
            self.abandon(number)

    def end_step(self, *, succeeded: bool) -> None:
        self._doubtful = self._doubtful - self._used if succeeded else self._doubtful | self._used
        self._used.clear()

    def copy(self, copy_handle: Callable[[Any], Any]) -> "Handles":
        """Return a branch's, in which each handle has the same number."""
        twin = Handles(self._limit, self._packages)
        twin.issued, twin._grants = self.issued, self._grants
        twin._doubtful = set(self._held)  # a file that the branch never uses is left to its session
        twin._lent = dict(self._lent)
        for number, held in self._held.items():
            if not held.is_grant:
                held = attrs.evolve(held, target=copy_handle(held.target))
            elif held.interface in INTERFACES:  # it remembers the run that holds it
                held = attrs.evolve(held, target=copy.copy(held.target))
            twin._held[number], twin._numbers[id(held.target)] = held, number
        return twin

    def close_all(self, *, succeeded: bool, but: Collection[int] = ()) -> Err | None:
        """Gives the Err of a handle that could not finish its work, such as an unwritten file."""
        failure = None
        for number, held in list(self._held.items()):
            if not held.is_grant and number not in but:
                finishes = succeeded and number not in self._doubtful
                self.forget(number)
                result = self._let_go(held, succeeded=finishes)
                if finishes and isinstance(result, Err):
                    failure, succeeded = result, False
        return failure

    def _add(self, held: Held) -> wire.Tagged:
        number, self.issued = self.issued, self.issued + 1
        self._held[number] = held
        self._used.add(number)
        self._numbers[id(held.target)] = number
        return self._tag(number)

    def _tag(self, number: int) -> wire.Tagged:
        interface = self._held[number].interface
        members = None if interface in INTERFACES else interface.kinds()
        return wire.Tagged(messages.HANDLE, number, interface.name, members)

    def _let_go(self, held: Held, *, succeeded: bool) -> object:
        """A file that a failed script was writing may be half done: it is dropped, not closed."""
        if "close" not in held.interface.members:
            return None
        drop = None if succeeded else held.interface.hooks.get("abandon")
        try:
            return self.settle(drop(held.target) if drop else held.target.close())
        except Exception as error:
            current_run().output.warn(f"Closing a {held.label} raised {type(error).__name__}.")
            return None
