"""The machine runs short of disk or descriptors, or the data directory fails."""

import os
import shutil
import subprocess
import sys

import pytest
from helpers import python, value_of

from capsand.runtime import SandboxRuntime

ON_A_SMALL_DISK = """
import os, subprocess, sys
from capsand.runtime import SandboxRuntime
data = sys.argv[1]
def mount(options):
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", data], check=True)
def contents():
    return {name: open(f"{data}/{name}", "rb").read() for name in os.listdir(data)}
files = contents()
mount("size=256k,nr_inodes=16")
for name, content in files.items():
    with open(f"{data}/{name}", "wb") as file:
        file.write(content)
runtime = SandboxRuntime(data)
WRITES = '''
def through_a_handle(mode):
    try:
        with fs.openFile("note.txt", mode).unwrap() as file:
            file.write(bytes(9000)).unwrap()
        return Ok(None)
    except UnwrapError as error:
        return Err(error.error, "raised")
results = [
    fs.writeText("note.txt", "x" * 9000),
    fs.writeText("new/a.txt", "x" * 9000),
    fs.openPDF("report.pdf").unwrap().pageImage(1, "page.png", 0.3),
    *map(through_a_handle, modes),
]
'''
MODES = ["w", "r+", "a"]
def try_writes(words, modes=MODES):
    before = contents()
    outcome = runtime.run(WRITES + "results", inputs={"modes": modes})
    assert outcome.ok and not outcome.files, outcome
    assert all(words in result.error for result in outcome.value), outcome
    assert contents() == before
    print(*(result.code for result in outcome.value[:3]))
"""


def on_a_small_disk(source, data):
    for flags in ("-m", "-Urm"):
        probe = ["unshare", flags, "mount", "-t", "tmpfs", "tmpfs", data]
        if shutil.which("unshare") and not subprocess.run(probe, capture_output=True).returncode:
            again = "print(runtime.run(WRITES + 'all(results)', inputs={'modes': MODES}).value)"
            source = ON_A_SMALL_DISK + source + again
            command = ["unshare", flags, sys.executable, "-c", source, data]
            result = subprocess.run(command, capture_output=True, text=True, timeout=120)
            assert not result.stderr, result.stderr
            return result.stdout
    pytest.skip("no tmpfs can be mounted here")


def test_a_full_disk_changes_no_file(data):
    source = """
with open(f"{data}/filler", "wb", buffering=0) as filler:
    filler.write(bytes(1 << 20))
try_writes("disk is full")
assert runtime.run("fs.remove('filler')").ok
assert runtime.run("for n in range(99): fs.writeText(str(n), '').unwrap()").error
try_writes("disk is full", ["w", "r+"])  # of inodes, of which an append needs none
assert runtime.run("for name in fs.glob('[0-9]*').unwrap(): fs.remove(name)").ok
"""
    assert on_a_small_disk(source, data) == "io_error io_error io_error\n" * 2 + "True\n"


def test_a_buffer_that_does_not_fit_on_the_disk_fails_the_run(data):
    source = """
with open(f"{data}/filler", "wb", buffering=0) as filler:
    filler.write(bytes(1 << 20))
print(runtime.run("file = open('new', 'w'); file.write('never closed')").error.message)
os.remove(f"{data}/filler")
"""
    assert "No space left on device" in on_a_small_disk(source, data)


def test_a_disk_that_turns_read_only_can_still_be_read(data):
    source = """
mount("remount,ro")
try_writes("read-only")
print(runtime.run("fs.readText('note.txt')").value, runtime.run("fs.mkdir('a')").error.code)
mount("remount,rw")
"""
    denied = " ".join(["permission_denied"] * 3)
    assert on_a_small_disk(source, data) == f"{denied}\ninside permission_denied\nTrue\n"


def test_a_removed_data_directory_is_named_and_its_successor_is_not_entered(runtime, data):
    session = runtime.session()
    assert session.run("file = fs.openFile('a', 'w').unwrap()\nfile.write(b'x')").ok
    shutil.rmtree(data)
    data.mkdir()
    uses = """file.close(), fs.readText('note.txt'), fs.writeText('a', ''), fs.mkdir('b'),
        fs.writeText('c/d', ''), fs.openPDF('report.pdf'), fs.list(), fs.glob('*')"""
    for result in session.run(f"[{uses}]").value:
        assert (result.code, result.error[:35]) == (
            "file_not_found",
            "The data directory has been removed",
        )
    assert value_of(runtime, "fs.exists('note.txt')") is False
    assert not list(data.iterdir())
    assert SandboxRuntime(data).run("fs.writeText('a', '')").files == ["a"]


def test_too_many_descriptors_in_transit_are_named_as_the_cause(data):
    host = """
import resource, socket, sys
from capsand.runtime import SandboxRuntime
runtime = SandboxRuntime(sys.argv[1])
assert runtime.run("1").ok
ours, unread = socket.socketpair()
socket.send_fds(ours, [b"x"], [0] * 200)
resource.setrlimit(resource.RLIMIT_NOFILE, (100, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
print([runtime.run("1") for _ in range(10)][-1].error.message)
"""
    command = [sys.executable, "-c", host, data]
    if os.getuid() == 0:  # with either of these, the kernel sets no such limit
        command = ["setpriv", "--bounding-set=-sys_admin,-sys_resource", *command]
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
    )
    assert "Too many open files" in result.stdout, result.stderr


def test_too_few_descriptors_give_a_failure_or_the_right_answer(data):
    host = """
import contextlib, os, resource, sys
from capsand.runtime import SandboxRuntime
runtime = SandboxRuntime(sys.argv[1])
session = runtime.session()
ANSWERS = {
    "fs.exists('note.txt'), fs.isFile('note.txt')": (True, True),
    "fs.glob('**/*.txt')": ["folder/deep.txt", "note.txt"],
    "[entry.isDirectory for entry in fs.list().unwrap()]": [True, True, False, False],
    "fs.writeText('note.txt', 'new')": None,
    "with open('note.txt', 'a') as file: file.write('more')": None,
    "fs.openPDF('report.pdf').unwrap().pageText(4)": "",
}
usual = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (100, usual[1]))
def use_up(spared):
    held = []
    with contextlib.suppress(OSError):
        while True:
            held.append(os.dup(0))
    for _ in range(spared):
        os.close(held.pop())
    return held
failures = set()
for spared in range(9):
    for source, answer in ANSWERS.items():
        for target in (runtime, session):
            held = use_up(spared)
            outcome = target.run(source)
            for descriptor in held:
                os.close(descriptor)
            if outcome.ok:
                assert outcome.value == answer, (spared, source, outcome)
            else:
                assert "too many" in outcome.error.message.lower(), (spared, source, outcome)
                failures.add(source)
resource.setrlimit(resource.RLIMIT_NOFILE, usual)  # other tests' descriptors in transit count too
for source, answer in ANSWERS.items():
    outcome = runtime.run(source)
    assert (outcome.error, outcome.value) == (None, answer), outcome
print(len(failures) == len(ANSWERS), sorted(os.listdir(sys.argv[1])))
"""
    (data / "folder").mkdir()
    (data / "folder" / "deep.txt").touch()
    (data / "link").symlink_to("folder")
    result = python(host, data, stdin=subprocess.DEVNULL)
    assert (result.stdout, result.stderr) == (
        "True ['folder', 'link', 'note.txt', 'report.pdf']\n",
        "",
    )
