"""`capsand batch`: runs a script on each matching file, and writes a line of JSON for each.

`runtime/batch` does the work. This module reads the flags, and reports progress and failures.
"""

import argparse
import contextlib
import functools
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn, TextIO

from ..batch.lines import Batch, Line
from ..batch.local import run_here
from ..batch.matching import matching_files
from ..batch.results import ROLES, beside
from ..batch.resuming import resume
from ..batch.tally import Tally
from ..runs.runner import Runner
from ..sandbox_runtime import SandboxRuntime, runner_of
from .options import (
    add_command,
    add_limit_options,
    add_script_options,
    open_runtime,
    parse_inputs,
    read_script,
    require_extra,
    runtime_arguments,
)
from .terminal import BROKEN_PIPE, DONE, SCRIPT_FAILED, WRONG_USE, ProgressBar, note


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "batch", "run a script once for each file", _batch)
    add_script_options(parser)
    add = parser.add_argument
    about = "files in --data, quoted, as in '**/*.pdf'; the script gets each as `path`"
    add("--each", required=True, metavar="GLOB", help=about)
    about = "a file of JSON lines; if it exists, the batch resumes from it (default: stdout)"
    add("--out", metavar="FILE", help=about)
    add("--retry-failed", action="store_true", help="run again the files that failed in --out")
    add("--jobs", type=int, metavar="N", help="runs at once (default: from the cores)")
    add("--ray", metavar="ADDRESS", help="run on the Ray cluster at HOST:PORT, or auto")
    add("--data", required=True, metavar="DIR", help="the folder in which --each finds the files")
    add_limit_options(parser)


def _batch(options: Any) -> int:
    with open_runtime(options) as runtime:
        _check_flags(options)
        inputs = parse_inputs(options.input)
        if "path" in inputs:
            raise ValueError("--input can't set `path`, which --each sets. Choose another name.")
        batch = Batch(read_script(options), inputs, os.path.realpath(options.data))
        with ProgressBar("files") as bar:
            if not _compiles(runtime, batch, bar):
                return SCRIPT_FAILED
            try:
                return _perform(options, runtime, batch, bar)
            except (OSError, ValueError) as error:  # reported here, without argparse's usage text
                _say(bar, f"capsand: {error}")
                return WRONG_USE


def _check_flags(options: Any) -> None:
    if options.jobs is not None and options.jobs < 1:
        raise ValueError(f"--jobs must be above 0, not {options.jobs}")
    if options.out == "-":
        options.out = None
    if options.retry_failed and options.out is None:
        raise ValueError("--retry-failed needs --out, the results in which files failed")
    if options.ray is not None:
        require_extra("ray", "--ray")


def _compiles(runtime: SandboxRuntime, batch: Batch, bar: ProgressBar) -> bool:
    """Check the script. Only a syntax error stops the batch: other faults may never be reached."""
    for fault in runtime.check(batch.source, inputs=batch.inputs_for("")):
        if fault.kind == "syntax":
            _say(bar, f"failed (syntax): {fault}")
            return False
        _warn(bar, str(fault))
    return True


def _perform(options: Any, runtime: SandboxRuntime, batch: Batch, bar: ProgressBar) -> int:
    tally = Tally()
    warn = functools.partial(_warn, bar)
    paths = matching_files(batch.data, options.each, _outputs(options), warn)
    if not paths and not (options.out and os.path.exists(options.out)):
        raise _no_match(options)
    is_matched = bool(paths)
    with contextlib.ExitStack() as stack:
        keep: Callable[[bytes], None] = functools.partial(_print_line, sys.stdout, bar)
        if options.out is not None:
            paths, keep = stack.enter_context(
                resume(options.out, batch, options.each, paths, tally, retry=options.retry_failed)
            )
        if not (paths or is_matched):
            raise _no_match(options)
        lines: Iterable[Line] = ()
        if paths and options.ray is not None:
            lines = stack.enter_context(_on_cluster(options, batch, paths, warn))
        elif paths:
            running = run_here(runner_of(runtime), batch, paths, options.jobs)
            lines = stack.enter_context(contextlib.closing(running))
        _record(lines, len(paths), keep, tally, bar)
    if tally.failures and options.out is not None and not options.retry_failed:
        _say(bar, "To run the failed ones again, add --retry-failed.")
    return SCRIPT_FAILED if tally.failures else DONE


def _record(
    lines: Iterable[Line], count: int, keep: Callable[[bytes], None], tally: Tally, bar: ProgressBar
) -> None:
    earlier, total, started = tally.lines, tally.lines + count, time.monotonic()
    try:
        bar(earlier, total)
        for line in lines:
            keep(line.text)
            tally.count(line)
            bar(tally.lines, total)
    finally:
        _say(bar, "\n".join(tally.summary(total, earlier, time.monotonic() - started)))


@contextlib.contextmanager
def _on_cluster(
    options: Any, batch: Batch, paths: list[str], warn: Callable[[str], None]
) -> Iterator[Iterable[Line]]:
    from ..batch.actor import Assignment
    from ..batch.cluster import Cluster, connected

    # Each node makes its runtime from the same flags, with the same function.
    flags = {**vars(options), "data": batch.data, "command": None, "wrong_use": _raise}
    flags["mount"] = ["=".join(mount) for mount in runtime_arguments(options)["mounts"].items()]
    assignment = Assignment(batch, functools.partial(_open_runner, argparse.Namespace(**flags)))
    with connected(options.ray):
        yield Cluster(assignment, options.jobs, warn).run(paths)


def _outputs(options: Any) -> list[os.stat_result]:
    """Return the files that the batch itself writes, so that they are not taken as inputs."""
    found = []
    own = [options.out, *(beside(options.out, role) for role in ROLES)] if options.out else []
    for output in (*own, 1, 2):  # the shell may have sent stdout or stderr to a file
        with contextlib.suppress(OSError):
            found.append(os.stat(output))
    return found


def _no_match(options: Any) -> ValueError:
    return ValueError(
        f"No file in {options.data} matches {options.each!r}. The pattern starts at --data, "
        "and '**/' reaches into folders."
    )


def _print_line(stdout: TextIO, bar: ProgressBar, text: bytes) -> None:
    """Print one result. `stdout` is passed in, since `sys.stdout` is redirected under Ray."""
    if stdout.isatty():
        bar.wipe()
    try:
        print(text.decode(), end="", file=stdout, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stdout.fileno())  # or the flush at exit fails too
        if isinstance(error, BrokenPipeError):
            raise SystemExit(BROKEN_PIPE) from None
        advice = "With --out, a batch can go on after such a stop."
        raise OSError(f"stdout can't be written: {error.strerror}. {advice}") from None


def _raise(message: str) -> NoReturn:
    raise ValueError(message)


def _warn(bar: ProgressBar, text: str) -> None:
    _say(bar, f"warning: {text}")


def _say(bar: ProgressBar, text: str) -> None:
    bar.wipe()
    note(text)


@contextlib.contextmanager
def _open_runner(options: Any) -> Iterator[Runner]:
    with open_runtime(options) as runtime:
        yield runner_of(runtime)
