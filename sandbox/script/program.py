"""The program of a script worker. It runs one script or a session's steps, and reports on each."""

import builtins
import contextlib
import operator
import os
import sys
from typing import Any, NoReturn

from .. import cpython
from ..cores import usable_cores
from ..paths import PYTHON
from ..program import Surroundings, supervisor_socket
from ..protocol import messages, wire
from ..protocol.channel import Channel
from ..protocol.messages import Request, Setup
from ..results import Err, Ok, Result, UnwrapError
from . import adaptations, library, network, output, own_modules, plain, proxies
from .deferring import awaitable, gathering
from .display import cells, magics, showing, stand_in
from .errors import discards, failures, locations
from .execution import Execution
from .files import install, remote
from .files.mount import mount
from .helping import print_help
from .host_client import host
from .output import print_line
from .policy import audit, dynamic, guards, modules, names
from .processes import priority, refusals, relay
from .replacing import like_a_built_in

# Capsand's frames beneath the script's, which must not count against its recursion limit.
_OUR_FRAMES = 15

_RUNS_TO_SPECIALIZE = 10
_LARGEST_INT = 2**31 - 1
_WARM_UP_SCRIPTS = (
    """
import json
from contextlib import suppress
class Item:
    def __init__(self, n): self.n = n
def runTask(stdout, limit=3):
    found = {f"{n}": [n * 1.5, str(n).upper()] for n in range(limit) if n != 1}
    for n in sorted(range(limit), key=lambda n: -n)[1:]:
        with suppress(KeyError) as _:
            if n > 0 and not Item(n).n: n += found[n]
    match Ok(found):
        case Ok(value): print(len(value), json.dumps("a"))
    return found
""",
    "total = 1 + 1\nsum([n * total for n in range(3)])",
)


