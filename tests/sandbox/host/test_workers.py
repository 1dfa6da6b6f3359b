"""The life of the fork server and its workers."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import python, tree, value_of
from processes import descendants, kill, script_server, wait_until_gone, workers_of
from waiting import eventually

BUSY_HOST = """
import os, sys, time
from capsand.runtime import SandboxRuntime
runtime = SandboxRuntime(sys.argv[1], isolation=sys.argv[2])
bystander = os.fork() or time.sleep(60) or os._exit(0)  # must not keep the workers alive
runtime.run('''
pdf = fs.openPDF("report.pdf").unwrap()
fs.openFile("note.txt", "w").unwrap().write(b"half")
print("busy")
while True: pass
''', on_output=lambda _: print(bystander, flush=True))
"""


@pytest.mark.parametrize("isolation", ["kernel", "process"])
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_workers_die_with_the_host_and_leave_no_file(how, isolation, data):
    before = tree(data)
    command = [sys.executable, "-c", BUSY_HOST, data, isolation]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as host:
        bystander = int(host.stdout.readline())
        try:
            ours = set(descendants(host.pid)) - {bystander}
            assert len(ours) >= 4  # two servers, and a worker of each
            host.send_signal(how)
            wait_until_gone(*ours, seconds=10)
        finally:
            os.kill(bystander, signal.SIGKILL)
    assert tree(data) == before


def test_a_killed_server_takes_its_workers_along_and_is_replaced(unrestricted):
    server = script_server(unrestricted)
    outcome = unrestricted.run("print()\nwhile 1: pass", on_output=lambda _: kill(server))
    assert outcome.error.kind == "crash"
    assert value_of(unrestricted, "1") == 1


def test_workers_killed_while_idle_cost_no_run(unrestricted):
    server = script_server(unrestricted)
    kill(*eventually(lambda: workers_of(server)))
    assert value_of(unrestricted, "1") == 1


def test_threads_get_their_own_answers(runtime):
    source = "print(n)\nfs.writeText(f'{n}.txt', str(n))\nfs.readText(f'{n}.txt')"
    with ThreadPoolExecutor(16) as threads:
        outcomes = list(threads.map(lambda n: runtime.run(source, inputs={"n": n}), range(200)))
    got = [(outcome.value, outcome.stdout, outcome.files) for outcome in outcomes]
    assert got == [(f"{n}", f"{n}\n", [f"{n}.txt"]) for n in range(200)]


def test_a_forked_application_keeps_working_on_both_sides(data):
    host = """
import os, socket, sys
from capsand.runtime import SandboxRuntime
socket.setdefaulttimeout(0.001)
runtime = SandboxRuntime(sys.argv[1])
runtime.run("1")
child = os.fork()
right = all(runtime.run("n", inputs={"n": (child, n)}).value == (child, n) for n in range(30))
if not child:
    sys.exit(not right)
print(right, os.waitpid(child, 0)[1], runtime.run("2").value)
"""
    result = python(host, data)
    assert (result.stdout, result.stderr) == ("True 0 2\n", "")


def test_an_order_may_come_after_its_worker_has_been_reaped():
    server = """
import os, time
from capsand.sandbox.protocol import messages
from capsand.sandbox.server.workers import Workers
workers = Workers()
workers.add(1, pid := os.fork() or os._exit(7))
while os.path.exists(f"/proc/{pid}"):
    workers.run_timers()
workers.obey(messages.Order(messages.STOP_AFTER, 1, 9, memory_mb=1), held_at_the_fork=1)
time.sleep(0.05)
workers.run_timers()
print(workers.obey(messages.Order(messages.STOP_AND_REPORT, 1), 1).value)
"""
    assert python(server).stdout == "7\n"
