"""What the process-based evaluation harnesses do gives the same verdicts as under CPython."""

import pytest
from helpers import can_trap, python

from capsand.runtime import Limits, SandboxRuntime

HARNESS = """
import builtins, contextlib, faulthandler, io, multiprocessing, os, resource, shutil, signal
import subprocess, sys, tempfile
from concurrent.futures import ProcessPoolExecutor

SOLUTIONS = [
    "print('right')",
    "assert False",
    "import wave; open('a', 'w').write('b'); assert os.listdir() == ['a']",
    "import threading; thread = threading.Thread(target=int); thread.start(); thread.join()",
    "bytes(1 << 45)",
    "os.remove('a')",
    "os._exit(4)",
    "signal.raise_signal(signal.SIGSEGV)",
    "signal.setitimer(signal.ITIMER_REAL, 0.01)\\nwhile True: pass",
]

def late(*_):
    raise TimeoutError

def attempt(solution, details, finished):
    os.chdir(tempfile.mkdtemp(dir="."))
    assert os.getpgid(os.getpid()) == os.getpgid(os.getppid())
    with open("/proc/meminfo") as facts:
        most = min(int(facts.readline().split()[1]) << 10, 4 << 30)
    for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        resource.setrlimit(kind, (most, most))
    resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, 8 << 20))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.disable()
    for name in "kill killpg fork system putenv remove unlink rmdir rename getcwd chdir".split():
        setattr(os, name, None)
    builtins.exit = shutil.rmtree = subprocess.Popen = sys.modules["resource"] = None
    try:
        signal.signal(signal.SIGALRM, late)
        with contextlib.redirect_stdout(io.StringIO()):
            exec(solution, {"os": os, "signal": signal})
        details.append("passed")
    except BaseException as error:
        details.append(type(error).__name__)
    finished.value = 1

def verdict(solution):
    with multiprocessing.Manager() as manager:
        details, finished = manager.list(), multiprocessing.Value("i", 0)
        child = multiprocessing.Process(target=attempt, args=(solution, details, finished))
        child.start()
        child.join()
        return list(details), finished.value, child.exitcode

multiprocessing.set_start_method("fork")
with ProcessPoolExecutor(2) as pool:
    print(*pool.map(verdict, SOLUTIONS), sep="\\n")
"""


@pytest.mark.skipif(not can_trap(), reason="processes need trapped calls")
def test_a_harness_gives_the_same_verdicts(tmp_path):
    outside = python(HARNESS, cwd=tmp_path).stdout
    with SandboxRuntime(tmp_path, limits=Limits(seconds=120, memory_mb=2048)) as runtime:
        assert runtime.run(HARNESS, plain=True).stdout == outside
    assert (outside.count("passed"), outside.count("\n")) == (3, 9)
