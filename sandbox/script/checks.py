"""Finds what `check` reports beyond the policy, and prepares the type checker's input."""

import ast
from collections.abc import Collection, Iterator, Mapping

from ..protocol import messages
from ..protocol.messages import Findings, Report, Setup
from . import proxies
from .compiler import ENTRY
from .files.mount import mount
from .policy import dynamic, guards, modules, names
from .policy.names import NO_CTYPES, instead_of, list_grants
from .processes.refusals import needs_programs

_MOST_FAULTS = 50
_NEEDS = {"open": "fs", "print": "stdout", "println": "stdout", "display": "stdout"}
_RUN_PROGRAMS = {
    "os": "system popen",
    "subprocess": "run call check_call check_output Popen getoutput getstatusoutput",
}
_EXPECTS_AN_EXCEPTION = ("suppress", "assertRaises", "assertRaisesRegex")


def check(source: str, refusals: list[Report], setup: Setup, inputs: Collection[str]) -> Findings:
    tree = ast.parse(source)
    misuses = _misuses_of_grants(tree, setup.grants, setup.withheld, setup.refused, inputs)
    faults = sorted(dict.fromkeys([*refusals, *misuses]), key=lambda fault: fault.line or 0)
    annotated = _with_annotated_entry(source, tree, setup.grants.keys() - {*inputs})
    return Findings(faults[:_MOST_FAULTS], annotated, _guarded_lines(tree))


def _misuses_of_grants(
    tree: ast.Module,
    grants: Mapping[str, object],
    withheld: Mapping[str, str],
    refused: Mapping[str, str],
    inputs: Collection[str],
) -> Iterator[Report]:
    nodes = list(ast.walk(tree))
    filled, guarded = _filled_parameters(tree, grants), _guarded_lines(tree)
    rebound = {n.id for n in nodes if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load)}
    rebound |= {getattr(n, "asname", None) or getattr(n, "name", "") for n in nodes}
    rebound |= {n.arg for n in nodes if isinstance(n, ast.arg) and n not in filled}
    rebound |= {*inputs, *({"display"} & grants.keys())}  # these are the application's
    for node in nodes:
        match node:
            case ast.Name(name) if name in withheld and name not in rebound:
                message = f"'{name}' is not granted. {instead_of(name, grants, withheld)}"
                yield Report("policy", message, line=node.lineno)
            case ast.Call(ast.Name(name)) if _NEEDS.get(name) in withheld and name not in rebound:
                message = f"{name}() needs '{_NEEDS[name]}', which is not granted."
                yield Report("policy", f"{message} {list_grants(grants)}", line=node.lineno)
            case ast.Call(ast.Name("open"), [_, ast.Constant(str(mode)), *_]) if (
                set(mode) & set("wax+") and "fs.writeBytes" in refused and "open" not in rebound
            ):
                yield Report("policy", refused["fs.writeBytes"], line=node.lineno)
            case ast.Call(ast.Attribute(ast.Name(module), name)) if (
                reason := _why_not_granted(module, name)
            ) and node.lineno not in guarded:
                yield Report("policy", reason, line=node.lineno)
            case ast.Attribute(ast.Name(name), member) if name in grants and name not in rebound:
                grant = grants[name]
                if reason := refused.get(f"{name}.{member}"):
                    yield Report("policy", reason, line=node.lineno)
                if isinstance(grant, proxies.Handle) and not hasattr(type(grant), member):
                    yield Report("policy", proxies.no_such_member(grant, member), line=node.lineno)


def _why_not_granted(module: str, name: str) -> str | None:
    """Return why a call is refused. With copies of modules, the policy reports these itself."""
    if not (modules.are_real and dynamic.is_enforced):
        return None
    if name in _RUN_PROGRAMS.get(module, "").split() and not mount.has_programs:
        return needs_programs(f"{module}.{name}")
    if module == "ctypes" and name in guards.NATIVE_NAMES:
        return NO_CTYPES
    return names.NO_NETWORK if (module, name) == ("socket", "create_connection") else None


def _with_annotated_entry(source: str, tree: ast.Module, grants: Collection[str]) -> str:
    """Annotate `runTask`'s grants, since a type checker accepts any use of a bare parameter."""
    lines = source.encode().split(b"\n")
    for parameter in reversed(_filled_parameters(tree, grants)):
        if parameter.annotation is None:
            line, end = lines[parameter.lineno - 1], parameter.end_col_offset
            annotation = f": {messages.TYPE_OF_GRANT}{parameter.arg}".encode()
            lines[parameter.lineno - 1] = line[:end] + annotation + line[end:]
    return b"\n".join(lines).decode()


def _guarded_lines(tree: ast.Module) -> set[int]:
    lines: set[int] = set()
    for node in ast.walk(tree):
        match node:
            case ast.Try(body, [_, *_]) | ast.TryStar(body):
                lines.update(range(node.lineno, (body[-1].end_lineno or 0) + 1))
            case ast.With([ast.withitem(ast.Call(ast.Name(name) | ast.Attribute(attr=name)))]):
                if name in _EXPECTS_AN_EXCEPTION:
                    lines.update(range(node.lineno, (node.end_lineno or 0) + 1))
    return lines


def _filled_parameters(tree: ast.Module, grants: Collection[str]) -> list[ast.arg]:
    return [
        parameter
        for node in tree.body
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and node.name == ENTRY
        for parameter in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs)
        if parameter.arg in grants
    ]
