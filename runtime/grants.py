"""What a runtime grants, and on what terms. All its runs and sessions share them."""

import keyword
from collections.abc import Callable, Mapping

import attrs

from ..capabilities.core.interface import Interface, Member, function_interface, interface_of
from ..capabilities.filesystem import FileSystem
from ..capabilities.fs.directory import DataDirectory
from ..capabilities.pdf import granted
from ..sandbox.host.pool import Pool
from .admission import Gate
from .limits import Limits
from .outcome import Call
from .script_pool import GLOBALS

OnCall = Callable[[Call], object]


@attrs.frozen
class Grant:
    target: object
    interface: Interface


@attrs.frozen(kw_only=True)
class Terms:
    grants: dict[str, Grant]
    withheld: tuple[str, ...]
    no_writes: str | None  # the reason, if writing is refused
    directory: DataDirectory
    limits: Limits
    modules: tuple[str, ...]
    restricted: bool
    on_call: OnCall | None
    notes: tuple[str, ...]  # warnings for every outcome
    pool: Pool
    gate: Gate
    setups: dict[str, bytes] = attrs.field(factory=dict, init=False)  # each task's first frame

    @property
    def own_file_system(self) -> FileSystem | None:
        """Unless `fs` is withheld, or is something else of the application's."""
        grant = self.grants.get("fs")
        return grant.target if grant and isinstance(grant.target, FileSystem) else None

    def why_refused(self, member: Member) -> str | None:
        """If every call of it would be."""
        if member.invoke is FileSystem.openPDF and "pdfReader" in self.withheld:
            return "pdfReader is not granted, so no PDF can be opened."
        if member.invoke is granted.PDF.pageOcr and "ocr" in self.withheld:
            return "ocr is not granted."
        return self.no_writes if member.traits.effect == "write" else None

    def refused_members(self) -> dict[str, str]:
        return {
            f"{name}.{member_name}": reason
            for name, grant in self.grants.items()
            for member_name, member in grant.interface.members.items()
            if (reason := self.why_refused(member))
        }


def choose_grants(built_in: dict[str, object], changes: Mapping[str, object]) -> dict[str, Grant]:
    for name, target in changes.items():
        check_name(name, "a capability", taken=GLOBALS)
        if target is None and name not in built_in:
            raise ValueError(f"there is no '{name}' to withhold, only {', '.join(built_in)}")
    chosen = {**built_in, **changes}
    return {name: _grant(name, target) for name, target in chosen.items() if target is not None}


def check_name(name: object, role: str, taken: frozenset[str] | set[str]) -> None:
    is_name = isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)
    if not is_name or str(name).startswith("__"):
        raise ValueError(f"{name!r} can't name {role}: it must be an ordinary Python name")
    if name in taken:
        raise ValueError(f"{name!r} can't name {role}: scripts already have that name")


def _grant(name: str, target: object) -> Grant:
    if interface := interface_of(type(target)):
        return Grant(target, interface)
    if callable(target):
        return Grant(target, function_interface(name, target))
    raise TypeError(
        f"capability '{name}' must be a function, an object of a @capability class, or None. "
        "Pass plain data as inputs."
    )
