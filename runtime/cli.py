"""The `capsand` command."""

import argparse
import contextlib
import importlib.metadata
import importlib.util
import io
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from ..capabilities.fs.text import decode_text
from ..sandbox.launcher import ConfinementError
from ..sandbox.results import UnwrapError
from .doctor import examine
from .limits import Limits
from .outcome import Outcome, show
from .sandbox_runtime import SandboxRuntime

DONE, SCRIPT_FAILED, WRONG_USE, CANNOT_CONFINE = range(4)
_INTERRUPTED, _BROKEN_PIPE = 130, 141  # as a shell reports those signals

# Shown as escapes on a terminal, which would otherwise obey a script's control sequences.
_CONTROLS = {c: f"\\x{c:02x}" for c in [*range(32), *range(127, 160)] if chr(c) not in "\t\n\r"}


def main(argv: list[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # ASCII means that no locale is set, not that the reader wants escapes.
        encoding = "utf-8" if sys.stdout.encoding == "ascii" else None
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        status: int = options.command(options)
        return status
    except ConfinementError as error:
        print(f"capsand: {error}", file=sys.stderr)
        return CANNOT_CONFINE
    except KeyboardInterrupt:
        return _INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="capsand",
        description="Run model-written Python on files and PDFs, inside a kernel sandbox.",
        epilog="Exit status: 0 done, 1 the script failed, 2 wrong use, 3 can't confine.",
    )
    parser.add_argument(
        "--version", action="version", version=importlib.metadata.version("capsand")
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="run a script", allow_abbrev=False)
    run.set_defaults(command=_run, wrong_use=run.error)
    _add_script_options(run, "the outcome")
    _add_runtime_options(run)

    about = "find a script's faults without running it"
    check = commands.add_parser("check", help=about, allow_abbrev=False)
    check.set_defaults(command=_check, wrong_use=check.error)
    _add_script_options(check, "the faults")
    _add_runtime_options(check)

    about = "print the prompt that teaches a model to write scripts"
    describe = commands.add_parser("describe", help=about, allow_abbrev=False)
    describe.set_defaults(command=_describe, wrong_use=describe.error)
    _add_runtime_options(describe)

    doctor = commands.add_parser("doctor", help="try what this machine enforces")
    doctor.set_defaults(command=lambda _: DONE if examine() else CANNOT_CONFINE)
    return parser


def _add_script_options(parser: argparse.ArgumentParser, answer: str) -> None:
    script = parser.add_mutually_exclusive_group(required=True)
    script.add_argument("script", nargs="?", metavar="SCRIPT", help="a file, or - for stdin")
    script.add_argument("-c", dest="code", help="the script itself")
    add = parser.add_argument
    add("--json", action="store_true", help=f"print only {answer}, as JSON")
    add("--input", action="append", default=[], metavar="NAME=VALUE", help="a global, as text")


def _add_runtime_options(parser: argparse.ArgumentParser) -> None:
    add, usual = parser.add_argument, Limits()
    add("--data", metavar="DIR", help="the data directory (default: an empty temporary one)")
    shown = "(default: %(default)s)"
    add("--timeout", type=float, default=usual.seconds, metavar="S", help=f"wall time {shown}")
    add("--memory", type=int, default=usual.memory_mb, metavar="MB", help=f"memory {shown}")
    add("--max-output", type=int, default=usual.output_chars, metavar="CHARS", help=shown)
    add("--read-only", action="store_true", help="refuse every write")
    about = "an installed package that scripts may import"
    add("--allow", action="append", default=[], metavar="MODULE", help=about)
    add("--unrestricted", action="store_true", help="turn the language policy off, and only that")
    add("--isolation", choices=["kernel", "process"], default="kernel", help=shown)


@contextlib.contextmanager
def _runtime(options: Any) -> Iterator[SandboxRuntime]:
    """An OSError or a ValueError, here or in the block, is the user's mistake."""
    with contextlib.ExitStack() as stack:
        data = options.data
        if data is None:
            data = stack.enter_context(tempfile.TemporaryDirectory(prefix="capsand-"))
        try:
            limits = Limits(
                seconds=options.timeout, memory_mb=options.memory, output_chars=options.max_output
            )
            yield SandboxRuntime(
                data,
                read_only=options.read_only,
                limits=limits,
                modules=[name for names in options.allow for name in names.split(",")],
                restricted=not options.unrestricted,
                isolation=options.isolation,
            )
        except (OSError, ValueError) as error:
            options.wrong_use(str(error))


def _describe(options: Any) -> int:
    with _runtime(options) as runtime:
        _show(runtime.describe() + "\n")
    return DONE


def _check(options: Any) -> int:
    with _runtime(options) as runtime:
        faults = runtime.check(_source(options), inputs=_inputs(options.input))
    if options.json:
        _show(json.dumps([attrs.asdict(fault) for fault in faults]) + "\n")
    else:
        _show("".join(f"{fault}\n" for fault in faults))
    if not faults and importlib.util.find_spec("ty") is None:
        print("Types were not checked. The extra `check` adds that.", file=sys.stderr)
    return SCRIPT_FAILED if faults else DONE


def _run(options: Any) -> int:
    with _runtime(options) as runtime:
        source, inputs = _source(options), _inputs(options.input)
        outcome = runtime.run(source, inputs=inputs, on_output=None if options.json else _show)
    if options.json:
        _show(json.dumps(outcome.to_dict()) + "\n")
    else:
        _report(outcome, files_kept=options.data is not None)
    return DONE if outcome.ok else SCRIPT_FAILED


def _source(options: Any) -> str:
    if options.code is not None:
        return str(options.code)
    data = sys.stdin.buffer.read() if options.script == "-" else Path(options.script).read_bytes()
    try:
        return decode_text(data, options.script, None)
    except UnwrapError:
        raise ValueError(f"{options.script} is not text. Save the script as UTF-8.") from None


def _inputs(pairs: list[str]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise ValueError(f"--input takes NAME=VALUE, not {pair!r}")
    return dict(pair.split("=", 1) for pair in pairs)


def _report(outcome: Outcome, *, files_kept: bool) -> None:
    if outcome.value is not None:
        ends_line = outcome.stdout.endswith("\n") or not outcome.stdout
        value = outcome.value if isinstance(outcome.value, str) else show(outcome.value)
        _show(("" if ends_line else "\n") + value + "\n")
    notes = [f"warning: {warning}" for warning in outcome.warnings]
    if outcome.images:
        notes.append("warning: the script showed images; --json includes them")
    if outcome.files and not files_kept:
        notes.append("warning: the files written are gone; pass --data DIR to keep them")
    if error := outcome.error:
        notes += filter(None, [error.traceback.rstrip(), f"failed ({error.kind}): {error}"])
    for note in notes:
        print(note.translate(_CONTROLS), file=sys.stderr)


def _show(text: str) -> None:
    try:
        sys.stdout.write(text.translate(_CONTROLS) if sys.stdout.isatty() else text)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        raise SystemExit(_BROKEN_PIPE) from None
