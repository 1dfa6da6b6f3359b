"""Inside a capability, `refuse` raises an error. The public method returns it as an `Err`."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from ...sandbox.results import Err, Result, UnwrapError
from ...sandbox.results import refuse as refuse

P = ParamSpec("P")
T = TypeVar("T")


class Unreadable(RuntimeError):
    """Raised in place of an `Err` by a member that does not return a Result."""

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
