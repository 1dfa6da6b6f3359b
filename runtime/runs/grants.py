"""The capabilities that a runtime grants, and the `Terms` that all its runs and sessions share."""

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
# Every script has these globals, so no input or capability may take their names.
GLOBALS = frozenset({"Ok", "Err", "print", "println", *RECORD_OWNERS}) - YIELDING_NAMES


class SharedDisk(Protocol):
    """A disk limit that several runs share, in addition to each run's own."""

    def room(self, user: FileClient, use: DiskUse) -> DiskRoom:
        """Record what a step has used so far, and return what is left."""

    def end_step(self, user: FileClient, use: DiskUse) -> None: ...


@attrs.frozen
class Grant:
    target: object
    interface: Interface
    is_built_in: bool


@attrs.frozen(kw_only=True)
class Terms:
    grants: dict[str, Grant]
    withheld: dict[str, str]  # the built-in grants that are absent, each with advice or ""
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
    has_custom_readers: bool  # the application has supplied a reader or an OCR engine
    raw_displays: bool = False  # HTML and SVG are not cleaned
    keeps_commands_apart: bool = False  # drop what a command's leftover processes print
    is_plain: bool = False  # scripts are run as `python` runs a file, with nothing added
    # The directory is removed after the run, so a failed run need not keep old contents.
    is_disposable: bool = False
    shared_disk: SharedDisk | None = None
    # This caches the encoded `Setup` message of each kind of task.
    setups: dict[str, bytes] = attrs.field(factory=dict, init=False)
    _plain: list["Terms"] = attrs.field(factory=list, init=False)  # caches `as_plain`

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
        """The `fs` grant, or None if it is withheld or is not a `FileSystem`."""
        grant = self.grants.get("fs")
        return grant.target if grant and isinstance(grant.target, FileSystem) else None

    @property
    def open_directory(self) -> DataDirectory | None:
        """The directory that `open`, `os` and native code see, or None if they get no files."""
        return directory_of(fs) if (fs := self.own_file_system) else None

    @property
    def calls_application(self) -> bool:
        """Whether a call from a script can run any of the application's own code."""
        is_all_built_in = all(grant.is_built_in for grant in self.grants.values())
        return self.on_call is not None or self.has_custom_readers or not is_all_built_in

    @property
    def taken_names(self) -> frozenset[str]:
        """The names that an input can't have."""
        grants = self.grants.items()
        return GLOBALS.union(n for n, g in grants if not (g.is_built_in and n in YIELDING_NAMES))

    def why_refused(self, member: Member) -> str | None:
        """Return the reason why every call of the member would be refused, or None."""
        if (needed := member.traits.needs.partition(".")[0]) in self.withheld:
            consequence = ", so no PDF can be opened" * (needed == "pdfReader")
            return f"{needed} is not granted{consequence}. {self.withheld[needed]}".rstrip()
        return self.no_writes if member.traits.effect == "write" else None

    def refused_members(self) -> dict[str, str]:
        return {
            f"{name}.{member_name}": reason
            for name, grant in self.grants.items()
            for member_name, member in grant.interface.members.items()
            if (reason := self.why_refused(member))
        }


def allowed_hosts(grants: Mapping[str, Grant], name: str = "http") -> str:
    """Return a sentence that lists the grant's allowed hosts, or "" if it is not an `Http`."""
    hosts_of = grants[name].interface.hooks.get("hosts") if name in grants else None
    return hosts_of(grants[name].target) if hosts_of else ""


def check_file_system(fs: object) -> None:
    """Refuse a subclass of `FileSystem`, since `open` and native code would bypass its methods."""
    if isinstance(fs, FileSystem) and type(fs) is not FileSystem:
        raise TypeError(
            f"{type(fs).__name__} can't be granted as fs: open() and native code would bypass what "
            "a subclass of FileSystem overrides. Grant a plain FileSystem, and put your rules in "
            "on_call, which sees every use of a file."
        )


def choose_grants(built_in: dict[str, object], changes: Mapping[str, object]) -> dict[str, Grant]:
    """Apply the application's `capabilities=` to the built-in grants. None withholds a grant."""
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
