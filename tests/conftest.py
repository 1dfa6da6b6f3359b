import os
import signal
import tempfile
from pathlib import Path

import pytest
from make_report import report

from capsand.runtime import SandboxRuntime
from capsand.runtime.runs import interpreter


def pytest_configure(config):
    """A shell's background job ignores Ctrl-C, and so would the hosts that tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # DSPy reads these as it is imported. It must fetch no price list, and leave no cache behind.
    cache = tempfile.TemporaryDirectory()
    config.add_cleanup(cache.cleanup)
    os.environ.update(DSPY_CACHEDIR=cache.name, LITELLM_LOCAL_MODEL_COST_MAP="True")


@pytest.fixture
def data(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    (folder / "report.pdf").write_bytes(report())
    (folder / "note.txt").write_text("inside")
    return folder


@pytest.fixture
def secret(tmp_path):
    """A file of the host, beside the data directory."""
    path = tmp_path / "secret.txt"
    path.write_text("outside")
    return path


@pytest.fixture
def elsewhere():
    """A folder of the host that a script's path can name. One under /tmp leads to its scratch."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


@pytest.fixture
def runtime(data):
    with SandboxRuntime(data) as runtime:
        yield runtime


@pytest.fixture
def unrestricted(data):
    with SandboxRuntime(data, restricted=False) as runtime:
        yield runtime


@pytest.fixture(params=["kernel", "process"])
def isolation(request):
    """Each has its own door to files: trapped system calls, and messages."""
    return request.param


@pytest.fixture
def long_grace(monkeypatch):
    """A step that is out of time has half a second to unwind, too little on a crowded machine."""
    grace_for = interpreter.grace_for
    monkeypatch.setattr(interpreter, "grace_for", lambda task: 40 * grace_for(task))


@pytest.fixture
def in_supervisors(monkeypatch):
    """Gives a function that takes code, which this test's supervisors then run as they start."""
    from booting import supervisors_run

    return lambda code: supervisors_run(code, monkeypatch.setattr)


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    from library import fill

    return fill(tmp_path_factory.mktemp("library") / "data")


@pytest.fixture(scope="module")
def server(library):
    from mcp_client import serving

    with serving(library) as server:
        yield server
