"""Passes `eval`, `exec` and `compile` through the policy, for a script and for libraries."""

import ast
import builtins
import functools
import sys
from collections.abc import Callable, Mapping
from types import CodeType, FrameType, ModuleType
from typing import Any

from ..replacing import like_a_built_in
from ..saving import origins
from . import guards, modules, names
from .names import CODE_FACTS, LATE_CHECK, PolicyError
from .transformer import FUTURE_ANNOTATIONS, Policy

# A restricted script's built-ins, filled in as the worker starts.
BUILTINS = vars(modules.view("builtins"))
_READ_NAMES_OR_TEXT = ("getattr", "setattr", "delattr", "vars", "compile", "eval", "exec")
is_enforced = False  # true once this worker has been given a restricted script


def use_real_modules() -> None:
    """Give scripts the real built-ins and modules, which is safe under the kernel boundary."""
    global BUILTINS
    BUILTINS, modules.are_real = vars(builtins), True
    names.open_module_locations()


def furnish_builtins() -> None:
    if modules.are_real:
        BUILTINS.update({LATE_CHECK: guards.attribute, names.GUARDED: guards.guarded})
        modules.instead["builtins"] = {name: GUARDED[name] for name in _READ_NAMES_OR_TEXT}
    else:
        closed = {"__loader__", "__spec__", "breakpoint"}
        BUILTINS.update({k: v for k, v in vars(builtins).items() if k not in closed} | GUARDED)
        for name in (*_READ_NAMES_OR_TEXT, "globals", "locals"):
            BUILTINS[name] = like_a_built_in(GUARDED[name], vars(builtins)[name], "builtins")


def compiled(text: str, filename: str, mode: str) -> CodeType:
    """Compile a script's own text, under the policy if that is enforced."""
    if is_enforced:
        return checked(text, filename, mode)
    code: CodeType = compile(text, filename, mode, dont_inherit=True)
    origins.note(origins.Source(text, filename, mode), code)
    return code


class Code:
    """What `compile` returns where there is no kernel boundary.

    A script could use a real code object's `replace` method to get past the policy.
    """

    __slots__ = ("_flags", "_mode", "_optimize", "_source")

    def __init__(self, source: Any, mode: str, flags: int, optimize: int) -> None:
        self._source, self._mode, self._flags, self._optimize = source, mode, flags, optimize

    def __getattr__(self, name: str) -> object:
        if name not in CODE_FACTS and name != "co_names":
            raise AttributeError(f"'code' object has no attribute '{name}'")
        return getattr(compile(self._source, "<string>", self._mode, self._flags), name)


Code.__name__ = Code.__qualname__ = "code"


@functools.lru_cache(maxsize=128, typed=True)
def checked(
    text: str | bytes, filename: str, mode: str, flags: int = 0, optimize: int = -1
) -> CodeType:
    code = _check_and_compile(ast.parse(text, filename, mode), filename, mode, flags, optimize)
    # A saved session compiles the text again without options, so such functions are not saved.
    if isinstance(text, str) and not flags and optimize < 1:
        origins.note(origins.Source(text, filename, mode), code)
    return code


def _check_and_compile(tree: Any, filename: str, mode: str, flags: int, optimize: int) -> CodeType:
    if faults := Policy(None, {}).apply(tree, flags):
        raise PolicyError(str(faults[0]))
    code: CodeType = compile(tree, filename, mode, flags, True, optimize)
    return code


def _checked_source(source: Any, filename: str, mode: str, flags: int, optimize: int) -> CodeType:
    """Compile text or a syntax tree under the policy."""
    if not isinstance(source, ast.AST):
        text = source if isinstance(source, str) else bytes(memoryview(source))
        return checked(text, filename, mode, flags, optimize)
    return _check_and_compile(_copy_of_tree(source), filename, mode, flags, optimize)


def _copy_of_tree(node: Any) -> Any:
    """Copy a script's tree with `ast`'s own classes, for the policy to change in place."""
    if isinstance(node, list):
        return [*map(_copy_of_tree, node)]
    if not isinstance(node, ast.AST):
        return node
    kind = next(base for base in type(node).__mro__ if vars(ast).get(base.__name__) is base)
    names = [name for name in (*kind._fields, *kind._attributes) if hasattr(node, name)]
    return kind(**{name: _copy_of_tree(getattr(node, name)) for name in names})


def _inherited_flags() -> int:
    """Return the flag of the script's `from __future__ import annotations`, which is inherited."""
    return frame.f_code.co_flags & FUTURE_ANNOTATIONS if (frame := _script_frame()) else 0


def _compile(
    source: Any,
    filename: str,
    mode: str,
    flags: int = 0,
    dont_inherit: bool = False,
    optimize: int = -1,
    **options: Any,
) -> object:
    if flags & ast.PyCF_ONLY_AST:
        return compile(source, filename, mode, flags, dont_inherit, optimize, **options)
    flags |= 0 if dont_inherit else _inherited_flags()
    code = _checked_source(source, str(filename), mode, flags, optimize)  # raises if it is refused
    return code if modules.are_real else Code(_copy_of_tree(source), mode, flags, optimize)


