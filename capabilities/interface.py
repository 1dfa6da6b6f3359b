"""`@capability`, and the table of members that it gives a class. Scripts reach only that table."""

import functools
import inspect
import sys
import types
import typing
import weakref
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

import attrs

from ..sandbox import protocol
from ..sandbox.results import Err, Ok, Result
from .annotations import bare, conform, name_of, spell

C = TypeVar("C", bound=type)
F = TypeVar("F", bound=Callable[..., Any])
Effect = Literal["read", "write"] | None
Arguments = Mapping[str, Any]

_INTERFACE = "__capsand_interface__"
_TRAITS = "__capsand_traits__"
_LONGEST_DEFAULT = 40

# For annotations that name a class made inside a function, which their module doesn't have.
_marked: "weakref.WeakValueDictionary[str, type]" = weakref.WeakValueDictionary()


@attrs.frozen
class Traits:
    effect: Effect | Callable[[Arguments], Effect] = None
    paths: tuple[str, ...] = ()  # the parameters that hold paths
    kind: str = protocol.METHOD
    logged_as: str | None = None  # for a private member that serves `open` and `os`


@attrs.frozen
class Member:
    invoke: Callable[..., Any]  # takes the object, and then the arguments
    traits: Traits
    signature: inspect.Signature  # without `self`; annotations are resolved, and Any if absent
    doc: str
    returns_result: bool

    @property
    def is_property(self) -> bool:
        return self.traits.kind in (protocol.PROPERTY, protocol.CONSTANT)

    def bind(self, args: tuple[object, ...], kwargs: Arguments) -> inspect.BoundArguments:
        """Raises TypeError unless the arguments fit the signature and its annotations."""
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{error}. It takes ({self.spell_parameters()})") from None
        given = bound.arguments
        for name, value in given.items():
            parameter = self.signature.parameters[name]
            expected = parameter.annotation
            if parameter.kind is parameter.VAR_KEYWORD:
                given[name] = {k: conform(v, expected, repr(k)) for k, v in value.items()}
            elif parameter.kind is parameter.VAR_POSITIONAL:
                given[name] = tuple(conform(v, expected, f"each of '{name}'") for v in value)
            elif not (value is None is parameter.default):
                given[name] = conform(value, expected, f"'{name}'")
        bound.apply_defaults()
        return bound

    def effect(self, arguments: Arguments) -> Effect:
        effect = self.traits.effect
        return effect(arguments) if callable(effect) else effect

    def spell_parameters(self, name: Callable[[type], str] = name_of) -> str:
        def shown(parameter: inspect.Parameter) -> inspect.Parameter:
            annotation, default = parameter.annotation, parameter.default
            is_open = annotation is Any or annotation is object
            return parameter.replace(
                annotation=parameter.empty if is_open else _Text(spell(annotation, name)),
                default=default if default is parameter.empty else _Text(_spell_default(default)),
            )

        return str(inspect.Signature([*map(shown, self.signature.parameters.values())]))[1:-1]


@attrs.frozen(eq=False)
class Interface:
    name: str
    doc: str
    members: dict[str, Member]

    def kinds(self) -> dict[str, str]:
        return {name: member.traits.kind for name, member in self.members.items()}


class _Text(str):
    __repr__ = str.__str__


def capability(cls: C) -> C:
    """Let scripts hold objects of this class, as handles to its public methods and properties."""
    if not isinstance(cls, type):
        raise TypeError("@capability marks a class. Grant a function as it is.")
    setattr(cls, _INTERFACE, functools.cache(functools.partial(_describe, cls)))
    _marked[cls.__name__] = cls
    return cls


def traits(
    effect: Effect | Callable[[Arguments], Effect] = None, *paths: str, **more: Any
) -> Callable[[F], F]:
    """Say what a member does, for `read_only` and the log of calls."""

    def mark(function: F) -> F:
        setattr(function, _TRAITS, Traits(effect, paths, **more))
        return function

    return mark


