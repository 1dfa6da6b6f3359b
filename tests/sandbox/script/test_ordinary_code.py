"""Standard input, the script's own modules, pickles and mappings, and a worker's death."""

import asyncio
import py_compile
import subprocess

import pytest
from helpers import CAPSAND, failure_of, on_a_kernel_without, tree, value_of

from capsand.runtime import SandboxRuntime


@pytest.fixture(params=["kernel", "process"])
def either(request, data):
    """With calls trapped, and without."""
    return SandboxRuntime(data, isolation=request.param)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("source", "stdin", "value"),
    [
        ("input(), input('? ')", "å\nb", ("å", "b")),
        ("import sys; list(sys.stdin)", "a\nb\n", ["a\n", "b\n"]),
        ("import sys; sys.stdin.buffer.read()", b"\xff\0", b"\xff\0"),
        ("import sys; len(sys.stdin.read())", "x" * (3 << 20), 3 << 20),
        ("import fileinput; list(fileinput.input())", "a\n", ["a\n"]),
        ("open(0).read().split()", "1 2", ["1", "2"]),
        ("open('/dev/stdin').read()", "1 2", "1 2"),
        ("import os; os.read(0, os.fstat(0).st_size)", "12", b"12"),
        ("import os, sys; os.read(sys.stdin.fileno(), 9)", "12", b"12"),
        ("import sys; sys.stdin.read(), open(0).read()", None, ("", "")),
    ],
    ids=range(10),
)
def test_standard_input(source, stdin, value, either):
    outcome = either.run(source, stdin=stdin)
    assert (outcome.error, outcome.value == value) == (None, True)


def test_standard_input_needs_no_files_and_ends(data):
    runtime = SandboxRuntime(data, capabilities={"fs": None})
    assert asyncio.run(runtime.arun("input()", stdin="a")).value == "a"
    assert "EOFError" in runtime.run("input(), input()", stdin="a").error.message
    with pytest.raises(TypeError, match="stdin"):
        runtime.run("1", stdin=["a"])


def test_each_step_has_its_own_standard_input(either):
    with either.session() as session:
        assert session.run("import sys; input()", stdin="a\nunread\n").value == "a"
        assert session.run("open(0).read()", stdin="b").value == "b"
        assert session.run("sys.stdin.read()").value == ""
        assert asyncio.run(session.arun("input()", stdin="c")).value == "c"


def test_standard_input_at_the_command_line(data):
    def run(*arguments):
        command = [CAPSAND, "run", *arguments]
        return subprocess.run(command, input="piped", capture_output=True, text=True)

    assert run("-c", "input()", "--stdin").stdout == "piped\n"
    assert "EOFError" in run("-c", "input()").stderr
    assert run("-", "--stdin").returncode == run("-c", "1", "--stdin", data / "no").returncode == 2
    command = [CAPSAND, "run", "-c", "input()", "--stdin", data / "note.txt"]
    assert on_a_kernel_without("traps", *command).stdout == "inside\n"


def test_a_script_imports_what_it_wrote_and_leaves_no_bytecode(either, data):
    before = tree(data)
    source = "with open('helper.py', 'w') as file: file.write('def double(n): return 2 * n')\n"
    assert value_of(either, source + "from helper import double\ndouble(2)") == 4
    assert tree(data).keys() - before.keys() == {"helper.py"}


def test_packages_and_relative_imports(either, data):
    files = {
        "shop/__init__.py": "from .prices import total",
        "shop/prices.py": "from . import rates\nimport math\ntotal = math.ceil(rates.VAT)",
        "shop/rates.py": "import dataclasses\n@dataclasses.dataclass\nclass R: n: int\nVAT = 1.25",
        "src/plain.py": "n = 1",
    }
    write(data, files)
    source = "import shop.rates, src.plain, sys\nsys.path.insert(0, 'src')\nimport plain\n"
    assert value_of(either, source + "shop.total, shop.rates.R(3).n, src.plain.n, plain.n") == (
        (2, 3, 1, 1)
    )


@pytest.mark.parametrize("line", ["import ctypes; ctypes.CDLL", "(lambda: 0).__code__"])
def test_the_policy_holds_in_a_module(line, either, unrestricted, data):
    write(data, {"helper.py": line})
    assert failure_of(either, "import helper").kind == "policy"
    value_of(unrestricted, "import helper")