def _code(source: Any, mode: str, flags: int = 0) -> CodeType:
    if isinstance(source, CodeType) and modules.are_real:
        return source
    if type(source) is Code:
        return _checked_source(
            source._source, "<string>", source._mode, source._flags, source._optimize
        )
    if isinstance(source, str):
        return checked(source.lstrip(" \t") if mode == "eval" else source, "<string>", mode, flags)
    if isinstance(source, (bytes, bytearray)):
        return checked(bytes(source), "<string>", mode, flags)
    raise TypeError(f"{mode}() arg 1 must be a string, bytes or code object")


def _script_frame() -> FrameType | None:
    """Return the script's innermost frame. The direct caller may be a library given `eval`."""
    frame: FrameType | None = sys._getframe()
    while frame and (
        frame.f_globals is globals() if modules.are_real else frame.f_builtins is not BUILTINS
    ):
        frame = frame.f_back
    return frame


def _globals() -> dict[str, Any]:
    return frame.f_globals if (frame := _script_frame()) else vars(sys.modules["__main__"])


def _locals() -> Any:
    if (frame := _script_frame()) is None:
        return _globals()
    own = frame.f_locals  # in a function, from Python 3.13, a live view; `locals` gives a copy
    return dict(own) if type(own).__name__ == "FrameLocalsProxy" else own


def _vars(*owner: object) -> Any:
    if not owner:
        return _locals()
    vars(*owner)  # raises the usual TypeError
    return guards.attribute(owner[0], "__dict__")


def _run(code: CodeType, globals: Any, locals: Any) -> Any:
    if not isinstance(globals, dict):
        raise TypeError("globals must be a dict")
    given = dict.setdefault(globals, "__builtins__", BUILTINS)
    if given is not BUILTINS and _checks_late(code):
        # The script chose built-ins of its own, but the compiled code calls the late check.
        own = vars(given) if isinstance(given, ModuleType) else given or {}
        checks = {LATE_CHECK: guards.attribute, names.GUARDED: guards.guarded}
        dict.__setitem__(globals, "__builtins__", {**own, **checks})
    return eval(code, globals, locals)


def _checks_late(code: CodeType) -> bool:
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    calls_a_check = LATE_CHECK in code.co_names or names.GUARDED in code.co_names
    return calls_a_check or any(map(_checks_late, inner))


def _eval(source: Any, /, globals: Any = None, locals: Any = None, *, mode: str = "eval") -> Any:
    if globals is None:
        globals, locals = _globals(), _locals() if locals is None else locals
    return _run(_code(source, mode, _inherited_flags()), globals, locals)


def _exec(source: Any, /, globals: Any = None, locals: Any = None) -> None:
    _eval(source, globals, locals, mode="exec")


def guard_library(module: ModuleType) -> None:
    """Guard a module that evaluates a script's text, such as annotations or timed statements."""
    vars(module).update(compile=_compile_for_library, eval=_for_library(eval))
    vars(module).update(exec=_for_library(exec))


def _compile_for_library(source: Any, filename: str, mode: str, *rest: Any, **options: Any) -> Any:
    if is_enforced and isinstance(source, str):
        return checked(source, filename, mode)
    return compile(source, filename, mode, *rest, **options)


def _for_library(original: Callable[..., Any]) -> Callable[..., Any]:
    def evaluate(source: Any, globals: Any = None, locals: Any = None) -> Any:
        globals = {} if globals is None else globals
        if not is_enforced or modules.packages.intersection(map(_owner, (globals, locals))):
            return original(source, globals, locals)
        code = source if isinstance(source, CodeType) else _code(source, original.__name__)
        globals = as_the_script_sees(globals)
        if globals.get("__builtins__", BUILTINS) is not BUILTINS:
            globals = globals | {"__builtins__": BUILTINS}
        return _run(code, globals, as_the_script_sees(locals))

    return evaluate


def _owner(names: Mapping[str, Any] | None) -> str:
    return str((names or {}).get("__name__")).partition(".")[0]


def as_the_script_sees(names: Any) -> Any:
    """Return the namespace in which a library may evaluate a script's text, in place of `names`.

    A class can claim any `__module__`, and so have its annotations evaluated among that module's
    names. A standard module's names are therefore replaced by the script's copy of them, or by
    none.
    """
    if _owner(names) in sys.stdlib_module_names and modules.may_import(names["__name__"]):
        return dict(vars(modules.view(names["__name__"])))
    is_foreign = _owner(names) in sys.stdlib_module_names or _owner(names) == "capsand"
    return {"__name__": names["__name__"]} if is_foreign else names


def _import_at_once(*args: Any, **kwargs: Any) -> ModuleType | None:
    """Make `lazy import` eager, since Python's own would take names from the real module."""
    return modules.restricted_import(*args, **kwargs)


GUARDED: dict[str, Any] = guards.BUILTINS | {
    "__import__": modules.restricted_import,
    "__lazy_import__": _import_at_once,
    "compile": _compile,
    "eval": _eval,
    "exec": _exec,
    "globals": _globals,
    "locals": _locals,
    "vars": _vars,
}
for _name, _guard in GUARDED.items():
    _guard.__name__ = _guard.__qualname__ = _name
guards.guard_formatter(lambda: is_enforced)
