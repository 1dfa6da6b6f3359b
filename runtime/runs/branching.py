"""The step that forks a session. The worker copies itself, and the copy gets its own supervisor."""

import os

from ...capabilities.core.branching import Branch
from ...sandbox.host.file_client import FileClient
from ...sandbox.host.worker import Worker
from ...sandbox.protocol import messages
from ...sandbox.results import UnwrapError
from ..broker.handles import Handles
from ..outcome import Failure


class Branching:
    """One fork of a session. `finish` sets `worker` and `handles` to the branch's."""

    worker: Worker
    handles: Handles

    def __init__(self, files: FileClient) -> None:
        """Take the branch's file client, which has no supervisor yet."""
        self.files = files
        self.request = messages.Fork(files.is_staged)

    def finish(self, worker: Worker, files: FileClient, handles: Handles) -> Failure | None:
        """Take over the copy. Call this during the step, once the worker has made the copy."""
        assert isinstance(worker.report, messages.Ready)
        worker.pause_soon()  # copying large files must not count as the script's time
        try:
            self.worker = copy = Worker(worker.server)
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
