"""Lists what a worker may read beside the granted packages. Landlock refuses any other file."""

import os
import sys
import zoneinfo
from collections.abc import Callable
from importlib.machinery import PathFinder

from ..protocol.messages import Recipe

FONT_FOLDERS = ["/usr/share/fonts", "/usr/share/X11/fonts", "/usr/local/share/fonts"]


def paths_for(recipe: Recipe) -> list[str]:
    return [path for name in recipe.reads for path in _FINDERS[name](recipe)]


def loaded_packages(recipe: Recipe) -> list[str]:
    """Return the installed packages that the program has imported, so that they can load more.

    An application's own folders are left out, since its data and its secrets may lie there.
    """
    if "loaded packages" not in recipe.reads:
        return []
    modules = [module for name, module in list(sys.modules.items()) if "." not in name]
    folders = [folder for module in modules for folder in getattr(module, "__path__", ())]
    paths = []
    for home in filter(os.path.isdir, recipe.import_from):
        entries = [os.path.join(home, entry) for entry in os.listdir(home)]
        if any(entry.endswith(".dist-info") for entry in entries):
            paths += [entry for entry in entries if entry in folders or entry.endswith(".libs")]
    return paths


def _standard_library(_: Recipe) -> list[str]:
    """List the standard library entry by entry, since site-packages often lies in its folder."""
    paths = []
    for folder in sys.path:
        if os.path.isfile(folder):  # the library as a zip file
            paths.append(folder)
        elif os.path.isdir(folder):
            paths += [os.path.join(folder, n) for n in os.listdir(folder) if _is_standard(n)]
    return paths


def _is_standard(entry: str) -> bool:
    name = entry.partition(".")[0]
    return name in sys.stdlib_module_names or name.startswith(("__pycache__", "_sysconfigdata"))


def _time_zones(recipe: Recipe) -> list[str]:
    """Return the system's time zones, and the package tzdata for systems that have none."""
    tzdata = PathFinder.find_spec("tzdata", list(recipe.import_from))
    return [*zoneinfo.TZPATH, *((tzdata and tzdata.submodule_search_locations) or ())]


_FINDERS: dict[str, Callable[[Recipe], list[str]]] = {
    "standard library": _standard_library,
    "time zones": _time_zones,
    "fonts": lambda _: FONT_FOLDERS,
    "loaded packages": lambda _: [],  # not known until the program has loaded
}
