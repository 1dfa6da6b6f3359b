"""`@capability`, and the table of members that it gives a class.

A script can reach only what is in that table: the public methods and properties. An `Interface` is
the table, built by introspection on first use. Each `Member` has the signature that checks a call's
arguments, and the `Traits` that tell `on_call` and `read_only` what the call does.
"""

import functools
import inspect
import re
import types
import typing
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, TypeVar

import attrs

from ...sandbox.protocol import messages
from ...sandbox.results import Err, Ok
from . import scopes
from .annotations import CAPABILITY_MARK, bare, conform, name_of, spell

C = TypeVar("C", bound=type)
F = TypeVar("F", bound=Callable[..., Any])
Effect = Literal["read", "write"] | None
Arguments = Mapping[str, Any]
# The "abandon" hook replaces `close` when the script has failed. "path" returns the path of the
# handle's file. "hosts" returns a sentence that lists the hosts which an `Http` may reach.
Hook = Literal["abandon", "path", "hosts"]

_SECRET = re.compile(r"passw(or)?d|secret|api_?key|(^|_)token$", re.IGNORECASE)
_TRAITS, _HOOK = "__capsand_traits__", "__capsand_hook__"
_LONGEST_DEFAULT = 40


@attrs.frozen
class Traits:
    effect: Effect | Callable[[Arguments], Effect] = None
    paths: tuple[str, ...] = ()  # the parameters that hold paths
    kind: str = messages.METHOD
    # A built-in grant that the member relies on. If a member is named too, as in "pdfReader.open",
    # the arguments are passed on to that member, and `on_call` must allow both calls.
    needs: str = ""


@attrs.frozen
class Member:
    invoke: Callable[..., Any]  # takes the object, and then the arguments
    traits: Traits
    signature: inspect.Signature  # without `self`; annotations are resolved, and Any if absent
    doc: str
    returns_result: bool
    is_async: bool = False
    keywords: str | None = attrs.field(init=False)  # the name of its `**` parameter
    secrets: frozenset[str] = attrs.field(init=False)  # the parameters that are not logged
    # The names, annotations and defaults, if all parameters are positional. They let `bind` avoid
    # `Signature.bind`, which would take most of a call's time.
    _positional: tuple[tuple[Any, ...], ...] = attrs.field(init=False)

    @keywords.default
    def _find_keywords(self) -> str | None:
        parameters = self.signature.parameters.values()
        return next((p.name for p in parameters if p.kind is p.VAR_KEYWORD), None)

    @secrets.default
    def _find_secrets(self) -> frozenset[str]:
        return frozenset(filter(is_secret, self.signature.parameters))

    @_positional.default
    def _tabulate(self) -> tuple[tuple[Any, ...], ...]:
        parameters = self.signature.parameters.values()
        if any(p.kind not in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters):
            return ()
        defaults = tuple(p.default for p in parameters if p.default is not p.empty)
        return tuple(self.signature.parameters), tuple(p.annotation for p in parameters), defaults

    @property
    def is_property(self) -> bool:
        return self.traits.kind in (messages.PROPERTY, messages.CONSTANT)

    @property
    def kind(self) -> str:
        return messages.ASYNC_METHOD if self.is_async and not self.is_property else self.traits.kind

    def bind(self, args: tuple[object, ...], kwargs: Arguments) -> dict[str, Any]:
        """Return the converted arguments by name, or raise TypeError if they don't fit."""
        if self._positional and not kwargs:
            names, annotations, defaults = self._positional
            if 0 <= (missing := len(names) - len(args)) <= len(defaults):
                given = dict(zip(names, args + defaults[len(defaults) - missing :], strict=True))
                for value, name, annotation in zip(args, names, annotations, strict=False):
                    if type(value) is not annotation:
                        given[name] = self._conformed(name, value)
                return given
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{error}. It takes ({self.spell_parameters()})") from None
        bound.arguments |= {name: self._conformed(name, v) for name, v in bound.arguments.items()}
        bound.apply_defaults()
        return bound.arguments

    def call(self, target: object, arguments: dict[str, Any]) -> Any:
        if self._positional:
            return self.invoke(target, *arguments.values())
        bound = inspect.BoundArguments(self.signature, arguments)
        return self.invoke(target, *bound.args, **bound.kwargs)

    def _conformed(self, name: str, value: Any) -> object:
        parameter = self.signature.parameters[name]
        expected = parameter.annotation
        if parameter.kind is parameter.VAR_KEYWORD:
            return {key: conform(item, expected, repr(key)) for key, item in value.items()}
        if parameter.kind is parameter.VAR_POSITIONAL:
            return tuple(conform(item, expected, f"each of '{name}'") for item in value)
        return None if value is None is parameter.default else conform(value, expected, f"'{name}'")

    def effect(self, arguments: Arguments) -> Effect:
        effect = self.traits.effect
        return effect(arguments) if callable(effect) else effect

    def spell_parameters(self, name: Callable[[type], str] = name_of) -> str:
        """Return the parameter list as a script's author would write it."""

        def shown(parameter: inspect.Parameter) -> inspect.Parameter:
            annotation, default = parameter.annotation, parameter.default
            is_open = annotation is Any or annotation is object
            return parameter.replace(
                annotation=parameter.empty if is_open else _Unquoted(spell(annotation, name)),
                default=default
                if default is parameter.empty
                else _Unquoted(_spell_default(parameter)),
            )

        return str(inspect.Signature([*map(shown, self.signature.parameters.values())]))[1:-1]


