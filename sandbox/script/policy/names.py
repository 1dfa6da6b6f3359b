"""The attributes and built-ins that a restricted script may name."""

import types
from collections.abc import Collection, Mapping

from RestrictedPython.transformer import INSPECT_ATTRIBUTES


def _special(names: str) -> frozenset[str]:
    return frozenset(f"__{name}__" for name in names.split())


# These special names of the interpreter's own types only describe an object or do ordinary things
# with it. All others are refused, including any that a later Python adds.
_HARMLESS = _special("""
    name qualname doc module class mro base bases annotations type_params defaults kwdefaults func
    new init init_subclass class_getitem prepare call get set delete setattr delattr dir del
    instancecheck subclasscheck subclasshook abstractmethods text_signature getstate package
    repr str format hash sizeof eq ne lt le gt ge or ror iter next aiter anext await annotate
""")
INTERPRETER_TYPES = (
    *(object, type, super, types.FunctionType, types.BuiltinFunctionType, types.MethodType),
    *(types.ModuleType, types.GeneratorType, types.CoroutineType, types.AsyncGeneratorType),
    *(types.CodeType, types.FrameType, types.TracebackType, types.GetSetDescriptorType),
)
_OF_MODULES = _special("builtins import lazy_import build_class loader spec file path cached")
_OF_FORWARD_REFERENCES = _special("forward_code cell stringifier_dict")

# These attributes are safe on some objects only, so they are checked when the script runs.
_MODULES = "os _os sys _sys builtins bltns posix subprocess socket importlib ctypes pickle"
MODULE_NAMES = frozenset(_MODULES.split())
_LATE_SPECIAL = _special("dict subclasses getattribute self")
CHECKED_LATE = frozenset({"format", "format_map", "obj"}) | _LATE_SPECIAL | MODULE_NAMES

_CLOSED = (
    {name for kind in INTERPRETER_TYPES for name in dir(kind) if name.startswith("__")}
    - (_HARMLESS | _LATE_SPECIAL)
    | _OF_MODULES
    | _OF_FORWARD_REFERENCES
    # A traceback's next entry is harmless, since `tb_frame` is closed.
    | INSPECT_ATTRIBUTES - {"tb_next"}
    | {"_getframe"}
)
# A code object's plain facts. `f.__code__.co_name` is allowed, as the script never holds the code.
_OF_CODE = """
    name qualname argcount posonlyargcount kwonlyargcount varnames freevars cellvars nlocals
    firstlineno
"""
CODE_FACTS = frozenset(f"co_{name}" for name in _OF_CODE.split())

# Built-ins that compiled scripts rely on. A script may neither name nor rebind one.
LATE_CHECK = "__checked_attribute__"
AWAITABLE = "__awaitable__"
DEFERRED = "__deferred_call__"
GATHERING = "__gathering__"
GUARDED = "__guarded__"
MAGIC, CLOCK = "__magic__", "__clock__"  # in a notebook
RESERVED = _special("builtins import lazy_import build_class loader spec")
RESERVED |= {LATE_CHECK, AWAITABLE, DEFERRED, GATHERING, GUARDED}


class PolicyError(Exception):
    """The language policy refuses this."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class RefusedAttribute(PolicyError, AttributeError):
    pass


class RefusedImport(PolicyError, ModuleNotFoundError):
    pass


class NotGranted(PermissionError):
    """A script has tried to use programs, the network or `ctypes`. It may catch an OSError."""


NO_NETWORK = "A script has no network. Use the files of the data directory."
NO_CTYPES = "ctypes calls native code, which this runtime does not grant. Do the work in Python."

# A script that catches and prints a refused import sees the name that it expects.
RefusedImport.__name__ = RefusedImport.__qualname__ = ModuleNotFoundError.__name__
is_closed = _CLOSED.__contains__


def open_module_locations() -> None:
    """Allow `__file__` and `__path__`, since a real module reveals its location in other ways."""
    _CLOSED.difference_update(_special("file path"))


def why_closed(attribute: str) -> str:
    return f"'{attribute}' can't be used: it leads to the interpreter's insides."


def list_grants(grants: Collection[str]) -> str:
    return f"Granted: {', '.join(grants) or 'nothing'}."


def instead_of(name: str, grants: Collection[str], withheld: Mapping[str, str]) -> str:
    """Return how to get a name that is not granted, if there is a way, and list the grants."""
    return f"{withheld.get(name, '')} {list_grants(grants)}".lstrip()
