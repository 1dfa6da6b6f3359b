"""What the host reads from a worker's registers and memory, and its messages about files."""

import contextlib
import errno
import os
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from capsand.capabilities.core.context import RUNNING, RunContext
from capsand.capabilities.fs.directory import DataDirectory
from capsand.capabilities.fs.workspace import Workspace
from capsand.runtime import Limits
from capsand.runtime.broker.system.worker_files import WorkerFiles
from capsand.sandbox import paths
from capsand.sandbox.host.launcher import Worker
from capsand.sandbox.host.listener import Listener, Trap
from capsand.sandbox.protocol import messages, wire
from capsand.sandbox.server.linux.trapping import trapped_calls

from ..target import scratch, target

_LIMITS = Limits(write_mb=1, files=5, handles=4, threads=1000)
_FIRST = paths.descriptors_for(_LIMITS.handles) - 1  # the number that the first open gives
_NAMES = trapped_calls()
_NUMBERS = sorted(_NAMES)
_CALL = struct.Struct("=B6q")  # which call, and its registers
_MOST_CALLS = 40
_MEMORY = b"a\0d/a\0/tmp/a\0up/secret\0" + struct.pack("=4q", 0, 5, 2, 3)
_A, _IN_D, _IN_TMP, _OUTSIDE, _PAIRS, _HERE = 0, 2, 6, 13, 23, -100


class _Replay(Listener):
    """The real reading and writing of memory, on a file. Only the kernel's part is left out."""

    def __init__(self, memory: int, traps: list[Trap]) -> None:
        super().__init__([-1, memory, -1])
        self.waiting = traps[::-1]

    def receive(self) -> Trap:
        return self.waiting.pop()

    def answer(self, trap: Trap, result: int | None) -> None:
        assert result is None or -4096 < result < 1 << 63

    def give(self, trap: Trap, descriptor: int, number: int | None = None) -> int:
        os.fstat(descriptor)
        return number or 4

    def write(self, address: int, data: bytes) -> None:
        if address > 1 << 16:  # a file would grow, where memory ends
            raise OSError(errno.EFAULT, "")
        super().write(address, data)


class _Worker:
    """It stands for its fork server too."""

    def __init__(self, listener: Listener | None) -> None:
        self.listener, self.server, self.pool_size = listener, self, 1
        self.started = messages.Started(0, _NAMES, [], [], 1024)


@contextlib.contextmanager
def _files_of(listener: Listener | None) -> Iterator[WorkerFiles]:
    """Afterwards, nothing outside has changed, and what is inside is within the limits."""
    with tempfile.TemporaryDirectory(dir=scratch()) as folder:
        data, secret = Path(folder, "data"), Path(folder, "secret")
        (data / "d").mkdir(parents=True)
        (data / "up").symlink_to("..")
        secret.write_text("outside")
        os.link(secret, data / "a")
        mode, space = secret.stat().st_mode, Workspace(DataDirectory(data))
        space.ask = lambda *_: None
        context = RunContext(
            write_mb=_LIMITS.write_mb, files=_LIMITS.files, watchers={space.data: space}
        )
        token = RUNNING.set(context)
        try:
            yield WorkerFiles(cast(Worker, _Worker(listener)), space, _LIMITS, lambda: None)
        finally:
            space.end(succeeded=True)
            RUNNING.reset(token)
        assert sorted(os.listdir(folder)) == ["data", "secret"]
        assert (secret.read_text(), secret.stat().st_mode) == ("outside", mode)
        sizes = [os.lstat(Path(at, n)).st_size for at, _, names in os.walk(data) for n in names]
        assert context.bytes_written >= 0 and sum(sizes) < (1 << 20) + 100


def _calls(*calls: tuple[str | int, ...]) -> bytes:
    index = {_NAMES[number]: at for at, number in enumerate(_NUMBERS)}
    packed = (_CALL.pack(index[str(name)], *(*rest, *[0] * 6)[:6]) for name, *rest in calls)
    return bytes([len(calls)]) + b"".join(packed) + _MEMORY


@target(
    _calls(("openat", _HERE, _A, 2), ("writev", _FIRST, _PAIRS, 2), ("mmap", 0, 9, 3, 1, _FIRST)),
    _calls(("openat", _HERE, _IN_D, 0o1101), ("pwrite64", _FIRST, 0, 9, 99), ("dup", _FIRST)),
    _calls(("openat", _HERE, _A, 2 | paths.BY_PYTHON), ("ftruncate", _FIRST, 3), ("close", _FIRST)),
    _calls(("renameat", _HERE, _A, _HERE, _IN_TMP), ("utimensat", _HERE, _IN_TMP, _PAIRS)),
    _calls(("newfstatat", _HERE, _OUTSIDE, 99), ("mkdirat", _HERE, _IN_D), ("chdir", _IN_D)),
    words=["../", "/tmp/", "/data/", "\0", struct.pack("=q", _FIRST), struct.pack("=q", -1)],
    stretch=5000,
)
def trapped(data: bytes) -> None:
    """Each call is answered, or is Malformed. A count, the calls, and then the worker's memory."""
    count = min(data[0], _MOST_CALLS, (len(data) - 1) // _CALL.size) if data else 0
    end = 1 + count * _CALL.size
    traps = [
        Trap(0, os.getpid(), _NUMBERS[which % len(_NUMBERS)], tuple(n % (1 << 64) for n in rest))
        for which, *rest in _CALL.iter_unpack(data[1:end])
    ]
    with tempfile.TemporaryFile(buffering=0) as memory:
        memory.write(data[end:])
        with _files_of(_Replay(memory.fileno(), traps)) as files:
            for _ in traps:
                with contextlib.suppress(wire.Malformed):
                    files.serve_trap(lambda _: None)


def _sent(*calls: tuple[object, ...]) -> bytes:
    return wire.encode(list(calls))[4:]


@target(
    _sent(("open", "a", 2, 0), ("lseek", _FIRST, 9, 0), ("write", _FIRST, b"x"), ("close", _FIRST)),
    _sent(("truncate", "a", 3), ("rename", "a", "/tmp/a"), ("list", "/tmp"), ("stat", "up", True)),
    _sent(("open", "d/b", 0o1102, 0), ("read", _FIRST, 5, -1), ("remove", "d/b", False)),
    _sent(("judge", b"caf\xe9", "a"), ("chdir", "d"), ("mkdir", "../e"), ("readlink", "../up")),
    words=["../", "/tmp/", "/dev/stdin", "/dev/stdout", "ftruncate", "fstat", "access", "getcwd"],
    stretch=5000,
)
def file_calls(data: bytes) -> None:
    """Each message about a file has an answer that can be sent, or is Malformed."""
    with contextlib.suppress(wire.Malformed):
        calls = wire.decode(data)
        with _files_of(None) as files:
            for call in calls[:_MOST_CALLS] if type(calls) is list else ():
                if type(call) is tuple and call and type(call[0]) is str:
                    with contextlib.suppress(wire.Malformed):
                        messages.frame(files.answer(messages.FileCall(call[0], call[1:])))
