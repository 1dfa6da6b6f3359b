"""`open`: Python's own buffers and text layers, over a file that the host has opened."""

import codecs
import contextlib
import io
import os
import sys
import weakref
from collections.abc import Iterator
from typing import Any

from ... import paths
from ...text_sample import sample_to_judge
from ..host_client import Stopped, host
from . import raw
from .mount import ask, mount

_BUFFER_BYTES = 1 << 16  # each flush is a call to the host
_KEEP_THEIR_MARK = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_FLAGS = {"r": 0, "w": os.O_CREAT | os.O_TRUNC, "a": os.O_CREAT | os.O_APPEND}
_FLAGS["x"] = os.O_CREAT | os.O_EXCL
_open = io.open
_written: "weakref.WeakSet[Any]" = weakref.WeakSet()  # buffers, and raw files that have none
_has_had_stdin = False
kinds = raw.Kinds(io.FileIO)


class _Unnamed(str):
    """The default encoding, still known for the default after it has passed through pathlib."""


def text_encoding(encoding: str | None, stacklevel: int = 2) -> str:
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
    if not isinstance(file, (int, str, bytes)):
        file = os.fspath(file)
    if not mount.is_active:
        return _open(file, mode, buffering, encoding, errors, newline, closefd, opener)
    plain_mode = _check_arguments(mode, buffering, encoding, errors, newline)
    raw.tell_if_recovered()
    file = paths.STDIN if file == 0 and not mount.is_trapped else file
    if isinstance(file, int):
        mount.check_number(number := file)
        options: dict[str, Any] = {"closefd": closefd}
    elif not closefd:
        raise ValueError("Cannot use closefd=False with file name")
    elif "\0" in os.fsdecode(file):
        raise ValueError("embedded null byte")  # `os.open` has other words for it
    else:
        access = os.O_RDWR if "+" in mode else os.O_RDONLY if plain_mode == "r" else os.O_WRONLY
        flags = _FLAGS[plain_mode[0]] | access | os.O_CLOEXEC | paths.BY_PYTHON
        number = opener(file, flags) if opener else os.open(file, flags, 0o666)
        options = {"opener": lambda *_: number}
    if number < paths.FIRST_FILE:  # a library's file, a pipe or a device
        return _open(file, mode, buffering, encoding, errors, newline, **options)
    try:
        mark_size = 0
        if "b" not in mode:
            encoding, mark_size = _settle_encoding(number, file, plain_mode, encoding, errors)
    except BaseException:
        if file is not number:
            os.close(number)
        raise
    is_written = plain_mode != "r"
    kind = kinds.marked if mark_size else kinds.watched if is_written else kinds.plain
    buffer = unbuffered = kind(file, plain_mode, **options)
    if kind is not kinds.plain:
        vars(unbuffered).update(number=number, mark_size=mark_size, is_wrapped=buffering != 0)
    if mark_size and unbuffered.tell() < 0:
        unbuffered.seek(0)
    if buffering != 0:
        layer: Any = io.BufferedRandom if "+" in mode else io.BufferedWriter
        layer = layer if is_written else io.BufferedReader
        buffer = layer(unbuffered, buffering if buffering > 1 else _BUFFER_BYTES)
    if is_written:
        _written.add(buffer)
    if "b" in mode:
        return buffer
    # Written through, so that the buffer has all the text whichever layer is finalized first.
    text: Any = io.TextIOWrapper(
        buffer, encoding, errors, newline, buffering == 1, write_through=True
    )
    text.mode = mode
    return text


def _check_arguments(
    mode: str, buffering: int, encoding: str | None, errors: str | None, newline: str | None
) -> str:
    """Gives the mode as a raw file takes it."""
    if not isinstance(mode, str):
        raise TypeError(f"open() argument 'mode' must be str, not {type(mode).__name__}")
    if set(mode) - set("rwxabt+") or len(set(mode)) != len(mode) or {"b", "t"} <= set(mode):
        raise ValueError(f"invalid mode: {mode!r}")
    if len(kinds := set(mode) & set("rwxa")) != 1:
        raise ValueError("must have exactly one of create/read/write/append mode")
    if "b" not in mode:
        if buffering == 0:
            raise ValueError("can't have unbuffered text I/O")
        if encoding or errors or newline:
            io.TextIOWrapper(io.BytesIO(), encoding, errors, newline)  # for its errors
    for name, value in (("an encoding", encoding), ("an errors", errors), ("a newline", newline)):
        if value is not None and "b" in mode:
            raise ValueError(f"binary mode doesn't take {name} argument")
    return kinds.pop() + "+" * ("+" in mode)


def _settle_encoding(
    number: int, name: Any, mode: str, encoding: str | None, errors: str | None
) -> tuple[str, int]:
    """The codec and the size of the mark, as `fs.readText` has them. Added text keeps to both."""
    is_named = encoding not in (None, "locale") and type(encoding) is not _Unnamed
    chosen, mark_size = str.__str__(encoding) if encoding and is_named else "utf-8", 0

    def read(start: int, size: int) -> bytes:
        try:
            return os.pread(number, size, start)
        except OSError:  # a descriptor of the script's own that is only for writing
            return b""

    if mode[0] in "wx" or mount.is_plain:
        return chosen, 0
    if is_named:
        if (codec := codecs.lookup(chosen).name) in _KEEP_THEIR_MARK and mode != "a":
            mark = "\ufeff".encode(codec)
            chosen, mark_size = (codec, len(mark)) if read(0, len(mark)) == mark else (chosen, 0)
    elif (sample := sample_to_judge(read)) is not None:
        shown = str(name) if isinstance(name, int) else os.fsdecode(name)
        try:
            chosen, mark_size = ask("judge", sample, shown)
        except UnicodeError:
            if mode == "a":
                host.warn(f"Can't tell the encoding of {shown}, so only ASCII can be added.")
                return "ascii", 0
            if errors in (None, "strict"):
                raise
    is_common = mode == "r" and mark_size and chosen == "utf-8"  # and so worth the faster raw file
    return ("utf-8-sig", 0) if is_common else (chosen, mark_size)


def connect_stdin(*, is_given: bool) -> None:
    global _has_had_stdin
    if is_given or _has_had_stdin:
        _has_had_stdin = is_given
        number = os.open(paths.STDIN, os.O_RDONLY)
        if mount.is_trapped:  # for `open(0)` and native code
            os.dup2(number, 0)
            os.close(number)
        else:
            mount.stdin = number
        file = io.FileIO(0, closefd=False) if mount.is_trapped else kinds.plain(number, "r")
        stdin: Any = io.TextIOWrapper(io.BufferedReader(file), "utf-8", "surrogateescape", "\n")
        file.name, stdin.mode = "<stdin>", "r"
        vars(sys).update(stdin=stdin, __stdin__=stdin)


def any_open() -> bool:
    return bool(_written and _open_files())


def flush_all(*, is_failing: bool) -> None:
    """The files stay open, and the host must have their data in case nothing more is heard."""
    raw.forget_exceptions()
    for file in _open_files() if _written else ():
        with contextlib.suppress(*(OSError, Stopped) if is_failing else ()):
            file.flush()


@contextlib.contextmanager
def closing_all() -> Iterator[None]:
    """After a run. Raises if a file can't be written, even by a finalizer in the block."""
    raw.losses.clear()
    yield
    for file in _open_files() if _written else ():
        with contextlib.suppress(OSError):
            file.close()
    if raw.losses:
        raise raw.losses[0]


def _open_files() -> list[Any]:
    """A buffer from which the raw file was detached can't even say whether it is closed."""
    return [file for file in _written if getattr(file, "raw", file) and not file.closed]
