"""`open`, `os` and pathlib where they differ from CPython. tests/programs has where they don't."""

import os
import sys
import tempfile
from pathlib import Path

import pytest
from helpers import failure_of, on_a_kernel_without, tree, value_of, warnings_of
from waiting import run_out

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
TEXT = "Café “déjà” – 5 €\nsecond line\n"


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


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("", "cp1252"), *(("\ufeff", f"utf-{n}") for n in ["8", "16-le", "16-be"])],
)
def test_text_is_the_same_however_it_was_saved(mark, encoding, line_end, runtime, data):
    saved = (mark + TEXT.replace("\n", line_end)).encode(encoding)
    (data / "a").write_bytes(saved)
    ways = "fs.readText('a').unwrap(), open('a').read(), Path('a').read_text(), ''.join(open('a'))"
    outcome = runtime.run(f"{IMPORTS}[{ways}, open('a', encoding={encoding!r}).read()]")
    assert outcome.value == [TEXT] * 5
    assert ["Windows-1252" in warning for warning in warnings_of(outcome)] == [True] * (
        encoding == "cp1252"
    )
    value_of(runtime, "with open('a', 'a') as file: file.write('é')")
    assert (data / "a").read_bytes() == saved + "é".encode(encoding)
    value_of(runtime, "with open('a', 'r+') as f: f.read(); f.seek(0); f.write('ü'); f.truncate()")
    assert (data / "a").read_bytes() == (mark + "ü").encode(encoding)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("ab", "utf-16-le"),
        ("Привет", "utf-16-be"),
        ("日本", "iso2022_jp"),
        ("한국어", "iso2022_kr"),
    ],
)
def test_text_that_cannot_be_told_is_not_guessed(text, encoding, runtime, data):
    (data / "a").write_bytes(text.encode(encoding))
    message = failure_of(runtime, "open('a').read()").message
    assert message.startswith("UnicodeDecodeError")
    assert "Can't tell the encoding of a. Name it with the encoding argument" in message
    assert value_of(runtime, f"open('a', encoding={encoding!r}).read()") == text
    assert value_of(runtime, "open('a', errors='replace').read()")


def test_the_encoding_is_judged_by_the_whole_file(runtime, data):
    start = "x" * ((1 << 20) - 1)
    (data / "late").write_bytes(f"{start * 2} café".encode("cp1252"))
    (data / "split").write_bytes(f"{start}é".encode())
    (data / "across").write_bytes(f"{start[1:]}Привет, мир".encode("cp1251"))
    assert value_of(runtime, "open('late').read()[-4:], open('split').read()[-1]") == ("café", "é")
    assert value_of(runtime, "open('across').read()[-11:]") == "Привет, мир"


def test_damaged_utf8_is_still_read_as_utf8(runtime, data):
    (data / "a").write_bytes("Größe: 5 €\n".encode() + b"\xff\nend")
    assert failure_of(runtime, "open('a').read()").message.startswith("UnicodeDecodeError")
    assert value_of(runtime, "open('a', errors='ignore').read()") == "Größe: 5 €\n\nend"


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


@pytest.mark.parametrize(
    "source",
    [
        "with open('note.txt', 'w') as f:\n  f.write('half'); f.flush(); 1 / 0",
        "open('note.txt', 'w').write(1 / 0)",
        "f = open('note.txt', 'wb', 0)\ntry: f.write(b'half'); 1 / 0\nfinally: f.close()",
        "import gzip\nwith gzip.open('note.txt', 'wt') as f: f.write('half'); 1 / 0",
        "import zipfile\nwith zipfile.ZipFile('note.txt', 'w') as z: z.writestr('a', ''); 1 / 0",
        "f = open('note.txt', 'w'); f.write('half'); f.flush(); 1 / 0",
        "def g():\n  f = open('note.txt', 'w'); f.write('half'); 1 / 0\ng()",
        "import json\njson.dump([1, object()], open('note.txt', 'w'))",
        "f = open('note.txt', 'r+'); f.write('half'); f.flush()\nprint('begun')\nwhile 1: pass",
        "f = open('note.txt', 'w'); f.write('half')\nErr('gave up')",
        "with open('note.txt', 'a') as f: f.write('x' * (2 << 20))",
        "f = open('note.txt', 'w'); f.write('x' * (1 << 20)); f.write('and more')",
    ],
)
def test_an_unfinished_write_changes_nothing_and_is_reported(source, data, isolation):
    before = tree(data)
    runtime = SandboxRuntime(data, isolation=isolation, limits=Limits(write_mb=1))
    outcome = run_out(runtime, source) if "while 1" in source else runtime.run(source)
    assert (tree(data), outcome.files) == (before, [])
    assert not outcome.ok
    assert any("note.txt was not" in warning for warning in outcome.warnings)


def test_a_line_appended_before_an_exception_is_kept(runtime, data):
    assert not runtime.run("with open('note.txt', 'a') as f:\n  f.write('!'); 1 / 0").ok
    assert (data / "note.txt").read_text() == "inside!"


def test_a_loss_in_a_finalizer_is_a_warning(data, isolation):
    outcome = SandboxRuntime(data, isolation=isolation, limits=Limits(write_mb=0)).run(
        "open('a', 'w').write('x')\n1"
    )
    assert "a was not written: A run may write 0 MB" in warnings_of(outcome)[0]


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


def test_only_ascii_is_added_to_a_file_whose_encoding_is_unknown(runtime, data):
    (data / "a").write_bytes("Привет".encode("iso2022_jp"))
    assert "only ASCII" in runtime.run("with open('a', 'a') as f: f.write('!')").text()
    assert "UnicodeEncodeError" in failure_of(runtime, "open('a', 'a').write('é')").message
    assert (data / "a").read_text("iso2022_jp") == "Привет!"


def test_only_what_was_there_before_the_run_waits_for_the_disk(runtime, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", synced.append)
    source = "for _ in range(5):\n  with open(path, 'w') as f: f.write('x')"
    for path, count in [("new", 0), ("note.txt", 5)]:
        value_of(runtime, source, path=path)
        assert len(synced) == count
