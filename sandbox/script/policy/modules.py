"""Decides what a restricted script sees of a module.

Under the kernel boundary the script gets the real module. Without that boundary it gets a copy of a
standard module's public names, since the other names lead to the real `os`. A package that the
application named is always given as it is.
"""

import builtins
import importlib
import sys
import types
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from ...spelling import nearest
from .. import source
from . import allowed
from .allowed import ALLOWED
from .names import RefusedAttribute, RefusedImport

are_real = False
packages: set[str] = set()  # the top-level names from `modules=`
stand_ins: set[str] = set()  # modules that capsand supplies, for a package that is not granted
instead: dict[str, dict[str, object]] = {}  # by module and name, what a script gets instead
script_path: list[str] = []  # what a restricted script has as `sys.path`
own_finders: list[Callable[[str], object]] = []  # `own_modules` adds its own
_own: set[str] = set()
_copies: dict[str, ModuleType] = {"builtins": ModuleType("builtins")}
# What an import leaves in a namespace: a module, or from Python 3.15 an unresolved `lazy import`.
IMPORTED = (ModuleType, getattr(types, "LazyImportType", ModuleType))
# The script's copy of `sys` shares these names with the real module.
_SHARED = ("stdin", "stdout", "stderr", "__stdin__", "__stdout__", "__stderr__", "excepthook")


class _Sys(ModuleType):
    """The script's copy of `sys`. Assigning to its `stdout` must reach `print`."""


def _shared(name: str) -> property:
    return property(
        lambda _: getattr(sys, name),
        lambda _, value: setattr(sys, name, value),
        lambda _: delattr(sys, name),
    )


for _name in _SHARED:
    setattr(_Sys, _name, _shared(_name))


def may_import(name: str) -> bool:
    top = name.partition(".")[0]
    is_standard = name in ALLOWED or (are_real and top in sys.stdlib_module_names)
    return is_standard or name in stand_ins or top in packages


def is_own(top: str) -> bool:
    """Return whether `top` names a module of the data directory, and not one of capsand's."""
    if top not in _own and top.isidentifier():
        loaded = sys.modules.get(top)
        is_taken = loaded and not _is_of_the_script(loaded)
        if (loaded or any(find(top) for find in own_finders)) and not is_taken:
            _own.add(top)
    return top in _own


def count_as_own(name: str) -> None:
    """Count a resumed session's module as the script's own, though its file may be gone."""
    _own.add(name.partition(".")[0])


def _is_of_the_script(module: ModuleType) -> bool:
    return getattr(module, "__file__", None) in source.own_files


def why_refused(name: str) -> str:
    reason = allowed.reason_against(name)
    if reason is None and name.partition(".")[0] in sys.stdlib_module_names:
        reason = "scripts have the standard modules that compute, and this is not among them"
    elif reason is None:
        shown = ", ".join(sorted(package for package in packages if package[0] != "_"))
        reason = f"scripts have the standard library{f', and {shown}' if shown else ' only'}"
    near = None if name in sys.stdlib_module_names else nearest(name, ALLOWED | packages, 0.75)
    return f"'{name}' can't be imported: {reason}." + (f" Did you mean '{near}'?" if near else "")


def why_hidden(module: str, name: str) -> str | None:
    """Return why a name of an allowed module is withheld, or None if it is allowed or missing."""
    if _is_given_whole(module) or f"{module}.{name}" in ALLOWED:
        return None
    try:
        if name in vars(view(module)) or name in dir(type(view(module))):
            return None
    except ImportError:  # this Python was built without it
        return None
    if name not in dir(sys.modules[module]):
        return None
    reason = allowed.reason_against(f"{module}.{name}")
    return f"'{module}.{name}' can't be used: {reason or 'it is not part of what scripts have'}."


