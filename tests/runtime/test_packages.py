import io
import os
import struct
import sys

import pytest
from helpers import CAPSAND, failure_of, needs_landlock, on_a_kernel_without, python, value_of
from PIL import Image

from capsand.runtime import Limits, SandboxRuntime

pytestmark = needs_landlock
SCIENCE = ["numpy", "pandas", "matplotlib"]
# What lies under the host's /tmp is not found, since a script has a /tmp of its own.
REFUSALS = ("PermissionError", "FileNotFoundError", "OSError: Cannot save file into a non-existent")
IMPORTS = "import numpy as np, pandas as pd, matplotlib.pyplot as plt\n"


@pytest.fixture
def science(data):
    (data / "a.csv").write_text("\ufeffcity,n\nZürich,1\nOslo,2\nZürich,3\n")
    return SandboxRuntime(data, modules=SCIENCE)


def test_tables_and_arrays_reach_the_data_directory(science, data):
    source = """
sums = pd.read_csv("a.csv").groupby("city")["n"].sum()
sums.to_csv("sums.csv")
sums.to_csv("sums.csv.gz")
sums.to_json("sums.json")
np.save("m.npy", np.eye(2)), np.savez("m.npz", m=np.eye(2)), np.savetxt("m.txt", np.eye(2))
loaded = np.load("m.npy") + np.load("m.npz")["m"] + np.loadtxt("m.txt")
print(pd.read_csv("sums.csv.gz").query("n > 2").city.item(), end=" ")
print(pd.read_json("sums.json", typ="series").sum())
np.linalg.inv(loaded * 2 / 3), sums.to_dict(), np.fft.fft([1, 1]).real, sums.max()
"""
    outcome = science.run(IMPORTS + source)
    assert outcome.value == ([[0.5, 0], [0, 0.5]], {"Oslo": 2, "Zürich": 4}, [2, 0], 4), outcome
    assert (outcome.stdout, outcome.warnings) == ("Zürich 6\n", [])
    assert (data / "sums.csv").read_text() == "city,n\nOslo,2\nZürich,4\n"


def test_dates_and_missing_values_leave_as_what_they_are(science):
    source = "str(x) for x in pd.to_datetime(['2026-01-02', None])"
    dates = "pd.to_datetime(['2026-01-02']).as_unit('ns')"
    value = value_of(science, f"{IMPORTS}[{source}], pd.NaT, {dates}.to_numpy(), {dates}[0]")
    assert value[1] == "NaT"
    assert [str(value[2][0]), str(value[3])] == ["2026-01-02 00:00:00"] * 2
    assert value_of(science, IMPORTS + "np.longdouble(1.5), np.ma.array([1, 2], mask=[0, 1])") == (
        1.5,
        [1, None],
    )


def test_charts_are_saved_and_shown(science, data):
    source = """
pd.read_csv("a.csv").plot.bar(x="city", figsize=(4, 3), title="Größe $x^2$", color="red")
plt.tight_layout()
for name in ["a.png", "a.svg", "a.pdf", "a.jpg"]:
    plt.savefig(name)
plt.style.use("ggplot")
plt.figure(figsize=(2, 1)).add_subplot(projection="3d").set_title("bold", weight="bold")
plt.show()
plt.show()
fs.openPDF("a.pdf").unwrap().pageText(1)
"""
    outcome = science.run(IMPORTS + source)
    assert outcome.ok, outcome.text()
    assert "Zürich" in outcome.value
    assert "Größe" in outcome.value
    assert (outcome.files, outcome.warnings) == (["a.png", "a.svg", "a.pdf", "a.jpg"], [])
    assert [struct.unpack(">II", png[16:24]) for png in outcome.images] == [(400, 300), (200, 100)]
    colours = Image.open(io.BytesIO(outcome.images[0])).convert("RGB").getcolors(1 << 16)
    assert sorted(colours)[-2][1] == (255, 0, 0)
    assert Image.open(io.BytesIO((data / "a.png").read_bytes())).size == (400, 300)


def test_they_are_loaded_once_and_a_run_inherits_nothing_else(data):
    runtime = SandboxRuntime(data, modules=SCIENCE, restricted=False)
    source = """
import os, stat, sys
loaded = {"numpy", "pandas", "matplotlib.pyplot"} <= sys.modules.keys()
import numpy as np, matplotlib.pyplot as plt
def is_open(number):
    try: return bool(os.fstat(number))
    except OSError: return False
found = loaded, dict(os.environ), [*filter(is_open, range(4, 96))], plt.get_fignums()
plt.plot([1])
found, np.random.rand(), np.random.default_rng().random()
"""
    found, *numbers = zip(*(value_of(runtime, source) for _ in range(6)), strict=True)
    assert found == ((True, {}, [], []),) * 6
    assert [len(set(drawn)) for drawn in numbers] == [6, 6]
    seeded = IMPORTS + "np.random.seed(1); np.random.rand()"
    assert value_of(runtime, seeded) == value_of(runtime, seeded)


