"""Pickles a session's values one at a time, and keeps the objects that they share shared.

Each value gets its own pickler. The objects in the value are numbered, and a later value refers to
them by number, as a persistent id. A persistent id that is a string, called a word, names an object
of `given` or a function of `makers`.

cloudpickle is not used, since it would change results: it gives each function a copy of its globals
and closure, drops `__slots__`, runs `__init_subclass__` again, and turns an open file into a
StringIO. Its pickles also name its own private functions.
"""

import copyreg
import enum
import functools
import gc
import io
import marshal
import pickle
import sys
import threading
import time
import types
import typing
import weakref
from collections.abc import Collection, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ... import cpython
from ...results import fields
from .. import proxies
from ..files.mount import mount
from ..policy.names import RESERVED
from . import instances, library_values, makers, origins
from .lost import Unsavable
from .makers import Call

PROTOCOL = 5  # it writes an array's memory without copying it
_NEVER_NUMBERED = frozenset(
    {type(None), bool, int, float, complex, CodeType, pickle.PickleBuffer, Call}
)
# Below these lengths, a value is cheaper to repeat than to number.
_SHORT: dict[type, int] = {str: 1000, bytes: 1000, tuple: 16}
_NAMED = (type, FunctionType, types.BuiltinFunctionType, ModuleType)
_WRITTEN_IN_C = 1 << 8  # the flag of an immutable class
_OF_A_FUNCTION = "__name__ __qualname__ __module__ __doc__ __defaults__ __kwdefaults__ __dict__"
_ADDED_BY_PYTHON = ("_abc_impl", "__annotate_func__", "__annotations_cache__")
_NEEDED_AT_FIRST = ("__module__", "__orig_bases__", "__slots__")
_DESCRIPTORS = (types.GetSetDescriptorType, types.MemberDescriptorType)
_METHODS = (FunctionType, classmethod, staticmethod, property)
_IN_TYPES = {value: name for name, value in vars(types).items() if isinstance(value, type)}
_VIEWS = {type(getattr({}, name)()): getattr(dict, name) for name in ("keys", "values", "items")}
_LOCKS: dict[type, Any] = {type(threading.Lock()): "Lock", type(threading.RLock()): "RLock"}
_CACHED = type(functools.cache(len))


class OutOfTime(BaseException):
    """Ends the whole save. An Exception would only leave out the current value."""


class _Pickler(pickle.Pickler):
    """A subclass, because the C class does not let its hooks be set on an instance."""


