"""`os.fork` and `multiprocessing` make real processes, which do what they do under CPython."""

import socket
import subprocess
import sys

import pytest
from family import needs_programs
from helpers import CAPSAND, failure_of, on_a_kernel_without, value_of

from capsand.capabilities import Err
from capsand.runtime import Limits, SandboxRuntime

pytestmark = needs_programs

START = """
import multiprocessing as mp, os, sys, time
from concurrent.futures import ProcessPoolExecutor
seen = []
def note(n):
    seen.append(n)
    return n * n, __name__
def work(n, total, results, shared):
    with total.get_lock():
        total.value += n
    results.put(n)
    shared[n] = True
def spin():
    while True: pass
def late():
    time.sleep(0.1)
    print("late")
"""
USES = """
if __name__ == "__main__":
    context = mp.get_context(METHOD)
    with context.Pool(2) as pool, ProcessPoolExecutor(2, context) as executor:
        print(pool.map(note, range(3)), list(executor.map(note, [4])), seen)
        try: pool.map(int, "x")
        except ValueError as error: print(error)
    with context.Manager() as manager:
        shared = context.Value("i", 0), context.Queue(), manager.dict()
        workers = [context.Process(target=work, args=(n, *shared)) for n in (1, 2)]
        for worker in workers: worker.start()
        print(sorted(shared[1].get() for _ in workers))
        for worker in workers: worker.join()
        print(shared[0].value, sorted(shared[2].keys()), [each.exitcode for each in workers])
    from multiprocessing import shared_memory
    block = shared_memory.SharedMemory(create=True, size=9)
    block.close(), block.unlink()
    spinning = context.Process(target=spin, name="spin")
    for child in spinning, context.Process(target=os._exit, args=[3]):
        child.start()
        child.join(0.1 if child.name == "spin" else None)
        child.terminate()
        child.join()
        print(child.exitcode)
    context.Process(target=late).start()
"""


def under_python(source, folder):
    (folder / "script.py").write_text(source)
    return subprocess.run(
        [sys.executable, "-u", "script.py"], cwd=folder, capture_output=True, text=True
    )


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(method, runtime, tmp_path):
    source = START + USES.replace("METHOD", repr(method))
    outcome = runtime.run(source)
    assert (outcome.error, outcome.warnings) == (None, [])
    assert outcome.stdout == under_python(source, tmp_path).stdout


@pytest.mark.parametrize(
    "ending", ["print('child')", "sys.exit(3)", "sys.exit('no')", "1 / 0", "os._exit(0)"]
)
def test_a_child_that_reaches_the_end_of_the_script_exits(ending, runtime, tmp_path):
    source = f"""
import atexit, os, sys
atexit.register(print, "bye")
if os.fork():
    print(os.waitstatus_to_exitcode(os.wait()[1]))
    sys.exit(5)
{ending}
"""
    outcome, real = runtime.run(source), under_python(source, tmp_path)
    assert (outcome.stdout, outcome.exit_code) == (real.stdout, 5)
    assert outcome.stderr.splitlines()[-1:] == real.stderr.splitlines()[-1:]


def test_children_use_the_capabilities_under_the_runs_terms(data):
    (data / "denied").write_text("")
    source = """
from multiprocessing import Pool
def use(name):
    with fs.openPDF("report.pdf").unwrap() as own:
        return fs.readText(name), double(own.pageCount), shared.outline[0]
def count(pdf): return pdf.pageCount
shared = fs.openPDF("report.pdf").unwrap()
with Pool(2) as pool:
    found = pool.map(use, ["note.txt", "denied"]), pool.map(count, [shared])
[(text.isOk, pages, heading.page) for text, pages, heading in found[0]], found[1]
"""
    options = {
        "capabilities": {"double": lambda n: 2 * n},
        "on_call": lambda call: Err("no") if "denied" in call.paths else None,
    }
    assert value_of(SandboxRuntime(data, **options), source) == ([(True, 8, 1), (False, 8, 1)], [4])
    endless = "import os\nif not os.fork():\n    while True: fs.exists('a')\nos.wait()"
    assert SandboxRuntime(data, limits=Limits(calls=50)).run(endless).error.kind == "limit"


def test_a_child_that_is_killed_in_a_call_disturbs_nobody(runtime):
    source = """
import os, time
for _ in range(10):
    if not (pid := os.fork()):
        while True: fs.writeBytes("/tmp/a", bytes(1 << 20))
    time.sleep(0.02)
    os.kill(pid, 9), os.wait()
os.fork() or os._exit(len(fs.readText("note.txt").unwrap()))
fs.readText("note.txt").unwrap(), os.wait()[1] >> 8
"""
    assert value_of(runtime, source) == ("inside", 6)


