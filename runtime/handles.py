"""The host's objects that one script holds, by number."""

import enum
from collections.abc import Callable
from typing import Any

import attrs

from ..capabilities.annotations import fields_of, name_of
from ..capabilities.budget import current_budget
from ..capabilities.interface import Interface, interface_of
from ..capabilities.refusals import refuse
from ..sandbox import protocol, wire
from ..sandbox.results import Err
from .vocabulary import KNOWN_INTERFACES


@attrs.frozen
class Held:
    label: str  # as in the log: "fs" for a grant, "PDF" for a handle
    target: Any
    interface: Interface
    is_grant: bool


def as_data(value: Any, is_key: bool) -> object:
    """How the host's enums and records cross."""
    if isinstance(value, enum.Enum):
        return value.value
    if names := tuple(fields_of(type(value))):
        values = tuple(getattr(value, name) for name in names)
        return wire.Tagged(protocol.RECORD, name_of(type(value)), names, values)
    return wire.refuse(value)


class Handles:
    settle: Callable[[Any], Any]  # awaits what an async `close` gives

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._held: dict[int, Held] = {}
        self._numbers: dict[int, int] = {}  # by id, so that one object is one handle
        self._issued = 0
        self._grants = 0

    def grant(self, name: str, target: object, interface: Interface) -> wire.Tagged:
        self._grants += 1
        return self._add(Held(name, target, interface, is_grant=True))

    def adapt(self, value: Any, is_key: bool) -> object:
        """How a capability's answer crosses, where it is not plain data."""
        if interface := interface_of(type(value)):
            if id(value) in self._numbers:
                return self._tag(self._numbers[id(value)])
            held = Held(interface.name, value, interface, is_grant=False)
            if len(self._held) - self._grants >= self._limit:
                self._let_go(held, succeeded=False)
                refuse("resource_limit", f"A run may have {self._limit} handles open. Close some.")
            return self._add(held)
        return as_data(value, is_key)

    def find(self, number: int) -> Held | None:
        """None if it has been closed."""
        if not 0 <= number < self._issued:
            raise wire.Malformed("a handle that it was never given")
        return self._held.get(number)

    def forget(self, number: int) -> None:
        if not self._held[number].is_grant:
            del self._numbers[id(self._held.pop(number).target)]

    def abandon(self, number: int) -> None:
        if (held := self.find(number)) and not held.is_grant:
            self.forget(number)
            self._let_go(held, succeeded=False)

    def close_all(self, *, succeeded: bool) -> Err | None:
        """Gives the Err of a handle that could not finish its work, such as an unwritten file."""
        failure = None
        for held in self._held.values():
            if not held.is_grant:
                result = self._let_go(held, succeeded=succeeded)
                if succeeded and isinstance(result, Err):
                    failure, succeeded = result, False
        self._held.clear()
        self._numbers.clear()
        return failure

    def _add(self, held: Held) -> wire.Tagged:
        number, self._issued = self._issued, self._issued + 1
        self._held[number] = held
        self._numbers[id(held.target)] = number
        return self._tag(number)

    def _tag(self, number: int) -> wire.Tagged:
        interface = self._held[number].interface
        members = None if interface in KNOWN_INTERFACES else interface.kinds()
        return wire.Tagged(protocol.HANDLE, number, interface.name, members)

    def _let_go(self, held: Held, *, succeeded: bool) -> object:
        """A file that a failed script was writing may be half done: it is dropped, not closed."""
        if "close" not in held.interface.members:
            return None
        drop = None if succeeded else getattr(held.target, "_abandon", None)
        try:
            return self.settle((drop or held.target.close)())
        except Exception as error:
            current_budget().warn(f"Closing a {held.label} raised {type(error).__name__}.")
            return None
