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

_LOAD, _AND, _RETURN = 0x20, 0x54, 0x06
_JUMP, _JUMP_IF_EQUAL, _JUMP_IF_AT_LEAST = 0x05, 0x15, 0x35
_ALL_BITS = 0xFFFF_FFFF
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16  # offsets in struct seccomp_data
_INSTRUCTION = struct.Struct("=HBBI")
_Step = tuple[int, int, int, int]
_PR_SET_SECCOMP, _MODE_FILTER, _SET_MODE_FILTER = 22, 2, 1


def fail_with(error_number: int) -> int:
    return _ERRNO | error_number


class Argument(NamedTuple):
    """A condition that holds if the argument's low 32 bits, under `mask`, are among `values`."""

    position: int
    values: tuple[int, ...]
    mask: int = _ALL_BITS
    is_high: bool = False  # test the high 32 bits instead


def has_bits(position: int, bits: int) -> Argument:
    return Argument(position, (bits,), mask=bits)


def is_null(position: int) -> tuple[Argument, Argument]:
    return Argument(position, (0,)), Argument(position, (0,), is_high=True)


class Rule(NamedTuple):
    """The calls in `names` get `action` if all of `when` hold. The first matching rule wins."""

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
    settled: set[int] = set()  # the calls that an unconditional rule has decided
    for rule in rules:
        for number in (architecture.numbers[name] for name in rule.names.split()):
            if number is not None and number not in settled:
                bodies.setdefault(number, []).extend(_steps(rule))
                settled |= set() if rule.when else {number}
    # In each worker, the kernel compiles the program and evaluates it for every call number. To
    # keep that quick, the program is a binary search over ranges of numbers that are treated alike,
    # and equal bodies are shared.
    ending = (_RETURN, 0, 0, default)
    distinct: dict[tuple[_Step, ...], int] = {}
    runs: list[tuple[int, int]] = []  # the first number of each, and its place in `distinct`
    for number in range(max(bodies, default=0) + 2):
        body = (*bodies.get(number, ()), *([] if number in settled else [ending]))
        if (place := distinct.setdefault(body, len(distinct))) != (runs[-1][1] if runs else -1):
            runs.append((number, place))
    program += _search(runs, 0)
    # A conditional jump reaches only 255 steps, so the search ends in a table of long jumps.
    distance = len(distinct) - 1
    for body in distinct:
        program.append((_JUMP, 0, 0, distance))
        distance += len(body) - 1
    program += (step for body in distinct for step in body)
    return b"".join(_INSTRUCTION.pack(*step) for step in program)


def _search(runs: list[tuple[int, int]], steps_after: int) -> list[_Step]:
    """Return the steps that jump to a run's place in the table, which is `steps_after` them."""
    if len(runs) < 2:
        return []
    low, high = runs[: len(runs) // 2], runs[len(runs) // 2 :]
    of_high = _search(high, steps_after)
    of_low = _search(low, steps_after + len(of_high))
    to_table = len(of_low) + len(of_high) + steps_after
    to_high = len(of_low) if of_high else to_table + high[0][1]
    to_low = 0 if of_low else to_table + low[0][1]
    return [(_JUMP_IF_AT_LEAST, to_high, to_low, high[0][0]), *of_low, *of_high]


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
    """Return a rule's steps. They are built backwards, so a failed test knows how far to jump."""
    steps = [(_RETURN, 0, 0, rule.action)]
    for argument in rule.when:
        left = range(len(argument.values) - 1, -1, -1)
        steps[:0] = [
            (_LOAD, 0, 0, _ARGUMENTS_AT + 8 * argument.position + 4 * argument.is_high),
            *[(_AND, 0, 0, argument.mask)] * (argument.mask != _ALL_BITS),
            *(
                (_JUMP_IF_EQUAL, more, 0 if more else len(steps), value)
                for more, value in zip(left, argument.values, strict=True)
            ),
        ]
    return steps
