"""What a script finds at each kind of path: the data directory, `/tmp`, Python, and the rest."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from helpers import can_trap, failure_of, needs_landlock, tree, value_of, warnings_of
from processes import kill, worker_of
from waiting import eventually

from capsand.capabilities import Err
from capsand.runtime import Limits, SandboxRuntime

IMPORTS = "import os, shutil, tempfile\nfrom pathlib import Path\n"
FILL = IMPORTS + "os.makedirs('/tmp/a/b'); Path('/tmp/a/b/c').write_text('private')\n"


@pytest.fixture
def runtime(data, isolation):
    with SandboxRuntime(data, isolation=isolation) as runtime:
        yield runtime


@pytest.fixture
def scratches(tmp_path, monkeypatch):
    """Gives the folders that the host has made to serve as `/tmp`."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return lambda: list(folder.iterdir())


@pytest.mark.parametrize("root", ["/data", "/mnt/data"])
def test_the_data_directory_has_two_absolute_names(root, runtime, data):
    source = """
os.makedirs(root + "/out", exist_ok=True)
shutil.copy(root + "/note.txt", root + "/out")
os.chdir(root + "/out")
os.listdir(root), open("note.txt").read(), fs.readText(root + "/out/note.txt").unwrap()
"""
    outcome = runtime.run(IMPORTS + source, inputs={"root": root})
    assert outcome.value == (["note.txt", "out", "report.pdf"], "inside", "inside")
    assert outcome.files == ["out/note.txt"]
    assert not runtime.run(f"open('{root}2/note.txt')").ok


def test_a_script_imports_only_source_from_its_directory_and_last(runtime, data):
    (data / "mine.py").write_text("x = 1")
    (data / "json.py").write_text("1 / 0")
    (data / "bad.py").write_text("import ctypes; ctypes.CDLL")
    (data / "compiled.py").write_text("x = 2")
    subprocess.run([sys.executable, "-m", "compileall", "-qb", data / "compiled.py"], check=True)
    (data / "compiled.py").unlink()
    before = tree(data)
    assert value_of(runtime, "import mine, json\njson.dumps(mine.x)") == "1"
    assert "ctypes" in failure_of(runtime, "import bad").message
    assert "compiled" in failure_of(runtime, "import compiled").message
    assert tree(data) == before


def test_tmp_is_private_to_a_run_or_session_and_gone_after_it(runtime, data, scratches):
    before = tree(data)
    with runtime.session() as session:
        assert session.run(FILL).files == []
        assert session.run("open('/tmp/a/b/c').read()").value == "private"
        assert value_of(runtime, IMPORTS + "os.listdir('/tmp')") == []
        assert [folder.stat().st_mode & 0o777 for folder in scratches()] == [0o700]
    value_of(runtime, FILL)
    failure_of(runtime, FILL + "file = open('/tmp/open', 'w'); 1 / 0")
    eventually(lambda: not scratches())
    assert tree(data) == before


def test_tmp_is_gone_after_its_worker_is_killed(runtime, scratches):
    with runtime.session() as session:
        assert session.run(FILL).ok
        assert scratches()
        kill(worker_of(session))
        assert session.run("1").state_lost
        assert session.run("import os; os.listdir('/tmp')").value == []
    eventually(lambda: not scratches())


def test_tmp_is_gone_after_its_host_is_killed(data, isolation, scratches):
    source = f"""
from capsand.runtime import SandboxRuntime
session = SandboxRuntime({str(data)!r}, isolation={isolation!r}).session()
print(session.run({FILL!r}).ok, flush=True)
input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", source], **pipes) as host:
        assert host.stdout.readline() == b"True\n"
        assert scratches()
        host.kill()
    eventually(lambda: not scratches())


@pytest.mark.parametrize("options", [{"read_only": True}, {"capabilities": {"fs": None}}], ids=str)
def test_tempfile_uses_tmp_where_the_data_directory_cannot_be_written(options, data, isolation):
    source = """
with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as file:
    Path(folder, "a").write_text("a"); file.write("b"); file.seek(0)
    found = folder[:5], Path(folder, "a").read_text(), file.read()
found, os.listdir("/tmp")
"""
    outcome = SandboxRuntime(data, isolation=isolation, **options).run(IMPORTS + source)
    assert (outcome.value, warnings_of(outcome)) == ((("/tmp/", "a", "b"), []), [])


def test_tempfile_always_uses_tmp_which_fs_and_the_readers_reach(runtime):
    source = """
