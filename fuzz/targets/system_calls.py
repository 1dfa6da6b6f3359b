"""What a supervisor reads from a worker's registers and memory, and its messages about files."""

import contextlib
import errno
import math
import os
import socket
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

from capsand.capabilities.fs.directory import DataDirectory
from capsand.sandbox import paths
from capsand.sandbox.protocol import messages, wire
from capsand.sandbox.protocol import supervision as said
from capsand.sandbox.protocol.descriptors import file_holding
from capsand.sandbox.server.linux.trapping import trapped_calls
from capsand.sandbox.supervisor import traps
from capsand.sandbox.supervisor.processes.process import Process
from capsand.sandbox.supervisor.supervision import Supervision
from capsand.sandbox.supervisor.system.library import Library

from ..target import scratch, target

# These act on the process that is served, and here there is none.
_OF_THE_PROCESS = ("clone", "fork", "vfork", "exit", "mmap", "setsid", "setpgid", "timer_create")
_OF_THE_PROCESS += ("kill", "tkill", "tgkill", "prlimit64")
_NAMES = {n: name for n, name in trapped_calls().items() if name not in _OF_THE_PROCESS}
_NUMBERS = sorted(_NAMES)
_CALL = struct.Struct("=B6q")  # which call, and its registers
_MOST_CALLS, _MOST_FILES = 40, 5
_MEMORY = b"a\0d/a\0/tmp/a\0up/secret\0" + struct.pack("=4q", 0, 5, 2, 3)
_A, _IN_D, _IN_TMP, _OUTSIDE, _TIMES, _HERE = 0, 2, 6, 13, 23, -100
_NO_PROCESS = 1 << 23  # above any id that Linux gives


class _Replay:
    """Stands for the kernel's end of trapped calls."""

    def __init__(self, waiting: list[tuple[int, ...]]) -> None:
        self.waiting, self.answers = waiting[::-1], 0

    def receive(self) -> tuple[int, ...]:
        return self.waiting.pop()

    def answer(self, call: int, result: int | None) -> None:
        assert result is None or -4096 < result < 1 << 63
        self.answers += 1

    def answer_with(self, call: int, descriptor: int, flags: int) -> None:
        os.close(descriptor)
        self.answers += 1


@contextlib.contextmanager
def _supervising(trapped: dict[int, str], *descriptors: int) -> Iterator[Supervision]:
    """Afterwards, nothing outside has changed, and what is inside is within the limits."""
    with tempfile.TemporaryDirectory(dir=scratch()) as folder:
        data, secret = Path(folder, "data"), Path(folder, "secret")
        (data / "d").mkdir(parents=True)
        (data / "up").symlink_to("..")
        secret.write_text("outside")
        os.link(secret, data / "a")
        before, directory = secret.stat(), DataDirectory(data)
        home = os.path.join(folder, paths.new_temporary_name())
        terms = said.Attach(directory.folder, {}, {}, home, 0o022, False, True, None, None)
        meters = memoryview(bytearray(said.METERS_BYTES)).cast("d")
        meters[said.DEADLINE] = math.inf
        run = Supervision(terms, [os.dup(directory.descriptor)], meters, print, lambda _: None)
        worker = said.Adopt(
            pid=_NO_PROCESS,
            trapped=trapped,
            library=None,
            descriptors=64,
            threads=0,
            processes=0,
            held=0,
            cores=1,
            memory_mb=64,
        )
        run.adopt(worker, list(descriptors), Library(messages.NO_GRANTS))
        run.begin_step(said.BeginStep(1, _MOST_FILES, math.inf, False))
        try:
            yield run
            run.end_step(said.EndStep(has_failed=False, ends_worker=True))
        finally:
            run.detach()
            os.umask(0o022)
        assert sorted(os.listdir(folder)) == ["data", "secret"]
        after = secret.stat()
        assert (secret.read_text(), after.st_mode) == ("outside", before.st_mode)
        assert after.st_mtime_ns == before.st_mtime_ns
        sizes = [os.lstat(Path(at, n)).st_size for at, _, names in os.walk(data) for n in names]
        assert len(sizes) <= _MOST_FILES + 2 and sum(sizes) < (1 << 20) + 30_000


