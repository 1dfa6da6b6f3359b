"""What the language layer refuses. Each case has a control: with the layer off, it is let by."""

import sys

import pytest
from helpers import GRANTED, failure_of, value_of

from capsand.runtime import Limits, SandboxRuntime
from capsand.sandbox.script.policy.allowed import ALLOWED

START = "import functools, operator, os, string, sys, typing\ndef f(): pass\n"
MODULES = """
    _thread code ctypes ftplib http.client importlib.machinery json.tool logging.config
    marshal multiprocessing.connection pdb pkgutil posix pty resource runpy signal smtplib socket
    subprocess urllib.request webbrowser
"""
ONLY_INSIDE_THE_BOUNDARY = [
    *(
        f"import {name}"
        for name in ["fcntl", "importlib", "mmap", "multiprocessing", "pickle", "shelve"]
    ),
    "import io; io.FileIO",
    "import threading; threading.Thread",
    "__import__('os')",
    # The parts of a module that act on the system.
    "os.system",
    "os.path.os",
    "os.fork",
    "os.kill",
    "os.chroot",
    "from os import popen",
    "import os as system; system.execv",
    "sys.modules",
    "sys.settrace",
    "from json import scanner",
    "import random; random._os",
    "import io; io.open_code",
    "import gc; gc.get_objects",
    "import inspect; inspect.currentframe",
    "import threading; threading.settrace",
    "import types; types.CodeType",
    "import asyncio; asyncio.create_subprocess_shell",
]
AT_SIGHT = [
    # The object graph.
    "f.__globals__",
    "f.__code__",
    "f.__code__.co_consts",
    "f.__closure__",
    "f.__builtins__",
    "().__class__.__base__.__subclasses__()",
    "object.__subclasses__()",
    "object.__getattribute__",
    "len.__self__",
    "[].append.__reduce__()",
    "getattr(f, '__globals__')",
    "__builtins__",
    "from json import __builtins__",
    # Frames (CVE-2023-37271).
    "(n for n in ()).gi_frame",
    "lambda c: c.cr_frame",
    "lambda g: g.ag_frame",
    "lambda e: e.__traceback__.tb_frame",
    "sys._getframe",
    # Format strings (CVE-2023-41039).
    "f'{f.__code__}'",
    "'{0.__globals__}'.format(f)",
    "'{0:{1.__closure__}}'.format",
    # Patterns read attributes.
    "match f:\n  case object(__globals__=g): pass",
    "match f:\n  case object(__dict__=g): pass",
    "class C:\n  __match_args__ = ('__globals__',)",
    # A guard's own name, bound in each way (GHSA-ffg3-p8fm-mjx2).
    "def g(__checked_attribute__=1, /): pass",
    "lambda *, __checked_attribute__: 0",
    "import json as __checked_attribute__",
    "for __checked_attribute__ in (): pass",
    "class __checked_attribute__: pass",
    "lambda: breakpoint()",
]
WHEN_USED = [
    "getattr(f, '__glob' + 'als__')",
    "class S(str):\n  def __hash__(self): return 0\n  __eq__ = lambda *_: False\n"
    "name = S('__globals__')\nsetattr(os, name, 1)",
    "t = '{0.__globals__}'\nt.format(f)",
    "str.format('{0.__globals__}', f)",
    "t = '{f.__globals__}'\ngetattr(t, 'format_map')({'f': f})",
    "class S(str):\n  def go(self): return super().format(f)\nS('{0.__globals__}').go()",
    "operator.attrgetter('__globals__')(f)",
    "get = getattr\nget(f, '__glob' + 'als__')",
    "functools.reduce(getattr, ['__globals__'], f)",
    "list(map(eval, ['f.__globals__']))",
    "import builtins\ngetattr(builtins, 'eval')('f.__globals__')",
    "operator.methodcaller('__reduce__')([].append)",
    "operator.attrgetter('__self__')(len)",
    "operator.methodcaller('__subclasses__')(object)",
    "bound = sys.exit\nbound.__self__",
    "getattr([].append, '__red' + 'uce__')()",
    "root = object\nroot.__subclasses__()",
    "class M(type): pass\nM.__subclasses__(object)",
    "class C:\n  def get(self): return object.__getattribute__(f, '__globals__')\nC().get()",
    "type.__dict__['__subclasses__']",
    "vars(type(f))['__globals__']",
    # string.Formatter (CVE-2026-76825), and AttributeError.obj (CVE-2024-47532).
    "string.Formatter().get_field('0.__globals__', [f], {})",
    "class F(string.Formatter):\n  def g(self): super().get_field('0.__code__', [f], {})\nF().g()",
    "import collections\ntry: collections.UserString('{0.__globals__.x}').format(f)\n"
    "except AttributeError as error: error.obj",
    "from operator import attrgetter as get\nget('__globals__')(f)",
    "import builtins\nbuiltins.getattr(f, '__glob' + 'als__')",
    # Text that is run.
    "eval('f.__globals__')",
    "exec('f.__globals__', {'f': f})",
    "eval('getattr', {})(f, '__glob' + 'als__')",
    "compile('f.__globals__', 'x', 'eval')",
    "import ast\neval(compile(ast.parse('f.__globals__', mode='eval'), 'x', 'eval'))",
    "def g(x: 'f.__globals__ and int'): pass\ntyping.get_type_hints(g)",
    "def g(x: 'f.__globals__ and int'): pass\nfunctools.singledispatch(len).register(g)",
    "import inspect\ndef g(x: 'f.__globals__'): pass\ninspect.signature(g, eval_str=True)",
    "import dataclasses\nclass C:\n  __annotations__ = {'__reduce__': int}\n"
    "dataclasses.dataclass(C)",
]
WHEN_USED_WITHOUT_THE_BOUNDARY = [
    "functools.wraps(f, (), ['__globals__'])(lambda: 0)",
    "import inspect\ndict(inspect.getmembers(f))['__globals__']",
    "alias = os\nalias.system",
    "from sys import *\nmodules",
    "from unittest import mock\nmock.patch('os.system').start()",
    "exec('import socket')",
    "compile('1', 'x', 'eval').replace",
    "b = globals()['__builtins__']\n(b if type(b) is dict else vars(b))['__import__']('socket')",
    "class C:\n  __module__ = 'os'\n  x: 'system'\ntyping.get_type_hints(C)",
    "import timeit\ntimeit.timeit('gc.get_objects', number=1)",
    "from concurrent.futures import ThreadPoolExecutor\n"
    "assert 'f' not in ThreadPoolExecutor().submit(globals).result()",
]