def test_the_boundary_and_the_limits_are_the_same(data, secret):
    runtime = SandboxRuntime(data, modules=SCIENCE, restricted=False, limits=Limits(memory_mb=64))
    for use in ["pd.read_csv(path)", "np.fromfile(path)", "pd.Series([1]).to_csv(path)"]:
        assert failure_of(runtime, IMPORTS + use, path=str(secret)).message.startswith(REFUSALS)
        assert runtime.run(IMPORTS + use, inputs={"path": "note.txt"}).ok
    assert secret.read_text() == "outside"
    assert failure_of(runtime, "open(path)", path=pytest.__file__).message.startswith(REFUSALS)
    assert "No module" in failure_of(runtime, "import pytest").message
    assert failure_of(runtime, IMPORTS + "np.ones(100 << 17)").kind == "memory"
    assert value_of(runtime, IMPORTS + "(np.ones((900, 900)) @ np.ones((900, 900)))[0, 0]") == 900


def test_no_message_names_where_they_are_installed(science):
    outcome = science.run(IMPORTS + "np.mean([])\npd.read_csv('a.csv')['cty']")
    assert "line 2: RuntimeWarning: Mean of empty slice" in outcome.warnings[0]
    assert [call.paths for call in outcome.calls if call.name == "fs.stat"] in ([], [("a.csv",)])
    for source in ["from pandas import nothing", "plt.style.use('no')", "np.nothing"]:
        assert sys.prefix not in science.run(IMPORTS + source).text() + outcome.text()


def test_the_policy_still_holds_for_the_script(science):
    assert failure_of(science, IMPORTS + "np.sum.__globals__").kind == "policy"
    assert failure_of(science, IMPORTS + "plt.sys._getframe").kind == "policy"
    assert (
        failure_of(science, "from matplotlib import subprocess\nsubprocess.run('ls')").kind
        == "policy"
    )
    assert "matplotlib" in failure_of(science, "import scipy").message


def test_a_package_brings_what_it_depends_on_and_no_more(data, runtime):
    only = SandboxRuntime(data, modules=["pandas"])
    assert value_of(only, "import numpy, dateutil.parser\nnumpy.arange(2)") == [0, 1]
    assert failure_of(only, "import matplotlib").kind == "policy"
    assert failure_of(runtime, "import pandas").kind == "policy"


def test_other_kinds_of_name(data):
    runtime = SandboxRuntime(data, modules=["Pillow", "pickle"])
    source = "import pickle\nfrom PIL import Image\nImage.new('L', (2, 1)).save('a.png')\n"
    assert value_of(runtime, source + "pickle.loads(pickle.dumps(Image.open('a.png').size))") == (
        2,
        1,
    )


def test_a_module_of_the_applications_is_readable_alone(data, tmp_path):
    # Where `__main__` has no file, libraries act as at a prompt: DuckDB prints progress bars.
    (tmp_path / "helpful.py").write_text(
        "import __main__\nanswer = 42 * hasattr(__main__, '__file__')"
    )
    (tmp_path / "broken.py").write_text("raise RuntimeError('no GPU')")
    (tmp_path / "settings.py").write_text("key = 1")
    host = """
import sys
from capsand.runtime import SandboxRuntime
runtime = SandboxRuntime(sys.argv[1], modules=["helpful"], restricted=False)
print(runtime.run("import helpful; helpful.answer").value, "helpful" in sys.modules)
print(runtime.run("open(helpful)", inputs={"helpful": sys.argv[2]}).error.message)
SandboxRuntime(sys.argv[1], modules=["broken"])
"""
    result = python(host, data, tmp_path / "settings.py", cwd=tmp_path, env=os.environ)
    assert result.stdout.startswith(tuple(f"42 False\n{refusal}" for refusal in REFUSALS))
    assert "'broken' in modules could not be imported. RuntimeError: no GPU" in result.stderr


def test_a_package_that_cannot_be_had_is_an_error_at_once(data):
    with pytest.raises(ValueError, match="'no_such_package', which is not installed"):
        SandboxRuntime(data, modules=["numpy", "no_such_package"])
    with pytest.raises(TypeError, match="list"):
        SandboxRuntime(data, modules="numpy")
    without = on_a_kernel_without("landlock", CAPSAND, "run", "--allow", "numpy", "-c", "1")
    assert (without.returncode, "needs Landlock" in without.stderr) == (3, True)


def test_they_work_under_process_isolation(data):
    loose = SandboxRuntime(data, modules=SCIENCE, isolation="process")
    outcome = loose.run(IMPORTS + "pd.Series([1]).to_csv('a'); pd.read_csv('a').plot(); plt.show()")
    assert (outcome.error, len(outcome.images)) == (None, 1)
