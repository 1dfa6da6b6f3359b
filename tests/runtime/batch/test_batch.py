"""`capsand batch` on one machine. Scripts run in real workers; so does a command that is killed."""

import base64
import contextlib
import json
import os
import pty
import resource
import signal
import subprocess
from types import SimpleNamespace

import pytest
from helpers import CAPSAND, tree
from waiting import eventually

from capsand.capabilities import FileSystem
from capsand.runtime.batch.lines import FORMAT, Batch
from capsand.runtime.batch.plan import Plan
from capsand.runtime.batch.results import beside
from capsand.runtime.cli import main
from capsand.sandbox.files import listing

READ = "fs.readText(path)"
NAMES = [f"{n:02}.txt" for n in range(12)]
# Holds 05.txt until the test lets it go. What it writes matches the pattern.
HELD = """
import time
fs.writeText(path + ".txt", "made")
while path == "05.txt" and not fs.exists("go"):
    time.sleep(0.01)
"""
# As the first release wrote it, for READ with `--input word=hello`. It must always resume.
STORED = (
    '{"format": 1, "batch": "f1f1811f9753bed1", "path": "00.txt", "ok": true, "value": "stored", '
    '"error": null, "stdout": "", "truncated": false, "files": [], "images": [], "warnings": [], '
    '"seconds": 0.0021, "data": "/moved/since"}\n'
    '{"format": 1, "batch": "f1f1811f9753bed1", "path": "01.txt", "ok": false, "value": null, '
    '"error": {"kind": "timeout", "message": "The script was stopped.", "code": null, "line": 1, '
    '"traceback": ""}, "stdout": "", "truncated": false, "files": ["02.txt"], "images": [], '
    '"warnings": [], "seconds": 30.0, "data": "/moved/since"}\n'
)


