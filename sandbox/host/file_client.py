"""Connects one run or session to the supervisor that performs its file calls.

A supervisor is taken only when a file is first used. The application itself opens no file for a
script, since closing the file would release the application's own POSIX locks on it.
"""

import contextlib
import math
import os
import select
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .. import gil_fairness
from ..files.place import identity
from ..files.scratch import new_home, remove_tree
from ..protocol import supervision as said
from ..protocol.descriptors import Closed
from ..protocol.spinning import Spinner
from ..results import UnwrapError, refuse
from . import forks, supervisors
from .supervisors import Supervisor
from .worker import Worker

LOST = "The process that does the run's file calls has died"
_SECONDS_OF_SILENCE = 30  # past a run's deadline, after which its supervisor is taken to be stuck


class Step(NamedTuple):
    order: said.BeginStep
    warn: Callable[[str], None]
    ask_disk: Callable[[said.DiskUse], said.DiskRoom] | None = None


class FileClient:
    """Any thread may make a request. One thread begins and ends the steps."""

    def __init__(
        self,
        data: Any,
        describe: Callable[[], tuple[said.Attach, list[int]]],
        may_write: bool = True,
        is_staged: bool = False,
    ) -> None:
        """Create a client for the directory `data`. `describe` is called to attach a supervisor."""
        self.data, self.may_write, self.is_staged = data, may_write, is_staged
        self.meters = memoryview(bytearray(said.METERS_BYTES)).cast("d")
        self.home = ""
        self.is_lost = False  # true from the supervisor's death until `recover_from_loss`
        self.has_lost_stage = False
        self.has_open_files = False  # left by an earlier step, so this step must measure them
        self.has_processes = False  # left by an earlier step, so this step must resume them
        self._describe = describe
        self._lock = threading.RLock()
        self._supervisor: Supervisor | None = None
        self._step: Step | None = None
        self._adopted: weakref.ref[Worker] | None = None
        self._has_begun = self._is_closed = self._has_used_files = False
        self.shares_open_files = False  # between a session and a branch of it
        self._unanswered = 0
        self._spinner = Spinner()

    @property
    def is_attached(self) -> bool:
        return self._supervisor is not None

    @property
    def supervisor_pid(self) -> int | None:
        return supervisor.pid if (supervisor := self._supervisor) else None

    @property
    def has_served_files(self) -> bool:
        """Whether the present worker may hold a lock on a file of the data directory."""
        return bool(self._adopted) and (self._has_used_files or bool(self.meters[said.FILE_CALLS]))

    @property
    def has_forked(self) -> bool:
        return bool(self.meters[said.HAS_FORKED])

    @property
    def working_folder(self) -> str | None:
        """The script's working directory, if that is not the data directory."""
        is_elsewhere = self.meters[said.HAS_CHANGED_FOLDER]
        return self.request(said.Manage("working_folder"))[0] if is_elsewhere else None

    def set_deadline(self, deadline: float) -> None:
        self.meters[said.DEADLINE] = deadline

    def begin_step(self, step: Step) -> None:
        self._step, self._has_used_files = step, self.has_served_files
        for slot in (said.CAPABILITY_CALLS, said.FILE_CALLS, said.IMAGE_BYTES, said.GROWTH):
            self.meters[slot] = 0
        if self.has_open_files and self.shares_open_files:
            # If the supervisor has died, the step will report that.
            with contextlib.suppress(UnwrapError):
                self.request(said.Manage("pass_over_writes"))

    def spend_on_image(self, size: int) -> None:
        write_mb = self._step.order.write_mb if self._step else math.inf
        if self.meters[said.IMAGE_BYTES] + self.meters[said.GROWTH] + size > write_mb * (1 << 20):
            refuse("resource_limit", f"A run may write {write_mb:g} MB in all. Write less.")
        self.meters[said.IMAGE_BYTES] += size

    def serve(self, worker: Worker, describe: Callable[[bool], said.Adopt]) -> said.Link:
        """Have the supervisor serve a worker for the rest of the step.

        The caller must then attend to the link that is returned. `describe` is told whether the
        supervisor needs to be sent the worker's library.
        """
        with self._lock:
            supervisor = self._connect()
            try:
                if not (self._adopted and self._adopted() is worker):
                    started = worker.server.started
                    adoption = describe(supervisor.library_of is not started)
                    to_server = [worker.server.descriptor] if started.trapped else []
                    supervisor.orders.post(adoption, worker.for_supervisor + to_server)
                    self._adopted, supervisor.library_of = weakref.ref(worker), started
                self._send(supervisor, said.Serve())
            except BaseException:  # after Ctrl-C, the worker's descriptors will soon be closed
                self.note_lost()
                raise
            return supervisor.news

    def tell(self, order: object) -> None:
        """Send an order that has no answer."""
        with self._lock:
            self._send(self._connect(), order)

    def request(self, order: object, descriptors: Sequence[int] = ()) -> tuple[Any, list[int]]:
        """Send an order, and return its answer and the descriptors that came with the answer."""
        with self._lock:
            return self._exchange(self._connect(), order, descriptors)

    def stop_serving(self) -> bool:
        """Have no more of the worker's calls answered, and return whether it has a file open."""
        try:
            return bool(self.request(said.Manage("stop_serving"))[0])
        except UnwrapError:
            return True

    def end_step(self, end: said.EndStep) -> said.StepReport | None:
        """End the step and return its report, or None if it used no file or lost its supervisor."""
        with self._lock:
            try:
                supervisor = self._supervisor
                if not (supervisor and (self._has_begun or (end.ends_worker and self._adopted))):
                    return None
                self.set_deadline(math.inf)
                report: said.StepReport = self._exchange(supervisor, end)[0]
                self._drop_news(supervisor)
            except UnwrapError:
                return None
            finally:
                self._step, self._has_begun = None, False
            self.has_open_files = report.has_open_files and not end.ends_worker
            self.has_processes = report.has_processes and not end.ends_worker
            if end.ends_worker:
                self._adopted = None
                self.meters[said.HAS_CHANGED_FOLDER] = self.meters[said.HAS_FORKED] = 0
            return report

    def branch(self, twin: "FileClient", worker: Worker) -> int:
        """Hand the worker's copy to the new client `twin` as `worker`, and return its pid."""
        original = self._adopted and self._adopted()
        if not (original and self._supervisor):
            refuse("io_error", "its copy did not start")
        identity_of_both = self._supervisor.identity  # the application may have changed its own
        pipes = [identity(os.fstat(pipe)) for pipe in original.output_pipes]
        order = said.Branch(worker.number, new_home(), pipes)
        with forks.postponed, contextlib.ExitStack() as theirs:
            streams = [theirs.enter_context(worker.far_end).fileno(), *worker.new_output_pipes()]
            for pipe in streams[1:]:
                theirs.callback(os.close, pipe)
            supervisor = Supervisor(lambda *ends: self.request(order, [*ends, *streams])[0])
            supervisor.library_of, supervisor.identity = worker.server.started, identity_of_both
            twin._supervisor, twin.meters, twin.home = supervisor, supervisor.meters, order.home
            forks.watch(twin)
        twin._adopted, twin.has_processes = weakref.ref(worker), True
        twin.has_open_files = self.has_open_files
        twin.shares_open_files = self.shares_open_files = not self.is_staged
        twin._has_used_files, twin.has_lost_stage = self.has_served_files, self.has_lost_stage
        twin._unanswered = 1  # the new supervisor reports the copy's pid without being asked
        return int(twin._await_answer(supervisor)[0])

    def note_lost(self) -> None:
        with self._lock:
            if supervisor := self._release():
                self.is_lost, self.has_lost_stage = True, self.is_staged
                supervisor.close()
                remove_tree(self.home)

    def recover_from_loss(self, warn: Callable[[str], None]) -> None:
        """Have a new supervisor keep the old contents of the files that the step destroyed."""
        self.is_lost, self._step = False, Step(said.BeginStep(0, 0, 0, False), warn)
        with contextlib.suppress(UnwrapError):
            self.request(said.Manage("recover"))
        self.end_step(said.EndStep(has_failed=False, ends_worker=False))
        self.is_lost = False

    def close(self) -> None:
        self._is_closed = True
        with self._lock:
            is_idle = not (self._has_begun or self._unanswered or self._adopted)
            if (supervisor := self._supervisor) and is_idle:
                with contextlib.suppress(UnwrapError):
                    self._send(supervisor, said.Detach())
                    self._release()
                    supervisors.give_back(supervisor)
            self.note_lost()

    def after_fork(self) -> None:
        """Drop the supervisor, which belongs to the parent, as do the stage and scratch space."""
        self._lock = threading.RLock()
        self.has_lost_stage |= self._release() is not None and self.is_staged

    def _release(self) -> Supervisor | None:
        supervisor, self._supervisor, self._adopted = self._supervisor, None, None
        self._has_begun, self.has_open_files, self._unanswered = False, False, 0
        self.has_processes = False
        self.meters = memoryview(bytearray(said.METERS_BYTES)).cast("d")
        return supervisor

    def _connect(self) -> Supervisor:
        if self._is_closed:
            refuse("io_error", "The run that opened this file has ended. Open it again.")
        if self.is_lost:
            refuse("io_error", f"{LOST}.")
        try:
            supervisor = self._supervisor or self._attach()
            if self._step and not self._has_begun:
                self._has_begun = True
                supervisor.orders.post(self._step.order)
        except BaseException:  # after Ctrl-C, the supervisor may have missed an order
            self.note_lost()
            raise
        return supervisor

    def _attach(self) -> Supervisor:
        try:
            supervisor = supervisors.take()
        except OSError as error:
            refuse("resource_limit", f"The host can't use files now: {error.strerror}. Try later.")
        # Another thread may set the deadline at any moment, so it is checked after the switch.
        own, supervisor.meters[:] = self.meters, self.meters
        self._supervisor, self.meters = supervisor, supervisor.meters
        if not own[said.DEADLINE]:
            self.set_deadline(0)
        forks.watch(self)
        attachment, descriptors = self._describe()
        self.home = attachment.home
        supervisor.orders.post(attachment, descriptors)
        return supervisor

    def _send(
        self,
        supervisor: Supervisor,
        order: object,
        descriptors: Sequence[int] = (),
        is_answered: bool = False,
    ) -> None:
        try:
            self._unanswered += is_answered
            supervisor.orders.send(order, descriptors)
        except BaseException as error:  # after Ctrl-C, half of a message may have gone
            self.note_lost()
            if isinstance(error, OSError):
                refuse("io_error", f"{LOST}.")
            raise

    def _exchange(
        self, supervisor: Supervisor, order: object, descriptors: Sequence[int] = ()
    ) -> tuple[Any, list[int]]:
        self._send(supervisor, order, descriptors, is_answered=True)
        return self._await_answer(supervisor)

    def _await_answer(self, supervisor: Supervisor) -> tuple[Any, list[int]]:
        given: list[int] = []
        while self._unanswered:  # several answers are due if Ctrl-C interrupted an earlier wait
            for descriptor in given:
                os.close(descriptor)
            is_in_time = self._wait_for(supervisor.orders)
            try:
                if not is_in_time:
                    raise Closed
                message, given = supervisor.orders.receive()
                if isinstance(message, said.DiskUse):
                    supervisor.orders.send(self.answer_on_disk(message))
                    continue
                self._unanswered -= 1
            except BaseException as error:
                self.note_lost()
                if isinstance(error, (Closed, OSError)):
                    refuse("io_error", f"{LOST}.")
                raise
            for warning in message.warnings if self._step else ():
                self._step.warn(warning)  # type: ignore[union-attr]
        if message.refusal:
            raise UnwrapError(*message.refusal)
        return message.value, given

    def answer_on_disk(self, use: said.DiskUse) -> said.Reply:
        return said.Reply(self._step.ask_disk(use) if self._step and self._step.ask_disk else None)

    def _wait_for(self, link: said.Link) -> bool:
        poller, began = select.poll(), time.monotonic()
        poller.register(link.socket, select.POLLIN)
        if link.has_unread or (gil_fairness.is_alone() and self._spinner.watch(poller)):
            return True
        while not poller.poll(1000):
            deadline = max(self.meters[said.DEADLINE], began) if self._has_begun else math.inf
            if time.monotonic() > deadline + _SECONDS_OF_SILENCE:
                return False
        return True

    def _drop_news(self, supervisor: Supervisor) -> None:
        """Discard the questions that the step left unanswered. The supervisor has given them up."""
        poller = select.poll()
        poller.register(supervisor.news.socket, select.POLLIN)
        with contextlib.suppress(Closed):
            while supervisor.news.has_unread or poller.poll(0):
                supervisor.news.receive()
