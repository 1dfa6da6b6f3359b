"""Reduces instances so that loading them runs none of their class's own methods.

By default pickle calls `__new__` with no arguments, adds items through `__setitem__` before the
attributes exist, and asks an empty object's `__getattr__` for `__setstate__`. A library's
`__reduce__` calls a subclass's constructor with the base class's arguments, and often drops the
subclass's attributes. Scripts seldom expect any of that, so the load would fail, repeat an effect
or change the value. If the script has said how a class is pickled, that is respected.
"""

import copyreg
import sys
from collections import Counter, OrderedDict
from collections.abc import Collection
from types import FunctionType, MemberDescriptorType
from typing import Any, NamedTuple

from . import makers
from .makers import Call

_NEW_OBJECT = vars(copyreg)["__newobj__"]
_SCALARS = (type(None), bool, int, float, str, bytes)
_PICKLING_METHODS = "__reduce__", "__reduce_ex__", "__getstate__", "__getnewargs_ex__"


class _Reduction(NamedTuple):
    """The result of `__reduce__`."""

    function: Any
    arguments: Any
    state: Any = None
    items: Any = None
    pairs: Any = None
    setter: Any = None


class _Empty:
    """Shows how many references an instance's `__dict__` has when nothing else holds it."""


def _references_to_dict(value: object) -> int:
    return sys.getrefcount(object.__getattribute__(value, "__dict__"))


_UNSHARED = _references_to_dict(_Empty())


def shares_dict(value: object) -> bool:
    """Return whether something else holds the `__dict__`, as after `self.__dict__ = self`."""
    try:
        return _references_to_dict(value) > _UNSHARED
    except AttributeError:
        return False


def is_plain(kind: Any) -> bool:
    """Return whether the class has none of the methods that make pickle's default wrong."""
    names = "__new__", "__reduce__", "__reduce_ex__", "__getattr__", "__setattr__"
    is_inherited = (getattr(kind, name, None) is getattr(object, name, None) for name in names)
    return all(is_inherited) and type(kind.__hash__) is not FunctionType


def reduce(value: Any, protocol: int, own: Collection[str]) -> Any:
    """Return a reduction of the instance. `own` names the script's modules."""
    kind: Any = type(value)
    is_shared = shares_dict(value)  # before `__reduce_ex__` takes a reference
    reduced = kind.__reduce_ex__(value, protocol)
    if isinstance(reduced, str) or (usual := _Reduction(*reduced)).setter:
        return reduced
    is_own = kind.__module__ in own
    if issubclass(kind, BaseException):
        return _reduce_exception(value, usual)
    if kind.__reduce__ is Counter.__reduce__:
        usual = _Reduction(
            _NEW_OBJECT, (kind,), object.__getstate__(value), pairs=iter(dict.items(value))
        )
    elif is_own and kind.__reduce__ is OrderedDict.__reduce__:
        usual = usual._replace(function=_NEW_OBJECT, arguments=(kind,))
    if usual.function is _NEW_OBJECT:
        return tuple(_with_safe_state(value, _with_safe_new(kind, usual, own), is_own, is_shared))
    if is_own and not any(_is_own(getattr(kind, name, None), own) for name in _PICKLING_METHODS):
        return _reduce_subclass(value, usual, own)
    return reduced


def _is_own(method: object, own: Collection[str]) -> bool:
    return type(method) is FunctionType and method.__globals__.get("__name__") in own


def _inherited(kind: Any, name: str, own: Collection[str]) -> Any:
    """Refer to the method that the script's class overrides. Return None if it is `object`'s."""
    base = next(base for base in kind.__mro__ if _defines(base, name, own))
    return Call(getattr, base, name) if base is not object else None


def _defines(base: type, name: str, own: Collection[str]) -> bool:
    return name in vars(base) and not _is_own(getattr(base, name), own)


def _with_safe_new(kind: Any, usual: _Reduction, own: Collection[str]) -> _Reduction:
    """Bypass a `__new__` that was not written to be called by pickle."""
    new, get_arguments = kind.__new__, getattr(kind, "__getnewargs__", None)
    if type(new) is not FunctionType or _is_own(get_arguments, own):
        return usual
    if type(get_arguments) is FunctionType:  # a named tuple's, which suits the `__new__` beside it
        inherited = _is_own(new, own) and _inherited(kind, "__new__", own)
        return usual._replace(function=inherited or usual.function)
    required = new.__code__.co_argcount - len(new.__defaults__ or ())
    # A library's `__new__` that can be called may have a purpose, such as giving a singleton.
    is_bypassed = kind.__module__ in own or required > len(usual.arguments)
    return usual._replace(function=makers.instance) if is_bypassed else usual


