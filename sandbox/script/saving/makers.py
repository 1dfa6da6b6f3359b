"""The functions that a saved session's pickles call to rebuild what pickle itself can't.

A pickle refers to each function by its key in BY_WORD. Those keys and the functions' parameters are
part of the format.
"""

import abc
import contextlib
import importlib
import io
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NoReturn

from .. import proxies
from ..policy import dynamic, modules
from .lost import Unsavable


class Call:
    """Pickles as a call, so that loading it gives the call's result."""

    def __init__(self, function: Any, *arguments: object) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> Any:
        return self._reduced

    def __call__(self) -> NoReturn:
        """Exist only because pickle insists on a callable as the function of another call."""
        raise TypeError


def module(name: str, *submodules: str) -> ModuleType:
    if dynamic.is_enforced and not (modules.may_import(name) or modules.is_own(name.split(".")[0])):
        raise Unsavable(modules.why_refused(name))
    found = importlib.import_module(name)
    for submodule in submodules:
        with contextlib.suppress(Exception):  # using it will then raise an AttributeError
            importlib.import_module(submodule)
    return found


def from_source(*place: object) -> NoReturn:
    """Mark a call that `unpickling.Loader` answers, since only it has the file's sources."""
    raise TypeError


def from_bytecode(data: bytes) -> NoReturn:
    """Mark a call that `unpickling.Loader` answers, since it knows which Python wrote the file."""
    raise TypeError


def function(
    code: CodeType, names: dict[str, Any], free: tuple[str, ...], cells: tuple[CellType, ...] | None
) -> FunctionType:
    by_name = dict(zip(free, cells or (), strict=True))
    return FunctionType(code, names, closure=tuple(by_name[name] for name in code.co_freevars))


def attributes(owner: Any, values: dict[str, object]) -> None:
    for name, value in values.items():
        (type.__setattr__ if isinstance(owner, type) else setattr)(owner, name, value)


def empty_class(meta: Any, name: str, bases: tuple[type, ...], first: dict[str, object]) -> Any:
    """Make a class without running its metaclass or `__init_subclass__`, which have run before."""
    hook = "__init_subclass__"
    with contextlib.ExitStack() as undo:
        for base in {each for direct in bases for each in direct.__mro__}:
            if isinstance(original := vars(base).get(hook), classmethod):
                undo.callback(type.__setattr__, base, hook, original)
                type.__delattr__(base, hook)
        new: Any = abc.ABCMeta.__new__ if issubclass(meta, abc.ABCMeta) else type.__new__
        return new(meta, name, bases, first)


def class_body(cls: Any, parts: tuple[None, dict[str, object], list[type]]) -> None:
    _, body, virtual_subclasses = parts
    for name in body.keys() & vars(cls):  # the methods were set early; restore their order
        if not name.startswith("__"):
            type.__delattr__(cls, name)
    attributes(cls, body)
    for subclass in virtual_subclasses:
        abc.ABCMeta.register(cls, subclass)


def instance(cls: Any, *arguments: object) -> Any:
    """Make an instance without running its class's own `__new__` or `__init__`."""
    news = (vars(base).get("__new__") for base in cls.__mro__)
    return next(new for new in news if type(new) is type(len))(cls, *arguments)


def state(owner: Any, parts: tuple[Any, ...]) -> None:
    """Set an instance's attributes and slots, and then `add` its items, bypassing its own methods.

    Any parts before the last three are the results of calls that had to be made first.
    """
    *_, held, add, additions = parts
    named, slots = held if type(held) is tuple else (held, {})
    if named:
        object.__getattribute__(owner, "__dict__").update(named)
    for name, value in slots.items():
        object.__setattr__(owner, name, value)
    for addition in additions:
        add(owner, *addition)


def with_attributes(named: dict[str, object], make: Any, *arguments: object) -> Any:
    state(made := make(*arguments), (named, None, ()))
    return made


def type_variable(kind: Any, arguments: Any, options: dict[str, object], module: str) -> Any:
    """Call `kind` as if from `module`, since it takes its `__module__` from the caller's frame."""
    names = {"__name__": module, "kind": kind, "arguments": arguments, "options": options}
    return eval("kind(*arguments, **options)", names)


def record_class(name: str, fields: tuple[str, ...]) -> type:
    return proxies.record_class(name, fields)


def closed_file(name: object, mode: object) -> io.IOBase:
    file = io.BytesIO()
    vars(file).update(name=name, mode=mode)
    file.close()
    return file


def array_view(is_writable: bool, *layout: object) -> Any:
    view = module("numpy").ndarray(*layout)
    if not is_writable:
        view.flags.writeable = False
    return view


BY_WORD = {
    "module": module,
    "from source": from_source,
    "from bytecode": from_bytecode,
    "function": function,
    "attributes": attributes,
    "empty class": empty_class,
    "class body": class_body,
    "instance": instance,
    "state": state,
    "with attributes": with_attributes,
    "type variable": type_variable,
    "record class": record_class,
    "closed file": closed_file,
    "array view": array_view,
}