def restricted_import(
    name: str,
    globals: object = None,
    locals: object = None,
    fromlist: Sequence[str] | None = None,
    level: int = 0,
) -> ModuleType | None:
    if fromlist is not None and not fromlist:
        # No import statement passes an empty list. The caller is C code, such as strptime, which
        # loads a helper and then takes it from sys.modules.
        builtins.__import__(name)
        return None
    package = globals.get("__package__") if isinstance(globals, dict) else None
    if not (may_import(name) and not level) and is_own(
        str(package if level else name).split(".")[0]
    ):
        return builtins.__import__(name, {"__package__": package}, None, fromlist or (), level)
    if level or not may_import(name):
        refusal = RefusedImport(why_refused("." * level + name))
        refusal.name = name
        raise refusal
    top = name.partition(".")[0]
    if _is_given_whole(name):
        return builtins.__import__(name, fromlist=fromlist or ())
    module = view(name)
    for item in fromlist or ():
        if f"{name}.{item}" in ALLOWED:
            view(f"{name}.{item}")
        elif item != "*" and not hasattr(module, item):
            # Raise here, or `from a import b` would fall back on the real sys.modules["a.b"].
            if why := why_hidden(name, item):
                raise RefusedImport(why)
            raise ImportError(f"cannot import name '{item}' from '{name}'", name=name)
    return module if fromlist else view(top)


def screen(module: ModuleType) -> ModuleType:
    """Return what a script gets for a module that it reached as an attribute of another object."""
    name = module.__name__
    if sys.modules.get(name) is not module or name.partition(".")[0] in _own:  # or a copy
        return module
    if not may_import(name):
        raise RefusedAttribute(why_refused(name))
    return module if are_real else view(name)


def view(name: str) -> ModuleType:
    """Return the module as a restricted script gets it. A standard one is copied on first use."""
    if name == "__main__" or _is_given_whole(name):
        return importlib.import_module(name)
    if name not in _copies:
        _copies[name] = _copy(name)
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(view(parent), child, _copies[name])
    return _copies[name]


def replace_in_copies(original: Any, replacement: object) -> None:
    """Put a function's replacement in the copies that have been made of its module."""
    name = original.__name__
    for copy in _copies.values():
        if vars(copy).get(name) is original:
            vars(copy)[name] = replacement


def _is_given_whole(name: str) -> bool:
    return are_real or name in stand_ins or name.partition(".")[0] in packages


def _copy(name: str) -> ModuleType:
    real = importlib.import_module(name)
    copy = _Sys(name, real.__doc__) if name == "sys" else ModuleType(name, real.__doc__)
    hidden = {"main", *_SHARED} if name != "unittest" else set()
    hidden.update(allowed.EXCEPT.get(name, "").split())
    for public in {*_public_names(name, real), *allowed.ALSO.get(name, "").split()} - hidden:
        value = getattr(real, public, real)
        if not isinstance(value, ModuleType):
            setattr(copy, public, value)
    vars(copy).update(instead.get(name, {}))
    # Only where needed: a module with `__getattr__` makes each use of its names slower.
    if name in allowed.ONLY or name in allowed.EXCEPT or hasattr(real, "__path__"):
        vars(copy)["__getattr__"] = lambda missing: _missing(name, missing)
    return copy


def _public_names(name: str, module: ModuleType) -> list[str]:
    if name in allowed.ONLY:
        return allowed.ONLY[name].split()
    if not hasattr(module, "__all__") and not str(getattr(module, "__file__", "")).endswith(".py"):
        return [public for public in vars(module) if public[0] != "_"]
    # `xml.parsers.expat` and the like of `compression.zlib` only pass on another module's names.
    homes = (module.__name__.partition(".")[0], "pyexpat", name.removeprefix("compression."))
    # Add what the module defines outside `__all__`. What it imported may be an unguarded function.
    own = [
        public
        for public, value in vars(module).items()
        if public[0] != "_" and not isinstance(value, IMPORTED)
        if not callable(value) or _home(value) in homes
    ]
    return [*getattr(module, "__all__", ()), *own, "__version__"]


def _home(value: object) -> str:
    return str(getattr(value, "__module__", "")).lstrip("_").partition(".")[0]


def _missing(module: str, name: str) -> Any:
    if f"{module}.{name}" in ALLOWED:
        return view(f"{module}.{name}")
    if why := why_hidden(module, name):
        raise RefusedAttribute(why)
    raise AttributeError(f"module '{module}' has no attribute '{name}'")
