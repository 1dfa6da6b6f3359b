"""Checks a script's argument against a parameter's annotation, at every depth.

Only plain data crosses the wire, so checking also converts: a dict becomes the annotated dataclass,
a string becomes a Path or an enum member, and so on.
"""

import collections
import collections.abc
import contextlib
import enum
import functools
import inspect
import os
import sys
import types
import typing
from typing import Any

import attrs

from ...sandbox.results import Err, Ok
from .context import current_run
from .scopes import is_remade, resolve

# `@capability` sets this attribute. A marked class is never treated as a record, because a script
# could forge a record from a dict.
CAPABILITY_MARK = "__capsand_interface__"
UNIONS = (typing.Union, types.UnionType)
# Each of these types is rebuilt from the plain containers beside it.
_REBUILT: dict[type, tuple[type, ...]] = {
    list: (list, tuple),
    tuple: (list, tuple),
    set: (set, frozenset),
    frozenset: (set, frozenset),
    bytearray: (bytes,),
    collections.deque: (list, tuple),
    collections.Counter: (dict,),
    collections.OrderedDict: (dict,),
}


@attrs.frozen
class Unresolved:
    """Stands for the annotation of a field that names something undefined."""

    cause: str


class Misfit(TypeError):
    """A value does not match its annotation. `where` names the argument, or a part of it."""

    def __init__(self, where: str, problem: str, *, is_inside: bool = False) -> None:
        super().__init__(f"{where} {problem}")
        self.where = where
        self.is_inside = is_inside  # the value had the right type, and a part of it did not


def conform(value: Any, annotation: Any, where: str) -> Any:
    """Return the value as the annotated type, or raise a TypeError that starts with `where`."""
    if type(value) is annotation or annotation is Any:
        return value
    annotation = bare(annotation)
    origin, parts = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin in UNIONS:
        return _one_of(value, annotation, where)
    if origin is typing.Literal:
        return _choice(value, parts, where)
    if isinstance(origin, Unresolved):
        raise Misfit(where, f"can't be checked, because of {origin.cause}")
    if not isinstance(origin, type) or origin is Any or origin is object:
        return value
    if origin in (int, float):
        if type(value) in (int, origin):  # so True is no page number
            return value
    elif issubclass(origin, enum.Enum):
        return _choice(value, origin, where)
    elif is_text_on_the_wire(origin) and isinstance(value, str):
        with contextlib.suppress(ValueError):
            return typing.cast(Any, origin)(value)
    elif fields := fields_of(origin):
        if isinstance(value, (dict, tuple)):
            return _record(value, origin, fields, where)
        if not typing.is_typeddict(origin) and isinstance(value, origin):
            return value
    elif isinstance(value, _REBUILT.get(origin, ())):
        if origin is tuple and parts and parts[-1] is not Ellipsis:
            return _fixed_tuple(value, parts, where)
        return _with_items(typing.cast(Any, origin)(value), parts, where)
    elif _is_instance(value, origin):
        return _with_items(value, parts, where)
    raise Misfit(where, f"must be {spell(annotation)}, not {type(value).__name__}")


def bare(annotation: Any) -> Any:
    """Strip the wrappers that only rename or annotate a type, such as Annotated and NewType."""
    while True:
        origin = typing.get_origin(annotation)
        if origin in (typing.Annotated, typing.Required, typing.NotRequired, typing.Final):
            annotation = typing.get_args(annotation)[0]
        elif isinstance(annotation, typing.NewType):
            annotation = annotation.__supertype__
        elif isinstance(annotation, typing.TypeVar):
            return annotation.__bound__ or Any
        elif type(annotation) in _loaded("TypeAliasType", "typing", "typing_extensions"):
            annotation = annotation.__value__
        else:
            return type(None) if annotation is None else annotation


def fields_of(cls: Any) -> dict[str, Any]:
    """Return a record class's public fields with their annotations, or {} for any other class."""
    return {} if hasattr(cls, CAPABILITY_MARK) else _fields_of(cls)


@functools.lru_cache(maxsize=256)
def _fields_of(cls: Any) -> dict[str, Any]:
    if _is_pydantic(cls):
        return {name: field.annotation for name, field in cls.model_fields.items()}
    if attrs.has(cls):
        names = list(attrs.fields_dict(cls))
    elif (dataclasses := sys.modules.get("dataclasses")) and dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
    elif typing.is_typeddict(cls):
        names = list(cls.__annotations__)
    else:
        names = list(getattr(cls, "_fields", ())) if issubclass(cls, tuple) else []
    fields = {}
    for name in (name for name in names if not name.startswith("_")):
        owner = next((c for c in cls.__mro__ if name in inspect.get_annotations(c)), cls)
        try:
            fields[name] = resolve(inspect.get_annotations(owner).get(name, Any), owner)
        except NameError as error:  # as for an import under TYPE_CHECKING
            fields[name] = Unresolved(f"the field '{name}' of {cls.__name__}: {error}")
    return fields


def required_fields(cls: Any) -> set[str]:
    if _is_pydantic(cls):
        return {name for name, field in cls.model_fields.items() if field.is_required()}
    if typing.is_typeddict(cls):  # __required_keys__ ignores marks in string annotations
        marks = {name: typing.get_origin(kind) for name, kind in fields_of(cls).items()}
        required = {name for name in marks if marks[name] is typing.Required}
        return required | {n for n in cls.__required_keys__ if marks.get(n) != typing.NotRequired}
    return {p.name for p in inspect.signature(cls).parameters.values() if p.default is p.empty}


