"""The step that forks a session: its worker copies itself, and that copy gets a supervisor."""

import os

from ...capabilities.core.branching import Branch
from ...sandbox.host.file_client import FileClient
from ...sandbox.host.launcher import Worker
from ...sandbox.protocol import messages
from ...sandbox.results import UnwrapError
from ..broker.handles import Handles
from ..outcome import Failure


class Branching:
    """Its results are set once it has succeeded."""

    worker: Worker
    handles: Handles

    def __init__(self, files: FileClient) -> None:
        """`files` is the branch's, and has no supervisor yet."""
        self.files = files
        self.request = messages.Fork(files.is_staged)

    def finish(self, worker: Worker, files: FileClient, handles: Handles) -> Failure | None:
        """Call this within the step, when the worker has said that its copy is waiting."""
        assert isinstance(worker.report, messages.Ready)
        worker.pause_soon()  # copying large files must not count as the script's time
        try:
            self.worker = copy = worker.server.plan()
            try:
                copy.report = worker.report._replace(pid=files.branch(self.files, copy))
                copy.pause_soon()
                self.handles = handles.copy(Branch(self.files).copy)
            except BaseException:
                copy.close()
                raise
        except UnwrapError as refusal:
            return Failure("err", refusal.error)
        except OSError as error:
            return Failure("err", f"the host can't do that now: {os.strerror(error.errno or 0)}")
        return None
