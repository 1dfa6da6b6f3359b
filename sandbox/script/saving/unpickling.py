"""Loads the values that `pickling` wrote, under the policy and the grants of this runtime."""

import abc
import importlib
import io
import marshal
import math
import pickle
import sys
from collections.abc import Mapping
from types import CodeType
from typing import Any, NamedTuple

from .. import source as script_source
from ..compiler import Context, compile_again
from ..display import cells
from ..policy import dynamic, modules
from ..policy.names import PolicyError, is_closed, why_closed
from . import makers, origins
from .given import CONSTANTS
from .lost import Unsavable

PYTHON = "{}.{}".format(*sys.version_info)


class _Failed(NamedTuple):
    """Takes the place of each object of a value that could not be loaded."""

    name: str


class _Unpickler(pickle.Unpickler):
    """A subclass, because the C class does not let its hooks be set on an instance."""


class Loader:
    def __init__(self, given: Mapping[str, object], context: Context, head: dict[str, Any]) -> None:
        self.sources: list[origins.Source] = []
        self._context, self._head = context, head
        self._words: dict[str, object] = {**given, **makers.BY_WORD}
        self._numbered: list[object] = []
        self._compiled: dict[int, tuple[dict[origins.Place, CodeType], list[PolicyError]]] = {}

    def load(self, section: io.RawIOBase, name: str, count: int) -> object:
        unpickler: Any = _Unpickler(io.BufferedReader(section))
        unpickler.persistent_load = self._identified
        try:
            value = unpickler.load()
            self._numbered += unpickler.load()
        except Exception:
            self._numbered += [_Failed(name)] * count
            raise
        return value

    def _identified(self, key: int | str) -> object:
        if isinstance(key, int):
            if type(found := self._numbered[key]) is _Failed:
                raise Unsavable(f"it shared an object with '{found.name}', which is lost too")
            return found
        kind, _, name = key.partition(" ")
        if kind == "globals":
            return vars(sys.modules[name])
        if kind == "constant":
            try:
                return getattr(importlib.import_module(name), CONSTANTS[name])
            except ImportError:  # this runtime has no numpy
                return math.nan
        if key not in self._words:
            raise Unsavable(f"it needs '{name}', which this runtime does not grant")
        # Storing these bound methods would make a cycle, which keeps every loaded object alive.
        methods = {
            "from source": self._from_source,
            "from bytecode": self._from_bytecode,
            "empty class": self._empty_class,
        }
        return methods.get(key) or self._words[key]

    def _from_source(self, number: int, name: str, line: int, rank: int) -> CodeType:
        if number not in self._compiled:
            text, filename, mode = source = self.sources[number]
            text = cells.as_python(text) if mode == origins.CELL else text
            if script_source.is_script(filename):
                script_source.remember(filename, text)
            is_step = mode in (origins.STEP, origins.CELL)
            code, faults = compile_again(text, filename, None if is_step else mode, self._context)
            origins.note(source, code)
            self._compiled[number] = origins.places_in(code), faults
        places, faults = self._compiled[number]
        code = places[name, line, rank]
        # The step's other statements will not run again, so their faults don't matter.
        last = max(end or line for _, end, _, _ in code.co_positions())
        for fault in faults:
            if line <= (fault.line or line) <= last:
                raise Unsavable(f"this runtime's policy refuses {name}: {fault}")
        return code

    def _from_bytecode(self, data: bytes) -> CodeType:
        self._require_same_python("code that a library generated")
        code: CodeType = marshal.loads(data)
        if dynamic.is_enforced and not self._head["restricted"]:
            for name in filter(is_closed, origins.names_in(code)):
                raise Unsavable(f"this runtime's policy refuses {code.co_name}: {why_closed(name)}")
        return code

    def _empty_class(self, meta: type, name: str, *rest: Any) -> Any:
        if meta not in (type, abc.ABCMeta):  # an enum's internals differ between versions
            self._require_same_python(f"the class {name}")
        return makers.empty_class(meta, name, *rest)

    def _require_same_python(self, what: str) -> None:
        if (saver := self._head["python"]) != PYTHON:
            raise Unsavable(f"it held {what}, which can't move from Python {saver} to {PYTHON}")


def reason_for(error: Exception) -> str:
    """Say why a value could not be pickled or unpickled."""
    match error:
        case Unsavable():
            text = str(error)
        case MemoryError():
            text = "there was too little memory to copy it"
        case RecursionError():
            text = "it was nested too deeply"
        case ModuleNotFoundError(name=str(name)) if not modules.may_import(name):
            text = modules.why_refused(name)
        case _:
            text = f"{type(error).__name__}: {error}"
    return text[:300].rstrip(".")