@attrs.frozen(eq=False)
class Interface:
    name: str
    doc: str
    members: dict[str, Member]
    hooks: dict[Hook, Callable[[Any], Any]] = attrs.Factory(dict)

    def kinds(self) -> dict[str, str]:
        """Return the kind of each member, from which a worker builds its proxy class."""
        return {name: member.kind for name, member in self.members.items()}


class _Unquoted(str):
    __repr__ = str.__str__


def capability(cls: C) -> C:
    """Let scripts hold objects of this class, as handles to its public methods and properties."""
    if not isinstance(cls, type):
        raise TypeError("@capability marks a class. Grant a function as it is.")
    setattr(cls, CAPABILITY_MARK, functools.cache(functools.partial(_describe, cls)))
    scopes.marked[cls.__name__] = cls
    return cls


def traits(
    effect: Effect | Callable[[Arguments], Effect] = None, *paths: str, **more: Any
) -> Callable[[F], F]:
    """Declare a member's effect and its path parameters, for `read_only`, `on_call` and the log."""
    if not all(isinstance(path, str) for path in paths):
        raise TypeError('name the parameters that hold paths, as in @reads("src") or @writes()')

    def mark(function: F) -> F:
        if isinstance(function, (type, property, staticmethod, classmethod)):
            raise TypeError("@reads and @writes go directly above the `def`")
        setattr(function, _TRAITS, Traits(effect, paths, **more))
        return function

    return mark


def reads(*paths: str) -> Callable[[F], F]:
    """Declare that a method or function reads, and which of its parameters hold paths."""
    return traits("read", *paths)


def writes(*paths: str) -> Callable[[F], F]:
    """Declare that a method or function writes, so `read_only` denies it.

    Name all the parameters that hold paths, including those that it only reads.
    """
    return traits("write", *paths)


def hook(role: Hook) -> Callable[[F], F]:
    """Mark a private method that the broker calls, and no script can."""

    def mark(function: F) -> F:
        setattr(function, _HOOK, role)
        return function

    return mark


def interface_of(cls: type) -> Interface | None:
    """Return a class's table, or None. An unmarked subclass offers its marked base's members."""
    describe = getattr(cls, CAPABILITY_MARK, None)
    return describe(cls) if describe else None


def function_interface(name: str, function: Callable[..., Any]) -> Interface:
    """Return the table for a granted function.

    Keywords that a `functools.partial` has bound belong to the application, so a script can neither
    see nor override them.
    """
    bound = set(function.keywords) if isinstance(function, functools.partial) else set()

    def invoke(_: object, /, *args: object, **kwargs: object) -> object:
        for keyword in bound.intersection(kwargs):  # a `**kwargs` parameter would let it through
            raise TypeError(f"got an unexpected keyword argument '{keyword}'")
        return function(*args, **kwargs)

    member = _member(invoke, function, _traits_of(function, bound), hidden=bound)
    return Interface(name, member.doc, {messages.FUNCTION: member})


