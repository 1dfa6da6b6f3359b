import os
import socket
import stat
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest
from booting import NO_UNNAMED_FILES
from helpers import failure_of, tree, value_of
from waiting import run_out

from capsand.capabilities import FileSystem, Ok
from capsand.runtime import Limits, SandboxRuntime


@pytest.fixture
def fs(data):
    return FileSystem(data)


def test_a_missing_data_directory_is_named(tmp_path, secret):
    with pytest.raises(FileNotFoundError, match=r"data directory.*nowhere"):
        FileSystem(tmp_path / "nowhere")
    with pytest.raises(NotADirectoryError, match="data directory"):
        FileSystem(secret)


@pytest.mark.parametrize("name", ["a b/c d.txt", "résumé 日本.txt", "-x", "{0}%s", "a\nb", "a\\b"])
def test_any_name_can_be_written_listed_and_read(name, fs, data):
    assert fs.writeText(name, "é\n") == Ok(None)
    assert (data / name).read_bytes() == b"\xc3\xa9\n"
    assert name in fs.glob("**").unwrap()
    assert fs.readText(name) == Ok("é\n")


def test_accents_match_however_they_are_composed_but_only_for_reading(fs, data):
    saved, typed = (unicodedata.normalize(form, "année/été.txt") for form in ("NFD", "NFC"))
    fs.writeText(saved, "old")
    assert (fs.readText(typed), fs.glob("*/" + typed[6:])) == (Ok("old"), Ok([saved]))
    assert fs.remove(typed).code == "file_not_found"
    assert fs.move(saved, typed) == Ok(None)
    assert (
        [path.read_text() for path in data.glob("*/*")] == ["old"] == [(data / typed).read_text()]
    )


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("missing", "file_not_found"),
        ("missing/deeper", "file_not_found"),
        ("note.txt/a", "not_a_directory"),
        ("", "not_a_file"),
        (".", "not_a_file"),
        ("a\0b", "invalid_argument"),
        ("\ud800", "invalid_argument"),
        ("x" * 300, "invalid_argument"),
        ("a/" * 200, "invalid_argument"),
        ("loop", "io_error"),
    ],
)
def test_a_bad_path_is_an_err(path, code, fs, data):
    (data / "loop").symlink_to("loop")
    assert fs.readText(path).code == fs.openPDF(path).code == fs.openFile(path).code == code
    assert not fs.isFile(path)
    assert fs.exists(path) == (code == "not_a_file")
    if code != "file_not_found":
        assert fs.writeText(path, "x").code == code


def test_pipes_and_sockets_are_refused_without_blocking(fs, data, monkeypatch):
    os.mkfifo(data / "pipe")
    monkeypatch.chdir(data)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    names = ["pipe", "socket"]
    if os.geteuid() == 0:
        os.mknod(data / "device", stat.S_IFCHR | 0o666, os.stat(os.devnull).st_rdev)
        names.append("device")
    for name in names:
        uses = [
            fs.readBytes(name),
            fs.writeText(name, ""),
            fs.openFile(name, "a"),
            fs.openPDF(name),
        ]
        assert {use.code for use in uses} == {"not_a_file"}
        assert fs.list(name).code == "not_a_directory"


def test_links_that_stay_inside_work(fs, data):
    fs.writeText("a/b/file", "old")
    (data / "relative").symlink_to("a/b/file")
    (data / "absolute").symlink_to(data / "a" / "b")
    (data / "a" / "b" / "back").symlink_to("../../relative")
    (data / "dangling").symlink_to("a/new")
    for path in ["relative", "absolute/file", "absolute/back", "absolute/../b/file"]:
        assert fs.writeText(path, path) == Ok(None)
        assert (data / "a/b/file").read_text() == fs.readText(path).unwrap() == path
    fs.writeText("dangling", "made")
    assert (data / "a" / "new").read_text() == "made"
    assert fs.remove("relative") == Ok(None)
    assert fs.isFile("a/b/file")


def test_the_root_is_held_by_descriptor(fs, data):
    data.rename(data.with_name("moved"))
    data.mkdir()
    assert fs.readText("note.txt") == Ok("inside")


@pytest.mark.parametrize("unnamed", [True, False])
def test_a_replaced_file_keeps_its_mode_and_spares_its_hard_links(
    unnamed, fs, data, secret, monkeypatch
):
    if not unnamed:
        monkeypatch.setattr(os, "open", os.open)  # so that the next line is undone
        exec(NO_UNNAMED_FILES, {})
    os.link(secret, data / "linked")
    (data / "linked").chmod(0o4750)
    fs.writeText("linked", "new").unwrap()
    with pytest.raises(InterruptedError), fs.openFile("dropped", "w").unwrap():
        assert unnamed or list(data.glob(".capsand-*.tmp"))
        raise InterruptedError
    assert stat.S_IMODE((data / "linked").stat().st_mode) == 0o750
    assert secret.read_text() == "outside"
    assert sorted(os.listdir(data)) == ["linked", "note.txt", "report.pdf"]


