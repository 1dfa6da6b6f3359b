import subprocess
import sys

import pytest
from helpers import (
    PROJECT,
    SHARED,
    failure_of,
    needs_landlock,
    needs_shared,
    on_a_kernel_without,
    tree,
    value_of,
    warnings_of,
)

from capsand.runtime import SandboxRuntime

PROGRAMS = {
    "match": """
from dataclasses import dataclass
from enum import Enum
class Kind(Enum):
    format = 1
@dataclass(frozen=True)
class Point:
    x: int
    y: int = 0
for item in [Point(1), {"a": 1, "b": 2}, [1, 2, 3], None, Kind.format, "s"]:
    match item:
        case Point(x, y=0) if x: print(f"{x=:>3} {item!r}")
        case {"a": 1, **rest}: print(rest)
        case [first, *_]: print(first)
        case None | Kind.format as found: print(found)
        case _: print("other")
""",
    "classes": """
import abc, functools
class Base(metaclass=abc.ABCMeta):
    __slots__ = ()
    def __init__(self): self._n = 0
class Count(Base):
    def __init__(self):
        super().__init__()
        self.__own = {"k": 1}
    def __iadd__(self, n):
        self._n += n
        self.__own["k"] += n
        return self
    @functools.cached_property
    def format(self): return self.__class__.__name__
c = Count()
c += 2
print(c.format, vars(c), c.__dict__ is vars(c), [k.__name__ for k in Count.__mro__], sep="|")
""",
    "functions": """
import functools, operator
def logged(f):
    @functools.wraps(f)
    def wrapper(*args, **kwargs): return f(*args, **kwargs)
    return wrapper
@logged
def counter(input, /, *, step=1):
    "Counts."
    def bump():
        nonlocal input
        input += step
        yield from [input]
    return bump
template = "{0.real} {k[0]}"
print(counter.__name__, counter.__doc__, *counter(1)(), template.format(2, k="v"))
print({n: s for n in range(3) if (s := n * n)}, operator.attrgetter("real", "imag")(1j))
print(list(map(str.format, ["{}"], [1])), operator.methodcaller("upper")("a"))
""",
    "modules": """
from __future__ import annotations
import collections.abc as abc, contextlib, io, json, sys, urllib.parse, uuid, hashlib, statistics
from datetime import datetime
from math import *
try:
    import a_module_that_nobody_has
except ImportError:
    print("absent")
with contextlib.redirect_stdout(io.StringIO()) as caught:
    print("caught")
sys.stdout.write(caught.getvalue())
print(datetime.strptime("2 Jan 2026", "%d %b %Y").strftime("%F"), floor(pi), "é".encode("cp437"))
print(urllib.parse.quote("a b"), json.decoder.JSONDecodeError.__name__, isinstance([], abc.Sized))
print(uuid.uuid4().version, hashlib.sha256(b"").hexdigest(), statistics.stdev([1, 3]))
print("\\N{BULLET}")
""",
    "long sum": "print(" + "+".join(["1"] * 800) + ")",
    "deep recursion": "def f(n): return n and 1 + f(n - 1)\nprint(f(990))",
}
PROGRAMS |= {path.stem: path.read_text() for path in PROJECT.glob("tests/programs/*.py")}
# The audit hook refuses sqlite3, the tracing of doctest, and a descriptor of /dev/null.
REFUSED_WITHOUT_A_BOUNDARY = ["data_formats", "self_tests"]


def contents(folder):
    """Archives hold the time of their making, so only their names are compared."""
    return {k: k.endswith((".gz", ".zip")) or v for k, v in tree(folder).items()}


@pytest.mark.parametrize("options", [{}, {"restricted": False}, {"isolation": "process"}], ids=str)
@pytest.mark.parametrize("name", sorted(PROGRAMS))
def test_a_program_prints_and_writes_what_it_does_on_cpython(name, options, tmp_path):
    if "isolation" in options and name in REFUSED_WITHOUT_A_BOUNDARY:
        outcome = SandboxRuntime(tmp_path, **options).run(PROGRAMS[name])
        assert 'not permitted: isolation="process" refuses ' in outcome.error.message
        return
    ours, theirs, script = tmp_path / "ours", tmp_path / "theirs", tmp_path / "script.py"
    ours.mkdir(), theirs.mkdir(), script.write_text(PROGRAMS[name])
    command = [sys.executable, "-I", "-S", "-X", "utf8", script]
    expected = subprocess.run(command, cwd=theirs, input=b"", capture_output=True)
    assert expected.returncode == 0, expected.stderr
    outcome = SandboxRuntime(ours, **options).run(PROGRAMS[name])
    assert outcome.ok, outcome.text()
    assert outcome.stdout == expected.stdout.decode()
    assert contents(ours) == contents(theirs)
    assert [warning for warning in warnings_of(outcome) if not warning.startswith("stderr")] == []


