"""Trapped calls under signals and kills, as another user, and with arguments that make no sense."""

import contextlib
import gc
import json
import os
import sqlite3
import subprocess
import sys
import time

import pytest
from helpers import PROJECT
from native import TOOLS, native, needs_traps, runtime_on
from waiting import run_out

from capsand.runtime import SandboxRuntime
from capsand.sandbox.server.linux import trapping

pytestmark = needs_traps
KERNEL = tuple(map(int, os.uname().release.partition("-")[0].split(".")[:2]))


@pytest.mark.skipif(KERNEL < (5, 19), reason="a signal can cut into a trapped call here")
def test_a_signal_does_not_repeat_a_call_that_the_supervisor_has(data):
    def slowly(call):
        if call.effect == "write":
            asked.append(call.name)
            time.sleep(0.03 * (len(asked) < 9))

    source = """
import signal
rung = []
signal.signal(signal.SIGALRM, lambda *_: rung.append(1))
signal.siginterrupt(signal.SIGALRM, False)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
done = c("mkdir", "a", 0o777), c("rename", "note.txt", "a/b"), c("unlink", "a/b")
signal.setitimer(signal.ITIMER_REAL, 0)
done, len(rung) > 0
"""
    asked = []
    runtime = SandboxRuntime(data, restricted=False, on_call=slowly)
    assert native(runtime, source) == ((0, 0, 0), True)
    assert asked == ["fs.mkdir", "fs.move", "fs.remove"]


def test_a_scripts_own_timer_does_not_make_a_look_fail(unrestricted):
    source = """
import signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0001, 0.0001)
found = {os.path.exists("note.txt") for _ in range(3000)}
signal.setitimer(signal.ITIMER_REAL, 0)
found
"""
    assert native(unrestricted, source) == {True}


def make_database(path):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("create table t(n, filling)")
        database.executemany("insert into t values (1, zeroblob(2000))", [()] * 200)


@pytest.mark.parametrize("journal", ["delete", "wal"])
@pytest.mark.parametrize("ending", ["time.sleep(99)", "os.abort()"])
def test_a_database_killed_mid_transaction_opens_sound(journal, ending, unrestricted, data):
    make_database(data / "a.db")
    source = f"""{TOOLS}
database = sqlite3.connect("a.db")
database.executescript("pragma journal_mode={journal}; pragma cache_size=5; update t set n = 2")
database.execute("update t set n = 3, filling = randomblob(2000)")
print("begun")
{ending}
"""
    assert not run_out(unrestricted, source).ok
    assert (data / f"a.db-{'wal' if journal == 'wal' else 'journal'}").stat().st_size > 100_000
    with contextlib.closing(sqlite3.connect(data / "a.db", timeout=20)) as database:
        assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
        assert database.execute("select sum(n) from t").fetchone() == (400,)


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_query_copies_a_large_database_only_if_it_has_another_name(is_linked, data):
    make_database(path := data / "a.db")
    os.truncate(path, 20 << 20 if is_linked else 1 << 30)
    if is_linked:
        os.link(path, data.with_name("other.db"))
    before = path.stat()
    query = "sqlite3.connect('a.db').execute('select sum(n) from t').fetchone()"
    outcome = runtime_on(data, write_mb=0).run(TOOLS + query)
    assert (outcome.value, outcome.files) == ((200,), [])
    assert (path.stat().st_ino != before.st_ino) is is_linked


HOST = """
import json, sys
sys.path[:0] = json.loads(sys.argv[1])
import site
for folder in sys.path[:]:
    site.addsitedir(folder)
from capsand.runtime import Limits, SandboxRuntime
runtime = SandboxRuntime(sys.argv[2], restricted=False, limits=Limits(memory_mb=32))
outcomes = [runtime.run(source) for source in sys.argv[3:]]
print(json.dumps([o.value if o.ok else o.error.kind for o in outcomes]))
"""
NOBODY = {"user": 65534, "group": 65534, "extra_groups": [], "cwd": "/", "env": {}}


