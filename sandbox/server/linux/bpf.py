"""Turns a list of rules into a seccomp program, and installs one."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from . import libc, syscalls
from .syscalls import Architecture

ALLOW = 0x7FFF_0000
TRAP = 0x7FC0_0000  # hold the thread, and ask the listener
KILL_PROCESS = 0x8000_0000
_ERRNO = 0x0005_0000

_LOAD, _AND, _JUMP_IF_EQUAL, _JUMP_IF_ABOVE, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16  # offsets in struct seccomp_data
_INSTRUCTION = struct.Struct("=HBBI")
_Step = tuple[int, int, int, int]
_PR_SET_SECCOMP, _MODE_FILTER, _SET_MODE_FILTER = 22, 2, 1


def fail_with(error_number: int) -> int:
    return _ERRNO | error_number


class Argument(NamedTuple):
    """Holds if the argument's low 32 bits, under `mask`, are among `values`."""

    position: int
    values: tuple[int, ...]
    mask: int = 0xFFFF_FFFF
    is_high: bool = False  # then it is the high 32 bits that are looked at


def has_bits(position: int, bits: int) -> Argument:
    return Argument(position, (bits,), mask=bits)


def is_null(position: int) -> tuple[Argument, Argument]:
    return Argument(position, (0,)), Argument(position, (0,), is_high=True)


class Rule(NamedTuple):
    """Gives `action` for the calls in `names` if all of `when` hold. The first such rule counts."""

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
    bodies: dict[int, list[_Step]] = {}
    settled: set[int] = set()  # by a rule with no condition
    for rule in rules:
        for number in (architecture.numbers[name] for name in rule.names.split()):
            if number is not None and number not in settled:
                bodies.setdefault(number, []).extend(_steps(rule))
                settled |= set() if rule.when else {number}
    numbers: dict[tuple[_Step, ...], list[int]] = {}
    for number, steps in bodies.items():
        ending = [] if number in settled else [(_RETURN, 0, 0, default)]
        numbers.setdefault((*steps, *ending), []).append(number)
    # The kernel tries the program on every call number as it installs it, in each worker.
    # So numbers past the last go to the default at once, and rules that are alike share a body.
    program += [
        (_JUMP_IF_ABOVE, 0, 1, max(bodies, default=0)),
        (_RETURN, 0, 0, default),
    ]
    for body, calls in numbers.items():
        for left, number in zip(range(len(calls) - 1, -1, -1), calls, strict=True):
            program.append((_JUMP_IF_EQUAL, left, 0 if left else len(body), number))
        program += body
    program.append((_RETURN, 0, 0, default))
    return b"".join(_INSTRUCTION.pack(*step) for step in program)


def install(program: bytes) -> None:
    try:
        libc.call("prctl", _PR_SET_SECCOMP, _MODE_FILTER, _header(program), 0, 0)
    except OSError as error:
        raise OSError(error.errno, f"no seccomp filter can be set ({error.strerror})") from None


def install_with(program: bytes, flags: int) -> int:
    number = syscalls.this_architecture().numbers["seccomp"]
    assert number
    return libc.syscall("seccomp", number, _SET_MODE_FILTER, flags, _header(program))


def _header(program: bytes) -> bytes:
    return struct.pack("HP", len(program) // _INSTRUCTION.size, libc.address_of(program))


def _steps(rule: Rule) -> list[_Step]:
    """Built from the end, so that a condition which fails knows how far to jump."""
    steps = [(_RETURN, 0, 0, rule.action)]
    for argument in rule.when:
        left = range(len(argument.values) - 1, -1, -1)
        steps[:0] = [
            (_LOAD, 0, 0, _ARGUMENTS_AT + 8 * argument.position + 4 * argument.is_high),
            (_AND, 0, 0, argument.mask),
            *(
                (_JUMP_IF_EQUAL, more, 0 if more else len(steps), value)
                for more, value in zip(left, argument.values, strict=True)
            ),
        ]
    return steps
