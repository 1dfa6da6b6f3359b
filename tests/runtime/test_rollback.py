"""Atomic runs and staged sessions. test_sequences.py holds them to CPython on random scripts."""

import asyncio
import contextlib
import json
import os
import sqlite3
import subprocess

import pytest
from helpers import CAPSAND, python, tree, value_of
from processes import IMPORT

from capsand.capabilities import FileSystem, Ok
from capsand.runtime import Change, Limits, SandboxRuntime

DATABASE = """
import sqlite3
db = sqlite3.connect("rows.db")
db.execute("pragma journal_mode=wal")
db.execute("insert into t values (2)")
db.commit()
db.close()
"""
DOORS = {
    "fs.writeText('note.txt', 'new').unwrap()": [("note.txt", "modified")],
    "fs.writeText('a/b/c.txt', 'new').unwrap()": [("a/b/c.txt", "created")],
    "import shutil\nshutil.copy('note.txt', 'copy.txt')": [("copy.txt", "created")],
    "fs.move('note.txt', 'd/n.txt').unwrap()": [("d/n.txt", "created"), ("note.txt", "removed")],
    "fs.remove('note.txt').unwrap()": [("note.txt", "removed")],
    "with fs.openFile('note.txt', 'a').unwrap() as f: f.write(b'!')": [("note.txt", "modified")],
    "with open('note.txt', 'a') as f: f.write('!')": [("note.txt", "modified")],
    "with open('note.txt', 'r+') as f: f.write('!')": [("note.txt", "modified")],
    "import shutil\nshutil.rmtree('old')": [("old/deep/x", "removed")],
    "import os\nos.rename('old', 'new')": [("new/deep/x", "created"), ("old/deep/x", "removed")],
    "import mmap\nwith open('note.txt', 'r+b') as f, mmap.mmap(f.fileno(), 0) as m: m[0] = 33": [
        ("note.txt", "modified")
    ],
    "fs.openPDF('report.pdf').unwrap().pageImage(1, 'p/1.png').unwrap()": [("p/1.png", "created")],
    DATABASE: [("rows.db", "modified")],
}


@pytest.fixture
def data(data):
    (data / "old/deep").mkdir(parents=True)
    (data / "old/deep/x").write_text("x")
    db = sqlite3.connect(data / "rows.db")
    db.executescript("create table t(n); insert into t values (1)")
    db.close()
    return data


def changes(*pairs):
    return [Change(*pair) for pair in pairs]


@pytest.mark.parametrize("source", DOORS)
def test_every_door_lands_whole_or_not_at_all(runtime, data, source):
    before = tree(data)
    failed = runtime.run(f"{source}\n1 / 0", atomic=True)
    assert "ZeroDivisionError" in failed.error.message, failed.text()
    assert (tree(data), failed.changes, failed.files) == (before, [], [])
    with runtime.session(staged=True) as session:
        assert session.run(source).changes == session.changes == changes(*DOORS[source])
        assert tree(data) == before
    assert tree(data) == before
    assert runtime.run(source, atomic=True).changes == changes(*DOORS[source])
    after = tree(data)
    differing = {name for name in before | after if before.get(name) != after.get(name)}
    assert differing == {path for path, _ in DOORS[source]}


@pytest.mark.parametrize("source", DOORS)
def test_a_plain_run_lists_the_same_changes(runtime, source):
    assert runtime.run(source).changes == changes(*DOORS[source])


@pytest.mark.parametrize("ending", ["while True: pass", "Err('no')", "import os\nos._exit(3)"])
def test_no_kind_of_failure_lands(unrestricted, data, ending):
    before = tree(data)
    source = f"fs.remove('note.txt')\nfile = open('new', 'w')\nfile.write('a')\n{ending}"
    outcome = asyncio.run(unrestricted.arun(source, atomic=True, seconds=0.3))
    assert not outcome.ok and tree(data) == before