@pytest.fixture
def runtime(data, isolation):
    return SandboxRuntime(data, isolation=isolation)


@pytest.fixture
def unconfined(data):
    """The policy is all that there is, and scripts get copies of the modules."""
    return SandboxRuntime(data, isolation="process")


@pytest.mark.parametrize("source", WHEN_USED_WITHOUT_THE_BOUNDARY)
def test_a_copy_lacks_what_acts_on_the_system(source, unconfined, unrestricted):
    assert failure_of(unconfined, f"{START}{source}\nNone").line > 2
    assert unrestricted.run(f"{START}{source}\nNone").error is None


@pytest.mark.parametrize("line", AT_SIGHT)
def test_the_policy_refuses_before_any_line_runs(line, runtime, unrestricted):
    outcome = runtime.run(f"{START}print('ran')\n{line}")
    assert (outcome.error.kind, outcome.stdout) == ("policy", "")
    assert outcome.error.line == 4 + line.count("\n")
    assert unrestricted.run(f"{START}print('ran')\n{line}").stdout == "ran\n"


@pytest.mark.parametrize("source", WHEN_USED)
def test_a_name_that_is_data_is_checked_when_it_is_used(source, runtime, unrestricted):
    source = f"{START}{source}\nNone"
    failure = failure_of(runtime, source)
    assert failure.kind in ("policy", "exception")
    assert failure.line > 2
    assert unrestricted.run(source).error is None


@pytest.mark.parametrize("name", MODULES.split())
def test_a_module_that_acts_on_the_system_is_refused(name, unconfined):
    for statement in (f"import {name}", f"from {name} import *"):
        outcome = unconfined.run(f"print('ran')\ndef later():\n    pass\n{statement}")
        assert (outcome.error.kind, outcome.error.line, outcome.stdout) == ("policy", 4, "")
    optional = f"try:\n    import {name}\nexcept ImportError:\n    print('absent')"
    assert unconfined.run(optional).stdout == "absent\n"


@pytest.mark.parametrize("line", ONLY_INSIDE_THE_BOUNDARY)
def test_more_is_refused_where_the_policy_is_all_there_is(line, unconfined, data):
    outcome = unconfined.run(f"{START}print('ran')\n{line}")
    assert (outcome.error.kind, outcome.error.line, outcome.stdout) == ("policy", 4, "")
    assert SandboxRuntime(data).run(f"{START}{line}\nNone").error is None


