"""Writes a script's globals as stub files, for the type checker.

`_grants.pyi` declares every class in the catalogue. `__builtins__.pyi` re-exports the names that a
script can use without an import. Types are those that the script sees, not those of the host: an
enum is its values, for example, and a record may be passed as a dict.
"""

import collections.abc
import datetime
import decimal
from collections.abc import Collection, Iterator, Mapping

from ...capabilities.built_in import INTERFACES, PROTOCOLS, RECORD_OWNERS, RECORDS
from ...capabilities.core.annotations import fields_of, is_text_on_the_wire, spell
from ...capabilities.core.interface import Interface, Member
from ...sandbox.protocol import messages
from ...sandbox.results import Err, Ok
from ..runs.grants import Grant, allowed_hosts
from .catalogue import Catalogue

_PREAMBLE = """\
import builtins
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from os import PathLike
from typing import Any, Generic, Literal, NoReturn, Self, TypeAlias, TypeVar, final
from _typeshed import DataclassInstance as _Dataclass

_T = TypeVar("_T", covariant=True)
_U = TypeVar("_U")

@final
class Ok(Generic[_T]):
    __match_args__ = ("value",)
    isOk: Literal[True]
    isErr: Literal[False]
    @property
    def value(self) -> _T: ...
    def __init__(self, value: _T) -> None: ...
    def __bool__(self) -> Literal[True]: ...
    def unwrap(self) -> _T: ...
    def unwrapOr(self, default: object) -> _T: ...
    def map(self, f: Callable[[_T], _U]) -> Ok[_U]: ...

@final
class Err:
    __match_args__ = ("error", "code")
    isOk: Literal[False]
    isErr: Literal[True]
    error: str
    code: str
    def __init__(self, error: object, code: str = ...) -> None: ...
    def __bool__(self) -> Literal[False]: ...
    def unwrap(self) -> NoReturn: ...
    def unwrapOr(self, default: _U) -> _U: ...
    def map(self, f: Callable[[Any], object]) -> Err: ...

class UnwrapError(Exception):
    error: str
    code: str

Result: TypeAlias = Ok[_T] | Err
def println(*values: object, **options: Any) -> None: ...
"""
_UNCONVERTED = (
    *(Ok, Err, bool, int, float, str, bytes, list, tuple, set, frozenset, dict, decimal.Decimal),
    *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta),
    *(collections.abc.Collection, collections.abc.Iterable),
    *(collections.abc.Mapping, collections.abc.Sequence),
)
_ALWAYS_EXPORTED = "Ok Err Result UnwrapError println"
# Globals that give way to an input or a capability of the same name.
_YIELDING = {"display": "def display(*objs: object, **options: Any) -> Any: ..."}
_CLASS_NAMES = sorted(
    {each.name for each in INTERFACES}
    | {name.partition(".")[0] for name in RECORDS}
    | {public.__name__ for public in PROTOCOLS}
)
_WIDER_AS_ARGUMENT: dict[type, str] = {str: "str | PathLike[str]", bytes: "bytes | bytearray"}


def stubs(
    grants: Mapping[str, Grant], catalogue: Catalogue, inputs: Collection[str]
) -> dict[str, str]:
    """Return each stub's text by file name. The application's classes are not globals."""
    grants = {name: grant for name, grant in grants.items() if name not in inputs}
    owners = [name for name in RECORD_OWNERS if name not in {*grants, *inputs}]
    lines = [_PREAMBLE, *_Writer(grants, catalogue).lines(owners)]
    lines += [f"{name}: Any" for name in inputs]
    yielding = [name for name in _YIELDING if name not in {*grants, *inputs}]
    lines += [_YIELDING[name] for name in yielding]
    class_names = [*_CLASS_NAMES, *["Http"] * bool(allowed_hosts(grants))]
    classes = [name for name in class_names if name not in {*grants, *inputs}]
    known = {*catalogue.handles, *catalogue.records, *RECORD_OWNERS}
    lines += [f"{name}: Any" for name in classes if name not in known]
    kinds = [messages.TYPE_OF_GRANT + name for name in grants]
    exported = [*_ALWAYS_EXPORTED.split(), *yielding, *classes, *grants, *kinds, *inputs]
    return {
        "_grants.pyi": "\n".join(lines) + "\n",
        "__builtins__.pyi": "".join(f"from _grants import {n} as {n}\n" for n in exported),
    }


