"""Reports exceptions by the script's own lines. Other frames would name files of the host."""

import contextlib
import linecache
import re
import sys
import threading
import traceback
import warnings
from collections.abc import Collection, Iterator, Mapping
from types import FrameType, TracebackType
from typing import Any

from ...protocol import wire
from ...protocol.messages import Report
from ...results import UnwrapError
from ..files import reasons
from ..host_client import Stopped
from ..policy import modules
from ..policy.names import NotGranted, PolicyError
from ..replacing import like_a_built_in
from ..source import is_script
from . import hints, locations

_COMPILED = (".pyx", ".pxi", ".pxd", ".pxi.in", ".c")
_format_as_python: Any = warnings.formatwarning
_LAST = ["last_type", "last_value", "last_traceback", *["last_exc"] * (sys.version_info >= (3, 12))]
_LONGEST_TEXT = 20_000
_MOST_CAUSES = 10
_OUR_PACKAGE = re.compile(r"^([ |]*)capsand\.[\w.]+\.(?=\w+(:|$))", re.MULTILINE)


def hide_libraries() -> None:
    """Leave the libraries' frames out of every traceback and warning, whoever formats it."""
    format_frame, read_source = traceback.StackSummary.format_frame_summary, linecache.updatecache

    def format_own(self: Any, frame: traceback.FrameSummary, **options: Any) -> str | None:
        return format_frame(self, frame, **options) if is_script(frame.filename) else None

    def read_unless_compiled(filename: str, *rest: Any) -> list[str]:
        """Skip Cython's files, whose relative names would be sought in the data directory."""
        is_compiled = filename.endswith(_COMPILED) and not filename.startswith("/")
        return [] if is_compiled else read_source(filename, *rest)

    setattr(traceback.StackSummary, "format_frame_summary", format_own)  # noqa: B010
    vars(linecache)["updatecache"] = read_unless_compiled
    modules.instead["traceback"] = {"extract_tb": _extract_tb, "extract_stack": _extract_stack}
    vars(warnings)["formatwarning"] = _format_warning
    hook = like_a_built_in(_report_thread, threading.excepthook, module="_thread")
    vars(threading).update(excepthook=hook, __excepthook__=hook)


def _report_thread(failure: threading.ExceptHookArgs) -> None:
    if failure.exc_value is not None and not isinstance(failure.exc_value, SystemExit):
        name = failure.thread.name if failure.thread else threading.get_ident()
        sys.stderr.write(f"Exception in thread {name}:\n{_format(failure.exc_value)}")


def report_refusal(error: SyntaxError | PolicyError) -> Report:
    if isinstance(error, PolicyError):
        return Report("policy", str(error), line=error.line)
    message = _with_hint(f"{type(error).__name__}: {error.msg}", hints.for_syntax(error))
    return Report("syntax", message, None, error.lineno, _format(error))


def report_exception(
    error: BaseException, filename: str, grants: Collection[str], withheld: Mapping[str, str]
) -> Report:
    """Return the report. Its line is in `filename`, though earlier steps may be in the trace."""
    own = [at for at in _entries(error) if is_script(at.tb_frame.f_code.co_filename)]
    lines = [at.tb_lineno for at in own if at.tb_frame.f_code.co_filename == filename]
    if isinstance(error, OSError):
        reasons.add_reason(error)
    kind, code, message, trace = "exception", None, _text(error), _format(error)
    if isinstance(error, UnwrapError):
        kind, code = "err", str(getattr(error, "code", "error"))
    elif isinstance(error, PolicyError):
        kind = "policy"
    elif refusal := _refusal_behind(error):
        kind, message = "policy", _presentable(str(refusal.strerror))
    elif isinstance(error, wire.TooLarge):
        kind = "limit"
    elif isinstance(error, MemoryError):
        kind = "memory"
    elif isinstance(error, Stopped):
        kind, trace = "timeout", trace.removesuffix("Stopped\n")
    else:
        message = f"{type(error).__name__}: {message}" if message else type(error).__name__
        with contextlib.suppress(Exception):  # it looks at the script's objects, which may raise
            message = _with_hint(message, hints.for_exception(error, own[-1], grants, withheld))
    return Report(kind, message, code, lines[-1] if lines else None, trace)


