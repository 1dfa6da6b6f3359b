"""Makes a Python function behave as the built-in function that it replaces."""

from collections.abc import Callable
from typing import Any


class _BuiltIn(staticmethod):  # type: ignore[type-arg]
    """Unlike a Python function, it does not become a method when it is stored on a class."""

    __name__: str

    def __get__(self, *_: object) -> Any:
        return self

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<built-in function {self.__name__}>"


def like_a_built_in(function: Callable[..., Any], original: Any, module: str) -> Callable[..., Any]:
    """`module` is where pickle is to look it up. Nothing of the result leads to `original`."""
    function.__name__ = function.__qualname__ = original.__name__
    function.__module__, function.__doc__ = module, original.__doc__
    return _BuiltIn(function)
