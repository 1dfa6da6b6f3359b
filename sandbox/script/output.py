"""`print`, `sys.stdout` and `sys.stderr`. Unbuffered, so that what was printed outlives a kill."""

import codecs
import contextlib
import functools
import io
import os
import sys
from collections.abc import Callable
from typing import Any

from .errors import locations
from .replacing import like_a_built_in

_print, _write = print, os.write
_CLOSED = "I/O operation on closed file."


class Stream(io.TextIOBase):
    encoding = "utf-8"
    errors = "strict"
    mode = "w"
    line_buffering = write_through = False  # as CPython reports for a pipe

    # Scripts test for this class before they call `reconfigure`.
    __class__ = property(lambda _: io.TextIOWrapper)

    def __init__(self, descriptor: int, name: str) -> None:
        self.name = name
        self.buffer = self._own_buffer = _Bytes(descriptor, name)  # a script may assign `buffer`
        self._hides_locations = descriptor == 2
        self._encode: Callable[[str], bytes] | None = None  # set by `reconfigure`
        self._newline = "\n"

    def __repr__(self) -> str:
        return f"<_io.TextIOWrapper name={self.name!r} mode='w' encoding={self.encoding!r}>"

    def __getstate__(self) -> object:
        return io.TextIOWrapper(io.BytesIO()).__reduce_ex__(2)  # raises CPython's own TypeError

    @property
    def closed(self) -> bool:
        return self.buffer.closed

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        shown = locations.hidden(text) if self._hides_locations else text
        if self._encode:
            self.buffer.write(self._encode(shown.replace("\n", self._newline)))
        else:
            self.buffer.write(shown.encode("utf-8", "backslashreplace"))
        return len(text)

    def fileno(self) -> int:
        return self.buffer.fileno()

    def flush(self) -> None:
        self.buffer.flush()

    def reconfigure(self, **options: Any) -> None:
        """Apply the options of `TextIOWrapper.reconfigure`. Output stays unbuffered."""
        model = io.TextIOWrapper(io.BytesIO(), self.encoding, self.errors)
        model.reconfigure(**options)  # checks the options, and fills in the defaults
        self.encoding, self.errors = model.encoding, str(model.errors)
        self._newline = options.get("newline", self._newline) or "\n"
        self._encode = codecs.getincrementalencoder(self.encoding)(self.errors).encode
        for name in ("line_buffering", "write_through"):
            if options.get(name) is not None:
                setattr(self, name, bool(options[name]))

    def detach(self) -> Any:
        return self.buffer

    def close(self) -> None:
        self.buffer.close()

    def reopen(self) -> None:
        """Take a new buffer, since an earlier step's wrapper closes the old one when collected."""
        self.buffer = self._own_buffer = _Bytes(self._own_buffer.descriptor, self.name)


class _Bytes(io.BufferedIOBase):
    """As in CPython, closing a standard stream leaves its descriptor open."""

    closed = False
    mode = "wb"

    def __init__(self, descriptor: int, name: str) -> None:
        self.descriptor, self.name = descriptor, name

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if self.closed:
            raise ValueError(_CLOSED)
        size = len(data) if type(data) is bytes else memoryview(data).nbytes
        done = _write(self.descriptor, data)
        while done < size:
            done += _write(self.descriptor, memoryview(data).cast("B")[done:])
        return size

    def fileno(self) -> int:
        self.flush()
        return self.descriptor

    def flush(self) -> None:
        if self.closed:
            raise ValueError(_CLOSED)

    def close(self) -> None:
        self.closed = True


class _Withheld(Stream):
    def write(self, text: str) -> int:
        raise PermissionError("stdout is not granted, so nothing can be printed. Return a value.")


STDOUT = Stream(1, "<stdout>")
STDERR = Stream(2, "<stderr>")
_WITHHELD = _Withheld(1, "<stdout>")


def connect(*, is_granted: bool) -> None:
    """Give a run or step open streams, whatever the last step did with them."""
    stdout = STDOUT if is_granted else _WITHHELD
    stdout.reopen()
    STDERR.reopen()
    vars(sys).update(stdout=stdout, __stdout__=stdout, stderr=STDERR, __stderr__=STDERR)


def flush_native_output() -> None:
    """Flush the buffer of C's `stdout`, as a process would at exit."""
    _native_flush()(None)


@functools.cache
def _native_flush() -> Any:
    import ctypes

    return ctypes.CDLL(None).fflush


def flush() -> None:
    """Flush any buffered stream that a script has made its `sys.stdout` or `sys.stderr`."""
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        if stream is not None and not isinstance(stream, Stream):
            with contextlib.suppress(Exception):
                stream.flush()


def _print_line(
    *values: object,
    sep: str | None = " ",
    end: str | None = "\n",
    file: Any = None,
    flush: bool = False,
) -> None:
    """Print in a single write, where the built-in makes one for each value and separator."""
    may_join = len(values) == 1 or _SAFE_TO_JOIN.issuperset(map(type, values))
    if may_join and file is None and sys.stdout is STDOUT and type(sep) is type(end) is str:
        STDOUT.write(sep.join(map(str, values)) + end)
    else:
        _print(*values, sep=sep, end=end, file=file, flush=flush)


# Another type's `__str__` may print or raise, after the values before it have been printed.
_SAFE_TO_JOIN = frozenset({str, int, float, bool, type(None), bytes})
print_line = like_a_built_in(_print_line, _print, module="builtins")