class _Writer:
    def __init__(self, grants: Mapping[str, Grant], catalogue: Catalogue) -> None:
        self._grants = grants
        self._catalogue = catalogue
        self._handles = catalogue.handles
        # TypedDicts and NamedTuples reach a script as plain dicts and tuples, so need no class.
        records = catalogue.records.items()
        self._records = {name: cls for name, cls in records if not issubclass(cls, (dict, tuple))}

    def lines(self, record_owners: Collection[str]) -> Iterator[str]:
        bodies = {name: list(self._members(handle)) for name, handle in self._handles.items()}
        for owner in record_owners:  # such as `PDF`, which is a global whatever is granted
            bodies.setdefault(owner, [])
        for name, cls in self._records.items():
            owner, _, own_name = name.rpartition(".")
            if owner in bodies:
                bodies[owner].append(f"{own_name} = {_identifier(name)}")
            bodies[_identifier(name)] = list(self._fields(cls))
        for name, body in bodies.items():
            yield f"class {name}:"
            yield from (f"    {line}" for line in body or ["..."])
        for name, grant in self._grants.items():
            kind = messages.TYPE_OF_GRANT + name
            if function := grant.interface.members.get(messages.FUNCTION):
                yield self._def(name, "", function)
                yield f"class {kind}:\n    {self._def('__call__', '__self, ', function)}"
            else:
                own = self._catalogue.name(type(grant.target))
                yield f"{name}: {own}\n{kind} = {own}"

    def _members(self, interface: Interface) -> Iterator[str]:
        for name, member in self._catalogue.members(interface).items():
            if member.is_property:
                yield "@property"
            yield self._def(name, "__self, ", member)
        if "close" in interface.members:
            yield "def __enter__(self) -> Self: ..."
            yield "def __exit__(self, *error: object) -> None: ..."

    def _fields(self, cls: type) -> Iterator[str]:
        fields = fields_of(cls)
        yield f"__match_args__ = {tuple(fields)!r}"
        yield "def __init__(self, *values: Any, **named: Any) -> None: ..."
        yield from (f"{name}: {spell(kind, self._result_type)}" for name, kind in fields.items())

    def _def(self, name: str, first: str, member: Member) -> str:
        returns = spell(member.signature.return_annotation, self._result_type)
        return (
            f"def {name}({first}{member.spell_parameters(self._argument_type)}) -> {returns}: ..."
        )

    def _result_type(self, cls: type) -> str:
        name = self._catalogue.name(cls)
        if cls in _UNCONVERTED:  # qualified, since a member may be called `list`
            return f"builtins.{name}" if cls.__module__ == "builtins" else name
        if name in self._records or name in self._handles or name == "str":
            return _identifier(name)
        if name in self._catalogue.records:
            return "builtins.dict[str, Any]" if issubclass(cls, dict) else "tuple[Any, ...]"
        values = [member.value for member in self._catalogue.enums.get(name, ())]
        is_plain = values and all(type(value) in (str, int) for value in values)
        return f"Literal[{', '.join(map(repr, values))}]" if is_plain else "Any"

    def _argument_type(self, cls: type) -> str:
        """Spell what a script may pass: a dict for a record, and a tuple or a range for a list."""
        if cls is list:
            return "Iterable"
        if (name := self._catalogue.name(cls)) in self._records:
            return f"{_identifier(name)} | Mapping[str, Any] | _Dataclass"
        if cls in (tuple, set, frozenset, dict) or is_text_on_the_wire(cls):
            return "Any"
        return _WIDER_AS_ARGUMENT.get(cls) or self._result_type(cls)


def _identifier(name: str) -> str:
    return name.replace(".", "_")
