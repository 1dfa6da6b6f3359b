"""What becomes of a file in each way of changing it, and when the run fails."""

import errno
import os
import stat
import tempfile

import pytest
from helpers import failure_of, needs_landlock, python, tree, value_of, warnings_of
from waiting import run_out

from capsand.runtime import Limits, SandboxRuntime
from capsand.sandbox.files import draft

IMPORTS = "import glob, os, shutil\nfrom pathlib import Path\n"
MERGE = """
with open("all.txt", "w") as merged:
    for name in ["1.txt", "2.txt", "3.txt"]:
        merged.write(Path(name).read_text())
        if name == "3.txt":
            {}
        os.remove(name)
"""


@pytest.fixture
def data(tmp_path):
    (folder := tmp_path / "data").mkdir()
    (folder / "a").write_text("old")
    return folder


@pytest.fixture
def runtime(data, isolation):
    with SandboxRuntime(data, isolation=isolation) as runtime:
        yield runtime


@pytest.mark.parametrize(
    "opening",
    ["'a', 'w'", "'a', 'w+'", "'a', 'r+'", "os.open('a', os.O_WRONLY | os.O_TRUNC), 'w'"],
)
def test_a_file_is_changed_whole_or_not_at_all(opening, runtime, data):
    begin = f"{IMPORTS}file = open({opening})\nfile.write('N'); file.flush()\n"
    outcome = runtime.run(begin + "print(fs.readText('a').unwrap(), open('a').read()[0]); 1 / 0")
    assert (outcome.stdout, tree(data)) == ("old N\n", {"a": b"old"})
    assert runtime.run(begin + "file.write('ew!'); file.close(); 1 / 0").files == ["a"]
    assert tree(data) == {"a": b"New!"}


@pytest.mark.parametrize("mode", ["w", "x"])
def test_a_new_file_that_is_unfinished_is_dropped(mode, runtime, data):
    outcome = runtime.run(f"with open('b', '{mode}') as file: file.write('half'); 1 / 0")
    assert warnings_of(outcome) == ["b was not finished, so it was left as it was."]
    assert tree(data) == {"a": b"old"}


def test_a_reader_keeps_the_old_text_of_a_file_that_is_begun_anew(runtime, data):
    value_of(runtime, "with open('a') as old, open('a', 'w') as new: new.write(old.read().upper())")
    assert tree(data) == {"a": b"OLD"}


@pytest.mark.parametrize("ending", ["1 / 0", "raise SystemExit(1)", "bytearray(1 << 40)"])
def test_a_merge_that_fails_keeps_what_it_took_from_the_removed_files(ending, runtime, data):
    for name in "123":
        (data / f"{name}.txt").write_text(name)
    outcome = runtime.run(IMPORTS + MERGE.format(ending))
    assert tree(data) == {"a": b"old", "3.txt": b"3", "all.txt.unfinished": b"123"}
    assert (outcome.ok, outcome.files) == (False, ["all.txt.unfinished"])
    assert warnings_of(outcome)[0].endswith("What was written is in all.txt.unfinished.")


@pytest.mark.parametrize(
    "destroy",
    [
        "os.remove('b')",
        "fs.remove('b')",
        "os.replace('c', 'b')",
        "fs.move('c', 'b')",
        "Path('b').write_text('')",
        "fs.writeText('b', '')",
        "os.truncate('b', 0)",
        "open(os.open('b', os.O_RDWR), 'w').truncate()",
        "with open(os.open('b', os.O_RDWR), 'w') as b: b.write('x')",
        "shutil.move('b', '/tmp/b')",
    ],
)
def test_each_way_to_destroy_a_file_keeps_the_unfinished_one(destroy, runtime, data):
    for name in ("b", "c", "a.unfinished"):
        (data / name).write_text(name)
    (data / "a").chmod(0o600)
    failure_of(runtime, f"{IMPORTS}file = open('a', 'w')\nfile.write('half')\n{destroy}\n1 / 0")
    found = tree(data)
    assert (found["a"], found["a.unfinished"]) == (b"old", b"a.unfinished")
    assert found["a.2.unfinished"] == b"half"
    assert stat.S_IMODE((data / "a.2.unfinished").stat().st_mode) == 0o600


def test_a_run_that_is_out_of_time_keeps_the_unfinished_file(runtime, data):
    source = "fs.writeText('a', '')\nfile = open('b', 'w'); file.write('half'); print(1)\n"
    run_out(runtime, source + "while 1: pass")
    assert (data / "b.unfinished").read_text() == "half"


def test_a_step_keeps_the_unfinished_file_if_an_earlier_one_removed_something(runtime, data):
    with runtime.session() as session:
        assert session.run(f"{IMPORTS}text = Path('a').read_text(); os.remove('a')").ok
        session.run("with open('b', 'w') as file: file.write(text); 1 / 0")
        assert tree(data) == {"b.unfinished": b"old"}


