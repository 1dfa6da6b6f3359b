"""Opens a file of the data directory with a parser that runs in a confined worker.

`ConfinedReader` does that for an application's own parser, and `BoundReader` is the base of the
built-in readers of workbooks and Word files.
"""

import os
from collections.abc import Callable, Iterable
from typing import Any, Literal, Self

from ..sandbox.results import Err, Ok, Result
from .core import documents_extra
from .core.cache import Cache
from .core.connection import Connection
from .core.parsers import DEFAULT_MEMORY_MB, DEFAULT_SECONDS, Failures, Parser
from .core.refusals import refusals_as_err, refuse
from .fs.directory import DataDirectory

_FAILURES = Failures(
    raised="{subject} can't be read: {cause}",
    senseless="{subject} can't be read: the parser's {cause}.",
)


class ConfinedFile:
    """A file that a parser has open. It is thread-safe. Close it, or use it in a `with`."""

    def __init__(self, reader: "ConfinedReader", connection: Connection) -> None:
        self._reader = reader  # keeps the parser's class, and so its fork server, alive
        self._connection = connection

    @refusals_as_err
    def ask(self, shape: Any, method: str, *arguments: object) -> Result[Any]:
        """Call a method of the parser. Its answer must have `shape`, such as `list[str]`."""
        return Ok(self._connection.ask(shape, method, *arguments))

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class ConfinedReader:
    """Opens files in `root` with the class `parser`, each in its own confined worker.

    Each call may take `seconds`, and each file `memory_mb`. `modules` names the modules that the
    parser or its libraries import lazily, since a worker can't load them once it is confined.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        parser: Callable[..., object],
        *,
        modules: Iterable[str] = (),
        seconds: float = DEFAULT_SECONDS,
        memory_mb: int = DEFAULT_MEMORY_MB,
        isolation: Literal["kernel", "process"] = "kernel",
    ) -> None:
        from .core import pickled_parser

        if not callable(parser):
            raise TypeError("parser must be a class whose constructor takes a binary file")
        if isinstance(modules, str):
            raise TypeError(f"modules must be a list of names, such as [{modules!r}]")
        self._class = parser  # the fork server ends when this class is garbage collected
        modules = tuple(modules)
        self._directory = DataDirectory(root)
        self._parser = Parser(
            source=pickled_parser.pickle_of(parser, modules),
            modules=modules,
            noun="a file",
            seconds=seconds,
            memory_mb=int(memory_mb),
            isolation=isolation,
            failures=_FAILURES,
            import_from=pickled_parser.installed_folders(),
        )
        if not self._parser.is_installed:
            raise ValueError(f"not all of the modules {', '.join(modules)} are installed")

    @refusals_as_err
    def open(self, src: str | os.PathLike[str], *arguments: object) -> Result[ConfinedFile]:
        """Construct `parser(file, *arguments)` in a worker. `src` is relative to `root`."""
        connection = open_confined(self._parser, self._directory, os.fspath(src), *arguments)
        return Ok(ConfinedFile(self, connection))


def open_confined(
    parser: Parser,
    directory: DataDirectory,
    src: str,
    *arguments: object,
    cache: Cache | None = None,
) -> Connection:
    """Return a connection to a parser of the file. Refuse if the parser's constructor fails."""
    found, file = directory.open_for_parser(src)
    connection = Connection(parser, found.path, file, arguments, cache, found.status)
    try:
        connection.ask(None, "", keep=True)
    except BaseException:
        connection.close()
        raise
    return connection


def cannot_reach(path: str) -> str:
    """Say why an application's reader, which sees only the real directory, can't open a path."""
    if path.startswith("/"):
        return f"opens only files in the data directory. Copy {path} there"
    return f"can't open {path} until that is committed"


class BoundReader:
    """Reads one format with the application's reader if it gave one, or else a built-in parser."""

    _GRANT: str
    _OPTION: str  # the runtime's option that takes the application's reader
    _PARSER: Parser

    def __init__(self, directory: DataDirectory, reader: Any, isolation: str) -> None:
        if not (reader is None or hasattr(reader, "open")):
            raise TypeError(f"{self._OPTION} must be an object with a method open(src)")
        self._directory, self._reader = directory, reader
        self._parser, self._cache = self._PARSER.under(isolation), Cache()

    def _open(self, src: str, document_on: Callable[[Connection], object]) -> tuple[str, Any]:
        """Return the resolved path and the open document."""
        if self._reader is not None:
            return self._open_with_custom_reader(src)
        documents_extra.require(self._GRANT)
        connection = open_confined(self._parser, self._directory, src, cache=self._cache)
        try:
            return connection.subject, document_on(connection)
        except BaseException:
            connection.close()
            raise

    def _open_with_custom_reader(self, src: str) -> tuple[str, Any]:
        path, _, is_in_the_directory, _ = self._directory.use("find_file", src)
        if not is_in_the_directory:
            refuse("unsupported", f"This reader {cannot_reach(path)}.")
        opened = self._reader.open(path)
        if not isinstance(opened, (Ok, Err)):
            raise TypeError("the reader's open() must return Ok or Err")
        return path, opened.unwrap()
