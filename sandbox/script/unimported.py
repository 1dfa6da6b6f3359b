"""Hides from a plain program the submodules that only the fork server has imported.

After `import urllib`, a fresh Python has no `urllib.parse`. A worker has, since it is forked with
many modules loaded, and a program that forgets the import would pass here and fail under `python`.
"""

import ast
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from types import ModuleType

from .replacing import unpatched
from .source import is_script

# Standard packages that leave some of their submodules for the program to import.
_PACKAGES = "urllib importlib concurrent xml email http logging multiprocessing collections json"
_USE = re.compile(rf"\b({'|'.join(_PACKAGES.split())})\.([a-z_]+)")
_DYNAMIC = re.compile(r"\b(__import__|import_module|exec)\b")


def hide(source: str) -> None:
    """Hide the submodules that `source` uses without importing them. In doubt, hide nothing."""
    used = {(top, name) for top, name in _USE.findall(source) if f"{top}.{name}" in sys.modules}
    if not used or _DYNAMIC.search(source):
        return
    imported = {*_imports_in(ast.walk(ast.parse(source)), "")}
    at_first = set(sys.modules)
    for top, name in used:
        if not any(f"{each}.".startswith(f"{top}.{name}.") for each in imported):
            _hide(sys.modules[top], name, imported, at_first)


def _hide(package: ModuleType, name: str, imported: set[str], at_first: set[str]) -> None:
    names = vars(package)
    if _is_loaded_by([package.__name__], f"{package.__name__}.{name}"):
        return  # its own code has that name as a global
    submodule, usual = names.pop(name, None), names.get("__getattr__")

    def __getattr__(wanted: str) -> object:
        if wanted == name and submodule:
            if not is_script(sys._getframe(1).f_code.co_filename):
                return submodule
            if _is_loaded_by([*imported, *(sys.modules.keys() - at_first)], submodule.__name__):
                return names.setdefault(name, submodule)
        elif usual:
            return usual(wanted)
        raise AttributeError(f"module {package.__name__!r} has no attribute {wanted!r}")

    names["__getattr__"] = __getattr__


def _is_loaded_by(imported: Iterable[str], wanted: str) -> bool:
    """Return whether importing these modules loads `wanted`, by reading their source files."""
    pending, seen = deque(imported), {""}
    while pending and wanted not in seen:
        if (name := pending.popleft()) not in seen:
            seen.add(name)
            pending += [name.rpartition(".")[0], *_imports_of(name)]
    return wanted in seen


def _imports_of(name: str) -> list[str]:
    module = sys.modules.get(name)
    if name == "__main__" or not str(path := getattr(module, "__file__", "")).endswith(".py"):
        return []
    with unpatched.open(path, "rb") as file:
        tree = ast.parse(file.read())
    return list(_imports_in(_run_at_import(tree), getattr(module, "__package__", None) or ""))


def _run_at_import(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr):
            yield child
            yield from _run_at_import(child)


def _imports_in(nodes: Iterable[ast.AST], package: str) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package.rsplit(".", node.level - 1)[:1] if node.level else []
            origin = ".".join(filter(None, [*start, node.module]))
            yield from (f"{origin}.{alias.name}" for alias in node.names)
