"""Checks a script's types with `ty`, which runs unconfined but with time and memory limits."""

import contextlib
import difflib
import importlib
import importlib.util
import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

from ..outcome import Failure
from ..runs.grants import Terms
from ..runs.transcript import printable, shortened
from .catalogue import Catalogue
from .stub import stubs

_MOST_SECONDS = 10
_MEMORY_BYTES = 2 << 30  # of address space, much of which is threads' stacks
_MOST_FAULTS = 50
_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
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
# Types that ty could not narrow, such as `str | None`. Working code has many, so they are let pass.
_UNPROVEN = re.compile(r"[|&~@]|`_|`[^`]*\b(None|object|Exception|Unknown|Self|Top|Never)\b[^ `]*`")
_INVARIANT = ("`list[", "`dict[", "`set[")  # ty refuses a list[int] for a list[float], which works
_NO_MEMBER = re.compile(r"Object of type `(\w+)` has no attribute `(\w+)`")


def check_types(
    source: str, guarded_lines: Collection[int], terms: Terms, inputs: Collection[str]
) -> list[Failure]:
    """On `guarded_lines`, which are inside a `try`, only misuse of a capability is reported."""
    if importlib.util.find_spec("ty") is None:
        return []
    catalogue = Catalogue(terms.grants, inputs=inputs)
    seconds = min(terms.limits.seconds, _MOST_SECONDS)
    try:
        report = _run_ty(source, stubs(terms.grants, catalogue, inputs), seconds)
    except subprocess.TimeoutExpired:
        return [Failure("timeout", f"Checking the types took over {seconds:g} s, and was stopped.")]
    except (subprocess.CalledProcessError, OSError):
        return [Failure("crash", "The type checker failed on this script. It may still run.")]
    members = {name: list(catalogue.members(i)) for name, i in catalogue.handles.items()}
    ours = re.compile(rf"`({'|'.join(['Ok', *members, *terms.grants])})[`.\[]|{_RESULT.pattern}")
    faults: dict[tuple[int, str], Failure] = {}
    for number, rule, text in _DIAGNOSTIC.findall(report):
        line, found = int(number), text.rpartition(", found ")[2]
        is_sure = not (
            line in guarded_lines or _UNPROVEN.search(found) or found.startswith(_INVARIANT)
        )
        is_ours = _RESULT.search(found) or (ours.search(text) and not _UNPROVEN.search(found))
        is_wanted = rule in _RULES and (is_sure or is_ours) and len(faults) < _MOST_FAULTS
        if is_wanted and not _is_beyond_a_checker(rule, text, source):
            message = printable(shortened(f"{text}.{_advice(text, members)}", 1000))
            faults.setdefault((line, rule), Failure("exception", message, line=line))
    return list(faults.values())


def _is_beyond_a_checker(rule: str, text: str, source: str) -> bool:
    """Whether the finding is about a name that is made at run time, or a quoted annotation."""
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


def _run_ty(source: str, files: dict[str, str], seconds: float) -> str:
    """Give ty an empty folder and environment, so that it finds none of the host's modules."""
    with tempfile.TemporaryDirectory(prefix="capsand-") as name:
        folder = Path(name)
        # A "/// script" comment could give the checker settings, and with them paths of the host.
        (folder / "script.py").write_text(source.replace("# ///", "# "), "utf-8")
        for file, text in files.items():
            (folder / file).write_text(text, "utf-8")
        (folder / "ty.toml").touch()
        (folder / f"env/lib/python{_VERSION}/site-packages").mkdir(parents=True)
        command = [importlib.import_module("ty").find_ty_bin(), "check", "script.py"]
        command += ["--config-file=ty.toml", "--python=env", f"--python-version={_VERSION}"]
        command += ["--output-format=concise", "--color=never", "--no-respect-ignore-files"]
        with subprocess.Popen(
            command,
            cwd=folder,
            env={"TY_MAX_PARALLELISM": "1", "HOME": name},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as process:
            try:
                if sys.platform == "linux":
                    with contextlib.suppress(OSError):  # ty has ended, or has a lower limit
                        resource.prlimit(process.pid, resource.RLIMIT_AS, (_MEMORY_BYTES,) * 2)
                report = process.communicate(timeout=seconds)[0]
            finally:
                process.kill()
    if process.returncode not in (0, 1):
        raise subprocess.CalledProcessError(process.returncode, "ty")
    return report.decode(errors="replace")
