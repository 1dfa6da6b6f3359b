"""What makes a script a notebook's cell: magic lines, its last expression and its open figures."""

import ast
import contextlib
import re
import sys
import warnings
from collections.abc import Iterator

from ..host_client import host
from . import forms, showing

# Other cell magics, such as %%bash and %%writefile, say that what follows is not to be run as code.
_MAGIC = re.compile(
    r"(\s*)(%[A-Za-z]\w*|%%(time|timeit|capture)\b|!\s*((uv|\S+\s+-m)\s+)?(pip3?|conda)\b)"
)
_MOST_MAGICS = 100  # each costs one parse


def without_magics(source: str) -> str:
    """Only a line that the parser stops at is one: a string, or a sum, may have such lines too."""
    lines = source.split("\n")
    for _ in range(min(sum(bool(_MAGIC.match(line)) for line in lines), _MOST_MAGICS)):
        at = _first_fault(lines)
        if at is None or not (magic := _MAGIC.match(lines[at])):
            break
        rest = lines[at][magic.end() :].strip()
        if magic[2] == "%time" and rest:  # later lines need what its statement does
            host.warn(f"line {at + 1}: %time was passed over, and its statement run.")
            lines[at] = magic[1] + rest
            continue
        why = "can install nothing" if re.search("pip|conda", magic[2]) else "has no magics"
        host.warn(f"line {at + 1}: {lines[at].strip()[:80]} was passed over: a script {why}.")
        replacement = magic[1] + "pass"
        for number in range(at, len(lines)):
            goes_on, lines[number], replacement = lines[number].endswith("\\"), replacement, ""
            if not goes_on:
                break
    return "\n".join(lines)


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
    """After an exception too, as in Jupyter, but not once the time or the memory has run out."""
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