@pytest.mark.parametrize(
    "add",
    [
        "with open('a', 'a') as file: file.write('x' * 20)",
        "with fs.openFile('a', 'a').unwrap() as file: file.write(b'x' * 20)",
    ],
)
def test_an_append_is_made_in_place(add, data, isolation):
    """So the application's own log goes on, no hole is filled, and only what is added counts."""
    os.truncate(data / "a", 300 << 20)
    runtime = SandboxRuntime(data, isolation=isolation, limits=Limits(write_mb=1))
    with open(data / "a", "ab", buffering=0) as log:
        add = add.replace("'a')", "'a', encoding='ascii')", "with open" in add)
        value_of(runtime, f"for _ in range(50):\n  {add}")
        log.write(b"host")
    with open(data / "a", "rb") as file:
        file.seek(300 << 20)
        assert file.read() == b"x" * 1000 + b"host"
    assert (data / "a").stat().st_blocks < 1000


def test_forked_hosts_lose_none_of_each_others_lines(data, isolation):
    host = """
import os, sys
from capsand.runtime import SandboxRuntime
SCRIPT = '''
for n in range(50):
    with open("log", "a") as file: file.write(f"{host} {n} open\\\\n")
    with fs.openFile("log", "a").unwrap() as file: file.write(f"{host} {n} fs\\\\n".encode())
'''
for host in range(4):
    if not os.fork():
        with SandboxRuntime(sys.argv[1], isolation=sys.argv[2]) as runtime:
            sys.exit(runtime.run(SCRIPT, inputs={"host": host}).error)
for _ in range(4):
    os.wait()
"""
    assert not python(host, data, isolation).stderr
    lines = (data / "log").read_text().splitlines()
    assert len(lines) == len(set(lines)) == 400


def test_a_log_stays_when_its_run_or_step_fails(runtime, data):
    source = "import logging\nlogging.basicConfig(filename='log', format='%(message)s')\n"
    failure_of(runtime, source + "logging.error('run'); 1 / 0")
    with runtime.session() as session:
        assert not session.run(source + "logging.error('step'); 1 / 0").ok
        assert (data / "log").read_text() == "run\nstep\n"
        assert session.run("logging.error('next')").files == ["log"]
    assert (data / "log").read_text() == "run\nstep\nnext\n"


def test_an_append_through_fs_lands_only_on_close(runtime, data):
    failure_of(runtime, "file = fs.openFile('a', 'a').unwrap(); file.write(b'x'); 1 / 0")
    assert tree(data) == {"a": b"old"}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("with open('a', 'a') as file: file.write('!')", "old!"),
        ("with open('a', 'r+') as file: file.write('!')", "!ld"),
        ("with open('a', 'w') as file: file.write('!')", "!"),
        ("with fs.openFile('a', 'a').unwrap() as file: file.write(b'!')", "old!"),
        ("os.write(os.open('a', os.O_RDWR), b'!')", "!ld"),
        ("os.truncate('a', 1)", "o"),
    ],
)
def test_a_files_other_name_keeps_the_old_text(change, expected, runtime, data, tmp_path):
    os.link(data / "a", tmp_path / "outside")
    value_of(runtime, IMPORTS + change)
    assert ((data / "a").read_text(), (tmp_path / "outside").read_text()) == (expected, "old")


@needs_landlock
def test_native_code_updates_a_file_in_place(data):
    runtime = SandboxRuntime(data)
    connect = "import sqlite3\ndb = sqlite3.connect('db')\n"
    value_of(runtime, connect + "db.execute('create table t as select 1')")
    inode = (data / "db").stat().st_ino
    insert = "db.execute('insert into t values (2)')\n"
    failure_of(runtime, f"{connect}{insert}db.commit()\n{insert}1 / 0")
    assert value_of(runtime, connect + "db.execute('select * from t').fetchall()") == [(1,), (2,)]
    assert (data / "db").stat().st_ino == inode
    assert sorted(tree(data)) == ["a", "db"]


@needs_landlock
def test_mapping_a_file_opened_for_update_counts_as_a_write(data):
    source = "import mmap\nfile = open('a', 'r+b')\nmmap.mmap(file.fileno(), 0)[:1] = b'N'\n"
    failure_of(SandboxRuntime(data), source + "1 / 0")
    assert "may write 0 MB" in SandboxRuntime(data, limits=Limits(write_mb=0)).run(source).text()
    assert tree(data) == {"a": b"old"}
    assert SandboxRuntime(data).run(source).files == ["a"]
    assert tree(data) == {"a": b"Nld"}


@pytest.mark.parametrize("move", ["os.replace", "fs.move"])
def test_a_link_is_replaced_and_not_what_it_leads_to(move, runtime, data):
    (data / "link").symlink_to("a")
    value_of(runtime, f"{IMPORTS}Path('b').write_text('new'); {move}('b', 'link')")
    assert tree(data) == {"a": b"old", "link": b"new"}


