"""Turns a list of rules into a seccomp program, and installs one."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from . import libc
from .syscalls import Architecture

ALLOW = 0x7FFF_0000
KILL_PROCESS = 0x8000_0000
_ERRNO = 0x0005_0000

_LOAD, _AND, _JUMP_IF_EQUAL, _JUMP_IF_ABOVE, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16  # offsets in struct seccomp_data
_INSTRUCTION = struct.Struct("=HBBI")
_PR_SET_SECCOMP, _MODE_FILTER = 22, 2


def fail_with(error_number: int) -> int:
    return _ERRNO | error_number


class Argument(NamedTuple):
    """Holds if the argument's low 32 bits, under `mask`, are among `values`."""

    position: int
    values: tuple[int, ...]
    mask: int = 0xFFFF_FFFF


class Rule(NamedTuple):
    """Gives `action` for the calls in `names` if all of `when` hold, else the default."""

    names: str
    when: tuple[Argument, ...] = ()
    action: int = ALLOW


def assemble(architecture: Architecture, rules: Iterable[Rule], default: int) -> bytes:
    # Numbers mean other calls under another ABI, such as 32-bit x86, so that check comes first.
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE_AT),
        (_JUMP_IF_EQUAL, 1, 0, architecture.audit_code),
        (_RETURN, 0, 0, KILL_PROCESS),
        (_LOAD, 0, 0, _NUMBER_AT),
    ]
    numbers: dict[tuple[tuple[Argument, ...], int], list[int]] = {}
    for rule in rules:
        known = (architecture.numbers[name] for name in rule.names.split())
        numbers.setdefault((rule.when, rule.action), []).extend(n for n in known if n is not None)
    # The kernel tries the program on every call number as it installs it, in each worker.
    # So numbers past the last go to the default at once, and rules that are alike share a body.
    program += [
        (_JUMP_IF_ABOVE, 0, 1, max(map(max, filter(None, numbers.values())))),
        (_RETURN, 0, 0, default),
    ]
    for (when, action), calls in numbers.items():
        body = [step for argument in when for step in _require(argument, default)]
        body.append((_RETURN, 0, 0, action))
        for left, number in zip(range(len(calls) - 1, -1, -1), calls, strict=True):
            program.append((_JUMP_IF_EQUAL, left, 0 if left else len(body), number))
        program += body if calls else []
    program.append((_RETURN, 0, 0, default))
    return b"".join(_INSTRUCTION.pack(*step) for step in program)


def install(program: bytes) -> None:
    header = struct.pack("HP", len(program) // _INSTRUCTION.size, libc.address_of(program))
    try:
        libc.call("prctl", _PR_SET_SECCOMP, _MODE_FILTER, header, 0, 0)
    except OSError as error:
        raise OSError(error.errno, f"no seccomp filter can be set ({error.strerror})") from None


def _require(argument: Argument, otherwise: int) -> list[tuple[int, int, int, int]]:
    count = len(argument.values)
    return [
        (_LOAD, 0, 0, _ARGUMENTS_AT + 8 * argument.position),
        (_AND, 0, 0, argument.mask),
        *((_JUMP_IF_EQUAL, count - i, 0, value) for i, value in enumerate(argument.values)),
        (_RETURN, 0, 0, otherwise),
    ]
