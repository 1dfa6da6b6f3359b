# modules: pytest
import contextlib
import io
from pathlib import Path

import pytest

Path("prices.py").write_text("def total(items):\n    print('adding')\n    return sum(items)\n")
Path("conftest.py").write_text("import pytest\n@pytest.fixture\ndef items():\n    return [1, 2]\n")
Path("test_prices.py").write_text("""
import pytest
import prices

def test_prints(items, capsys):
    prices.total(items)
    assert capsys.readouterr().out == "adding\\n"

def test_saves(tmp_path):
    (tmp_path / "a.txt").write_text("1")
    assert [path.name for path in tmp_path.iterdir()] == ["a.txt"]

def test_patched(monkeypatch):
    monkeypatch.setattr(prices, "total", len)
    assert prices.total([5]) == 1

@pytest.mark.parametrize("wanted", [3, 4])
def test_total(items, wanted):
    assert prices.total(items) == wanted

def test_raises():
    with pytest.raises(TypeError):
        prices.total(None)
""")
with contextlib.redirect_stdout(io.StringIO()) as report:
    # A package that was loaded ahead, such as zarr, may be a plugin too.
    status = pytest.main(["-q", "-W", "ignore::pytest.PytestAssertRewriteWarning"])
lines = report.getvalue().splitlines()
print(
    int(status),
    [line for line in lines if line.startswith("E       assert")],
    lines[-1].split(" in ")[0],
)
