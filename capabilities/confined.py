"""Opening a file of the data directory with a parser that runs confined."""

from typing import Any

from ..sandbox.results import Err, Ok
from .core.cache import Cache
from .core.connection import Connection
from .core.parsers import Parser
from .core.refusals import refuse
from .fs.directory import DataDirectory


def open_confined(
    parser: Parser,
    directory: DataDirectory,
    src: str,
    *arguments: object,
    cache: Cache | None = None,
) -> Connection:
    """Refuses unless the parser's class can be made from the file and the arguments."""
    with directory.locate(src) as place:
        connection = Connection(parser, place.path, place.open_file(), arguments, cache)
    try:
        connection.ask(None, "", keep=True)
    except BaseException:
        connection.close()
        raise
    return connection


def open_with(reader: Any, directory: DataDirectory, src: str) -> tuple[str, Any]:
    """The resolved path, and what a reader of the application's makes of it."""
    with directory.locate(src) as place:
        place.require_file()
        if place.is_staged:  # the reader would find the old file, or none
            refuse("unsupported", f"This reader can't open {place.path} until that is committed.")
    opened = reader.open(place.path)
    if not isinstance(opened, (Ok, Err)):
        raise TypeError("the reader's open() must return Ok or Err")
    return place.path, opened.unwrap()
