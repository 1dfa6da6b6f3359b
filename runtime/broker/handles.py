"""The table of the host's objects that one script holds. The script knows only their numbers.

Grants take the first numbers, and last as long as the worker. Every other handle is an object that
a capability returned. It lasts until the script closes or drops it, or the worker ends. A number is
never reused, so a closed handle can be told from a forged one.
"""

import copy
import enum
import itertools
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, MappingView, Sequence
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
    is_shared: bool = False  # the runtime's own built-in object, which `find` copies on first use

    def with_own_target(self) -> "Held":
        """Copy a built-in grant. It remembers the run that holds it, so runs can't share it."""
        return Held(self.label, copy.copy(self.target), self.interface, is_grant=True)


def as_data(value: Any, is_key: bool, packages: Collection[str] | None = None) -> object:
    """Convert an enum, record, iterator or data frame for the wire.

    `packages` are the packages that the script can import, which a data frame may need.
    """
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

    def __init__(
        self, limit: int, packages: Collection[str] = (), grants: Sequence[Held] = ()
    ) -> None:
        self._packages = packages
        self._limit = limit
        self._held = dict(enumerate(grants))
        # The number of each object, by id, so that one object is always the same handle.
        self._numbers = {id(h.target): n for n, h in enumerate(grants) if not h.is_shared}
        self.issued = self._grants = len(grants)
        self._lent: dict[str, int] = {}  # the number of each name that has been lent
        self._used: set[int] = set()  # in this step
        # Handles last used in a failed step or before a fork. They are abandoned, never closed.
        self._doubtful: set[int] = set()

    @property
    def any_open(self) -> bool:
        return len(self._held) > self._grants

    def check_room(self) -> None:
        if len(self._held) - self._grants >= self._limit:
            refuse("resource_limit", f"A run may have {self._limit} handles open. Close some.")

    def tags(self) -> dict[str, wire.Tagged]:
        """Return the wire form of each grant, by name. The table must hold nothing else yet."""
        return {held.label: self._tag(number) for number, held in self._held.items()}

    def lend(self, grants: list[Held]) -> dict[str, wire.Tagged]:
        """Grant these objects for one step, and revoke those lent to the previous step.

        A name keeps its number, so a script's older reference works whenever that name is lent.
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
        """Convert part of a capability's result for the wire. A capability becomes a handle."""
        gil_fairness.give_way()
        if interface := interface_of(type(value)):
            if id(value) in self._numbers:
                return self._tag(self._numbers[id(value)])
            held = Held(interface.name, value, interface, is_grant=False)
            try:
                self.check_room()
            except UnwrapError:
                self._close(held, succeeded=False)
                raise
            return self._add(held)
        return self.as_data(value, is_key)

    def as_data(self, value: Any, is_key: bool) -> object:
        return as_data(value, is_key, self._packages)

    def find(self, number: int) -> Held | None:
        """Return a handle and mark it as used in this step, or return None if it was closed."""
        if not 0 <= number < self.issued:
            raise wire.Malformed("a handle that it was never given")
        if (held := self._held.get(number)) is None:
            return None
        if held.is_shared:
            held = self._held[number] = held.with_own_target()
            self._numbers[id(held.target)] = number
        self._used.add(number)
        return held

    def forget(self, number: int) -> None:
        """Remove a handle from the table without closing its object. Grants stay."""
        if not self._held[number].is_grant:
            del self._numbers[id(self._held.pop(number).target)]
            self._used.discard(number)
            self._doubtful.discard(number)

    def abandon(self, number: int) -> None:
        """Remove a handle, and discard any work that its object has not finished."""
        if (held := self.find(number)) and not held.is_grant:
            self.forget(number)
            self._close(held, succeeded=False)

    def take_back(self, since: int) -> None:
        """Abandon the handles that were issued for an answer which will not be sent."""
        for number in range(since, self.issued):
            self.abandon(number)

    def end_step(self, *, succeeded: bool) -> None:
        self._doubtful = self._doubtful - self._used if succeeded else self._doubtful | self._used
        self._used.clear()

    def copy(self, copy_handle: Callable[[Any], Any]) -> "Handles":
        """Return a table for a branch, in which each copied handle keeps its number."""
        twin = Handles(self._limit, self._packages)
        twin.issued, twin._grants = self.issued, self._grants
        # Only the original session saves an open file that the branch never uses.
        twin._doubtful = set(self._held)
        twin._lent = dict(self._lent)
        for number, held in self._held.items():
            if not held.is_grant:
                held = attrs.evolve(held, target=copy_handle(held.target))
            elif held.interface in INTERFACES:
                held = held.with_own_target()
            twin._held[number], twin._numbers[id(held.target)] = held, number
        return twin

    def close_all(self, *, succeeded: bool, but: Collection[int] = ()) -> Err | None:
        """Close the handles not in `but`. Return the Err of a `close` that failed to save."""
        failure = None
        for number, held in list(self._held.items()):
            if not held.is_grant and number not in but:
                finishes = succeeded and number not in self._doubtful
                self.forget(number)
                result = self._close(held, succeeded=finishes)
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

    def _close(self, held: Held, *, succeeded: bool) -> object:
        """Close the object. After a failure, prefer its "abandon" hook: a file may be half done."""
        if "close" not in held.interface.members:
            return None
        drop = None if succeeded else held.interface.hooks.get("abandon")
        try:
            return self.settle(drop(held.target) if drop else held.target.close())
        except Exception as error:
            current_run().output.warn(f"Closing a {held.label} raised {type(error).__name__}.")
            return None
