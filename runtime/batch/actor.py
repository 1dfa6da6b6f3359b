"""The actor that keeps one warm runtime on a node of a cluster. It does not import Ray."""

import contextlib
import importlib.metadata
import os
import socket
from collections.abc import Callable

import attrs

from ...sandbox.host.launcher import ConfinementError
from ..runs.job import Job
from ..runs.runner import Runner
from .lines import Batch, Line


@attrs.frozen
class Assignment:
    batch: Batch
    open_runner: Callable[[], contextlib.AbstractContextManager[Runner]]
    version: str = attrs.Factory(lambda: importlib.metadata.version("capsand"))


class BatchActor:
    """Paths come as bytes, since Ray can't send a str that holds a name which is not UTF-8."""

    def open(self, assignment: Assignment) -> Exception | None:
        """Start the runtime. Return any error, since Ray wraps a raised error in a traceback."""
        self._batch = assignment.batch
        self._held = contextlib.ExitStack()
        node = f"On the node {socket.gethostname()}"
        if (version := importlib.metadata.version("capsand")) != assignment.version:
            return ValueError(f"{node}, capsand is {version}. Install {assignment.version} there.")
        try:
            self._runner = self._held.enter_context(assignment.open_runner())
        except ConfinementError as error:
            return ConfinementError(f"{node}: {error}")
        except ValueError as error:
            return ValueError(f"{node}: {error}")
        return None

    def ping(self) -> None:
        """Do nothing. A reply shows that the actor is alive."""

    def run(self, name: bytes) -> tuple[Line, str | None]:
        """Return the file's line of results, and this node's name if the file is missing here."""
        path = os.fsdecode(name)
        is_here = os.path.lexists(os.path.join(self._batch.data, path))
        job = Job(self._runner.terms, self._batch.source, self._batch.inputs_for(path))
        outcome = self._runner.run(job)
        return self._batch.line(path, outcome), None if is_here else socket.gethostname()
