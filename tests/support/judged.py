"""Programs of the kind that trainers judge. Each must print and end as it does under `python`."""

STDIN = "3\n1 2 3\nné 😀\n"
# fmt: off
PROGRAMS = {
    # Reading
    "input": "n = int(input())\nprint(sum(map(int, input().split())) * n, input('name? '))",
    "input past the end": "while True: print(input())",
    "input until EOFError": "try:\n    while True: input()\nexcept EOFError as e: print(repr(e))",
    "readline": "import sys\ninput = sys.stdin.readline\nprint([input() for _ in range(5)])",
    "lines of stdin": "import sys\nfor line in sys.stdin: print(line.split())",
    "stdin.buffer": "import sys\nb = sys.stdin.buffer\nprint(b.readline(), b.read().split())",
    "open(0)": "n, *a = open(0).read().split()\nprint(n, a)",
    "open(0) unpacked": "for line in [*open(0)][1:]: print(line, end='')",
    "open(0, 'rb')": "print(open(0, 'rb').read())",
    "/dev/stdin": "print(open('/dev/stdin').read())",
    "os.read": "import os\nprint(os.read(0, 4), os.read(0, 1 << 20), os.read(0, 9))",
    "fstat": "import io, os\nprint(io.BytesIO(os.read(0, os.fstat(0).st_size)).readline())",
    "mmap of stdin": "import mmap\nprint(mmap.mmap(0, 0, access=mmap.ACCESS_READ).readline())",
    "fileinput": "import fileinput\nprint(list(fileinput.input()))",
    "stdin wrapped again": "import io, sys\n"
        "sys.stdin = io.TextIOWrapper(sys.stdin.buffer, encoding='utf-8')\nprint(list(sys.stdin))",
    "stdin replaced": "import io, sys\nsys.stdin = io.StringIO('7\\n')\nprint(input())",
    "stdin's own": "import sys\ns = sys.stdin\nprint(s.fileno(), s.isatty(), s.encoding, s.name)",
    "a local file if there is one": "import os, sys\n"
        "if os.path.exists('input.txt'): sys.stdin = open('input.txt')\nprint(input())",
    "FastIO": """
import os, sys
from io import BytesIO, IOBase
class Fast(IOBase):
    def __init__(self, file):
        self.fd, self.held = file.fileno(), BytesIO()
        self.writes = "x" in file.mode or "r" not in file.mode
    def readline(self):
        if not self.held.getvalue():
            self.held = BytesIO(os.read(self.fd, max(os.fstat(self.fd).st_size, 8192)))
        return self.held.readline().decode()
    def write(self, text): self.held.write(text.encode())
    def flush(self):
        if self.writes:
            os.write(self.fd, self.held.getvalue())
            self.held.truncate(0), self.held.seek(0)
sys.stdin, sys.stdout = Fast(sys.stdin), Fast(sys.stdout)
print(int(sys.stdin.readline()) * 2)
""",
    # Printing
    "nothing": "",
    "a last expression": "1 + 1",
    "no last newline": "print(1, 2, sep='', end='')",
    "odd characters": "print('a\\r\\nb\\rc\\0\\x1b[31m\\t é 😀 \\ufeff')",
    "half a surrogate pair": "print('\\ud800')",
    "stdout.buffer": "import sys\nprint('a')\nsys.stdout.buffer.write('é\\n'.encode())\nprint('b')",
    "os.write": "import os\nprint('a')\nos.write(1, b'b\\n')\nos.write(2, b'c\\n')\nprint('d')",
    "one long os.write": "import os\nprint(os.write(1, b'0123456789' * 300_000))",
    "open(1)": "open(1, 'w').write('a\\n')",
    "/dev/stdout": "with open('/dev/stdout', 'w') as out: print('a', file=out)",
    "fdopen": "import os, sys\nsys.stdout = os.fdopen(sys.stdout.fileno(), 'w', 1)\nprint('a')",
    "stdout wrapped again": "import io, sys\n"
        "sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding='utf-8')\nprint('é')",
    "stdout reconfigured": "import sys\nsys.stdout.reconfigure(newline='\\r\\n')\nprint('a')",
    "stdout closed": "import sys\nprint('a')\nsys.stdout.close()",
    "stdout redirected": "import contextlib, io\n"
        "with contextlib.redirect_stdout(io.StringIO()) as s: print('a')\nprint([s.getvalue()])",
    "written at exit": "import atexit, io, sys\nsys.stdout = held = io.StringIO()\n"
        "atexit.register(lambda: sys.__stdout__.write(held.getvalue()))\nprint('a')",
    "bytes written at exit": "import atexit, io, os, sys\nsys.stdout = held = io.BytesIO()\n"
        "atexit.register(lambda: os.write(1, held.getvalue()))\nheld.write(b'a')",
    "many lines": "for n in range(300_000): print(n, n * n)",
    "one long line": "print(*range(1_000_000))",
    "long stderr": "import sys\nprint('é' * 300_000, file=sys.stderr)",
    "many flushes": "for n in range(3000): print(n, flush=True)",
    "paths": "import sys\nfor s in sys.stdout, sys.stderr: print('/tmp/a /usr/lib', file=s)",
    "a warning": "import warnings\nwarnings.warn('old', DeprecationWarning)",
    "a SyntaxWarning": "x = 1\nprint(x is 1)",
    "logging": "import logging\nlogging.warning('a %s', 1)",
    # Ending
    "sys.exit()": "import sys\nprint('a')\nsys.exit()\nprint('b')",
    "sys.exit(3)": "import sys\nprint('a')\nsys.exit(3)",
    "sys.exit(-1)": "import sys\nsys.exit(-1)",
    "sys.exit(256)": "import sys\nsys.exit(256)",
    "sys.exit(text)": "import sys\nsys.exit('no')",
    "sys.exit(True)": "import sys\nsys.exit(True)",
    "exit(print())": "exit(print('a'))",
    "quit(2)": "quit(2)",
    "exit caught": "try: exit(1)\nexcept: print('caught')",
    "os._exit(0)": "import os\nprint('a', flush=True)\nprint('lost')\nos._exit(0)",
    "os._exit(7)": "import os\nos._exit(7)",
    "os.abort": "import os\nprint('a', flush=True)\nos.abort()",
    "atexit after a failure": "import atexit\natexit.register(print, 'a')\nraise ValueError",
    "a finalizer": "class A:\n    def __del__(self): print('gone')\na = A()",
    # Failing
    "an exception": "def f(a):\n    return a[1]\nprint('a')\nf([])",
    "an assertion": "def f(): return 1\nassert f() == 2, 'wrong'",
    "a chain": "try: 1 / 0\nexcept Exception as e: raise KeyError('k') from e",
    "a group": "raise ExceptionGroup('g', [ValueError(1), TypeError(2)])",
    "in the library": "import json\njson.loads('{')",
    "a near name": "count = 1\nprint(cout)",
    "a module not imported": "print(math.pi)",
    "a near attribute": "[].apend(1)",
    "no such module": "import no_such_module",
    "no such file": "open('input.txt')",
    "a long message": "raise ValueError('x' * 50_000)",
    "a syntax error": "print('a')\nprint 'b'",
    "an open bracket": "x = (1,\n",
    "indented": "  print('a')",
    "fenced": "```python\nprint('a')\n```",
    "return outside": "return 1",
    "await outside": "import asyncio\nawait asyncio.sleep(0)",
    "print_exc": "import traceback\ntry: 1 / 0\nexcept Exception: traceback.print_exc()",
    "excepthook": "import sys\nsys.excepthook = lambda *e: print('hook', e[1])\n1 / 0",
    "excepthook exits": "import sys\nsys.excepthook = lambda *e: sys.exit(0)\nprint(1)\n1 / 0",
    "too many digits": "print(10 ** 5000)",
    "many digits": "import sys\nsys.set_int_max_str_digits(0)\nprint(10 ** 5000)",
    # Depth and threads
    "endless recursion": "def f(): f()\nf()",
    "the depth there is": "def f(n):\n    try: return f(n + 1)\n"
        "    except RecursionError: return n\nprint(f(0) in (998, 999))",
    "the usual limit": "import sys\nprint(sys.getrecursionlimit())",
    "deep recursion": "import sys\nsys.setrecursionlimit(10**6)\n"
        "def f(n): return n and 1 + f(n - 1)\nprint(f(500_000))",
    "the largest limit": "import sys\nsys.setrecursionlimit(2**31 - 1)\nprint('a')",
    "deep and cached": "import functools, sys\nsys.setrecursionlimit(10**6)\n@functools.cache\n"
        "def f(n): return n and 1 + f(n - 1)\nprint(f(400))",
    **{f"a stack of {mb} MB": "import functools, sys, threading\nsys.setrecursionlimit(1 << 25)\n"
        f"threading.stack_size({mb} << 20)\n"
        "def f(n): return n and 1 + f(n - 1)\n"
        "threading.Thread(target=lambda: print(f(100_000), input())).start()"
        for mb in (64, 256, 1024)},
    "deep in C, on a large stack": "import functools, sys, threading\n"
        "sys.setrecursionlimit(10**6)\nthreading.stack_size(1 << 27)\n@functools.cache\n"
        "def f(n): return n and 1 + f(n - 1)\n"
        "def main():\n    try: print(f(50_000))\n    except RecursionError: print('deep')\n"
        "threading.Thread(target=main).start()",
    "deep in C, with the rlimit raised": "import functools, resource, sys\n"
        "sys.setrecursionlimit(10**6)\nresource.setrlimit(resource.RLIMIT_STACK, (-1, -1))\n"
        "f = functools.cache(lambda n: n and 1 + f(n - 1))\n"
        "try: print(f(100_000))\nexcept RecursionError: print('deep')",
    "deep in C": "import functools, sys\nsys.setrecursionlimit(10**6)\n"
        "f = functools.cache(lambda n: n and 1 + f(n - 1))\n"
        "try: print(f(8000))\nexcept RecursionError: print('deep')",
    "a limit on its own memory": "import resource\n"
        "for kind in resource.RLIMIT_AS, resource.RLIMIT_DATA:\n"
        "    resource.setrlimit(kind, (4 << 30, 4 << 30))\nprint('a')",
    "a pool of processes": "import multiprocessing\nif __name__ == '__main__':\n"
        "    with multiprocessing.Pool(2) as pool: print(pool.map(abs, [-1, -2]))",
    "a process": "import multiprocessing as m\nif __name__ == '__main__':\n"
        "    q = m.Queue(); p = m.Process(target=q.put, args=[1])\n"
        "    p.start(); print(q.get()); p.join()",
    "stderr silenced": "import os, sys\nsys.stderr = open(os.devnull, 'w')\n1 / 0",
    "stdout detached": "import codecs, sys\n"
        "sys.stdout = codecs.getwriter('utf-8')(sys.stdout.detach())\nprint('é')",
    "stdin detached": "import sys\nprint(sys.stdin.detach().read())",
    "select on stdin": "import select, sys\nprint(len(select.select([sys.stdin], [], [], 0)[0]))",
    "the stack's rlimit": "import resource\n"
        "resource.setrlimit(resource.RLIMIT_STACK, (resource.RLIM_INFINITY,) * 2)\nprint('a')",
    "the stack's rlimit, finite": "import resource\n"
        "resource.setrlimit(resource.RLIMIT_STACK, (1 << 28, -1))\nprint('a')",
    "a thread that fails": "import threading\nthreading.Thread(target=lambda: 1 / 0).start()",
    "a thread that exits": "import threading\nthreading.Thread(target=exit, args=[3]).start()",
    "a thread outlasts a failure": "import threading\n"
        "threading.Timer(0.05, print, ['late']).start()\nraise ValueError",
    "a daemon": "import threading, time\n"
        "threading.Thread(target=time.sleep, args=[99], daemon=True).start()",
    "a pool of threads": "from concurrent.futures import ThreadPoolExecutor\n"
        "print(list(ThreadPoolExecutor(3).map(abs, [-1, -2])))",
    "asyncio": "import asyncio\nprint(asyncio.run(asyncio.sleep(0, 'a')))",
    # Harnesses
    "main": "def main(): print(__name__)\nif __name__ == '__main__':\n    main()",
    "runTask": "def runTask(stdout): print('called')",
    "globals": "print(sorted(name for name in globals() if name[0] != '_'))",
    "no names of ours": "for name in 'fs stdout Ok display println'.split():\n"
        "    try: print(eval(name))\n    except NameError as e: print(e)",
    "star imports": "from typing import *\nfrom collections import *\nfrom itertools import *\n"
        "from math import *\nfrom sys import *\nfrom builtins import *\nfrom string import *\n"
        "from re import *\nfrom os import *\nstdout.write(str(gcd(4, 6)))",
    "unittest": "import unittest\nclass T(unittest.TestCase):\n"
        "    def test_a(self): self.assertEqual(1, 1)\nunittest.main()",
    "unittest fails": "import unittest\nclass T(unittest.TestCase):\n"
        "    def test_a(self): self.assertEqual([1], [2])\n    def test_b(self): 1 / 0\n"
        "if __name__ == '__main__': unittest.main(verbosity=2)",
    "mock": "from unittest.mock import patch\n"
        "with patch('builtins.input', return_value='5'): print(input())",
    "doctest": "def f():\n    '>>> f()\\n2'\n    return 2\n"
        "import doctest\nprint(doctest.testmod())",
    "argparse": "import argparse, sys\nprint(argparse.ArgumentParser().parse_args(), sys.argv[1:])",
    "exec": "scope = {}\nexec('def f(): return __builtins__[\"len\"]', scope)\nprint(scope['f']())",
    "inspect": "import inspect\ndef f(a): return a\nprint(inspect.getsource(f))",
    "inspect_class": "import inspect\nclass A:\n    x = 1\nprint(inspect.getsourcelines(A))",
    "pickle": "import dataclasses, pickle\n@dataclasses.dataclass\nclass A: x: int\n"
        "print(pickle.loads(pickle.dumps(A(1))))",
    "an alarm": "import signal, time\ndef late(*_): raise TimeoutError\n"
        "signal.signal(signal.SIGALRM, late)\nsignal.setitimer(signal.ITIMER_REAL, 0.05)\n"
        "try: time.sleep(5)\nexcept TimeoutError: print('late')",
    "an alarm not used": "import signal\nsignal.alarm(5)\nprint(signal.alarm(0))",
    "faulthandler": "import faulthandler\nfaulthandler.enable()\nprint('a')",
    "a guard against harm": "import builtins, os, shutil, subprocess, sys\n"
        "builtins.exit = builtins.quit = os.kill = os.system = os.remove = os.getcwd = None\n"
        "os.fchmod = os.chdir = os.rename = shutil.rmtree = subprocess.Popen = None\n"
        "os.environ['OMP_NUM_THREADS'] = '1'\nsys.modules['resource'] = None\nprint('a')",
    "an alarm after a guard": "import os, signal\nos.kill = os.getcwd = None\ndel os.rmdir\n"
        "signal.signal(signal.SIGALRM, print)\nprint(os.kill, os.getcwd, hasattr(os, 'rmdir'))",
    "an alarm among mocks": "import os, posix, signal\nfrom unittest.mock import patch\n"
        "with patch('os.umask'): signal.signal(signal.SIGALRM, print)\n"
        "print(type(os.umask(0)), type(posix.umask(0)))",
    "an import among mocks": "import os, sys\nfrom unittest.mock import patch\n"
        "open('own.py', 'w').write('x = 1')\nsys.path.insert(0, '.')\nos.getcwd = None\n"
        "with patch('builtins.open'), patch('os.stat'), patch('os.path.isfile'): import own\n"
        "print(own.x)",
    "a module that is blocked": "import sys\nsys.modules['logging'] = None",
    "limits lifted": "import resource\nheld = bytes(50 << 20)\n"
        "for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_STACK):\n"
        "    resource.setrlimit(kind, (resource.getrlimit(kind)[1],) * 2)\n"
        "import atexit\natexit.register(lambda: print(len(bytes(20 << 20))))\n1 / 0",
    "files": "import os, tempfile\nopen('a', 'w').write('b')\n"
        "with tempfile.TemporaryDirectory() as folder: print(os.listdir(folder), open('a').read())",
    "the usual modules": "import array, bisect, cmath, copy, ctypes, datetime, decimal, fractions\n"
        "import gc, graphlib, hashlib, heapq, multiprocessing, operator, platform, queue, random\n"
        "import statistics\nrandom.seed(1)\nprint(random.random(), gc.isenabled(), __debug__)",
    "Windows line ends": "\ufeffx = '''a\r\nb'''\r\nprint([x])\r\n",
}
# fmt: on
