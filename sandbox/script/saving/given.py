"""The objects that a script is given, by their public names.

A saved session holds only the name, and the runtime that resumes it supplies its own object. So a
saved file carries no authority, and does not depend on where capsand defines the object.
"""

import builtins
import importlib
import sys
from collections.abc import Mapping

from ..policy import modules

_OF_SYS = ("argv", "modules", "path", "stderr", "stdin", "stdout")
# Code compares these by identity, as `x in [math.nan]` does, so an equal copy would not do.
CONSTANTS = {"argparse": "SUPPRESS", "math": "nan", "numpy": "nan"}


def by_name(globals_at_first: Mapping[str, object]) -> dict[str, object]:
    """Return this worker's objects. The globals that the script began with include its grants."""
    found = {f"global {name}": value for name, value in globals_at_first.items() if name[0] != "_"}
    for name, value in vars(builtins).items():
        if name[0] != "_" and callable(value):
            found[f"builtin {name}"] = value
    for module, guards in modules.instead.items():
        for name in guards if module != "sys" else ():
            found[f"guarded {module}.{name}"] = getattr(importlib.import_module(module), name)
    for name in _OF_SYS:
        found[f"sys {name}"] = getattr(sys, f"__{name}__", None) or getattr(sys, name)
    for module, name in CONSTANTS.items():
        if hasattr(sys.modules.get(module), name):
            found[f"constant {module}"] = getattr(sys.modules[module], name)
    return found | {"globals builtins": vars(builtins)}