def test_only_source_is_imported(either, unrestricted, data):
    write(data, {"helper.py": "n = 'stale'", "native.so": "not a library"})
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(data / "helper.py", invalidation_mode=unchecked)
    py_compile.compile(data / "helper.py", data / "compiled.pyc")
    write(data, {"helper.py": "n = 'source'"})
    for runtime in (either, unrestricted):
        start = "import sys; sys.path.insert(0, '/data')\n"
        assert value_of(runtime, start + "import helper; helper.n") == "source"
        for name in ("compiled", "native"):
            message = failure_of(runtime, f"{start}import {name}").message
            assert f"'{name}' can't be imported" in message or "No module named" in message


def test_the_data_directory_shadows_nothing(either, data):
    write(data, dict.fromkeys(["colorsys.py", "socket.py"], "print('shadow')"))
    outcome = either.run("import sys; sys.path.insert(0, '.')\nimport colorsys; colorsys.ONE_THIRD")
    assert (outcome.stdout, outcome.value) == ("", 1 / 3)
    assert either.run("import sys; sys.path.insert(0, '.')\nimport socket").stdout == ""


def test_a_traceback_goes_through_a_module(either, data):
    write(data, {"helper.py": "def fail():\n    return 1 / 0", "broken.py": "\nx = ("})
    failure = failure_of(either, "import helper\n\nhelper.fail()")
    assert failure.line == 3
    assert 'File "/data/helper.py", line 2, in fail\n    return 1 / 0' in failure.traceback
    assert 'broken.py", line 2' in failure_of(either, "import broken").traceback


def test_check_knows_the_modules_that_are_there_and_runs_none(runtime, data):
    write(data, {"helper.py": "open('ran', 'w').close()\nn = 1"})
    assert runtime.check("import helper\nhelper.n") == []
    assert not (data / "ran").exists()
    assert [fault.kind for fault in runtime.check("import absent")] == ["policy"]


def test_importlib(runtime, data):
    source = """
import importlib, importlib.util
from pathlib import Path
Path("helper.py").write_text("n = 1")
helper = importlib.import_module("helper")
first = helper.n
Path("helper.py").write_text("n = 2")
spec = importlib.util.spec_from_file_location("other", "helper.py")
other = importlib.util.module_from_spec(spec)
spec.loader.exec_module(other)
found = [name for name in "json helper numpy socket no".split() if importlib.util.find_spec(name)]
first, importlib.reload(helper).n, other.n, found
"""
    assert value_of(runtime, source) == (1, 2, 2, ["json", "helper", "socket"])


PICKLING = """
import dataclasses, pickle, shelve
@dataclasses.dataclass
class Ship:
    name: str
with open("ship.pickle", "wb") as file:
    pickle.dump([Ship("Asa"), print], file)
with shelve.open("ships") as shelf, open("ship.pickle", "rb") as file:
    shelf["first"], say = pickle.load(file)
with shelve.open("ships") as shelf:
    say(shelf["first"])
"""


def test_pickle_and_shelve(runtime):
    assert runtime.run(PICKLING).stdout == "Ship(name='Asa')\n"
    untrapped = on_a_kernel_without("traps", CAPSAND, "run", "-c", PICKLING)
    assert untrapped.stdout == "Ship(name='Asa')\n", untrapped.stderr


def test_mmap(runtime, data):
    source = """
import mmap
with open("note.txt", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
    mapped[:2] = b"IN"
with open("note.txt", "rb") as file:
    place = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ).find(b"Ns")
place, mmap.mmap(-1, 2).read()
"""
    assert value_of(runtime, source) == (1, b"\0\0")
    assert (data / "note.txt").read_text() == "INside"
    untrapped = on_a_kernel_without("traps", CAPSAND, "run", "--data", data, "-c", source)
    assert "trap system calls" in untrapped.stderr


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("ctypes.string_at(8)", "Segmentation fault"),
        ("os.abort()", "Aborted"),
        ("os._exit(7)", "status 7"),
        ("os.write(2, b'no kernel for this CPU'); os.abort()", "no kernel for this CPU"),
        ("threading.Thread(target=os.abort).start()", "Aborted"),
    ],
)
def test_a_worker_that_dies_says_why(source, said, unrestricted):
    outcome = unrestricted.run(f"import ctypes, os, threading\nprint('before')\n{source}")
    assert (outcome.error.kind, outcome.stdout) == ("crash", "before\n")
    assert said in outcome.text()
