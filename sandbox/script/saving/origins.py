"""The source text from which each of the script's functions was compiled.

A saved function refers to its text and not to its bytecode. Bytecode calls the guards of the policy
by their private names, and fits only one Python version. Text is compiled again by the runtime that
resumes it, under that runtime's policy.
"""

import functools
import weakref
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

STEP, CELL = "step", "cell"  # values of `Source.mode`, beside the modes of `compile`
# A function's name, its first line, and its rank among functions with the same name and line.
Place = tuple[str, int, int]


class Source(NamedTuple):
    text: str
    filename: str
    mode: str


# The keys are ids, because code objects from different steps can be equal.
_known: dict[int, tuple[Source, Place, object]] = {}


def note(source: Source, *parts: CodeType | None) -> None:
    """Remember the source of the functions in this compiled text, for as long as each lives."""
    for place, code in places_in(*parts).items():
        forget = functools.partial(_known.pop, id(code))
        _known[id(code)] = source, place, weakref.ref(code, forget)


def find(code: CodeType) -> tuple[Source, Place] | None:
    return known[:2] if (known := _known.get(id(code))) else None


def places_in(*parts: CodeType | None) -> dict[Place, CodeType]:
    alike: dict[tuple[str, int], list[CodeType]] = {}
    for code in (code for part in parts if part for code in _nested_in(part)):
        alike.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    return {
        (name, line, rank): code
        for (name, line), codes in alike.items()
        for rank, code in enumerate(sorted(codes, key=_start) if len(codes) > 1 else codes)
    }


def names_in(code: CodeType) -> set[str]:
    """Return the globals and attributes that this code or a function inside it names."""
    return {name for each in (code, *_nested_in(code)) for name in each.co_names}


def _nested_in(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield constant
            yield from _nested_in(constant)


def _start(code: CodeType) -> tuple[int, int]:
    """Return where a body begins. Python versions compile a line's lambdas in different orders."""
    starts = ((line or 0, column) for line, _, column, _ in code.co_positions() if column)
    return min(starts, default=(0, 0))
