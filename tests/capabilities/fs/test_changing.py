"""What becomes of a file in each way of changing it."""

import os
import stat
import tempfile

import pytest
from booting import NO_UNNAMED_FILES
from helpers import failure_of, needs_landlock, python, tree, value_of

from capsand.runtime import Limits, SandboxRuntime

IMPORTS = "import glob, os, shutil\nfrom pathlib import Path\n"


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
def test_a_write_through_a_mapping_is_listed(data):
    source = "import mmap\nfile = open('a', 'r+b')\nmmap.mmap(file.fileno(), 0)[:1] = b'N'\n"
    assert SandboxRuntime(data).run(source).files == ["a"]
    assert tree(data) == {"a": b"Nld"}


@pytest.mark.parametrize("mode", ["w", "w+", "r+"])
def test_open_writes_in_place(mode, runtime, data):
    with open(data / "a") as held:
        source = f"file = open('a', '{mode}')\nfile.write('new'); file.flush(); fs.readText('a')"
        assert value_of(runtime, source) == held.read() == "new"


def test_modes_the_umask_and_times_apply(runtime, data):
    source = "os.umask(0o077); open('b', 'w').close(); os.chmod('a', 0o640); os.utime('a', (5, 9))"
    value_of(runtime, IMPORTS + source)
    modes = [stat.S_IMODE((data / name).stat().st_mode) for name in "ab"]
    assert (modes, (data / "a").stat().st_mtime) == ([0o640, 0o600], 9)


def test_the_quick_ways_to_copy_and_write_work(data):
    source = """
getattr(Path, "copy", shutil.copy)(Path("a"), "b")  # the method came with Python 3.14
os.pwritev(os.open("b", os.O_WRONLY), [b"N", b"E"], 1)
"""
    runtime = SandboxRuntime(data, restricted=False)
    assert (value_of(runtime, IMPORTS + source), tree(data)["b"]) == (2, b"oNE")


def test_only_what_was_there_before_the_run_waits_for_the_disk(data, tmp_path, in_supervisors):
    (synced := tmp_path / "synced").touch()
    in_supervisors(f"import os; os.fsync = lambda _: open({str(synced)!r}, 'a').write('x')")
    for path, count in [("new", 0), ("a", 1)]:
        value_of(SandboxRuntime(data), "for _ in range(5): fs.writeText(path, 'x')", path=path)
        assert synced.stat().st_size == count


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


@pytest.mark.parametrize("flags", ["os.O_TRUNC", "os.O_EXCL", "os.O_APPEND"])
def test_a_new_file_is_as_private_as_was_asked(flags, runtime, data):
    value_of(
        runtime, f"import os\nos.close(os.open('b', os.O_WRONLY | os.O_CREAT | {flags}, 0o600))"
    )
    assert stat.S_IMODE((data / "b").stat().st_mode) == 0o600


def test_fs_follows_the_working_directory(runtime, data):
    (data / "sub").mkdir()
    (data / "sub" / "a").write_text("below")
    reads = "fs.readText('a'), fs.readText(Path('a').resolve()), fs.readText('../a')"
    source = f"{IMPORTS}os.chdir('sub')\n[r.unwrap() for r in ({reads})], open('a').read()"
    assert value_of(runtime, source) == (["below", "below", "old"], "below")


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


def test_a_drafts_own_name_is_not_listed(runtime, data, in_supervisors):
    in_supervisors(NO_UNNAMED_FILES)
    (data / "d").mkdir()
    source = "file = fs.openFile('d/b', 'w').unwrap()\nos.listdir('d'), fs.list('d').unwrap()"
    assert value_of(runtime, IMPORTS + source) == ([], [])
    assert tree(data) == {"a": b"old", "d": None, "d/b": b""}


# As on NFS, only `close` says that all past 100 bytes did not fit.
FULL_AT_CLOSE = """
import errno, os
def cutting_close(descriptor, close=os.close):
    path = os.readlink(f"/proc/self/fd/{descriptor}")
    is_cut = "/data/" in path and os.path.isfile(path) and os.stat(path).st_size > 100
    close(descriptor)
    if is_cut:
        os.truncate(path, 100)
        raise OSError(errno.ENOSPC, "No space left on device")
os.close = cutting_close
"""


