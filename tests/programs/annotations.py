from __future__ import annotations

import dataclasses
import functools
import inspect
import typing
from typing import TYPE_CHECKING, Annotated, Generic, NamedTuple, Protocol, TypedDict, TypeVar

if TYPE_CHECKING:
    import requests

T = TypeVar("T")


@dataclasses.dataclass(slots=True, order=True, frozen=True)
class Node:
    size: int
    format: str = "plain"
    next: Node | None = None
    tags: typing.ClassVar[list[str]] = []


class Row(TypedDict, total=False):
    key: Annotated[str, "unique"]


class Pair(NamedTuple):
    left: int
    right: Node | None = None


@typing.runtime_checkable
class Sized(Protocol):
    def __len__(self) -> int: ...


class Box(Generic[T]):
    def get(self, session: requests.Session) -> T: ...


@functools.singledispatch
def show(value) -> str:
    return "other"


@show.register
def _(value: Node) -> str:
    return "node"


print(typing.get_type_hints(Node), typing.get_type_hints(Row), Row.__optional_keys__)
print(dataclasses.asdict(dataclasses.replace(Node(1), next=Node(2))), Node(1) < Node(2))
print(Pair(1)._replace(left=2)._asdict(), Pair._fields, Node.__match_args__, Box.__orig_bases__)
print(show(Node(1)), show(1), isinstance([], Sized), inspect.signature(show, eval_str=True))
print(dataclasses.make_dataclass("Made", ["a", ("b", int, 2)])(1).b, Node.__dataclass_params__.eq)

exec("def inherits(x: Missing): pass\nprint(inherits.__annotations__)")
exec(compile("def plain(x: int): pass\nprint(plain.__annotations__)", "x", "exec", 0, True))
