"""Everything that a runtime's grants lead to, for the prompt and the type checker's stub."""

import enum
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from ...capabilities.built_in import PROTOCOLS, YIELDING_CLASSES
from ...capabilities.core.annotations import bare, fields_of, is_text_on_the_wire, name_of
from ...capabilities.core.interface import Interface, Member, interface_of
from ..runs.grants import Grant


class Catalogue:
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
        self._seen: dict[int, object] = {}  # an alias may contain itself
        self._applications_names = {*inputs}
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
        found = interface.members.items()
        return {n: m for n, m in found if not self._omits(m)}

    def name(self, cls: type) -> str:
        """As a script sees it. Two classes of one name are told apart."""
        if is_text_on_the_wire(cls):
            return "str"
        return self._names.get(_as_held(cls)) or name_of(cls)

    def reached_from(self, members: Iterable[Member] = (), types: Iterable[type] = ()) -> set[str]:
        """The names of the classes that these lead to, at any depth."""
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
        annotation = bare(_as_held(annotation))
        if id(annotation) in self._seen:
            return
        self._seen[id(annotation)] = annotation
        cls = typing.get_origin(annotation) or annotation
        inner = list(typing.get_args(annotation)) if cls is not typing.Literal else []
        if isinstance(cls, type) and cls not in self._names:
            if interface := interface_of(cls):
                self.handles[self._claim(cls, interface.name)] = interface
                self._add_members(self.members(interface).values())
            elif issubclass(cls, enum.Enum):
                self.enums[self._claim(cls, name_of(cls))] = cls
            elif fields := fields_of(cls):
                self.records[self._claim(cls, name_of(cls))] = cls
                inner += fields.values()
        for part in inner:
            self._add(part)

    def _claim(self, cls: type, name: str) -> str:
        if cls in YIELDING_CLASSES and name in self._applications_names:
            name += "_"
        while name in self._names.values():
            name += "_"
        self._names[cls] = name
        return name


def _as_held(annotation: Any) -> Any:
    return PROTOCOLS.get(annotation, annotation) if isinstance(annotation, type) else annotation