def test_the_script_and_the_readers_see_the_stage_and_nobody_else_does(runtime):
    session = runtime.session(staged=True)
    assert session.run("fs.move('report.pdf', 'copy.pdf'); fs.writeText('report.pdf', 'no PDF')").ok
    looking = """
import os
[fs.glob("*.pdf").unwrap(), "copy.pdf" in os.listdir(), pdfReader.open("report.pdf").isOk,
 fs.openPDF("copy.pdf").isOk]
"""
    assert session.run(looking).value == [["copy.pdf", "report.pdf"], True, False, True]
    assert value_of(runtime, looking) == [["report.pdf"], False, True, False]
    session.discard()
    assert (session.run(looking).value, session.changes) == (
        [["report.pdf"], False, True, False],
        [],
    )


def test_a_copy_that_was_not_changed_is_no_change(runtime, data):
    session, inode = runtime.session(staged=True), (data / "rows.db").stat().st_ino
    source = """
import sqlite3
sqlite3.connect("rows.db").execute("select * from t").fetchall()
open("old/deep/x", "a").close()
"""
    assert session.run(source).ok and (session.changes, session.diff()) == ([], "")
    (data / "old/deep/x").write_text("theirs")
    assert (session.changes, session.commit()) == ([], Ok(None))
    assert (data / "rows.db").stat().st_ino == inode
    assert (data / "old/deep/x").read_text() == "theirs"


def test_a_file_rewritten_with_the_same_bytes_is_not_listed_but_gets_its_new_time(runtime, data):
    os.utime(note := data / "note.txt", (5, 5))
    session = runtime.session(staged=True)
    assert session.run("fs.writeText('note.txt', 'inside')").ok
    assert (session.changes, session.diff(), note.stat().st_mtime) == ([], "", 5)
    assert session.commit() == Ok(None)
    assert note.read_text() == "inside" and note.stat().st_mtime > 5


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (
            "open('note.txt', 'a+').write(open('note.txt').read())",
            "open('note.txt', 'a').write('?')",
        ),
        (
            "fs.writeText('note.txt', fs.readText('note.txt').unwrap() + '!')",
            "fs.writeText('note.txt', 'inside!')",
        ),
        ("fs.writeText('note.txt', '!')", "fs.remove('note.txt')"),
        ("fs.remove('note.txt')", "fs.writeText('note.txt', '?')"),
        ("fs.move('note.txt', 'moved')", "fs.writeText('note.txt', '?')"),
        ("fs.writeText('new', '!')", "fs.writeText('new', '?')"),
        ("import shutil; shutil.rmtree('old')", "fs.writeText('old/deep/y', '?')"),
    ],
)
def test_a_conflict_lets_nothing_land(runtime, data, ours, theirs):
    session = runtime.session(staged=True)
    assert session.run(f"fs.writeText('also', '')\n{ours}").ok and runtime.run(theirs).ok
    before = tree(data)
    result = session.commit()
    assert (result.code, tree(data)) == ("conflict", before)
    assert Change("also", "created") in session.changes


def test_an_append_lands_beside_what_others_have_added(runtime, data):
    sessions = [runtime.session(staged=True) for _ in range(2)]
    with open(data / "note.txt", "a") as log:
        for number, session in enumerate(sessions):
            value_of(session, f"open('note.txt', 'a').write('{number}')")
        assert [session.commit() for session in sessions] == [Ok(None)] * 2
        log.write("!")
    assert (data / "note.txt").read_text() == "inside01!"


def test_a_file_that_another_process_is_writing_is_not_replaced(runtime, data):
    session = runtime.session(staged=True)
    value_of(session, "fs.writeText('note.txt', 'new')")
    with open(data / "note.txt", "a"):
        assert session.commit().code == "conflict"
    with open(data / "note.txt"):
        assert session.commit() == Ok(None)


def test_the_applications_own_file_system_sees_the_stage_and_spends_the_quota(data):
    own = FileSystem(data)

    def repeat(path: str, times: int) -> object:
        return own.writeText(path, own.readText(path).unwrap() * times)

    before = tree(data)
    runtime = SandboxRuntime(data, capabilities={"repeat": repeat}, limits=Limits(write_mb=1))
    with runtime.session(staged=True) as session:
        assert (
            value_of(session, "open('a', 'w').write('x'); repeat('a', 2); open('a').read()") == "xx"
        )
        assert value_of(session, "repeat('a', 1 << 20).code") == "resource_limit"
    assert tree(data) == before


