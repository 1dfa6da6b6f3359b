"""Compiles a script under the policy, and works out how to call its `runTask`."""

import ast
import contextlib
import linecache
import sys
from collections.abc import Collection, Iterator, Mapping
from types import CodeType
from typing import Any, NamedTuple

from .deferring import defer_calls
from .policy.names import PolicyError, instead_of
from .policy.transformer import Policy

ENTRY = "runTask"
_RECURSION_WHILE_COMPILING = 5000  # the policy takes three frames for each term of a long sum
_TOO_DEEP = "the script is nested too deeply; split the long expression"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Entry(NamedTuple):
    positional: list[str]
    named: list[str]
    line: int


class Script(NamedTuple):
    body: CodeType | None
    last_expression: CodeType | None
    entry: Entry | None
    last_line: int | None
    never_called: str | None  # a function that was probably meant to be the entry
    is_silenced: bool = False  # its last expression ends in a semicolon


class Context(NamedTuple):
    grants: Collection[str]
    withheld: Mapping[str, str]
    inputs: Collection[str]
    scope: Mapping[str, object]
    restricted: bool


class Refused(Exception):
    def __init__(self, faults: list[PolicyError]) -> None:
        self.faults = sorted(faults, key=lambda fault: fault.line or 0)


def compile_script(source: str, filename: str, context: Context) -> Script:
    """Compile a script or step. Raise SyntaxError or Refused."""
    with _room_to_compile(source):
        tree = ast.parse(source, filename)
        faults = Policy(context.grants, context.scope).apply(tree) if context.restricted else []
        entry = None
        try:
            entry = _entry(tree, context)
        except PolicyError as fault:
            faults.append(fault)
        if faults:
            raise Refused(faults)
        if "await" in source or "async" in source:
            defer_calls(tree, context.grants)
        last = tree.body[-1] if tree.body else None
        if entry or not isinstance(last, ast.Expr):
            unused = None if entry else _never_called(tree, context.grants)
            return Script(_compile(tree, filename), None, entry, None, unused)
        tree.body.pop()
        value = _compile(ast.Expression(last.value), filename)
        body = _compile(tree, filename) if tree.body else None
        return Script(body, value, None, last.lineno, None, _has_semicolon(last, source))


def compile_plainly(source: str, filename: str, context: Context) -> Script:
    """Compile with no entry, value or top-level `await`. Raise SyntaxError or Refused."""
    with _room_to_compile(source):
        tree = ast.parse(source, filename) if context.restricted else None
        if tree and (faults := Policy((), context.scope).apply(tree)):
            raise Refused(faults)
        try:
            body = compile(tree or source, filename, "exec", dont_inherit=True)
        except SyntaxError as error:
            # For an error found after parsing, Python looks for the line in a file.
            error.text = error.text or linecache.getline(filename, error.lineno or 0) or None
            raise
        return Script(body, None, None, None, None)


def compile_again(
    source: str, filename: str, mode: str | None, context: Context
) -> tuple[CodeType, list[PolicyError]]:
    """Compile a saved session's text despite its faults. With no `mode`, the text was a step."""
    with _room_to_compile(source):
        tree: Any = ast.parse(source, filename, mode or "exec")
        faults = Policy(None, context.scope).apply(tree) if context.restricted else []
        if not mode and ("await" in source or "async" in source):
            defer_calls(tree, context.grants)
        return compile(tree, filename, mode or "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True), faults


def _has_semicolon(last: ast.stmt, source: str) -> bool:
    if ";" not in source:
        return False
    line = source.split("\n")[(last.end_lineno or 0) - 1].encode()
    return line[last.end_col_offset :].lstrip().startswith(b";")


def _compile(tree: ast.Module | ast.Expression, filename: str) -> CodeType:
    mode = "exec" if isinstance(tree, ast.Module) else "eval"
    code: CodeType = compile(tree, filename, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)
    return code


@contextlib.contextmanager
def _room_to_compile(source: str) -> Iterator[None]:
    usual_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(_RECURSION_WHILE_COMPILING)
    try:
        yield
    except RecursionError:
        raise SyntaxError(_TOO_DEEP) from None
    except MemoryError:
        if len(source) > 1 << 17:
            raise
        # A short source can't fill the memory: this is how the parser says that its stack is full.
        raise SyntaxError(_TOO_DEEP) from None
    except ValueError as error:  # a NUL, or half of a surrogate pair
        raise SyntaxError(str(error)) from None
    finally:
        sys.setrecursionlimit(usual_limit)


def _is_used(tree: ast.Module, name: str) -> bool:
    return any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(tree))


def _never_called(tree: ast.Module, grants: Collection[str]) -> str | None:
    for node in tree.body:
        if isinstance(node, _FUNCTIONS) and not node.decorator_list:
            is_near = node.name.replace("_", "").lower() in (ENTRY.lower(), "main", "run")
            takes_a_grant = any(parameter.arg in grants for parameter in node.args.args)
            if (is_near or takes_a_grant) and not _is_used(tree, node.name):
                return node.name
    return None


def _entry(tree: ast.Module, context: Context) -> Entry | None:
    functions = [node for node in tree.body if isinstance(node, _FUNCTIONS)]
    task = next((function for function in reversed(functions) if function.name == ENTRY), None)
    if task is None or _is_used(tree, ENTRY):
        return None
    signature = task.args
    ordered = signature.posonlyargs + signature.args
    required = ordered[: len(ordered) - len(signature.defaults)]
    pairs = zip(signature.kwonlyargs, signature.kw_defaults, strict=True)
    required += [parameter for parameter, default in pairs if default is None]
    available = {*context.grants, *context.inputs}
    for parameter in required:
        if parameter.arg not in available:
            message = f"{ENTRY} asks for '{parameter.arg}', which is not granted."
            known = f" Inputs: {', '.join(context.inputs)}." if context.inputs else ""
            advice = instead_of(parameter.arg, context.grants, context.withheld)
            raise PolicyError(f"{message} {advice}{known}", task.lineno)
    positional = []
    for parameter in signature.posonlyargs:
        if parameter.arg not in available:
            break
        positional.append(parameter.arg)
    named = [p.arg for p in signature.args + signature.kwonlyargs if p.arg in available]
    return Entry(positional, named, task.lineno)