def set_last(error: BaseException) -> None:
    """Set `sys.last_value` and its kin, by which an exit function learns of a failure."""
    values = type(error), error, _from_the_script(error), error
    vars(sys).update(zip(_LAST, values, strict=False))


def clear_last() -> None:
    """Undo `set_last`, since the traceback keeps the script's objects from being finalized."""
    vars(sys).update(dict.fromkeys(_LAST))


def call_excepthook(error: BaseException) -> SystemExit:
    """Call `sys.excepthook`, and return the exit that follows it.

    The hook gets a traceback that starts at the script's first frame.
    """
    error.__traceback__ = first = _from_the_script(error)  # Python's own hook prints this one
    try:
        sys.excepthook(type(error), error, first)
    except SystemExit as exit:
        return SystemExit(exit.code)  # without the traceback, which keeps the script's objects
    except Exception as in_hook:
        sys.stderr.write(
            f"Error in sys.excepthook:\n{whole_traceback(in_hook)}\n"
            f"Original exception was:\n{whole_traceback(error)}"
        )
    return SystemExit(1)


def _from_the_script(error: BaseException) -> TracebackType | None:
    return next((at for at in _entries(error) if is_script(at.tb_frame.f_code.co_filename)), None)


def _refusal_behind(error: BaseException | None) -> NotGranted | None:
    """Return the refusal that caused `error`. urllib and requests wrap it in their own errors."""
    is_passed_on = isinstance(error, OSError)
    for _ in range(_MOST_CAUSES):
        if error is None or isinstance(error, NotGranted):
            return error
        raisers = [at.tb_frame.f_code.co_filename for at in _entries(error)][-1:]
        if not is_passed_on or any(map(is_script, raisers)):
            break
        error = error.__cause__ or error.__context__
    return None


def _entries(error: BaseException) -> Iterator[TracebackType]:
    at = error.__traceback__
    while at:
        yield at
        at = at.tb_next


def _extract_tb(tb: TracebackType | None, limit: int | None = None) -> traceback.StackSummary:
    own = [frame for frame in traceback.extract_tb(tb) if is_script(frame.filename)]
    return traceback.StackSummary(own[limit:] if limit and limit < 0 else own[:limit])


def _extract_stack(f: FrameType | None = None, limit: int | None = None) -> traceback.StackSummary:
    own = [frame for frame in traceback.extract_stack(f) if is_script(frame.filename)]
    return traceback.StackSummary(own[-limit:] if limit and limit > 0 else own[: limit and -limit])


def _with_hint(message: str, hint: str | None) -> str:
    return f"{message.rstrip('.')}. {hint}" if hint else message


def _text(error: BaseException) -> str:
    try:
        return _presentable(str(error))
    except Exception:
        return "<its __str__ failed>"


def whole_traceback(error: BaseException) -> str:
    whole = traceback.TracebackException.from_exception(error, lookup_lines=False)
    return _OUR_PACKAGE.sub(r"\1", "".join(whole.format()))


def _format(error: BaseException) -> str:
    try:
        return _presentable(whole_traceback(error))
    except Exception:  # too little memory, or an exception whose own methods raise
        return ""


def _presentable(text: str) -> str:
    half = _LONGEST_TEXT // 2
    text = text if len(text) <= _LONGEST_TEXT else f"{text[:half]} [...] {text[-half:]}"
    return locations.hidden(text)


def _format_warning(message: object, category: type, filename: str, lineno: int, *rest: Any) -> str:
    if not (is_script(filename) or filename.startswith(("/", "<"))):  # it is no path of the host
        return str(_format_as_python(message, category, filename, lineno, *rest))
    frame: FrameType | None = sys._getframe()
    while frame and not is_script(filename):
        filename, lineno, frame = frame.f_code.co_filename, frame.f_lineno, frame.f_back
    where = f"line {lineno}: " if is_script(filename) else ""
    return _presentable(f"{where}{category.__name__}: {message}\n")
