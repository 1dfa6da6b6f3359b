"""The limits hold against native code."""

import os

import pytest
from forging import forging
from helpers import value_of
from native import TOOLS, native, needs_traps, runtime_on

from capsand.runtime import Limits, SandboxRuntime

pytestmark = needs_traps

WRITES = {
    "write": "c('write', n, bytes(size), size)",
    "past a hole": "c('pwrite', n, 'x', 1, size - 1)",
    "ftruncate": "c('ftruncate', n, size)",
    "truncate": "c('truncate', path, size)",
    "dup": "c('write', c('dup', n), bytes(size), size)",
    "fcntl": "c('write', c('fcntl', n, 0, 10), bytes(size), size)",
    "as stdout": "c('dup2', n, 1), c('write', 1, bytes(size), size)",
    "no longer appending": (
        "n = c('open', path, O_RDWR | O_APPEND); c('fcntl', n, 4, 0)\n"
        "    c('lseek', n, size - 1, 0), c('write', n, 'x', 1)"
    ),
}
MANY = """
total = 0
for path in (f"{folder}/{count}" for count in range(10)):
    n = c("open", path, O_RDWR | O_CREAT, 0o666)
    WRITE
    total += c("lseek", n, 0, 2)
total
"""


@pytest.mark.parametrize("folder", [".", "/tmp"])
@pytest.mark.parametrize("how", WRITES)
def test_bytes_are_counted_over_many_files(how, folder, data):
    source = MANY.replace("WRITE", WRITES[how])
    assert native(runtime_on(data, write_mb=1), source, folder=folder, size=300_000) == 900_000


def test_no_call_writes_without_the_host(unrestricted, data):
    source = """
n, source, pipe = c("creat", "a", 0o666), c("open", "note.txt", 0), os.pipe()
os.write(pipe[1], b"x")
attempts = [
    ("dup2", n, 50), ("fallocate", n, 0, 0, MB), ("sendfile", n, source, None, 1),
    ("copy_file_range", source, None, n, None, 1, 0), ("splice", pipe[0], None, n, None, 1, 0),
]
[attempt[0] for attempt in attempts if works(c(*attempt))], c("write", n, "y", 1)
"""
    assert native(unrestricted, source) == ([], 1)
    assert (data / "a").read_text() == "y"


def test_a_mapping_counts_as_the_whole_file(data):
    """It can be stretched, or made writable, with no word to the host."""
    for name in "abc":
        with open(data / name, "wb") as file:
            file.truncate(400_000)
    source = """
mapped = [c("mmap", 0, 1, 1, SHARED, c("open", name, O_RDWR), 0) for name in "abc"]
[works(each) or each for each in mapped], works(c("mmap", 0, 1, 1, SHARED, c("open", "c", 0), 0))
"""
    assert native(runtime_on(data, write_mb=1), source) == ([True, True, "EDQUOT"], True)


def test_sqlite_is_stopped_at_the_limit_and_the_outcome_says_why(data):
    source = """
database = sqlite3.connect("a.db", isolation_level=None)
database.execute("create table t(n)")
for _ in range(20):
    database.execute("insert into t values (randomblob(?))", [size])
"""
    outcome = runtime_on(data, write_mb=1).run(TOOLS + source, inputs={"size": 100_000})
    assert not outcome.ok
    assert "may write 1 MB" in outcome.warnings[0]
    assert 500_000 < (data / "a.db").stat().st_size <= 1 << 20
    (data / "a.db").unlink()
    native(runtime_on(data, write_mb=1), source, size=10)


def test_a_size_below_zero_is_no_refund(data):
    """Where calls come as messages, the size is any int."""
    source = """
import os
try:
    os.truncate("note.txt", -10**9)
except OSError:
    pass
fs.writeBytes("a", bytes(size)).isOk
"""
    runtime = SandboxRuntime(data, isolation="process", limits=Limits(write_mb=1))
    assert [value_of(runtime, source, size=size) for size in (2 << 20, 9)] == [False, True]


@pytest.mark.parametrize("folder", [".", "/tmp"])
@pytest.mark.parametrize(
    "making",
    [
        "c('close', c('creat', path, 0o666))",
        "c('open', path, O_RDWR | O_CREAT, 0o666)",
        "c('open', path, O_RDONLY | O_CREAT | O_TRUNC, 0o666)",
        "c('mkdir', path, 0o777)",
    ],
)
def test_files_are_counted(making, folder, data):
    source = f"""
for path in (f"{{folder}}/new{{count}}" for count in range(9)):
    {making}
sum(name.startswith("new") for name in os.listdir(folder))
"""
    assert native(runtime_on(data, files=3), source, folder=folder) == 3


def test_files_kept_as_unfinished_are_counted(data):
    source = """
c("unlink", "note.txt")
for count in range(20):
    if works(n := c("creat", f"new{count}", 0o666)):
        c("write", n, "x", 1), c("write", n, None, 1), c("close", n)
"""
    native(runtime_on(data, files=3), source)
    assert len(list(data.glob("*.unfinished"))) == 3


