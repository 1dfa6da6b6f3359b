import functools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from capsand.capabilities.core import documents_extra
from capsand.capabilities.ocr.engine import default_engine
from capsand.sandbox.server.linux import landlock

PROJECT = Path(__file__).parents[2]
SHARED = PROJECT.parent / "shared"
CAPSAND = str(Path(sys.executable).with_name("capsand"))
_OF_EXTRAS = ", ocr" * bool(default_engine("kernel"))
_OF_EXTRAS += ", excelReader, wordReader, image" * documents_extra.is_installed()
GRANTED = f"Granted: stdout, fs, pdfReader{_OF_EXTRAS}."

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public test files are absent")
needs_documents = pytest.mark.skipif(not documents_extra.is_installed(), reason="needs the extra")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root may look inside a worker")
needs_landlock = pytest.mark.skipif(not landlock.abi(), reason="this kernel has no Landlock")
_TRY_TRAPS = "from capsand.sandbox.server.linux import trapping; exit(not trapping.is_possible())"


@functools.cache
def can_trap():
    return python(_TRY_TRAPS).returncode == 0


def value_of(runtime, source, **inputs):
    outcome = runtime.run(source, inputs=inputs)
    assert outcome.ok, outcome.text()
    return outcome.value


def failure_of(runtime, source, **inputs):
    outcome = runtime.run(source, inputs=inputs)
    assert not outcome.ok, outcome.text()
    assert value_of(runtime, "1 + 1") == 2  # the runtime is none the worse
    return outcome.error


def warnings_of(outcome):
    """Without the one that each run under process isolation has."""
    return [warning for warning in outcome.warnings if not warning.startswith("isolation=")]


def python(source, *arguments, **options):
    command = [sys.executable, "-c", source, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def on_a_kernel_without(features, *command):
    """Run a command under a real filter that hides the named features of the kernel."""
    launcher = [sys.executable, str(Path(__file__).with_name("older_kernel.py")), features]
    return subprocess.run([*launcher, *command], capture_output=True, text=True, cwd=PROJECT)


def tree(folder):
    """Every name under a folder, with each file's bytes."""
    return {
        str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }
