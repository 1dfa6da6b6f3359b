"""Runs a batch on a Ray cluster. Only this process writes lines, so a retry duplicates none."""

import contextlib
import os
import socket
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from ..outcome import Failure, Outcome
from .actor import Assignment, BatchActor
from .lines import Line

_ATTEMPTS = 3  # a file that takes its node down each time must not stop the batch
_CONNECT_SECONDS = 10
_POLL_SECONDS = 2  # between checks for nodes that have joined
_PATIENCE_SECONDS = 15  # with no actor at work, before the user is warned


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    if address != "auto":
        _check_reachable(address)
    with contextlib.redirect_stdout(sys.stderr):  # keeps Ray's messages out of the results
        try:
            ray.init(address, logging_level="ERROR", log_to_driver=False)
        except (OSError, RuntimeError, RayError) as error:
            raise OSError(f"The Ray cluster at {address} can't be joined: {error}") from None
        try:
            yield
        finally:
            ray.shutdown()  # ends the actors, and their workers with them


def _check_reachable(address: str) -> None:
    """Fail at once on a wrong address, which Ray would retry for many minutes."""
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 1 << 16) or "/" in host:
        raise ValueError(f"--ray takes the head node's HOST:PORT, or auto, not {address!r}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except OSError as error:
        raise OSError(
            f"No Ray cluster answers at {address}: {error.strerror or error}. "
            "Pass the address that `ray start --head` printed."
        ) from None


class Cluster:
    """One actor for each CPU. An actor runs one file at a time, so its loss implicates one file."""

    def __init__(
        self, assignment: Assignment, jobs: int | None, warn: Callable[[str], object]
    ) -> None:
        self._assignment = assignment
        self._jobs = jobs
        self._warn = warn
        self._actor_class = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(BatchActor)
        self._waiting: deque[str] = deque()
        self._opening: dict[Any, Any] = {}  # actors, by the call that each has yet to answer
        self._running: dict[Any, tuple[Any, str]] = {}
        self._idle: list[Any] = []
        self._suspect: set[Any] = set()  # actors that have not replied since another was lost
        self._losses: Counter[str] = Counter()
        self._failed_starts = 0  # in a row
        self._wanted = 0
        self._next_poll = 0.0

    def run(self, paths: Iterable[str]) -> Generator[Line, None, None]:
        self._waiting.extend(paths)
        warn_at = time.monotonic() + _PATIENCE_SECONDS
        while self._waiting or self._running:
            self._assign_files()
            self._start_actors()
            if self._running:
                warn_at = time.monotonic() + _PATIENCE_SECONDS
            elif time.monotonic() > warn_at:
                warn_at = float("inf")
                self._warn("Waiting for a free CPU in the cluster. `ray status` shows their use.")
            # Oldest first, which is the order in which Ray picks among those that are ready.
            for call in ray.wait([*self._opening, *self._running], timeout=_POLL_SECONDS)[0]:
                if call in self._opening:
                    self._on_opened(call)
                elif line := self._on_ended(call):
                    yield line

    def _assign_files(self) -> None:
        while self._idle and self._waiting:
            if (actor := self._idle.pop()) in self._suspect:  # it may be on the same dead node
                self._opening[actor.ping.remote()] = actor
            else:
                path = self._waiting.popleft()
                self._running[actor.run.remote(os.fsencode(path))] = actor, path

    def _start_actors(self) -> None:
        """Start more actors. An actor gets no file until it is up, as it may never find a CPU."""
        if time.monotonic() >= self._next_poll:
            self._next_poll = time.monotonic() + _POLL_SECONDS
            self._wanted = self._jobs or max(1, int(ray.cluster_resources().get("CPU", 0)))
        room = self._wanted - len(self._running) - len(self._idle)
        for _ in range(min(room, len(self._waiting)) - len(self._opening)):
            actor = self._actor_class.remote()
            self._opening[actor.open.remote(self._assignment)] = actor

    def _on_opened(self, call: Any) -> None:
        was_suspect = (actor := self._opening.pop(call)) in self._suspect
        self._suspect.discard(actor)
        try:
            fault = ray.get(call)
        except RayError as error:
            ray.kill(actor)
            self._failed_starts += not was_suspect  # a suspect probably died with its node
            if isinstance(error, RayTaskError) or self._failed_starts >= _ATTEMPTS * self._wanted:
                raise OSError(
                    "An actor could not start. Every node needs this version of capsand, in the "
                    f"Python that runs Ray. Ray said: {_last_line(error)}"
                ) from None
            return
        if fault:
            raise fault
        self._failed_starts = 0
        self._idle.append(actor)

    def _on_ended(self, call: Any) -> Line | None:
        actor, path = self._running.pop(call)
        line: Line
        try:
            line, blind_node = ray.get(call)
        except RayError as error:
            ray.kill(actor)  # an actor that is out of reach may still be running
            return self._on_lost(path, error)
        data = self._assignment.batch.data
        if blind_node and os.path.lexists(os.path.join(data, path)):
            raise OSError(
                f"The node {blind_node} does not see {path!r}. Mount the same {data} on every "
                "node, and run the same command again."
            )
        self._idle.append(actor)
        return line

    def _on_lost(self, path: str, error: Exception) -> Line | None:
        busy = (actor for actor, _ in self._running.values())
        self._suspect = {*self._idle, *self._opening.values(), *busy}
        self._losses[path] += 1
        if self._losses[path] < _ATTEMPTS:
            self._warn(f"An actor was lost. {path!r} will be run again.")
            self._waiting.appendleft(path)
            return None
        message = f"Its actor was lost {_ATTEMPTS} times. Ray said: {_last_line(error)}"
        return self._assignment.batch.line(path, Outcome(error=Failure("crash", message)))


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2].strip()