def test_a_subclass_is_refused_as_fs(data):
    class Guarded(FileSystem):
        pass

    with pytest.raises(TypeError, match="on_call"):
        SandboxRuntime(data, capabilities={"fs": Guarded(data)})


def test_a_folder_that_was_removed_meanwhile_is_made_again(runtime, data):
    session = runtime.session(staged=True)
    assert session.run("fs.writeText('old/deep/y', '!')").ok
    assert runtime.run("import shutil; shutil.rmtree('old')").ok
    assert session.commit() == Ok(None) and tree(data / "old") == {"deep": None, "deep/y": b"!"}


def test_an_atomic_run_fails_on_a_conflict(data):
    meddle = {"meddle": lambda: (data / "note.txt").write_text("theirs")}
    source = "text = open('note.txt').read()\nmeddle()\nfs.writeText('note.txt', text + '!')"
    outcome = SandboxRuntime(data, capabilities=meddle).run(source, atomic=True)
    assert (outcome.error.code, (data / "note.txt").read_text()) == ("conflict", "theirs")


def test_others_may_change_other_files_and_a_session_goes_on_after_a_commit(runtime, data):
    session = runtime.session(staged=True)
    session.run("log = open('log', 'a')\nprint(1, file=log, flush=True)")
    (data / "note.txt").write_text("theirs")
    assert session.commit() == Ok(None) and session.changes == []
    assert session.run("print(2, file=log, flush=True)\nopen('note.txt').read()").value == "theirs"
    assert (data / "log").read_text() == "1\n"
    assert session.commit() == Ok(None) and (data / "log").read_text() == "1\n2\n"
    session.run("print(3, file=log, flush=True)")
    session.discard()
    assert "discarded" in session.run("print(4, file=log, flush=True)").text()
    session.close()
    assert (data / "log").read_text() == "1\n2\n"


def test_the_stage_outlasts_the_sessions_state(unrestricted, data):
    session = unrestricted.session(staged=True)
    assert session.run("fs.writeText('kept', 'a')\nimport os\nos._exit(1)").state_lost
    assert session.run("open('kept').read()").value == "a" and session.commit() == Ok(None)
    assert (data / "kept").read_text() == "a"


def test_a_commit_keeps_permissions_and_spares_other_names(runtime, data, secret):
    os.link(secret, data / "linked")
    (data / "note.txt").chmod(0o640)
    assert runtime.run("for n in 'linked', 'note.txt': open(n, 'a').write('!')", atomic=True).ok
    assert (secret.read_text(), (data / "linked").read_text()) == ("outside", "outside!")
    assert (data / "note.txt").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("path", ["../secret.txt", "out", "up/secret.txt"])
def test_a_stage_leads_nowhere_else(runtime, data, secret, path):
    (data / "out").symlink_to(secret)
    (data / "up").symlink_to("..")
    source = "[fs.readText(p).isOk, fs.writeText(p, '!').isOk, fs.readText('note.txt').isOk]"
    assert runtime.run(source, inputs={"p": path}, atomic=True).value == [False, False, True]
    assert secret.read_text() == "outside"


def test_read_only_holds_in_a_stage(data):
    outcome = SandboxRuntime(data, read_only=True).run("open('a', 'w')", atomic=True)
    assert "read-only" in outcome.error.message


# The supervisor is killed before one of its changes to a name, and the host then ends at once.
KILLED = """
import booting, os, sys
from capsand.runtime import SandboxRuntime
booting.supervisors_run(f'''
import os
from capsand.sandbox.supervisor.supervision import Supervision
left = [{sys.argv[3]}]
def count(event, _):
    if event in ("os.rename", "os.mkdir", "os.rmdir", "os.remove"):
        left[0] -= 1
        if left[0] < 0:
            os.kill(os.getpid(), 9)
def commit(self, commit=Supervision.commit):
    sys.addaudithook(count)
    commit(self)
    left[0] = 99
Supervision.commit = commit
''')
session = SandboxRuntime(sys.argv[1]).session(staged=True)
assert session.run(sys.argv[2]).ok
os._exit(0 if session.commit() else 9)
"""
SHUFFLE = (
    "fs.move('a', 'n'); fs.move('b', 'a'); fs.writeText('d/e', 'new'); open('c', 'a').write('!')"
)


