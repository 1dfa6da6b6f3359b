"""Wraps Python's `open`, to honour a byte order mark and to say why a call was refused."""

import contextlib
import errno
import functools
import io
import os
import sys
import types
import weakref
from collections.abc import Collection
from typing import Any

from ... import paths
from ..host_client import Stopped
from . import marks, reasons, remote
from .mount import mount

_open = io.open
# Each file that is open for writing, with the layer beneath it. While that layer is held here, the
# collector can't close it before the layer above has flushed its data.
_written: "weakref.WeakKeyDictionary[Any, Any]" = weakref.WeakKeyDictionary()
read_as_text: set[object] = set()  # up to two names, for the hint after a UnicodeDecodeError
# Making a FileIO calls `fstat`, which may be trapped, and so costs a run a supervisor. The fork
# server therefore makes the first ones for standard input and output.
_MODES = {0: "r", 1: "w"}
_premade = {number: io.FileIO(number, mode, closefd=False) for number, mode in _MODES.items()}


class _Unnamed(str):
    """The default encoding, marked so that it is still recognized after passing through pathlib."""


def text_encoding(encoding: str | None, stacklevel: int = 2, /) -> str:
    return _Unnamed("utf-8") if encoding is None else encoding


def open(
    file: Any,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    closefd: bool = True,
    opener: Any = None,
) -> Any:
    if not (mount.is_active and isinstance(mode, str)):
        return _open(file, mode, buffering, encoding, errors, newline, closefd, opener)
    is_text, is_update = "b" not in mode, "+" in mode and "r" in mode
    may_be_marked = is_text and not (mount.is_plain or "w" in mode or "x" in mode)
    may_be_marked &= encoding is None or type(encoding) is _Unnamed
    numbers: list[int] = []
    if opener is None and is_update:
        opener = _open_to_update
    elif opener is None and may_be_marked and "a" in mode and "+" not in mode:
        opener = functools.partial(_open_to_append, numbers)
    stream: Any
    try:
        how = _open if mount.is_trapped else remote.open_stream
        stream = how(file, mode, buffering, encoding, errors, newline, closefd, opener)
    except OSError as error:
        if error.errno != errno.ENOENT or str(error.filename).startswith("/"):
            raise reasons.explained(error) from error.__cause__
        raise
    if may_be_marked and numbers != [0]:
        stream = marks.honour(stream, buffering, newline, *numbers)
    if is_text and "r" in mode and len(read_as_text) < 2:
        read_as_text.add(stream.name)
    if "r" not in mode or is_update:
        beneath = stream.buffer if is_text else stream
        if raw := getattr(beneath, "raw", None):
            # A subclass of FileIO would slow down every write of a line of text.
            raw.write = types.MethodType(_write_or_explain, raw)
        _written[stream] = beneath if is_text else raw
    return stream


def _open_to_update(path: Any, flags: int) -> int:
    return os.open(path, flags | paths.WILL_READ, 0o666)


def _open_to_append(numbers: list[int], path: Any, flags: int) -> int:
    descriptor = _open_to_update(path, flags)
    with contextlib.suppress(OSError):  # it is a pipe
        numbers.append(os.lseek(descriptor, 0, os.SEEK_CUR))
    return descriptor


def _write_or_explain(raw: io.FileIO, data: Any) -> int:
    try:
        return type(raw).write(raw, data)
    except OSError as error:
        if error.errno == errno.EBADF and vars(raw).get("_is_discarded"):
            raise OSError(errno.EIO, "Its changes were discarded. Open it again.") from None
        if error.errno != errno.EFBIG:
            raise
        raise reasons.explained(error) from None


def standard_file(number: int) -> io.FileIO:
    """Return a new raw file for standard input or output, which leaves the descriptor open."""
    return _premade.pop(number, None) or io.FileIO(number, _MODES[number], closefd=False)


def connect_stdin(descriptor: int) -> None:
    """Make `descriptor` standard input, for `open(0)` and native code too."""
    if descriptor:  # it has that number already if an earlier step closed standard input
        os.dup2(descriptor, 0)
        os.close(descriptor)
    file: Any = standard_file(0)
    stdin: Any = io.TextIOWrapper(io.BufferedReader(file), "utf-8", "surrogateescape", "\n")
    file.name, stdin.mode = "<stdin>", "r"
    vars(sys).update(stdin=stdin, __stdin__=stdin)


def spoil(discarded: Collection[tuple[int, int]]) -> None:
    """Make writes to these files fail, because their stage was emptied or a branch owns them."""
    numbers = [number for file in discarded for number in remote.descriptors_of(file)]
    for stream in _open_files():
        if stream.fileno() in numbers:
            buffer = getattr(stream, "buffer", stream)
            vars(getattr(buffer, "raw", buffer))["_is_discarded"] = True
    for number in numbers:
        unwritable = os.open(os.devnull, os.O_RDONLY)
        os.dup2(unwritable, number, inheritable=False)
        os.close(unwritable)


def any_open() -> bool:
    return bool(_written and _open_files())


def flush_all(*, is_failing: bool) -> None:
    """Flush the open files, as Python does at exit. A worker is killed and never exits."""
    for file in _open_files() if _written else ():
        with contextlib.suppress(*(OSError, Stopped) if is_failing else ()):
            file.flush()


def _open_files() -> list[Any]:
    found = []
    for file in list(_written):
        with contextlib.suppress(ValueError):  # the layer beneath it has been detached
            found += [] if file.closed else [file]
    return found
