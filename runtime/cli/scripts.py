"""`capsand run`, `exec`, `check`, `describe` and `doctor`: the commands for a single script."""

import argparse
import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

import attrs

from ..outcome import Outcome, value_text
from ..runs.commands import command_for
from ..runs.job import Job
from ..runs.transcript import printable
from ..sandbox_runtime import SandboxRuntime, runner_of
from .options import (
    add_command,
    add_runtime_options,
    add_script_options,
    open_runtime,
    parse_inputs,
    read_script,
)
from .terminal import CANNOT_CONFINE, DONE, SCRIPT_FAILED, note, write

_SIGNALLED = 128  # a shell reports death by a signal as this plus the signal's number


def add_commands(commands: Any) -> None:
    run = add_command(commands, "run", "run a script", _run)
    add_script_options(run, takes_words=True)
    run.add_argument("words", nargs="*", metavar="ARG", help="for sys.argv. Put flags after --")
    about = "run it as `python` would, with no grants and no policy, and exit with its status"
    run.add_argument("--plain", action="store_true", help=about)
    _add_run_options(run)

    exec = add_command(commands, "exec", "run a program, and exit with its status", _exec)
    about = "a line for bash, or a program and its arguments. Put flags after --"
    exec.add_argument("words", nargs="*", metavar="COMMAND", help=about)
    _add_run_options(exec)
    exec.set_defaults(programs=True, script=None)

    check = add_command(commands, "check", "find a script's faults without running it", _check)
    add_script_options(check)
    check.add_argument("--json", action="store_true", help="print only the faults, as JSON")
    add_runtime_options(check)

    about = "print the prompt that teaches a model to write scripts"
    add_runtime_options(add_command(commands, "describe", about, _describe))

    add_command(commands, "doctor", "try what this machine enforces", _doctor)


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    about = "a file for its standard input; - or no name passes on this command's"
    parser.add_argument("--stdin", nargs="?", const="-", metavar="FILE", help=about)
    held_back = parser.add_mutually_exclusive_group().add_argument
    held_back("--atomic", action="store_true", help="change no file unless it succeeds")
    held_back("--dry-run", action="store_true", help="change no file; print the changes and a diff")
    parser.add_argument("--json", action="store_true", help="print only the outcome, as JSON")
    add_runtime_options(parser)


def _doctor(options: Any) -> int:
    from .doctor import examine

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
    words = [options.script] * (options.script is not None) + options.words
    if options.code is None and not words:
        options.wrong_use("give a SCRIPT, or -c CODE")
    options.script = words.pop(0) if options.code is None else None
    with open_runtime(options) as runtime:
        terms = runner_of(runtime).terms
        terms, source = terms.as_plain() if options.plain else terms, read_script(options)
        job = Job(terms, source, parse_inputs(options.input), args=words, **_streams(options))
        outcome, diff = _perform(runtime, job, options)
    return _conclude(outcome, diff, options, is_transparent=options.plain)


def _exec(options: Any) -> int:
    if not (words := options.words):
        options.wrong_use("give a COMMAND")
    with open_runtime(options) as runtime:
        terms = runner_of(runtime).terms
        command = command_for(terms, words if len(words) > 1 else words[0])
        outcome, diff = _perform(
            runtime, Job(terms, "", command=command, **_streams(options)), options
        )
    return _conclude(outcome, diff, options, is_transparent=True)


def _streams(options: Any) -> dict[str, Any]:
    return {"on_output": None if options.json else write, "stdin": _read_stdin(options)}


def _perform(runtime: SandboxRuntime, job: Job, options: Any) -> tuple[Outcome, str | None]:
    if not options.dry_run:
        return runner_of(runtime).run(job, atomic=options.atomic), None
    from ..runs.staged import perform_dry

    return perform_dry(job)


def _conclude(outcome: Outcome, diff: str | None, options: Any, *, is_transparent: bool) -> int:
    """Print the outcome. With `is_transparent`, pass on the program's stderr and exit status."""
    if options.json:
        write(json.dumps(outcome.to_dict() | ({} if diff is None else {"diff": diff})) + "\n")
    else:
        _report(
            _pass_on_stderr(outcome) if is_transparent else outcome,
            files_kept=options.data is not None or options.dry_run,
        )
        if diff is not None:
            listed = "".join(f"{change.kind} {change.path}\n" for change in outcome.changes)
            is_mid_line = not value_text(outcome) and outcome.stdout[-1:] not in ("", "\n")
            write(printable("\n" * is_mid_line + (listed or "No file would change.\n") + diff))
    if is_transparent:
        return outcome.exit_code if outcome.exit_code >= 0 else _SIGNALLED - outcome.exit_code
    return DONE if outcome.ok else SCRIPT_FAILED


def _pass_on_stderr(outcome: Outcome) -> Outcome:
    """Write the program's stderr, and return the outcome without the parts that repeat it."""
    note(outcome.stderr, end="")
    error = (
        None if outcome.error and outcome.error.kind in ("exception", "syntax") else outcome.error
    )
    warnings = [warning for warning in outcome.warnings if not warning.startswith("stderr: ")]
    return attrs.evolve(
        outcome, error=error and attrs.evolve(error, traceback=""), warnings=warnings
    )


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
