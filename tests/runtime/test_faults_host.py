"""The application is killed, interrupted or forked at the worst moment."""

import os
import signal
import subprocess
import sys

import pytest
from helpers import python, tree, value_of
from processes import IMPORT, descendants, is_running, kill, state, supervisors, wait_until_gone
from waiting import eventually

KILLED_IN_A_WRITE = """
import booting, os, sys, time
from capsand.runtime import SandboxRuntime
booting.supervisors_run(booting.NO_UNNAMED_FILES)
def wait_for_the_kill() -> None:
    print(os.fork() or time.sleep(60) or os._exit(0), flush=True)  # a child must not delay it
    time.sleep(60)
runtime = SandboxRuntime(sys.argv[1], capabilities={"wait": wait_for_the_kill})
runtime.run("file = fs.openFile('folder/old.txt', 'w').unwrap(); file.write(b'new'); wait()")
"""


@pytest.mark.parametrize("with_its_supervisor", [False, True])
def test_a_host_killed_while_it_replaces_a_file_leaves_no_name(with_its_supervisor, runtime, data):
    (data / "folder").mkdir()
    (data / "folder" / "old.txt").write_text("old")
    before = tree(data)
    command = [sys.executable, "-c", IMPORT + KILLED_IN_A_WRITE, data]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as host:
        bystander = int(host.stdout.readline())
        try:
            ours = set(descendants(host.pid)) - {bystander}
            assert list(data.glob("folder/.capsand-*"))
            kill(*supervisors(host.pid) * with_its_supervisor, host.pid)
            wait_until_gone(*ours)
        finally:
            host.kill()
            os.kill(bystander, signal.SIGKILL)
    assert (tree(data) == before) is not with_its_supervisor
    assert value_of(runtime, "fs.readText('folder/old.txt')") == "old"
    assert tree(data) == before


# Python runs a signal's handler as a function begins and after a call into C, but not between a
# lock's `__enter__` and its block. Python 3.14 does that too, a fault that docs/security.md states.
CTRL_C_EVERYWHERE = """
import itertools, os, sys
from capsand.runtime import SandboxRuntime
from capsand.sandbox.host import pool
sys.unraisablehook = lambda _: None  # Ctrl-C in a finalizer
runtime = SandboxRuntime(sys.argv[1], max_concurrent=1)
target = runtime.session() if sys.argv[2] == "step" else runtime
bystander = runtime.session()
bystander.run("kept = 7")
pool.START_SECONDS = 10

def interrupt(frame, event, function):
    global left
    if event == "c_return" and function.__name__ == "__enter__":
        return
    if event in ("call", "c_return") and frame.f_code.co_filename.endswith(tuple(sys.argv[4:])):
        if (left := left - 1) < 0:
            raise KeyboardInterrupt

for moment in itertools.count():
    left = moment
    try:
        sys.setprofile(interrupt)
        target.run(sys.argv[3])
        sys.setprofile(None)
    except KeyboardInterrupt:
        pass
    for n in range(2):
        outcome = target.run("n", inputs={"n": n})
        assert outcome.value == n, (moment, outcome)
    assert set(os.listdir(sys.argv[1])) - {".capsand-old"} == {"note.txt", "report.pdf"}, moment
    if left >= 0:
        break
print(moment > 20, bystander.run("kept").value)
"""
CORE = "gate.py session.py interpreter.py conversation.py pool.py launcher.py channel.py forks.py"
CORE += " host/worker.py"


@pytest.mark.parametrize(
    ("task", "source", "files"),
    [
        ("run", "fs.exists('a')", CORE),
        ("step", "fs.exists('a')", CORE),
        ("run", "fs.writeText('note.txt', 'new')", "file_client.py supervisors.py supervision.py"),
        ("run", "open('note.txt').read()", "file_client.py supervised.py"),
    ],
    ids=["run", "step", "write", "open"],
)
@pytest.mark.sweep
def test_ctrl_c_at_any_moment_costs_only_that_run(task, source, files, data):
    result = python(CTRL_C_EVERYWHERE, data, task, source, *files.split())
    assert (result.stdout, result.stderr) == ("True 7\n", "")


FORKING = """
import os, signal, sys, threading, time, warnings
from capsand.runtime import SandboxRuntime
warnings.simplefilter("ignore", DeprecationWarning)  # of a fork among threads

def in_a_child(work):
    if not (child := os.fork()):
        signal.alarm(30)
        print(work(), flush=True)
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0
"""


