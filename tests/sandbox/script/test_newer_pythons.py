"""What Python 3.14 and 3.15 brought runs in a script as in CPython, and within the policy."""

import subprocess
import sys

import pytest

from capsand.runtime import SandboxRuntime


def since(minor, name, source):
    too_old = pytest.mark.skipif(sys.version_info < (3, minor), reason=f"needs Python 3.{minor}")
    return pytest.param(source, id=name, marks=too_old)


THREAD_POOL = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(1, initializer=print, initargs=("ready",)) as pool:
    print(list(pool.map(abs, [-1, -2])))
try: pool.submit(abs, 1)
except RuntimeError as error: print(error)
"""
CLASS_VARIABLES = """
import dataclasses, typing
from typing import ClassVar
@dataclasses.dataclass
class Point:
    a: "typing.ClassVar[int]" = 1
    b: "ClassVar[int]" = 2
    c: "dataclasses.InitVar[int]" = 3
    _: "dataclasses.KW_ONLY"
    x: int = 4
print(Point(), [(field.name, field.kw_only) for field in dataclasses.fields(Point)], Point.__doc__)
"""
# Newer Pythons import the helpers for these on first use, when a worker may be unable to.
LATE_HELPERS = """
import ast, tomllib
print(ast.unparse(ast.parse("a  +  1")), tomllib.loads("day = 2020-01-02\\nsize = 1.5"))
"""
TEMPLATES = """
from string.templatelib import Interpolation, Template
name, width = "quay", 8
text = t"at {name!r:>{width}} {width + 1}"
print(isinstance(text, Template), text.strings, text.values)
for part in text:
    match part:
        case Interpolation(value, expression, conversion, spec): print(expression, conversion, spec)
"""
BARE_EXCEPT = """
try: int("x")
except KeyError, ValueError: print("caught")
"""
COMPRESSION = """
import compression.zlib
from compression import bz2, gzip, lzma, zstd
for codec in (compression.zlib, bz2, gzip, lzma, zstd):
    print(codec.decompress(codec.compress(b"grain")))
with zstd.open("a.zst", "wt") as file: file.write("coal")
with zstd.open("a.zst", "rt") as file: print(file.read())
"""
DEFERRED_ANNOTATIONS = """
import dataclasses, inspect, typing
from annotationlib import Format, ForwardRef, get_annotations
@dataclasses.dataclass
class Node:
    next: Node | None
    later: list[Later]
for kind in (Format.FORWARDREF, Format.STRING):
    print(type(get_annotations(Node, format=kind)["later"]))
class Later: pass
def walk(node: Node, depth: "int") -> Later: pass
print(typing.get_type_hints(Node), typing.get_type_hints(walk), inspect.signature(walk))
print(ForwardRef("list[Later]", owner=Node).evaluate(), ForwardRef("int").evaluate())
"""
LAZY_IMPORTS = """
lazy import json
lazy from fractions import Fraction
print(json.dumps([1]), Fraction(2, 4))
"""
UNPACKING = """
rows, tables = [[1, 2], [3]], [{"a": 1}, {"b": 2}]
print([*r for r in rows], {*r for r in rows}, {**t for t in tables}, list(*r for r in rows))
"""
NEW_BUILT_INS = """
import math.integer
print(frozendict(a=1), sentinel("MISSING"), math.integer.isqrt(17))
"""
PROGRAMS = [
    since(11, "thread_pool", THREAD_POOL),
    since(11, "class_variables", CLASS_VARIABLES),
    since(11, "late_helpers", LATE_HELPERS),
    since(14, "templates", TEMPLATES),
    since(14, "bare_except", BARE_EXCEPT),
    since(14, "compression", COMPRESSION),
    since(14, "deferred_annotations", DEFERRED_ANNOTATIONS),
    since(15, "lazy_imports", LAZY_IMPORTS),
    since(15, "unpacking", UNPACKING),
    since(15, "new_built_ins", NEW_BUILT_INS),
]


@pytest.mark.parametrize("options", [{}, {"restricted": False}, {"isolation": "process"}], ids=str)
@pytest.mark.parametrize("source", PROGRAMS)
def test_a_program_prints_what_it_does_on_cpython(source, options, data, tmp_path):
    command = [sys.executable, "-I", "-S", "-c", source]
    expected = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert expected.returncode == 0, expected.stderr
    with SandboxRuntime(data, **options) as runtime:
        outcome = runtime.run(source)
    assert outcome.ok, outcome.text()
    assert outcome.stdout == expected.stdout


START = "from annotationlib import *\ndef f(): pass\n"
REFUSED = [
    since(14, "in_a_template", "t'{f.__globals__}'"),
    since(14, "forward_text", "ForwardRef('f.__globals__', owner=f).evaluate()"),
    since(14, "forward_owner", "ForwardRef('__subclasses__', owner=type).evaluate()"),
    since(14, "forward_code", "ForwardRef('int').__forward_code__"),
    since(14, "eval_str", "def g(x: 'f.__globals__'): pass\nget_annotations(g, eval_str=True)"),
    since(15, "in_an_unpacking", "[*g.__globals__ for g in [f]]"),
]
# Under the kernel boundary, scripts have the real modules.
REFUSED_WITHOUT_A_BOUNDARY = [
    since(14, "forward_module", "ForwardRef('system', module='os').evaluate()"),
    since(14, "forward_built_in", "ForwardRef('getattr').evaluate()(f, '__glob' + 'als__')"),
    since(
        14,
        "annotate_function",
        "def annotate(format):\n    if format > 2: raise NotImplementedError\n"
        "    import socket\n    return {}\ncall_annotate_function(annotate, Format.STRING)",
    ),
    since(14, "call_graph", "from asyncio import capture_call_graph"),
    since(15, "lazy_module", "lazy import socket"),
    since(15, "lazy_name", "lazy from os import system"),
]


@pytest.mark.parametrize("source", REFUSED)
def test_the_policy_covers_what_is_new(source, runtime, unrestricted):
    source = f"{START}{source}\nNone"
    failure = runtime.run(source).error
    assert failure and failure.line > 2
    assert failure.kind == "policy" or failure.message.startswith("NameError")
    assert unrestricted.run(source).error is None


def test_reporting_a_failure_loads_no_module(unrestricted):
    """A script that is stopped has only moments to say where, and an import can use them up."""
    with unrestricted.session() as session:
        session.run("import sys\nbefore = set(sys.modules)")
        assert "ZeroDivisionError" in session.run("1 + 1 / 0").error.traceback
        assert session.run("sorted(set(sys.modules) - before)").value == []


@pytest.mark.parametrize("source", REFUSED + REFUSED_WITHOUT_A_BOUNDARY)
def test_the_policy_covers_what_is_new_without_a_boundary(source, data, unrestricted):
    source = f"{START}{source}\nNone"
    with SandboxRuntime(data, isolation="process") as runtime:
        failure = runtime.run(source).error
    assert failure and failure.line > 2
    assert unrestricted.run(source).error is None
