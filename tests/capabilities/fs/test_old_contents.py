"""A failed run leaves what CPython would, and keeps the old contents of what it destroyed."""

import stat

import pytest
from helpers import failure_of, tree, value_of, warnings_of
from waiting import run_out

from capsand.capabilities import Err
from capsand.runtime import SandboxRuntime

IMPORTS = "import os, shutil\nfrom pathlib import Path\n"
DESTROYING = [
    "os.remove('d/a')",
    "fs.remove('d/a')",
    "shutil.rmtree('d')",
    "os.rename('d', 'trash'); shutil.rmtree('trash')",
    "Path('new').touch(); os.replace('new', 'd/a')",
    "Path('new').touch(); fs.move('new', 'd/a')",
    "open('d/a', 'w').write('new')",
    "for text in 'xy': Path('d/a').write_text(text)",
    "fs.writeText('d/a', 'new')",
    "with fs.openFile('d/a', 'r+').unwrap() as file: file.write(b'N')",
    "os.truncate('d/a', 1)",
    "open('d/a', 'a').truncate(1)",
    "os.ftruncate(os.open('d/a', os.O_WRONLY), 1)",
    "with open('d/a', 'r+') as file: file.write('N'); file.truncate()",
    "file = open('d/a', 'a'); os.remove('d/a'); file.truncate(0)",
    "shutil.move('d/a', '/tmp/a')",
    "os.rename('d/a', 'b'); os.remove('b')",
]


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data/d").mkdir(parents=True)
    (tmp_path / "data/d/a").write_text("old")
    (tmp_path / "data/d/a").chmod(0o640)
    return tmp_path / "data"


@pytest.fixture
def runtime(data, isolation):
    with SandboxRuntime(data, isolation=isolation) as runtime:
        yield runtime


def own_names(data):
    return {name: text for name, text in tree(data).items() if ".capsand" in name and text}


@pytest.mark.parametrize("destroy", DESTROYING)
def test_a_failed_run_keeps_what_it_destroyed(destroy, runtime, data):
    outcome = runtime.run(f"{IMPORTS}{destroy}\n1 / 0")
    assert own_names(data) == {".capsand-old/d/a": b"old"}
    assert stat.S_IMODE((data / ".capsand-old/d/a").stat().st_mode) == 0o640
    assert ".capsand-old/d/a" in warnings_of(outcome)[0]
    assert ".capsand" not in str((outcome.files, outcome.changes))


@pytest.mark.parametrize("destroy", DESTROYING)
def test_a_successful_run_keeps_nothing(destroy, runtime, data):
    assert warnings_of(runtime.run(IMPORTS + destroy)) == []
    assert not list(data.glob(".capsand*"))


@pytest.mark.parametrize("ending", ["raise SystemExit(1)", "Err('no')", "while True: pass"])
def test_what_was_flushed_stays_however_the_run_fails(ending, runtime, data):
    source = f"file = open('d/a', 'w')\nprint('new', file=file, flush=True)\nprint(1)\n{ending}"
    assert not run_out(runtime, source).ok
    assert (data / "d/a").read_text() == "new\n"
    assert own_names(data) == {".capsand-old/d/a": b"old"}


def test_nothing_is_kept_of_what_the_run_made_or_only_added_to(runtime, data):
    source = "open('d/a', 'a').write('!'); Path('b').write_text('b'); os.remove('b'); 1 / 0"
    assert warnings_of(runtime.run(IMPORTS + source)) == []
    assert tree(data) == {"d": None, "d/a": b"old!"}


def test_each_step_keeps_what_was_there_when_it_began(runtime, data):
    with runtime.session() as session:
        for text in ("first", "second"):
            assert session.run(f"open('d/a', 'w').write({text!r})").ok
            assert not session.run("open('d/a', 'w'); 1 / 0").ok
            assert own_names(data) == {".capsand-old/d/a": text.encode()}
        assert session.run("import os; os.replace('.capsand-old/d/a', 'd/a')").ok
    assert (data / "d/a").read_text() == "second"


def test_a_rule_about_a_file_covers_its_copy(runtime, data, isolation):
    failure_of(runtime, "open('d/a', 'w'); 1 / 0")
    rule = lambda call: Err("no") if "d/a" in call.paths else None  # noqa: E731
    guarded = SandboxRuntime(data, isolation=isolation, on_call=rule)
    for read in ["open('.capsand-old/d/a').read()", "fs.readText('.capsand-old/d/a')"]:
        assert value_of(runtime, read) == "old"
        assert not guarded.run(read).ok
    assert not guarded.run(IMPORTS + "os.rename('.capsand-old/d', 'e')").ok
    assert not runtime.run("open('.capsand-old/d/a', 'w')").ok


def test_a_removal_that_failed_does_not_change_the_name_of_the_copy(data, in_supervisors):
    in_supervisors("""
import os
def unlink(name, *, dir_fd=None, unlink=os.unlink):
    if name == "a": raise PermissionError(13, "")
    unlink(name, dir_fd=dir_fd)
os.unlink = unlink""")
    source = "assert not fs.remove('d/a').isOk\nopen('d/a', 'w')\n1 / 0"
    assert "division" in SandboxRuntime(data).run(source).error.message
    assert own_names(data) == {".capsand-old/d/a": b"old"}


def test_a_warning_says_when_keeping_has_passed_its_limit(data, in_supervisors):
    in_supervisors("from capsand.sandbox.files import pending; pending.MOST_COPIED_MB = 0")
    outcome = SandboxRuntime(data).run("open('d/a', 'w'); 1 / 0")
    assert "d/a could not be kept" in outcome.warnings[0]