@pytest.mark.skipif(os.geteuid() != 0, reason="all the tests run as another user already")
def test_the_route_works_and_holds_for_a_user_other_than_root(elsewhere):
    def can_run(python):
        with contextlib.suppress(OSError):
            check = [python, "-c", f"import sqlite3; open({str(PROJECT / 'README.md')!r})"]
            return subprocess.run(check, capture_output=True, **NOBODY).returncode == 0

    pythons = [sys.executable, f"/usr/bin/python3.{sys.version_info.minor}"]
    if not (python := next(filter(can_run, pythons), None)):
        pytest.skip("no other user may run this Python on this checkout")
    (data := elsewhere / "data").mkdir()
    (elsewhere / "secret").write_text("outside")
    for path in (elsewhere, *elsewhere.iterdir()):
        os.chown(path, 65534, 65534)
    sources = [
        "from concurrent.futures import ThreadPoolExecutor\n"
        "def store(path):\n"
        "    database = sqlite3.connect(path)\n"
        "    database.executescript('pragma journal_mode=wal; create table t as select 7')\n"
        "    return database.execute('select * from t').fetchone()[0]\n"
        "os.getuid(), *ThreadPoolExecutor().map(store, ['a.db', '/tmp/a.db'])",
        f"[works(c('open', path, 0)) for path in ('a.db', '../secret', '{elsewhere}/secret')]",
        "ctypes.memset(c('mmap', 0, 200 * MB, 3, 0x4022, -1, 0), 1, 200 * MB), time.sleep(2)",
    ]
    packages = json.dumps([path for path in sys.path if path.endswith("site-packages")])
    command = [python, "-B", "-c", HOST, packages, data, *(TOOLS + each for each in sources)]
    result = subprocess.run(command, capture_output=True, text=True, **NOBODY)
    expected = [[65534, 7, 7], [True, False, False], "memory"]
    assert json.loads(result.stdout or "0") == expected, result.stderr


# Its standard streams, its socket and its memory stay as they are, so that it lives to report.
AT_RANDOM = """
import random
chance, done = random.Random(seed), set()
texts = ["a", "b", "d", "d/a", "note.txt", ".", "..", "", "/tmp", "/tmp/a", "/data/d/"]
texts += ["up/secret.txt", "../secret.txt", "/dev/stdin", "/dev/null"]
texts += ["\\udcff", "x" * 300, "d/" * 2100]
spelled = {text: ctypes.create_string_buffer(8192) for text in texts}
numbers = [-100, 20, 127, *[3, 4, 5, 6] * 3, 1 << 32 | 3]
sizes = [0, 0, 1, 2, 4, 0o102, 0o1101, 0o1100, 0o2002, 0o200000, 0x200, 1024, 4000, -1, 1 << 62]
for _ in range(2500):
    number, name = chance.choice(calls)
    kinds = [texts, numbers, sizes]
    arguments = [chance.choice(chance.choice(among)) for among in [kinds[:2], *[kinds] * 5]]
    if name == "mmap":
        arguments = [0, 4096, 3, chance.choice([SHARED, PRIVATE]), chance.choice(numbers), 0]
    if name.startswith("mknod"):  # an address may be the mode of a FIFO, whose open would block
        arguments[1 + (name == "mknodat")] = chance.choice([0o600, 0o20600, 0o140600])
    for text in set(texts).intersection(arguments):
        spelled[text].raw = os.fsencode(text).ljust(8192, b"\\0")
    if works(c("syscall", number, *(spelled.get(each, each) for each in arguments))):
        done.add(name)
len(done)
"""


def test_random_calls_harm_nothing(data, secret):
    """No path in them is absolute, but for the script's own places."""
    (data / "up").symlink_to("..")
    calls = sorted(trapping.trapped_calls().items())
    of_processes = "clone fork vfork exit kill tkill tgkill setpgid prlimit64 rt_sigaction close"
    calls = [call for call in calls if call[1] not in [*of_processes.split(), "set_tid_address"]]
    runtime = runtime_on(data, write_mb=1, files=20)
    native(runtime, "fs.writeText('note.txt', 'new'), c('mkdir', '/tmp/d', 0), c('access', '.', 0)")
    gc.collect()
    before = files_held(data)  # what is made on first use is there now
    for seed in range(4):
        outcome = runtime.run(TOOLS + AT_RANDOM, inputs={"seed": seed, "calls": calls})
        assert outcome.ok, outcome.text()
        assert outcome.value > len(calls) // (3 if os.geteuid() == 0 else 5)
        data.chmod(0o700)  # a random `chmod` locks out any user but root
        assert str(data).encode() not in outcome.text().encode()
        assert files_held(data) == before
    assert sorted(os.listdir(data.parent)) == ["data", "secret.txt"]
    assert secret.read_text() == "outside"


def files_held(data):
    """Those of this process that a run could have left open."""
    paths = []
    for number in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            paths.append(os.readlink(f"/proc/self/fd/{number}"))
    return sorted(p for p in paths if "capsand" in p or str(data) in p or p == os.devnull)