folder = tempfile.mkdtemp()
fs.writeBytes(folder + "/a.pdf", Path("report.pdf").read_bytes()).unwrap()
os.chdir(folder)
folder[:5], fs.glob("*").unwrap(), fs.openPDF("a.pdf").unwrap().pageCount, os.listdir("/dev/shm")
"""
    outcome = runtime.run(IMPORTS + source)
    assert (outcome.value, outcome.files) == (("/tmp/", ["a.pdf"], 4, []), [])


def test_tmp_counts_against_the_limits(data, isolation):
    runtime = SandboxRuntime(data, isolation=isolation, limits=Limits(write_mb=1, files=3))
    write = IMPORTS + "for path in paths: Path(path).write_bytes(bytes(size))"
    value_of(runtime, write, paths=["a", "/tmp/a", "/tmp/b"], size=300_000)
    assert "1 MB" in failure_of(runtime, write, paths=["b", "/tmp/a"], size=600_000).message
    assert (
        "3 files" in failure_of(runtime, write, paths=[f"/tmp/{n}" for n in "abcd"], size=0).message
    )


def test_on_call_is_not_asked_about_tmp_but_about_what_leaves_it(data, isolation):
    asked = []
    runtime = SandboxRuntime(
        data, isolation=isolation, on_call=lambda c: asked.append(c) or Err("no")
    )
    uses = "os.rename('/tmp/a/b/c', '/tmp/c'); shutil.rmtree('/tmp/a'); os.listdir('/tmp')\n"
    outcome = runtime.run(FILL + uses)
    assert (outcome.value, outcome.calls, asked) == (["c"], [], [])
    before = tree(data)
    for move in ["'/tmp/c', 'note.txt'", "'note.txt', '/tmp/c'"]:
        assert not runtime.run(f"{FILL}{uses}os.replace({move})").ok
    assert [(call.name, call.paths) for call in asked] == [("fs.move", ("note.txt",))] * 2
    assert tree(data) == before


def test_on_call_is_asked_once_for_an_open(data, isolation):
    asked = []
    runtime = SandboxRuntime(data, isolation=isolation, on_call=asked.append)
    value_of(runtime, "with open('note.txt', 'r+b', 0) as f: f.read(1); f.write(b'x'); f.read()")
    assert [(call.name, call.effect, call.args) for call in asked] == [
        ("fs.openFile", "write", {"path": "note.txt", "mode": "r+"})
    ]


def test_files_and_folders_move_between_tmp_and_the_data_directory(runtime, data):
    moves = "shutil.move('/tmp/a', 'a'); os.rename('note.txt', '/tmp/n'); os.replace('/tmp/n', 'n')"
    assert runtime.run(FILL + moves).files == ["a/b/c", "n"]
    assert ((data / "a/b/c").read_text(), (data / "n").read_text()) == ("private", "inside")
    assert not (data / "note.txt").exists()


def test_python_can_be_read_and_not_changed(runtime):
    assert (
        value_of(runtime, "open(path).read(3)", path=os.__file__)
        == Path(os.__file__).read_text()[:3]
    )
    new = os.path.join(os.path.dirname(os.__file__), "made_by_a_test")
    # A script's /tmp is its own, and has no such folder.
    refusal = "FileNotFoundError" if new.startswith("/tmp/") else "PermissionError"
    for change in ["open(path, 'x')", "os.mkdir(path)"]:
        assert refusal in failure_of(runtime, IMPORTS + change, path=new).message
    assert not os.path.exists(new)


@needs_landlock
def test_what_libraries_probe_is_harmless_or_not_found(unrestricted):
    for path in ["/proc/cmdline", "/proc/self/cgroup", "/sys/fs/cgroup/cpu.max", "/dev/ptmx"]:
        assert "FileNotFoundError" in failure_of(unrestricted, "open(path)", path=path).message
    assert value_of(
        unrestricted, "open('/dev/null', 'w').write('x'), open('/dev/null').read()"
    ) == (
        1,
        "",
    )


def test_what_programs_probe_describes_the_sandbox(unrestricted):
    if not can_trap():
        pytest.skip("this kernel can't trap calls")
    source = """
import os, pwd
with open("/dev/stdout", "w") as out:
    out.write("shown")
pwd.getpwuid(os.getuid()).pw_dir, open("/proc/meminfo").read().split()[1], os.uname().nodename
"""
    outcome = unrestricted.run(source)
    assert (outcome.value, outcome.stdout) == (("/data", str(512 << 10), "sandbox"), "shown")


def test_a_name_that_only_holds_a_reserved_one_is_free(runtime, data):
    for name in ["notes.capsand-commit.md", "my.capsand-old", ".capsand-commits", ".capsand-a.txt"]:
        value_of(runtime, "open(n, 'w').write('a'); fs.readText(n).unwrap()", n=name)
        assert name in value_of(runtime, IMPORTS + "os.listdir()")


@pytest.mark.parametrize(
    ("making", "refusal"),
    [
        ("os.symlink('note.txt', 'a')", None),
        ("os.symlink('/data/note.txt', '/tmp/a'); assert open('/tmp/a').read() == 'inside'", None),
        ("Path('/tmp/a').touch(); os.link('/tmp/a', '/tmp/b')", None),
        ("os.chown('note.txt', os.stat('note.txt').st_uid, -1)", None),
        ("os.symlink('/data/note.txt', 'a')", "relative target"),
        ("os.symlink('x/../note.txt', 'a')", "relative target"),
        ("os.link('note.txt', 'a')", "only in /tmp"),
        ("os.link('note.txt', '/tmp/a')", "only in /tmp"),
        ("os.mkfifo('a')", "only in /tmp"),
        ("os.mknod('/tmp/a', 0o20600, os.makedev(1, 3))", "no device"),
        ("os.chmod('note.txt', 0o4755)", "set-user-ID"),
        ("os.chown('note.txt', 61001, -1)", "owner"),
        (
            "os.mkdir('/tmp/d'); os.symlink('..', '/tmp/d/up'); os.rename('/tmp/d', 'd')",
            "cross-dev",
        ),
        ("os.symlink('..', '/tmp/up'); os.rename('/tmp/up', 'up')", "cross-dev"),
    ],
)
def test_what_may_be_made_where(making, refusal, unrestricted, data):
    if not can_trap():
        pytest.skip("this kernel can't trap calls")
    before, outcome = tree(data), unrestricted.run(IMPORTS + making)
    if refusal:
        assert refusal in outcome.error.message
        assert tree(data) == before
    else:
        assert outcome.ok, outcome.text()
