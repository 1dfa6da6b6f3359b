import pytest
from websites import only_loopback, website


@pytest.fixture(autouse=True)
def names(monkeypatch):
    return only_loopback(monkeypatch)


@pytest.fixture
def site():
    with website() as site:
        yield site


@pytest.fixture
def other(site):
    """A second site, on the same port of another loopback address."""
    with website("127.0.0.2", site.port) as other:
        yield other
