"""The resources that one run, or one step of a session, may use."""

import math
from typing import Any

import attrs

MAX_SCRIPT_BYTES = 1 << 20


def _amount(*, whole: bool, zero: bool) -> Any:
    """Return an attrs validator for a positive number. `zero` also allows 0."""

    def check(_: object, field: "attrs.Attribute[Any]", value: Any) -> None:
        if isinstance(value, bool) or not isinstance(value, int if whole else (int, float)):
            kind = "a whole number" if whole else "a number"
            raise TypeError(f"{field.name} must be {kind}, not {value!r}")
        if not (0 < value < math.inf or (zero and value == 0)):
            least = "0 or more" if zero else "above 0"
            raise ValueError(f"{field.name} must be finite and {least}, not {value!r}")

    return check


@attrs.frozen(kw_only=True)
class Limits:
    """The limits of each run. docs/limits.md says what happens when a run exceeds a limit."""

    seconds: float = attrs.field(default=30, validator=_amount(whole=False, zero=False))
    memory_mb: int = attrs.field(default=512, validator=_amount(whole=True, zero=False))
    output_chars: int = attrs.field(default=100_000, validator=_amount(whole=True, zero=True))
    write_mb: float = attrs.field(default=256, validator=_amount(whole=False, zero=True))
    files: int = attrs.field(default=20_000, validator=_amount(whole=True, zero=True))
    calls: int = attrs.field(default=1_000_000, validator=_amount(whole=True, zero=True))
    handles: int = attrs.field(default=64, validator=_amount(whole=True, zero=True))
    threads: int = attrs.field(default=64, validator=_amount(whole=True, zero=True))
    processes: int = attrs.field(default=32, validator=_amount(whole=True, zero=True))
    waiting_seconds: float = attrs.field(default=0, validator=_amount(whole=False, zero=True))
