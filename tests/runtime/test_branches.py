"""`session.fork()` gives an exact copy, and from then on neither side sees the other."""

import asyncio
import contextlib
import copy
import os
import pickle
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from family import needs_programs, printed, with_programs
from helpers import failure_of, needs_documents, value_of
from native import needs_traps
from processes import kill, supervisor_of
from waiting import eventually
from word_builder import docx, p
from workbook_builder import ods

from capsand.capabilities import capability
from capsand.runtime import Limits, SandboxRuntime

pytestmark = needs_traps


@pytest.fixture(params=[True, False], ids=["policy", "no policy"])
def either(request, data):
    with SandboxRuntime(data, restricted=request.param) as runtime:
        yield runtime


def forked(runtime, source, **options):
    session = runtime.session(**options)
    value_of(session, source)
    return session, session.fork()


def test_neither_side_sees_the_others_later_variables_files_or_positions(either):
    source = """
import os, tempfile
names, file, nameless = ['before'], open('/tmp/a', 'w+'), tempfile.TemporaryFile('w+')
file.write('0'), nameless.write('0')
note = os.open('note.txt', os.O_RDONLY)
twin = os.dup(note)
os.read(note, 1)
"""
    change = """
names.append(side), file.write(side), nameless.write(side), os.read(note, len(side))
open(f'/dev/shm/{side}', 'w').close()
"""
    look = """nameless.seek(0)
names, open('/tmp/a').read(), nameless.read(), os.read(twin, 9), os.listdir('/dev/shm')"""
    sides = dict(zip(["s", "bb"], forked(either, source), strict=True))
    for side, session in sides.items():
        value_of(session, change, side=side)
    for side, session in sides.items():
        rest = b"inside"[1 + len(side) :]
        assert value_of(session, look) == (["before", side], f"0{side}", f"0{side}", rest, [side])


def test_each_side_has_its_own_output(either):
    session, branch = forked(either, "import os, sys\nkept = os.dup(1)")
    source = "print(n); os.write(kept, b'!'); print(n, file=sys.stderr); input()"
    for n, each in enumerate([branch, session]):
        outcome = each.run(source, inputs={"n": n}, stdin=f"line {n}")
        assert (outcome.stdout, outcome.stderr, outcome.value) == (f"{n}\n!", f"{n}\n", f"line {n}")


def test_a_branch_is_exact(runtime):
    source = """
import os, random, signal
os.makedirs('/tmp/d/many'), os.chdir('/tmp/d'), os.umask(0o027)
for n in range(2000): open(f'many/{n:0>40}', 'w').close()
open('a', 'w').write('a'), os.link('a', 'b'), os.symlink('a', 'c'), os.mkfifo('f')
os.chmod('a', 0o604), os.utime('a', (1, 2)), os.chmod('many', 0o500)
root = os.open('/dev', os.O_RDONLY)
listing, counter = os.scandir('many'), (n for n in range(9))
next(listing), next(counter), signal.alarm(500)
os.environ['A'], events = 'b', []
os.register_at_fork(before=lambda: events.append('hook'))
signal.signal(signal.SIGCHLD, lambda *_: events.append('signal'))
1
"""
    look = """
open('new', 'w').close(), open('b', 'a').write('b'), os.utime('b', (1, os.stat('many').st_mtime))
modes = [(name, *os.lstat(name)[::3][:2], os.lstat(name).st_nlink) for name in os.listdir()]
[random.random(), os.getcwd(), [m[:2] + m[3:] for m in modes], open('c').read(), len([*listing]),
 next(counter), signal.alarm(0) > 400, os.environ['A'], events,
 (os.stat('a').st_mtime_ns, os.listdir(root))]
"""
    session, branch = forked(runtime, source)
    assert value_of(branch, look) == (found := value_of(session, look))
    assert found[3:-1] == ["ab", 1999, 1, True, "b", []]
    assert "<step 1>" in failure_of(branch, "counter.throw(KeyError)").traceback


def test_a_session_has_no_child_for_its_branch(runtime):
    session, _branch = forked(runtime, "import os")
    assert "ChildProcessError" in failure_of(session, "os.wait()").message


def test_a_branch_outlives_its_session_and_has_branches(runtime):
    session = runtime.session()
    value_of(session, "line = []")
    for n in range(12):
        with session:
            value_of(session, "line.append(n); open('/tmp/line', 'a').write(f'{n} ')", n=n)
            branch = session.fork()
        session = branch
    assert value_of(session, "line, open('/tmp/line').read().split()") == (
        [*range(12)],
        [*map(str, range(12))],
    )


