"""Reserves memory for capsand's own code, to report a MemoryError and to take the next step.

The soft limit is lowered while the script runs. However full the script leaves its memory, there is
room again once the limit is restored.
"""

import resource

from ..program import HEADROOM_MB

_lowered: list[tuple[int, tuple[int, int]]] = []  # each kind of limit, and what it was
_SPARE_BYTES = 1 << 15
_spare = [bytes(_SPARE_BYTES)]  # even raising a limit takes some memory


def withhold() -> None:
    if not _spare:
        _spare.append(bytes(_SPARE_BYTES))
    for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        soft, hard = limits = resource.getrlimit(kind)
        if soft != resource.RLIM_INFINITY and soft > HEADROOM_MB << 20:
            _lowered.append((kind, limits))
            resource.setrlimit(kind, (soft - (HEADROOM_MB << 20), hard))


def give_back() -> None:
    while _lowered:
        kind, limits = _lowered.pop()
        try:
            soft, hard = resource.getrlimit(kind)  # the host raises it for threads' stacks
            if soft != resource.RLIM_INFINITY:  # else the script has lifted the limit
                soft += HEADROOM_MB << 20
                resource.setrlimit(kind, (soft if hard < 0 else min(soft, hard), hard))
        except MemoryError:
            _spare.clear()
            resource.setrlimit(kind, limits)
