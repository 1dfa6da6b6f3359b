"""`open`, `os` and pathlib where they differ from CPython. tests/programs has where they don't."""

import os
import sys
import tempfile
from pathlib import Path

import pytest
from helpers import can_trap, failure_of, on_a_kernel_without, tree, value_of

from capsand.capabilities import Err
from capsand.runtime import Limits, SandboxRuntime

IMPORTS = "import glob, os, shutil, tempfile\nfrom pathlib import Path\n"
READS = [
    "open(path).read()",
    "Path(path).read_bytes()",
    "os.stat(path)",
    "os.close(os.open(path, os.O_RDONLY))",
]
WRITES = [
    "open(path, 'w').close()",
    "with open(path, 'a') as file: file.write('x')",
    "with open(path, 'r+b') as file: file.truncate(1)",
    "Path(path).write_text('x')",
    "Path(path + '2').touch()",
    "os.mkdir(path + '2')",
    "os.rename(path, 'taken')",
    "os.replace('report.pdf', path)",
    "shutil.copy('report.pdf', path)",
    "os.truncate(path, 0)",
    "os.remove(path)",
]


@pytest.fixture
def runtime(data, isolation):
    with SandboxRuntime(data, isolation=isolation) as runtime:
        yield runtime


@pytest.fixture
def far_secret():
    """A file of the host that is not under /tmp, which to a script is its own folder."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        (path := Path(folder, "secret.txt")).write_text("outside")
        yield path


@pytest.mark.parametrize("options", [{}, {"restricted": False}, {"isolation": "process"}], ids=str)
@pytest.mark.parametrize("use", [*READS[:2], *READS[3:], *WRITES])
def test_no_path_leads_outside(use, options, data, secret, far_secret):
    (data / "up").symlink_to("..")
    runtime = SandboxRuntime(data, **options)
    before = tree(data.parent), tree(far_secret.parent)
    climbing = [f"{start}../secret.txt" for start in ("", "/data/", "/mnt/data/", "/tmp/")]
    for path in [str(far_secret), "up/secret.txt", *climbing]:
        error = runtime.run(IMPORTS + use, inputs={"path": path}).error
        # Native code that looks for a setting of the system is told that there is none.
        is_a_probe = "os.open" in use and path == str(far_secret) and "isolation" not in options
        assert error.message.startswith("FileNotFound" if is_a_probe else "Permission"), path
    assert not runtime.run(IMPORTS + use, inputs={"path": str(secret)}).ok
    assert (tree(data.parent), tree(far_secret.parent)) == before
    assert runtime.run(IMPORTS + use, inputs={"path": "note.txt"}).ok


def test_the_policy_hides_whether_a_host_file_exists(runtime, secret, far_secret):
    for path in (secret, far_secret):
        assert value_of(runtime, "import os\nos.path.exists(path)", path=str(path)) is False


@pytest.mark.parametrize("write", WRITES)
def test_read_only_and_on_call_stop_every_write(write, data, isolation):
    def deny_writes(call):
        return Err("not today") if call.effect == "write" else None

    before = tree(data)
    for options, said in [({"read_only": True}, "read-only"), ({"on_call": deny_writes}, "today")]:
        runtime = SandboxRuntime(
            data, isolation=isolation, restricted=isolation == "process", **options
        )
        outcome = runtime.run(IMPORTS + write, inputs={"path": "note.txt"})
        assert outcome.error.message.startswith("PermissionError")
        assert said in outcome.error.message
        assert tree(data) == before
        assert "write" in [call.effect for call in outcome.calls]
        assert value_of(runtime, "open('note.txt').read()") == "inside"


@pytest.mark.parametrize(
    "use",
    [*READS, *WRITES, "os.listdir()", "os.path.exists(path)", "glob.glob('*')", "[*os.walk('.')]"],
)
def test_without_fs_each_use_says_so(use, data, isolation):
    runtime = SandboxRuntime(data, isolation=isolation, capabilities={"fs": None})
    failure = failure_of(runtime, IMPORTS + use, path="note.txt")
    assert failure.message.startswith("PermissionError: [Errno 13] fs is not granted")


def test_a_large_file_takes_little_memory(data, isolation):
    source = """
line = "x" * 999 + "\\n"
for mode in "wa":
    with open("big", mode) as file:
        for _ in range(50_000):
            file.write(line)
with open("big") as file:
    lines = sum(1 for _ in file)
lines
"""
    runtime = SandboxRuntime(data, isolation=isolation, limits=Limits(memory_mb=24))
    assert value_of(runtime, source) == 100_000
    assert failure_of(runtime, "open('big').read()").kind == "memory"
    whole = "import shutil\nopen('copy', 'wb').write(open('big', 'rb').read())"
    assert (
        value_of(SandboxRuntime(data, isolation=isolation), whole)
        == (data / "copy").stat().st_size
        == 10**8
    )


def test_a_line_appended_before_an_exception_is_kept(runtime, data):
    assert not runtime.run("with open('note.txt', 'a') as f:\n  f.write('!'); 1 / 0").ok
    assert (data / "note.txt").read_text() == "inside!"


@pytest.mark.parametrize(
    "source", ["open('a', 'w').write('x')", "f = open('a', 'w'); f.write('x')"]
)
def test_a_loss_in_a_finalizer_or_at_the_end_is_reported(source, data, isolation):
    outcome = SandboxRuntime(data, isolation=isolation, limits=Limits(write_mb=0)).run(source)
    assert "A run may write 0 MB" in outcome.text()


def test_what_stands_for_a_built_in_does_not_bind_as_a_method(runtime):
    source = """
