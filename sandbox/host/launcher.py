"""Starts a fork server, and sends it orders."""

import contextlib
import errno
import fcntl
import importlib.util
import itertools
import os
import select
import signal
import socket
import subprocess
import sys
import time
import weakref
from collections.abc import Callable

from .. import procfs
from ..files.scratch import new_home, remove_tree
from ..protocol import messages
from ..protocol.channel import Channel, Expired
from ..protocol.descriptors import NO_SIGPIPE, Closed, send_with_descriptors
from ..protocol.messages import Answer, Order, Recipe
from . import forks

START_SECONDS = 60.0  # a start takes a fraction of a second, unless the machine is overloaded
_PAUSE_AFTER_SECONDS = 0.02
PACKAGE_FOLDER = os.path.abspath(os.path.join(__file__, "..", "..", ".."))

# The process starts without `site`, so that none of the application's code runs. This line imports
# capsand by its path instead.
_BOOT = (
    "import gc, sys; gc.disable();"  # imports leave little garbage, so `main` enables it later
    "package = sys.modules['capsand'] = type(sys)('capsand');"
    "package.__path__ = sys.argv[1:2];"
    "from capsand.sandbox.{} import main; main()"
)


def command_for(module: str) -> list[str]:
    """Return the command that calls a module's `main`. `PACKAGE_FOLDER` must follow it."""
    options = ["-I", "-S", "-X", "utf8", *(["-B"] if sys.dont_write_bytecode else [])]
    return [sys.executable, *options, "-c", _BOOT.format(module)]


class ConfinementError(RuntimeError):
    """The sandbox can't be set up on this machine. No script has run."""


class Unforkable(Exception):
    """A module can't be preloaded, so each worker must import it. The message is its name."""


def cannot_confine(cause: str) -> ConfinementError:
    return ConfinementError(
        f"capsand can't set up its kernel sandbox here: {cause}. Use Linux with seccomp, on "
        'x86-64 or arm64. Or pass isolation="process" (--isolation process) to run scripts with '
        "limits and the language policy, but no kernel boundary."
    )


def package_folders(names: tuple[str, ...]) -> list[str]:
    """Return the folder of each named package that is installed, or the file of a lone module."""
    specs = [spec for name in names if (spec := importlib.util.find_spec(name)) and spec.origin]
    return [(spec.submodule_search_locations or [str(spec.origin)])[0] for spec in specs]


def are_installed(names: tuple[str, ...]) -> bool:
    return len(package_folders(names)) == len(names)


