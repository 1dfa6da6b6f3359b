"""Evaluates string annotations, including those that name a class defined inside a function.

Python keeps no link from such a string to a local class. So the class is looked up in the frame of
the defining function, if that is still running, and otherwise among the `@capability` classes.
"""

import inspect
import sys
import types
import typing
import weakref
from typing import Any

from ...sandbox.results import Err, Ok, Result

marked: "weakref.WeakValueDictionary[str, type]" = weakref.WeakValueDictionary()


def resolve(annotation: Any, owner: Any) -> Any:
    """Evaluate an annotation of the function or class `owner`. Raise NameError if that fails."""
    if not _has_strings(annotation):  # building the namespace below is slow
        return type(None) if annotation is None else annotation
    module = sys.modules.get(getattr(owner, "__module__", None) or "builtins")
    known: dict[str, Any] = {"Ok": Ok, "Err": Err, "Result": Result}
    known.update(marked.items())  # `items` holds each class, which could otherwise be collected
    known |= getattr(owner, "__globals__", None) or getattr(module, "__dict__", {})
    known |= _local_classes(owner.__qualname__.rpartition(".<locals>.")[0])
    known |= {owner.__name__: owner} if isinstance(owner, type) else {}
    known |= {parameter.__name__: parameter for parameter in getattr(owner, "__type_params__", ())}
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    return typing.get_type_hints(holder, known, {}, include_extras=True)["it"]


def is_remade(cls: type, original: type) -> bool:
    """Return whether both classes come from different runs of one local `class` statement."""
    place = original.__module__, original.__qualname__
    return "<locals>" in original.__qualname__ and (cls.__module__, cls.__qualname__) == place


def _has_strings(annotation: Any) -> bool:
    if isinstance(annotation, (str, typing.ForwardRef)):
        return True
    parts = annotation if isinstance(annotation, list) else typing.get_args(annotation)
    return any(map(_has_strings, parts))


def _local_classes(function: str) -> dict[str, type]:
    frame = inspect.currentframe() if function else None
    while frame and frame.f_code.co_qualname != function:
        frame = frame.f_back
    return {k: v for k, v in frame.f_locals.items() if isinstance(v, type)} if frame else {}
