"""Everything that a runtime's grants lead to, for the prompt and the type checker's stub."""

import enum
import typing
from collections.abc import Callable, Mapping
from typing import Any

from ..capabilities.annotations import bare, fields_of, name_of
from ..capabilities.interface import Interface, Member, interface_of
from ..capabilities.pdf import checked, protocols
from .terms import Grant


class Catalogue:
    def __init__(
        self, grants: Mapping[str, Grant], omits: Callable[[Member], bool] = lambda _: False
    ) -> None:
        self._omits = omits
        self.handles: dict[str, Interface] = {}  # the classes that members take and give
        self.records: dict[str, type] = {}
        self.enums: dict[str, type[enum.Enum]] = {}
        self._seen: set[int] = set()
        for grant in grants.values():
            self._add_members(grant.interface)

    def members(self, interface: Interface) -> dict[str, Member]:
        found = interface.members.items()
        return {n: m for n, m in found if m.traits.logged_as is None and not self._omits(m)}

    def _add_members(self, interface: Interface) -> None:
        for member in self.members(interface).values():
            for parameter in member.signature.parameters.values():
                self._add(parameter.annotation)
            self._add(member.signature.return_annotation)

    def _add(self, annotation: Any) -> None:
        annotation = bare(checked.PDF if annotation is protocols.PDF else annotation)
        if id(annotation) in self._seen:
            return
        self._seen.add(id(annotation))
        cls = typing.get_origin(annotation) or annotation
        inner = list(typing.get_args(annotation)) if cls is not typing.Literal else []
        if isinstance(cls, type):
            if interface := interface_of(cls):
                self.handles[interface.name] = interface
                self._add_members(interface)
            elif issubclass(cls, enum.Enum):
                self.enums[name_of(cls)] = cls
            elif fields := fields_of(cls):
                self.records[name_of(cls)] = cls
                inner += fields.values()
        for part in inner:
            self._add(part)
