"""Resolves the names in `modules=` to installed packages and their dependencies.

Only a runtime that has `modules` loads this file, because its imports are slow.
"""

import contextlib
import importlib.metadata
import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Mapping
from importlib.machinery import PathFinder

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ...sandbox.protocol.messages import Packages

_NAME = re.compile(r"[A-Za-z0-9_][\w.-]*", re.ASCII)
_FIRST_NAME = re.compile(r"^\w[^/,]*", re.MULTILINE)  # the first component of each path in a RECORD


def find_packages(names: tuple[str, ...]) -> Packages:
    """Locate the packages without importing them: their code must not run in the application."""
    found = Packages([], {}, [], [], {})
    owners = importlib.metadata.packages_distributions()
    pending = []
    for name in names:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise ValueError(f"modules takes the names of packages, not {name!r}")
        top = name.partition(".")[0]
        if top in sys.stdlib_module_names:
            found.preloaded.append(name)
        elif _add_module(top, found):
            found.preloaded.append(name)
            pending += owners.get(top, [])
        elif tops := _top_modules_of(name, owners):  # the name that pip knows, such as scikit-learn
            found.preloaded.extend(top for top in tops if top[0] != "_" and _add_module(top, found))
            pending.append(name)
        else:
            raise ValueError(
                f"modules names '{name}', which is not installed for {sys.executable}. "
                "Install it there, or leave it out."
            )
    for distribution in _with_requirements(pending):
        _add_distribution(distribution, owners, found)
    return found


def _add_distribution(
    distribution: importlib.metadata.Distribution, owners: Mapping[str, list[str]], found: Packages
) -> None:
    """Add a distribution's modules, commands and metadata to `found`.

    Modules are looked up where the distribution was installed, not on `sys.path`, because the
    application may have its own `tests` or `utils`.
    """
    home = str(distribution.locate_file(""))
    is_editable = '"editable": true' in (distribution.read_text("direct_url.json") or "")
    entries = set(_FIRST_NAME.findall(distribution.read_text("RECORD") or ""))
    tops = {entry.partition(".")[0] for entry in entries if entry.endswith((".py", ".so"))}
    tops.update(_top_modules_of(distribution.name, owners))
    for top in sorted(tops - found.importable.keys()):
        _add_module(top, found, None if is_editable else home)
    for command in distribution.entry_points.select(group="console_scripts"):
        if _NAME.fullmatch(command.name) and ":" in command.value:
            found.commands[command.name] = f"{command.module}:{command.attr}"
    for entry in sorted(entries):
        if entry.endswith((".libs", ".dist-info")):  # a wheel's shared libraries; its version
            found.readable.append(os.path.join(home, entry))
        if entry.endswith(".dist-info"):
            found.metadata.append(os.path.join(home, entry))


def _add_module(top: str, found: Packages, home: str | None = None) -> bool:
    """Make a top-level module importable in workers, and return whether it was found."""
    if top.startswith("__") or top in sys.stdlib_module_names:
        return False
    spec = PathFinder.find_spec(top, [home]) if home else importlib.util.find_spec(top)
    if spec is None:
        return False
    origin = os.path.abspath(spec.origin) if spec.has_location and spec.origin else None
    folders = [os.path.abspath(folder) for folder in spec.submodule_search_locations or ()]
    found.importable[top] = (origin, folders)
    found.readable.extend(folders or filter(None, [origin]))
    return True


def _top_modules_of(distribution: str, owners: Mapping[str, list[str]]) -> list[str]:
    """Return the top-level modules that a distribution installs."""
    wanted = canonicalize_name(distribution)
    return [
        t for t, names in owners.items() if wanted in map(canonicalize_name, filter(None, names))
    ]


def _with_requirements(names: list[str]) -> Iterable[importlib.metadata.Distribution]:
    """Return the named distributions, and the installed ones that they require on this machine."""
    found = {}
    pending, seen = [(canonicalize_name(name), "") for name in names], set()
    while pending:
        name, extra = wanted = pending.pop()
        if wanted in seen:
            continue
        seen.add(wanted)
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.distribution(name)
            for line in found[name].requires or ():
                if needed := _requirement(line, extra):
                    pending += [(canonicalize_name(needed.name), e) for e in ("", *needed.extras)]
    return found.values()


def _requirement(line: str, extra: str) -> Requirement | None:
    """Parse a requirement. Return None if its marker excludes this machine or this `extra`."""
    try:
        needed = Requirement(line)
        return needed if not needed.marker or needed.marker.evaluate({"extra": extra}) else None
    except ValueError:  # old packages have lines, such as `pytz>dev`, that today's rules refuse
        name = re.match(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", line, re.ASCII)
        return Requirement(name[0]) if name and "extra" not in line.partition(";")[2] else None
