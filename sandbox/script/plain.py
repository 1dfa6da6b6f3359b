"""Runs a program exactly as `python script.py` would, for a judge that compares its output.

The program has no grants among its globals, no value, no `runTask` and no top-level `await`. A
Markdown fence around it is a syntax error.
"""

import builtins
import contextlib
import io
import re
import sys
import warnings
from collections.abc import Collection
from typing import Any

from .errors import failures
from .files import streams
from .policy import dynamic
from .processes import priority

_print = print
_format_warning = warnings.formatwarning
_ADVICE_ON_SITE = r"\. Site initialization is disabled, .*"  # from 3.15, and no use to a program
_BUFFER_BYTES = 8192  # as for a pipe, so that output is lost or kept at the same points


def set_up(added_builtins: Collection[str]) -> None:
    for names in (vars(builtins), dynamic.BUILTINS):
        for name in added_builtins:
            names.pop(name, None)
        names["print"] = _print
    vars(warnings)["formatwarning"] = _format_warning
    priority.tolerate_renicing()


def buffer_stdout() -> None:
    """Buffer stdout, since a write for each `print` would slow such programs several times."""
    raw: Any = streams.standard_file(1)
    raw.name = "<stdout>"
    buffer = io.BufferedWriter(raw, _BUFFER_BYTES)
    stdout: Any = io.TextIOWrapper(buffer, "utf-8", "surrogateescape", "\n")
    stdout.mode = "w"
    vars(sys).update(stdout=stdout, __stdout__=stdout)


def tell_of_uncaught(error: BaseException) -> None:
    """Print an uncaught exception to `sys.stderr`, as Python's own hook does."""
    text = re.sub(_ADVICE_ON_SITE, "", failures.whole_traceback(error))
    sys.stderr.write(_with_suggestion(text, error))


def _with_suggestion(text: str, error: BaseException) -> str:
    """Add "Did you mean".

    In Python 3.11 only the built-in hook has that, and it lacks the source.
    """
    if sys.version_info >= (3, 12) or not isinstance(error, NameError | AttributeError):
        return text
    with contextlib.redirect_stderr(io.StringIO()) as written:
        sys.__excepthook__(type(error), error, error.__traceback__)
    return "".join(text.splitlines(True)[:-1] + written.getvalue().splitlines(True)[-1:])
