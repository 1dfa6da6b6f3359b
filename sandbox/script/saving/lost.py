"""The names that a resumed session lacks, and why."""

from typing import NoReturn

reasons: dict[tuple[str, str], str] = {}  # by module and name


class Unsavable(Exception):
    """A value can't be saved or restored. The message is the reason that `explain` gives."""


def explain(module_globals: dict[str, object], name: str) -> str | None:
    if reason := reasons.get((str(module_globals.get("__name__")), name)):
        return f"'{name}' was lost when the session was saved and resumed: {reason}. Make it again."
    return None


class Gone:
    """Stands in for a lost variable that shadowed a built-in or a grant. Any use of it raises."""

    def __init__(self, name: str) -> None:
        self.__message = explain({"__name__": "__main__"}, name)

    def __getattr__(self, *_: object, **__: object) -> NoReturn:
        raise NameError(self.__message)

    __call__ = __iter__ = __next__ = __getitem__ = __enter__ = __exit__ = __getattr__
    __bool__ = __len__ = __repr__ = __getattr__
