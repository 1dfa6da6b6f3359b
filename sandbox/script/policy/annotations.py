"""Keeps `annotationlib`, new in Python 3.14, within the policy.

Guarding its `eval` is not enough. It looks a bare name up by itself, in any module and in the real
built-ins, and it runs a script's `__annotate__` function again under built-ins of its own.
"""

import sys
import types
from typing import Any

from ... import cpython
from . import dynamic, modules

# What a class written in C holds, such as `type.__subclasses__` before it is bound.
_C_DESCRIPTORS = (
    *(types.MethodDescriptorType, types.WrapperDescriptorType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType),
)


def guard(annotationlib: Any) -> None:
    dynamic.guard_library(annotationlib)
    _guard_forward_references(annotationlib)
    _guard_annotate_functions(annotationlib)


def _guard_forward_references(annotationlib: Any) -> None:
    original = annotationlib.ForwardRef.evaluate

    def evaluate(self: Any, *, globals: Any = None, locals: Any = None, **options: Any) -> Any:
        if dynamic.is_enforced:
            annotationlib.builtins = modules.view("builtins")
            owner, made_in = cpython.origin_of(self)
            owner = owner if options.get("owner") is None else options["owner"]
            if globals is None:
                globals = _globals_of(self.__forward_module__, made_in, owner)
            if locals is None:
                locals = vars(owner) if isinstance(owner, type) else {}
            globals, locals = _screened(globals), _screened(locals)
        return original(self, globals=globals, locals=locals, **options)

    annotationlib.ForwardRef.evaluate = evaluate


def _globals_of(module: str | None, made_in: Any, owner: Any) -> Any:
    """Return the globals that `ForwardRef.evaluate` would use."""
    if module is None and (found := made_in or getattr(owner, "__globals__", None)):
        return found
    home = sys.modules.get(module or getattr(owner, "__module__", ""), owner)
    return vars(home) if isinstance(home, types.ModuleType) else {}


def _screened(names: Any) -> dict[str, Any]:
    names = dynamic.as_the_script_sees(names)
    return {key: names[key] for key in names if not isinstance(names[key], _C_DESCRIPTORS)}


def _guard_annotate_functions(annotationlib: Any) -> None:
    original = annotationlib.call_annotate_function

    def call_annotate_function(*args: Any, **kwargs: Any) -> Any:
        if not dynamic.is_enforced:
            return original(*args, **kwargs)
        # The function that it rebuilds inherits its built-ins, and so its `__import__`. They are a
        # copy, because a frame with the very same ones is taken for the script's own.
        names = original.__globals__ | {"__builtins__": dict(dynamic.BUILTINS)}
        guarded = types.FunctionType(original.__code__, names)
        guarded.__kwdefaults__ = original.__kwdefaults__
        return guarded(*args, **kwargs)

    annotationlib.call_annotate_function = call_annotate_function
