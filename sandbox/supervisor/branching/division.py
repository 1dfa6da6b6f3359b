"""Splits a session's `Supervision` in two.

A `Division` is created before the supervisor clones itself. The original then calls `close`, and
the clone calls `new_supervision` and `copy_into`.
"""

import contextlib
import os
from collections.abc import Callable, Iterator

from ...files.place import Identity
from ...protocol import messages
from ...protocol import supervision as said
from ...results import refuse
from ..supervision import Supervision
from ..traps import Traps
from .copies import Copies
from .family import Family


@contextlib.contextmanager
def refusing() -> Iterator[None]:
    """Turn an OSError into a refusal, without its file name, which may be a host path."""
    try:
        yield
    except OSError as error:
        refuse("io_error", f"its files or its process could not be copied: {error.strerror}")


class Division:
    def __init__(self, run: Supervision, order: said.Branch) -> None:
        """Remove the worker's copy from the session. It dies when its inbox is last closed."""
        frontend, server = run.frontend, run.server
        if not (isinstance(frontend, Traps) and frontend.birth and server and run.processes):
            refuse("io_error", "its copy did not start")
        self._run, self._order, self._door, self._server = run, order, frontend, server
        self._worker = run.processes.worker
        self._newborn = frontend.birth.check()
        pid = self._newborn.process.pid
        run.core.release()
        if not run.family:
            listener = frontend.listener
            run.family, listener.inbox = Family.start(listener.descriptor, server, self._worker.pid)
        self._family = run.family
        server.order(messages.Order(messages.TAKE_BRANCH, order.worker, pid=pid))
        self._inbox = run.family.add(pid)
        frontend.birth.release()
        run.space.ledger.share_open_files()
        if run.stage:
            run.stage.before_branching()

    def close(self) -> None:
        """Close the session's descriptors of the copy. The clone has its own."""
        os.close(self._inbox)
        self._newborn.process.close()

    def new_supervision(self, make: Callable[[said.Attach, list[int]], Supervision]) -> Supervision:
        """Return the branch's supervision, with duplicates of the descriptors that it needs."""
        run, process = self._run, self._newborn.process
        branch = make(run.terms._replace(home=self._order.home), [*map(os.dup, run.descriptors)])
        adoption, library = run.adoption
        held = self._door.listener.descriptor, *process.descriptors, self._server.descriptor
        branch.adopt(adoption._replace(pid=process.pid), [*map(os.dup, held)], library)
        assert isinstance(branch.frontend, Traps) and branch.processes
        branch.frontend.listener.inbox = os.dup(self._inbox)
        branch.frontend.continue_from(self._door)
        branch.family = Family(os.dup(self._family.control))
        branch.processes.worker.take_place_of(self._worker)
        return branch

    def copy_into(self, branch: Supervision, channel: int, *pipes: int) -> int:
        """Give the branch its files and descriptors, resume its worker, and return that pid."""
        run, frontend, newborn = self._run, branch.frontend, self._newborn
        assert isinstance(frontend, Traps) and branch.processes
        copies = Copies(self._door.system.name_of, branch.scratch[0], run.terms.home)
        folders = [*zip(run.scratch, branch.scratch, strict=True)]
        folders += [(self._door.system.stand_ins, frontend.system.stand_ins)]
        folders += [(run.stage.upper, branch.stage.upper)] if run.stage and branch.stage else []
        copies.check_locks(self._worker)
        copies.check_mappings(newborn.process)
        for original, copy in folders:
            copies.copy_folder(original, copy)
        if run.stage and branch.stage:
            branch.stage.continue_from(run.stage, copies.paths)
        ledger, watched = branch.space.ledger, run.space.ledger.watched
        streams: dict[Identity | None, int] = {None: channel}
        streams |= zip(self._order.pipes, pipes, strict=True)
        for original_file, file in copies.replace_descriptors(newborn, frontend.listener, streams):
            entry = watched.get(original_file)
            ledger.watch(file, os.fstat(file), entry.path if entry else None)
        for number, whole in run.files.items():
            branch.files[number] = whole.copy_for(branch.space, copies.reopen, copies.status_of)
        ledger.sweep()
        ledger.share_open_files()
        frontend.listener.answer(newborn.call, 0)
        branch.copies = copies.paths
        return newborn.process.pid