def test_stat_list_and_glob(runtime, data, secret):
    for path in ["b/x.txt", "b/c/y.txt", "b/.hidden/z.txt", ".dot.txt"]:
        FileSystem(data).writeText(path, "12")
    (data / "b" / "out").symlink_to(secret.parent)
    (data / "b" / "self").symlink_to(".")
    os.utime(data / "b" / "x.txt", (0, 86400))
    assert value_of(runtime, "fs.stat('b/x.txt')") == {
        "isFile": True,
        "sizeBytes": 2,
        "modifiedAt": datetime(1970, 1, 2, tzinfo=UTC),
    }
    listed = value_of(runtime, "[(e.path, e.isDirectory) for e in fs.list('./b/').unwrap()]")
    folders = {".hidden": True, "c": True, "out": False, "self": True, "x.txt": False}
    assert listed == [(f"b/{name}", is_folder) for name, is_folder in folders.items()]
    for pattern, matches in {
        "*.txt": ["note.txt"],
        ".*": [".dot.txt"],
        "**/*.txt": ["b/c/y.txt", "b/x.txt", "note.txt"],
        "**/**/**/y.tx?": ["b/c/y.txt"],
        "b/*/*.txt": ["b/c/y.txt", "b/self/x.txt"],
        "b/[xy].txt": ["b/x.txt"],
        "note.txt": ["note.txt"],
        "nothing/*": [],
        "": [],
    }.items():
        assert value_of(runtime, "fs.glob(pattern)", pattern=pattern) == matches, pattern


def test_a_glob_through_looping_links_ends_with_the_run(runtime, data):
    for name in "abc":
        (data / name).symlink_to(".")
    outcome = run_out(runtime, "fs.glob('*/' * 30 + 'x')", lambda o: o.calls)
    assert outcome.error.kind == "timeout"


def test_read_bytes_takes_a_range(fs, data):
    assert fs.readBytes("note.txt", 1, 3) == Ok(b"nsi")
    assert fs.readBytes("note.txt", 4) == Ok(b"de")
    assert fs.readBytes("note.txt", 10**30, 10**30) == Ok(b"")
    assert fs.readBytes("note.txt", -1).code == "invalid_argument"
    os.truncate(data / "note.txt", 1 << 30)
    assert "in pieces" in fs.readText("note.txt").error
    assert fs.readBytes("note.txt", 1 << 29, 2) == Ok(b"\0\0")


def test_bad_encodings_are_errs(fs):
    for name in ["nonsense", "punycode", "zlib", "rot13", "\0", "\ud800"]:
        assert fs.readText("note.txt", name).code == "invalid_argument"
    assert fs.writeText("note.txt", "\ud800").code == "encoding"
    assert fs.readText("note.txt") == Ok("inside")


def test_mkdir_move_and_remove(fs, data):
    assert fs.mkdir("a/b") == fs.mkdir("a/b") == fs.mkdir("") == Ok(None)
    assert fs.move("note.txt", "c/d.txt") == fs.move("c", "a/c") == Ok(None)
    before = tree(data)
    assert before["a/c/d.txt"] == b"inside"
    refusals = [
        (fs.mkdir("report.pdf"), "not_a_directory"),
        (fs.move("missing", "x/y"), "file_not_found"),
        (fs.move("report.pdf", "a"), "not_a_file"),
        (fs.move("a", "a/b/new/e"), "invalid_argument"),
        (fs.move("", "x"), "invalid_argument"),
        (fs.remove("a"), "io_error"),
        (fs.remove("."), "invalid_argument"),
        (fs.remove("missing"), "file_not_found"),
    ]
    assert [result.code for result, _ in refusals] == [code for _, code in refusals]
    assert tree(data) == before
    assert fs.remove("a/b") == fs.remove("a/c/d.txt") == Ok(None)
    assert sorted(tree(data)) == ["a", "a/c", "report.pdf"]


@pytest.mark.parametrize("mode", ["r+", "w", "w+", "a", "a+"])
def test_open_file_does_what_python_does(mode, fs, data, secret):
    secret.write_text("inside")
    with fs.openFile("note.txt", mode).unwrap() as ours, secret.open(mode + "b", 0) as theirs:
        steps = [("write", b"12"), ("seek", 1), ("write", b"3"), ("seek", 2, 2), ("write", b"4")]
        steps += [("seek", 0), ("read", 2), ("seek", 1, 1), ("read",)] * ("+" in mode)
        for name, *arguments in steps:
            assert getattr(ours, name)(*arguments) == Ok(getattr(theirs, name)(*arguments))
        assert (data / "note.txt").read_text() == "inside"
    assert (data / "note.txt").read_bytes() == secret.read_bytes()


