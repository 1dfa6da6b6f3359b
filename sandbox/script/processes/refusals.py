"""Says why a script can't have a program, a process or the network, where it tries to.

The kernel refuses these in any case, but only with an errno, which `os.system` would swallow.
"""

import errno
import functools
import os
import socket
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from ... import cpython
from ..files.install import replace
from ..files.mount import mount
from ..host_client import host
from ..policy import dynamic, names
from ..source import is_script

NO_TRAPS = (
    "need a kernel that can trap system calls, and this one can't. Do the work in one process."
)
# These packages start a program only on behalf of their caller.
_PASS_ON = ("capsand", "subprocess", "os", "asyncio", "pty")
_PROBES = ("fc-list", "lscpu", "ldconfig", "uname")  # libraries try these, and do as well without

_unreported: dict[str, BaseException] = {}


def install() -> None:
    _guard_the_network()
    if not mount.is_trapped:
        replace(os, "fork", _needing_traps(os.fork))
    if not mount.has_programs:
        replace(os, "system", _needing_programs(os.system, "os.system", lambda command: "sh"))
        for name in ("execv", "execve", "posix_spawn", "posix_spawnp"):
            guarded = _needing_programs(
                getattr(os, name), f"os.{name}", lambda path, *_, **__: path
            )
            replace(os, name, guarded)


def guard_subprocess(subprocess: Any) -> None:
    def program_of(_: object, args: Any, *rest: Any, **options: Any) -> object:
        first = args if isinstance(args, str | bytes | os.PathLike) else next(iter(args), "")
        return "sh" if options.get("shell") else options.get("executable") or first

    cpython.forget_interpreter_options(subprocess)
    if not mount.has_programs:
        construct = subprocess.Popen.__init__
        subprocess.Popen.__init__ = _needing_programs(construct, "subprocess", program_of)


def guard_locks(synchronize: Any) -> None:
    """Explain the refusal at `multiprocessing`'s locks, which it makes before it forks."""
    if not mount.is_trapped:
        synchronize.SemLock.__init__ = _needing_traps(synchronize.SemLock.__init__)


def needs_programs(what: str) -> str:
    if not mount.is_trapped:
        return f"Programs {NO_TRAPS}"
    return f"{what} needs programs, which this runtime does not grant. Do the work in Python."


def refuse_program(what: str, *, is_a_probe: bool = False) -> PermissionError:
    error = _refusal(needs_programs(what))
    if not is_a_probe:
        _unreported[str(error.strerror)] = error
    if host.forward:  # a pool's child never reaches the script's end
        warn_of_swallowed()
    return error


def warn_of_swallowed(reported: BaseException | None = None) -> None:
    """Warn of refusals that the script caught, so that nobody assumes that its program ran."""
    while _unreported:
        message, error = _unreported.popitem()
        if error is not reported:
            host.warn(f"A program was not run: {message}")


def _refusal(message: str) -> PermissionError:
    return (names.NotGranted if dynamic.is_enforced else PermissionError)(errno.EPERM, message)


def _needing_programs(
    original: Callable[..., Any], what: str, program_of: Callable[..., Any]
) -> Callable[..., Any]:
    @functools.wraps(original)
    def function(*args: Any, **kwargs: Any) -> Any:
        if mount.is_active:
            program, caller = os.fsdecode(program_of(*args, **kwargs)), _caller()
            is_own = caller is None or is_script(caller.f_code.co_filename)
            may_be_python = mount.is_trapped and not (is_own and dynamic.is_enforced)
            if not (may_be_python and program == sys.executable):
                name = os.path.basename(program)
                is_a_probe = not is_own and (
                    name in _PROBES or _package_of(caller) in sys.stdlib_module_names
                )
                raise refuse_program(what if is_own else name, is_a_probe=is_a_probe)
        return original(*args, **kwargs)

    return function


def _needing_traps(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def function(*args: Any, **kwargs: Any) -> Any:
        if mount.is_active:
            raise _refusal(f"Processes {NO_TRAPS}")
        return original(*args, **kwargs)

    return function


def _caller() -> FrameType | None:
    frame: FrameType | None = sys._getframe()
    while frame and _package_of(frame) in _PASS_ON:
        frame = frame.f_back
    return frame


def _package_of(frame: FrameType | None) -> str:
    return str(frame and frame.f_globals.get("__name__")).partition(".")[0]


def _guard_the_network() -> None:
    construct = socket.socket.__init__

    @functools.wraps(construct)
    def __init__(
        self: Any, family: int = -1, type: int = -1, proto: int = -1, fileno: Any = None
    ) -> None:
        if fileno is None and family != socket.AF_UNIX and dynamic.is_enforced:
            raise _refusal(names.NO_NETWORK)
        construct(self, family, type, proto, fileno)

    def guarded(lookup: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(lookup)
        def function(*args: Any, **kwargs: Any) -> Any:
            if dynamic.is_enforced:
                raise _refusal(names.NO_NETWORK)
            return lookup(*args, **kwargs)

        return function

    setattr(socket.socket, "__init__", __init__)  # noqa: B010
    for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex"):
        setattr(socket, name, guarded(getattr(socket, name)))
