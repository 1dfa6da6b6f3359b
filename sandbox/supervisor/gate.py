"""Every file call of a script is admitted here: counted, logged, and judged."""

import errno
import posixpath
import time
from collections.abc import Callable

from ..files.errors import failure
from ..files.members import paths_to_judge
from ..files.place import Place
from ..paths import DATA_ROOT, in_data, in_scratch
from ..protocol import supervision
from ..protocol.supervision import Ask, Attach
from ..results import refuse

Named = tuple[str, str, Place | None]  # a path as it was spelled, its folder, and where it leads


class Gate:
    def __init__(
        self,
        terms: Attach,
        meters: "memoryview[float]",
        ask_host: Callable[[Ask], tuple[str, str] | None],
        stop: Callable[[str], None],
    ) -> None:
        self.asks, self.allows_writes = terms.asks, not terms.no_writes
        self._terms, self._meters, self._ask_host, self._stop = terms, meters, ask_host, stop
        self._is_strict = bool(terms.asks or terms.no_files or terms.no_writes)
        self.begin(0)

    def begin(self, most_calls: float) -> None:
        self.log: list[tuple[float, Ask]] = []
        self.is_stopped = False
        self._most_calls = most_calls

    def admit(self, member: str, effect: str, named: dict[str, Named], **more: object) -> None:
        """Admit a call as that member of `fs`, or raise. Nobody is asked about scratch space."""
        for path, folder, place in named.values():
            if not (place.root.is_scratch if place else in_scratch(posixpath.join(folder, path))):
                break
        else:
            return
        meters = self._meters
        if self.is_stopped or time.monotonic() >= meters[supervision.DEADLINE]:
            raise failure(errno.ECANCELED)
        meters[supervision.FILE_CALLS] = calls = meters[supervision.FILE_CALLS] + 1
        if calls + meters[supervision.CAPABILITY_CALLS] > self._most_calls:
            self._stop(f"A run may make {self._most_calls} capability calls.")
            raise failure(errno.ECANCELED)
        is_logged = len(self.log) < supervision.MOST_CALLS_LOGGED
        if not (is_logged or self._is_strict):
            return
        args: dict[str, object] = {}
        paths: list[str] = []
        for name, (path, folder, place) in named.items():
            args[name] = spelled = _from_the_top(path, folder)
            paths.append("" if (plain := posixpath.normpath(spelled)) == "." else plain)
            paths += paths_to_judge(place) if place and self._is_strict else ()
        judged = tuple(path for path in dict.fromkeys(paths) if not in_scratch(path))
        call = Ask(f"fs.{member}", args | more, effect, judged)
        is_in_data = any(path[:1] != "/" for path in judged)
        if self._terms.no_files and is_in_data:
            refuse("permission_denied", self._terms.no_files)
        if is_logged:
            self.log.append((time.monotonic(), call))
        if self.asks and (denial := self._ask_host(call)):
            refuse(denial[1], denial[0])
        if effect == "write" and self._terms.no_writes and is_in_data:
            refuse("permission_denied", self._terms.no_writes)


def _from_the_top(path: str, folder: str) -> str:
    """Return a path relative to the data directory if it starts there, and otherwise absolute."""
    if path[:1] != "/" and folder == DATA_ROOT:
        return path
    whole = posixpath.join(folder, path)
    return whole if (inside := in_data(whole)) is None else inside