def _is_pydantic(cls: type) -> bool:
    return hasattr(cls, "model_validate") and hasattr(cls, "model_fields")


def is_text_on_the_wire(cls: type) -> bool:
    return issubclass(cls, os.PathLike) or cls in _loaded("UUID", "uuid")


def _loaded(name: str, *modules: str) -> list[object]:
    """Return the class `name` of each module. No annotation can use an unimported module."""
    return [getattr(sys.modules.get(module), name, None) for module in modules]


def name_of(cls: type) -> str:
    return cls.__qualname__.rpartition("<locals>.")[2]


def spell(annotation: Any, name: typing.Callable[[type], str] = name_of, depth: int = 0) -> str:
    """Return an annotation as a script's author would write it. `name` spells each class."""
    annotation = bare(annotation)
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is type(None) or annotation is Ellipsis:
        return "..." if annotation is Ellipsis else "None"
    if origin is typing.Literal:
        return f"Literal[{', '.join(repr(_plain(part)) for part in parts)}]"
    if depth > 5:  # an alias may contain itself
        return "Any"
    inner = [spell(part, name, depth + 1) for part in parts]
    if origin in UNIONS:
        is_result = len(parts) == 2 and parts[1] is Err and typing.get_origin(parts[0]) is Ok
        return f"Result{inner[0].removeprefix('Ok')}" if is_result else " | ".join(inner)
    if not isinstance(cls := origin or annotation, type) or cls is Any:
        return "Any"
    outer = name(cls)
    return f"{outer}[{', '.join(inner)}]" if inner and outer != "Any" else outer


def _is_instance(value: object, cls: type) -> bool:
    if any(is_remade(base, cls) for base in type(value).__mro__):
        return True
    try:
        return isinstance(value, cls)
    except TypeError:  # a Protocol that is not runtime_checkable
        return all(hasattr(value, name) for name in dir(cls) if not name.startswith("_"))


def _one_of(value: object, union: Any, where: str) -> object:
    """Conform to the first member of a union that fits, or raise the most specific Misfit."""
    parts = typing.get_args(union)
    if type(value) in parts:
        return value
    deeper = None
    kind: object = type(value)
    for part in sorted(parts, key=lambda part: typing.get_origin(part) is not kind):
        try:
            return conform(value, part, where)
        except Misfit as misfit:
            deeper = deeper or (misfit if misfit.is_inside or misfit.where != where else None)
    raise deeper or Misfit(where, f"must be {spell(union)}, not {type(value).__name__}")


def _choice(value: object, choices: typing.Iterable[object], where: str) -> object:
    for choice in choices:
        if type(value) is type(_plain(choice)) and value == _plain(choice):
            return choice
    raise Misfit(where, f"must be one of {', '.join(repr(_plain(c)) for c in choices)}")


def _plain(choice: object) -> object:
    return choice.value if isinstance(choice, enum.Enum) else choice


def _record(value: Any, cls: Any, fields: dict[str, Any], where: str) -> object:
    """Build a record from a dict, or a named tuple from a tuple, as a script sends them."""
    if isinstance(value, tuple) and issubclass(cls, tuple) and len(value) <= len(fields):
        value = dict(zip(fields, value, strict=False))
    current_run().deadline.check()
    if _is_pydantic(cls) and isinstance(value, dict):
        try:
            return cls.model_validate(value)
        except ValueError as error:
            raise Misfit(where, f"is not valid: {error}", is_inside=True) from None
    required = required_fields(cls)
    if not isinstance(value, dict) or not required <= value.keys() <= fields.keys():
        keys = ", ".join(name if name in required else f"{name} (optional)" for name in fields)
        raise Misfit(where, f"must be a dict with the keys {keys}", is_inside=True)
    return cls(**{k: conform(v, fields[k], f"{where}[{k!r}]") for k, v in value.items()})


def _fixed_tuple(value: Any, parts: tuple[Any, ...], where: str) -> object:
    if len(value) != len(parts):
        raise Misfit(where, f"must have {len(parts)} items, not {len(value)}", is_inside=True)
    return tuple(conform(item, parts[n], f"{where}[{n}]") for n, item in enumerate(value))


def _with_items(value: Any, parts: tuple[Any, ...], where: str) -> object:
    """Conform a container's items to the annotation's type arguments, `parts`."""
    if not parts:
        return value
    if isinstance(value, Ok):
        return Ok(conform(value.value, parts[0], f"{where}.value"))
    if not isinstance(value, (str, bytes, list, tuple, set, frozenset, dict, collections.deque)):
        return value
    current_run().deadline.check()
    if isinstance(value, (str, bytes)):  # a sequence, of str or of int
        conform(value[:1] if isinstance(value, str) else 0, parts[0], f"each item of {where}")
        return value
    if isinstance(value, dict):
        key, item = parts[0], parts[1] if len(parts) > 1 else Any
        key_of, item_of = f"each key of {where}", f"each value of {where}"
        pairs = {conform(k, key, key_of): conform(v, item, item_of) for k, v in value.items()}
        return type(value)(pairs)
    each = f"each item of {where}"
    return type(value)(conform(item, parts[0], each) for item in value)
