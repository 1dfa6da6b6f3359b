"""The state that a supervisor holds for one run or session, from `Attach` to `Detach`.

A `Supervision` builds the workspace and the frontend, carries out the application's orders, and
runs the periodic checks that enforce the limits on disk and memory.
"""

import contextlib
import copy
import math
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..files import openers, pending
from ..files.changes import MOST_CHANGES
from ..files.errors import explained
from ..files.ledger import MB
from ..files.members import Members
from ..files.mounts import REMOVED, MountTable
from ..files.pending import Pending
from ..files.place import DataRoot, Identity, Root, identity
from ..files.scratch import Scratch, remove_tree
from ..files.whole_file import WholeFile
from ..files.workspace import Workspace
from ..paths import DATA_ROOT, SCRATCH_ROOTS, after_move
from ..protocol import supervision as said
from ..results import refuse
from .affinity import SharedCore
from .file_calls import FileCalls
from .gate import Gate
from .processes.process import Process
from .processes.server_line import ForkServerLink
from .processes.table import ProcessTable
from .processes.watch import ProcessWatch
from .system.library import Library
from .traps import Traps

if TYPE_CHECKING:
    from ..files.staging.stage import Stage
    from .untrapped import Untrapped

_SECONDS_BETWEEN_CHECKS = 0.004
_CHECKS_BETWEEN_SWEEPS = 16  # a check measures open files; a sweep also finds closed ones
_MOST_EXCESS = 40 * MB  # past this, the worker is killed without waiting for the application


