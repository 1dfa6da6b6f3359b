"""What a runtime grants, and on what terms. All its runs and sessions share them."""

import copy
import keyword
from collections.abc import Callable, Mapping
from typing import Protocol

import attrs

from ...capabilities.built_in import RECORD_OWNERS, YIELDING_NAMES
from ...capabilities.core.interface import Interface, Member, function_interface, interface_of
from ...capabilities.filesystem import FileSystem, directory_of
from ...capabilities.fs.directory import DataDirectory
from ...sandbox.host.file_client import FileClient
from ...sandbox.host.pool import Pool
from ...sandbox.protocol.messages import TimeZone
from ...sandbox.protocol.supervision import DiskRoom, DiskUse
from ..limits import Limits
from ..outcome import Call
from .admission import Gate
from .mounts import Mounts

OnCall = Callable[[Call], object]
# Those of every script, which no input or capability may replace.
GLOBALS = frozenset({"Ok", "Err", "print", "println", *RECORD_OWNERS}) - YIELDING_NAMES


class SharedDisk(Protocol):
    """A limit that several runs share, beside their own."""

    def room(self, user: FileClient, use: DiskUse) -> DiskRoom:
        """Note what a step has used so far, and return what is left."""

    def end_step(self, user: FileClient, use: DiskUse) -> None: ...


@attrs.frozen
class Grant:
    target: object
    interface: Interface
    is_built_in: bool

    def for_a_run(self) -> object:
        """A built-in capability remembers the run that holds it, so runs can't share one."""
        return copy.copy(self.target) if self.is_built_in else self.target


@attrs.frozen(kw_only=True)
class Terms:
    grants: dict[str, Grant]
    withheld: dict[str, str]  # each with the way to get it, or ""
    no_writes: str | None  # the reason, if writing is refused
    directory: DataDirectory
    mounts: Mounts
    limits: Limits
    modules: tuple[str, ...]
    restricted: bool
    notebook: bool
    time_zone: TimeZone | None
    on_call: OnCall | None
    notes: tuple[str, ...]  # warnings for every outcome
    pool: Pool
    gate: Gate
    has_programs: bool
    environment: dict[str, str]
    raw_displays: bool = False  # HTML and SVG are not cleaned
    keeps_commands_apart: bool = False  # what a command's leftover processes print is dropped
    is_plain: bool = False  # scripts are run as `python` runs a file, with nothing added
    is_disposable: bool = False  # the directory is removed after the run, so nothing in it is kept
    shared_disk: SharedDisk | None = None
    setups: dict[str, bytes] = attrs.field(factory=dict, init=False)  # each task's first frame
    _plain: list["Terms"] = attrs.field(factory=list, init=False)  # a cache

    def as_plain(self) -> "Terms":
        """Return the terms for `plain=True`. Without a kernel boundary, the policy has to stay."""
        if not self._plain:
            grants = {name: each for name, each in self.grants.items() if name in ("stdout", "fs")}
            restricted = self.pool.isolation != "kernel"
            self._plain[:] = [
                attrs.evolve(
                    self, grants=grants, restricted=restricted, notebook=False, is_plain=True
                )
            ]
        return self._plain[0]

    @property
    def own_file_system(self) -> FileSystem | None:
        """None if `fs` is withheld, or the application has put another kind of object there."""
        grant = self.grants.get("fs")
        return grant.target if grant and isinstance(grant.target, FileSystem) else None

    @property
    def open_directory(self) -> DataDirectory | None:
        """What `open`, `os` and native code see as the data directory."""
        return directory_of(fs) if (fs := self.own_file_system) else None

    @property
    def taken_names(self) -> frozenset[str]:
        """Those that no input may have."""
        grants = self.grants.items()
        return GLOBALS.union(n for n, g in grants if not (g.is_built_in and n in YIELDING_NAMES))

    def why_refused(self, member: Member) -> str | None:
        """The reason, if every call of the member would be refused."""
        if (needed := member.traits.needs.partition(".")[0]) in self.withheld:
            so = ", so no PDF can be opened" * (needed == "pdfReader")
            return f"{needed} is not granted{so}. {self.withheld[needed]}".rstrip()
        return self.no_writes if member.traits.effect == "write" else None

    def refused_members(self) -> dict[str, str]:
        return {
            f"{name}.{member_name}": reason
            for name, grant in self.grants.items()
            for member_name, member in grant.interface.members.items()
            if (reason := self.why_refused(member))
        }


def allowed_hosts(grants: Mapping[str, Grant], name: str = "http") -> str:
    """Return a sentence that names them, or "" unless that grant is an `Http`."""
    hosts_of = grants[name].interface.hooks.get("hosts") if name in grants else None
    return hosts_of(grants[name].target) if hosts_of else ""


def check_file_system(fs: object) -> None:
    """`open` and native code use the folder behind `fs`, and never call its methods."""
    if isinstance(fs, FileSystem) and type(fs) is not FileSystem:
        raise TypeError(
            f"{type(fs).__name__} can't be granted as fs: open() and native code would bypass what "
            "a subclass of FileSystem overrides. Grant a plain FileSystem, and put your rules in "
            "on_call, which sees every use of a file."
        )


def choose_grants(built_in: dict[str, object], changes: Mapping[str, object]) -> dict[str, Grant]:
    for name, target in changes.items():
        check_name(name, "a capability", taken=GLOBALS)
        if target is None and name not in built_in:
            raise ValueError(f"there is no '{name}' to withhold, only {', '.join(built_in)}")
    check_file_system(changes.get("fs"))
    chosen = {**built_in, **changes}
    return {
        name: Grant(target, _interface(name, target), is_built_in=name not in changes)
        for name, target in chosen.items()
        if target is not None
    }


def check_name(name: object, role: str, taken: frozenset[str] | set[str]) -> None:
    is_name = isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)
    if not is_name or str(name).startswith("__"):
        raise ValueError(f"{name!r} can't name {role}: it must be an ordinary Python name")
    if name in taken:
        raise ValueError(f"{name!r} can't name {role}: scripts already have that name")


def _interface(name: str, target: object) -> Interface:
    if interface := interface_of(type(target)):
        return interface
    if callable(target):
        return function_interface(name, target)
    raise TypeError(
        f"capability '{name}' must be a function, an object of a @capability class, or None. "
        "Pass plain data as inputs."
    )
