"""An application's own capabilities and records."""

import dataclasses
import enum
import functools
from typing import NotRequired, TypedDict

from capsand.capabilities import Err, Ok, Result, capability


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Order:
    item: str
    colours: list[Colour] = dataclasses.field(default_factory=list)
    _cost: int = 0


class Query(TypedDict):
    text: str
    limit: NotRequired[int]


@capability
class Cursor:
    def __init__(self, log):
        self.log = log

    def skip(self, n: int) -> "Cursor":
        return self

    async def fetch(self) -> Result[list[Order]]:
        return Ok([Order("tea", [Colour.RED], 5)])

    async def close(self) -> None:
        self.log.append("closed")


@capability
class Row:
    @property
    def size(self) -> int:
        return 1


@capability
class Database:
    token = "hidden"

    def __init__(self):
        self.log = []

    def query(self, sql: str, db_password: str = "") -> Result[Cursor]:
        return Ok(Cursor(self.log)) if sql else Err("empty query", "invalid_argument")

    def row(self) -> Row:
        return Row()

    def owns(self, cursor: Cursor) -> bool:
        return cursor.log is self.log

    @staticmethod
    def double(n: int) -> int:
        return n * 2

    @classmethod
    def kind(cls) -> str:
        return cls.__name__

    @functools.cached_property
    def version(self) -> int:
        return 3

    def _private(self):
        raise AssertionError