@pytest.fixture
def data(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    for name in NAMES:
        (folder / name).write_text(name)
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results.jsonl"


@pytest.fixture
def arguments(data, out):
    def arguments(source, *flags, each="*.txt", out=out):
        given = ["batch", "-c", source, "--data", data, "--each", each, *flags]
        return [*map(str, given), *(["--out", str(out)] if out else [])]

    return arguments


@pytest.fixture
def batch(arguments, capfd):
    def batch(*given, **options):
        try:
            status = main(arguments(*given, **options))
        except SystemExit as stop:
            status = stop.code
        printed, said = capfd.readouterr()
        return SimpleNamespace(status=status, printed=printed, said=said)

    return batch


@contextlib.contextmanager
def held(arguments, data, out):
    """The command, with every file done but 05.txt."""
    with subprocess.Popen([CAPSAND, *arguments(HELD)], stderr=subprocess.PIPE) as process:
        try:
            eventually((data / "05.txt.txt").exists)
            eventually(lambda: out.read_bytes().count(b"\n") == len(NAMES) - 1)
            yield process
        finally:
            process.kill()


def lines(out):
    return sorted(map(json.loads, out.read_text().splitlines()), key=lambda line: line["path"])


def paths(out):
    return [line["path"] for line in lines(out)]


def test_each_file_gets_a_line_and_a_failure_stops_nothing(batch, out):
    source = (
        f"print(word)\nif path == '03.txt': bytearray(64 << 20)\n1 / (path != '04.txt')\n{READ}"
    )
    result = batch(source, "--input", "word=hi", "--memory", "32")
    assert (result.status, result.printed) == (1, "")
    assert "12 of 12 done: 10 ok, 2 failed." in result.said
    assert "1 exception, such as '04.txt': ZeroDivisionError" in result.said
    found = lines(out)
    assert [line["value"] for line in found] == [*NAMES[:3], None, None, *NAMES[5:]]
    assert (found[0]["stdout"], found[3]["error"]["kind"]) == ("hi\n", "memory")
    added = {"stderr": "", "exit_code": 0, "displays": []}
    assert added.items() <= found[0].items()
    assert [key for key in found[0] if key not in added] == [*json.loads(STORED.splitlines()[0])]
    assert sorted(os.listdir(out.parent)) == ["data", out.name]


def test_without_out_the_lines_go_to_stdout(batch):
    result = batch(READ, "--jobs", "1", out=None)
    assert result.status == 0
    assert [json.loads(line)["value"] for line in result.printed.splitlines()] == NAMES


def test_a_reader_that_leaves_ends_the_batch(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    command = [CAPSAND, *arguments(READ, out=None)]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (result.returncode, result.stderr.count("\n")) == (141, 1)


def test_a_stored_file_of_format_1_resumes(batch, out):
    out.write_text(STORED)
    result = batch(READ, "--input", "word=hello")
    assert result.status == 1
    assert "2 had a line already" in result.said
    assert out.read_text().startswith(STORED)
    assert paths(out) == [name for name in NAMES if name != "02.txt"]  # which a run wrote


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_it_goes_on_after_a_kill_and_takes_no_output_for_an_input(
    stop, arguments, batch, data, out
):
    with held(arguments, data, out) as process:
        before = out.read_bytes()
        second = batch(HELD)
        assert (second.status, out.read_bytes()) == (2, before)
        assert "Another batch is writing" in second.said
        process.send_signal(stop)
        said = process.communicate()[1]
    if stop == signal.SIGINT:
        assert (process.returncode, said[:13]) == (130, b"11 of 12 done")
    (data / "go").touch()
    assert batch(HELD).status == 0
    assert out.read_bytes().startswith(before)
    assert paths(out) == NAMES
    (data / "new.txt").touch()
    assert "Ran 1 in" in batch(HELD).said
    assert paths(out) == [*NAMES, "new.txt"]


@pytest.mark.parametrize("whole", [0, 3])
@pytest.mark.parametrize("cut", [1, 30, 100, -2, -1])
def test_a_torn_last_line_is_made_good(whole, cut, batch, out):
    batch(READ)
    kept = out.read_bytes().splitlines(keepends=True)
    out.write_bytes(b"".join(kept[:whole]) + kept[whole][:cut])
    assert f"Ran {12 - whole - (cut == -1)} in" in batch(READ).said
    assert paths(out) == NAMES


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("my notes", "something other"),
        ('{"a": 1}\n{"a', "something other"),
        ('{"format": 1}', "something other"),
        ("\0\0\0", "something other"),
        (STORED.replace('"batch": "', '"batch": "0') + '{"form', "another script"),
        (STORED.replace("/moved/since", "/"), "another data directory"),
        (STORED + '{"format": 2, "all": "new"}\n', "format 2, and this capsand reads format 1"),
        (STORED + "a note\n" + '{"form', "Line 3"),
        (STORED + "a note", "Line 3"),
    ],
    ids=range(9),
)
def test_an_out_that_holds_something_else_is_left_as_it_is(text, said, batch, out):
    out.write_text(text)
    before = tree(out.parent)
    result = batch(READ, "--input", "word=hello", "--retry-failed")
    assert (result.status, tree(out.parent)) == (2, before)
    assert said in result.said


def test_other_inputs_or_another_script_are_another_batch(batch):
    assert batch(READ, "--input", "a=1", "--input", "b=2").status == 0
    assert batch(READ, "--input", "b=2", "--input", "a=1", "--timeout", "5").status == 0
    assert batch(READ, "--input", "a=1", "--input", "b=3").status == 2
    assert batch("path", "--input", "a=1", "--input", "b=2").status == 2


def test_retrying_replaces_the_failed_lines_that_match(batch, data, out):
    source = "fs.readText('fixed') if path in ('03.txt', '11.txt') else 1"
    assert batch(source).status == 1
    out.chmod(0o640)
    good = [line for line in lines(out) if line["ok"]]
    (data / "fixed").write_text("now")
    assert batch(source).status == 1
    result = batch(source, "--retry-failed", each="0*.txt")
    assert (result.status, "Ran 1 in" in result.said) == (1, True)
    assert batch(source, "--retry-failed").status == 0
    assert paths(out) == NAMES
    assert [line for line in lines(out) if line["value"] != "now"] == good
    assert out.stat().st_mode & 0o777 == 0o640


def test_any_file_name_is_run_once_and_gives_strict_json(batch, data, out):
    names = [b"caf\xe9.odd", rb"caf\udce9.odd", b"two\nlines.odd", "é\u2028[*].odd".encode()]
    for name in names:
        (data / os.fsdecode(name)).write_text(name.hex())
    assert batch(READ, each="*.odd").status == 0
    assert "Ran 0 in" in batch(READ, each="*.odd").said
    assert sorted(line["value"] for line in lines(out)) == sorted(name.hex() for name in names)
    for line in lines(out):
        name = base64.b64decode(line.get("path_base64", "")) or line["path"].encode()
        assert name.hex() == line["value"]
        json.dumps(line, ensure_ascii=False).encode()


