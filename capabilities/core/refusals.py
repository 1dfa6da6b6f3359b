"""Inside a capability an `Err` travels as an exception; the public method returns it."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from ...sandbox.results import Err, Result, UnwrapError
from ...sandbox.results import refuse as refuse

P = ParamSpec("P")
T = TypeVar("T")


class Unreadable(RuntimeError):
    """What a member that returns no Result raises in place of an `Err`."""

    def __init__(self, error: str, code: str) -> None:
        super().__init__(error)
        self.error, self.code = error, code


def refusals_as_err(method: Callable[P, Result[T]]) -> Callable[P, Result[T]]:
    @functools.wraps(method)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Result[T]:
        try:
            return method(*args, **kwargs)
        except UnwrapError as refusal:
            return Err(refusal.error, refusal.code)

    return wrapper
