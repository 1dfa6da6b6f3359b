"""A worker makes its own copy, so these let it cheat, with the policy off."""

import subprocess
import sys

import pytest
from helpers import failure_of, needs_root, python, value_of
from native import needs_traps
from processes import (
    IMPORT,
    descendants,
    is_running,
    kill,
    state,
    status,
    supervisor_of,
    wait_until_gone,
    worker_of,
)
from waiting import eventually, pauses_come_late

from capsand.runtime import Limits, SandboxRuntime

pytestmark = needs_traps
CHEAT = """
import ctypes, os, sys, threading, time
branching = sys.modules['capsand.sandbox.script.processes.branching']
branching._require_no_child = branching._require_one_python_thread = int
def in_the_copy(action):
    original = branching._await_supervisor
    branching._await_supervisor = lambda: (action(), original())
"""


@pytest.fixture
def session(unrestricted):
    value_of(session := unrestricted.session(), CHEAT)
    return session


@pytest.mark.parametrize(
    ("cheat", "said"),
    [
        ("in_the_copy(lambda: os.fork() or time.sleep(99))", "child process"),
        ("in_the_copy(threading.Thread(target=time.sleep, args=[99]).start)", "properly"),
        ("in_the_copy(lambda: setattr(os, 'setpgid', lambda *_: None))", "properly"),
        ("in_the_copy(os.pipe)", "open pipe"),
        ("in_the_copy(lambda: os._exit(0)); branching._SECONDS_TO_START = 0.2", "did not start"),
        (
            "branching._is_the_copy = lambda: time.sleep(0.5) if branching._libc.fork() "
            "else not branching._await_supervisor()",
            "properly",
        ),
    ],
    ids=["child", "thread", "group", "pipe", "dead", "no orphan"],
)
def test_a_copy_that_is_not_apart_is_refused_and_killed(cheat, said, session):
    server = int(status(worker := worker_of(session))["PPid"])
    value_of(session, cheat)
    before = {*descendants(server)}  # other tests' sessions may share the fork server
    with pytest.raises(RuntimeError, match=said):
        session.fork()

    def adopted():  # a worker that has had no job is not yet limited
        found = {pid for pid in descendants(server) if is_running(pid)} - before
        return [pid for pid in found if limit_on_files(pid) == limit_on_files(worker)]

    eventually(lambda: not adopted())
    assert worker_of(session) == worker


def limit_on_files(pid):
    try:
        with open(f"/proc/{pid}/limits") as limits:
            return [line for line in limits if "open files" in line]
    except OSError:
        return None


def test_no_process_can_share_memory_or_a_group_with_the_copy(session):
    source = """
def spawn(): os.posix_spawn(sys.executable, ['-V'], {})
def cheat():
    with open('/tmp/said', 'w') as said:
        for action in (lambda: os.setpgid(0, first), spawn):
            try:
                action()
            except OSError as error:
                print(error.errno, file=said)
first = os.getpid()
in_the_copy(cheat)"""
    value_of(session, source)
    assert value_of(session.fork(), "open('/tmp/said').read().split()") == ["1", "11"]


def test_a_branch_cannot_reach_its_session_or_pass_for_it(session):
    value_of(session, "import resource\nopen('/tmp/a', 'w').write('0'); first = os.getpid()")
    branch = session.fork()
    value_of(session, "open('/tmp/a', 'w').write('later')")
    for source in ["os.kill(first, 0)", "os.killpg(first, 0)", "os.setpgid(0, first)"]:
        assert "PermissionError" in failure_of(branch, source).message
    assert not branch.run("open(f'/proc/{first}/status')").ok
    disguise = """
resource.setrlimit(10, (first, -1))
setrlimit = 160 if os.uname().machine == 'x86_64' else 164
ctypes.CDLL(None).syscall(setrlimit, 10, (ctypes.c_long * 2)(first, -1))
open('/tmp/a').read()"""
    outcome = branch.run(disguise, seconds=10)
    assert outcome.value == "0"


def test_an_open_file_counts_against_the_branchs_limit(data):
    with SandboxRuntime(data, restricted=False, limits=Limits(write_mb=1)) as runtime:
        session = runtime.session()
        value_of(session, "files = [open(f'{n}', 'wb', 0) for n in range(3)]")
        writing = "for file in files: file.write(bytes(600_000))"
        assert failure_of(session.fork(), writing).kind == "limit"


def test_a_branch_is_suspended_between_steps(session):
    worker = worker_of(branch := session.fork())
    value_of(branch, "threading.Thread(target=exec, args=['while True: pass']).start()")
    eventually(lambda: state(worker) == "T")


@pytest.mark.parametrize("victim", ["supervisor", "fork server", "router"])
def test_a_branch_dies_with_what_guards_it(victim, data):
    with SandboxRuntime(data, restricted=False, modules=["attrs"]) as runtime:
        session = runtime.session()
        server = int(status(worker_of(session))["PPid"])
        worker = worker_of(branch := session.fork())
        [router] = [pid for pid in descendants(server) if status(pid).get("Seccomp") == "0"]
        kill({"supervisor": supervisor_of(branch), "fork server": server, "router": router}[victim])
        wait_until_gone(worker)
        assert branch.run("1").state_lost and value_of(branch, "open('note.txt').read()")
        assert session.run("open('note.txt').read()").ok is (victim == "supervisor")


def test_nothing_outlives_a_killed_application(data, tmp_path):
    source = """
import sys, tempfile, time
from capsand.runtime import SandboxRuntime
tempfile.tempdir = sys.argv[2]
(session := SandboxRuntime(sys.argv[1]).session()).run("open('/tmp/a', 'w').close()")
branch = session.fork().fork()
branch.run("print('spinning')\\nwhile True: pass", on_output=lambda text: print(text, flush=True))
"""
    (homes := tmp_path / "homes").mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", source, data, homes], stdout=subprocess.PIPE
    ) as host:
        assert host.stdout.readline() == b"spinning\n"
        family = descendants(host.pid)
        host.kill()
    wait_until_gone(*family)
    assert not [*homes.iterdir()]


def test_a_refused_copy_is_killed_where_children_outlast_a_step(session):
    source = "os.fork() or os._exit(0); os.wait(); branching.native_threads.one_that_is_needed = "
    value_of(session, source + "lambda: 'x'")
    with pytest.raises(RuntimeError, match="thread 'x'"):
        session.fork()
    value_of(session, "branching.native_threads.one_that_is_needed = int")
    assert value_of(session.fork(), "1") == 1


def test_the_session_can_rename_nothing_while_its_files_are_copied(data, in_supervisors):
    in_supervisors("""
import os, time
from capsand.sandbox.supervisor.branching.copies import Copies
original = Copies._copy_file
def slowly(self, old, new, status):
    time.sleep(1)
    original(self, old, new, status)
Copies._copy_file = slowly""")
    source = """
open('/tmp/a', 'w').write('a')
def rename(): time.sleep(0.5), os.rename('/tmp/a', '/tmp/b')
branching.native_threads.one_that_is_needed = lambda: threading.Thread(target=rename).start()"""
    with SandboxRuntime(data, restricted=False) as runtime, runtime.session() as session:
        value_of(session, CHEAT + source)
        with pytest.MonkeyPatch.context() as patch:
            pauses_come_late(patch)
            branch = session.fork()
        assert value_of(branch, "[open(f'/tmp/{name}').read() for name in os.listdir('/tmp')]") == [
            "a"
        ]


@needs_root
def test_a_branchs_supervisor_is_not_reused_once_privileges_are_given_up(data):
    source = """
import os, sys
from capsand.runtime import SandboxRuntime
from capsand.sandbox.host import supervisors
(session := SandboxRuntime(sys.argv[1]).session()).fork()
os.setegid(65534)
session.fork().close()
taken = supervisors.take()
print(os.getegid() == int(processes.status(taken.pid)["Gid"].split()[1]))"""
    result = python(IMPORT + source, data)
    assert (result.stdout, result.stderr) == ("True\n", "")