@pytest.mark.parametrize("opening", ["'note.txt', 0", "'.', 0", "'/dev/stdin', 0", "'a', 0o1100"])
def test_the_hosts_descriptors_are_bounded(opening, data):
    def count() -> int:
        return len(os.listdir("/proc/self/fd"))

    source = f"""
before = count()
for n in range(600):
    path, flags = {opening}
    n = c("open", path + str(n) * bool(flags), flags, 0o666)
    flags and works(n) and c("close", n)
count() - before
"""
    runtime = SandboxRuntime(data, restricted=False, capabilities={"count": count})
    assert native(runtime, source) < 220


def test_a_thread_bomb_stops_at_the_limit(data):
    """Each thread starts more, so that several are asking at once."""
    source = """
started, tried = [], threading.Semaphore(0)
@ctypes.CFUNCTYPE(None, ctypes.c_void_p)
def spread(is_first):
    while libc.pthread_create(ctypes.byref(ctypes.c_long()), None, spread, None) == 0:
        started.append(1)
        if len(started) > 99:
            break
    tried.release()
    is_first or time.sleep(99)
spread(1)
done = 0
while done <= len(started):
    done += tried.acquire()
len(started)
"""
    outcome = runtime_on(data, threads=8).run(TOOLS + source)
    assert 4 <= outcome.value <= 8, outcome.text()
    assert "8 threads at once" in outcome.warnings[0]


HOARDS = {
    "reserved": "address = c('mmap', 0, 10 * MB, 3, PRIVATE | ANONYMOUS | NO_RESERVE, -1, 0)",
    "a stack": "address = c('mmap', 0, 10 * MB, 3, PRIVATE | ANONYMOUS | 0x20000, -1, 0)",
    "made read-only": (
        "c('mprotect', address, 10 * MB, 1)\n"
        "        address = c('mmap', 0, 10 * MB, 3, PRIVATE | ANONYMOUS, -1, 0)"
    ),
}
HOARD = """
def hoard(pieces, address=0):
    for _ in range(pieces):
        TAKE
        ctypes.memset(address, 1, 10 * MB)
        time.sleep(0.002)
    time.sleep(0.05 if pieces < 3 else 1)
    print("held")
"""


@pytest.mark.parametrize("how", HOARDS)
def test_memory_that_no_rlimit_counts_is_limited(how, data):
    source = TOOLS + HOARD.replace("TAKE", HOARDS[how])
    assert runtime_on(data, memory_mb=32).run(source + "hoard(15)").error.kind == "memory"
    assert runtime_on(data, memory_mb=32).run(source + "hoard(2)").stdout == "held\n"


@pytest.mark.parametrize("name", ["\rVmPTE: -999999", "\rVmPTE: x", "\nVmPTE: x"])
def test_a_workers_name_does_not_mislead_the_watch(name, data):
    source = TOOLS + HOARD.replace("TAKE", HOARDS["reserved"])
    outcome = runtime_on(data, memory_mb=32).run(f"{source}c('prctl', 15, {name!r})\nhoard(15)")
    assert outcome.error.kind == "memory"


def test_a_worker_cannot_hide_by_ending_its_first_thread(data):
    ending = """
threading.Thread(target=lambda: (time.sleep(0.02), hoard(15), os._exit(0))).start()
c("syscall", 60 if os.uname().machine == "x86_64" else 93, 0)
"""
    source = TOOLS + HOARD.replace("TAKE", HOARDS["reserved"]) + ending
    outcome = runtime_on(data, memory_mb=32).run(source)
    assert (outcome.error.kind, outcome.stdout) == ("crash", "")


@pytest.mark.parametrize("flags", ["SHARED", "PRIVATE | 0x100", "PRIVATE | 0x40000 | NO_RESERVE"])
def test_memory_that_the_watch_cannot_see_is_refused(flags, unrestricted):
    source = "c('mmap', 0, 2 * MB, 3, ANONYMOUS | {}, -1, 0)"
    assert native(unrestricted, source.format(flags)) == "EPERM"
    assert native(unrestricted, source.format("PRIVATE")) > 0


def test_a_descriptor_from_an_earlier_step_spends_the_present_one(data):
    with runtime_on(data, write_mb=1).session() as session:
        native(session, "n = c('open', 'a', O_RDWR | O_CREAT, 0o666)")
        write = "[c('write', n, bytes(600_000), 600_000) for _ in range(2)]"
        for _ in range(2):
            outcome = session.run(write)
            assert (outcome.value, outcome.files) == ([600_000, "EDQUOT"], ["a"])
    assert (data / "a").stat().st_size == 1_200_000


def test_a_descriptor_sent_to_the_host_is_not_kept(unrestricted):
    source = """
import socket
line = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, os.dup(LINE))
rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", (pipe := os.pipe())[1]))]
frame = wire.encode(("recovered",))
try:
    line.sendmsg([frame], rights)
except PermissionError:
    line = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, LINE)
    line.sendmsg([frame], rights), line.detach()
else:
    raise AssertionError("it may send descriptors on any socket")
os.close(pipe[1])
os.read(pipe[0], 1)
"""
    assert value_of(unrestricted, forging(source)) == b""
