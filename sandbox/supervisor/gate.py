"""Admits each file call of a script: counts it, logs it, and checks it against the rules.

The rules are a withheld or read-only data directory, and the application's `on_call`.
"""

import errno
import posixpath
import time
from collections.abc import Callable

from ..files.errors import failure
from ..files.members import paths_to_judge
from ..files.place import Place
from ..paths import DATA_ROOT, in_data, in_scratch
from ..protocol import supervision
from ..protocol.supervision import (
    CAPABILITY_CALLS,
    DEADLINE,
    FILE_CALLS,
    MOST_CALLS_LOGGED,
    Ask,
    Attach,
)
from ..results import refuse

# How a call appears in the log and to `on_call`: a member of `fs`, its effect, and other arguments.
CallKind = tuple[str, supervision.Effect, dict[str, str]]
Named = tuple[str, str, Place | None]  # a path as spelled, its start folder, and where it leads


class Gate:
    def __init__(
        self,
        terms: Attach,
        meters: "memoryview[float]",
        ask_host: Callable[[Ask], tuple[str, str] | None],
        stop: Callable[[str], None],
    ) -> None:
        self.allows_writes = not terms.no_writes
        self._terms, self._meters, self._ask_host, self._stop = terms, meters, ask_host, stop
        self.begin(0)

    def begin(self, most_calls: float, asks: bool = False) -> None:
        """Start a step. `asks` says whether the application has an `on_call`."""
        self.asks = asks
        self._has_rules = bool(asks or self._terms.no_files or self._terms.no_writes)
        self.log: list[supervision.Logged] = []
        self.is_stopped = False
        self._most_calls = most_calls

    def admit(self, how: CallKind, path: str, folder: str, place: Place | None) -> None:
        """Admit a call, or raise. Calls in scratch space are not counted, logged or checked."""
        if place.root.is_scratch if place else in_scratch(_normal(posixpath.join(folder, path))):
            return
        self._count()
        if self._has_rules:
            self._authorize(how, {"path": (path, folder, place)})
        elif len(self.log) < MOST_CALLS_LOGGED:
            spelled = _as_reported(path, folder)
            args = {"path": spelled} | how[2]
            self.log.append((time.monotonic(), how[0], args, how[1], (_normal(spelled),)))

    def admit_move(self, src: Named, target: Named) -> None:
        if not all(place and place.root.is_scratch for _, _, place in (src, target)):
            self._count()
            self._authorize(("fs.move", "write", {}), {"src": src, "target": target})

    def _count(self) -> None:
        meters = self._meters
        if self.is_stopped or time.monotonic() >= meters[DEADLINE]:
            raise failure(errno.ECANCELED)
        meters[FILE_CALLS] = calls = meters[FILE_CALLS] + 1
        if calls + meters[CAPABILITY_CALLS] > self._most_calls:
            self._stop(f"A run may make {self._most_calls} capability calls.")
            raise failure(errno.ECANCELED)

    def _authorize(self, how: CallKind, named: dict[str, Named]) -> None:
        args, paths = {}, []
        for name, (path, folder, place) in named.items():
            args[name] = _as_reported(path, folder)
            paths += [_normal(args[name]), *(paths_to_judge(place) if place else ())]
        judged = tuple(path for path in dict.fromkeys(paths) if not in_scratch(path))
        call = Ask(how[0], args | how[2], how[1], judged)
        is_in_data = any(path[:1] != "/" for path in judged)
        if self._terms.no_files and is_in_data:
            refuse("permission_denied", self._terms.no_files)
        if len(self.log) < MOST_CALLS_LOGGED:
            self.log.append((time.monotonic(), *call))
        if self.asks and judged and (denial := self._ask_host(call)):
            refuse(denial[1], denial[0])
        if call.effect == "write" and self._terms.no_writes and is_in_data:
            refuse("permission_denied", self._terms.no_writes)


def _normal(path: str) -> str:
    return "" if (plain := posixpath.normpath(path)) == "." else plain


def _as_reported(path: str, folder: str) -> str:
    """Return a path relative to the data directory if it starts there, and otherwise absolute."""
    if path[:1] != "/" and folder == DATA_ROOT:
        return path
    whole = posixpath.join(folder, path)
    return whole if (inside := in_data(whole)) is None else inside
