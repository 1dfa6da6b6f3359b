"""Suggests what to try next, for the mistakes that models make most."""

import ast
import itertools
import linecache
import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from types import ModuleType, TracebackType

from ...paths import SCRIPT
from ...protocol import messages
from ...spelling import nearest
from ..files import streams
from ..files.mount import mount
from ..host_client import host
from ..policy import allowed, modules
from ..policy.names import instead_of
from ..saving import lost

_SAMPLE_BYTES = 1 << 14
_NAMES_A_RESULT = re.compile(r"\b(Ok|Err)\b")
_UNNAMED_FUNCTION = re.compile(r"Can't (pickle|get) (local object|<function <lambda>)")
OF_A_RESULT = ("unwrap", "unwrapOr", "isOk", "isErr")
_USUAL_IMPORTS = {
    "np": "import numpy as np",
    "pd": "import pandas as pd",
    "plt": "import matplotlib.pyplot as plt",
    "Path": "from pathlib import Path",
    "Decimal": "from decimal import Decimal",
    **{name: f"from collections import {name}" for name in ("Counter", "defaultdict", "deque")},
    **{name: f"from typing import {name}" for name in ("Any", "Dict", "List", "Optional")},
    **{name: f"from dataclasses import {name}" for name in ("dataclass", "field")},
    **{name: f"from datetime import {name}" for name in ("date", "timedelta")},
}
_FOR_SYNTAX = {
    "'return' outside function": "End the script with the value, or define runTask.",
}


def not_a_result(member: str) -> str:
    return f"This is the value itself, not a Result, so leave out .{member}."


def for_syntax(error: SyntaxError) -> str | None:
    if (error.text or "").lstrip().startswith(("!", "%", "pip ")):
        if mount.has_programs:
            return "A script is Python only: run a command with subprocess. It can install nothing."
        return "A script is Python only: it has no shell, and can install nothing."
    return _FOR_SYNTAX.get(error.msg)


def for_exception(
    error: BaseException, at: TracebackType, grants: Collection[str], withheld: Mapping[str, str]
) -> str | None:
    """Return a hint for an exception, if there is one. `at` is the script's innermost frame."""
    text = str(error)
    if _UNNAMED_FUNCTION.match(text) and not mount.is_plain:
        return "Another process needs a function that has a name at the top of the script."
    match error:
        case EOFError() if text == "EOF when reading a line" and not mount.is_plain:
            return "Nobody is there to answer input(). Use the inputs, or a file."
        case NameError(name=str(name)) if why := lost.explain(at.tb_frame.f_globals, name):
            return why
        case AttributeError(name=str(name), obj=ModuleType() as owner) if why := lost.explain(
            vars(owner), name
        ):
            return why
        case NameError(name=str(name)) if name in withheld:
            return f"'{name}' is not granted. {instead_of(name, grants, withheld)}"
        case NameError(name=str(name)):
            return _for_name(name, at)
        case AttributeError(name=str(name)) if " has no attribute " in text:
            if name in OF_A_RESULT:
                return not_a_result(name)
            if text.startswith("module 'http' ") and "http" in grants:
                return "The import has hidden the global http. Use `from http import ...`, or none."
            return _did_you_mean(name, dir(error.obj))
        case ImportError(name=str(module)) if found := re.match(r"cannot import name '(\w+)", text):
            is_known = modules.may_import(module)
            return _did_you_mean(found[1], dir(modules.view(module))) if is_known else None
        case ModuleNotFoundError(name=str(module)) if not (
            mount.is_plain or modules.may_import(module)
        ) and text.startswith("No module named"):
            return modules.why_refused(module)
        case KeyError(args=(str(key),)) if len(key) < 100:
            return _for_key(key, at)
        case ImportError() if re.search(r"\b(pip|conda|[Ii]nstall)", text):
            return "A script can install nothing, so do without it."
        case UnicodeDecodeError():
            return _for_encoding(error, at)
        case FileNotFoundError(filename=str(path)) if path == SCRIPT and "__file__" in _line(at):
            return "The script is not stored as a file. inspect.getsource gives a function's text."
        case FileNotFoundError(filename=str(path)) if not path.isascii():
            return _for_accents(path)
        case RuntimeError() if "start new thread" in text and not mount.is_trapped:
            return f"Here, {allowed.reason_against('threading')}."
        case PermissionError(strerror="Operation not permitted") if (
            modules.are_real and not mount.is_trapped
        ):
            return "It may need a kernel that can trap system calls, which this one can't."
        case TypeError():
            return _for_type(text, at)
    return None


