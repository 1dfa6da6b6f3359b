"""The fork server loads a fixed set of modules, and scripts can't tell but by the time saved."""

import pytest
from helpers import failure_of, value_of
from waiting import eventually

from capsand.runtime import Limits, SandboxRuntime

LAST = "multiprocessing.dummy"


def has_loaded(runtime, name):
    return value_of(runtime, "import sys\nname in sys.modules", name=name)


@pytest.fixture
def loaded(unrestricted):
    eventually(lambda: has_loaded(unrestricted, LAST))
    return unrestricted


def test_no_script_chooses_what_later_workers_have(loaded):
    assert has_loaded(loaded, "asyncio")
    for _ in range(10):
        assert value_of(loaded, "import colorsys, sys\n'colorsys' in sys.modules")
        assert not has_loaded(loaded, "colorsys")


def test_what_the_server_loads_later_is_not_taken_from_a_script_s_memory(loaded, data):
    runtime = SandboxRuntime(data, limits=Limits(memory_mb=16))
    assert value_of(runtime, "len(bytearray(14 << 20))") == 14 << 20
    assert failure_of(runtime, "len(bytearray(20 << 20))").kind == "memory"


def test_buffered_log_records_are_written_at_the_end(loaded, runtime):
    outcome = runtime.run(
        "import logging, logging.handlers, sys\n"
        "held = logging.handlers.MemoryHandler(100, target=logging.StreamHandler(sys.stdout))\n"
        "logging.getLogger().addHandler(held)\nlogging.warning('late')\nprint('first')"
    )
    assert outcome.stdout == "first\nlate\n"


def test_a_temporary_folder_is_removed_at_the_end(loaded, runtime):
    outcome = runtime.run("import tempfile\nfolder = tempfile.TemporaryDirectory()")
    assert (outcome.ok, outcome.changes) == (True, [])


def test_a_named_package_brings_its_usual_submodules(data):
    pytest.importorskip("PIL")
    runtime = SandboxRuntime(data, modules=["PIL"], restricted=False)
    assert has_loaded(runtime, "PIL.ImageDraw")
    assert has_loaded(runtime, "PIL.JpegImagePlugin")
    assert has_loaded(runtime, LAST)