@needs_landlock
def test_what_needs_a_boundary_needs_no_traps():
    test = test_a_program_prints_and_writes_what_it_does_on_cpython.__name__
    tests = [f"{__file__}::{test}[{name}-{{}}]" for name in REFUSED_WITHOUT_A_BOUNDARY]
    result = on_a_kernel_without("traps", sys.executable, "-m", "pytest", "-q", *tests)
    assert "2 passed" in result.stdout, result.stdout


@needs_shared
@needs_landlock
def test_the_sample_programs_print_what_cpython_prints(runtime):
    scripts = sorted((SHARED / "scripts").glob("*.py"))
    assert scripts
    for script in scripts:
        assert runtime.run(script.read_text()).stdout == script.with_suffix(".out").read_text()


@pytest.mark.parametrize(
    "source",
    [
        "\ufeffx = 1\r\ny = 2\r\n{}\r\n",
        "x = 1\ry = 2\r{}",
        "    x = 1\n    if x:\n        {}\n",
        "# note\n\tx = 1\n\t{}",
        "    x = '''\nat the margin'''\n    {}",
        "```python\nx = 1\n{}\n```",
        "\ufeff```\r\nx = 1\r\n{}\r\n```\r\n",
        "Here's the script:\n~~~py\n{}\n~~~\nIt prints:\n```\nnothing at all\n```",
        "  ```Python\n  x = 1\n  {}\n  ```",
        "```python\nx = 1\n{}",
        "```python\nx = 1\n{}```",
        "```python\nx = 1\n{}\ntext = '''\n```sh\nls\n```\n'''\n```",
        "```python\nx = 1\n{}\ntext = '''\n```\n'''\n```\n```bash\nls -l $x\n```",
        "x = 1\ntext = 2\n{}\n'''\n```python\nnot_this\n```\n'''",
    ],
)
def test_a_script_is_found_in_its_wrapping_and_keeps_its_line_numbers(source, runtime):
    assert runtime.run(source.format("print(7)")).stdout == "7\n"
    failure = failure_of(runtime, source.format("1 / 0"))
    assert (failure.kind, failure.line) == ("exception", 3)
    assert "1 / 0" in failure.traceback


def test_several_python_blocks_run_in_order(runtime):
    source = "```sh\npip install x\n```\n```python\nx = 1\n```\nThen:\n```python\nx + 1\n```"
    assert value_of(runtime, source) == 2


def test_a_fence_in_a_broken_scripts_string_is_not_run(runtime):
    outcome = runtime.run("text = '''\n```python\nprint(1)\n```\n'''\ndef f(:")
    assert (outcome.error.kind, outcome.error.line, outcome.stdout) == ("syntax", 6, "")


def test_await_works_at_the_top_level(runtime):
    assert value_of(runtime, "import asyncio\nn = await asyncio.sleep(0, 1)\nn + 1") == 2
    assert value_of(runtime, "import asyncio\nawait asyncio.sleep(0, 3)") == 3


@pytest.mark.parametrize(
    ("source", "line"),
    [("x = 1\ndef f(:", 2), ("x = 1\nreturn", 2), ("if 1:\npass", 2), ("(" * 500, 1)],
)
def test_a_syntax_error_has_its_line(source, line, runtime):
    failure = failure_of(runtime, source)
    assert (failure.kind, failure.line) == ("syntax", line)


@pytest.mark.parametrize(
    "source", ["a\0", "'\ud800'", "-" * 50_000 + "1", "1" + "+1" * 20_000], ids=len
)
def test_what_python_cannot_parse_is_a_syntax_error(source, runtime):
    assert failure_of(runtime, source).kind == "syntax"