def test_branches_use_files_at_the_same_time(runtime):
    session = runtime.session()
    source = """
for _ in range(100):
    with open('/tmp/own', 'a') as file: file.write(mark)
open('/tmp/own').read()"""
    sides = dict(zip("abcd", [session, *(session.fork() for _ in range(3))], strict=True))
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda mark: value_of(sides[mark], source, mark=mark), sides)
        assert [*found] == [mark * 100 for mark in sides]


def test_a_branch_that_waits_for_on_call_holds_up_no_other(data):
    def on_call(call):
        if "slow" in call.paths:
            seen.append(value_of(session, "open('note.txt').read()"))

    seen = []
    with SandboxRuntime(data, on_call=on_call) as runtime:
        session, branch = forked(runtime, "1")
        assert branch.run("open('slow', 'w').close()").files == ["slow"]
    assert seen == ["inside"]


def test_without_a_stage_both_share_the_data_directory(runtime, data):
    session, branch = forked(runtime, "log = open('log', 'a')\nlog.write('0')")
    assert branch.run("log.write('b')").files == ["log"]
    assert session.run("1").files == []
    value_of(session, "log.write('s')")
    assert (data / "log").read_text() == "0bs"


WRITER = """
class Writer:  # like those of Parquet and other formats
    def __init__(self): self.file, self.ending = open('a', 'w'), '.'
    def __del__(self): self.file.write(self.ending), self.file.close()
writer, whole = Writer(), fs.openFile('b', 'w').unwrap()
writer.file.write('one'), whole.write(b'one')"""


@pytest.mark.parametrize("closed_first", [0, 1])
def test_only_the_side_that_wrote_last_ends_a_shared_file(closed_first, runtime, data):
    session, branch = sides = forked(runtime, WRITER)
    value_of(branch, "writer.ending = '!'")
    value_of(session, "writer.file.write(' two'), whole.write(b' two')")
    sides[closed_first].close(), sides[1 - closed_first].close()
    assert ((data / "a").read_text(), (data / "b").read_text()) == ("one two.", "one two")


def test_if_neither_side_wrote_the_last_to_close_ends_the_file(runtime, data):
    session, branch = forked(runtime, WRITER)
    session.close()
    assert (data / "a").read_text() == "one"
    branch.close()
    assert (data / "a").read_text() == "one."


def test_what_a_stage_had_appended_lands_once(runtime, data):
    session, branch = forked(runtime, "open('note.txt', 'a').write('!')", staged=True)
    assert branch.commit().isOk and session.commit().code == "conflict"
    assert (data / "note.txt").read_text() == "inside!"


def test_a_stage_that_was_discarded_or_lost_stays_so(runtime):
    session = runtime.session(staged=True)
    value_of(session, "file = open('a', 'w')")
    session.discard()
    assert "discarded" in session.fork().run("file.write('a'), file.flush()").error.message
    value_of(session, "import sqlite3; held = sqlite3.connect('a.db')")
    with pytest.raises(RuntimeError, match="connection to /data/a"):
        session.fork()
    kill(supervisor_of(session))
    session.run("open('b', 'w').close()")
    assert not session.fork().commit().isOk


def test_a_branch_is_not_charged_for_what_its_session_wrote_to_an_open_file(data):
    write = "f.write(bytes(700_000)).unwrap()\n"
    with SandboxRuntime(data, limits=Limits(write_mb=1)) as runtime:
        session = runtime.session()
        value_of(session, f"f = fs.openFile('a', 'w').unwrap()\n{write}")
        value_of(session.fork(), f"{write}f.close().unwrap()")
        assert (data / "a").stat().st_size == 1_400_000
        assert "changed while it was open" in value_of(session, "f.close().error")


def test_a_branch_survives_a_script_that_closes_every_descriptor(runtime):
    source = "os.closerange(3, 1000)\nopen('note.txt').read()"
    assert [value_of(each, source) for each in forked(runtime, "import os")] == ["inside"] * 2


def test_an_interrupt_during_a_fork_disturbs_no_later_step(runtime):
    session = runtime.session()
    for n in range(40):
        (timer := threading.Timer(n * 0.0002, session.interrupt)).start()
        with contextlib.suppress(RuntimeError), session.fork() as branch:
            assert value_of(branch, "n", n=n) == n
        timer.join()
        assert value_of(session, "n", n=n) == n


def test_a_stage_is_copied(either, data):
    source = """
import os
os.rename('note.txt', 'moved.txt'), os.mkdir('d'), os.chmod('report.pdf', 0o600)
file = open('d/a', 'w'); file.write('0')"""
    session, branch = forked(either, source, staged=True)
    assert branch.changes == session.changes != []
    for side, each in {"s": session, "b": branch}.items():
        value_of(each, "file.write(side); file.close(); open(side, 'w').close()", side=side)
    assert value_of(session, "open('d/a').read(), os.path.exists('b')") == ("0s", False)
    session.close()
    assert sorted(os.listdir(data)) == ["note.txt", "report.pdf"]
    assert branch.commit().isOk
    assert sorted(os.listdir(data)) == ["b", "d", "moved.txt", "report.pdf"]
    assert (data / "d/a").read_text() == "0b"
    assert (data / "report.pdf").stat().st_mode & 0o777 == 0o600


def test_of_two_branches_that_change_one_file_the_second_conflicts(runtime):
    sides = forked(runtime, "1", staged=True)
    for each in sides:
        value_of(each, "open('note.txt', 'w').write('new')")
    assert sides[1].commit().isOk and sides[0].commit().code == "conflict"


def test_a_file_of_fs_is_copied(runtime):
    source = """
fs.writeText('/tmp/a', 'abc')
reading, writing = fs.openFile('/tmp/a').unwrap(), fs.openFile('/tmp/a', 'r+').unwrap()
reading.read(1), writing.write(b'0')"""
    change = "writing.write(side), writing.close().unwrap()\nreading.read().unwrap()"
    for side, each in zip([b"s", b"b"], forked(runtime, source), strict=True):
        assert value_of(each, change, side=side) == b"bc"
        assert value_of(each, "fs.readBytes('/tmp/a')") == b"0" + side + b"c"


@needs_documents
def test_documents_are_copied(runtime, data):
    (data / "a.docx").write_bytes(docx(p("Terms")))
    (data / "a.ods").write_bytes(ods(""))
    source = """import shutil
pdf = fs.openPDF(shutil.copy('report.pdf', '/tmp')).unwrap()
word, book = fs.openWord('a.docx').unwrap(), fs.openWorkbook('a.ods').unwrap()"""
    look = "pdf.pageText(2).unwrap(), word.paragraphs(), book.rows(book.sheets[0])"
    session, branch = forked(runtime, source)
    expected = value_of(runtime, f"{source}\n{look}")
    value_of(session, "open('/tmp/report.pdf', 'w').close(), pdf.close(), word.close()")
    session.close()
    assert value_of(branch, look) == expected


SHARED_MEMORY = "import multiprocessing\nheld = multiprocessing.Lock()"
MAPPED = "import mmap\nf = open('/tmp/m', 'w+b'); f.truncate(9); held = mmap.mmap(f.fileno(), 9)"
THREAD = """import threading
done = threading.Event(); held = threading.Thread(target=done.wait, name='poller'); held.start()"""
CHILD = "import multiprocessing, time\nheld = multiprocessing.Process(target=time.sleep, args=[99])"
ORPHAN = """import os, time
reading, writing = os.pipe()
if not os.fork():
    os.fork() or os.read(reading, 1)
    os._exit(0)
os.wait()"""
SQLITE = "import sqlite3\nheld = sqlite3.connect({!r}); held.execute('create table t(a)')"


END_ORPHAN = "os.write(writing, b'.'), os.close(writing), os.close(reading)\n" + (
    "while sum(name.isdecimal() for name in os.listdir('/proc')) > 1: time.sleep(0.01)"
)
# For each, a step, what the error names, and a step that removes the cause.
UNCOPYABLE = {
    "thread": (THREAD, "thread 'poller'", "done.set(), held.join()"),
    "child": (f"{CHILD}; held.start()", "child process", "held.kill(), held.join(), held.close()"),
    "orphan": (ORPHAN, "child process, 'python", END_ORPHAN),
    "pipe": ("import os\nheld = os.pipe()", "open pipe", "[*map(os.close, held)]"),
    "loop": ("import asyncio\nheld = asyncio.new_event_loop()", "event loop", "held.close()"),
    "socket": ("import socket\nheld = socket.socket(1)", "open socket", "held.close()"),
    "gzip": ("import gzip\nheld = gzip.open('a', 'wt')", "archive /data/a", "held.close()"),
    "zip": ("import zipfile\nheld = zipfile.ZipFile('a', 'w')", "archive /data/a", "held.close()"),
    "memory": ("import mmap\nheld = mmap.mmap(-1, 9)", "shared memory", "held.close()"),
    "semaphore": (SHARED_MEMORY, "shared memory", "del held"),
    "mapping": (MAPPED, "/tmp/m mapped", "held.close()"),
    "database": (SQLITE.format("/tmp/a.db"), "connection to /tmp/a.db", "held.close()"),
    "lock": (
        SQLITE.format("a.db") + "\nheld.execute('insert into t values(1)')",
        "lock on /data/a.db",
        "held.commit()",
    ),
    "append": (
        "held = fs.openFile('log', 'a').unwrap(); held.write(b'a')",
        "append to log",
        "held.close()",
    ),
}


@pytest.mark.parametrize("kind", UNCOPYABLE)
def test_what_cannot_be_copied_is_named_and_the_session_goes_on(kind, runtime):
    source, named, remedy = UNCOPYABLE[kind]
    session = runtime.session()
    value_of(session, f"{source}\nkept = 1")
    with pytest.raises(RuntimeError, match=f"can't be forked: .*{named}"):
        session.fork()
    value_of(session, f"{remedy}\n1")
    assert value_of(session.fork(), "kept") == 1


def test_sqlite_works_in_a_branch(runtime):
    source = SQLITE.format("a.db") + "\nown = sqlite3.connect(':memory:'); held.backup(own)"
    change = """
for db in held, own:
    with db: db.execute('insert into t values(1)')
[db.execute('select count(*) from t').fetchone()[0] for db in (held, own)]"""
    assert [value_of(each, change) for each in forked(runtime, source)] == [[1, 1], [2, 1]]


def test_a_handle_of_the_applications_is_named(data):
    @capability
    class Cursor:
        def close(self) -> None: ...

    def cursor() -> Cursor:
        return Cursor()

    with SandboxRuntime(data, capabilities={"cursor": cursor}) as runtime:
        session, branch = forked(runtime, "1")
        value_of(branch, "held = cursor()")
        with pytest.raises(RuntimeError, match="holds a Cursor"):
            branch.fork()
        assert value_of(session.fork(), "type(cursor()).__name__") == "Cursor"


def test_a_pool_works_before_a_fork_and_on_both_sides(runtime):
    source = """import gc, multiprocessing
def read(_): return fs.readText('note.txt').unwrap()
def work():
    with multiprocessing.Pool(2) as pool: found = pool.map(read, 'ab')
    pool.join()
    return found
work(), gc.collect()"""
    for each in forked(runtime, source):
        assert value_of(each, "work()") == ["inside"] * 2


@needs_programs
def test_programs_run_in_a_branch(data):
    with with_programs(data) as runtime:
        session = runtime.session()
        printed(session, "echo 0 > /tmp/a")
        for side, each in {"s": session, "b": session.fork()}.items():
            assert printed(each, f"echo {side} >> /tmp/a; cat /tmp/a | sort") == f"0\n{side}\n"


def test_each_side_has_its_own_limits(data):
    with SandboxRuntime(data, limits=Limits(processes=0, memory_mb=100, write_mb=1)) as runtime:
        session, branch = forked(runtime, "import os\nfile = open('/tmp/a', 'wb')")
        for each in (session, branch):
            value_of(each, "held = b'.' * 70_000_000; file.write(bytes(900_000))")
            assert "Limits.processes is 0" in failure_of(each, "os.fork()").message
        assert failure_of(branch, "more = b'.' * 70_000_000").kind == "memory"
        assert "may write 1 MB" in failure_of(branch, "file.write(bytes(2_000_000))").message
        assert branch.run("sum(range(10**15))", seconds=0.1).state_lost
        assert value_of(branch, "os = 1; fs.exists('/tmp/a')") is False
        assert value_of(session, "len(held)") == 70_000_000


def test_both_sides_hear_of_a_loss_that_no_outcome_told(runtime):
    session = runtime.session()
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(session.arun("while True: pass"), 0.5))
    for each in (session.fork(), session):
        assert [len(each.run("1").warnings) for _ in range(2)] == [1, 0]


def test_closing_the_runtime_closes_branches_and_leaves_no_file(data, tmp_path, monkeypatch):
    (homes := tmp_path / "homes").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(homes))
    with SandboxRuntime(data) as runtime:
        _, branch = forked(runtime, "open('/tmp/a', 'w').close()")
        assert len([*homes.glob("*/tmp/a")]) == 2
    with pytest.raises(RuntimeError, match="closed"):
        branch.run("1")
    eventually(lambda: not any(Path(homes).iterdir()))


def test_without_traps_a_fork_is_refused(data):
    with pytest.raises(RuntimeError, match="trap system calls"):
        SandboxRuntime(data, isolation="process").session().fork()


@pytest.mark.parametrize("how", [copy.copy, copy.deepcopy, pickle.dumps])
def test_a_session_cannot_be_copied(how, runtime):
    with pytest.raises(TypeError, match="fork"):
        how(runtime.session())


def test_a_branch_can_be_saved_and_a_resumed_session_forked(runtime, tmp_path):
    _, branch = forked(runtime, "open('/tmp/a', 'w').write('kept'); gone = (n for n in 'a')")
    assert branch.save(tmp_path / "saved") == ["gone"]
    resumed = runtime.session(resume=tmp_path / "saved")
    for each in (resumed.fork(), resumed):
        outcome = each.run("open('/tmp/a').read()")
        assert outcome.value == "kept" and "gone" in outcome.warnings[0]
