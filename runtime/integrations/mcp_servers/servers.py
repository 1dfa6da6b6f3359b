"""`connect`, and the mapping of connected servers that it returns."""

import atexit
import builtins
from collections.abc import Iterator, Mapping
from typing import Self

from ....capabilities.built_in import BUILT_IN, YIELDING_NAMES
from ...runs.grants import GLOBALS
from .config import Config, Entry, read_config
from .connection import Connection
from .members import capability_of
from .names import identifiers

# A server must not take the place of anything that scripts already have.
_RESERVED = {*BUILT_IN, *GLOBALS, *vars(builtins), "Result", "display", "help", "runTask"}
_RESERVED -= YIELDING_NAMES


class Servers(Mapping[str, object]):
    """A capability for each server, by name. They are connected until `close`, or exit."""

    def __init__(self, entries: Mapping[str, Entry], seconds: float) -> None:
        self._connections: dict[str, Connection] = {}
        atexit.register(self.close)
        try:
            for given, name in identifiers(entries, _RESERVED).items():
                self._connections[name] = Connection(given, entries[given], seconds)
            self._capabilities = {n: capability_of(n, c) for n, c in self._connections.items()}
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """End the servers' processes, and wait for that. Later calls give an Err."""
        atexit.unregister(self.close)
        for connection in self._connections.values():
            connection.start_closing()
        for connection in self._connections.values():
            connection.wait_until_closed()

    def __getitem__(self, name: str) -> object:
        return self._capabilities[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._capabilities)

    def __len__(self) -> int:
        return len(self._capabilities)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(config: Config, *, seconds: float = 60) -> Servers:
    """Connect to the servers of an `mcpServers` file, or of a dict like it, for `capabilities=`.

    Raises ValueError for a fault in `config`, and ConnectionError if a server has not listed its
    tools after `seconds`.
    """
    return Servers(read_config(config), seconds)
