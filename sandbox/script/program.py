"""The program of a script worker: take one script or a session's steps, and say how each ended."""

import atexit
import builtins
import os
import socket
import sys
from collections.abc import Callable
from typing import Any

from .. import messages, wire
from ..channel import Channel
from ..cores import usable_cores
from ..results import Err, Ok, Result, UnwrapError
from ..server import packages, rlimits
from . import adaptations, discards, failures, library, locations, proxies
from .execution import RESERVE_BYTES, Request, Setup, Stage, awaitable
from .files import install
from .files.mount import mount
from .host_client import link
from .output import print_line, read_line
from .policy import audit, dynamic, modules, names

_OUR_FRAMES = 13  # beneath the script's, and not to be taken from its recursion limit

_REHEARSALS = (
    """
import json
def runTask(stdout, limit=3):
    found = {f"{n}": [n * 1.5, str(n).upper()] for n in range(limit) if n != 1}
    match Ok(found):
        case Ok(value): print(len(value), json.dumps("a"))
    return found
""",
    "total = 1 + 1\nsum([n * total for n in range(3)])",
)
_NO_LIMIT = 1 << 62


class Program:
    def __init__(self, settings: Any, *, confined: bool, may_open: bool) -> None:
        handles, records, granted = settings
        granted = packages.Packages(*granted or ([], {}, [], []))
        self._confined = confined
        self._may_open = may_open
        self._stdout: Any = None
        install.install()
        adaptations.install_all()
        if granted.preloaded:
            packages.load(granted, self._show, may_open=may_open)
        library.preload(everything=not may_open)
        self.readable = library.readable() + granted.readable
        mount.library = tuple(path + "/" for path in self.readable)
        locations.know([*map(os.path.dirname, self.readable), *sys.modules["capsand"].__path__])
        failures.hide_libraries()
        modules.packages.update(
            granted.importable, (n.partition(".")[0] for n in granted.preloaded)
        )
        discards.watch_the_scripts_own()
        _hide_our_frames()
        library.prepare_views()
        atexit._clear()  # those of the libraries that were loaded here are not a script's
        self._globals = {"Ok": Ok, "Err": Err, "println": print_line}
        self._globals |= proxies.declare(handles, records)
        _furnish_builtins()
        kinds = {"stdout": "Stdout", "fs": "FileSystem", "pdfReader": "CheckedReader"}
        grants = {
            name: wire.Tagged(messages.HANDLE, number, kind, None)
            for number, (name, kind) in enumerate(kinds.items())
        }
        setup = wire.encode((grants, (), True, 1, {}))
        requests = (wire.encode((messages.RUN, source, {}, 60.0)) for source in _REHEARSALS)
        self._rehearsal = b"".join(setup + request for request in requests)
        self._is_eager = usable_cores() > 1

    def warm(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            theirs.sendall(self._rehearsal)
            link.channel = Channel(ours)
            for _ in _REHEARSALS:
                stage = Stage(Setup(*link.channel.receive(proxies.revive)), self._globals)
                link.tell(stage.perform(Request(*link.channel.receive(proxies.revive))))
        rlimits.cap_address_space(_NO_LIMIT)
        rlimits.cap_cpu(_NO_LIMIT)
        proxies.forget_all()

    def serve(self, channel: Channel, cap_memory: Callable[[int], None]) -> None:
        if not self._may_open:
            sys.meta_path.insert(0, library.NoLandlock)
        link.channel = channel
        setup = Setup(*channel.receive(proxies.revive))
        request = Request(*channel.receive(proxies.revive))
        stage = Stage(setup, self._globals)
        channel.is_eager = self._is_eager
        cap_memory(setup.memory_mb + (RESERVE_BYTES >> 20))
        if request.task != messages.STEP:
            rlimits.cap_cpu(request.seconds)
        self._stdout = setup.grants.get("stdout")
        mount.activate(setup.grants.get("fs"), restricted=setup.restricted)
        dynamic.is_enforced = setup.restricted
        if not self._confined:
            audit.refuse_effects(self.readable)
        link.tell(stage.perform(request))
        while request.task == messages.STEP:
            request = Request(*link.receive(proxies.revive))
            link.tell(stage.perform(request))
        channel.is_eager = False
        channel.receive_body()  # to exit now would take the core from the host as it wakes

    def _show(self, png: bytes) -> None:
        if self._stdout is None:
            raise PermissionError("stdout is not granted, so no chart can be shown. Use savefig.")
        self._stdout.image(png).unwrap()


def _hide_our_frames() -> None:
    get, put = sys.getrecursionlimit, sys.setrecursionlimit
    put(get() + _OUR_FRAMES)
    vars(sys)["getrecursionlimit"] = lambda: get() - _OUR_FRAMES
    vars(sys)["setrecursionlimit"] = lambda limit: put(min(limit + _OUR_FRAMES, 2**31 - 1))


def _furnish_builtins() -> None:
    vars(builtins).update(print=print_line, exit=sys.exit, quit=sys.exit)
    vars(builtins).update(
        {"UnwrapError": UnwrapError, "Result": Result, names.AWAITABLE: awaitable}
    )
    vars(builtins).update(proxies.built_in_classes(), input=read_line)
    closed = {"__loader__", "__spec__", "breakpoint"}
    dynamic.BUILTINS.update({k: v for k, v in vars(builtins).items() if k not in closed})
    dynamic.BUILTINS.update(dynamic.GUARDED)
