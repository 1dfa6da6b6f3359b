"""Runs a script as a notebook cell, with magics, a displayed last expression and figures."""

import ast
import contextlib
import re
import sys
import warnings
from collections.abc import Iterator

from ..policy.names import CLOCK, MAGIC
from . import forms, magics, showing

_CELL_MAGIC = re.compile(r"(\s*)%%([A-Za-z]\w*)[ \t]*(.*)\n?")
_KEEP_THEIR_BODY = ("time", "capture")
# An indent, perhaps an assignment, the escape, and the rest of the line.
_LINE_MAGIC = re.compile(r"(\s*)([\w.,\[\] ]+=\s*)?(!!|!(?!=)|%[A-Za-z]\w*)\s*(.*)")
_MOST_MAGICS = 200  # each costs one parse

at_end = contextlib.ExitStack()  # callbacks for the end of the running cell


def as_python(source: str) -> str:
    """Turn magics into calls. Every line keeps its number."""
    if cell := _CELL_MAGIC.match(source):
        before, name, line, body = (
            "\n" * cell[1].count("\n"),
            cell[2],
            cell[3],
            source[cell.end() :],
        )
        if name in _KEEP_THEIR_BODY:
            return f"{before}{MAGIC}({name!r}, {line!r}, '')\n{as_python(body)}"
        return f"{before}{MAGIC}({name!r}, {line!r}, {body.removesuffix(chr(10)) + chr(10)!r})"
    lines = source.split("\n")
    # A line is a magic only if the parser fails on it, since a string or an expression may have a
    # line that starts with `%` too.
    for _ in range(min(sum(bool(_LINE_MAGIC.match(line)) for line in lines), _MOST_MAGICS)):
        if (at := _first_fault(lines)) is None or not _LINE_MAGIC.match(lines[at]):
            break
        following = at + 1
        while lines[at].endswith("\\") and following < len(lines):
            lines[at], lines[following] = f"{lines[at][:-1]} {lines[following]}", ""
            following += 1
        lines[at] = _as_a_call(lines[at])
    return "\n".join(lines)


def _as_a_call(line: str) -> str:
    found = _LINE_MAGIC.match(line)
    assert found
    indent, target, escape, rest = (part or "" for part in found.groups())
    if escape != "%time":
        name = {"!": "sx" if target else "system", "!!": "sx"}.get(escape, escape[1:])
        return f"{indent}{target}{MAGIC}({name!r}, {rest!r})"
    # The timed statement stays in the cell, so that it has the cell's names and the policy's
    # checks.
    try:
        statements = ast.parse(rest).body
    except SyntaxError:
        return indent + rest
    if len(statements) == 1 and isinstance(statements[0], ast.Expr):
        return f"{indent}{target}{CLOCK}()(({ast.unparse(statements[0])}))"
    if any(hasattr(statement, "body") for statement in statements):  # a loop, on one line
        return f"{indent}{CLOCK}()(exec({rest!r}))"
    inline = "".join(f"{ast.unparse(statement)}; " for statement in statements)
    return f"{indent}_stop_clock = {CLOCK}(); {inline}_stop_clock()"


def magic(name: str, line: str, body: str | None = None) -> object:
    return magics.Magics(sys._getframe(1), at_end).perform(name, line, body)


def _first_fault(lines: list[str]) -> int | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse("\n".join(lines))
    except SyntaxError as error:
        return min(error.lineno or 1, len(lines)) - 1
    except (ValueError, RecursionError, MemoryError):  # the compiler will report it
        pass
    return None


@contextlib.contextmanager
def figures_shown_after() -> Iterator[None]:
    """Show the open figures afterwards, as Jupyter does, unless time or memory has run out."""
    showing.pictures_shown.clear()
    try:
        yield
    except MemoryError:
        raise
    except (Exception, SystemExit):
        _show_open_figures()
        raise
    else:
        _show_open_figures()
    finally:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close("all")


def _show_open_figures() -> None:
    for figure in showing.open_figures() if showing.stdout is not None else ():
        if len(figure.get_children()) > 1:  # more than its background
            found = forms.attempt("A figure", forms.of_figure, figure, is_tight=True)
            if found and hash(found[forms.PNG]) not in showing.pictures_shown:
                showing.show_or_warn(found)
