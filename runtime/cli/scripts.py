"""`capsand run`, `check`, `describe` and `doctor`."""

import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

import attrs

from ..outcome import Outcome, value_text
from ..runs.job import Job
from ..runs.transcript import printable
from ..sandbox_runtime import SandboxRuntime, runner_of
from .doctor import examine
from .options import (
    add_command,
    add_runtime_options,
    add_script_options,
    open_runtime,
    parse_inputs,
    read_script,
)
from .terminal import CANNOT_CONFINE, DONE, SCRIPT_FAILED, note, write


def add_commands(commands: Any) -> None:
    run = add_command(commands, "run", "run a script", _run)
    add_script_options(run)
    about = "a file for the script's standard input; - or no name passes on this command's"
    run.add_argument("--stdin", nargs="?", const="-", metavar="FILE", help=about)
    held_back = run.add_mutually_exclusive_group().add_argument
    held_back("--atomic", action="store_true", help="change no file unless the script succeeds")
    held_back("--dry-run", action="store_true", help="change no file; print the changes and a diff")
    run.add_argument("--json", action="store_true", help="print only the outcome, as JSON")
    add_runtime_options(run)

    check = add_command(commands, "check", "find a script's faults without running it", _check)
    add_script_options(check)
    check.add_argument("--json", action="store_true", help="print only the faults, as JSON")
    add_runtime_options(check)

    about = "print the prompt that teaches a model to write scripts"
    add_runtime_options(add_command(commands, "describe", about, _describe))

    add_command(commands, "doctor", "try what this machine enforces", _doctor)


def _doctor(options: Any) -> int:
    return DONE if examine() else CANNOT_CONFINE


def _describe(options: Any) -> int:
    with open_runtime(options) as runtime:
        write(runtime.describe() + "\n")
    return DONE


def _check(options: Any) -> int:
    with open_runtime(options) as runtime:
        faults = runtime.check(read_script(options), inputs=parse_inputs(options.input))
    if options.json:
        write(json.dumps([attrs.asdict(fault) for fault in faults]) + "\n")
    else:
        write("".join(f"{fault}\n" for fault in faults))
    if not faults and importlib.util.find_spec("ty") is None:
        print("Types were not checked. The extra `check` adds that.", file=sys.stderr)
    return SCRIPT_FAILED if faults else DONE


def _run(options: Any) -> int:
    with open_runtime(options) as runtime:
        source, inputs = read_script(options), parse_inputs(options.input)
        on_output, stdin = None if options.json else write, _read_stdin(options)
        given: dict[str, Any] = {"inputs": inputs, "on_output": on_output, "stdin": stdin}
        if options.dry_run:
            outcome, diff = _dry_run(runtime, source, given)
        else:
            outcome, diff = runtime.run(source, atomic=options.atomic, **given), None
    if options.json:
        write(json.dumps(outcome.to_dict() | ({} if diff is None else {"diff": diff})) + "\n")
    else:
        _report(outcome, files_kept=options.data is not None or options.dry_run)
        if diff is not None:
            listed = "".join(f"{change.kind} {change.path}\n" for change in outcome.changes)
            is_mid_line = not value_text(outcome) and outcome.stdout[-1:] not in ("", "\n")
            write(printable("\n" * is_mid_line + (listed or "No file would change.\n") + diff))
    return DONE if outcome.ok else SCRIPT_FAILED


def _dry_run(runtime: SandboxRuntime, source: str, given: dict[str, Any]) -> tuple[Outcome, str]:
    from ..runs.staged import perform_dry

    return perform_dry(Job(runner_of(runtime).terms, source, **given))


def _read_stdin(options: Any) -> bytes | None:
    if options.stdin != "-":
        return None if options.stdin is None else Path(options.stdin).read_bytes()
    if options.script == "-":
        raise ValueError("the script and --stdin can't both come from standard input. Name a file.")
    return sys.stdin.buffer.read()


def _report(outcome: Outcome, *, files_kept: bool) -> None:
    if value := value_text(outcome):
        ends_line = outcome.stdout.endswith("\n") or not outcome.stdout
        value = outcome.value if isinstance(outcome.value, str) else value
        write(("" if ends_line else "\n") + value + "\n")
    notes = [f"warning: {warning}" for warning in outcome.warnings]
    if outcome.images:
        notes.append("warning: the script showed images; --json includes them")
    if outcome.files and not files_kept:
        notes.append("warning: the files written are gone; pass --data DIR to keep them")
    if error := outcome.error:
        notes += filter(None, [error.traceback.rstrip(), f"failed ({error.kind}): {error}"])
    for line in notes:
        note(line)