def test_files_match_as_for_a_script_but_without_its_limit(batch, data, monkeypatch):
    for name in ["a/b/c.txt", "a/.d.txt", ".e/f.txt", "folder.txt/g.txt", "e\u0301.txt"]:
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        (data / name).touch()
    (data / "link").symlink_to("a")
    (data / "a/loop").symlink_to("..")
    (data / "away").symlink_to("..")
    (data / "link.txt").symlink_to("00.txt")
    os.mkfifo(data / "pipe.txt")
    fs = FileSystem(data)
    patterns = ["**/*.txt", "a/**", "*/*/*.txt", "./.e/*", "**/.*", "**/**/c.txt", "é.txt"]
    wanted = {each: list(filter(fs.isFile, fs.glob(each).unwrap())) for each in patterns}
    monkeypatch.setattr(listing, "MAX_ENTRIES", 1)
    for each in patterns:
        printed = batch("1", each=each, out=None).printed
        assert sorted(json.loads(line)["path"] for line in printed.splitlines()) == wanted[each]


def test_out_may_lie_in_the_data_directory_and_match(arguments, batch, data):
    inside = data / "results.txt"
    assert batch(READ, out=inside).status == batch(READ, out=inside).status == 0
    assert paths(inside) == NAMES
    with inside.open("w") as file:
        subprocess.run([CAPSAND, *arguments(READ, out=None)], stdout=file, check=True)
    assert paths(inside) == NAMES


def test_lines_are_saved_from_a_script_that_replaces_out(batch, data):
    source = "if path == '05.txt': fs.writeText('results', 'mine')"
    result = batch(source, "--jobs", "1", out=data / "results")
    [saved] = data.glob("results.saved-*")
    assert (result.status, paths(saved)) == (2, NAMES[:6])
    assert str(saved) in result.said


def test_a_full_disk_leaves_whole_lines_to_go_on_from(arguments, batch, out):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1500, resource.RLIM_INFINITY))

    command = [CAPSAND, *arguments(READ)]
    result = subprocess.run(command, preexec_fn=little_room, capture_output=True, text=True)
    assert result.returncode == 2
    assert "can't be written" in result.stderr
    assert 0 < len(lines(out)) < 12
    assert batch(READ).status == 0
    assert paths(out) == NAMES


def test_a_terminal_gets_a_progress_bar(arguments):
    screen, terminal = pty.openpty()
    command = [CAPSAND, *arguments("import time\ntime.sleep(0.4)", each="00.txt")]
    subprocess.run(command, stderr=terminal, check=True)
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"] 1/1 files" in shown


def test_a_script_that_does_not_compile_is_run_on_no_file(batch, out):
    result = batch("def")
    assert (result.status, out.exists()) == (1, False)
    assert "line 1: SyntaxError" in result.said


@pytest.mark.parametrize(
    ("flags", "options", "said"),
    [
        ([], {"each": "*.pdf"}, "No file in"),
        ([], {"each": "../*"}, "inside --data"),
        ([], {"each": "/*"}, "inside --data"),
        ([], {"out": "."}, "is not a file"),
        ([], {"out": "missing/results.jsonl"}, "can't be opened"),
        (["--retry-failed"], {"out": None}, "needs --out"),
        (["--input", "path=a"], {}, "`path`"),
        (["--input", "fs=a"], {}, "'fs'"),
        (["--jobs", "0"], {}, "above 0"),
    ],
)
def test_wrong_use_exits_with_2_and_makes_no_file(flags, options, said, batch, out, monkeypatch):
    monkeypatch.chdir(out.parent)
    result = batch(READ, *flags, **options)
    assert (result.status, os.listdir()) == (2, ["data"])
    assert said in result.said.splitlines()[-1]


def test_a_damaged_plan_is_passed_over(tmp_path):
    results, batch = str(tmp_path / "out"), Batch("1", {}, str(tmp_path))
    heading = {"format": FORMAT, "batch": batch.digest, "each": "*"}
    for text, paths in [
        (json.dumps(heading | {"paths": ["a"]}), ["a"]),
        (json.dumps(heading | {"paths": ["a", None]}), None),
        ("[" * 100_000, None),
    ]:
        with open(beside(results, "plan"), "w") as file:
            file.write(text)
        assert Plan(results, batch, "*").load() == paths
