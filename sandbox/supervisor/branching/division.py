"""Divides one session's supervision in two. Half of it runs before the clone, and half in it."""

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
    """The error's own text may name a path of the host."""
    try:
        yield
    except OSError as error:
        refuse("io_error", f"its files or its process could not be copied: {error.strerror}")


class Division:
    def __init__(self, run: Supervision, order: said.Branch) -> None:
        """Take the worker's copy out of the session. From then on it dies with `close`."""
        door, server = run.door, run.server
        if not (isinstance(door, Traps) and door.birth and server and run.processes):
            refuse("io_error", "its copy did not start")
        self._run, self._order, self._door, self._server = run, order, door, server
        self._worker = run.processes.worker
        self._newborn = door.birth.check()
        pid = self._newborn.process.pid
        run.core.release()
        if not run.family:
            listener = door.listener
            run.family, listener.inbox = Family.start(listener.descriptor, server, self._worker.pid)
        self._family = run.family
        server.order(messages.Order(messages.TAKE_BRANCH, order.worker, pid=pid))
        self._inbox = run.family.add(pid)
        door.birth.release()

    def close(self) -> None:
        """Call this on the session's side. The clone, if there is one, has its own descriptors."""
        os.close(self._inbox)
        self._newborn.process.close()

    def new_supervision(self, make: Callable[[said.Attach, list[int]], Supervision]) -> Supervision:
        """Return the branch's, which holds no descriptor that the session's does."""
        run, process = self._run, self._newborn.process
        twin = make(run.terms._replace(home=self._order.home), [*map(os.dup, run.descriptors)])
        adoption, library = run.adoption
        held = self._door.listener.descriptor, *process.descriptors, self._server.descriptor
        twin.adopt(adoption._replace(pid=process.pid), [*map(os.dup, held)], library)
        assert isinstance(twin.door, Traps) and twin.processes
        twin.door.listener.inbox = os.dup(self._inbox)
        twin.door.continue_from(self._door)
        twin.family = Family(os.dup(self._family.control))
        twin.processes.worker.take_place_of(self._worker)
        return twin

    def copy_into(self, twin: Supervision, channel: int, *pipes: int) -> int:
        """Give the branch its files and descriptors, let it go on, and return its pid."""
        run, door, newborn = self._run, twin.door, self._newborn
        assert isinstance(door, Traps) and twin.processes
        copies = Copies(self._door.system.name_of, twin.scratch[0])
        folders = [*zip(run.scratch, twin.scratch, strict=True)]
        folders += [(self._door.system.stand_ins, door.system.stand_ins)]
        folders += [(run.stage.upper, twin.stage.upper)] if run.stage and twin.stage else []
        copies.check_locks(self._worker)
        copies.check_mappings(newborn.process, run.terms.home)
        for original, copy in folders:
            copies.copy_folder(original, copy)
        if run.stage and twin.stage:
            twin.stage.continue_from(run.stage, copies.paths)
        ledger, watched = twin.space.ledger, run.space.ledger.watched
        streams: dict[Identity | None, int] = {None: channel}
        streams |= zip(self._order.pipes, pipes, strict=True)
        for original_file, file in copies.replace_descriptors(newborn, door.listener, streams):
            entry = watched.get(original_file)
            ledger.watch(file, os.fstat(file), entry.path if entry else None)
        for number, whole in run.files.items():
            twin.files[number] = whole.copy_for(twin.space, copies.reopen, copies.status_of)
        ledger.sweep()
        door.listener.answer(newborn.call, 0)
        twin.copies = copies.paths
        return newborn.process.pid
