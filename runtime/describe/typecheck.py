"""Checks a script's types with `ty`, and keeps the findings that would fail at run time."""

import difflib
import importlib.util
import re
from collections.abc import Collection

from ..outcome import Failure
from ..runs.grants import Terms
from ..runs.transcript import printable, shortened
from .catalogue import Catalogue
from .stub import stubs
from .ty_process import CheckerFailed, can_run_ty, run_ty

_MOST_SECONDS = 10
_MOST_FAULTS = 50
_DIAGNOSTIC = re.compile(r"^script\.py:(\d+):\d+: \w+\[([\w-]+)\] (.*)$", re.MULTILINE)

# The rules of ty that find what would fail at run time. The others are about style or strictness.
_RULES = frozenset(
    {
        *("invalid-argument-type", "invalid-assignment", "invalid-context-manager"),
        *("invalid-return-type", "missing-argument", "missing-attribute", "missing-module-member"),
        *("missing-union-attribute", "not-callable", "not-iterable", "not-subscriptable"),
        *("parameter-already-assigned", "too-many-positional-arguments", "unknown-argument"),
        *("unresolved-reference", "unsupported-operator"),
    }
)
_RESULT = re.compile(r"\bOk\[|\bErr\b")
# Types that ty could not narrow, such as `str | None`. Working code has many, so they are ignored.
_UNPROVEN = re.compile(r"[|&~@]|`_|`[^`]*\b(None|object|Exception|Unknown|Self|Top|Never)\b[^ `]*`")
_INVARIANT = ("`list[", "`dict[", "`set[")  # ty refuses a list[int] for a list[float], which works
_NO_MEMBER = re.compile(r"Object of type `(\w+)` has no attribute `(\w+)`")


def check_types(
    source: str, guarded_lines: Collection[int], terms: Terms, inputs: Collection[str]
) -> list[Failure]:
    """Return the type faults. Inside a `try` (`guarded_lines`), only misused capabilities count."""
    if importlib.util.find_spec("ty") is None or not can_run_ty(terms):
        return []
    catalogue = Catalogue(terms.grants, inputs=inputs)
    seconds = min(terms.limits.seconds, _MOST_SECONDS)
    try:
        report = run_ty(source, stubs(terms.grants, catalogue, inputs), terms, seconds)
    except TimeoutError:
        return [Failure("timeout", f"Checking the types took over {seconds:g} s, and was stopped.")]
    except CheckerFailed:
        return [Failure("crash", "The type checker failed on this script. It may still run.")]
    members = {name: list(catalogue.members(i)) for name, i in catalogue.handles.items()}
    ours = re.compile(rf"`({'|'.join(['Ok', *members, *terms.grants])})[`.\[]|{_RESULT.pattern}")
    faults: dict[tuple[int, str], Failure] = {}
    for number, rule, text in _DIAGNOSTIC.findall(report):
        line, found = int(number), text.rpartition(", found ")[2]
        is_sure = not (
            line in guarded_lines or _UNPROVEN.search(found) or found.startswith(_INVARIANT)
        )
        # A finding about a capability or a Result is reported even inside `try`.
        is_ours = _RESULT.search(found) or (ours.search(text) and not _UNPROVEN.search(found))
        is_wanted = rule in _RULES and (is_sure or is_ours) and len(faults) < _MOST_FAULTS
        if is_wanted and not _may_be_false_alarm(rule, text, source):
            message = printable(shortened(f"{text}.{_advice(text, members)}", 1000))
            faults.setdefault((line, rule), Failure("exception", message, line=line))
    return list(faults.values())


def _may_be_false_alarm(rule: str, text: str, source: str) -> bool:
    """Tell whether the finding is about a name that is made at run time, or a quoted annotation."""
    quoted = [re.escape(name) for name in re.findall(r"`(\w+)`", text)] or [""]
    if rule == "unresolved-reference":
        return bool(re.search(rf"\b(exec|globals)\(|(:|->) *['\"]{quoted[0]}\b", source))
    if rule == "missing-union-attribute":  # ty can't follow `ok = result.isOk; if ok:`
        return quoted[0] in ("value", "error", "code")
    name = quoted[0] if text.startswith("Unresolved") else quoted[-1]
    is_made = re.search(rf"\.{name} *=(?!=)|\bsetattr\(", source)
    return rule == "missing-attribute" and bool(is_made) and not _RESULT.search(text)


def _advice(text: str, members: dict[str, list[str]]) -> str:
    if _RESULT.search(text) and "not assignable" not in text and "Return type" not in text:
        return " Take the value out of the Result first, with `match` or .unwrap()."
    if text.endswith("is not callable"):
        return " If this is a property, leave out the parentheses."
    if missing := _NO_MEMBER.match(text):
        for near in difflib.get_close_matches(missing[2], members.get(missing[1], ()), 1):
            return f" Did you mean '{near}'?"
    return ""
