"""Keeps `search = search("a")` from erasing a tool.

In a step that binds a tool's name, each call of that name is rewritten to fall back on the tool
when the name is unset or holds nothing callable. That works in loops and functions too.
After the step the name is the tool again, and its value moves to a name such as `search_value`.

The step is parsed in the worker, since the host parses no script.
"""

import re
from collections.abc import Iterable, Mapping

import attrs

from ..outcome import Outcome

PRELUDE = """
class _Tools:
    pass

_tools, _spares = _Tools(), set()

def _keep_tools(names):
    for name in names:
        setattr(_tools, name, globals()[name])

def _restore_tools():
    scope, moved = globals(), {}
    for name, tool in vars(_tools).items():
        if (held := scope.get(name, tool)) is not tool:
            spare = name + "_value"
            while spare in scope and spare not in _spares:
                spare += "_"
            _spares.add(spare)
            scope[spare], moved[name] = held, spare
        scope[name] = tool
    return moved

def _callee(read, tool):
    try:
        held = read()
    except NameError:
        return tool
    return held if callable(held) else tool

def _awaited_callee(read, tool):
    async def call(*args, **kwargs):
        answer = _callee(read, tool)(*args, **kwargs)
        return await answer if hasattr(answer, "__await__") else answer
    return call

def _guard_calls(code, names):
    import ast
    try:
        nodes = [*ast.walk(ast.parse(code))]
    except Exception:
        return code
    bound = {n.id for n in nodes if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load)}
    bound |= {getattr(n, field, None) for n in nodes for field in ("name", "asname", "arg", "rest")
              if not isinstance(n, ast.keyword)}
    awaited = {n.value for n in nodes if isinstance(n, ast.Await)}
    calls = [(n.func.lineno - 1, n.func.col_offset, n.func.id, n in awaited) for n in nodes
             if isinstance(n, ast.Call) and isinstance(n.func, ast.Name)
             if n.func.id in names and n.func.id in bound]
    lines = code.encode().splitlines(keepends=True)
    for row, start, name, is_awaited in sorted(calls, reverse=True):
        line, end = lines[row], start + len(name.encode())
        if line[start:end] == name.encode():
            callee = f"{'_awaited' * is_awaited}_callee(lambda: {name}, _tools.{name})"
            lines[row] = line[:start] + callee.encode() + line[end:]
    return b"".join(lines).decode()
"""
_GUARDED_CALL = re.compile(r"(?:_awaited)?_callee\(lambda: (\w+), _tools\.\1\)")
_CARETS = re.compile(r"\n *[~^]+(?=\n)")
_NOT_A_PLAIN_CALL = re.compile(r"\b(?:def|class)\s+(\w+)|\b(\w++)(?!\()")


def maybe_bound(code: str, names: Iterable[str]) -> set[str]:
    """Return the names that the code uses other than by calling them. It may return too many."""
    words = {defined or used for defined, used in _NOT_A_PLAIN_CALL.findall(code)}
    return set(names) if "import *" in code else words.intersection(names)


def explained(outcome: Outcome, moved: Mapping[str, object]) -> Outcome:
    """Restore the model's own lines in the traceback, and warn of each value that was moved."""
    error = outcome.error
    if error and _GUARDED_CALL.search(error.traceback):
        traceback = _CARETS.sub("", _GUARDED_CALL.sub(r"\1", error.traceback))
        error = attrs.evolve(error, traceback=traceback)
    notes = [
        f"'{name}' is a tool, and is that tool again. What you put there is now '{spare}'."
        for name, spare in sorted(moved.items())
        if isinstance(spare, str) and spare.rstrip("_") == f"{name}_value"
    ]
    return attrs.evolve(outcome, error=error, warnings=[*outcome.warnings, *notes])