class Saver:
    def __init__(
        self, given: Mapping[str, object], own: Collection[str], roots: set[int], deadline: float
    ) -> None:
        """`own` names the script's modules, and `roots` has the ids of their variables' values."""
        self.sources: dict[origins.Source, int] = {}
        self._own, self._roots, self._deadline = own, roots, deadline
        self._words = {id(value): word for word, value in reversed([*given.items()])}
        self._words |= {id(vars(sys.modules[name])): f"globals {name}" for name in own}
        self._words |= {id(function): word for word, function in makers.BY_WORD.items()}
        self._numbers: dict[int, int] = {}
        self._numbered: list[object] = []  # keeps them alive, so that no id is used again
        self._first = 0  # the number of the first object of the current value
        self._plain: set[type] = set()  # the script's classes that need no special care
        self._constants: dict[str, dict[int, str]] = {}

    def dump(self, value: object) -> tuple[list[object], int]:
        """Pickle the value and then a list of its new objects. Return the bytes and that count."""
        self._first = len(self._numbered)
        pieces: list[object] = []

        def write(data: Any) -> None:
            if time.monotonic() > self._deadline:
                raise OutOfTime("Delete large variables, or raise the limit on seconds.")
            pieces.append(data.raw() if isinstance(data, pickle.PickleBuffer) else data)

        pickler: Any = _Pickler(types.SimpleNamespace(write=write), PROTOCOL)
        pickler.persistent_id, pickler.reducer_override = self._identify, self._reduce
        new: list[object] = []
        self._numbers[id(new)] = self._first  # the list itself gets no number
        try:
            pickler.dump(value)
            new += self._numbered[self._first :]
            pickler.dump(new)
        except Exception:
            while len(self._numbered) > self._first:
                self._numbers.pop(id(self._numbered.pop()), None)
            raise
        finally:
            del self._numbers[id(new)]
        return pieces, len(new)

    def _identify(self, value: Any) -> int | str | None:
        if (kind := type(value)) in _NEVER_NUMBERED:
            return self._words.get(id(value)) if kind is float and value != value else None
        key = id(value)
        if kind in _SHORT and len(value) < _SHORT[kind] and not (value and key in self._roots):
            return self._words.get(key)
        if (number := self._numbers.get(key)) is not None:
            return number if number < self._first else None
        if word := self._words.get(key):
            return word
        # What a library defines gets no number, or one value's failure to load would spread.
        if not (self._is_importable(value) if issubclass(kind, _NAMED) else _is_dtype(kind)):
            self._numbered.append(value)
            self._numbers[key] = len(self._numbered) - 1
        return None

    def _is_importable(self, value: Any) -> bool:
        if isinstance(value, ModuleType):
            return sys.modules.get(getattr(value, "__name__", "")) is value
        if value.__module__ in self._own:
            return False
        found: Any = sys.modules.get(value.__module__)
        for name in value.__qualname__.split("."):
            found = getattr(found, name, None)
        return found is value

    def _reduce(self, value: Any) -> Any:
        if (kind := type(value)) in self._plain and not instances.shares_dict(value):
            return NotImplemented
        if issubclass(kind, type) and issubclass(value, proxies.Record):
            return makers.record_class, (value.__qualname__, value.__match_args__)
        if issubclass(kind, proxies.Record):
            return kind, tuple(fields(value).values())
        if issubclass(kind, proxies.Handle):
            raise Unsavable(f"it held an open {kind.__name__}")
        if issubclass(kind, ModuleType):
            return self._reduce_module(value)
        if issubclass(kind, (type, FunctionType)):
            if self._is_importable(value):
                _refuse_if_private(value.__module__)
                return NotImplemented
            return self._reduce_function(value) if kind is FunctionType else _reduce_class(value)
        if kind is CodeType:
            return self._reduce_code(value)
        if constant := self._as_constant(value):
            return constant
        if issubclass(kind, enum.Enum) and not self._is_importable(kind):
            arguments: Any = object.__reduce_ex__(value, PROTOCOL)[1]
            data = arguments[1:] if arguments and arguments[0] is kind else arguments
            return makers.instance, (kind, *data), vars(value)
        if kind is _CACHED and not self._is_importable(value):
            size, typed = map(value.cache_parameters().get, ("maxsize", "typed"))
            kept = {name: each for name, each in vars(value).items() if name != "cache_parameters"}
            return Call(functools.lru_cache, size, typed), (value.__wrapped__,), kept
        if kind is types.MethodType and not _is_found_on_its_owner(value):
            return kind, (value.__func__, value.__self__)
        if special := _reduce_standard(value) or library_values.reduce(value):
            return special
        registered = copyreg.dispatch_table.get(kind)
        reduced = registered(value) if registered else instances.reduce(value, PROTOCOL, self._own)
        if not isinstance(reduced, str):
            if kind.__module__ in self._own and instances.is_plain(kind):
                self._plain.add(kind)
            return reduced
        # A string tells pickle to look the object up by name, which only works in a library.
        _refuse_if_private(module := str(getattr(value, "__module__", "")))
        # The T of `class Box[T]` claims to be from `typing`.
        is_unlisted = module == "typing" and vars(typing).get(reduced) is not value
        return _reduce_type_variable(value) if module in self._own or is_unlisted else reduced

    def _as_constant(self, value: object) -> Any:
        """Refer to an object such as `dataclasses.MISSING`, or the generator behind `random`."""
        is_bare = type(value) is object  # such a sentinel does not tell which module has it
        for module in list(sys.modules) if is_bare else [type(value).__module__]:
            if module not in self._constants:
                is_ours = module in self._own or module == "builtins" or _is_private(module)
                names = {} if is_ours else getattr(sys.modules.get(module), "__dict__", {})
                self._constants[module] = {id(each): name for name, each in reversed(names.items())}
            if name := self._constants[module].get(id(value)):
                return getattr, (Call(makers.module, module), name)
        return None

    def _reduce_module(self, module: ModuleType) -> Any:
        if not self._is_importable(module):
            raise Unsavable("it held a module that can't be imported by its name")
        _refuse_if_private(name := module.__name__)
        # `import xml.dom` binds only `xml`, so the submodules that are loaded go with it.
        parts = [each for each in sys.modules if each.startswith(f"{name}.") and "._" not in each]
        return makers.module, (name, *parts)

    def _reduce_function(self, function: FunctionType) -> Any:
        home: Any = function.__globals__
        _refuse_if_private(name := home.get("__name__"))
        if name not in self._own and getattr(sys.modules.get(name), "__dict__", None) is home:
            home = Call(vars, Call(makers.module, name))
        state = {name: getattr(function, name) for name in _OF_A_FUNCTION.split()}
        state["__annotations__"] = _annotations_of(function)
        if parameters := getattr(function, "__type_params__", ()):
            state["__type_params__"] = parameters
        arguments = function.__code__, home, function.__code__.co_freevars, function.__closure__
        return makers.function, arguments, state, None, None, makers.attributes

    def _reduce_code(self, code: CodeType) -> Any:
        if found := origins.find(code):
            source, place = found
            return makers.from_source, (self.sources.setdefault(source, len(self.sources)), *place)
        # A library generated the code, as `namedtuple` does, or `eval` did with the policy off.
        if (RESERVED - {"__import__"}) & origins.names_in(code):
            raise Unsavable("it held code whose source is not known")
        return makers.from_bytecode, (marshal.dumps(_without_host_paths(code)),)


