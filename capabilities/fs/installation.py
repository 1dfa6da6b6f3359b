"""Where the running Python lies. A write there would run as the application on its next start."""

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
    """Those parts of the installation that overlap `root`, relative to it; "" is all of it."""
    prefixes, parts = _installation()
    if any(_contains(part, root) for part in parts):
        return [""]
    # Data may well lie under a prefix, as /usr/src/app does under /usr.
    inside = [os.path.relpath(path, root) for path in prefixes | parts if _contains(root, path)]
    return ["" if path == "." else path for path in inside]


def _contains(folder: str, path: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


@functools.cache
def _installation() -> tuple[set[str], set[str]]:
    prefixes = {sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix}
    paths = sysconfig.get_paths()
    parts = {paths[name] for name in ("stdlib", "platstdlib", "purelib", "platlib", "scripts")}
    parts |= {sys.executable, site.getusersitepackages(), *site.getsitepackages()}
    parts |= {entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))}
    parts |= {os.path.join(PACKAGE_FOLDER, name) for name in _OUR_FOLDERS}
    parts |= set(package_folders(_DEPENDENCIES))
    return _every_spelling(prefixes), _every_spelling(parts)


def _every_spelling(paths: set[str]) -> set[str]:
    """A link on the way could be replaced as well as its target, so each counts."""
    found = set()
    for path in map(os.path.abspath, paths):
        head, tail = path, ""
        while head != os.path.dirname(head):
            found.add(os.path.normpath(os.path.join(os.path.realpath(head), tail)))
            head, name = os.path.split(head)
            tail = os.path.join(name, tail)
    return found
