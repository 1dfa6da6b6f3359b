"""The `capsand` command.

Each module in `_MODULES` has an `add_commands` that registers its subcommands. A subcommand takes
the parsed flags and returns an exit status. Results go to stdout, and notes for a person to stderr.

Imports are most of a short command's time, so only the module of the given command is loaded.
`--help` loads them all, so they import optional packages inside the function that needs them.
"""

import argparse
import importlib
import io
import sys

from ...sandbox.host.launcher import ConfinementError
from .terminal import CANNOT_CONFINE, INTERRUPTED

_MODULES = {
    "scripts": ("run", "exec", "check", "describe", "doctor"),
    "pdf": ("pdf",),
    "mcp": ("mcp",),
    "serve": ("serve",),
    "batch": ("batch",),
}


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
    """Parse the flags. `run` and `exec` also take arguments, among their flags or after `--`."""
    parser = _parser(argv[0] if argv else "")
    if argv[:1] not in (["run"], ["exec"]):
        return parser.parse_args(argv)
    end = argv.index("--") if "--" in argv else len(argv)
    options, more = parser.parse_known_args(argv[:end])
    for word in more:
        if word.startswith("-") and " " not in word:
            options.wrong_use(f"unrecognized arguments: {word}. Put a script's own flags after --")
    options.words += [*more, *argv[end + 1 :]]
    return options


def _parser(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="capsand",
        description="Run model-written Python on files and PDFs, inside a kernel sandbox.",
        epilog="Exit status: 0 done, 1 the script failed, 2 wrong use, 3 can't confine.",
    )
    needed = [module for module, names in _MODULES.items() if command in names]
    if not needed:
        from importlib.metadata import version

        parser.add_argument("--version", action="version", version=version("capsand"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in needed or _MODULES:
        importlib.import_module(f".{module}", __name__).add_commands(commands)
    return parser
