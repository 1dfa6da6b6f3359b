"""A private name that the standard library drops costs one feature, and never the runtime."""

import ast
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from capsand.sandbox import cpython

AT_EXIT = "import atexit\natexit.register(print, 'bye')\nprint('hello')"
WITHOUT_PRIVATE_NAMES = """
import atexit, signal, sys
del atexit._clear, atexit._run_exitfuncs, sys.modules["_signal"]
"""
HOST = """
import sys
from capsand.runtime import Limits, SandboxRuntime
from capsand.runtime.runs import interpreter
from capsand.sandbox.host import launcher

folder, script, first = sys.argv[1:]
interpreter.grace_for = lambda task: 2  # to report its line on a crowded machine
launcher._BOOT = first + launcher._BOOT
print(SandboxRuntime(folder).run(script).text().split())
stopped = SandboxRuntime(folder, limits=Limits(seconds=1)).run("while True: pass").error
print(stopped.kind, stopped.line)
"""


@pytest.mark.parametrize(
    ("first", "printed"),
    [("", ["hello", "bye"]), (WITHOUT_PRIVATE_NAMES, ["hello"])],
    ids=["with", "without"],
)
def test_scripts_run_and_stop_whether_or_not_the_private_names_exist(first, printed, data):
    command = [sys.executable, "-c", HOST, data, AT_EXIT, first]
    host = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert host.stdout == f"{printed}\ntimeout 1\n", host.stderr


def test_dataclasses_without_the_private_test_is_left_alone():
    dataclasses = SimpleNamespace()
    cpython.let_dataclasses_accept(dataclasses, lambda module: module)
    assert vars(dataclasses) == {}


@pytest.mark.parametrize("is_taken", [True, False])
def test_a_lock_is_freed_without_the_private_method(is_taken):
    lock = threading.Lock()
    if is_taken:
        lock.acquire()
    cpython.free_after_fork(SimpleNamespace(release=lock.release))
    assert not lock.locked()


def test_a_forward_reference_without_the_private_fields_has_no_origin():
    assert cpython.origin_of(object()) == (None, None)


def private_names_in(path):
    """Private modules of the standard library that it imports, and private names of public ones."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    used = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    for node in nodes:
        match node:
            case ast.ImportFrom(module, aliases, 0):
                used.update(f"{module}.{alias.name}" for alias in aliases)
            case ast.Attribute(ast.Name(name), attribute) if name in used:
                used.add(f"{name}.{attribute}")
    return {
        name
        for name in used
        if name.split(".")[0] in sys.stdlib_module_names
        if any(part.startswith("_") and not part.endswith("__") for part in name.split("."))
    }


def test_no_other_file_uses_a_private_name():
    project = Path(cpython.__file__).parent.parent
    documented = {"ctypes._Pointer", "os._exit", "sys._getframe"}
    documented |= {"_thread", "_thread.start_new_thread"}
    found = {
        name: path.name
        for folder in ("capabilities", "runtime", "sandbox")
        for path in (project / folder).rglob("*.py")
        if path != Path(cpython.__file__)
        for name in private_names_in(path)
    }
    assert found.keys() == documented, found
