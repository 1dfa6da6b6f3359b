"""`capsand run`, `check`, `describe` and `doctor`."""

import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

import attrs

from ..outcome import Outcome, show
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
        outcome = runtime.run(source, inputs=inputs, on_output=on_output, stdin=stdin)
    if options.json:
        write(json.dumps(outcome.to_dict()) + "\n")
    else:
        _report(outcome, files_kept=options.data is not None)
    return DONE if outcome.ok else SCRIPT_FAILED


def _read_stdin(options: Any) -> bytes | None:
    if options.stdin != "-":
        return None if options.stdin is None else Path(options.stdin).read_bytes()
    if options.script == "-":
        raise ValueError("the script and --stdin can't both come from standard input. Name a file.")
    return sys.stdin.buffer.read()


def _report(outcome: Outcome, *, files_kept: bool) -> None:
    if outcome.value is not None:
        ends_line = outcome.stdout.endswith("\n") or not outcome.stdout
        value = outcome.value if isinstance(outcome.value, str) else show(outcome.value)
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
