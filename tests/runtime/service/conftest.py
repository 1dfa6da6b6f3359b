import itertools

import pytest
from serving import serve

_NUMBERS = itertools.count()


@pytest.fixture(scope="session", autouse=True)
def needs_the_extra():
    pytest.importorskip("prometheus_client", reason="the extra `serve` is not installed")


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """With the default limits, but for time: an endless run must not end by itself."""
    with serve(tmp_path_factory.mktemp("service"), "--timeout", 600) as server:
        yield server


@pytest.fixture
def w():
    """The name of a workspace that no other test uses."""
    return f"w{next(_NUMBERS)}"
