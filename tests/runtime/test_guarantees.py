"""The eight guarantees of docs/security.md, with the language layer off."""

import os
import shutil
import socket
import struct
import subprocess
import sys
import threading
import time
import venv

import pytest
from forging import forging
from helpers import can_trap, failure_of, python, tree, value_of
from make_report import report
from processes import descriptor_count, is_running, wait_until_gone
from waiting import eventually, run_out, time_limits

from capsand.capabilities import Err, capability
from capsand.runtime import Limits, SandboxRuntime
from capsand.sandbox.protocol import wire


def limited(data, **limits):
    return SandboxRuntime(data, restricted=False, limits=Limits(**limits))


# 1. Nothing but the data directory

USES = [
    "fs.readText(path)",
    "fs.readBytes(path)",
    "fs.stat(path)",
    "fs.openFile(path)",
    "fs.openFile(path, 'w')",
    "fs.openPDF(path)",
    "pdfReader.open(path)",
    "fs.writeText(path, 'x')",
    "fs.mkdir(path)",
    "fs.list(path)",
    "fs.glob(path + '/*')",
    "fs.move('note.txt', path)",
    "fs.openPDF('report.pdf').unwrap().pageImage(1, path)",
]


@pytest.mark.parametrize("use", [*USES, "fs.remove(path + '/x')", "fs.move(path + '/x', 'y')"])
def test_no_path_leads_outside(use, unrestricted, data, secret, elsewhere):
    (data / "sub").mkdir()
    (data / "relative").symlink_to("../secret.txt")
    (data / "absolute").symlink_to(secret)
    (data / "up").symlink_to("..")
    (data / "dangling").symlink_to(secret.with_name("new"))
    (data / "sibling").symlink_to(f"{data}2/x")
    before = tree(data.parent)
    escapes = ["..", "../secret.txt", "sub/../../secret.txt", "nothing/../../secret.txt"]
    escapes += [str(elsewhere), "relative", "absolute", "up/secret.txt", "dangling", "sibling"]
    for path in escapes:
        assert value_of(unrestricted, f"{use}.code", path=path) == "path_outside_root", path
    assert tree(data.parent) == before
    inside = value_of(unrestricted, f"getattr({use}, 'code', None)", path="sub/../report.pdf")
    assert inside != "path_outside_root"


