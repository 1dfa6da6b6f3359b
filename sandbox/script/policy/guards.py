"""Checks that must wait until a script runs, because the attribute's name or owner is data."""

import abc
import errno
import functools
import importlib
import operator
import re
import string
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

from ..host_client import host
from . import modules
from .names import (
    CHECKED_LATE,
    INTERPRETER_TYPES,
    LATE_CHECK,
    NO_CTYPES,
    NotGranted,
    RefusedAttribute,
    is_closed,
    why_closed,
)

_ATTRIBUTE_IN_FIELD = re.compile(r"\.([^.\[]*)")
_IMMUTABLE_TYPE = 1 << 8  # the flag of a class that is written in C
_STR_FORMAT, _STR_FORMAT_MAP = str.format, str.format_map
# These reach native code or raw memory. The data types are harmless.
_OF_CTYPES = """
    CDLL PyDLL LibraryLoader cdll pydll pythonapi CFUNCTYPE PYFUNCTYPE cast memmove memset
    string_at wstring_at memoryview_at py_object
"""
_NATIVE = (None, None)
# The guards of these modules change some results, so they apply only without the kernel boundary.
_ONLY_IN_COPIES = ("functools", "inspect", "sys")

# The names of the functions that have guards, and of the refused parts of `ctypes`. Both sets are
# empty where a script gets copies of modules, since the copies hold the guards.
GUARDED_NAMES: set[str] = set()
NATIVE_NAMES: set[str] = set()
_guards: dict[int, tuple[object, object]] = {}  # each original and its guard, by the original's id


@functools.lru_cache(maxsize=256)
def closed_field(template: str) -> str | None:
    """Return the first refused attribute that a `str.format` template reads, if any."""
    try:
        for _, field, spec, _ in string.Formatter().parse(template):
            if name := _closed_in_path(field or "") or (spec and closed_field(spec)):
                return name
    except ValueError:
        pass  # a malformed template, which `format` itself will report
    return None


def _closed_in_path(field: str) -> str | None:
    return next(filter(is_closed, _ATTRIBUTE_IN_FIELD.findall(field)), None)


def _open(name: str) -> str:
    """Return an attribute's name as a plain string, or raise if the policy refuses it."""
    if not isinstance(name, str):
        raise TypeError(f"attribute name must be string, not '{type(name).__name__}'")
    name = str.__str__(name)  # a subclass could answer one thing here and another to the lookup
    if is_closed(name):
        raise RefusedAttribute(why_closed(name))
    return name


def _check_template(template: object) -> None:
    text = str.__str__(template) if isinstance(template, str) else ""
    if "." in text and (name := closed_field(text)):
        raise RefusedAttribute(why_closed(name))


def attribute(owner: object, name: str) -> Any:
    """Get an attribute under the policy. Names in CHECKED_LATE are compiled to a call of this."""
    if type(name) is not str or is_closed(name):
        name = _open(name)
    value = getattr(owner, name)
    if name in CHECKED_LATE or issubclass(type(value), types.ModuleType):
        return _screen(owner, name, value)
    return guarded(value) if name in NATIVE_NAMES else value


def guarded(value: Any) -> Any:
    """Return the guard of a real module's function, or any other value as it is.

    The call `getattr(a, b)` is compiled to `guarded(getattr)(a, b)`. So the modules stay as they
    are, for libraries and for pickle.
    """
    guard = _guards.get(id(value))
    if guard is _NATIVE:
        raise NotGranted(errno.EPERM, NO_CTYPES)
    return guard[1] if guard else value


def find_originals() -> None:
    """Find the functions that the guards replace. Call this once `modules.instead` is complete."""
    for module, replacements in modules.instead.items():
        for name, guard in replacements.items() if module not in _ONLY_IN_COPIES else ():
            original = getattr(importlib.import_module(module), name)
            _guards[id(original)] = original, guard
            GUARDED_NAMES.add(name)
    if "ctypes" not in modules.packages:
        names = [name for name in _OF_CTYPES.split() if hasattr(sys.modules["ctypes"], name)]
        _guards.update({id(getattr(sys.modules["ctypes"], name)): _NATIVE for name in names})
        NATIVE_NAMES.update(names)


def _screen(owner: Any, name: str, value: Any) -> Any:
    """Return the value of `owner.name` or a guarded stand-in for it, or raise a refusal."""
    if name in ("format", "format_map"):
        if value is _STR_FORMAT or value is _STR_FORMAT_MAP:
            return _unbound_format(value)
        if type(value) is types.BuiltinMethodType:
            _check_template(value.__self__)
    elif issubclass(type(value), types.ModuleType):
        if name == "__self__":
            raise RefusedAttribute(why_closed(name))
        return modules.screen(value)
    elif name == "__dict__" and _has_insides(owner):
        kept = [key for key in value if not is_closed(key) and key not in CHECKED_LATE]
        return {key: value[key] for key in kept if not isinstance(value[key], modules.IMPORTED)}
    elif name == "__subclasses__" and isinstance(owner, type) and owner.__module__ == "__main__":
        return lambda: type.__subclasses__(owner)
    elif name == "__getattribute__":
        return _guarded_lookup(value)
    elif name == "__subclasses__" or (name == "obj" and issubclass(type(owner), AttributeError)):
        raise RefusedAttribute(why_closed(name))
    return value


def _has_insides(owner: object) -> bool:
    """Return whether the `__dict__` of `owner` must be filtered."""
    if modules.are_real:  # `object` is left whole, since a loop over any class's MRO reaches it
        return owner is not object and any(owner is kind for kind in INTERPRETER_TYPES)
    if issubclass(type(owner), type):
        return bool(type.__dict__["__flags__"].__get__(owner) & _IMMUTABLE_TYPE)
    return issubclass(type(owner), types.ModuleType) and "__file__" in vars(owner)