def test_open_file_refuses_misuse(runtime, fs):
    assert fs.openFile("note.txt", "x").code == "io_error"
    assert fs.openFile("note.txt", "rt").code == "invalid_argument"
    start = "f = fs.openFile('note.txt').unwrap()\n"
    assert value_of(runtime, start + "f.seek(-1).code") == "invalid_argument"
    assert "mode 'r'" in failure_of(runtime, start + "f.write(b'x')").message
    assert "closed" in failure_of(runtime, start + "f.close(); f.close(); f.read()").message


def test_a_with_block_that_raises_leaves_the_file_as_it_was(runtime):
    source = """
try:
    with fs.openFile("note.txt", "w").unwrap() as f:
        f.write(b"half")
        raise KeyError
except KeyError:
    pass
fs.readText("note.txt")
"""
    outcome = runtime.run(source)
    assert outcome.value == "inside"
    assert "note.txt" in outcome.warnings[0]


def test_no_append_is_lost(runtime, data):
    source = "for n in b'ab': fs.openFile('log', 'a').unwrap().write(bytes([n]))"
    with ThreadPoolExecutor(4) as threads:
        assert all(outcome.ok for outcome in threads.map(runtime.run, [source] * 40))
    assert sorted((data / "log").read_text()) == ["a"] * 40 + ["b"] * 40


def test_a_file_larger_than_the_write_limit_can_be_appended_to(data):
    os.truncate(data / "note.txt", 3 << 20)
    runtime = SandboxRuntime(data, limits=Limits(write_mb=1))
    assert value_of(runtime, "fs.openFile('note.txt', 'a').unwrap().write(b'end')") == 3
    assert (data / "note.txt").read_bytes() == b"inside".ljust(3 << 20, b"\0") + b"end"


def test_closing_never_puts_older_contents_back(fs):
    reader, editor = (fs.openFile("note.txt", "r+").unwrap() for _ in range(2))
    editor.write(b"x")
    fs.writeText("note.txt", "newer")
    assert (reader.close(), editor.close().code) == (Ok(None), "io_error")
    assert fs.readText("note.txt") == Ok("newer")
    first, second = (fs.openFile("new/once", "x").unwrap() for _ in range(2))
    first.write(b"first")
    assert (first.close(), second.close().code) == (Ok(None), "io_error")
    assert fs.readText("new/once") == Ok("first")


def test_a_file_left_open_that_cannot_be_written_fails_the_run(runtime):
    failure = failure_of(runtime, "f = fs.openFile('a', 'w').unwrap()\nfs.mkdir('a')")
    assert (failure.kind, failure.code) == ("err", "not_a_file")


def test_a_close_with_wrong_arguments_leaves_the_file_open(runtime):
    source = """
f = fs.openFile("a", "w").unwrap()
f.write(b"kept")
try: f.close(True)
except TypeError: pass
f.close(), f.close(), fs.readText("a")
"""
    assert value_of(runtime, source) == (Ok(None), Ok(None), Ok("kept"))


def test_a_move_or_write_that_would_lose_a_file_is_refused(fs, data):
    (data / "link").symlink_to("note.txt")
    before = tree(data)
    assert fs.move("link", "note.txt").code == fs.move("link", "link").code == "invalid_argument"
    assert fs.move("note.txt", "out/").code == fs.writeText("out/.", "").code == "not_a_file"
    assert tree(data) == before
    assert fs.mkdir("a/") == fs.move("a/", "b/") == fs.move("link", "other") == Ok(None)


def test_moves_cannot_nest_folders_past_the_depth_limit(fs):
    fs.mkdir("a/" + ".b/" * 59).unwrap()
    assert fs.move("a", "c/" * 41 + "a").code == "invalid_argument"
    assert fs.move("a", "c/" * 40 + "a") == Ok(None)


def test_a_pattern_that_is_slow_to_compile_is_refused(fs):
    assert fs.glob("*/" + "[" * 4000).code == "invalid_argument"


def test_an_application_may_pass_path_objects(fs):
    assert fs.readText(Path("note.txt")) == Ok("inside")
    assert fs.glob(Path("*.txt")) == Ok(["note.txt"])


def test_a_scripts_own_path_comes_back_as_it_was_written(runtime):
    path = "Q1 (old)/usr/a.txt"
    assert failure_of(runtime, "fs.readText(p)", p=path).message == f"File not found: {path}"