def _with_safe_state(value: Any, usual: _Reduction, is_own: bool, is_shared: bool) -> _Reduction:
    """Restore the attributes and items without the class's `__setattr__` or `__setitem__`."""
    kind: Any = type(value)
    state = usual.state
    if hasattr(kind, "__setstate__"):
        return usual
    if is_own and type(kind.__hash__) is FunctionType and type(state) is dict:
        # A node of a graph is put in its neighbours' sets before its own attributes are loaded.
        early = {name: each for name, each in state.items() if _is_constant(each)}
        arguments = early, usual.function, *usual.arguments
        usual = usual._replace(function=makers.with_attributes, arguments=arguments)
    if is_shared := is_shared and kind.__getstate__ is object.__getstate__:
        slots = state[1] if type(state) is tuple else {}
        state = None, slots | {"__dict__": object.__getattribute__(value, "__dict__")}
    if is_own and issubclass(kind, (list, dict)):
        base: Any = next(each for each in kind.__mro__ if each in (OrderedDict, dict, list))
        add = base.extend if base is list else base.__setitem__
        additions = [(base.copy(value),)] if base is list else list(base.items(value))
        return _Reduction(*usual[:2], (state, add, additions), setter=makers.state)
    if is_shared or hasattr(kind, "__getattr__") or type(kind.__setattr__) is FunctionType:
        return usual._replace(state=(state, None, ()), setter=makers.state)
    return usual


def _is_constant(value: Any) -> bool:
    return all(map(_is_constant, value)) if type(value) is tuple else type(value) in _SCALARS


def _reduce_subclass(value: Any, usual: _Reduction, own: Collection[str]) -> Any:
    """Reduce an instance of the script's subclass of a class such as `set`, `date` or `deque`."""
    kind, first = type(value), []
    function, arguments = usual[:2]
    if function is kind:
        new, init = (_inherited(kind, name, own) for name in ("__new__", "__init__"))
        first += [Call(init, value, *arguments)] if init else []
        function, arguments = (new, (kind, *arguments)) if new else (makers.instance, (kind,))
    if usual.state is not None and hasattr(kind, "__setstate__"):
        first.append(Call(Call(getattr, kind, "__setstate__"), value, usual.state))
    elif usual.state is not None:
        first.append(Call(makers.state, value, (usual.state, None, ())))
    additions = [(item,) for item in usual.items or ()] or list(usual.pairs or ())
    add = _inherited(kind, "append" if usual.items else "__setitem__", own) if additions else None
    held: Any = object.__getstate__(value)
    if type(held) is tuple:  # the base's slots may cache a hash, which is wrong in a new process
        is_added = [name for name in held[1] if getattr(kind, name).__objclass__.__module__ in own]
        held = held[0], {name: held[1][name] for name in is_added}
    return function, arguments, (*first, held, add, additions), None, None, makers.state


def _reduce_exception(error: Any, usual: _Reduction) -> Any:
    """Keep the chain of causes and the built-in fields, most of which pickle drops."""
    kind = type(error)
    if FunctionType in (type(kind.__setstate__), type(kind.__reduce_ex__)):
        return tuple(usual)
    fields = {"__cause__": error.__cause__, "__context__": error.__context__}
    if type(kind.__reduce__) is not FunctionType:
        usual = usual._replace(state=vars(error))
        fields |= _built_in_fields(error)
        # pickle would call the constructor with `args`, which need not be its parameters.
        if FunctionType in (type(kind.__init__), type(kind.__new__)):
            usual = usual._replace(function=makers.instance, arguments=(kind, *usual.arguments))
    fields["__suppress_context__"] = error.__suppress_context__  # last: `__cause__` sets it
    return *usual[:2], ((usual.state, fields), None, ()), None, None, makers.state


def _built_in_fields(error: Any) -> dict[str, object]:
    """Return `args`, `errno` and the like. `obj` may be anything, and the others are read-only."""
    kind = type(error)
    names = {name for base in kind.__mro__ for name in vars(base) if name[:2] != "__"}
    fields = {
        name: value
        for name in sorted(names - {"obj", "message", "exceptions"})
        if type(getattr(kind, name, None)) is MemberDescriptorType
        if (value := getattr(error, name, None)) is not None
    }
    return fields | ({"args": error.args} if kind.args is BaseException.args else {})
