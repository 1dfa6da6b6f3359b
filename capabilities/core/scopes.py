"""Annotations that are text, and the places in which their names may be found."""

import sys
import types
import typing
import weakref
from typing import Any

from ...sandbox.results import Err, Ok, Result

# Capability classes, since one that was made inside a function is in no module.
marked: "weakref.WeakValueDictionary[str, type]" = weakref.WeakValueDictionary()


def resolve(annotation: Any, owner: Any) -> Any:
    """`owner` is the function or class that has it. Raises NameError."""
    module = sys.modules.get(getattr(owner, "__module__", None) or "builtins")
    known: dict[str, Any] = {"Ok": Ok, "Err": Err, "Result": Result, **marked}
    known |= getattr(owner, "__globals__", None) or getattr(module, "__dict__", {})
    known |= _enclosing_names(owner.__qualname__)
    known |= {owner.__name__: owner} if isinstance(owner, type) else {}
    known |= {parameter.__name__: parameter for parameter in getattr(owner, "__type_params__", ())}
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    return typing.get_type_hints(holder, known, {}, include_extras=True)["it"]


def _enclosing_names(qualname: str) -> dict[str, Any]:
    """The classes of the function in which it was defined, if that is still running."""
    enclosing = qualname.rpartition(".<locals>.")[0]
    frame: types.FrameType | None = sys._getframe() if enclosing else None
    while frame and frame.f_code.co_qualname != enclosing:
        frame = frame.f_back
    return {k: v for k, v in frame.f_locals.items() if isinstance(v, type)} if frame else {}