def _for_encoding(error: UnicodeDecodeError, at: TracebackType) -> str:
    start = max(error.start - _SAMPLE_BYTES // 4, 0)
    sample = bytes(error.object[start : start + _SAMPLE_BYTES])
    advice = host.ask(messages.frame(messages.Guess(sample)))
    names = [name for name in streams.read_as_text if isinstance(name, str)]
    is_known = len(names) == 1 and not re.search(
        r"decode\(|read_", _line(at).replace("read_text", "")
    )
    return f"{names[0] if is_known else 'The text'} is not {error.encoding.upper()}. {advice}"


def _for_accents(path: str) -> str | None:
    """Suggest a file whose name differs only in Unicode normalization, as a Mac's often does."""
    for form in ("NFD", "NFC"):
        if (near := unicodedata.normalize(form, path)) != path and os.path.lexists(near):
            return (
                f"Did you mean {near!a}? It looks the same, but its accents are in the form {form}."
            )
    return None


def _for_name(name: str, at: TracebackType) -> str | None:
    frame = at.tb_frame
    own = [*frame.f_globals, *frame.f_locals]
    statement = _USUAL_IMPORTS.get(name, f"import {name}")
    is_close = nearest(name, own, 0.85) and name not in _USUAL_IMPORTS
    if is_close or not modules.may_import(statement.split()[1]):
        return _did_you_mean(name, [*frame.f_builtins, *own])
    if re.search(r"(?<!\.)datetime(\(|\.(now|strptime|today|fromiso))", _line(at)):
        statement = "from datetime import datetime" if name == "datetime" else statement
    return f"Add `{statement}`."


def _for_key(key: str, at: TracebackType) -> str | None:
    match _failing(ast.Subscript, at):
        case ast.Subscript(ast.Name(name)):
            owner = at.tb_frame.f_locals.get(name, at.tb_frame.f_globals.get(name))
            keys = owner if isinstance(owner, dict) else getattr(owner, "columns", ())
            return _did_you_mean(key, keys)
    return None


def _for_type(text: str, at: TracebackType) -> str | None:
    if re.search("await|coroutine was expected", text) and _NAMES_A_RESULT.search(text):
        return "The call has answered already. To defer it, write it inside the await or the task."
    if re.fullmatch(r"'(?!module|NoneType)[\w.]+' object is not callable", text):
        match _failing(ast.Call, at):
            case ast.Call(ast.Attribute(attr=name)):
                return f"'{name}' is a property, not a method, so leave out the parentheses."
    if _NAMES_A_RESULT.search(text):
        return "Take the value out of the Result first, with `match` or .unwrap()."
    if "'method'" in text or "'builtin_function_or_method'" in text:
        return "A method is used as a value here. Call it, with parentheses."
    return None


def _line(at: TracebackType) -> str:
    return linecache.getline(at.tb_frame.f_code.co_filename, at.tb_lineno or 0)


def _failing(kind: type[ast.expr], at: TracebackType) -> ast.AST | None:
    code = at.tb_frame.f_code
    _, end_line, _, end = next(itertools.islice(code.co_positions(), at.tb_lasti // 2, None))
    for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename)))):
        if isinstance(node, kind) and (node.end_lineno, node.end_col_offset) == (end_line, end):
            return node
    return None


def _did_you_mean(name: str, candidates: Iterable[object]) -> str | None:
    return f"Did you mean {near!r}?" if (near := nearest(name, candidates)) else None