class Tools:
    opener, remover, shower = open, os.unlink, print
with Tools().opener("a", "w"):
    Tools().remover("a"), Tools().shower("shown")
os.path.exists("a")
"""
    outcome = runtime.run(IMPORTS + source)
    assert (outcome.value, outcome.stdout) == (False, "shown\n")


def test_a_failed_open_names_the_file_whose_accents_are_composed_differently(runtime, data):
    (data / "cafe\u0301.txt").touch()
    assert "cafe\\u0301.txt" in failure_of(runtime, "open('caf\xe9.txt')").message


def test_output_that_ends_inside_a_character_is_shown(runtime):
    assert runtime.run("import sys\nsys.stdout.buffer.write(b'a\\xe2\\x82')").stdout.startswith(
        ("a\ufffd", "a\\xe2")
    )


def test_files_dropped_in_cycles_are_whole_and_free_their_handles(data, isolation):
    source = """
for n in range(40):
    cycle = [open(str(n), "w")]
    cycle[0].write("whole")
    cycle.append(cycle)
for _ in range(200):
    open("note.txt").read()
"""
    value_of(SandboxRuntime(data, isolation=isolation, limits=Limits(handles=45)), source)
    assert {(data / str(n)).read_text() for n in range(40)} == {"whole"}


def test_links_are_told_from_what_they_lead_to(runtime, data):
    (data / "kept").mkdir()
    (data / "kept" / "a").write_text("a")
    (data / "junk").mkdir()
    (data / "junk" / "link").symlink_to(data / "kept")
    (data / "junk" / "loop").symlink_to(".")
    os.mkfifo(data / "junk" / "pipe")
    source = """
found = [*os.walk("junk")], str(Path("junk/link/a").resolve()), os.path.isdir("junk/pipe")
shutil.rmtree("junk")
found
"""
    walked = [("junk", ["link", "loop"], ["pipe"])]
    assert value_of(runtime, IMPORTS + source) == (walked, "/data/kept/a", False)
    assert (data / "kept" / "a").exists()
    assert not (data / "junk").exists()


def test_a_path_object_suits_a_capability(runtime):
    source = "[fs.openPDF(path).unwrap().pageCount for path in Path.cwd().glob('*.pdf')]"
    assert value_of(runtime, IMPORTS + source) == [4]
    assert value_of(runtime, IMPORTS + "fs.readText(os.path.abspath('note.txt'))") == "inside"
    for path in ["/data/../secret.txt", "/database/note.txt"]:
        assert failure_of(runtime, "fs.readText(path)", path=path).code == "path_outside_root"


def test_uses_are_logged_under_the_names_of_fs(runtime):
    outcome = runtime.run(f"{IMPORTS}os.listdir(); os.stat('note.txt'); open('a', 'w').write('x')")
    assert [(call.name, call.effect, call.paths) for call in outcome.calls] == [
        ("fs.list", "read", ("",)),
        ("fs.stat", "read", ("note.txt",)),
        ("fs.openFile", "write", ("a",)),
    ]


def test_files_work_under_process_isolation_and_stay_inside(data, far_secret):
    loose = SandboxRuntime(data, isolation="process")
    source = (
        "shutil.copy('note.txt', 'b')\n[name for _, _, names in os.walk('.') for name in names]"
    )
    assert value_of(loose, IMPORTS + source) == ["b", "note.txt", "report.pdf"]
    for use in [*READS, *WRITES, "Path(path).chmod(0)", "Path('x').symlink_to(path)"]:
        message = failure_of(loose, IMPORTS + use, path=str(far_secret)).message
        assert "PermissionError" in message or "outside the data directory" in message


def test_without_traps_a_database_is_loaded_into_memory(data):
    load = "connection.deserialize(open(path, 'rb').read())"
    connect = "import sqlite3\nconnection = sqlite3.connect(':memory:')\n"
    scripts = [
        f"{connect}connection.execute('create table t as select 7')\n"
        "open(path, 'wb').write(connection.serialize())\nsqlite3.connect(path)",
        f"{connect}{load}\nconnection.execute('select * from t').fetchall()",
    ]
    host = f"""
from capsand.runtime import SandboxRuntime
runtime = SandboxRuntime({str(data)!r})
advised, loaded = (runtime.run(source, inputs={{"path": "a.db"}}) for source in {scripts!r})
print(advised.error.message, loaded.value)
"""
    printed = on_a_kernel_without("traps", sys.executable, "-c", host).stdout
    assert load in printed
    assert printed.endswith("[(7,)]\n")


def test_the_functions_of_os_still_say_that_they_take_descriptors(unrestricted):
    if not can_trap():
        pytest.skip("this kernel can't trap calls")
    source = "import os\nos.stat in os.supports_fd, os.unlink in os.supports_dir_fd"
    handler = "import signal\nsignal.signal(signal.SIGUSR1, print)\n"  # which has them wrapped
    assert (
        value_of(unrestricted, source) == value_of(unrestricted, handler + source) == (True, True)
    )