@pytest.mark.parametrize("swapped", ["box", "box/secret.txt"])
def test_a_link_swapped_mid_call_leads_nowhere(swapped, unrestricted, data, secret):
    (data / "box").mkdir()
    (data / "box" / "secret.txt").write_text("inside")
    (data / "link").symlink_to(secret.parent if swapped == "box" else secret)
    swap = (
        "import ctypes, sys\nswap = ctypes.CDLL(None).renameat2\n"
        "a, b = (path.encode() for path in sys.argv[1:])\nprint(flush=True)\n"
        "while True: swap(-100, a, -100, b, 2)"
    )
    source = """
seen = set()
for n in range(4000):
    seen.add(fs.readText("box/secret.txt").unwrapOr("refused"))
    if n % 20 == 0:
        fs.writeText("box/planted.txt", "x")
seen
"""
    command = [sys.executable, "-c", swap, data / swapped, data / "link"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as swapper:
        try:
            swapper.stdout.readline()
            assert unrestricted.run(source, seconds=300).value == {"inside", "refused"}
        finally:
            swapper.kill()
    assert not secret.with_name("planted.txt").exists()


def test_the_running_python_is_not_writable_inside_the_data_directory(data):
    venv.create(data / "tools" / "env", symlinks=True)
    (data / "shortcut").symlink_to("tools/env/lib")
    host = """
import site, sys
for folder in sys.argv[2:]:
    site.addsitedir(folder)
from capsand.runtime import SandboxRuntime
print(SandboxRuntime(sys.argv[1], restricted=False).run('''
refused = [
    fs.writeText("tools/env/pyvenv.cfg", "x"),
    fs.writeText("shortcut/planted.pth", "x"),
    fs.openFile("tools/env/lib/planted.pth", "a"),
    fs.mkdir("tools/env/new"),
    fs.remove("tools/env/bin/python"),
    fs.move("tools", "elsewhere"),
    fs.move("note.txt", "tools/env/note.txt"),
    fs.openPDF("report.pdf").unwrap().pageImage(1, "tools/env/a.png"),
]
codes = {result.code for result in refused}
codes, fs.writeText("tools/env2", "x"), fs.isFile("tools/env/pyvenv.cfg")
''').value)
"""
    packages = [path for path in sys.path if path.endswith("site-packages")]
    command = [data / "tools/env/bin/python", "-c", host, data, *packages]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "({'permission_denied'}, Ok(None), True)\n", result.stderr


@pytest.mark.parametrize("name", ["chardet", "cloudpickle", "packaging"])
def test_a_dependency_outside_site_packages_is_never_written(data, name):
    shutil.copytree(__import__(name).__path__[0], data / "libs" / name)  # as `pip --target` does
    host = """
import sys
sys.path.insert(0, sys.argv[1] + "/libs")
from capsand.runtime import SandboxRuntime
source = "fs.writeText(f'libs/{name}/__init__.py', '').isErr, fs.writeText('libs/a', '').isErr"
print(SandboxRuntime(sys.argv[1], restricted=False).run(source, inputs={"name": sys.argv[2]}).value)
"""
    result = python(host, data, name)
    assert result.stdout == "(True, False)\n", result.stderr


# 2. Nothing of the host (test_kernel_boundary.py has the network, processes and signals)


def test_no_environment_memory_or_descriptor_is_inherited(data, secret):
    host = """
import os, sys
from capsand.runtime import SandboxRuntime
kept = [open(sys.argv[2]) for _ in range(4)]
for file in kept:
    os.set_inheritable(file.fileno(), True)
marker = {"host": "marker"}
look = '''
import ctypes, gc, os, stat
def kind(descriptor):
    try:
        return stat.filemode(os.fstat(descriptor).st_mode)[0]
    except OSError:
        return ""
getenv = ctypes.CDLL(None).getenv
found = (
    bool(getenv(b"TOKEN")),
    any(type(o) is dict and "marker" in o for o in gc.get_objects()),
    "".join(map(kind, range(3, 1024))),
)
'''
print(SandboxRuntime(sys.argv[1], restricted=False).run(look + "found").value)
exec(look)
print(found[:2], "----" in found[2])
"""
    result = python(host, data, secret, env={**os.environ, "TOKEN": "secret"})
    own = "s" if can_trap() else "css"  # without traps, also /dev/null and a supervisor's socket
    assert result.stdout == f"(False, False, {own!r})\n(True, True) True\n", result.stderr


# 3. Nothing is left to the next run


def test_a_run_leaves_only_its_files(unrestricted):
    look = """
import builtins, json, os, sys
(hasattr(builtins, "left"), hasattr(json, "left"), hasattr(type(fs), "left"), "left" in globals(),
 "LEFT" in os.environ, not os.get_blocking(1), fs.exists("left"))
"""
    leave = """
import builtins, json, os
builtins.left = json.left = type(fs).left = left = os.environ["LEFT"] = "x"
os.set_blocking(1, False)
fs.writeText("left", "x")
"""
    assert value_of(unrestricted, leave + look) == (True,) * 7
    for _ in range(6):
        assert value_of(unrestricted, look) == (False,) * 6 + (True,)


def test_each_run_has_its_own_process_and_random_state(unrestricted):
    runs = [
        value_of(unrestricted, "import os, random\nos.getpid(), random.random()") for _ in range(8)
    ]
    pids, numbers = zip(*runs, strict=True)
    assert len(set(pids)) == len(set(numbers)) == 8
    wait_until_gone(*pids)


# 4. Limits hold


@pytest.mark.parametrize(
    "endless",
    [
        "while True: pass",
        "sum(range(10**18))",
        "import re; re.match('(a+)+b', 'a' * 99)",
        "import time; time.sleep(999)",
        "while True:\n  try:\n    while True: pass\n  except BaseException: pass",
        "import signal\nsignal.pthread_sigmask(0, signal.valid_signals())\nwhile True: pass",
        "while True: fs.exists('note.txt')",
    ],
)
def test_time_is_limited_and_output_is_kept(endless, unrestricted):
    start = "import os\nprint(os.getpid(), end='')\n"
    outcome = run_out(unrestricted, start + endless)
    assert outcome.error.kind == "timeout"
    wait_until_gone(int(outcome.stdout))
    assert unrestricted.run(start + "import time; time.sleep(0.2)", seconds=20).ok


def taking(seconds):
    return lambda _: time.sleep(seconds)


def test_output_that_was_not_yet_read_at_the_stop_is_kept(unrestricted):
    source = "print('first')\nprint('last')\nwhile True: pass"
    for seconds in time_limits():
        outcome = unrestricted.run(source, seconds=seconds, on_output=taking(seconds + 0.1))
        if outcome.stdout == "first\nlast\n":
            break
    assert outcome.error.kind == "timeout"


def test_a_slow_listener_loses_no_output(unrestricted):
    source = "for n in range(60): print(n)\nwhile True: pass"
    for seconds in time_limits(0.3):
        outcome = unrestricted.run(source, seconds=seconds, on_output=taking(seconds / 6))
        if outcome.stdout.split() == [str(n) for n in range(60)]:
            break
    assert outcome.error.kind == "timeout"


def test_the_worker_is_stopped_while_host_code_hangs(data):
    @capability
    class Slow:
        def wait_for_death(self, pid: int) -> None:
            self.saw_death = eventually(lambda: not is_running(pid))

    slow = Slow()
    runtime = SandboxRuntime(data, restricted=False, capabilities={"slow": slow})
    outcome = run_out(runtime, "import os\nslow.wait_for_death(os.getpid())", lambda o: o.calls)
    assert outcome.error.kind == "timeout"
    assert slow.saw_death


@pytest.mark.parametrize(
    "greedy",
    [
        "bytearray(100 << 20)",
        "x = []\nfor n in range(3_000_000): x.append([n])",
        "x = {}\nfor n in range(3_000_000): x[n] = str(n)",
        "import resource, time\nfor kind in resource.RLIMIT_AS, resource.RLIMIT_DATA:\n"
        "  try: resource.setrlimit(kind, (-1, -1))\n  except ValueError: pass\n"
        "x = b'x' * (200 << 20)\ntime.sleep(0.3)",
    ],
)
def test_memory_is_limited_and_output_is_kept(greedy, data):
    source = f"print('before')\n{greedy}\nNone"
    outcome = limited(data, memory_mb=64).run(source)
    assert (outcome.error.kind, outcome.stdout) == ("memory", "before\n")
    assert "64 MB" in outcome.error.message
    assert limited(data, memory_mb=1024).run(source).ok


def test_memory_is_counted_above_the_workers_own_size(data):
    source = """
held = []
try:
    while len(held) < 500: held.append(bytearray(1 << 20))
except BaseException:
    pass
len(held)
"""
    assert 30 <= value_of(limited(data, memory_mb=32), source) <= 34


def test_endless_output_keeps_its_head(data):
    source = "print('head')\nwhile 1: print('x' * 99)"
    outcome = run_out(limited(data, output_chars=1000), source, lambda o: o.truncated)
    assert outcome.error.kind == "timeout"
    assert outcome.stdout.startswith("head\n")
    assert len(outcome.stdout) < 1100


def test_calls_are_limited(data):
    source = "for _ in range(n):\n  try: fs.exists('a')\n  except BaseException: pass"
    assert limited(data, calls=5).run(source, inputs={"n": 5}).ok
    assert failure_of(limited(data, calls=5), source, n=6).kind == "limit"


@pytest.mark.parametrize(
    "write",
    [
        "fs.writeBytes('b', bytes(size))",
        "fs.writeText('b', 'x' * size)",
        "fs.openFile('b', 'w').unwrap().write(bytes(size))",
        "f = fs.openFile('b', 'w').unwrap(); f.seek(size); f.write(b'x')",
        "fs.openPDF('report.pdf').unwrap().pageImage(1, 'b', size / 100_000)",
        "stdout.image(fs.openPDF('report.pdf').unwrap().pagePng(1, size / 100_000).unwrap())",
    ],
)
def test_bytes_written_are_limited(write, data):
    runtime = limited(data, write_mb=1)
    source = f"fs.writeBytes('a', bytes(1_030_000)).unwrap()\n{write}"
    assert failure_of(runtime, source, size=400_000).code == "resource_limit"
    assert not (data / "b").exists()
    assert runtime.run(source, inputs={"size": 10_000}).ok


@pytest.mark.parametrize("mode", ["a", "r+"])
def test_moving_an_open_file_away_buys_no_free_copy(mode, data):
    source = f"""
fs.writeBytes("a", bytes(400_000))
for n in range(9):
    with fs.openFile("a", {mode!r}).unwrap() as file:
        file.write(b"x")
        fs.move("a", str(n))
"""
    limited(data, write_mb=1).run(source)
    assert 400_000 < sum(path.stat().st_size for path in data.iterdir()) < 1 << 20


@pytest.mark.parametrize("holding", ["fs.openFile('a.pdf')", "fs.openPDF('a.pdf')"])
def test_a_replaced_file_that_is_still_open_is_counted(holding, data):
    """An append makes no copy, so only an update can leave an old file behind."""
    (data / "a.pdf").write_bytes(b"%PDF-1.4\n%".ljust(400_000) + b"\n" + report())
    source = f"""
done = []
for _ in range(6):
    old = {holding}.unwrap()
    if closes:
        old.close()
    file = fs.openFile("a.pdf", "r+").unwrap()
    file.write(b"%")
    done.append(file.close().isOk)
print(sum(done))
"""
    runtime = limited(data, write_mb=1)
    assert [runtime.run(source, inputs={"closes": c}).stdout for c in (0, 1)] == ["4\n", "6\n"]


def test_files_and_folders_made_are_limited(data):
    source = """[r.isOk or r.code for r in (
        fs.writeText("a/1", ""), fs.writeText("a/1", "again"), fs.mkdir("b/c"), fs.mkdir("b"),
        fs.writeText("2", ""), fs.openFile("3", "w"), fs.move("a/1", "d/1"), fs.move("a/1", "b/1"),
    )]"""
    no = "resource_limit"
    assert value_of(limited(data, files=3), source) == [True, True, no, True, no, no, no, True]


@pytest.mark.parametrize("opening", ["fs.openFile('note.txt')", "fs.openPDF('report.pdf')"])
def test_open_handles_are_limited(opening, data):
    source = f"""
a, b, c = ({opening} for _ in range(3))
a.unwrap().close()
b.isOk, c.code, {opening}.isOk
"""
    assert value_of(limited(data, handles=2), source) == (True, "resource_limit", True)


def test_scripts_and_values_are_limited_in_size(unrestricted):
    assert unrestricted.run("#" * (1 << 20)).ok
    assert failure_of(unrestricted, "#" * (1 << 20) + "#").kind == "limit"
    assert len(value_of(unrestricted, "bytes(64 << 20)")) == 64 << 20
    for source in [
        "bytes((64 << 20) + 1)",
        "fs.writeBytes('a', bytes(65 << 20))",
        "[0] * 3_000_000",
        "x = []\nx.append(x)\nx",
    ]:
        assert failure_of(unrestricted, source).kind == "limit"
    assert failure_of(unrestricted, "1", big=bytes(65 << 20)).kind == "limit"


# 5. Nothing raises from `run` (test_pdf_faults.py has the PDFs)


@pytest.mark.parametrize(
    "misdeed",
    [
        "import ctypes; ctypes.string_at(0)",
        "os.abort()",
        "os._exit(0)",
        "announce(2**32 - 1)",
        "announce(3); send_bytes(b'abc')",
        "announce(99); os._exit(0)",
        "send_bytes(wire.encode('nonsense'))",
        "send('call', 99, 'close', (), {})",
        "send('call', 1, '__init__', ('.',), {})",
        "send('call', 1, '_directory', (), {})",
        "send('abandon', -1)",
        "send('failed', 'fine', '', None, None, '')",
        "send('finished', wire.Tagged('handle', 1, 'PDF', None))",
    ],
)
def test_a_worker_that_breaks_is_a_crash(misdeed, unrestricted):
    outcome = unrestricted.run(forging(f"print('before')\n{misdeed}\ntime.sleep(99)"))
    assert (outcome.error.kind, outcome.stdout) == ("crash", "before\n")
    well_formed = "send('finished', 7)\ntime.sleep(99)"
    assert value_of(unrestricted, forging(well_formed)) == 7


def test_a_worker_that_stops_reading_holds_nothing_up(unrestricted, data):
    (data / "big").write_bytes(bytes(8 << 20))
    ask = "send('call', 1, 'readBytes', ('big',), {})\ntime.sleep(99)"
    assert run_out(unrestricted, forging(ask), lambda o: o.calls).error.kind == "timeout"


def test_a_frame_that_is_slow_to_decode_ends_with_the_run(unrestricted):
    colliding = b"".join(wire.encode(n * (2**61 - 1))[4:] for n in range(1, 100_001))
    body = struct.pack("<BI", wire.SET, 100_000) + colliding
    source = forging("announce(len(body))\nsend_bytes(body)\nprint('sent')\ntime.sleep(99)")
    outcome = run_out(unrestricted, source, inputs={"body": body})
    assert outcome.error.kind == "timeout"


@pytest.mark.parametrize(
    "source",
    [
        "raise KeyboardInterrupt",
        "raise SystemExit(3)",
        "class E(Exception):\n  def __str__(self): raise self\nraise E",
        "class R:\n  def __repr__(self): raise ValueError\nR()",
        "raise ValueError('x' * (70 << 20))",
        "def f(): f()\nf()",
        "def f():\n  fs.exists('a')\n  f()\nf()",
    ],
)
def test_odd_exceptions_are_outcomes(source, unrestricted):
    failure = failure_of(unrestricted, source)
    assert failure.kind == "exception"
    assert len(failure.message) + len(failure.traceback) < 50_000


def test_a_run_holds_no_descriptor_afterwards(data):
    runtime = limited(data)
    opening = "a = fs.openPDF('report.pdf'), fs.openFile('note.txt'), fs.openFile('new', 'w')\n"
    opening += "b = open('note.txt'), open('b', 'w'), open('/tmp/b', 'a'), open('/dev/stdin')\n"
    for _ in range(3):
        runtime.run(opening)
    before = descriptor_count()
    for ending in ["", "1 / 0", "import os; os.abort()"]:
        runtime.run(opening + ending)
    run_out(runtime, opening + "print('open')\nwhile True: pass")
    assert descriptor_count() <= before


# 6. Whole or not at all


def test_a_reader_never_sees_half_a_file(unrestricted, data):
    size = 1 << 20
    (data / "a").write_bytes(b"0" * size)
    seen, done = set(), threading.Event()

    def watch():
        while not done.is_set():
            content = (data / "a").read_bytes()
            seen.add((content[:1], content.count(content[:1])))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        value_of(unrestricted, "for b in b'12' * 20: fs.writeBytes('a', bytes([b]) * n)", n=size)
    finally:
        done.set()
        watcher.join()
    assert {count for _, count in seen} == {size}
    assert len(seen) > 1


@pytest.mark.parametrize("mode", ["w", "a", "r+"])
@pytest.mark.parametrize(
    "ending",
    ["1 / 0", "while True: pass", "import os; os.abort()", "f.write(bytes(2 << 20)); f.close()"],
)
def test_an_unfinished_write_changes_nothing(mode, ending, data):
    runtime = limited(data, write_mb=1)
    before = tree(data)
    start = f"f = fs.openFile('note.txt', {mode!r}).unwrap()\nf.write(b'half').unwrap()\n"
    source = f"{start}print('begun')\n{ending}"
    outcome = run_out(runtime, source) if ending == "while True: pass" else runtime.run(source)
    assert not outcome.ok
    assert (tree(data), outcome.files) == (before, [])
    assert runtime.run(start).files == ["note.txt"]
    assert "half" in (data / "note.txt").read_text()


def test_a_write_that_the_disk_refuses_changes_nothing(data):
    host = """
import resource, sys
from capsand.runtime import SandboxRuntime
runtime = SandboxRuntime(sys.argv[1], restricted=False)
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
print(runtime.run("[fs.writeBytes(p, bytes(2000)).code for p in ('note.txt', 'a/b')]").value)
"""
    before = tree(data)
    assert python(host, data).stdout == "['io_error', 'io_error']\n"
    assert tree(data) == before


# 7. No path of the host


def test_messages_name_no_path_of_the_host(data, secret, elsewhere):
    class Careless:
        def open(self, src):
            if src == "note.txt":
                return Err(f"can't parse {data / src} with {sys.executable}")
            return (data / "missing" / src).open()

    (data / "out").symlink_to(secret)
    (data / "loop").symlink_to("loop")
    runtime = SandboxRuntime(data, restricted=False, pdf_reader=Careless())
    paths = ["missing", "out", "loop", "", "note.txt/a", "x" * 300, str(elsewhere / "a.py")]
    sources = [
        "fs.openPDF('note.txt')",
        "import json; json.loads('{')",
        "from json import nothing",
        "try: from json import nothing\nexcept ImportError as error: raise ValueError(error)",
        "fs.readText(1)",
        "fs.nothing",
        "def f(:",
        *(f"{use}.unwrap()" for use in USES),
    ]
    said = "".join(runtime.run(s, inputs={"path": p}).text() for s in sources for p in paths)
    assert "File not found: missing" in said
    assert "can't parse note.txt" in said
    for path in (data.parent, sys.prefix, sys.base_prefix, os.path.dirname(socket.__file__), ".py"):
        assert str(path) not in said


@pytest.mark.parametrize("before", ["", "file://", "path:"])
@pytest.mark.parametrize("ending", [".close()", "; None"])
def test_a_handle_that_fails_to_close_names_no_path(before, ending, data):
    @capability
    class Job:
        def start(self) -> object:
            return Job()

        def close(self) -> Err:
            return Err(f"can't save {before}{data / 'out.txt'}")

    runtime = SandboxRuntime(data, restricted=False, capabilities={"job": Job()})
    assert failure_of(runtime, f"job.start(){ending}").message.endswith(f"save {before}out.txt")