def homes_of(names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the folders from which the named packages can be imported."""
    return tuple(map(os.path.dirname, package_folders(names)))


def _hold_new_folder(on_failure: contextlib.ExitStack) -> tuple[str, int]:
    """Make the real working directory of workers that run programs. Return its path and descriptor.

    Supervisors put links there for `execve`. The lock keeps systemd-tmpfiles from removing the
    folder.
    """
    os.mkdir(path := new_home(), 0o700)
    on_failure.callback(remove_tree, path)
    descriptor = os.open(path, os.O_RDONLY)
    on_failure.callback(os.close, descriptor)
    with contextlib.suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_SH)
    return path, descriptor


class ForkServer:
    def __init__(self, recipe: Recipe) -> None:
        if recipe.isolation == "kernel" and sys.platform != "linux":
            raise cannot_confine(f"this is {sys.platform}, not Linux")
        self.pool_size = recipe.pool_size
        self._numbers = itertools.count(1)
        self._report_lock = forks.lock()
        with forks.postponed, contextlib.ExitStack() as on_failure:
            self._control, theirs = socket.socketpair()
            on_failure.callback(self._control.close)
            on_failure.callback(theirs.close)
            theirs.setblocking(True)
            self._folder = _hold_new_folder(on_failure) if recipe.programs else None
            self._process = subprocess.Popen(
                [*command_for("server.main"), PACKAGE_FOLDER],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env={},
                cwd=self._folder[0] if self._folder else "/",
                start_new_session=True,  # it gets no terminal, and its own process group to kill
            )
            theirs.close()
            forks.watch(self)
            on_failure.pop_all()
        try:
            self.started = self._await_start(recipe)
        except BaseException:
            self.close()
            raise
        self._control.settimeout(START_SECONDS)

    def _await_start(self, recipe: Recipe) -> messages.Started:
        channel = Channel(self._control)
        channel.deadline = time.monotonic() + START_SECONDS
        assert self._process.stderr
        with self._process.stderr as stderr:
            try:
                channel.send_frame(messages.frame(recipe))
                answer = messages.recognize(channel.receive())
            except (Closed, Expired):
                self.close()
                said = stderr.read().decode(errors="replace").strip()[-2000:] or "no message"
                raise ConfinementError(
                    f"capsand's fork server did not start. {sys.executable} must be a Python "
                    f"that runs with an empty environment. It said: {said}"
                ) from None
        match answer:
            case messages.Started():
                return answer
            case messages.Unforkable(module):
                raise Unforkable(module)
            case messages.Unloadable(cause, needs_landlock):
                raise (ConfinementError if needs_landlock else ValueError)(cause)
        raise cannot_confine(answer.cause)

    def plan(self) -> "Worker":
        """Return the handle of a future worker, for `fork`."""
        return Worker(self, next(self._numbers))

    def fork(self, worker: "Worker") -> None:
        """Order a worker. If the order can't be sent, the worker's socket shows as closed."""
        order = messages.ORDER.pack(*Order(messages.FORK, worker.number))
        try:
            send_with_descriptors(self._control, order, worker.far_end.fileno())
        except OSError as error:
            worker.lacks_a_descriptor = error.errno == errno.EMFILE
        finally:
            worker.far_end.close()

    @property
    def descriptor(self) -> int:
        return self._control.fileno()

    def order(
        self, action: bytes, number: int, seconds: float = 0, memory_mb: int = 0, grace: float = 0
    ) -> None:
        order = Order(action, number, seconds, min(memory_mb, 1 << 40), grace)
        try:
            self._control.sendall(messages.ORDER.pack(*order), NO_SIGPIPE)
        except ConnectionError:
            self._kill_all()  # unconfined workers do not die with their server
        except OSError:
            return

    def ask(self, action: bytes, number: int, otherwise: int = 0) -> Answer:
        """Send an order and return its answer. If the server is dead, the value is `otherwise`."""
        with self._report_lock, contextlib.suppress(OSError):
            self.order(action, number)
            while report := self._control.recv(messages.ANSWER.size):
                answer = Answer(*messages.ANSWER.unpack(report))
                # Any other answer belongs to a call that Ctrl-C interrupted.
                if answer.worker == number:
                    return answer
        return Answer(number, otherwise)

    def is_alive(self) -> bool:
        """Check without reaping, so that `close` can still kill a dead server's process group."""
        if self._control.fileno() < 0:
            return False
        poller = select.poll()
        poller.register(self._control, select.POLLHUP)
        return not poller.poll(0)

    def close(self) -> None:
        """End the server and all its workers."""
        if self._control.fileno() < 0:
            return
        if self.is_alive():
            with contextlib.suppress(OSError):
                self._control.shutdown(socket.SHUT_WR)
                self._control.settimeout(1)
                # Wait while it reaps its workers, so that none is left to init.
                self._control.recv(1)
        self._control.close()
        self._kill_all()
        self._process.wait()
        if self._folder:
            remove_tree(self._folder[0])
            os.close(self._folder[1])

    def after_fork(self) -> None:
        """Close the child's copy of the socket, so that the server still dies with the parent."""
        self._control.close()
        self._process.returncode = 0
        if folder := self._folder:
            self._folder = None
            os.close(folder[1])

    def _kill_all(self) -> None:
        # Once it is reaped, its pid may belong to another process.
        if self._process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)


