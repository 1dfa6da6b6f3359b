"""Everyday commands print the same and leave the same files as they do on Linux."""

import os
import subprocess

import pytest
from family import needs_programs, printed
from helpers import value_of

from capsand.runtime import SandboxRuntime

pytestmark = needs_programs
SETUP = "mkdir -p a/b; echo 1 > f; : > stamp; ln -s f link; find . -exec touch -h -d @1000 {} +"


def files_in(folder):
    """Return the mode of each path, and its time if that was set rather than recent."""
    found = {str(path.relative_to(folder)): os.lstat(path) for path in folder.rglob("*")}
    return {path: (each.st_mode, min(each.st_mtime, 10**6)) for path, each in found.items()}


@pytest.fixture(params=[False, True], ids=["direct", "atomic"])
def compare(request, tmp_path):
    def compare(command):
        ours, theirs = tmp_path / "ours", tmp_path / "theirs"
        for folder in (ours, theirs):
            folder.mkdir()
            subprocess.run(["bash", "-c", SETUP], cwd=folder, check=True)
        expected = subprocess.check_output(["bash", "-ec", command], cwd=theirs, text=True)
        with SandboxRuntime(ours, programs=True) as runtime:
            assert printed(runtime, ["bash", "-ec", command], atomic=request.param) == expected
        assert files_in(ours) == files_in(theirs)
        assert ours.stat().st_mode == theirs.stat().st_mode

    return compare


@pytest.mark.parametrize(
    "command",
    [
        "cd a/b; rmdir ../b; ls -A; stat -c %h .; cd ..; touch made",
        "cd a/b; rm -r ../../a; cat ../../f; mkdir ../../a",
        "cd a/b; rmdir ../b; mkdir ../b; touch ../b/kept; rm -f kept; touch x || /bin/pwd || ls",
        "mkdir new; touch new/kept; cd a/b; mv -T ../../new ../b; rm -f kept; ls; touch ../c",
    ],
)
def test_a_removed_working_directory_is_empty_and_can_be_left(compare, command):
    compare(command)


def test_a_script_in_a_removed_folder_creates_nothing_there(data, isolation):
    source = """
import os
os.mkdir("w"); os.chdir("w"); os.rmdir("../w")
try:
    here = os.getcwd()
except FileNotFoundError:
    here = None
[here, os.listdir(), fs.writeText("a", "").code, fs.readText("../note.txt").unwrap()]
"""
    with SandboxRuntime(data, isolation=isolation) as runtime:
        assert value_of(runtime, source) == [None, [], "file_not_found", "inside"]
    assert not (data / "w").exists()


@pytest.mark.parametrize(
    "command",
    [
        "chmod 750 .; stat -c %a .; ls",
        "chmod 750 a; touch -d @7 a; cp -a a/. .; stat -c '%a %Y' .; ls",
        "tar -C a -c . | tar -x; ls",
    ],
)
def test_the_directory_itself_takes_a_mode_and_times(compare, command):
    compare(command)


def test_the_directory_keeps_its_mode_until_the_commit(data):
    before = data.stat().st_mode
    with SandboxRuntime(data, programs=True) as runtime, runtime.session(staged=True) as session:
        printed(session, "chmod 710 .; touch -d @5 .")
        with session.fork() as branch:
            assert printed(branch, "stat -c %a .") == "710\n"
        assert (data.stat().st_mode, session.changes) == (before, [])
        assert session.commit().isOk
    assert (data.stat().st_mode & 0o777, data.stat().st_mtime) == (0o710, 5)


@pytest.mark.parametrize(
    "command",
    [
        "cp -a link copy",
        "touch -h -d @5 link; readlink link",
        "chmod 700 a; cp -a a copy",
        "touch -a a",
        ": > stamp; echo 1 > f",
    ],
)
def test_times_are_kept(compare, command):
    compare(command)
