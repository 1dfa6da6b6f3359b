"""Validates the command, the arguments and the environment that an application passes in."""

import os
from collections.abc import Iterable, Mapping, Sequence

from ...sandbox.protocol.messages import Command
from .grants import Terms

Text = str | os.PathLike[str]

_LONGEST_PIECE = 32_000  # characters; at 4 bytes each, within Linux's 128 KiB for one argument


def command_for(
    terms: Terms,
    command: str | Sequence[Text],
    cwd: Text | None = None,
    env: Mapping[str, str] | None = None,
) -> Command:
    if not terms.has_programs:
        raise RuntimeError("exec needs programs. Make the runtime with programs=True.")
    arguments = _for_bash(command) if isinstance(command, str) else command
    if not (arguments := checked_arguments(arguments, "command")):
        raise ValueError("command is an empty list. Put the program's name first.")
    folder = None if cwd is None else _text(cwd, "cwd")
    return Command(arguments, folder, checked_environment(env), terms.keeps_commands_apart)


def _for_bash(line: str) -> list[str]:
    """Return bash's arguments. A line too long for one argument is split, and bash rejoins it."""
    if len(line) <= _LONGEST_PIECE:
        return ["bash", "-c", line]
    pieces = [line[at : at + _LONGEST_PIECE] for at in range(0, len(line), _LONGEST_PIECE)]
    joined = "".join(f"${{{number + 1}}}" for number in range(len(pieces)))
    return ["bash", "-c", f'eval "set --; {joined}"', "bash", *pieces]


def checked_arguments(arguments: Iterable[Text], role: str) -> list[str]:
    if isinstance(arguments, str | bytes) or not isinstance(arguments, Iterable):
        raise TypeError(f"{role} must be a list of strings, not {type(arguments).__name__}")
    return [_text(argument, f"each item of {role}") for argument in arguments]


def checked_environment(env: Mapping[str, str] | None) -> dict[str, str]:
    if not isinstance(env, Mapping | None):
        raise TypeError('env must be a dict, such as {"NAME": "value"}')
    checked = {_text(n, "a name in env"): _text(v, f"env[{n!r}]") for n, v in (env or {}).items()}
    for name in checked:
        if not name or "=" in name:
            raise ValueError(f"{name!r} can't name an environment variable")
    return checked


def _text(value: object, role: str) -> str:
    if not isinstance(text := os.fspath(value) if isinstance(value, os.PathLike) else value, str):
        raise TypeError(f"{role} must be a string, not {type(value).__name__}")
    if b"\0" in os.fsencode(text):
        # This repeats CPython's wording, by which Inspect recognizes a mistake of the model's.
        raise ValueError(f"{role} can't hold an embedded null byte")
    return text
