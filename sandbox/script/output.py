"""`print`, `sys.stdout` and `sys.stderr`. Unbuffered, so that what was printed outlives a kill."""

import codecs
import contextlib
import io
import sys
from typing import Any

from ..protocol import messages
from . import locations
from .files.mount import mount
from .host_client import host

_CHARS_IN_A_FRAME = 1 << 18
_print, _input = print, input


class Stream(io.TextIOBase):
    encoding = "utf-8"
    errors = "strict"
    mode = "w"

    def __init__(self, kind: type[messages.Printed | messages.Complained], name: str) -> None:
        self.name = name
        self.buffer = _Bytes(self)
        self._kind = kind

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        size = len(text)
        text = locations.hidden(text) if self._kind is messages.Complained else text
        for start in range(0, len(text), _CHARS_IN_A_FRAME):
            host.tell(self._kind(text[start : start + _CHARS_IN_A_FRAME]))
        return size

    def fileno(self) -> int:
        if not mount.is_trapped:
            return super().fileno()
        return 1 if self._kind is messages.Printed else 2

    def reconfigure(self, **_: object) -> None:
        """Text crosses as text, so no encoding or buffering applies."""

    def detach(self) -> Any:
        return self.buffer

    def close(self) -> None:
        """Stays open, since a session's next step needs it."""


class _Bytes(io.BufferedIOBase):
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._stream.write(self._decoder.decode(bytes(view := memoryview(data))))
        return view.nbytes

    def fileno(self) -> int:
        return self._stream.fileno()

    def close(self) -> None:
        """Stays open, since a session's next step needs it."""


class _Withheld(Stream):
    def write(self, text: str) -> int:
        raise PermissionError("stdout is not granted, so nothing can be printed. Return a value.")


STDOUT = Stream(messages.Printed, "<stdout>")
STDERR = Stream(messages.Complained, "<stderr>")
_WITHHELD = _Withheld(messages.Printed, "<stdout>")


def connect(*, is_granted: bool) -> None:
    stdout = STDOUT if is_granted else _WITHHELD
    vars(sys).update(stdout=stdout, __stdout__=stdout, stderr=STDERR, __stderr__=STDERR)


def flush() -> None:
    """A script may have replaced `sys.stdout` or `sys.stderr` by a buffered stream."""
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        if stream is not None and not isinstance(stream, Stream):
            with contextlib.suppress(Exception):
                stream.flush()


def read_line(prompt: object = "", /) -> str:
    try:
        return _input(prompt)
    except EOFError:
        raise EOFError("nobody is there to answer input(). Use the inputs, or a file") from None


def print_line(
    *values: object,
    sep: str | None = " ",
    end: str | None = "\n",
    file: Any = None,
    flush: bool = False,
) -> None:
    """`print`, in one message where the built-in would send one for each value and each space."""
    may_join = len(values) == 1 or _SAFE_TO_JOIN.issuperset(map(type, values))
    if may_join and file is None and sys.stdout is STDOUT and type(sep) is type(end) is str:
        STDOUT.write(sep.join(map(str, values)) + end)
    else:
        _print(*values, sep=sep, end=end, file=file, flush=flush)


# Another type's `__str__` may print or raise, after the values before it have been printed.
_SAFE_TO_JOIN = frozenset({str, int, float, bool, type(None), bytes})
print_line.__name__ = print_line.__qualname__ = "print"
read_line.__name__ = read_line.__qualname__ = "input"
print_line.__module__ = read_line.__module__ = "builtins"  # pickle and numba look them up by these
