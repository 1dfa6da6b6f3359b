"""Decides which of a script's capability calls return an awaitable instead of their result.

These are the calls that the script awaits, or passes to `gather` and similar functions. The source
does not show which names are capabilities. So each candidate's callee is wrapped in a built-in that
changes only a capability's function or method.
"""

import ast
from collections.abc import Awaitable, Callable, Collection, Iterator
from typing import Any

from .host_client import host
from .policy.names import AWAITABLE, DEFERRED, GATHERING

_ANYWHERE = ("gather", "create_task")  # these count as an attribute of any object
_OF_ASYNCIO = ("as_completed", "ensure_future", "run", "shield", "wait", "wait_for")
_COLLECTING = ("list", "tuple", "set")
_CONTAINERS = (ast.List, ast.Tuple, ast.Set, ast.ListComp, ast.SetComp, ast.GeneratorExp)
_IN_TURN = "Calls made outside gather(...) ran in turn. Write them inside it to overlap them."


def defer_calls(tree: ast.Module, grants: Collection[str]) -> None:
    nodes = list(ast.walk(tree))
    takers = _names_from_asyncio(nodes)
    candidates: dict[ast.Call, bool] = {}  # the value says whether only an async member is deferred
    gathers, granted = [], []
    for node in nodes:
        match node:
            case ast.Await(ast.Call() as call):
                candidates[call] = False
                if _is_granted(call, grants):
                    granted.append(node)
            case ast.Call(callee) if name := _taker(callee, takers):
                for argument in _arguments(node):
                    candidates |= _calls_in(argument, grants, is_nested=False)
                if name == "gather":
                    gathers.append(node)
    for call, only_if_async in candidates.items():
        if isinstance(call.func, ast.Name) and call.func.id == "map" and call.args:
            call.args[0] = _through(DEFERRED, call.args[0], ast.Constant(only_if_async))
        else:
            call.func = _through(DEFERRED, call.func, ast.Constant(only_if_async))
    for call in gathers:
        call.func = _through(GATHERING, call.func)
    for awaited in granted:  # this covers members such as `println`, which never call the host
        awaited.value = _through(AWAITABLE, awaited.value)


async def awaitable(value: object) -> object:
    return await value if isinstance(value, Awaitable) else value


def gathering(gather: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `gather` so that it also accepts the results of calls that were not deferred."""
    if getattr(gather, "__module__", None) != "asyncio.tasks":
        return gather

    def lenient(*items: object, **options: object) -> object:
        if host.has_called and not all(isinstance(item, Awaitable) for item in items):
            host.warn(_IN_TURN)
            items = tuple(map(awaitable, items))
        return gather(*items, **options)

    return lenient


def _names_from_asyncio(nodes: list[ast.AST]) -> dict[str, str]:
    imports = (n for n in nodes if isinstance(n, ast.ImportFrom) and n.module == "asyncio")
    names = {alias.asname or alias.name: alias.name for n in imports for alias in n.names}
    return names | {name: name for name in _ANYWHERE if "*" in names}


def _taker(callee: ast.expr, imported: dict[str, str]) -> str | None:
    """Return the function's name if it takes awaitables, and otherwise None."""
    match callee:
        case ast.Attribute(attr=name) if name in _ANYWHERE:
            return name
        case ast.Attribute(ast.Name("asyncio"), name) if name in _OF_ASYNCIO:
            return name
        case ast.Name(name) if imported.get(name) in (*_ANYWHERE, *_OF_ASYNCIO):
            return imported[name]
    return None


def _calls_in(
    node: ast.expr, grants: Collection[str], *, is_nested: bool
) -> Iterator[tuple[ast.Call, bool]]:
    """Yield each call to defer in an argument of `gather`, and whether that call is nested.

    A call whose result is used at once, as in `for name in fs.list().unwrap()`, is not deferred. A
    nested call is an argument of another function, which gets what Python would give it: an
    awaitable from an async member, and the result from any other.
    """
    parts: list[ast.expr] = []
    match node:
        case ast.Call(ast.Name(name), [items]) if name in _COLLECTING:
            parts = [ast.Starred(items, ast.Load())]
        case ast.Call(ast.Attribute(ast.Dict() | ast.DictComp() as mapping, "values")):
            parts = [mapping]
        case ast.Call(ast.Name("map"), [ast.Lambda(body=body), *_]):
            parts = [body]
        case ast.Call():
            yield node, is_nested
            parts, is_nested = [] if _is_granted(node, grants) else _arguments(node), True
        case ast.Starred(ast.Call(ast.Name(name) | ast.Attribute(attr=name)) as call):
            is_of_calls = name in (*_COLLECTING, "map", "values") and not _is_granted(call, grants)
            parts = [call] if is_of_calls else []
        case ast.Starred(value) | ast.NamedExpr(value=value) | ast.DictComp(value=value):
            parts = [value]
        case ast.List(items) | ast.Tuple(items) | ast.Set(items) | ast.Dict(values=items):
            parts = items
        case ast.ListComp(item) | ast.SetComp(item) | ast.GeneratorExp(item):
            parts = [item]
        case ast.IfExp(_, one, other):
            parts = [one, other]
        case ast.BinOp(left, ast.Add(), right):
            parts = [side for side in (left, right) if isinstance(side, (*_CONTAINERS, ast.BinOp))]
    for part in parts:
        yield from _calls_in(part, grants, is_nested=is_nested)


def _arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords if keyword.arg)]


def _is_granted(call: ast.Call, grants: Collection[str]) -> bool:
    owner = call.func.value if isinstance(call.func, ast.Attribute) else call.func
    return isinstance(owner, ast.Name) and owner.id in grants


def _through(built_in: str, value: ast.expr, *more: ast.expr) -> ast.expr:
    call = ast.Call(ast.Name(built_in, ast.Load()), [value, *more], [])
    for node in (call, call.func, *more):
        ast.copy_location(node, value)
    return call
