"""`IPython.display` for scripts. Where IPython is in `modules`, its `display` becomes ours."""

import builtins
import importlib.machinery
import json
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, ClassVar, cast

from .. import own_modules
from ..files.mount import mount
from ..policy import modules

_PACKAGE = "IPython"
_MODULES = ("IPython", "IPython.display", "IPython.core", "IPython.core.display")
_KINDS = {"html": "text/html", "markdown": "text/markdown", "latex": "text/latex"}
_KINDS |= {"json": "application/json", "png": "image/png", "svg": "image/svg+xml"}
_VERSION = (9, 0, 0, "")  # matplotlib asks, of any IPython that it finds loaded


class DisplayObject:
    """Data of one MIME type, given as it is or by the name of its file."""

    _kind: ClassVar[str]

    def __init__(self, data: Any = None, url: Any = None, filename: Any = None, **_: Any) -> None:
        if url is not None:
            raise ValueError("a display can't load a url, so pass the data or a filename")
        if filename is not None or self._names_a_file(data):
            with open(filename or data, "rb") as file:
                data = file.read()
        self.data = data

    def _names_a_file(self, data: object) -> bool:
        return hasattr(data, "__fspath__")

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        return {self._kind: self.data}

    def __repr__(self) -> str:
        return f"<IPython.core.display.{type(self).__name__} object>"


class Pretty(DisplayObject):
    _kind = "text/plain"


class Code(Pretty):
    pass


class HTML(DisplayObject):
    _kind = "text/html"


class Markdown(DisplayObject):
    _kind = "text/markdown"


class Latex(DisplayObject):
    _kind = "text/latex"


class Math(DisplayObject):
    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        return {"text/latex": f"$\\displaystyle {self.data.strip('$')}$"}


class JSON(DisplayObject):
    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        is_read = isinstance(self.data, bytes)
        return {"application/json": json.loads(self.data) if is_read else self.data}


class SVG(DisplayObject):
    _kind = "image/svg+xml"

    def _names_a_file(self, data: object) -> bool:
        return super()._names_a_file(data) or (isinstance(data, str) and "<" not in data)


class Image(DisplayObject):
    def _names_a_file(self, data: object) -> bool:
        return super()._names_a_file(data) or isinstance(data, str)

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        """Label any format other than PNG as JPEG, which Pillow then converts."""
        return {"image/png" if self.data[1:4] == b"PNG" else "image/jpeg": self.data}


class FileLink:
    def __init__(self, path: object, **_: object) -> None:
        self.path = path

    def __repr__(self) -> str:
        return str(self.path)


_CLASSES = (Pretty, Code, HTML, Markdown, Latex, Math, JSON, SVG, Image, FileLink)


def clear_output(wait: bool = False) -> None:
    """Do nothing, since what was shown has already left the worker."""


def _display_as(kind: str) -> Callable[..., None]:
    def display_as(*objs: object, raw: bool = False, **_: object) -> None:
        _display(*([{kind: obj} for obj in objs] if raw else objs), raw=raw, include=[kind])

    return display_as


def _display(*objs: object, **options: object) -> object:
    return vars(builtins)["display"](*objs, **options)


def adapt_the_real(module: ModuleType) -> None:
    vars(module).update(display=_display, clear_output=clear_output)


def install() -> None:
    if _PACKAGE not in modules.packages:
        modules.stand_ins.update(_MODULES)
        sys.meta_path.insert(0, _Finder)


class _Finder:
    """Finds the stand-in, except for a library that is probing whether IPython is installed."""

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> Any:
        is_found = name == _PACKAGE and mount.is_active and not own_modules.is_a_probe()
        return importlib.machinery.ModuleSpec(name, cast(Any, cls)) if is_found else None

    @staticmethod
    def create_module(spec: object) -> ModuleType:
        load()
        return sys.modules[_PACKAGE]

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        """Do nothing, since `load` has filled the module."""


def load() -> None:
    """Create the modules, but only on demand, since libraries change once they find IPython."""
    if _PACKAGE in modules.packages or _PACKAGE in sys.modules:
        return
    names: dict[str, object] = {cls.__name__: cls for cls in _CLASSES}
    names |= {f"display_{name}": _display_as(kind) for name, kind in _KINDS.items()}
    names |= {"display": _display, "clear_output": clear_output}
    for name in _MODULES:
        module = sys.modules[name] = ModuleType(name)
        module.__spec__ = importlib.machinery.ModuleSpec(name, None)
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], child, module)
        if child == "display":
            vars(module).update(names)
    vars(sys.modules[_PACKAGE]).update(get_ipython=lambda: None, version_info=_VERSION)
