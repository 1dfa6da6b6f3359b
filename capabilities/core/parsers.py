"""The host's description of a parser: which class the workers load, its limits and its errors.

The host never imports the class. It is named by `Parser.source`, and loaded in a fork server.
"""

from typing import Any, NamedTuple

import attrs

from ...sandbox.host import forks
from ...sandbox.host.launcher import are_installed, homes_of
from ...sandbox.host.pool import Pool, check_isolation
from ...sandbox.protocol.messages import Recipe
from .parser_messages import Loading

DEFAULT_SECONDS, DEFAULT_MEMORY_MB = 20, 1024


class Failures(NamedTuple):
    """The error codes and messages for each way in which a parser's worker can fail.

    Each message may use {subject}, {noun}, {seconds}, {memory_mb} and {cause}.
    """

    code: str = "invalid_document"  # for a crash, an exception or a malformed answer
    other_codes: tuple[str, ...] = (  # the other codes that the parser's own Err may have
        *("encrypted_document", "invalid_argument", "resource_limit", "unsupported"),
    )
    refused: str = "{subject}: {cause}"
    raised: str = "{subject} can't be read as {noun}: {cause}"
    too_slow: str = "Reading {subject} took over {seconds:g} s, and was stopped."
    out_of_memory: str = "Reading {subject} needs more than {memory_mb} MB of memory."
    crashed: str = (
        "{subject} can't be read as {noun}: the parser {cause}. The file is damaged, or needs "
        "more than {memory_mb} MB of memory."
    )
    senseless: str = "{subject} can't be read as {noun}: the parser gave a senseless answer."
    unavailable_code: str = "internal_error"
    unavailable: str = "The parser for {subject} did not start. The application's log says why."


@attrs.frozen(kw_only=True)
class Parser:
    """A description only: making one imports nothing and starts no process."""

    source: str | bytes  # "module:Class", or a pickle
    modules: tuple[str, ...] = ()  # its libraries, which the fork server imports after the class
    noun: str = "a document"
    seconds: float = DEFAULT_SECONDS  # for each question
    memory_mb: int = DEFAULT_MEMORY_MB
    isolation: str = "kernel"
    failures: Failures = attrs.Factory(Failures)
    blames_the_file: bool = True  # if false, an exception is reported as capsand's own fault
    reads: tuple[str, ...] = ("standard library", "loaded packages")  # see server/readable.py
    import_from: tuple[str, ...] = ()  # extra folders, besides those that hold `modules`
    settings: tuple[Any, ...] = ()  # for the class's `preload`
    spares: int = 1

    def __attrs_post_init__(self) -> None:
        check_isolation(self.isolation)
        if not (self.seconds > 0 and self.memory_mb > 0):
            raise ValueError("seconds and memory_mb must be above 0")

    def under(self, isolation: str) -> "Parser":
        return attrs.evolve(self, isolation=isolation)

    @property
    def is_installed(self) -> bool:
        return are_installed(self._packages)

    @property
    def pool(self) -> Pool:
        """The pool of workers. Parsers that differ only in their limits share a pool."""
        key = self.source, self.modules, self.isolation, self.settings
        with _pools_lock:
            if key not in _pools:
                _pools[key] = Pool(self._recipe(), self.spares)
            return _pools[key]

    @property
    def _packages(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name.partition(".")[0] for name in self.modules))

    def _recipe(self) -> Recipe:
        folders = tuple(dict.fromkeys((*self.import_from, *homes_of(self._packages))))
        loading = Loading(self.source, self.modules, folders, self.settings, self.blames_the_file)
        return Recipe(f"{__package__}.worker.program", folders, self.isolation, self.reads, loading)


_pools: dict[tuple[Any, ...], Pool] = {}
_pools_lock = forks.lock()


def close_pools(source: bytes) -> None:
    """Close a parser's pools. This takes no lock, because the garbage collector calls it."""
    for key in [key for key in _pools.copy() if key[0] == source]:
        if pool := _pools.pop(key, None):
            pool.close()
