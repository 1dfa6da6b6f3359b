"""Splits a session's `Supervision` in two.

A `Division` is created before the supervisor clones itself. The original then calls `close`, and
the clone calls `new_supervision` and `copy_into`.
"""

import contextlib
import os
import resource
import socket
from collections.abc import Callable, Iterator

from ...files.place import Identity
from ...protocol import messages
from ...protocol import supervision as said
from ...protocol.descriptors import send_with_descriptors
from ...results import refuse
from ..listener import Listener
from ..processes.groups import new_tether
from ..processes.server_line import ForkServerLink
from ..supervision import Supervision
from ..traps import Traps
from .copies import Copies
from .router import MARK, ROUTE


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
        self._run, self._order, self._frontend, self._server = run, order, frontend, server
        self._worker = run.processes.worker
        self._newborn = frontend.birth.check()
        pid = self._newborn.process.pid
        run.core.release()
        if not run.router:
            listener = frontend.listener
            run.router, listener.inbox = _start_router(listener, server, self._worker.pid)
        self._router = run.router
        server.order(messages.Order(messages.TAKE_BRANCH, order.worker, pid=pid))
        self._inbox = _add_route(run.router, pid)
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
        held = self._frontend.listener.descriptor, *process.descriptors, self._server.descriptor
        branch.adopt(adoption._replace(pid=process.pid), [*map(os.dup, held)], library)
        assert isinstance(branch.frontend, Traps) and branch.processes
        branch.frontend.listener.inbox = os.dup(self._inbox)
        branch.frontend.continue_from(self._frontend)
        branch.router = os.dup(self._router)
        branch.processes.worker.take_place_of(self._worker)
        return branch

    def copy_into(self, branch: Supervision, channel: int, *pipes: int) -> int:
        """Give the branch its files and descriptors, resume its worker, and return that pid."""
        run, frontend, newborn = self._run, branch.frontend, self._newborn
        assert isinstance(frontend, Traps) and branch.processes
        copies = Copies(self._frontend.system.name_of, branch.scratch[0], run.terms.home)
        folders = [*zip(run.scratch, branch.scratch, strict=True)]
        folders += [(self._frontend.system.stand_ins, frontend.system.stand_ins)]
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


def _start_router(listener: Listener, server: ForkServerLink, worker: int) -> tuple[int, int]:
    """Start a router on the listener. Return its control socket, and the worker's inbox."""
    near, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with near, far, contextlib.ExitStack() as on_failure:
        on_failure.callback(os.close, inbox := _add_route(near.fileno(), worker))
        server.order(messages.Order(messages.ROUTE, 0), listener.descriptor, far.fileno())
        on_failure.pop_all()
        return near.detach(), inbox


def _add_route(router: int, worker: int) -> int:
    """Add a route, and return its inbox: a pipe of calls, whose closing kills the worker."""
    resource.prlimit(worker, MARK, (worker, resource.getrlimit(MARK)[1]))
    inbox, far = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    ends = far, *new_tether(worker)
    try:
        with socket.socket(fileno=os.dup(router)) as control:
            send_with_descriptors(control, ROUTE.pack(worker), *ends)
    except BaseException:
        os.close(inbox)
        raise
    finally:
        for end in ends:
            os.close(end)
    return inbox
