"""`Ok` and `Err`, the same classes on the host and in a script.

They are written without attrs, which would make the fork server, and so each fork, larger.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NoReturn, TypeAlias, TypeVar

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Frozen:
    """An immutable value whose fields are its `__match_args__`."""

    __slots__ = ()
    if not TYPE_CHECKING:  # mypy wants each subclass to state its own, and only once
        __match_args__ = ()

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__qualname__} is frozen: '{name}' can't be set")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{type(self).__qualname__} is frozen: '{name}' can't be deleted")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and fields(self) == fields(other)

    def __hash__(self) -> int:
        return hash(tuple(fields(self).values()))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), tuple(fields(self).values())

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in fields(self).items())
        return f"{type(self).__qualname__}({shown})"


def fields(record: Any) -> dict[str, object]:
    return {name: getattr(record, name) for name in record.__match_args__}


class Ok(Frozen, Generic[T_co]):
    """A call that succeeded, with its `value`."""

    __slots__ = ("value",)
    __match_args__ = ("value",)
    isOk: ClassVar[bool] = True
    isErr: ClassVar[bool] = False
    value: T_co

    def __init__(self, value: T_co) -> None:
        object.__setattr__(self, "value", value)

    def unwrap(self) -> T_co:
        return self.value

    def unwrapOr(self, default: object) -> T_co:
        return self.value

    def map(self, f: Callable[[T_co], T]) -> "Ok[T]":
        return Ok(f(self.value))

    def __repr__(self) -> str:
        return f"Ok({self.value!r})"

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name.startswith("_") or name == "value":
                raise AttributeError(f"Ok has no member '{name}'")
            _check_spelling(name)
            kind = type(self.value).__name__
            raise AttributeError(
                f"this is an Ok, not a{'n' * (kind[0] in 'aeiouAEIOU')} {kind}. "
                f"Use `match`, or .unwrap().{name}."
            )


class Err(Frozen):
    """A call that failed: `error` says why in words, `code` is for programs. An Err is falsy."""

    __slots__ = ("code", "error")
    __match_args__ = ("error", "code")
    isOk: ClassVar[bool] = False
    isErr: ClassVar[bool] = True
    error: str
    code: str

    def __init__(self, error: str, code: str = "error") -> None:
        object.__setattr__(self, "error", str(error))
        object.__setattr__(self, "code", str(code))

    def unwrap(self) -> NoReturn:
        raise UnwrapError(self.error, self.code)

    def unwrapOr(self, default: T) -> T:
        return default

    def map(self, f: Callable[[Any], object]) -> "Err":
        return self

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return f"Err({self.error!r}, code={self.code!r})"

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name.startswith("_") or name in self.__slots__:
                raise AttributeError(f"Err has no member '{name}'")
            _check_spelling(name)
            raise AttributeError(f"this is an Err, so it has no '{name}'. It says: {self.error}")


def _check_spelling(name: str) -> None:
    for member in ("isOk", "isErr", "unwrapOr"):
        if name.replace("_", "").lower() == member.lower():
            raise AttributeError(f"a Result has no member '{name}'. Did you mean '{member}'?")


class UnwrapError(Exception):
    """An `Err` in flight: `unwrap` raises it, with the Err's text and code."""

    def __init__(self, error: str, code: str = "error") -> None:
        super().__init__(error)
        self.error = error
        self.code = code


def refuse(code: str, message: str) -> NoReturn:
    raise UnwrapError(message, code)


Result: TypeAlias = Ok[T] | Err