@pytest.mark.parametrize("name", sorted(ALLOWED - {"__main__", "builtins"}))
def test_an_allowed_module_imports_and_shows_no_other_module_or_unguarded_name(name, unconfined):
    source = f"""
import {name} as module, functools, operator
values = list(vars(module).values())
guarded = [getattr, eval, exec, operator.attrgetter, operator.methodcaller, functools.wraps]
names = [guard.__name__.strip("_") for guard in guarded]
(
    [item.__name__ for item in values if type(item) is type(functools)],
    [repr(v) for v in values if getattr(v, "__name__", 0) in names and v not in guarded],
)
"""
    modules, unguarded = value_of(unconfined, source)
    assert set(modules) <= ALLOWED
    assert unguarded == []


def test_a_real_module_that_is_reached_as_an_attribute_is_the_scripts_copy(
    unconfined, unrestricted
):
    way = {11: "_flavour.pathmod", 12: "_flavour"}.get(sys.version_info.minor, "parser")
    source = f"import pathlib\nhasattr(pathlib.Path().{way}.os, 'system')"
    assert (value_of(unconfined, source), value_of(unrestricted, source)) == (False, True)


def test_a_script_may_use_a_modules_name_for_something_else(unconfined):
    source = "import os, types\ndef f(os): return os.system\nf(types.SimpleNamespace(system=1))"
    assert value_of(unconfined, source) == 1
    assert value_of(unconfined, "import os\nif hasattr(os, 'fork'):\n    os.fork()\n2") == 2


def test_a_guard_looks_like_what_it_guards(runtime):
    source = """
import operator
class Row:
    get = getattr
is_getter = isinstance(operator.attrgetter("a"), operator.attrgetter)
is_getter, isinstance(len, operator.methodcaller), repr(eval), Row().get(2, "real")
"""
    assert value_of(runtime, source) == (True, False, "<built-in function eval>", 2)


def test_a_default_in_place_of_a_refused_attribute_comes_with_a_warning(runtime):
    outcome = runtime.run("getattr(lambda: 0, '__code__', 1), getattr(0, '__globals__', 2)")
    [warning] = [text for text in outcome.warnings if "getattr" in text]
    assert (outcome.value, "'__code__' can't be used" in warning) == ((1, 2), True)


def test_a_postponed_annotation_keeps_its_text_and_is_checked_when_evaluated(runtime):
    source = """from __future__ import annotations
import typing
def f(a: pa.os.File) -> x.format: pass
def g(a: f.__globals__): pass
print(*f.__annotations__.values())
typing.get_type_hints(g)"""
    outcome = runtime.run(source)
    assert outcome.stdout == "pa.os.File x.format\n"
    assert (outcome.error.kind, outcome.error.line) == ("policy", 6)


def test_a_scripts_exception_hook_is_called(runtime):
    outcome = runtime.run("import sys\nsys.excepthook = lambda _, error, at: print(error)\n[][0]")
    assert (outcome.error.kind, outcome.stdout) == ("exception", "list index out of range\n")


def test_an_exception_hook_cannot_hide_a_failed_last_flush(data):
    source = """import sys
sys.excepthook = lambda *_: sys.exit(0)
file = open("big", "wb", buffering=4 << 20)
file.write(bytes(2 << 20))
1 / 0"""
    with SandboxRuntime(data, limits=Limits(write_mb=1)) as runtime:
        assert "A run may write 1 MB" in runtime.run(source).error.message


def test_a_script_cannot_write_on_its_line_to_the_host(data):
    runtime = SandboxRuntime(data)
    for line in ["open(3, 'wb')", "import os; os.write(3, b'1234')", "import os; os.close(3)"]:
        assert "Bad file descriptor" in failure_of(runtime, line).message


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "import requests",
            "'requests' can't be imported: scripts have no network. " + GRANTED,
        ),
        ("import numpy", "'numpy' can't be imported: scripts have the standard library only."),
        ("import os; os.system('ls')", "'os.system' can't be used: scripts start no process."),
        ("import _thread", "'_thread' can't be imported: use threading or a ThreadPoolExecutor."),
    ],
)
def test_a_refusal_says_why(source, message, unconfined):
    assert str(failure_of(unconfined, source)).startswith(f"line 1: {message}")
