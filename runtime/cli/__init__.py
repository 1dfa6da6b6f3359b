"""The `capsand` command.

Each module with `add_commands` registers subcommands, which take the parsed flags and return an
exit status. Results go to stdout, and notes for a person to stderr. Every command loads all these
modules, so what is slow or optional is imported inside the function that needs it.
"""

import argparse
import importlib.metadata
import io
import sys

from ...sandbox.host.launcher import ConfinementError
from . import batch, mcp, pdf, scripts, serve
from .terminal import CANNOT_CONFINE, INTERRUPTED


def main(argv: list[str] | None = None) -> int:
    options = _parse(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # An ASCII stdout means that no locale is set. UTF-8 then reads better than escapes.
        encoding = "utf-8" if sys.stdout.encoding == "ascii" else None
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        status: int = options.command(options)
        return status
    except ConfinementError as error:
        print(f"capsand: {error}", file=sys.stderr)
        return CANNOT_CONFINE
    except KeyboardInterrupt:
        return INTERRUPTED


def _parse(argv: list[str]) -> argparse.Namespace:
    """`run` and `exec` take words for the script, anywhere among their flags or after `--`."""
    parser = _parser()
    if argv[:1] not in (["run"], ["exec"]):
        return parser.parse_args(argv)
    end = argv.index("--") if "--" in argv else len(argv)
    options, more = parser.parse_known_args(argv[:end])
    for word in more:
        if word.startswith("-") and " " not in word:
            options.wrong_use(f"unrecognized arguments: {word}. Put a script's own flags after --")
    options.words += [*more, *argv[end + 1 :]]
    return options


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
    scripts.add_commands(commands)
    pdf.add_commands(commands)
    mcp.add_commands(commands)
    serve.add_commands(commands)
    batch.add_commands(commands)
    return parser
