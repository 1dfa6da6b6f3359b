"""The limits hold against native code."""

import pytest
from forging import forging
from helpers import value_of
from native import TOOLS, native, needs_traps, runtime_on
from processes import descriptor_count, supervisor_of_this_run

from capsand.runtime import Limits, SandboxRuntime

pytestmark = needs_traps

WRITES = {
    "write": "c('write', n, bytes(size), size)",
    "past a hole": "c('pwrite', n, 'x', 1, size - 1)",
    "ftruncate": "c('ftruncate', n, size)",
    "truncate": "c('truncate', path, size)",
    "dup": "c('write', c('dup', n), bytes(size), size), c('close', n)",
    "fcntl": "c('write', c('fcntl', n, 0, 10), bytes(size), size), c('close', n)",
    "as stdin": "c('dup2', n, 0), c('close', n), c('write', 0, bytes(size), size)",
    "sendfile": "c('sendfile', n, c('open', 'large', 0), None, size)",
    "copy_file_range": "c('copy_file_range', c('open', 'large', 0), None, n, None, size, 0)",
    "removed": "c('unlink', path), c('write', n, bytes(size), size)",
    "kept by a mapping": (
        "c('ftruncate', n, size), c('mmap', 0, 1, 3, SHARED, n, 0), c('close', n), os.remove(path)"
    ),
}
MANY = """
for path in (f"{folder}/{count}" for count in range(count)):
    n = c("open", path, O_RDWR | O_CREAT, 0o666)
    WRITE
"""


@pytest.mark.parametrize("folder", [".", "/tmp"])
@pytest.mark.parametrize("how", WRITES)
def test_bytes_are_counted_over_many_files(how, folder, data):
    (data / "large").write_bytes(b"x" * 300_000)
    source, inputs = MANY.replace("WRITE", WRITES[how]), {"folder": folder, "size": 300_000}
    runtime = runtime_on(data, write_mb=1, seconds=5)
    assert runtime.run(TOOLS + source, inputs=inputs | {"count": 3}).text().count("MB") == 0
    waiting = "time.sleep(99)" * (how != "truncate")  # that call is itself refused
    outcome = runtime.run(TOOLS + source + waiting, inputs=inputs | {"count": 10})
    assert "may write 1 MB" in outcome.text()


@pytest.mark.parametrize(
    "how", [name for name in WRITES if name not in ("removed", "kept by a mapping")]
)
def test_one_file_stops_at_the_limit(how, data):
    (data / "large").write_bytes(b"x" * (2 << 20))
    source = MANY.replace("WRITE", WRITES[how])
    native(runtime_on(data, write_mb=1), source, folder=".", size=2 << 20, count=1)
    assert (data / "0").stat().st_size in (0, 1 << 20)


def test_many_open_files_pass_the_limit_by_little(data):
    source = """
files, piece = [c("creat", str(count), 0o666) for count in range(40)], bytes(MB)
while True:
    for n in files:
        c("write", n, piece, MB)
"""
    assert runtime_on(data, write_mb=16).run(TOOLS + source).error.kind == "limit"
    assert sum(path.stat().st_size for path in data.iterdir()) < (16 + 64) << 20


def test_only_growth_counts(data):
    source = """
for count in range(20):
    with open("same", "wb") as file, open(f"/tmp/{count}", "wb") as other:
        file.write(bytes(400_000)), other.write(bytes(400_000))
    os.remove(other.name)
"""
    native(runtime_on(data, write_mb=1), source)


def test_no_call_takes_disk_that_a_size_does_not_show(unrestricted, data):
    native(unrestricted, "c('fallocate', c('creat', 'a', 0o666), 1, 0, 8 * MB)")  # KEEP_SIZE
    assert (data / "a").stat().st_blocks == 0


def test_sqlite_is_stopped_at_the_limit_and_the_outcome_says_why(data):
    source = """
database = sqlite3.connect("a.db", isolation_level=None)
database.execute("create table t(n)")
for _ in range(20):
    database.execute("insert into t values (randomblob(?))", [size])
"""
    outcome = runtime_on(data, write_mb=1).run(TOOLS + source, inputs={"size": 100_000})
    assert not outcome.ok
    assert "may write 1 MB" in outcome.text()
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


@pytest.mark.parametrize("opening", ["'note.txt', 0", "'.', 0", "'/dev/stdin', 0", "'a', 0o1101"])
def test_the_supervisors_descriptors_are_bounded(opening, data):
    source = f"""
for n in range(2000):
    path, flags = {opening}
    n = c("open", path + str(n) * bool(flags), flags, 0o666)
    flags and works(n) and c("close", n)
count()
"""
    grants = {"count": lambda: descriptor_count(supervisor_of_this_run())}
    with SandboxRuntime(data, restricted=False, capabilities=grants).session() as session:
        assert native(session, source) < 300


def test_a_finished_pool_of_threads_leaves_the_memory_limit_as_it_was(data):
    pool = """
meeting = threading.Barrier(8)
threads = [threading.Thread(target=meeting.wait) for _ in range(8)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
"""
    with runtime_on(data, memory_mb=64).session() as session:
        native(session, pool)
        outcome = session.run("kept = [b'x' * MB for _ in range(300)]; time.sleep(1)")
        assert (outcome.error.kind, outcome.state_lost) == ("memory", False)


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


@pytest.mark.parametrize("flags", ["PRIVATE | 0x100", "PRIVATE | 0x40000 | NO_RESERVE"])
def test_memory_that_the_watch_cannot_see_is_refused(flags, unrestricted):
    source = "c('mmap', 0, 2 * MB, 3, ANONYMOUS | {}, -1, 0)"
    assert native(unrestricted, source.format(flags)) == "EPERM"
    assert native(unrestricted, source.format("PRIVATE")) > 0


def test_a_descriptor_from_an_earlier_step_spends_the_present_one(data):
    with runtime_on(data, write_mb=1).session() as session:
        native(session, "n = c('open', 'a', O_RDWR | O_CREAT, 0o666)")
        write = "[c('write', n, bytes(600_000), 600_000) for _ in range(3)]"
        for _ in range(2):
            outcome = session.run(write)
            assert (outcome.value, outcome.files) == (
                [600_000, (1 << 20) - 600_000, "EFBIG"],
                ["a"],
            )
    assert (data / "a").stat().st_size == 2 << 20


def test_a_descriptor_sent_to_the_host_is_not_kept(unrestricted):
    source = """
import socket
line = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, os.dup(LINE))
rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", (pipe := os.pipe())[1]))]
frame = wire.encode(("warned", "sent"))
line.sendmsg([frame], rights)
os.close(pipe[1])
os.read(pipe[0], 1)
"""
    assert value_of(unrestricted, forging(source)) == b""
