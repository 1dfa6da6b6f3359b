"""Starts a fork server, and sends it orders."""

import contextlib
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

from ..files.scratch import new_home, remove_tree
from ..protocol import messages
from ..protocol.channel import Channel, Expired
from ..protocol.descriptors import NO_SIGPIPE, Closed, send_with_descriptors
from ..protocol.messages import Answer, Order, Recipe
from . import forks

START_SECONDS = 60.0  # a start takes a fraction of a second, unless the machine is overloaded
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
        self.worker_numbers = itertools.count(1)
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

    def fork(self, number: int, far_end: socket.socket) -> None:
        """Order a worker that has `far_end` as its socket."""
        order = messages.ORDER.pack(*Order(messages.FORK, number))
        send_with_descriptors(self._control, order, far_end.fileno())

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
