import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from capsand.capabilities.ocr.engine import default_engine
from capsand.sandbox.server.linux import landlock

PROJECT = Path(__file__).parent.parent
SHARED = PROJECT.parent / "shared"
CAPSAND = str(Path(sys.executable).with_name("capsand"))
GRANTED = f"Granted: stdout, fs, pdfReader{', ocr' if default_engine('kernel') else ''}."

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public test files are absent")
needs_landlock = pytest.mark.skipif(not landlock.abi(), reason="this kernel has no Landlock")


def value_of(runtime, source, **inputs):
    outcome = runtime.run(source, inputs=inputs)
    assert outcome.ok, outcome.text()
    return outcome.value


def failure_of(runtime, source, **inputs):
    outcome = runtime.run(source, inputs=inputs)
    assert not outcome.ok, outcome.text()
    assert value_of(runtime, "1 + 1") == 2  # the runtime is none the worse
    return outcome.error


def python(source, *arguments, **options):
    command = [sys.executable, "-c", source, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def on_a_kernel_without(features, *command):
    """Run a command under a real filter that hides the named features of the kernel."""
    launcher = [sys.executable, str(PROJECT / "tests" / "older_kernel.py"), features]
    return subprocess.run([*launcher, *command], capture_output=True, text=True, cwd=PROJECT)


def process_state(pid):
    """(state, parent), or None once it is gone."""
    with contextlib.suppress(OSError):
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
        return state, int(parent)


def is_running(pid):
    state = process_state(pid)
    return state is not None and state[0] not in "ZX"


def descendants(ancestor):
    states = {int(name): process_state(name) for name in os.listdir("/proc") if name.isdigit()}
    found = [ancestor]
    for parent in found:
        found += [pid for pid, state in states.items() if state and state[1] == parent]
    return found[1:]


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


def tree(folder):
    """Every name under a folder, with each file's bytes."""
    return {
        str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }
