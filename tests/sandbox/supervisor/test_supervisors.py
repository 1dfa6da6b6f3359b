"""A supervisor's life, and runs that share a directory with each other and with the application."""

import contextlib
import fcntl
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import needs_root, python, tree, value_of
from native import needs_traps
from processes import IMPORT, kill, supervisor_of, supervisor_of_this_run
from waiting import eventually

from capsand.runtime import SandboxRuntime
from capsand.sandbox.host import supervisors

TRY_LOCK = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)"


def test_a_run_that_uses_no_file_takes_no_supervisor_and_later_runs_share_one(data):
    host = """
from capsand.runtime import SandboxRuntime
runtime = SandboxRuntime(sys.argv[1])
for source in ["import json; print(json.dumps(1))", "open('note.txt').read()", "fs.list()"]:
    assert runtime.run(source).ok
    print(len(processes.supervisors()))
"""
    assert python(IMPORT + host, data).stdout.split() == ["0", "1", "1"]


@pytest.mark.parametrize("then", ["open('note.txt').read()", "fs.exists('a')", "while True: pass"])
def test_a_run_whose_supervisor_dies_fails_and_the_next_works(then, data, isolation):
    grants = {"kill": lambda: kill(supervisor_of_this_run())}
    session = SandboxRuntime(data, isolation=isolation, capabilities=grants).session()
    outcome = session.run(f"open('note.txt', 'w').write('new')\nkill()\n{then}")
    assert (outcome.error.kind, outcome.state_lost) == ("crash", True)
    assert "file calls has died" in outcome.error.message
    assert value_of(session, "[open(n).read() for n in ('note.txt', '.capsand-old/note.txt')]") == [
        "new",
        "inside",
    ]


def test_a_stage_that_died_with_its_supervisor_is_not_committed_in_part(runtime, data):
    before, session = tree(data), runtime.session(staged=True)
    value_of(session, "fs.writeText('first', '')")
    kill(supervisor_of(session))
    for _ in range(2):
        session.run("fs.writeText('second', '')")
    assert "discard()" in session.commit().error
    assert tree(data) == before
    session.discard()
    assert session.run("fs.writeText('third', '')").ok and session.commit()
    assert tree(data) == before | {"third": b""}


def test_an_approval_that_waits_delays_no_other_run(data, isolation):
    asked, allowed = threading.Event(), threading.Event()

    def on_call(call):
        if "slow" in call.paths:
            asked.set()
            allowed.wait(60)

    runtime = SandboxRuntime(data, isolation=isolation, on_call=on_call)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(runtime.run, "open('slow', 'w').close()")
        assert asked.wait(60)
        assert value_of(runtime, "open('note.txt').read()") == "inside"
        assert not waiting.done()
        allowed.set()
        assert waiting.result().ok


@pytest.mark.parametrize(
    "use",
    [
        "open('report.pdf', 'rb').close()",
        "open('report.pdf', 'ab').close()",
        "fs.readBytes('report.pdf').unwrap()",
        "fs.openFile('report.pdf').unwrap().close()",
        "fs.openPDF('report.pdf').unwrap().pageText(1).unwrap()",
    ],
)
@pytest.mark.parametrize("atomic", [False, True])
def test_the_application_keeps_its_locks(use, atomic, data, isolation):
    with open(data / "report.pdf", "rb+") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        assert SandboxRuntime(data, isolation=isolation).run(use, atomic=atomic).ok
        assert "BlockingIOError" in python(TRY_LOCK, data / "report.pdf").stderr
    assert python(TRY_LOCK, data / "report.pdf").returncode == 0


@needs_traps
@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_scripts_share_the_applications_database(journal, runtime, data):
    add = (
        "import sqlite3\nwith sqlite3.connect('a.db') as db: db.execute('insert into t values (1)')"
    )
    with contextlib.closing(sqlite3.connect(data / "a.db", isolation_level=None)) as database:
        database.executescript(f"pragma journal_mode={journal}; create table t(n)")
        for _ in range(5):
            database.execute("insert into t values (1)")
            value_of(runtime, add + "\ndb.close()")
    with contextlib.closing(sqlite3.connect(data / "a.db")) as database:
        assert database.execute("select count(*) from t").fetchone() == (10,)


@needs_traps
@pytest.mark.parametrize("journal", ["delete", "wal"])
@pytest.mark.parametrize("uri", ["file:a.db", "file:a.db?mode=ro"])
def test_a_read_only_runtime_warns_about_a_database_only_if_a_write_fails(journal, uri, data):
    connect = f"import sqlite3\ndb = sqlite3.connect('{uri}', uri=True)\n"
    runtime = SandboxRuntime(data, read_only=True)
    with contextlib.closing(sqlite3.connect(data / "a.db")) as database:
        database.executescript(f"pragma journal_mode={journal}; create table t as select 7")
        query = runtime.run(connect + "db.execute('select * from t').fetchall()")
        change = runtime.run("import sqlite3\nsqlite3.connect('a.db').execute('drop table t')")
    assert (query.value, query.warnings) == ([(7,)], [])
    assert "readonly database" in change.error.message
    assert "The data directory is read-only" in change.warnings[0]


