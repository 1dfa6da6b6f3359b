"""The result of a run, and its two renderings: text for a model, and JSON for a program."""

import binascii
import json
import math
import signal
from datetime import date, time, timedelta
from typing import Any, Literal

import attrs

from ..sandbox.results import Err, Ok
from .runs.excerpts import end_of, least_length
from .runs.transcript import notice, printable, shortened

Kind = Literal[
    "syntax", "policy", "exception", "err", "timeout", "memory", "limit", "crash", "interrupted"
]

_OUTPUT_SHOWN, _PART_SHOWN = 20_000, 4_000
# A value with more characters than this is never rendered in full, only its two ends.
_LONGEST_WHOLE = 100_000
_BASE64_STEP = 3 << 20
_VALUE_IS_CUT = "The value is too large, and is given as a text that is cut."
_LONGEST_INT_BITS = 14_000  # Python refuses to write more than 4,300 decimal digits


@attrs.frozen
class Failure:
    kind: Kind
    message: str
    code: str | None = None  # of the Err that was returned or unwrapped
    line: int | None = None  # the innermost line of the script's own code
    traceback: str = ""  # has only the script's own frames

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}" if self.line else self.message


@attrs.frozen
class Call:
    name: str
    args: dict[str, Any]
    effect: Literal["read", "write"] | None
    paths: tuple[str, ...]


@attrs.frozen
class Change:
    path: str
    kind: Literal["created", "modified", "removed"]


@attrs.frozen(kw_only=True)
class Outcome:
    error: Failure | None = None
    value: Any = None
    stdout: str = ""
    stderr: str = ""
    exit_code: int = attrs.Factory(lambda self: exit_code_for(self.error), takes_self=True)
    truncated: bool = False
    images: list[bytes] = attrs.field(factory=list, repr=lambda images: f"<{len(images)} PNG>")
    displays: list[dict[str, Any]] = attrs.field(factory=list, repr=lambda d: f"<{len(d)} shown>")
    files: list[str] = attrs.Factory(list)
    changes: list[Change] = attrs.Factory(list)
    calls: list[Call] = attrs.field(factory=list, repr=lambda calls: f"<{len(calls)} logged>")
    warnings: list[str] = attrs.Factory(list)
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    peak_memory_mb: float = 0.0
    state_lost: bool = False
    # This replaces the value's repr. It is empty if a notebook cell displayed or hid the value.
    _value_text: str | None = attrs.field(default=None, repr=False, eq=False)
    # This is false if converting the value to JSON would take more than `memory_mb` of memory.
    _value_fits_as_json: bool = attrs.field(default=True, repr=False, eq=False)

    @property
    def ok(self) -> bool:
        return self.error is None

    def text(self) -> str:
        """Return the text to show a model. It is always under 50,000 characters."""
        parts = []
        if value := value_text(self, _PART_SHOWN):
            parts.append(f"Value:\n{value}" if "\n" in value else f"Value: {value}")
        if self.error:
            parts += [self.error.traceback.rstrip(), f"Failed ({self.error.kind}): {self.error}"]
        if self.state_lost:
            parts.append("The session was restarted: its names and handles are gone.")
        if self.files:
            parts.append(f"Files written: {', '.join(self.files)}")
        if self.images:
            parts.append(f"Images shown: {len(self.images)}")
        parts.append("\n".join(f"Warning: {warning}" for warning in self.warnings))
        parts = [shortened(part, _PART_SHOWN) for part in parts]
        output = shortened(self.stdout.removesuffix("\n"), _OUTPUT_SHOWN)
        return printable("\n".join(filter(None, [output, *parts]))) or "Done, with no output."

    def to_dict(self) -> dict[str, Any]:
        """Return every field, and `ok`, as values that strict JSON can hold."""
        outcome = self if self._value_fits_as_json else with_value_cut(self)
        return {"ok": self.ok, **as_json(outcome)}


def exit_code_for(error: Failure | None) -> int:
    """Return the default exit code. As in `subprocess`, a negative code stands for a signal."""
    stopped_by = {"timeout": -signal.SIGKILL, "interrupted": -signal.SIGINT}
    return stopped_by.get(error.kind, 1) if error else 0


def with_value_cut(outcome: Outcome) -> Outcome:
    """Return a copy of the outcome whose value is a shortened repr, with a warning that says so."""
    text = shortened(show(outcome.value, _OUTPUT_SHOWN), _OUTPUT_SHOWN)
    warnings = [*outcome.warnings, _VALUE_IS_CUT]
    return attrs.evolve(outcome, value=text, warnings=warnings, value_fits_as_json=True)


def value_text(outcome: Outcome, room: int | None = None) -> str:
    """Return the value as text, or "" if there is no value to show."""
    if outcome.value is None:
        return ""
    return show(outcome.value, room) if outcome._value_text is None else outcome._value_text


def show(value: object, room: int | None = None) -> str:
    """Return the value's repr. With `room`, render only the two ends of a huge value."""
    if room and least_length(value, _LONGEST_WHOLE) > _LONGEST_WHOLE:
        half = room // 2 - 50
        head, tail = (show(end_of(value, half, is_last=is_last)) for is_last in (False, True))
        return head[:half] + notice(f"over {_LONGEST_WHOLE - room}") + tail[-half:]
    try:
        return repr(value)
    except ValueError:  # it holds an int with too many digits
        return repr(as_json(value))


def as_json(value: Any) -> Any:
    """Convert a value from a script, or an `Outcome`, to what strict JSON can hold."""
    match value:
        case None | bool():
            return value
        case str():
            return printable(value)
        case int():
            return value if value.bit_length() < _LONGEST_INT_BITS else hex(value)
        case float():
            return value if math.isfinite(value) else repr(value)
        case bytes():
            return _base64(value)
        case list() | tuple():
            return [as_json(item) for item in value]
        case set() | frozenset():
            items = [as_json(item) for item in value]
            return sorted(items, key=None if {*map(type, items)} <= {int, float} else json.dumps)
        case dict():
            return _as_json_object(value)
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case Ok(inner):
            return {"ok": as_json(inner)}
        case Err(error, code):
            return {"error": printable(error), "code": printable(code)}
        case Outcome() | Failure() | Call() | Change():
            fields = attrs.asdict(value, recurse=False)
            return _as_json_object({name: fields[name] for name in fields if name[0] != "_"})
    return str(value)


def _as_json_object(mapping: dict[Any, Any]) -> object:
    named = dict.fromkeys(_as_json_key(as_json(key)) for key in mapping)
    if len(named) < len(mapping):  # 1 and "1" must not become one key
        return [[as_json(key), as_json(value)] for key, value in mapping.items()]
    for name, value in zip(named, mapping.values(), strict=True):
        named[name] = as_json(value)
    return named


def _as_json_key(key: object) -> str:
    return key if isinstance(key, str) else json.dumps(key)


def _base64(data: bytes) -> str:
    text = ""
    for start in range(0, len(data), _BASE64_STEP):  # `+=` grows it in place, with no second copy
        text += binascii.b2a_base64(data[start : start + _BASE64_STEP], newline=False).decode()
    return text