def _traits_of(function: Callable[..., Any], hidden: Collection[str] = ()) -> Traits:
    """Find a function's traits, also beneath partials, leaving out the paths that those bind."""
    layers = [function]
    while isinstance(layers[-1], functools.partial):
        layers.append(layers[-1].func)
    for layer in (*layers, _origin(function)):
        if isinstance(marks := getattr(layer, _TRAITS, None), Traits):
            shown = inspect.signature(function).parameters.keys() - {*hidden}
            bound = inspect.signature(layer).parameters.keys() - shown
            return Traits(marks.effect, tuple(name for name in marks.paths if name not in bound))
    return Traits()


def _describe(marked: type, cls: type) -> Interface:
    """Build the table for `cls`, from the member names of its base `marked`."""
    members = {}
    hooks: dict[Hook, Callable[[Any], Any]] = {}
    bases = [base for base in marked.__mro__[:-1] if not base.__module__.startswith("pydantic")]
    for name in dict.fromkeys(name for base in bases for name in vars(base)):
        declared = _function_in(inspect.getattr_static(marked, name))
        # An overriding method inherits the traits of the method that it overrides.
        inherited = (_function_in(vars(base).get(name)) for base in bases)
        marks = next(filter(None, (getattr(each, _TRAITS, None) for each in inherited)), None)
        if inspect.isfunction(declared) and (role := getattr(declared, _HOOK, None)):
            hooks[role] = declared
        if name.startswith("_"):
            continue
        found = inspect.getattr_static(cls, name)
        function = _function_in(found)
        if isinstance(found, (property, functools.cached_property)) and function:
            marks = marks or Traits()
            if marks.kind == messages.METHOD:
                marks = attrs.evolve(marks, kind=messages.PROPERTY)
            members[name] = _member(found.__get__, types.MethodType(function, cls), marks)
        elif inspect.isfunction(found):
            members[name] = _member(found, types.MethodType(found, cls), marks or Traits())
        elif function and inspect.isfunction(inspect.unwrap(function)):
            shown = function if isinstance(found, staticmethod) else types.MethodType(function, cls)
            members[name] = _member(functools.partial(_call_method, name), shown, marks or Traits())
    doc = inspect.cleandoc(marked.__doc__ or "")
    is_generated = doc.startswith(f"{marked.__name__}(")  # a dataclass's own, with its fields
    return Interface(marked.__name__, "" if is_generated else doc, members, hooks)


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


def _member(
    invoke: Callable[..., Any],
    shown: Callable[..., Any],
    traits: Traits,
    hidden: Collection[str] = (),
) -> Member:
    """Build a Member that calls `invoke`, with the signature and the docstring of `shown`."""
    try:
        signature = inspect.signature(shown)
    except ValueError:  # some built-in functions have none
        signature = inspect.signature(lambda *args, **kwargs: None)
    origin = _origin(shown)
    for path in traits.paths:
        if path not in signature.parameters:
            raise TypeError(f"{origin.__qualname__} has no parameter {path!r} for a path")
    parameters = []
    for parameter in (p for p in signature.parameters.values() if p.name not in hidden):
        try:
            parameters.append(parameter.replace(annotation=_resolve(parameter.annotation, origin)))
        except NameError as error:
            raise TypeError(
                f"the argument '{parameter.name}' of {origin.__qualname__} can't be checked: "
                f"{error}. Make that name a global of its module, or annotate with Any."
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
        is_async=inspect.iscoroutinefunction(shown) or inspect.iscoroutinefunction(origin),
    )


def _origin(function: Any) -> Any:
    """Return the function as it was written, beneath partials and decorators."""
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    return function if hasattr(function, "__qualname__") else type(function).__call__


def _resolve(annotation: Any, origin: Any) -> Any:
    return Any if annotation is inspect.Parameter.empty else scopes.resolve(annotation, origin)


def is_secret(name: str) -> bool:
    return bool(_SECRET.search(name))


def _spell_default(parameter: inspect.Parameter) -> str:
    """Show only a short, plain default. Any other may be a secret, a client or a host path."""
    default = parameter.default
    if isinstance(default, str) and is_secret(parameter.name):
        return "..."
    text = repr(default) if isinstance(default, (str, int, float, type(None))) else "..."
    is_plain = len(text) <= _LONGEST_DEFAULT and not text.startswith(("<", "'/"))
    return text if is_plain else "..."