def _without_host_paths(code: CodeType) -> CodeType:
    inner = (_without_host_paths(c) if type(c) is CodeType else c for c in code.co_consts)
    filename = "<library>" if mount.is_library(code.co_filename) else code.co_filename
    return code.replace(co_consts=tuple(inner), co_filename=filename)


def _is_dtype(kind: type) -> bool:
    return kind.__module__ == "numpy.dtypes"


def _is_private(module: object) -> bool:
    return str(module).partition(".")[0] == "capsand"


def _refuse_if_private(module: object) -> None:
    if _is_private(module):
        raise Unsavable("it held an object that belongs to the sandbox")


def _is_found_on_its_owner(method: types.MethodType) -> bool:
    """Return whether a library's or a grant's method can be saved as its owner and its name."""
    code = getattr(method.__func__, "__code__", None)
    if code is None or origins.find(code):
        return False
    return bool(getattr(method.__self__, method.__name__, None) == method)


def _annotations_of(owner: Any) -> Any:
    """Return the annotations. From Python 3.14 reading them evaluates them, which may fail."""
    try:
        return owner.__annotations__
    except Exception:
        library = __import__("annotationlib")
        return library.get_annotations(owner, format=library.Format.STRING)


def _reduce_class(cls: Any) -> Any:
    if cls in _IN_TYPES:
        return getattr, (types, _IN_TYPES[cls])
    _refuse_if_private(cls.__module__)
    if cls.__flags__ & _WRITTEN_IN_C or issubclass(cls, proxies.Handle):
        raise Unsavable(f"it held the class {cls.__name__}, which can't be imported")
    body = {
        name: value
        for name, value in vars(cls).items()
        if name not in _ADDED_BY_PYTHON
        if not (type(value) in _DESCRIPTORS and value.__objclass__ in (cls, object))
    }
    if vars(cls).get("__annotate_func__"):
        body["__annotations__"] = _annotations_of(cls)
    first = {name: body.pop(name) for name in _NEEDED_AT_FIRST if name in body}
    # The methods go first, because a class attribute may hold an instance that needs them.
    methods = {name: value for name, value in body.items() if isinstance(value, _METHODS)}
    methods |= {name: body[name] for name in body.keys() & {"__abstractmethods__"}}
    state = Call(makers.attributes, cls, methods), body, cpython.virtual_subclasses(cls)
    arguments = type(cls), cls.__name__, cls.__bases__, first | {"__qualname__": cls.__qualname__}
    return makers.empty_class, arguments, state, None, None, makers.class_body


def _reduce_standard(value: Any) -> Any:
    """Reduce the built-in objects that pickle refuses, or would restore wrongly."""
    kind = type(value)
    if kind is types.CellType:
        try:
            return kind, (), {"cell_contents": value.cell_contents}, None, None, makers.attributes
        except ValueError:  # its variable has no value yet
            return kind, ()
    if kind in (classmethod, staticmethod):
        return kind, (value.__func__,)
    if kind is property:
        return kind, (value.fget, value.fset, value.fdel, value.__doc__)
    if kind in _VIEWS or kind is types.MappingProxyType:
        return _VIEWS.get(kind, kind), (gc.get_referents(value)[0],)
    if kind is weakref.ref and value() is not None:
        return kind, (value(), value.__callback__)
    if kind in _LOCKS and repr(value).startswith("<unlocked"):
        return Call(getattr, threading, _LOCKS[kind]), ()
    if kind is typing.ForwardRef:
        return kind, (value.__forward_arg__,)
    if kind.__module__ == "_io" and issubclass(kind, io.IOBase):
        if value.closed:  # as `with open(...) as file` leaves behind
            return makers.closed_file, (getattr(value, "name", None), getattr(value, "mode", None))
        if kind not in (io.BytesIO, io.StringIO):
            raise Unsavable("it held an open file")
    return None


def _reduce_type_variable(value: Any) -> Any:
    kind = type(value)
    options: dict[str, object]
    if kind is typing.NewType:
        arguments, options = (value.__name__, value.__supertype__), {}
    elif kind.__name__ == "TypeAliasType":
        arguments = value.__name__, value.__value__
        options = {"type_params": value.__type_params__}
    elif kind in (typing.TypeVar, typing.ParamSpec, typing.TypeVarTuple):
        arguments = value.__name__, *getattr(value, "__constraints__", ())
        names = "bound", "covariant", "contravariant", "infer_variance"
        options = {name: each for name in names if (each := getattr(value, f"__{name}__", None))}
    else:
        raise Unsavable(f"it held a {kind.__name__}, which can be pickled only by its name")
    return makers.type_variable, (kind, arguments, options, value.__module__)
