"""A parser as the host knows it: a class that only workers load, its limits and its failures."""

from typing import Any, NamedTuple

import attrs

from ...sandbox.host import forks
from ...sandbox.host.launcher import are_installed, homes_of
from ...sandbox.host.pool import Pool, check_isolation
from ...sandbox.protocol.messages import Recipe
from .parser_messages import Loading

DEFAULT_SECONDS, DEFAULT_MEMORY_MB = 20, 1024


class Failures(NamedTuple):
    """What a script is told of each way in which a worker can fail.

    Each text may hold {subject}, {noun}, {seconds}, {memory_mb} and {cause}.
    """

    code: str = "invalid_document"  # of a crash, an exception and a senseless answer
    other_codes: tuple[str, ...] = (  # that the parser may give itself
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
    """Making one imports nothing and starts nothing."""

    source: str | bytes  # "module:Class", or a pickle
    modules: tuple[str, ...] = ()  # its libraries, which the fork server imports after it
    noun: str = "a document"
    seconds: float = DEFAULT_SECONDS  # for each question
    memory_mb: int = DEFAULT_MEMORY_MB
    isolation: str = "kernel"
    failures: Failures = attrs.Factory(Failures)
    blames_the_file: bool = True  # for an exception. Otherwise that is a fault of capsand's
    reads: tuple[str, ...] = ("standard library", "loaded packages")  # see server/readable.py
    import_from: tuple[str, ...] = ()  # folders, beside those that hold `modules`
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
        """Parsers that differ only in their limits share one."""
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
    """Takes no lock, since the collector calls it."""
    for key in [key for key in _pools.copy() if key[0] == source]:
        if pool := _pools.pop(key, None):
            pool.close()
