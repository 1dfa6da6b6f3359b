"""What one tool call may reach: the runtime's own `fs`, through its broker and under its limits."""

import contextlib
import os
import posixpath
import re
import weakref
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any, TypeVar, cast

import attrs

from ...capabilities.core.cache import Cache
from ...capabilities.core.connection import Connection
from ...capabilities.core.idle_documents import IdleDocuments
from ...capabilities.core.interface import interface_of
from ...capabilities.core.parsers import Parser
from ...capabilities.core.refusals import refuse
from ...capabilities.filesystem import FileSystem, Info, directory_of
from ...capabilities.pdf.granted import PDF
from ...sandbox.host.file_client import FileClient
from ...sandbox.results import Err, Ok, Result, UnwrapError
from ..broker.calls import Broker
from ..broker.handles import Handles, Held
from ..runs.job import Job
from .cursors import digest
from .named_sessions import Scripts

T = TypeVar("T")
Progress = Callable[[int, int], object]  # takes the amount done and the total

# Answers write a file name's byte that is not UTF-8 as \udcXX, and a model may send that back.
_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")
# Parsed documents that are kept from one call to the next, for as long as the runtime's `fs` lives.
_IDLE: "weakref.WeakKeyDictionary[FileSystem, IdleDocuments]" = weakref.WeakKeyDictionary()


class Access:
    def __init__(
        self, job: Job, files: FileClient, scripts: Scripts, progress: Progress, *, over_mcp: bool
    ) -> None:
        self.terms, self.context = job.terms, job.context
        self.scripts = scripts
        self.progress = progress
        self.over_mcp = over_mcp
        self.broker = Broker(job.terms, job, Handles(job.limits.handles), files)

    @property
    def fs(self) -> FileSystem:
        if (own := self.terms.own_file_system) is None:
            refuse("permission_denied", "fs is not granted.")
        return cast(FileSystem, _Brokered(self, "fs", own))

    @property
    def idle(self) -> IdleDocuments:
        assert self.terms.own_file_system
        return _IDLE.setdefault(self.terms.own_file_system, IdleDocuments())

    def relative(self, path: str) -> str:
        """Make a host path relative to the data directory. `fs` refuses a path outside it."""
        path = _ESCAPED_BYTE.sub(lambda found: chr(int(found[1], 16)), path)
        if path.startswith("/"):
            names = PurePosixPath(path.lstrip("/")).parts
            for root in (PurePosixPath(root).parts[1:] for root in self.terms.directory.host_paths):
                if names[: len(root)] == root:
                    return "/".join(names[len(root) :])
        return path

    def shown(self, path: str) -> str:
        """Return the path as an answer gives it: relative, and normalised unless it has `..`."""
        path = self.relative(path)
        return path if ".." in path.split("/") else posixpath.normpath(path)

    def stat(self, path: str) -> Info:
        with _missing_file_named(path):
            return self.fs.stat(self.relative(path)).unwrap()

    def identify(self, path: str) -> tuple[str, str]:
        """Return a cursor's digests: of the resolved path, and of the size, times and inode."""
        path = self.relative(path)
        if isinstance(found := self.fs.stat(path), Err) and found.code == "permission_denied":
            found.unwrap()
        return self.identify_listed(path)

    def identify_listed(self, path: str) -> tuple[str, str]:
        """Identify a path that `fs` has already listed, without asking `on_call` again."""
        with contextlib.suppress(UnwrapError):
            found = self.terms.directory.use("look", path)
            return digest(found.path), digest(found.status and _state(found.status))
        return digest(path), digest(None)

    def open_pdf(self, path: str, password: str | None) -> contextlib.AbstractContextManager[PDF]:
        return self.opened("PDF", lambda src: self.fs.openPDF(src, password or None), path)

    @contextlib.contextmanager
    def opened(self, label: str, opener: Callable[[str], Result[Any]], path: str) -> Iterator[Any]:
        """Open a handle with a member of `fs`. `on_call` sees its calls as `label.member`."""
        with _missing_file_named(path):
            handle = opener(self.relative(path)).unwrap()
        with contextlib.closing(handle):
            yield _Brokered(self, label, handle)

    @contextlib.contextmanager
    def parsed(
        self, member: str, parser: Parser, path: str, *arguments: object
    ) -> Iterator[Connection]:
        """Open a file that scripts have no reader for. `on_call` sees a call of `fs.<member>`."""

        def connect(fs: FileSystem, path: str, *_: object, **__: object) -> Result[Connection]:
            found, file = directory_of(fs).open_for_parser(path)
            confined = parser.under(self.terms.pool.isolation)
            return Ok(Connection(confined, found.path, file, arguments, Cache(), found.status))

        with _missing_file_named(path):
            connection = as_member(self.fs, member, connect, self.relative(path)).unwrap()
        connection = self.idle.exchange(connection)
        try:
            yield connection
        finally:
            self.idle.keep(connection)


def as_member(handle: object, name: str, function: Callable[..., T], *args: object) -> T:
    """Call `function` on an opened handle, admitted and counted as its member `name` would be."""
    assert isinstance(handle, _Brokered)
    held = handle._held
    member = attrs.evolve(held.interface.members[name], invoke=function)
    held = attrs.evolve(held, interface=attrs.evolve(held.interface, members={name: member}))
    handle._access.context.deadline.check()
    return cast(T, handle._access.broker.call_for_host(held, name, args))


class _Brokered:
    """Stands in for a capability, so that `on_call` and `read_only` hold for tools too."""

    def __init__(self, access: Access, label: str, target: object) -> None:
        interface = interface_of(type(target))
        assert interface
        self._access = access
        self._held = Held(label, target, interface, is_grant=False)

    def __getattr__(self, name: str) -> Any:
        member = self._held.interface.members.get(name)
        if member is None:
            return getattr(self._held.target, name)

        def call(*args: object) -> Any:
            self._access.context.deadline.check()
            return self._access.broker.call_for_host(self._held, name, args)

        return call() if member.is_property else call


def _state(status: os.stat_result) -> tuple[int, ...]:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


@contextlib.contextmanager
def _missing_file_named(path: str) -> Iterator[None]:
    """Make the error for a missing file show the path as the caller spelled it."""
    try:
        yield
    except UnwrapError as refusal:
        if refusal.code == "file_not_found":
            refuse("file_not_found", f"File not found: {path}")
        raise
