"""These tests need the extra `plugins`, which `make plugins` installs in a venv of its own."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from helpers import PROJECT

# The frameworks can download tokenizers and send traces. An attempt must fail before it is made.
OFFLINE = """
import socket, sys

def refuse_the_network(event, arguments):
    is_connection = event == "socket.connect" and arguments[0].family != socket.AF_UNIX
    if is_connection or event == "socket.getaddrinfo":
        raise SystemExit(f"A test must not use the network: {event}{arguments}")

sys.addaudithook(refuse_the_network)
"""


def pytest_configure(config):
    """Child Pythons are offline too, and Inspect keeps its traces out of the user's home."""
    home = tempfile.TemporaryDirectory()
    config.add_cleanup(home.cleanup)
    Path(home.name, "sitecustomize.py").write_text(OFFLINE)
    os.environ.update(dict.fromkeys(("PYTHONPATH", "XDG_DATA_HOME", "XDG_CACHE_HOME"), home.name))
    os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")
    exec(OFFLINE, {})


@pytest.fixture
def docs_under(tmp_path):
    """Gives a function from a heading, on whichever page it is, to its code blocks by language."""
    shutil.copytree(PROJECT / "examples/data", tmp_path / "data")
    pages = "\n".join(page.read_text() for page in PROJECT.glob("docs/*.md"))

    def blocks(heading):
        (section,) = re.findall(rf"(?ms)^## {heading}\n(.*?)(?=^##? \w|\Z)", pages)
        return dict(re.findall(r"(?s)```(\w+)\n(.*?)```", section))

    return blocks
