"""Which installed packages a name in `modules=` brings."""

import subprocess
import sys

import pytest

from capsand.runtime.runs.packages import find_packages


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def install(name, *requirements):
        (tmp_path / f"{name}.py").touch()
        (metadata := tmp_path / f"{name}-1.dist-info").mkdir()
        (metadata / "RECORD").write_text(f"{name}.py,,\n")
        lines = [f"Name: {name}", "Version: 1", *(f"Requires-Dist: {r}" for r in requirements)]
        (metadata / "METADATA").write_text("\n".join(lines))

    return install


def brought_by(name):
    return set(find_packages((name,)).importable) - {name}


def test_markers_decide(install):
    lines = {
        "plain_one": "Plain.One (>=1)",
        "here": f"here; sys_platform == '{sys.platform}'",
        "either": "either; extra == 'fast' or python_version >= '3'",
        "elsewhere": "elsewhere; sys_platform == 'win32'",
        "backport": "backport; python_version < '3.8'",
        "optional": "optional; 'fast' == extra",
    }
    for name in lines:
        install(name)
    install("ship", *lines.values(), "not_installed")
    assert brought_by("ship") == {"plain_one", "here", "either"}


@pytest.mark.parametrize("lines", [("hull", "hull[Big_Sails]"), ("hull[Big_Sails]", "hull")])
def test_an_extra_that_is_asked_for_is_followed(install, lines):
    install("ship", *lines)
    install("hull", "ship", "sails; extra == 'big-sails'", "oars; extra == 'rowing'")
    install("sails", "rope; extra == 'big-sails'")
    install("oars")
    install("rope")
    assert brought_by("ship") == {"hull", "sails"}


def test_a_line_that_does_not_parse_still_brings_its_package(install):
    install("ship", "hull>dev", "oars>dev; extra == 'rowing'", "???")
    install("hull")
    install("oars")
    assert brought_by("ship") == {"hull"}


def test_importing_the_runtime_does_not_load_packaging():
    source = "import sys, capsand.runtime; sys.exit('packaging' in sys.modules)"
    subprocess.run([sys.executable, "-c", source], check=True)
