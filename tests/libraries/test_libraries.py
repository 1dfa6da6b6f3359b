"""Scripts that use libraries do what they do under CPython. `make libraries` runs these.

A script's first line names its `modules`.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import CAPSAND, SHARED

from capsand.runtime import SandboxRuntime
from capsand.runtime.runs import script_pool

OURS = sorted(Path(__file__).with_name("scripts").glob("*.py"))
PUBLIC = sorted(SHARED.glob("libraries/*.py"))
# Scripts write no bytecode, and their temporary files lie in the data directory.
PASSING = re.compile("__pycache__|^pytest-of-")
# A full log of calls, and what tqdm, unittest and PyTables write to stderr.
EXPECTED = re.compile(
    r"Only the first \d+ calls|stderr: .*(it/s|\nRan \d+ test|PickleSecurityWarning)", re.DOTALL
)
SECONDS = 120  # on a crowded machine


def modules_of(script):
    return script.read_text().splitlines()[0].split()[2:]


def files_in(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(str(path) for path in paths if not PASSING.search(str(path)))


@pytest.fixture(scope="module", params=OURS + PUBLIC, ids=lambda script: script.stem)
def case(request, tmp_path_factory):
    """A script, its standard input, what CPython prints, and the files that it leaves if known."""
    script = request.param
    if script in PUBLIC:
        given = script.with_suffix(".in")
        stdin = given.read_text() if given.exists() else ""
        return script, stdin, script.with_suffix(".out").read_text(), None
    folder = tmp_path_factory.mktemp("cpython")
    cache = tmp_path_factory.mktemp("numba")  # or it would write beside the script
    environment = {"LANG": "C.UTF-8", "PYTHONPATH": folder, "NUMBA_CACHE_DIR": cache}
    options = {"cwd": folder, "env": environment}
    plain = subprocess.run([sys.executable, script], capture_output=True, text=True, **options)
    assert (plain.returncode, bool(plain.stdout)) == (0, True), plain.stderr
    return script, "", plain.stdout, files_in(folder)


def compare(outcome, folder, case):
    _, _, printed, files = case
    assert not outcome["error"], outcome["error"]["traceback"] + outcome["error"]["message"]
    assert outcome["stdout"] == printed
    assert [each for each in outcome["warnings"] if not EXPECTED.match(each)] == []
    assert files in (None, files_in(folder))


def test_with_only_its_own_packages_named(case, tmp_path):
    script, stdin, _, _ = case
    command = [CAPSAND, "run", script, "--json", "--stdin", "-", "--data", tmp_path]
    command += [f"--timeout={SECONDS}", *(f"--allow={name}" for name in modules_of(script))]
    host = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert host.stdout, host.stderr
    compare(json.loads(host.stdout), tmp_path, case)


def test_with_every_package_named_on_a_large_machine(case, tmp_path, monkeypatch):
    monkeypatch.setattr(script_pool, "usable_cores", lambda: 64)
    script, stdin, _, _ = case
    modules = sorted({name for each in OURS + PUBLIC for name in modules_of(each)})
    with SandboxRuntime(tmp_path, modules=modules) as runtime:
        outcome = runtime.run(script.read_text(), stdin=stdin, seconds=SECONDS)
    compare(outcome.to_dict(), tmp_path, case)
