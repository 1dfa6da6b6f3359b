"""Hides from a plain program the submodules that only the fork server has imported.

After `import urllib`, a fresh Python has no `urllib.parse`. A worker has, since it is forked with
many modules loaded, and a program that forgets the import would pass here and fail under `python`.
"""

import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from types import ModuleType

from .source import is_script

# Standard packages that leave some of their submodules for the program to import.
_PACKAGES = "urllib importlib concurrent xml email http logging multiprocessing collections json"
_USE = re.compile(rf"\b({'|'.join(_PACKAGES.split())})\.([a-z_]+)")
_DYNAMIC = re.compile(r"\b(__import__|import_module|exec)\b")
_IMPORT = re.compile(
    r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*\)|.*)", re.MULTILINE
)


def hide(source: str) -> None:
    """Where there is any doubt, a submodule stays."""
    used = {(top, name) for top, name in _USE.findall(source) if f"{top}.{name}" in sys.modules}
    if not used or _DYNAMIC.search(source):
        return
    imported = {*_imports_in(source.replace(";", "\n").replace(":", "\n"), "", is_whole=True)}
    at_first = set(sys.modules)
    for top, name in used:
        if not _is_loaded_by(imported, f"{top}.{name}"):
            _hide(sys.modules[top], name, at_first)


def _hide(package: ModuleType, name: str, at_first: set[str]) -> None:
    names = vars(package)
    submodule, usual = names.pop(name, None), names.get("__getattr__")

    def __getattr__(wanted: str) -> object:
        if wanted == name and submodule:
            is_imported = _is_loaded_by(sys.modules.keys() - at_first, submodule.__name__)
            if is_imported or not is_script(sys._getframe(1).f_code.co_filename):
                return submodule
        elif usual:
            return usual(wanted)
        raise AttributeError(f"module {package.__name__!r} has no attribute {wanted!r}")

    names["__getattr__"] = __getattr__


def _is_loaded_by(imported: Iterable[str], wanted: str) -> bool:
    """Follow the import statements in the modules' source files."""
    pending, seen = deque(imported), {""}
    if any(f"{name}.".startswith(f"{wanted}.") for name in pending):
        return True
    while pending and wanted not in seen:
        if (name := pending.popleft()) not in seen:
            seen.add(name)
            pending += [name.rpartition(".")[0], *_imports_of(name)]
    return wanted in seen


def _imports_of(name: str) -> list[str]:
    module = sys.modules.get(name)
    if name == "__main__" or not str(path := getattr(module, "__file__", "")).endswith(".py"):
        return []
    with open(path, encoding="utf-8", errors="replace") as file:
        return list(_imports_in(file.read(), getattr(module, "__package__", None) or ""))


def _imports_in(source: str, package: str, *, is_whole: bool = False) -> Iterator[str]:
    for found in _IMPORT.finditer(source):
        start, origin = found.start(), found[1] or ""
        if not is_whole and source[start] in " \t" and _is_in_a_function(source, start):
            continue
        if origin.startswith("."):
            parts = package.split(".")[: package.count(".") + 2 - origin.count(".", 0, 2)]
            origin = ".".join([*parts, origin.lstrip(".")]).rstrip(".")
        names = re.findall(
            r"[\w.]+", found[2].partition("#")[0] if "(" not in found[2] else found[2]
        )
        yield from (f"{origin}.{name}".lstrip(".") for name in [*names, "*"])


def _is_in_a_function(source: str, position: int) -> bool:
    """Look at the last line before it that is not indented."""
    last = max(source.rfind(f"\n{word}", 0, position) for word in ("def ", "class ", "async "))
    return last > max(source.rfind(f"\n{word}", 0, position) for word in ("try:", "if ", "else:"))