def interface_of(cls: type) -> Interface | None:
    """A subclass that is not itself marked offers the members of the class that is."""
    describe = getattr(cls, _INTERFACE, None)
    return describe(cls) if describe else None


def function_interface(name: str, function: Callable[..., Any]) -> Interface:
    member = _member(lambda _, /, *args, **kwargs: function(*args, **kwargs), function, Traits())
    return Interface(name, member.doc, {protocol.FUNCTION: member})


def _describe(marked: type, cls: type) -> Interface:
    members = {}
    for name in dict.fromkeys(name for base in marked.__mro__[:-1] for name in vars(base)):
        declared = _function_in(inspect.getattr_static(marked, name))
        marks = getattr(declared, _TRAITS, None)
        if name.startswith("_") and not (marks and marks.logged_as):
            continue
        found = inspect.getattr_static(cls, name)
        function = _function_in(found)
        if isinstance(found, (property, functools.cached_property)) and function:
            marks = marks or Traits(kind=protocol.PROPERTY)
            members[name] = _member(found.__get__, types.MethodType(function, cls), marks)
        elif inspect.isfunction(found):
            members[name] = _member(found, types.MethodType(found, cls), marks or Traits())
        elif function and inspect.isfunction(inspect.unwrap(function)):
            shown = function if isinstance(found, staticmethod) else types.MethodType(function, cls)
            members[name] = _member(functools.partial(_call_method, name), shown, Traits())
    return Interface(marked.__name__, inspect.cleandoc(marked.__doc__ or ""), members)


def _function_in(attribute: Any) -> Any:
    if isinstance(attribute, property):
        return attribute.fget
    if isinstance(attribute, functools.cached_property):
        return attribute.func
    if isinstance(attribute, (staticmethod, classmethod)):
        return attribute.__func__
    return attribute if callable(attribute) and not isinstance(attribute, type) else None


def _call_method(name: str, target: object, /, *args: object, **kwargs: object) -> object:
    return getattr(target, name)(*args, **kwargs)


def _member(invoke: Callable[..., Any], shown: Callable[..., Any], traits: Traits) -> Member:
    """`shown` has the signature and the docstring that scripts see."""
    try:
        signature = inspect.signature(shown)
    except ValueError:  # some built-in functions have none
        signature = inspect.signature(lambda *args, **kwargs: None)
    origin = _origin(shown)
    parameters = []
    for parameter in signature.parameters.values():
        try:
            parameters.append(parameter.replace(annotation=_resolve(parameter.annotation, origin)))
        except NameError as error:
            raise TypeError(
                f"the argument '{parameter.name}' of {origin.__qualname__} can't be checked: "
                f"{error}. Import that name at run time, or annotate the parameter with Any."
            ) from None
    try:
        returns = _resolve(signature.return_annotation, origin)
    except NameError:
        returns = Ok | Err if "Result" in str(signature.return_annotation) else Any
    return Member(
        invoke,
        traits,
        inspect.Signature(parameters, return_annotation=returns),
        inspect.cleandoc(origin.__doc__ or ""),
        returns_result=Err in typing.get_args(bare(returns)),
    )


def _origin(function: Any) -> Any:
    """The function as it was written, beneath partials and decorators."""
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    return function if hasattr(function, "__qualname__") else type(function).__call__


def _resolve(annotation: Any, origin: Any) -> Any:
    if annotation is inspect.Parameter.empty:
        return Any
    module = sys.modules.get(getattr(origin, "__module__", None) or "builtins")
    known = {"Ok": Ok, "Err": Err, "Result": Result, **_marked}
    known |= getattr(origin, "__globals__", None) or getattr(module, "__dict__", {})
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    return typing.get_type_hints(holder, known, {})["it"]


def _spell_default(default: object) -> str:
    """Only what is short and plain: a default may be a client object, or a path of the host."""
    text = repr(default) if isinstance(default, (str, int, float, type(None))) else "..."
    is_plain = len(text) <= _LONGEST_DEFAULT and not text.startswith(("<", "'/"))
    return text if is_plain else "..."