class Worker:
    """The host's handle of one confined process, which does one job."""

    def __init__(self, server: ForkServer, number: int) -> None:
        with forks.postponed:
            connection, self.far_end = socket.socketpair()
            self.channel = Channel(connection)
            forks.watch(self)
        if self.far_end.gettimeout() is not None:  # from socket.setdefaulttimeout
            self.far_end.setblocking(True)
        self.server = server
        self.number = number
        self.lacks_a_descriptor = False  # if true, the fork could not be ordered
        self.report: object = None  # its first message, once that has been read
        self.memory_mb = 0  # if set, the server kills the worker when it holds more
        self.grace = 0.0  # the server sends the stop signal this long before the deadline
        self._ending: Answer | None = None
        self.when_closed: Callable[[], object] = int
        self._pause_due = 0.0
        self._received: list[int] = []
        self.channel.inbox = self._received if server.pool_size else None
        ends = connection, self.far_end
        self._release = weakref.finalize(self, _release, server, number, self._received, *ends)

    @property
    def output_pipes(self) -> list[int]:
        return self._received[:2]

    @property
    def for_supervisor(self) -> list[int]:
        """The descriptors for a supervisor. The first is readable while a call is waiting."""
        return self._received[2:]

    def take_up_descriptors(self) -> None:
        """Wait for the descriptors that a worker sends with its first job. Accept no later ones."""
        if self.channel.inbox is not None:
            self.channel.receive_body()
            # The kernel drops descriptors if the host has no room for them.
            if len(self.for_supervisor) < (3 if self.server.started.trapped else 1):
                raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
            self.channel.inbox = None

    def new_output_pipes(self) -> list[int]:
        """Make the output pipes of a branch, and return their writing ends."""
        self.channel.inbox, ends = None, []
        for _ in range(2):
            reading, writing = os.pipe()
            self._received.append(reading)
            ends.append(writing)
        return ends

    def allow(self, allowance: messages.Allowance, file: int | None = None) -> None:
        """Send the limits, before the first frame. If the worker is dead, that frame will fail."""
        data = pack_allowance(allowance)
        with contextlib.suppress(ConnectionError):
            if file is None:
                self.channel.socket.send(data, NO_SIGPIPE)
            else:
                send_with_descriptors(self.channel.socket, data, file)

    def set_deadline(self, deadline: float) -> None:
        """Set the deadline, which both the host and the fork server enforce.

        Telling the server costs a message. A session's quick step can skip it, because the pause
        that the last step ordered would stop the worker soon enough. If the step turns out to be
        slow, the server is told then.
        """
        self.channel.deadline = deadline
        self.channel.when_slow = self.enforce_deadline
        if self._pause_due - time.monotonic() < _PAUSE_AFTER_SECONDS / 4:
            self.enforce_deadline()

    def enforce_deadline(self) -> None:
        """Have the server kill the worker on time, even if the host is busy. Also resume it."""
        if self.channel.when_slow and self.channel.deadline is not None:
            self.channel.when_slow, self._pause_due = None, 0
            self.server.order(
                messages.STOP_AFTER,
                self.number,
                self.channel.deadline - time.monotonic(),
                self.memory_mb,
                self.grace,
            )

    def begin_wait(self, most_seconds: float) -> None:
        """Extend the deadline by the time for which the worker is idle, until `end_wait`."""
        self.enforce_deadline()
        self.channel.deadline = (self.channel.deadline or 0) + most_seconds
        self.server.order(messages.BEGIN_WAIT, self.number, most_seconds)

    def end_wait(self) -> float:
        """Return the worker's idle seconds in the wait. The caller must set the deadline again."""
        return self.server.ask(messages.END_WAIT, self.number).value / 1e6

    def alarm(self, grace: float) -> None:
        """Interrupt the script, and kill the worker unless `end_alarm` is called within `grace`.

        Any thread may call this.
        """
        self.server.order(messages.ALARM, self.number, grace)

    def end_alarm(self) -> None:
        self.server.ask(messages.END_ALARM, self.number)
        self._pause_due = 0  # the alarm took the place of any pause

    def kill(self) -> None:
        """Kill the worker without waiting for its exit. Any thread may call this."""
        self.server.order(messages.STOP_AFTER, self.number, 0)

    def pause_soon(self) -> None:
        """Have the server suspend the worker shortly. Steps in quick succession share one order."""
        self.channel.when_slow = None
        if self._pause_due - (now := time.monotonic()) < _PAUSE_AFTER_SECONDS / 2:
            self._pause_due = now + _PAUSE_AFTER_SECONDS
            self.server.order(messages.PAUSE_AFTER, self.number, _PAUSE_AFTER_SECONDS)

    def stop(self) -> int:
        """Kill the worker, and return its exit code or minus the signal.

        Its frames stay readable.
        """
        if not self._ending:
            self._ending = self.server.ask(messages.STOP_AND_REPORT, self.number, -signal.SIGKILL)
        return self._ending.value

    def cpu_seconds(self) -> float:
        """Return the worker's CPU time so far, or 0 if that is unknown until it is stopped."""
        if self._ending:
            return self._ending.cpu_seconds
        try:
            return procfs.cpu_seconds(self._pid)
        except OSError:  # it has died, or this is not Linux
            return 0.0

    def peak_bytes(self) -> int:
        """Return the worker's peak resident size, or 0 if that is unknown until it is stopped."""
        if self._ending:
            return self._ending.peak_bytes
        try:
            return procfs.size(self._pid, b"VmHWM")
        except OSError:
            return 0

    @property
    def _pid(self) -> int:
        assert isinstance(self.report, messages.Ready)
        return self.report.pid

    def close(self) -> None:
        self.channel.when_slow = None
        self.channel.ignore()
        self._release()
        self.when_closed()

    def after_fork(self) -> None:
        """Make the worker look dead to whatever holds it in the child, such as an open PDF."""
        _close(self._received, self.far_end)
        if (descriptor := self.channel.socket.fileno()) >= 0:
            try:
                dead, peer = socket.socketpair()
            except OSError:
                return self.channel.socket.close()
            with dead, peer:
                dead.setblocking(True)
                os.dup2(dead.fileno(), descriptor, inheritable=False)


def _release(server: ForkServer, number: int, received: list[int], *ends: socket.socket) -> None:
    server.order(messages.STOP, number)
    _close(received, *ends)


def _close(received: list[int], *ends: socket.socket) -> None:
    while received:
        os.close(received.pop())
    for end in ends:
        end.close()


def pack_allowance(allowance: messages.Allowance) -> bytes:
    return messages.ALLOWANCE.pack(min(allowance.memory_mb, 1 << 40), *allowance[1:])


def log_fault(fault: messages.Fault) -> None:
    """Log a worker's traceback. It names paths of the host, so only the application may see it."""
    import logging  # slow to load

    trace = "\n".join(ascii(line)[1:-1] for line in fault.trace[-5000:].split("\n"))
    logging.getLogger("capsand").error("A worker failed in capsand's own code:\n%s", trace)


def describe_exit(exit_code: int) -> str:
    if exit_code >= 0:
        return f"exited with status {exit_code}"
    return f"was ended by signal {-exit_code} ({signal.strsignal(-exit_code)})"