def test_a_child_in_another_folder_never_gets_the_wrong_file(runtime):
    source = """
import os
if not os.fork():
    os.chdir("/tmp")
    print(fs.readText("/data/note.txt").unwrap())
    fs.readText("note.txt")
os.wait()
"""
    outcome = runtime.run(source)
    assert (outcome.stdout, "Give an absolute path" in outcome.stderr) == ("inside\n", True)


def test_a_pool_lives_on_to_the_next_step(runtime):
    with runtime.session() as session:
        value_of(
            session,
            "import multiprocessing\ndef read(n): return fs.readText(n).unwrap()\n"
            "pool = multiprocessing.Pool(2)",
        )
        for _ in range(3):
            assert value_of(session, "pool.map(read, ['note.txt'] * 3)") == ["inside"] * 3


def test_a_lambda_gets_advice(runtime):
    source = "from multiprocessing import Pool\nPool(1).map(lambda n: n, [1])"
    assert "a name at the top of the script" in failure_of(runtime, source).message


@pytest.mark.parametrize("line", ["os.fork()", "multiprocessing.Pool(1)"])
def test_without_traps_processes_are_refused_with_the_cause(line):
    refused = on_a_kernel_without(
        "traps", CAPSAND, "run", "-c", f"import multiprocessing, os\n{line}"
    )
    assert (refused.returncode, "trap system calls" in refused.stderr) == (1, True)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("os.system('cp note.txt b')", "os.system needs programs"),
        ("subprocess.run([sys.executable, '-c', ''])", "subprocess needs programs"),
        ("os.popen('ls')", "needs programs"),
        ("asyncio.run(asyncio.create_subprocess_exec('ls'))", "needs programs"),
        ("os.posix_spawnp('ls', ['ls'], {})", "needs programs"),
        ("socket.create_connection(('127.0.0.1', port))", "no network"),
        ("urllib.request.urlopen(f'http://127.0.0.1:{port}')", "no network"),
        ("ctypes.CDLL(None)", "ctypes"),
        ("at(0)", "ctypes"),
    ],
)
def test_using_what_is_not_granted_fails_at_that_line(line, said, runtime):
    start = "import asyncio, ctypes, os, socket, subprocess, sys, urllib.request\n"
    start += "from ctypes import string_at as at\nprint('ran')\n"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        outcome = runtime.run(start + line, inputs={"port": listener.getsockname()[1]})
    assert (outcome.error.kind, outcome.error.line, outcome.stdout) == ("policy", 4, "ran\n")
    assert (said in outcome.error.message, outcome.warnings) == (True, [])


def test_a_refused_program_is_never_silent(runtime, unrestricted):
    caught = "import subprocess\ntry: subprocess.run(['ls'])\nexcept OSError: pass"
    assert "A program was not run" in runtime.run(caught).warnings[0]
    in_a_pool = (
        f"def f(): exec({caught!r})\nimport multiprocessing\nmultiprocessing.Pool(1).apply(f)"
    )
    assert "A program was not run" in runtime.run(in_a_pool).warnings[0]
    assert "needs programs" in failure_of(unrestricted, "import os\nos.system('ls')").message
    native = unrestricted.run("import ctypes\nctypes.CDLL(None).system(b'touch made')")
    assert (native.files, "sh is a program" in native.warnings[0]) == ([], True)
    assert (
        runtime.run("import platform, uuid\nplatform.platform(), uuid.uuid1().version").warnings
        == []
    )


def test_a_failure_lets_an_executors_processes_finish(runtime):
    source = """
import atexit, concurrent.futures, time
pool = concurrent.futures.ProcessPoolExecutor(1)
pool.submit(time.sleep, 0.1)
last = pool.submit(abs, -2)
atexit.register(lambda: print(last.result(0)))
1 / 0"""
    outcome = runtime.run(source)
    assert (outcome.error.kind, outcome.stdout) == ("exception", "2\n")


def test_a_childs_warning_arrives_though_the_script_ends_at_once(runtime):
    source = """
import mmap, os, subprocess, sys
has_warned = mmap.mmap(-1, 1)
may_begin, begin = os.pipe()
if not os.fork():
    os.read(may_begin, 1)
    try: subprocess.run(['ls'])
    except OSError: has_warned[0] = 1
    os._exit(0)
os.write(begin, b'a')
while not has_warned[0]: pass"""
    assert all("A program was not run" in runtime.run(source).text() for _ in range(10))