@pytest.mark.parametrize("mode", ["w", "a", "r+"])
def test_a_handle_follows_its_file_and_not_its_name(mode, runtime, data):
    source = f"""
moved = open('a', '{mode}')
os.rename('a', 'b'); os.rename('b', 'c')
for name in 'abd': Path(name).write_text(name)
replaced = open('d', '{mode}')
os.replace('b', 'd')
for file in moved, replaced: file.write('new'); file.close()
"""
    value_of(runtime, IMPORTS + source)
    assert tree(data) == {"a": b"a", "c": b"old" * (mode == "a") + b"new", "d": b"b"}


def test_a_handle_keeps_its_position_when_fs_replaces_its_file(runtime, data):
    source = "with open('a', 'r+b', 0) as f: fs.writeText('a', '12345'); f.seek(2); f.write(b'!')"
    value_of(runtime, source)
    assert tree(data) == {"a": b"12!45"}


@pytest.mark.parametrize("flags", ["os.O_TRUNC", "os.O_EXCL", "os.O_APPEND"])
def test_a_new_file_is_as_private_as_was_asked(flags, runtime, data):
    value_of(
        runtime, f"import os\nos.close(os.open('b', os.O_WRONLY | os.O_CREAT | {flags}, 0o600))"
    )
    assert stat.S_IMODE((data / "b").stat().st_mode) == 0o600


def test_fs_takes_paths_from_the_root_whatever_the_working_directory(runtime, data):
    (data / "sub").mkdir()
    (data / "sub" / "a").write_text("below")
    reads = "fs.readText('a'), fs.readText(Path('a')), fs.readText(Path('a').resolve())"
    source = f"{IMPORTS}os.chdir('sub')\n[r.unwrap() for r in ({reads})], open('a').read()"
    assert value_of(runtime, source) == (["old", "old", "below"], "below")


@pytest.fixture(scope="module")
def crowded():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:  # far quicker than a disk
        for number in range(200_001):
            os.mknod(f"{folder}/{number}")
        yield folder


def test_a_crowded_folder_never_passes_for_empty(crowded, isolation):
    runtime = SandboxRuntime(crowded, isolation=isolation, limits=Limits(calls=50))
    assert value_of(runtime, IMPORTS + "len(glob.glob('*')), len(next(os.walk('.'))[2])") == (
        (200_001,) * 2
    )
    assert failure_of(runtime, IMPORTS + "shutil.make_archive('/tmp/a', 'zip')").kind == "limit"


@pytest.fixture
def no_unnamed_files(monkeypatch):
    monkeypatch.setattr(draft, "_UNNAMED", os.O_DIRECTORY)  # with which the open fails


def test_a_drafts_own_name_is_not_listed(runtime, data, no_unnamed_files):
    (data / "d").mkdir()
    source = """
file = open('d/b', 'w')
found = os.listdir('d'), [*os.walk('d')]
shutil.rmtree('d')
found
"""
    assert value_of(runtime, IMPORTS + source) == (["b"], [("d", [], ["b"])])
    assert tree(data) == {"a": b"old"}


@pytest.fixture
def full_at_close(data, monkeypatch, no_unnamed_files):
    """As on NFS, only `close` says that all past 100 bytes did not fit."""
    close = os.close

    def cutting_close(descriptor):
        path = os.readlink(f"/proc/self/fd/{descriptor}")
        is_cut = (
            path.startswith(f"{data}/") and os.path.isfile(path) and os.stat(path).st_size > 100
        )
        close(descriptor)
        if is_cut:
            os.truncate(path, 100)
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "close", cutting_close)


@pytest.mark.parametrize(
    "write",
    [
        "fs.writeBytes('a', data).unwrap()",
        "fs.writeBytes('b', data).unwrap()",
        "with fs.openFile('a', 'w').unwrap() as file: file.write(data)",
        "with fs.openFile('a', 'r+').unwrap() as file: file.write(data)",
        "with fs.openFile('a', 'a').unwrap() as file: file.write(data[:99])",
        "with open('a', 'wb') as file: file.write(data)",
        "with open('b', 'xb') as file: file.write(data)",
        "with open('a', 'r+b') as file: file.write(data)",
        "file = open('a', 'wb'); file.write(data)",
        "file = os.open('a', os.O_WRONLY | os.O_TRUNC); os.write(file, data)",
        "with open('/tmp/b', 'wb') as file: file.write(data)\nos.replace('/tmp/b', 'a')",
    ],
)
def test_a_disk_that_is_found_full_at_close_leaves_no_cut_file(write, runtime, data, full_at_close):
    outcome = runtime.run(IMPORTS + write, inputs={"data": bytes(200)})
    assert tree(data) == {"a": b"old"}
    assert "disk is full" in outcome.error.message
    assert runtime.run(IMPORTS + write, inputs={"data": b"fits"}).files
