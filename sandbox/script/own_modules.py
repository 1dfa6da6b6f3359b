"""Imports modules from the data directory or `/tmp`.

Only source files are loaded. They are compiled under the policy, and never shadow a standard module
or a granted package.
"""

import importlib.machinery
import importlib.util
import os
import stat
import sys
from types import CodeType, FrameType, ModuleType
from typing import Any

from ..paths import DATA_ROOT, in_data
from . import source
from .files.mount import mount
from .policy import dynamic, modules
from .replacing import unpatched

_IMPORT_MACHINERY = ("importlib", "_frozen_importlib", "_frozen_importlib_external", "capsand")


class _Loader(importlib.machinery.SourceFileLoader):
    """A subclass, so that pytest rewrites the assertions of a test file that it finds this way."""

    def get_data(self, path: str) -> bytes:
        with unpatched.open(path, "rb") as file:
            return bytes(file.read())

    def get_code(self, fullname: str | None) -> CodeType:
        text = importlib.util.decode_source(self.get_data(self.path))
        source.remember(self.path, text)
        return dynamic.compiled(text, self.path, "exec")

    def exec_module(self, module: ModuleType) -> None:
        if dynamic.is_enforced:
            vars(module)["__builtins__"] = dynamic.BUILTINS
        exec(self.get_code(None), vars(module))


class _Folder(importlib.machinery.FileFinder):
    """Takes the place of Python's finder for a folder, which would load `.so` and `.pyc` files.

    It is a subclass, since `pkgutil` lists a folder's modules only through that class.
    """

    def __init__(self, path: str) -> None:
        super().__init__(_absolute(path), (_Loader, [".py"]))

    def find_spec(self, name: str, target: object = None) -> Any:
        top = name.partition(".")[0]
        is_closed = not mount.has_data and in_data(self.path) is not None
        if is_closed or top in sys.stdlib_module_names or top in modules.packages:
            return None
        stem = os.path.join(self.path, name.rpartition(".")[2])
        is_folder = _is(stat.S_IFDIR, stem)
        for path in [f"{stem}/__init__.py"] * is_folder + [f"{stem}.py"]:
            if _is(stat.S_IFREG, path):
                return spec_from_file_location(name, path)
        if not is_folder:
            return None
        namespace = importlib.machinery.ModuleSpec(name, None, is_package=True)
        namespace.submodule_search_locations = [stem]
        return namespace


def _absolute(path: str) -> str:
    return os.path.normpath(path if path[:1] == "/" else os.path.join(unpatched.getcwd(), path))


def _is(kind: int, path: str) -> bool:
    try:
        return stat.S_IFMT(unpatched.stat(path).st_mode) == kind
    except (OSError, ValueError):
        return False


def _folder_at(path: str) -> _Folder:
    """The path hook.

    Under the kernel boundary it leaves zip files and `runpy`'s files to Python.
    """
    if not (mount.is_active and mount.is_the_scripts(path)):
        raise ImportError
    if modules.are_real and not _is(stat.S_IFDIR, path or os.curdir):
        raise ImportError
    return _Folder(path)


class _LastResort:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> Any:
        return find(name) if path is None and mount.is_active and not is_a_probe() else None


def install() -> None:
    sys.path_hooks.insert(0, _folder_at)
    sys.meta_path.append(_LastResort)
    modules.own_finders.append(find)
    modules.instead["importlib.util"] = {"spec_from_file_location": spec_from_file_location}


def find(name: str) -> Any:
    for folder in [*map(str, sys.path if modules.are_real else modules.script_path), DATA_ROOT]:
        is_ours = mount.is_active and mount.is_the_scripts(folder)
        if is_ours and (spec := _Folder(folder).find_spec(name)):
            return spec
    return None


def spec_from_file_location(name: str, location: Any, **options: Any) -> Any:
    path = _absolute(os.fspath(location))
    if options.get("loader") or not mount.is_the_scripts(path):
        return importlib.util.spec_from_file_location(name, location, **options)
    source.own_files.add(path)
    options["loader"] = _Loader(name, path)
    return importlib.util.spec_from_file_location(name, path, **options)


def is_a_probe() -> bool:
    """Return whether a library is probing for an optional package, which no user's file may be."""
    frame: FrameType | None = sys._getframe()
    while frame and _package_of(frame) in _IMPORT_MACHINERY:
        frame = frame.f_back
    if frame is None:
        return False
    is_loading = (
        _package_of(frame) in sys.stdlib_module_names and frame.f_code.co_name == "<module>"
    )
    return is_loading or _package_of(frame) in modules.packages


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
