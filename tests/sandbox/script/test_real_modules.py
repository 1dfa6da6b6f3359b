"""Under the kernel boundary a script has the real standard modules, and they work as usual."""

import asyncio
import gzip
import subprocess
import sys

import pytest
from family import needs_programs
from helpers import failure_of, value_of

from capsand.runtime import SandboxRuntime

pytestmark = needs_programs

SCRIPTS = {
    "a patch reaches a module": """
import builtins, time
from unittest import mock
open("app.py", "w").write("import time\\ndef now(): return time.time(), input()")
import app
with mock.patch("time.time", return_value=5), mock.patch.object(builtins, "input", lambda: 6):
    print(app.now(), input())
""",
    "pickles": """
import functools, operator, pickle
class A:
    def __init__(self): self.callback = self.method
    def method(self): return 1
held = A(), operator.methodcaller("upper"), operator.attrgetter("real"), print, len
a, upper, real, *_ = pickle.loads(pickle.dumps(held))
print(a.callback(), upper("a"), real(2))
""",
    "alarm": """
import signal, time
def ring(*_): raise TimeoutError
print(signal.signal(signal.SIGALRM, ring), signal.getitimer(signal.ITIMER_REAL))
signal.setitimer(signal.ITIMER_REAL, 0.01)
try: time.sleep(9)
except TimeoutError: print("rang")
signal.signal(signal.SIGUSR1, lambda *_: print("got it"))
signal.raise_signal(signal.SIGUSR1)
""",
    "a child's end": """
import os, signal, threading, time
ended = threading.Event()
signal.signal(signal.SIGCHLD, lambda *_: ended.set())
os.fork() or (time.sleep(0.1), os._exit(0))
print(ended.wait())
""",
    "resource": """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (5, 9)), resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
print(resource.getrlimit(resource.RLIMIT_FSIZE), resource.getrusage(0).ru_maxrss > 0)
print(open("a", "wb", 0).write(bytes(8)))
""",
    "running code": """
import cProfile, dis, importlib, io, marshal, pstats, runpy, sys
open("job.py", "w").write("n = __name__")
print(runpy.run_path("job.py", run_name="__main__")["n"], runpy.run_module("job")["n"])
import job
print(importlib.reload(job).n, "job" in sys.modules, __import__("os").sep)
exec(marshal.loads(marshal.dumps(code := compile("m = 1", "a", "exec"))), vars(job))
print(job.m, len(list(dis.get_instructions(code))))
with cProfile.Profile() as profile: sorted([])
print(pstats.Stats(profile).total_calls > 0)
""",
    "a zip file": """
import sys, zipfile
with zipfile.ZipFile("lib.zip", "w") as archive: archive.writestr("zipped.py", "n = 1")
sys.path += ["lib.zip", "later"]
import zipped
print(zipped.n)
""",
    "the system": """
import ctypes, mmap, os, shutil, uuid
shared = mmap.mmap(-1, 2)
os.fork() or (shared.write(b"ab"), os._exit(0))
os.wait()
print(shared[:], shutil.which("nonesuch"), uuid.uuid1().version, ctypes.c_uint8(257).value)
""",
    "built-ins": """
import os
class Log:
    say = print
Log().say("a")
file = os.open("out", os.O_RDWR | os.O_CREAT)
kept = os.dup(1); os.dup2(file, 1)
print("captured")
os.dup2(kept, 1)
print(os.pread(file, 99, 0))
exit(code=0)
""",
    "exit functions": "import atexit\natexit.register(print, 'bye')\n1 / 0",
    "guarded functions as values": """
import builtins, functools, inspect, multiprocessing, operator, pickle, sys
for f in getattr, eval, vars, operator.attrgetter, functools.wraps, str.format, print, open, input:
    print(repr(f).split(" at ")[0], type(f), inspect.isbuiltin(f))
    print(pickle.loads(pickle.dumps(f)) is f)
print(inspect.signature(print), inspect.signature(eval), sys.setrecursionlimit)
print(vars(builtins)["getattr"] is getattr is getattr(builtins, "getattr"))
print(functools.wraps(len).func is functools.update_wrapper, operator.attrgetter("obj"))
print("format" in vars(str), type(vars(object)), len(inspect.getmembers(lambda: 0)))
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.starmap(getattr, [(1, "real")]), pool.map(eval, ["1 + 1"]))
""",
    "its own pid": """
import os, resource
os.setpriority(os.PRIO_PROCESS, os.getpid(), 19)
resource.prlimit(os.getpid(), resource.RLIMIT_NOFILE, (50, 50))
print(os.getpriority(os.PRIO_PROCESS, os.getpid()), resource.getrlimit(resource.RLIMIT_NOFILE))
""",
    "closed streams": """
import io, os, sys
print(isinstance(sys.stdout, io.TextIOWrapper), sys.stdout.buffer.name, sys.stdout.closed)
with sys.stdout: pass
for use in print, sys.stdout.flush, sys.stdout.fileno, lambda: sys.stdout.buffer.write(b"a"):
    try: use()
    except ValueError: os.write(1, f"{sys.stdout.closed} ".encode())
sys.stderr.close()
print("lost")
""",
    "the end of input": """
import io, sys
sys.stdin = io.StringIO()
try: input()
except EOFError as error: print(error)
""",
    "threads outlast a failure": """
import atexit, threading
atexit.register(print, "last")
threading.Thread(target=lambda: (threading.main_thread().join(), print("late"))).start()
1 / 0
""",
    "locals outlast a failure": """
import os, tempfile, threading
def look(path):
    threading.main_thread().join()
    print(os.path.exists(path))
def main():
    folder = tempfile.TemporaryDirectory()
    threading.Thread(target=look, args=[folder.name]).start()
    1 / 0
main()
""",
    "the traceback that a hook gets": """
import sys, traceback
sys.excepthook = lambda _, error, at: print(error.__traceback__ is at, at.tb_lineno)
1 / 0
""",
    "an exception hook in a child": """
import os, sys
sys.excepthook = lambda _, error, at: print(error, flush=True)
os.fork() or 1 / 0
print(os.waitstatus_to_exitcode(os.wait()[1]))
""",
    "an exception hook": """
import sys
sys.excepthook = lambda kind, error, at: (print(kind, error, at.tb_lineno), sys.exit(3))
1 / 0
""",
    "an exception hook that exits with 0": """
import atexit, sys
class Last:
    def __del__(self): print("finalized")
last = Last()
atexit.register(print, "at exit")
sys.excepthook = lambda *_: sys.exit()
1 / 0
""",
    "an exception hook that exits in a child": """
import os, sys
for code in (0, 4, ""):
    sys.excepthook = lambda *_: sys.exit(code)
    os.fork() or 1 / 0
    print(os.waitstatus_to_exitcode(os.wait()[1]))
""",
    "an exception hook that fails": """
import atexit, io, sys
sys.stderr = kept = io.StringIO()
atexit.register(lambda: print([line for line in kept.getvalue().split("\\n") if line[:1] != " "]))
sys.excepthook = lambda *_: [][0]
1 / 0
""",
    "finding plugins": """
import os, pkgutil
os.makedirs("plugins/more")
for name in ("__init__", "one", "more/__init__", "more/two"):
    open(f"plugins/{name}.py", "w").write("n = 1")
import plugins
for finder, name, is_package in pkgutil.walk_packages(plugins.__path__, "plugins."):
    print(name, is_package, os.path.relpath(finder.path), pkgutil.resolve_name(f"{name}:n"))
""",
    "the caller's module": """
import inspect
with open("util.py", "w") as file:
    file.write("from inspect import *\\ndef who(): return getmodule(stack()[1][0])\\n")
import util
print(util.who().__name__, inspect.getsource(util))
""",
    "the last exception": """
import atexit, sys
atexit.register(lambda: print(sys.last_type, sys.last_value, sys.last_traceback.tb_lineno))
sys.excepthook = lambda *_: print(sys.exc_info(), getattr(sys, "last_exc", None))
1 / 0
""",
    "the whole stack": """
import inspect, threading
def show(): print([entry.function for entry in inspect.stack()])
show()
threading.Thread(target=show).start()
""",
    "a copy of a standard stream": """
import copy, pickle, sys
for copy_of in (copy.copy, copy.deepcopy, pickle.dumps):
    try: copy_of(sys.stdout)
    except TypeError as error: print(error)
""",
    "finalizers, when a library holds the script's globals": """
import signal, sys, typing
class Store:
    def __del__(self): print("saved")
    def write(self, text): pass
    def flush(self): pass
stores: typing.List[Store] = [Store()]
@typing.overload
def load(): ...
signal.signal(signal.SIGTERM, lambda *_: None)
sys.stdout = sys.stderr = stores[0]
""",
    "finalizers in an own module": """
import os
os.mkdir("stores")
with open("stores/one.py", "w") as file:
    file.write("class Store:\\n  def __del__(self): print('saved')\\nStore.only = Store()")
import stores.one
""",
    "finalizers in a child that exits or fails": """
import os, sys
class Store:
    def __del__(self): print("saved")
def work(end):
    global kept
    kept, local = Store(), Store()
    end("1 + 1")
for end in (sys.exit, int):
    os.fork() or work(end)
    os.wait()
""",
    "an exit code that is no int": "print(1)\nraise SystemExit(0.0)",
    "postponed annotations": """
from __future__ import division
from __future__ import annotations
import typing
class A: format = int
def f(a: A.format): pass
exec("def g(a: A.format): pass")
print(f.__annotations__, g.__annotations__, typing.get_type_hints(f))
""",
    "a class's source": "import inspect\nclass A:\n    n = 1\nprint(inspect.getsource(A))",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_prints_what_it_does_under_python(name, runtime, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPTS[name])
    real = subprocess.run(
        [sys.executable, "-u", "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    outcome = runtime.run(SCRIPTS[name])
    assert (outcome.stdout, outcome.exit_code) == (real.stdout, real.returncode), outcome.text()
    assert real.stdout


def test_every_standard_module_that_python_has_can_be_imported(runtime):
    # These do something as they are imported, or are no part of what is installed for scripts.
    names = sorted(sys.stdlib_module_names - {"antigravity", "this", "idlelib", "__main__"})
    source = """
import importlib, warnings
warnings.simplefilter("ignore")
missing = []
for name in names:
    try: importlib.import_module(name)
    except ImportError: missing.append(name)
print(missing)
"""
    real = subprocess.run(
        [sys.executable, "-ISc", f"names = {names}{source}"], capture_output=True, text=True
    )
    outcome = runtime.run(source, inputs={"names": names})
    assert (outcome.error, outcome.stdout) == (None, real.stdout)


@pytest.mark.parametrize("end", ["pass", "1 / 0"])
def test_an_unclosed_wrapper_is_finalized_before_the_file_beneath_it(data, end):
    source = f"import gzip\ndef f(): pass\nz = gzip.open('a.gz', 'wt')\nz.write('kept')\n{end}"
    with SandboxRuntime(data) as runtime:
        runtime.run(source)
    assert gzip.decompress((data / "a.gz").read_bytes()) == b"kept"


def test_a_warning_of_one_step_does_not_hide_that_of_the_next(runtime):
    with runtime.session() as session:
        session.run("import warnings")
        for call in ("warnings.warn('careful')", "x = warnings.warn('careful')"):
            assert "careful" in session.run(call).stderr


def test_each_step_has_open_streams(runtime):
    with runtime.session() as session:
        session.run("import io, sys\nkept = sys.stdout\nsys.stdout.close(), sys.stderr.close()")
        outcome = session.run("print(1, file=kept); print(2, file=sys.stderr)")
        assert (outcome.stdout, outcome.stderr) == ("1\n", "2\n")
        for _ in range(2):  # the second wrapper takes the first one's place, which closes that
            source = "sys.stdout = wrapper = io.TextIOWrapper(sys.stdout.buffer)\nprint(3)"
            assert session.run(source).stdout == "3\n"
        session.run("sys.stdout.buffer = io.BytesIO()")
        assert session.run("print(4, file=kept)").stdout == "4\n"


def test_a_failure_is_still_shown_when_a_thread_never_ends(runtime, long_grace):
    source = "import threading\nthreading.Thread(target=threading.Event().wait).start()\n1 / 0"
    outcome = runtime.run(source, seconds=1)
    assert (outcome.error.kind, outcome.error.line) == ("timeout", 3)
    assert "ZeroDivisionError" in outcome.error.traceback
    assert "daemon=True" in outcome.warnings[-1]


def test_a_threads_call_goes_on_after_the_script_has_failed(data):
    async def slow() -> int:
        await asyncio.sleep(0.5)
        return 7

    source = """import threading, time
threading.Thread(target=lambda: print(slow())).start()
time.sleep(0.1)
1 / 0"""
    outcome = SandboxRuntime(data, capabilities={"slow": slow}).run(source)
    assert (outcome.error.line, outcome.stdout, outcome.warnings) == (4, "7\n", [])


def test_what_c_prints_is_kept(unrestricted):
    outcome = unrestricted.run("import ctypes\nprint('a')\nctypes.CDLL(None).puts(b'b')\nNone")
    assert outcome.stdout == "a\nb\n"


def test_a_scripts_own_alarm_does_not_disturb_the_timeout(runtime, long_grace):
    source = "import signal\nsignal.signal(signal.SIGALRM, signal.SIG_IGN)\nsignal.alarm(0)\n"
    with runtime.session() as session:
        outcome = session.run(source + "while True: pass", seconds=0.5)
        assert (outcome.error.kind, outcome.error.line, outcome.state_lost) == ("timeout", 4, False)
        assert value_of(session, "import time\ntime.sleep(0.1)\nsignal.alarm(0)") == 0


def test_a_package_that_is_not_granted_is_still_explained(runtime):
    source = "import importlib\nimportlib.import_module('nu' + 'mpy')"
    assert "scripts have the standard library only" in failure_of(runtime, source).message