class Program:
    def __init__(self, settings: Any, surroundings: Surroundings) -> None:
        vocabulary = messages.Vocabulary(*settings)
        self.revive = proxies.revive
        self._surroundings = surroundings
        if surroundings.is_confined:
            dynamic.use_real_modules()
        if surroundings.is_trapped:
            sys.executable = PYTHON
        mount.has_programs = surroundings.has_programs
        install.install(is_trapped=surroundings.is_trapped)
        own_modules.install()
        if surroundings.is_confined:
            refusals.install()
            priority.accept_own_pid()
            output.flush_native_output()  # so that no worker has to look the function up
        adaptations.install_all()
        library.preload(everything=not surroundings.may_open)
        if surroundings.has_programs:
            import subprocess  # noqa: F401 (`exec` needs it at once)
        cpython.hold_back_during_imports(messages.STOP_SIGNAL)
        mount.library = tuple(path + "/" for path in surroundings.readable)
        # Folders such as /etc, which holds time zones, say nothing of the host.
        homes = {*map(os.path.dirname, surroundings.readable)} - {"/etc", "/usr/lib", "/usr/share"}
        locations.know([*homes, *sys.modules["capsand"].__path__])
        failures.hide_libraries()
        modules.packages.update(surroundings.packages)
        stand_in.install()
        discards.watch_the_scripts_own()
        _hide_our_frames()
        self.idle_tasks = [*library.idle_tasks(), self._specialize]
        self._globals = {"Ok": Ok, "Err": Err, "println": print_line} | proxies.declare(vocabulary)
        usual = {*vars(builtins), "exit", "quit", "help"}
        _furnish_builtins()
        if modules.are_real:
            guards.find_originals()
        self._added_builtins = {name for name in vars(builtins).keys() - usual if name[0] != "_"}
        grants = {
            name: wire.Tagged(messages.HANDLE, number, kind, None)
            for number, (name, kind) in enumerate(vocabulary.grants.items())
        }
        setup = messages.frame(Setup(grants, {}, True, {}))
        requests = (messages.frame(Request(messages.RUN, text, {})) for text in _WARM_UP_SCRIPTS)
        self._warm_up_frames = b"".join(setup + request for request in requests)
        self._is_eager = usable_cores() > 1

    def warm(self) -> None:
        cpython.forget_exit_functions()  # these belong to libraries that the server loaded
        output.STDOUT.buffer.descriptor = 0  # which is /dev/null
        ours, theirs = cpython.bare_socket_pair()
        with contextlib.closing(ours), contextlib.closing(theirs):
            theirs.sendall(self._warm_up_frames)
            host.channel = Channel(ours)
            for _ in _WARM_UP_SCRIPTS:
                execution = Execution(host.receive(proxies.revive), self._globals)
                host.send(execution.perform(host.receive(proxies.revive), []))
        output.STDOUT.buffer.descriptor = 1
        proxies.forget_all()

    def _specialize(self) -> None:
        """Run the workers' code until CPython has specialized it, which writes to its pages."""
        for _ in range(_RUNS_TO_SPECIALIZE):
            self.warm()

    def serve(self, channel: Channel, job: object, file: int | None) -> None:
        if not self._surroundings.may_open:
            sys.meta_path.insert(0, library.NoLandlock)
        host.channel = channel
        if not mount.is_trapped:
            remote.connect(supervisor_socket(channel))
        request: Request = messages.recognize(job)
        setup: Setup = host.receive(proxies.revive)
        execution = Execution(setup, self._globals)
        channel.is_eager = self._is_eager
        showing.stdout = setup.grants.get("stdout")
        showing.is_notebook = setup.is_notebook
        mount.is_plain = setup.is_plain
        if setup.is_plain:
            plain.set_up(self._added_builtins)
        if setup.time_zone:
            adaptations.set_time_zone(*setup.time_zone)
        mount.is_active, mount.has_data = True, setup.has_data
        mount.points += tuple(setup.mount_points)
        if not setup.has_data:
            install.refuse_loudly()
        if setup.environment:
            os.environ.update(setup.environment)
        if setup.allowed_hosts:
            network.install(setup.grants["http"], setup.allowed_hosts)
        if mount.is_trapped:
            relay.install(has_capabilities=not setup.is_plain)
        sys.dont_write_bytecode = True
        if logging := sys.modules.get("logging"):
            cpython.restart_log_clock(logging)
        dynamic.is_enforced = setup.restricted
        if not self._surroundings.is_confined:
            audit.refuse_effects(self._surroundings.readable)
        inbox = [] if file is None else [file]  # a step's standard input
        channel.inbox = inbox if request.task == messages.STEP else None
        while request.task == messages.STEP:
            request = host.conclude(execution.perform(request, inbox), proxies.revive)
        frame = execution.perform(request, inbox)
        channel.is_eager = False
        # Wait to be killed, since exiting now would take the core just as the host wakes.
        host.conclude(frame, proxies.revive)


def _hide_our_frames() -> None:
    get, put = sys.getrecursionlimit, sys.setrecursionlimit
    put(get() + _OUR_FRAMES)
    install.replace(sys, "getrecursionlimit", lambda: get() - _OUR_FRAMES)

    def setrecursionlimit(limit: int, /) -> None:
        is_valid = 0 < operator.index(limit) <= _LARGEST_INT
        put(min(limit + _OUR_FRAMES, _LARGEST_INT) if is_valid else limit)

    install.replace(sys, "setrecursionlimit", setrecursionlimit)


def _exit(code: object = None) -> NoReturn:
    raise SystemExit(code)


def _furnish_builtins() -> None:
    exit = like_a_built_in(_exit, sys.exit, module="builtins")
    vars(builtins).update(print=print_line, exit=exit, quit=exit, help=print_help)
    vars(builtins).update({names.MAGIC: cells.magic, names.CLOCK: magics.start_clock})
    vars(builtins).update({names.DEFERRED: proxies.deferred, names.GATHERING: gathering})
    vars(builtins).update(
        {"UnwrapError": UnwrapError, "Result": Result, names.AWAITABLE: awaitable}
    )
    vars(builtins).update(proxies.built_in_classes(), display=showing.display)
    dynamic.furnish_builtins()