def killed_in_a_commit(folder, step):
    folder.mkdir()
    for name in "abc":
        (folder / name).write_text(name)
    ended = python(IMPORT + KILLED, folder, SHUFFLE, step)
    assert ended.returncode in (0, 9), ended.stderr
    return ended.returncode != 0


@pytest.mark.sweep
def test_a_commit_that_is_killed_is_finished_or_undone(tmp_path):
    old = {"a": b"a", "b": b"b", "c": b"c"}
    new = {"a": b"b", "n": b"a", "c": b"c!", "d": None, "d/e": b"new"}
    ends = []
    while killed_in_a_commit(folder := tmp_path / str(len(ends)), len(ends)):
        names = value_of(SandboxRuntime(folder), "import os\nos.listdir()")
        ends.append(tree(folder))
        assert ends[-1] in (old, new) and names == sorted(os.listdir(folder))
    assert ends[1] == old and ends.count(new) > 5


def test_a_file_that_changed_after_the_kill_is_left_alone(tmp_path):
    folder = tmp_path / "d"
    assert killed_in_a_commit(folder, 4)
    assert json.loads(next(folder.glob(".capsand-commit/*.json")).read_text())["format"] == 2
    (folder / "n").write_text("theirs")
    outcome = SandboxRuntime(folder).run("open('n').read()")
    assert outcome.value == "theirs" and ".unfinished" in outcome.warnings[0]
    assert b"a" in tree(folder).values()


def test_a_journal_of_the_first_format_is_finished(tmp_path):
    """The folder is as version 0.1.0 leaves it when it is killed after one rename."""
    (commit := tmp_path / ".capsand-commit").mkdir()
    for path, text in {"b": "b", "c": "c", commit / "old-0": "a", commit / "new-0": "c!"}.items():
        (tmp_path / path).write_text(text)
    status = (tmp_path / "c").stat()
    arrivals = [["a", "old-1", None], ["c", "new-0", [status.st_ino, 1, status.st_mtime_ns]]]
    arrivals += [["d", None, None], ["d/n", "old-0", None]]
    plan = {"format": 1, "departures": [["b", "old-1"], ["a", "old-0"]], "arrivals": arrivals}
    (commit / "departing.json").write_text(json.dumps(plan))
    assert SandboxRuntime(tmp_path).run("1").warnings == []
    assert tree(tmp_path) == {"a": b"b", "c": b"c!", "d": None, "d/n": b"a"}


@pytest.mark.parametrize(
    "fields",
    [
        '"departures": [["note.txt", null]]',
        '"departures": [["\\ud800", "old-0"]]',
        '"appends": [["note.txt", "end-0", Infinity]]',
        '"arrivals": ' + "[" * 5000,
        None,
    ],
    ids=["no slot", "no file name", "no size", "nested", "a FIFO"],
)
def test_a_malformed_journal_is_only_a_warning(fields, runtime, data):
    (journal := data / ".capsand-commit/departing.json").parent.mkdir()
    if fields:
        journal.write_text(f'{{"format": 2, "departures": [], "arrivals": [], {fields}}}')
    else:
        os.mkfifo(journal)
    outcome = runtime.run("open('note.txt').read()")
    assert outcome.value == "inside" and "can't read" in outcome.warnings[0]


