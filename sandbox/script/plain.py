"""A plain program: run as `python script.py` would run it, for a judge that compares its output.

Nothing is added and nothing is forgiven. It has no grants among its globals, no value, no
`runTask`, no top-level `await`, and a fence around it is a syntax error.
"""

import builtins
import io
import sys
from collections.abc import Collection
from typing import Any

from . import output
from .policy import dynamic

_AS_PYTHON_HAS_THEM = {"print": print, "input": input}
_BUFFER_BYTES = 8192  # as for a pipe, so that output is lost or kept at the same points


class _Pipe(io.RawIOBase):
    name, mode = "<stdout>", "wb"

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return output.STDOUT.buffer.write(data)

    def fileno(self) -> int:
        return output.STDOUT.fileno()


def set_up(added_builtins: Collection[str]) -> None:
    for names in (vars(builtins), dynamic.BUILTINS):
        for name in added_builtins:
            del names[name]
        names.update(_AS_PYTHON_HAS_THEM)


def buffer_stdout() -> None:
    """A message for each `print` would make a program that prints much ten times slower."""
    buffer = io.BufferedWriter(_Pipe(), _BUFFER_BYTES)
    stdout: Any = io.TextIOWrapper(buffer, "utf-8", "surrogateescape", "\n")
    stdout.mode = "w"
    vars(sys).update(stdout=stdout, __stdout__=stdout)