@pytest.mark.parametrize(
    "write",
    [
        "fs.writeBytes('a', data).unwrap()",
        "fs.writeBytes('b', data).unwrap()",
        "with fs.openFile('a', 'w').unwrap() as file: file.write(data)",
        "with fs.openFile('a', 'r+').unwrap() as file: file.write(data)",
        "with fs.openFile('a', 'a').unwrap() as file: file.write(data[:99])",
    ],
)
def test_a_disk_that_is_found_full_at_close_leaves_no_cut_file(
    write, runtime, data, in_supervisors
):
    in_supervisors(NO_UNNAMED_FILES + FULL_AT_CLOSE)
    outcome = runtime.run(IMPORTS + write, inputs={"data": bytes(200)})
    assert tree(data) == {"a": b"old"}
    assert "disk is full" in outcome.error.message
    assert runtime.run(IMPORTS + write, inputs={"data": b"fits"}).files


@pytest.mark.parametrize("mode", ["w", "a", "r+"])
@pytest.mark.parametrize(
    "swap",
    ["os.symlink('/data/a', '/tmp/d/a')", "os.rmdir('/tmp/d'); os.symlink('/data', '/tmp/d')"],
)
def test_a_link_made_while_a_file_is_open_does_not_redirect_it(swap, mode, data, isolation):
    source = f"""
fs.writeText("/tmp/d/a", "x")
file = fs.openFile("/tmp/d/a", {mode!r}).unwrap()
os.remove("/tmp/d/a"); {swap}
file.write(b"new"), file.close()
"""
    assert SandboxRuntime(data, isolation=isolation, read_only=True).run(IMPORTS + source).calls
    assert tree(data) == {"a": b"old"}


def test_an_fs_file_follows_its_folder(runtime, data):
    source = "fs.mkdir('d')\nwith fs.openFile('d/b', 'w').unwrap() as f: os.rename('d', 'e')"
    assert runtime.run(IMPORTS + source).files == ["e/b"]


def test_a_folder_may_change_and_be_listed_again_while_it_is_scanned(runtime, data):
    for number in range(1500):
        (data / f"letter-{number:020}").touch()
    source = """
for entry in os.scandir():
    os.remove(entry.path)
    if entry.name.endswith(("1", "2")):
        any(os.scandir()), os.listdir()
"""
    value_of(runtime, IMPORTS + source)
    assert tree(data) == {}


def test_an_append_cannot_read(unrestricted):
    source = "import os\nfile = open('a', 'a')\nos.pread(file.fileno(), 9, 0)"
    assert "Bad file descriptor" in failure_of(unrestricted, source).message


def test_a_link_that_is_made_later_does_not_cut_off_a_writer(runtime, data, tmp_path):
    with runtime.session() as session:
        value_of(session, "log = open('a', 'a')")
        os.link(data / "a", tmp_path / "backup")
        value_of(session, "open('a', 'a').write('1'); log.write('2')")
    assert tree(data) == {"a": b"old12"}


def test_a_locked_file_with_another_name_is_not_replaced(unrestricted, data, tmp_path):
    os.link(data / "a", tmp_path / "backup")
    source = "import fcntl\nfcntl.flock(lock := open('a'), fcntl.LOCK_EX)\nopen('a', 'w')"
    assert "is locked" in failure_of(unrestricted, source).message


@pytest.mark.skipif(os.geteuid() != 0, reason="Yama may refuse kcmp to other users")
def test_duplicates_share_their_position_after_their_file_is_copied(runtime):
    source = """
first, other = (os.open("a", os.O_RDONLY) for _ in range(2))
twin = os.dup(first)
open("a", "a").close()
[os.read(number, 1) for number in (first, twin, other)]
"""
    assert runtime.run(IMPORTS + source, atomic=True).value == [b"o", b"l", b"o"]