@needs_traps
@pytest.mark.parametrize("lock", ["flock", "lockf"])
def test_locks_exclude_other_runs(lock, runtime, data):
    source = f"""
import fcntl
for _ in range(50):
    with open("count", "r+") as file:
        fcntl.{lock}(file, fcntl.LOCK_EX)
        count = int(file.read())
        file.seek(0), file.write(str(count + 1))
"""
    (data / "count").write_text("0")
    with ThreadPoolExecutor(3) as threads:
        assert all(outcome.ok for outcome in threads.map(runtime.run, [source] * 3))
    assert (data / "count").read_text() == "150"


@needs_traps
@pytest.mark.parametrize(
    "holding",
    [
        "held = os.open('count', os.O_RDONLY); fcntl.flock(held, fcntl.LOCK_EX)",
        "held = os.open('count', os.O_RDWR); fcntl.flock(held, fcntl.LOCK_EX)\n"
        "ctypes.CDLL(None).mmap(None, 1, mmap.PROT_WRITE, mmap.MAP_SHARED, held, ctypes.c_long())\n"
        "os.close(held)",
    ],
    ids=["by a descriptor", "by a mapping"],
)
def test_a_lock_has_ended_when_its_run_returns(holding, unrestricted, data):
    """The ballast makes the worker's exit slow, and the kernel releases locks after memory."""
    (data / "count").write_text("0")
    source = f"import ctypes, fcntl, mmap, os\nos.ballast = b'x' * (300 << 20)\n{holding}"
    with open(data / "count") as file:
        with unrestricted.session() as session:
            assert session.run(source).ok
            with pytest.raises(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert unrestricted.run(source).ok
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_only_one_run_makes_each_file_that_is_opened_exclusively(data, isolation):
    source = """
made = []
for n in range(200):
    try:
        open(f"claim-{n}", "x").close()
        made.append(n)
    except FileExistsError:
        pass
made
"""
    runtime = SandboxRuntime(data, isolation=isolation)
    with ThreadPoolExecutor(3) as threads:
        claimed = [n for outcome in threads.map(runtime.run, [source] * 3) for n in outcome.value]
    assert sorted(claimed) == list(range(200))


@needs_traps
def test_a_database_with_another_name_that_is_in_use_is_only_read(runtime, data):
    with contextlib.closing(sqlite3.connect(data / "a.db")) as database:
        database.executescript("create table t as select 7 n")
        os.link(data / "a.db", data.with_name("other.db"))
        connect = "import sqlite3\ndb = sqlite3.connect('a.db')\n"
        assert value_of(runtime, connect + "db.execute('select n from t').fetchone()") == (7,)
        assert "readonly" in runtime.run(connect + "db.executescript('delete from t')").text()
    assert (data / "a.db").stat().st_nlink == 2


@needs_root
@needs_traps
def test_threads_and_files_work_under_hidepid(data):
    host = """
import sys
from capsand.runtime import SandboxRuntime
print(SandboxRuntime(sys.argv[1]).run('''
from concurrent.futures import ThreadPoolExecutor
import threading
meeting = threading.Barrier(20)
with ThreadPoolExecutor(20) as pool:
    texts = set(pool.map(lambda _: (meeting.wait(20), open("note.txt").read())[1], range(20)))
texts
''').text())
"""
    hiding = [
        "unshare",
        "-m",
        "sh",
        "-c",
        'mount -t proc -o hidepid=2,gid=61001 proc /proc && "$@"',
        "sh",
    ]
    if (
        not shutil.which("unshare")
        or subprocess.run([*hiding, "true"], capture_output=True).returncode
    ):
        pytest.skip("no /proc can be mounted here")
    ended = subprocess.run(
        [*hiding, sys.executable, "-c", host, data], capture_output=True, text=True
    )
    assert ended.stdout == "Value: {'inside'}\n", ended.stderr


def test_a_run_that_only_computes_takes_no_supervisor(runtime, monkeypatch):
    eventually(lambda: value_of(runtime, "import sys\n'multiprocessing.dummy' in sys.modules"))
    time.sleep(0.1)  # so that the spare workers have warmed up
    monkeypatch.setattr(supervisors, "take", None)
    for source in ("1", "import asyncio\nawait asyncio.sleep(0, 1)") * 2:
        assert value_of(runtime, source) == 1
    assert runtime.run("print(input())", stdin="a\n", plain=True).stdout == "a\n"


def test_a_step_that_is_stopped_in_a_file_call_leaves_no_answer_to_the_next(data, isolation):
    (data / "a").write_text("1"), (data / "b").write_text("22")
    with SandboxRuntime(data, isolation=isolation) as runtime, runtime.session() as session:
        for _ in range(4):
            stopped = session.run("import os\nwhile True: os.stat('a')", seconds=0.05)
            assert stopped.error.kind == "timeout"
            assert value_of(session, "import os\nos.stat('b').st_size") == 2
