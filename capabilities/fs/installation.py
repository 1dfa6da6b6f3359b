"""Finds the parts of the Python installation that lie in a data directory.

Scripts may not write there, because that code would run unconfined at the application's next start.
"""

import functools
import os
import site
import sys
import sysconfig

from ...sandbox.host.launcher import PACKAGE_FOLDER, package_folders

_OUR_FOLDERS = ("runtime", "capabilities", "sandbox")
_DEPENDENCIES = (
    *("RestrictedPython", "attr", "attrs", "chardet", "cloudpickle", "packaging"),
    *("pypdfium2", "pypdfium2_raw"),
)


def protected_paths(root: str) -> list[str]:
    """Return the protected paths relative to `root`. The path "" protects all of `root`."""
    prefixes, parts = _installation()
    if any(_contains(part, root) for part in parts):
        return [""]
    # A prefix is protected only if it is inside `root`, because data often lies under a prefix, as
    # /usr/src/app does under /usr.
    inside = [os.path.relpath(path, root) for path in prefixes | parts if _contains(root, path)]
    return ["" if path == "." else path for path in inside]


def _contains(folder: str, path: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


@functools.cache
def _installation() -> tuple[set[str], set[str]]:
    """Return the installation's prefixes, and the folders and files that hold its code."""
    prefixes = {sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix}
    paths = sysconfig.get_paths()
    parts = {paths[name] for name in ("stdlib", "platstdlib", "purelib", "platlib", "scripts")}
    parts |= {sys.executable, site.getusersitepackages(), *site.getsitepackages()}
    parts |= {entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))}
    parts |= {os.path.join(PACKAGE_FOLDER, name) for name in _OUR_FOLDERS}
    parts |= set(package_folders(_DEPENDENCIES))
    return _every_spelling(prefixes), _every_spelling(parts)


def _every_spelling(paths: set[str]) -> set[str]:
    """Add each path's forms with leading links resolved, since a link could be replaced too."""
    found = set()
    for path in map(os.path.abspath, paths):
        head, tail = path, ""
        while head != os.path.dirname(head):
            found.add(os.path.normpath(os.path.join(os.path.realpath(head), tail)))
            head, name = os.path.split(head)
            tail = os.path.join(name, tail)
    return found
