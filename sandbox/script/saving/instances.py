"""Instances that pickle's default would rebuild by running their class's own methods.

Pickle calls `__new__` with no arguments, adds items through `__setitem__` before the attributes
exist, and asks an empty object's `__getattr__` for `__setstate__`. Scripts seldom expect any of
that, so the load would fail or repeat an effect. A class's own way of pickling is respected.
"""

import copyreg
from collections import OrderedDict
from types import FunctionType
from typing import Any

from . import makers

_DEFAULT = vars(copyreg)["__newobj__"]
_SCALARS = (type(None), bool, int, float, str, bytes)


def is_plain(kind: Any) -> bool:
    """Return whether the class has none of the methods that bear on pickling."""
    names = "__new__", "__reduce__", "__reduce_ex__", "__getattr__", "__setattr__"
    is_inherited = (getattr(kind, name, None) is getattr(object, name, None) for name in names)
    return all(is_inherited) and type(kind.__hash__) is not FunctionType


def without_own_methods(value: Any, reduced: Any, *, is_own: bool) -> Any:
    """Return a reduction to use in the place of `reduced`. `is_own` is for a script's class."""
    kind: Any = type(value)
    padded: Any = (*reduced, None, None, None, None)
    function, arguments, state, items, pairs, setter = padded[:6]
    if is_own and kind.__reduce__ is OrderedDict.__reduce__:
        function, arguments = _DEFAULT, (kind,)
    if function is not _DEFAULT or setter:
        return reduced
    new, sets_state = kind.__new__, hasattr(kind, "__setstate__")
    if (
        type(new) is FunctionType
        and type(getattr(kind, "__getnewargs__", None)) is not FunctionType
    ):
        required = new.__code__.co_argcount - len(new.__defaults__ or ())
        # A library's `__new__` that can be called may have a purpose, such as giving a singleton.
        function = makers.instance if is_own or required > len(arguments) else function
    if is_own and type(kind.__hash__) is FunctionType and type(state) is dict and not sets_state:
        # A node of a graph is put in its neighbours' sets before its own attributes are loaded.
        early = {name: each for name, each in state.items() if type(each) in _SCALARS}
        function, arguments = makers.with_attributes, (early, function, *arguments)
    has_items = is_own and isinstance(value, (list, dict))
    is_touchy = hasattr(kind, "__getattr__") or type(kind.__setattr__) is FunctionType
    if sets_state or not (has_items or is_touchy):
        return function, arguments, state, items, pairs
    if has_items:
        base: Any = next(each for each in (OrderedDict, dict, list) if isinstance(value, each))
        add = base.extend if base is list else base.__setitem__
        additions = [(base.copy(value),)] if base is list else list(base.items(value))
        return function, arguments, (state, add, additions), None, None, makers.state
    return function, arguments, (state, None, ()), items, pairs, makers.state
