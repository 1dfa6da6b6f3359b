"""The fork server loads a fixed set of modules, and scripts can't tell but by the time saved."""

import gzip
import time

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


def test_a_log_record_s_relative_time_counts_from_the_run_s_start(loaded, runtime):
    began = time.time()
    milliseconds = value_of(runtime, "import logging\nlogging.makeLogRecord({}).relativeCreated")
    assert 0 <= milliseconds <= 1000 * (time.time() - began)


def test_buffered_log_records_are_written_at_the_end(loaded, runtime):
    outcome = runtime.run(
        "import logging, logging.handlers, sys\n"
        "held = logging.handlers.MemoryHandler(100, target=logging.StreamHandler(sys.stdout))\n"
        "logging.getLogger().addHandler(held)\nlogging.warning('late')\nprint('first')"
    )
    assert outcome.stdout == "first\nlate\n"


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_failed_script_s_database_is_closed(mode, loaded, runtime, data):
    source = (
        f"import sqlite3\ndb = sqlite3.connect('a.db')\ndb.execute('pragma journal_mode={mode}')\n"
        "db.execute('create table t(a)')\ndb.execute('insert into t values (1)')\n1 / 0"
    )
    assert "ZeroDivisionError" in failure_of(runtime, source).message
    assert [path.name for path in data.glob("a.db*")] == ["a.db"]


def test_a_failed_script_s_compressed_log_is_left_whole(loaded, runtime, data):
    (data / "log.gz").write_bytes(gzip.compress(b"old\n"))
    failure_of(runtime, "import gzip\nlog = gzip.open('log.gz', 'at')\nlog.write('new\\n')\n1 / 0")
    assert gzip.decompress((data / "log.gz").read_bytes()) == b"old\nnew\n"


def test_an_exception_that_nothing_awaited_is_told_at_the_end(loaded, runtime):
    source = "import asyncio\nf = asyncio.new_event_loop().create_future()\n"
    assert "ValueError: lost" in runtime.run(source + "f.set_exception(ValueError('lost'))").stderr


@pytest.mark.parametrize("kind", ["TemporaryDirectory", "NamedTemporaryFile"])
@pytest.mark.parametrize("is_ok", [True, False])
def test_what_is_temporary_is_removed_at_the_end(kind, is_ok, loaded, runtime, data):
    outcome = runtime.run(f"import tempfile\nheld = tempfile.{kind}()\nassert {is_ok}")
    assert (outcome.ok, [*data.glob("tmp*")]) == (is_ok, [])


def test_a_named_package_brings_its_usual_submodules(data):
    pytest.importorskip("PIL")
    runtime = SandboxRuntime(data, modules=["PIL"], restricted=False)
    assert has_loaded(runtime, "PIL.ImageDraw")
    assert has_loaded(runtime, "PIL.JpegImagePlugin")
    assert has_loaded(runtime, LAST)