def test_a_child_is_free_of_the_places_and_locks_that_other_threads_held(data):
    host = """
import contextlib
from capsand.runtime.runs import awaiting
inside, done = threading.Event(), threading.Event()
def hold() -> None:
    with contextlib.ExitStack() as held:
        locks = processes.free_locks_in(runtime, session, vars(awaiting))
        assert len(locks) >= 4  # of the gate, the pool, the session and the event loop
        for lock in locks:
            held.enter_context(lock)
        inside.set()
        done.wait()
async def later() -> int:
    return 1
capabilities = {"hold": hold, "later": later}
runtime = SandboxRuntime(sys.argv[1], capabilities=capabilities, max_concurrent=1)
session = runtime.session()
step = threading.Thread(target=session.run, args=["kept = 7\\nhold()"])
step.start()
inside.wait()
source = "fs.writeText('note.txt', 'new').unwrap()\\nlater()"
in_a_child(lambda: (runtime.run(source).value, session.run(source).value, session.close()))
done.set()
step.join()
print(session.run("kept").value, runtime.run(source).value)
"""
    result = python(IMPORT + FORKING + host, data)
    assert (result.stdout, result.stderr) == ("(1, 1, None)\n7 1\n", "")


def test_a_child_leaves_the_parents_documents_and_drafts_alone(data):
    host = """
import booting
from capsand.capabilities import FileSystem, PdfiumReader
from capsand.sandbox.host.pool import Pool
exec(booting.NO_UNNAMED_FILES)
workers, take = [], Pool.take
Pool.take = lambda pool: workers.append(take(pool)) or workers[-1]
pdf = PdfiumReader(sys.argv[1]).open("report.pdf").unwrap()
file = FileSystem(sys.argv[1]).openFile("new.txt", "w").unwrap()
line = os.fstat(workers[-1].channel.socket.fileno()).st_ino
in_a_child(lambda: (line not in processes.sockets(), pdf.pageText(2).isOk))
print(pdf.pageText(4).isOk, line in processes.sockets(), file.close())
"""
    result = python(IMPORT + FORKING + host, data)
    assert (result.stdout, result.stderr) == ("(True, True)\nTrue True Ok(None)\n", "")


def test_a_child_forked_while_a_server_starts_does_not_keep_it_alive(data):
    host = """
from capsand.sandbox.host.launcher import ForkServer
await_start = ForkServer._await_start
def fork_first(*arguments):
    global bystander
    bystander = os.fork() or time.sleep(60) or os._exit(0)
    return await_start(*arguments)
ForkServer._await_start = fork_first
assert SandboxRuntime(sys.argv[1]).run("1").ok
print(bystander, flush=True)
time.sleep(60)
"""
    command = [sys.executable, "-c", FORKING + host, data]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as host:
        bystander = int(host.stdout.readline())
        try:
            ours = set(descendants(host.pid)) - {bystander}
            host.kill()
            assert ours
            wait_until_gone(*ours)
        finally:
            os.kill(bystander, signal.SIGKILL)


def test_forks_among_busy_threads_cost_neither_side_a_run(data):
    host = """
runtime = SandboxRuntime(sys.argv[1], max_concurrent=2)
source = "fs.writeText('note.txt', 'new').unwrap()\\nn"
wrong, done = [], threading.Event()
def work(n):
    while not done.is_set():
        if (outcome := runtime.run(source, inputs={"n": n})).value != n:
            wrong.append(outcome)
runtime.run(source, inputs={"n": 0})
threads = [threading.Thread(target=work, args=[n], daemon=True) for n in range(4)]
for thread in threads:
    thread.start()
for _ in range(3):
    time.sleep(0.02)
    in_a_child(lambda: runtime.run(source, inputs={"n": 9}).value)
done.set()
for thread in threads:
    thread.join()
print(wrong)
"""
    result = python(FORKING + host, data)
    assert (result.stdout, result.stderr) == ("9\n9\n9\n[]\n", "")


def test_a_run_is_stopped_on_time_while_the_host_is_suspended(data):
    host = """
import os, signal, sys
from capsand.runtime import SandboxRuntime
from capsand.sandbox.protocol.channel import Channel
runtime, offer = SandboxRuntime(sys.argv[1], restricted=False), Channel.offer
Channel.offer = lambda *arguments: (offer(*arguments), os.kill(os.getpid(), signal.SIGSTOP))[0]
deaf = "import signal, time; signal.signal(signal.SIGRTMAX, signal.SIG_IGN); time.sleep(99)"
print(runtime.run(deaf, seconds=1).error.kind)
"""
    with subprocess.Popen([sys.executable, "-c", host, data], stdout=subprocess.PIPE) as process:
        try:
            eventually(lambda: state(process.pid) == "T")
            at_first = descendants(process.pid)
            eventually(lambda: not all(map(is_running, at_first)))
        finally:
            process.send_signal(signal.SIGCONT)
        assert process.stdout.read() == b"timeout\n"
