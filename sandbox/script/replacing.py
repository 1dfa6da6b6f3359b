"""Makes a Python function behave as the built-in function that it replaces."""

import os
import re
from collections.abc import Callable
from types import BuiltinFunctionType, SimpleNamespace
from typing import Any

# capsand's own code uses these while a script runs. A test may mock the originals, and an
# evaluation harness may set them to None, but imports must go on working.
unpatched = SimpleNamespace(open=open, stat=os.stat, getcwd=os.getcwd)


class _BuiltIn(staticmethod):  # type: ignore[type-arg]
    """A callable that, like a built-in, does not become a method when it is stored on a class."""

    __name__: str
    __class__ = property(lambda _: BuiltinFunctionType)

    def __get__(self, *_: object) -> Any:
        return self

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<built-in function {self.__name__}>"


_BuiltIn.__module__ = "builtins"
_BuiltIn.__name__ = _BuiltIn.__qualname__ = "builtin_function_or_method"


def like_a_built_in(function: Callable[..., Any], original: Any, module: str) -> Callable[..., Any]:
    """Wrap `function` so that it looks like `original`, without keeping a reference to that.

    `module` is where pickle will look the function up.
    """
    function.__name__ = function.__qualname__ = original.__name__
    function.__module__, function.__doc__ = module, original.__doc__
    if signature := getattr(original, "__text_signature__", None):  # for `inspect.signature`
        vars(function)["__text_signature__"] = re.sub(r"\$module(, /)?(, )?", "", signature)
    return _BuiltIn(function)
