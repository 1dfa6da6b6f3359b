"""`open`: Python's own buffers and text layers, over a file of the data directory."""

import codecs
import contextlib
import io
import os
import weakref
from collections.abc import Iterator
from typing import Any

from ..host_client import Stopped, host
from . import descriptors, system
from .mount import mount, value_of
from .raw import RawFile, decide_handled, losses, writers

_BUFFER_BYTES = 1 << 17  # each refill or flush is a call to the host
_KEEP_THEIR_MARK = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_open = io.open
_buffers: "weakref.WeakSet[Any]" = weakref.WeakSet()  # of files that are being written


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
    if mount.is_active and file == os.devnull:
        file = os.dup(0)  # which is that device; a worker can't open it by name
    path = mount.route(file)
    if path is None and not descriptors.is_ours(file):
        return _open(file, mode, buffering, encoding, errors, newline, closefd, opener)
    plain_mode = _check_arguments(mode, buffering, encoding, errors, newline)
    if path is None or opener:
        number = opener(file, descriptors.flags_for(plain_mode)) if opener else file
        raw = descriptors.take(number, closefd)
    else:
        raw = system.open_raw(path, file, plain_mode)
    try:
        if "b" not in mode:
            encoding = _settle_encoding(raw, encoding, errors)
        if buffering == 0:
            return raw
        layer: Any = io.BufferedRandom if "+" in mode else io.BufferedWriter
        layer = layer if raw.writable() else io.BufferedReader
        buffer = layer(raw, buffering if buffering > 1 else _BUFFER_BYTES)
    except BaseException:
        raw.supersede()
        raw.close()
        raise
    raw.is_wrapped = True
    if raw.writable():
        _buffers.add(buffer)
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
    """Gives the mode as `fs` takes it."""
    if not isinstance(mode, str):
        raise TypeError(f"open() argument 'mode' must be str, not {type(mode).__name__}")
    if set(mode) - set("rwxabt+") or len(set(mode)) != len(mode) or {"b", "t"} <= set(mode):
        raise ValueError(f"invalid mode: {mode!r}")
    if len(kinds := set(mode) & set("rwxa")) != 1:
        raise ValueError("must have exactly one of create/read/write/append mode")
    if "b" not in mode:
        if buffering == 0:
            raise ValueError("can't have unbuffered text I/O")
        io.TextIOWrapper(io.BytesIO(), encoding, errors, newline)  # for its errors
    for name, value in (("an encoding", encoding), ("an errors", errors), ("a newline", newline)):
        if value is not None and "b" in mode:
            raise ValueError(f"binary mode doesn't take {name} argument")
    return kinds.pop() + "+" * ("+" in mode)


def _settle_encoding(raw: RawFile, encoding: str | None, errors: str | None) -> str:
    """As `fs.readText` would have it. What is added to a file is in the file's own encoding."""
    is_named = encoding not in (None, "locale") and type(encoding) is not _Unnamed
    chosen = str.__str__(encoding) if encoding and is_named else "utf-8"
    if raw.mode[0] in "wx":
        return chosen
    if not is_named:
        try:
            chosen, raw.skipped = value_of(raw.handle._encoding(), raw.name)
        except UnicodeError:
            if not raw.readable():
                host.warn(f"Can't tell the encoding of {raw.path}, so only ASCII can be added.")
                return "ascii"
            if errors in (None, "strict"):
                raise
    elif (codec := codecs.lookup(chosen).name) in _KEEP_THEIR_MARK and raw.readable():
        mark = "\ufeff".encode(codec)
        raw.skipped = len(mark) if raw.read_at(0, len(mark)) == mark else 0
    if raw.tell() < 0:
        raw.seek(0)
    return chosen


def any_unfinished() -> bool:
    return bool(writers)


def end_step() -> None:
    """The files stay open, and the host must have their data in case the session ends."""
    decide_handled(at_the_end=True)
    for buffer in _open_buffers():
        with contextlib.suppress(*(OSError, Stopped) if RawFile.is_failing else ()):
            buffer.flush()
    for path, file in list(writers.items()):
        if file.is_fresh:
            file.is_fresh, file.is_doubtful = False, RawFile.is_failing
        fate = "is lost unless it is closed" if file.is_doubtful else "shows once it is closed"
        host.warn(f"{path} is still open. What was written {fate}.")


@contextlib.contextmanager
def closing_all() -> Iterator[None]:
    """After a run. Raises if a file can't be written, even by a finalizer in the block."""
    losses.clear()
    yield
    for file in (*_open_buffers(), *writers.values()):
        with contextlib.suppress(OSError):
            file.close()
    decide_handled(at_the_end=True)
    if losses:
        raise losses[0]


def _open_buffers() -> list[Any]:
    return [buffer for buffer in _buffers if buffer.raw is not None and not buffer.closed]