def _unbound_format(method: Callable[..., str]) -> Callable[..., str]:
    def format(template: str, /, *args: object, **kwargs: object) -> str:
        _check_template(template)
        return method(template, *args, **kwargs)

    return format


def _guarded_lookup(lookup: Any) -> Callable[..., object]:
    def __getattribute__(*arguments: Any) -> object:
        *owner, name = arguments
        value = lookup(*owner, name := _open(name))
        return _screen(owner[0] if owner else lookup.__self__, name, value)

    return __getattribute__


def _getattr(owner: object, name: str, /, *default: object) -> Any:
    if name in ("__reduce__", "__reduce_ex__"):  # loops over `dir` get these; refuse only a call
        return lambda *_: _open("__reduce__")
    try:
        return attribute(owner, name)
    except AttributeError as error:
        if not default:
            raise
        if isinstance(error, RefusedAttribute) and hasattr(owner, name):
            host.warn(f"getattr returned its default, since {error}")
        return default[0]


def _setattr(owner: object, name: str, value: object, /) -> None:
    setattr(owner, _open(name), value)


def _delattr(owner: object, name: str, /) -> None:
    delattr(owner, _open(name))


def _is_checked_in_a_getter(name: str) -> bool:
    """Refuse a closed name, and return whether an open one needs a check at each use.

    A getter that checks can't be pickled. So behind the kernel boundary, ordinary names such as
    `format` get Python's own getter.
    """
    is_ordinary = name == "__dict__" or not name.startswith("__")
    return _open(name) in CHECKED_LATE and not (is_ordinary and modules.are_real)


def _attrgetter(*paths: str) -> Callable[[object], object]:
    names = [name for path in paths for name in str.split(path, ".")]
    if not list(filter(_is_checked_in_a_getter, names)):  # `any` could skip a closed name
        return operator.attrgetter(*paths)

    def get(owner: object) -> object:
        found = tuple(functools.reduce(attribute, str.split(path, "."), owner) for path in paths)
        return found if len(found) > 1 else found[0]

    return get


def _methodcaller(name: str, /, *args: object, **kwargs: object) -> Callable[[object], object]:
    if not _is_checked_in_a_getter(name):
        return operator.methodcaller(_open(name), *args, **kwargs)
    return lambda owner: attribute(owner, name)(*args, **kwargs)


def _like_a_class(construct: Callable[..., object], original: type) -> type:
    """Return a class whose call is `construct`, and which `isinstance` takes for `original`."""
    members = {"__new__": lambda _, /, *args, **kwargs: construct(*args, **kwargs)}
    stand_in = abc.ABCMeta(original.__name__, (), members | {"__module__": original.__module__})
    stand_in.register(original)
    return stand_in


def _update_wrapper(
    wrapper: Any,
    wrapped: Any,
    assigned: Iterable[str] = functools.WRAPPER_ASSIGNMENTS,
    updated: Iterable[str] = functools.WRAPPER_UPDATES,
) -> Any:
    # `functools.update_wrapper` would copy any attribute named, even `__globals__`, to `wrapper`.
    for name in assigned:
        for value in _if_present(wrapped, name):
            setattr(wrapper, name, value)
    for name in updated:
        attribute(wrapper, name).update(_getattr(wrapped, name, {}))
    wrapper.__wrapped__ = wrapped
    return wrapper


def _wraps(
    wrapped: Any,
    assigned: Iterable[str] = functools.WRAPPER_ASSIGNMENTS,
    updated: Iterable[str] = functools.WRAPPER_UPDATES,
) -> Callable[[Any], Any]:
    return functools.partial(_update_wrapper, wrapped=wrapped, assigned=assigned, updated=updated)


def _if_present(owner: object, name: str) -> list[Any]:
    try:
        return [attribute(owner, name)]
    except AttributeError:
        return []


def _getmembers(object: object, predicate: Callable[[Any], object] | None = None) -> list[Any]:
    found = [(name, value) for name in dir(object) for value in _if_present(object, name)]
    return [pair for pair in found if predicate is None or predicate(pair[1])]


def guard_formatter(is_enforced: Callable[[], bool]) -> None:
    """Patch `string.Formatter` itself, since a subclass could reach the original by `super`."""
    original = string.Formatter.get_field

    def get_field(self: string.Formatter, field_name: str, args: Any, kwargs: Any) -> Any:
        field_name = str.__str__(field_name)
        for name in _ATTRIBUTE_IN_FIELD.findall(field_name):
            if (is_closed(name) or name in CHECKED_LATE) and is_enforced():
                raise RefusedAttribute(why_closed(name))
        return original(self, field_name, args, kwargs)

    setattr(string.Formatter, "get_field", get_field)  # noqa: B010


def resolve_name(dotted: str) -> Any:
    """Resolve a dotted name under the policy, for `mock.patch`."""
    top, *rest = dotted.split(".")
    found: Any = modules.restricted_import(top)
    for name in rest:
        if modules.are_real and hasattr(found, "__path__") and not hasattr(found, _open(name)):
            modules.restricted_import(f"{found.__name__}.{name}")
        found = attribute(found, name)
    return found


BUILTINS: dict[str, Any] = {
    LATE_CHECK: attribute,
    "getattr": _getattr,
    "setattr": _setattr,
    "delattr": _delattr,
}
modules.instead.update(
    functools={"update_wrapper": _update_wrapper, "wraps": _wraps},
    inspect={"getmembers": _getmembers},
    operator={
        "attrgetter": _like_a_class(_attrgetter, operator.attrgetter),
        "methodcaller": _like_a_class(_methodcaller, operator.methodcaller),
    },
    sys={"path": modules.script_path},
)