class Supervision:
    def __init__(
        self,
        terms: said.Attach,
        descriptors: list[int],
        meters: "memoryview[float]",
        ask_host: Callable[[Any], Any],
        tell_host: Callable[[Any], None],
    ) -> None:
        self.frontend: Traps | Untrapped | None = None
        self.is_in_a_step = self.is_serving = self._branches = self._is_command = False
        self.copies: dict[Identity, str] = {}  # in a branch, the host path of each file's copy
        self.router: int | None = None  # its control socket, once the session has been forked
        self.processes: ProcessTable | None = None  # while there is a worker
        self._watch: ProcessWatch | None = None
        self.server: ForkServerLink | None = None
        self._next_file_check = math.inf
        self.terms, self.descriptors, self._meters = terms, descriptors, meters
        self._ask_host, self._tell_host = ask_host, tell_host
        self._umask = os.umask(0o022) if terms.umask is None else terms.umask
        os.umask(self._umask)
        self._real = DataRoot(descriptors[0], *terms.data)
        self.stage: Stage | None = None
        if terms.is_staged:
            from ..files.staging import stage  # imported late, since most runs have no stage

            self.stage = stage.Stage(self._real, terms.home, self._check_time)
        self.scratch = [Scratch(terms.home, point) for point in SCRATCH_ROOTS if terms.home]
        mounts = zip(terms.mounts.items(), descriptors[1:], strict=True)
        others = [Root(each, point, folder.host_paths) for (point, folder), each in mounts]
        table = MountTable(self.stage or self._real, [*self.scratch, *others], terms.aliases)
        self.space = Workspace(table, self._check_time)
        self.space.pending = Pending(self._real, self._check_time, keeps_old=terms.keeps_old)
        self.space.on_rename = self._follow_rename
        self.space.on_folder_removed = self._follow_removal
        self._gate = Gate(terms, meters, ask_host, self._stop)
        self._calls = FileCalls(self.space, self._gate, self._limit_file_size)
        self.files: dict[int, WholeFile] = {}
        self._other_spaces: dict[Identity, Workspace] = {}
        self._exceeded: said.Exceeded | None = None
        self._checks = 0
        self.core = SharedCore(self._schedule_check)

    # The application's orders.

    def adopt(self, worker: said.Adopt, descriptors: list[int], library: Library) -> None:
        """Take charge of a worker. The first descriptor is its seccomp listener or its socket."""
        self.adoption = worker, library
        process = Process(worker.pid, *descriptors[1:3])
        process.umask, process.on_entering = self._umask, self._publish_folder
        pids = self.space.ledger.processes
        self.processes = table = ProcessTable(process, worker.processes, worker.threads, pids)
        table.on_first_fork = self._publish_fork
        if worker.trapped:
            self.server = server = ForkServerLink(descriptors[3])
            process.borrow_memory = server.open_memory
            self.frontend = Traps(
                worker,
                descriptors[0],
                table,
                library,
                self._calls,
                self.core,
                self.terms.home,
                lambda: self._stop("", is_of_memory=True),
            )
            self._watch = self.frontend.watch
        else:
            from .untrapped import Untrapped

            self.frontend = Untrapped(descriptors[0], process, self._calls)

    def serve(self) -> None:
        """Serve the worker's calls for the rest of the step."""
        self.is_serving = True
        if isinstance(self.frontend, Traps):
            self.frontend.begin_step(branches=self._branches, is_command=self._is_command)

    def begin_step(self, step: said.BeginStep) -> None:
        ledger = self.space.ledger
        ledger.begin(step.write_mb, step.files)
        ledger.spent_elsewhere = lambda: self._meters[said.IMAGE_BYTES]
        ledger.ask_disk = self._ask_host if step.shares_disk else None
        self._gate.begin(step.calls, step.asks)
        self.is_in_a_step, self._branches = True, step.branches
        self._is_command = step.is_command
        self._limit_file_size()

    def end_step(self, end: said.EndStep) -> said.StepReport:
        ledger, self._next_file_check = self.space.ledger, math.inf
        self.is_in_a_step = self.is_serving = False
        self.core.release()
        if isinstance(self.frontend, Traps):
            self.frontend.end_step(ends_children=end.ends_worker or end.was_stopped)
        if end.ends_worker:
            while self.files:
                self.files.popitem()[1].abandon()
        for file in self.files.values():
            file.outlast_step()
        ledger.sweep()
        if self.stage and not end.ends_worker:
            self.stage.drop_untouched(keep=self._open_staged_files().values())
        exceeded = self._exceeded
        if not exceeded and (shortage := ledger.shortage()):
            exceeded = said.Exceeded(shortage)
        ledger.ask_disk = None
        for space in (self.space, *self._other_spaces.values()):
            for warning in space.pending.finish(has_failed=end.has_failed or bool(exceeded)):
                self.space.warn(warning)
        cause, self.space.warning_on_failure = self.space.warning_on_failure, ""
        if cause and end.has_failed:
            self.space.warn(cause)
        if ledger.changes.is_truncated:
            self.space.warn(f"Only the first {MOST_CHANGES} changes are listed.")
        changes, use = ledger.changes, ledger.disk_use()
        use = use._replace(unnamed=0) if end.ends_worker else use
        usage = self.frontend.usage if isinstance(self.frontend, Traps) else None
        report = said.StepReport(
            changes.written(),
            changes.changes(),
            self._gate.log,
            exceeded,
            use,
            bool(ledger.watched),
            bool(self.router or (self._watch and self._watch.has_begun)),
            usage.cpu_seconds if usage else 0,
            usage.peak if usage else 0,
        )
        self._gate.begin(0)
        self._exceeded = None
        ledger.begin(ledger.write_mb, ledger.most_files)
        if end.ends_worker:
            self._dismiss_worker()
        elif self.processes:
            with contextlib.suppress(OSError):  # the worker has been killed
                self.processes.worker.threads.release_stacks()
            # The next step may write to an open file before the supervisor hears of that step.
            self.processes.limit_file_size(ledger.size_limit())
        return report

    def use(self, order: said.Use, descriptors: list[int]) -> object:
        """Run a method of `Members` for a call of `fs` or of a reader."""
        process = self.processes and self.processes.worker
        os.umask(process.umask if process else self._umask)
        space = self.space
        if order.elsewhere:
            space = self._space_for(order.elsewhere, descriptors[0])
        elif process and process.folder != DATA_ROOT and not order.from_the_top:
            space = copy.copy(space)
            space.folder = process.folder
        try:
            return getattr(Members(space, self.files), order.method)(*order.arguments)
        finally:
            if self.space.ledger.watched and self.is_in_a_step:
                self._limit_file_size()

    def detach(self) -> None:
        """Release everything. If a step is under way, the application has died, so fail it."""
        try:
            if self.is_in_a_step:
                self.kill_processes()
                self.space.ledger.ask_disk = None
                self.end_step(said.EndStep(has_failed=True, ends_worker=True))
        finally:
            for file in self.files.values():
                file.abandon()
            self._dismiss_worker()
            for space in (self.space, *self._other_spaces.values()):
                space.close()
            if self.stage:
                self.stage.clear()
            remove_tree(self.terms.home)
            for descriptor in self.descriptors:
                os.close(descriptor)

    # The methods that a `Manage` order may name.

    def working_folder(self) -> str:
        return self.processes.worker.folder if self.processes else DATA_ROOT

    def path_of_copy(self, original: Identity) -> str | None:
        """Return the script's path for this branch's copy of a session's file, if there is one."""
        path = self.copies.get(original)
        return path and self.space.mounts.path_of(path)

    def pass_over_writes(self) -> None:
        self.space.ledger.pass_over_writes()
        self._limit_file_size()

    def left_to_others(self) -> list[Identity]:
        return self.space.ledger.left_to_others()

    def stop_serving(self) -> bool:
        """Answer no more of the worker's calls, and return whether it still has a file open."""
        self.is_serving = False
        self.core.release()
        ledger = self.space.ledger
        ledger.sweep()  # this also finds a written file that is only mapped, or is in transit
        worker = self.processes and self.processes.worker
        return bool(ledger.watched) or not worker or openers.has_any_open(worker.pid)

    def kill_processes(self) -> None:
        if self._watch:
            self._watch.end_step(ends_children=True)
        if self.processes:
            self.processes.kill_all()

    def recover(self) -> None:
        """Clean up what killed processes left in the data directory, and finish their commits."""
        from ..files.staging import journal

        with explained("what a killed run left"):
            for warning in pending.recover(self._real):
                self.space.warn(warning)
        os.umask(self._umask)
        journal.recover(self._real)

    def review(self, method: str, *arguments: object) -> object:
        from ..files.staging import review

        with explained("the staged changes"):
            return getattr(review, method)(self.stage, *arguments)

    def commit(self) -> None:
        """Commit the stage. Files that are still open for writing also stay staged."""
        from ..files.staging.commit import commit

        assert self.stage
        os.umask(self._umask)
        with explained("the staged changes"):
            commit(self.stage, self.space.ledger.processes, self._umask)
            self.stage.clear(keep=list(self._open_staged_files().values()))

    def discard(self) -> list[Identity]:
        """Empty the stage, and return the staged files that are still open for writing."""
        assert self.stage
        still_open = list(self._open_staged_files())
        for key in still_open:
            self.space.ledger.watched[key].path = None
        self.stage.clear()
        return still_open

    # Watching the run.

    @property
    def next_check(self) -> float:
        return min(self._next_file_check, self._watch.next_check if self._watch else math.inf)

    def check(self) -> None:
        now = time.monotonic()
        if self._watch and self._watch.next_check <= now:
            self._watch.check(self._meters[said.DEADLINE])
        if self._next_file_check <= now:
            self._check_files()

    def _check_files(self) -> None:
        """Measure the files that are being written, and stop the run if they grow too much."""
        ledger, self._checks, self._next_file_check = self.space.ledger, self._checks + 1, math.inf
        self.core.release()
        if self._checks % _CHECKS_BETWEEN_SWEEPS:
            for entry in ledger.watched.values():
                ledger.measure(entry)
        if not self._checks % _CHECKS_BETWEEN_SWEEPS or ledger.shortage():
            ledger.sweep()
            if message := ledger.shortage():
                self._stop(message)
                if self.processes and ledger.growth > ledger.write_mb * MB + _MOST_EXCESS:
                    self.processes.kill_all()
        self._limit_file_size()

    def _publish_fork(self) -> None:
        self._meters[said.HAS_FORKED] = True

    def _publish_folder(self) -> None:
        self._meters[said.HAS_CHANGED_FOLDER] = self.working_folder() != DATA_ROOT

    def _limit_file_size(self) -> None:
        """Publish the growth, update RLIMIT_FSIZE, and schedule a check if any file is open."""
        ledger = self.space.ledger
        self._meters[said.GROWTH] = ledger.growth
        if self.processes:
            self.processes.limit_file_size(0 if self._exceeded else ledger.size_limit())
        if ledger.watched:
            self._schedule_check()

    def _schedule_check(self) -> None:
        if self._next_file_check == math.inf:
            self._next_file_check = time.monotonic() + _SECONDS_BETWEEN_CHECKS

    def _stop(self, message: str, is_of_memory: bool = False) -> None:
        """Refuse further file calls, and tell the application to stop the run."""
        if not self._exceeded:
            self._exceeded, self._gate.is_stopped = said.Exceeded(message, is_of_memory), True
            self._tell_host(self._exceeded)

    def _check_time(self) -> None:
        """Run any check that is due during long work, and raise once the deadline has passed."""
        if self.is_in_a_step:
            if (now := time.monotonic()) >= self.next_check:
                self.check()
            if now >= self._meters[said.DEADLINE]:
                refuse("resource_limit", "The run's time is up.")

    def _follow_rename(self, old: str, new: str) -> None:
        for file in self.files.values():
            file.follow_rename(old, new)
        for process in self.processes.by_pid.values() if self.processes else ():
            process.enter(after_move(process.folder, old, new))

    def _follow_removal(self, folder: str) -> None:
        for process in self.processes.by_pid.values() if self.processes else ():
            if process.folder == folder:
                process.enter(folder + REMOVED)

    def _dismiss_worker(self) -> None:
        parts, router = (self.processes, self.frontend, self.server), self.router
        self.processes = self.frontend = self.server = self._watch = self.router = None
        for part in filter(None, parts):
            part.close()
        if router:
            os.close(router)
        self.space.ledger.close()
        for scratch in self.scratch:
            scratch.remove()

    def _open_staged_files(self) -> dict[Identity, str]:
        self.space.ledger.sweep()
        watched = self.space.ledger.watched.items()
        return {key: entry.path for key, entry in watched if entry.path and entry.path[0] != "/"}

    def _space_for(self, folder: said.Folder, descriptor: int) -> Workspace:
        """Return the workspace for another data directory, which shares this run's ledger."""
        if (key := identity(os.fstat(descriptor))) in self._other_spaces:
            os.close(descriptor)
        else:
            self.descriptors.append(descriptor)
            mounts = MountTable(DataRoot(descriptor, *folder))
            space = self._other_spaces[key] = Workspace(mounts, self._check_time)
            space.ledger, space.warnings = self.space.ledger, self.space.warnings
        return self._other_spaces[key]
