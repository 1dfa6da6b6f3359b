"""Finds every class that a script can meet, by following the annotations of the granted members."""

import enum
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from ...capabilities.built_in import PROTOCOLS, YIELDING_CLASSES
from ...capabilities.core.annotations import bare, fields_of, is_text_on_the_wire, name_of
from ...capabilities.core.interface import Interface, Member, interface_of
from ..runs.grants import Grant


class Catalogue:
    """The handles, records and enums that the grants take or return, each under a unique name.

    A member for which `omits` is true is left out, and so are the classes that only it uses.
    `inputs` are the names of the run's inputs, which a built-in class must not shadow.
    """

    def __init__(
        self,
        grants: Mapping[str, Grant],
        omits: Callable[[Member], object] = lambda _: False,
        inputs: Collection[str] = (),
    ) -> None:
        self.handles: dict[str, Interface] = {}
        self.records: dict[str, type] = {}
        self.enums: dict[str, type[enum.Enum]] = {}
        self._omits = omits
        self._names: dict[type, str] = {}
        self._seen: dict[int, object] = {}  # a type alias may be recursive
        self._applications_names = {*inputs}
        # Find the application's own names first, because some built-in classes give way to them.
        own = {name: grant for name, grant in grants.items() if not grant.is_built_in}
        if own and len(own) < len(grants):
            classes = Catalogue(own, omits)._names.items()
            self._applications_names.update(
                own, (n for c, n in classes if c not in YIELDING_CLASSES)
            )
        for grant in grants.values():
            self._add(type(grant.target))
            self._add_members(self.members(grant.interface).values())

    def members(self, interface: Interface) -> dict[str, Member]:
        return {n: member for n, member in interface.members.items() if not self._omits(member)}

    def name(self, cls: type) -> str:
        """Return the name that a script knows the class by. A name that is taken gets a `_`."""
        if is_text_on_the_wire(cls):
            return "str"
        return self._names.get(_handle_class(cls)) or name_of(cls)

    def reached_from(self, members: Iterable[Member] = (), types: Iterable[type] = ()) -> set[str]:
        """Return the names of the classes that the members and types refer to, at any depth."""
        part = Catalogue({}, self._omits)
        part._add_members(members)
        for cls in types:
            part._add(cls)
        return {self.name(cls) for cls in part._names}

    def _add_members(self, members: Iterable[Member]) -> None:
        for member in members:
            for parameter in member.signature.parameters.values():
                self._add(parameter.annotation)
            self._add(member.signature.return_annotation)

    def _add(self, annotation: Any) -> None:
        annotation = bare(_handle_class(annotation))
        if id(annotation) in self._seen:
            return
        self._seen[id(annotation)] = annotation
        cls = typing.get_origin(annotation) or annotation
        inner = list(typing.get_args(annotation)) if cls is not typing.Literal else []
        if isinstance(cls, type) and cls not in self._names:
            if interface := interface_of(cls):
                self.handles[self._assign_name(cls, interface.name)] = interface
                self._add_members(self.members(interface).values())
            elif issubclass(cls, enum.Enum):
                self.enums[self._assign_name(cls, name_of(cls))] = cls
            elif fields := fields_of(cls):
                self.records[self._assign_name(cls, name_of(cls))] = cls
                inner += fields.values()
        for part in inner:
            self._add(part)

    def _assign_name(self, cls: type, name: str) -> str:
        if cls in YIELDING_CLASSES and name in self._applications_names:
            name += "_"
        while name in self._names.values():
            name += "_"
        self._names[cls] = name
        return name


def _handle_class(annotation: Any) -> Any:
    """Replace a public protocol, such as `PDF`, with the class of the handle that scripts get."""
    return PROTOCOLS.get(annotation, annotation) if isinstance(annotation, type) else annotation