def test_a_journal_of_a_later_version_is_kept(runtime, data):
    (data / ".capsand-commit").mkdir()
    (journal := data / ".capsand-commit/departing.json").write_text('{"format": 3}')
    assert "can't read" in runtime.run("1").warnings[0] and journal.exists()
    assert not runtime.run("fs.writeText('a', '')", atomic=True).ok


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.parametrize(
    "attempt",
    [
        "fs.writeText(N + '/departing.json', '').unwrap()",
        "os.mkdir(N)",
        "os.rename('old', N)",
        "fs.move('old', N).unwrap()",
        "open(N, 'w').close()",
        "os.mkdir('old/../' + N)",
        "os.mkdir('link')",
        "fs.writeText('link/departing.json', '').unwrap()",
        "os.mkdir(N.upper())",
        "os.mkdir('old/' + N)",  # `old` may be another runtime's directory
    ],
)
def test_no_script_can_make_a_journal(runtime, data, attempt, atomic):
    (data / "link").symlink_to(".capsand-commit")
    before = tree(data)
    outcome = runtime.run(f"import os\n{attempt}", inputs={"N": ".capsand-commit"}, atomic=atomic)
    assert not outcome.ok and tree(data) == before
    if "link" not in attempt:
        assert runtime.run(f"import os\n{attempt}", inputs={"N": ".other"}, atomic=atomic).ok


def test_no_script_can_see_or_read_one(runtime, data):
    (data / ".capsand-commit").mkdir()
    (data / ".capsand-commit/departing.json").write_text('{"format": 3}')
    source = """
import os
listed = os.listdir() + [entry.path for entry in fs.list().unwrap()] + fs.glob("**/*").unwrap()
"commit" in str(listed), fs.readText(".capsand-commit/departing.json").isOk
"""
    assert value_of(runtime, source) == (False, False)


def test_the_command(data):
    def run(*flags):
        command = [CAPSAND, "run", "--data", str(data), *flags]
        return subprocess.run(command, capture_output=True, text=True)

    before, source = tree(data), "fs.writeText('note.txt', 'new\\n'); x = fs.remove('rows.db')"
    assert run("--dry-run", "-c", source).stdout == (
        "modified note.txt\nremoved rows.db\n--- a/note.txt\n+++ b/note.txt\n@@ -1 +1 @@\n"
        "-inside\n\\ No newline at end of file\n+new\nFiles a/rows.db and /dev/null differ\n"
    )
    assert run("--atomic", "-c", f"{source}; 1 / 0").returncode == 1 and tree(data) == before
    assert run("--atomic", "-c", source).returncode == 0 and not (data / "rows.db").exists()


@pytest.mark.parametrize(
    ("opening", "name"),
    [
        *((f"open(name, {m!r})", n) for m in ("w", "w+") for n in ("n", "missing", "missing/n")),
        ("read() and open(name, 'w')", "n"),
    ],
)
def test_of_two_sessions_that_subtract_only_one_commits(opening, name, runtime, data):
    (data / "n").write_text("10")
    reading = """
import os
def read():
    return int(open(name).read()) if os.path.exists(name) else 10
n = read()
"""
    sessions, codes = [runtime.session(staged=True) for _ in range(2)], []
    for session in sessions:
        value_of(session, reading, name=name)
    for session in sessions:
        value_of(
            session,
            f"fs.mkdir(os.path.dirname(name))\nwith {opening} as f: f.write(str(n - 1))",
        )
        codes.append(getattr(session.commit(), "code", None))
    assert (codes, (data / name).read_text()) == ([None, "conflict"], "9")


@pytest.mark.parametrize("stays_open", [False, True])
def test_a_copy_that_went_stale_never_replaces_the_file(stays_open, runtime, data):
    def apply(statement):
        with contextlib.closing(sqlite3.connect(data / "rows.db")) as database, database:
            return database.execute(statement).fetchall()

    session = runtime.session(staged=True)
    query = "import sqlite3\ndb = sqlite3.connect('rows.db')\n"
    query += "rows = db.execute('select * from t').fetchall()\n"
    value_of(session, query + "db.close()" * (not stays_open))
    apply("insert into t values (2)")
    if not stays_open:
        assert value_of(session, query + "db.close(); rows") == [(1,), (2,)]
    assert session.commit() == Ok(None)
    value_of(session, query + "db.execute('insert into t values (3)'); db.commit()")
    assert session.commit().isOk is not stays_open
    assert (2,) in apply("select * from t")