def _write_within_memory(process: Process, address: int, data: bytes) -> None:
    if address > 1 << 16:  # a file would grow, where memory ends
        raise OSError(errno.EFAULT, "")
    Process.write(process, address, data)


def _calls(*calls: tuple[str | int, ...]) -> bytes:
    index = {_NAMES[number]: at for at, number in enumerate(_NUMBERS)}
    packed = (_CALL.pack(index[str(name)], *(*rest, *[0] * 6)[:6]) for name, *rest in calls)
    return bytes([len(calls)]) + b"".join(packed) + _MEMORY


@target(
    _calls(("openat", _HERE, _A, 2), ("fchmodat", _HERE, _A, 0o777), ("truncate", _A, 3)),
    _calls(("openat", _HERE, _IN_D, 0o1101), ("symlinkat", _OUTSIDE, _HERE, _IN_TMP)),
    _calls(("renameat", _HERE, _A, _HERE, _IN_TMP), ("utimensat", _HERE, _IN_TMP, _TIMES)),
    _calls(("newfstatat", _HERE, _OUTSIDE, 99), ("mkdirat", _HERE, _IN_D), ("chdir", _IN_D)),
    words=["../", "/tmp/", "/data/", "/dev/fd/", "\0", struct.pack("=q", -1)],
    stretch=5000,
)
def trapped(data: bytes) -> None:
    """Each call is answered once. A count, the calls, and then the worker's memory."""
    count = min(data[0], _MOST_CALLS, (len(data) - 1) // _CALL.size) if data else 0
    end = 1 + count * _CALL.size
    replay = _Replay(
        [
            (0, _NO_PROCESS, _NUMBERS[which % len(_NUMBERS)], *(n % (1 << 64) for n in rest))
            for which, *rest in _CALL.iter_unpack(data[1:end])
        ]
    )
    vars(traps).update(Listener=lambda _: replay)
    memory = file_holding(data[end:], is_sealed=False)
    with tempfile.TemporaryDirectory(dir=scratch()) as proc:
        os.mkdir(f"{proc}/fd")  # the worker has no descriptors
        listener = os.open(os.devnull, os.O_RDONLY)
        vars(replay).update(descriptor=listener, inbox=None)
        own = os.open(proc, os.O_PATH), memory, os.dup(listener)
        with _supervising(_NAMES, listener, *own) as run:
            assert run.frontend and run.processes
            process = run.processes.worker
            vars(process)["write"] = lambda *args: _write_within_memory(process, *args)
            vars(run.core)["before_handing_over"] = lambda thread: None
            for _ in range(count):
                run.frontend.serve()
    assert replay.answers <= count  # an open of a FIFO is answered later


def _sent(*calls: tuple[object, ...]) -> bytes:
    return wire.encode(list(calls))[4:]


@target(
    _sent(("open", "a", 2, 0), ("chmod", "a", 0o777), ("utime", "a", 1, 2, True)),
    _sent(("truncate", "a", 3), ("rename", "a", "/tmp/a"), ("list", "/tmp"), ("stat", "up", True)),
    _sent(("open", "d/b", 0o1102, 0), ("symlink", "..", "/tmp/l"), ("remove", "d/b", False)),
    _sent(("link", "a", "/tmp/b"), ("chdir", "d"), ("mkdir", "../e", 0), ("readlink", "../up")),
    words=["../", "/tmp/", "/dev/stdin", "touch", "chown", "umask", "access", "getcwd"],
    stretch=5000,
)
def file_calls(data: bytes) -> None:
    """Each message about a file is answered, unless it is malformed."""
    try:
        calls = wire.decode(data)
    except wire.Malformed:
        return
    near, far = socket.socketpair()
    near.setblocking(False)
    with near, _supervising({}, far.detach()) as run:
        assert run.frontend
        for call in calls[:_MOST_CALLS] if type(calls) is list else ():
            if type(call) is tuple and call and type(call[0]) is str:
                if len(frame := messages.frame(messages.FileCall(call[0], call[1:]))) > 1 << 15:
                    continue
                near.send(frame)
                run.frontend.serve()
                with contextlib.suppress(BlockingIOError):  # a malformed one gets no answer
                    answer = messages.recognize(wire.decode(near.recv(1 << 20)[4:]))
                    assert isinstance(answer, (messages.Returned, messages.Refused))
