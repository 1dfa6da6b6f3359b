"""Real programs do their usual work under the default limits. `make libraries` runs these."""

import shutil

import pytest
from helpers import SHARED, value_of

from capsand.runtime import SandboxRuntime

WORD = "printf '# Report\\n\\nTotal 42' | pandoc -o a.docx"
PROGRAMS = {
    "bash": (
        "a=(c b); printf '%s\\n' ${a[@]} | sort | tee a | cat <(true) - >/dev/null;"
        "tar czf a.tgz a; tar xzOf a.tgz",
        "b\nc\n",
    ),
    "dash": ("dash -c 'seq 99 | xargs -P4 -n9 echo | wc -w; find . -name x -exec rm {} +'", "99\n"),
    "python": (
        "echo 'def test(tmp_path): assert tmp_path.is_dir()' > test_a.py;"
        "python -m pytest -q | grep -o '1 passed'; pytest -q | grep -o '1 passed'",
        "1 passed\n" * 2,
    ),
    "git": (
        "g='git -c user.name=a -c user.email=a@example.com';"
        "git init -qb main r; cd r; echo 1 > a; git add a; $g commit -qm one;"
        "git gc -q; git clone -q . ../c; cd ../c; echo 2 >> a;"
        "git diff --numstat; git fsck; git log --format=%s",
        "1\t0\ta\none\n",
    ),
    "make gcc g++": (
        """echo 'int puts(const char*); int main(int c, char** v) { puts(v[0]); }' > a.c
        printf '#include <iostream>\\nint main() { std::cout << 42; }' > b.cpp
        printf 'all: a b\\n\\t./a && /data/b\\n' > Makefile; make -sj2""",
        "./a\n42",
    ),
    "node": (
        """node -e 'require("fs").promises.writeFile("a", "42").then(() =>
        process.stdout.write(require("child_process").execSync("cat a")))'""",
        "42",
    ),
    "ffmpeg": (
        "ffmpeg -v error -f lavfi -i testsrc=d=1 a.mp4;"
        "ffprobe -v error -show_entries stream=nb_frames -of csv a.mp4",
        "stream,25\n",
    ),
    "pandoc": (f"{WORD}; pandoc a.docx -t plain", "Report\n\nTotal 42\n"),
    "dot": ("echo 'digraph { a -> b }' | dot -Tpng -o a.png; head -c4 a.png | tail -c3", "PNG"),
    "pandoc soffice pdftotext pdftoppm tesseract": (
        f"{WORD}; soffice --headless --convert-to pdf a.docx >/dev/null 2>&1;"
        "pdftotext a.pdf - | grep Total;"
        "pdftoppm -png -singlefile a.pdf a; tesseract a.png - 2>/dev/null | grep Total; ls -A",
        "Total 42\nTotal 42\na.docx\na.pdf\na.png\n",
    ),
}


@pytest.mark.parametrize("names", PROGRAMS)
def test_a_program_does_its_work(names, tmp_path):
    for name in set(names.split()) - {"python"}:
        if not shutil.which(name, path="/usr/bin:/bin"):
            pytest.skip(f"{name} is not installed")
    line, printed = PROGRAMS[names]
    outcome = SandboxRuntime(tmp_path, programs=True, modules=["pytest"]).exec(line, seconds=180)
    assert (outcome.error, outcome.stdout, outcome.stderr) == (None, printed, "")


@pytest.mark.parametrize(
    "script", sorted(SHARED.glob("processes/*.py")), ids=lambda path: path.stem
)
def test_a_public_script(script, tmp_path):
    *header, cell = (source := script.read_text()).split("\n", 2)
    modules, programs = (line.split()[2:] for line in header)
    is_a_cell = script.name.startswith("cell_")
    with SandboxRuntime(
        tmp_path, modules=modules, programs=bool(programs), notebook=is_a_cell
    ) as runtime:
        outcome = runtime.run(cell if is_a_cell else source, seconds=120)
    assert (outcome.error, outcome.stdout) == (None, script.with_suffix(".out").read_text())


def test_four_forked_workers_with_pandas_fit_the_default_limit(tmp_path):
    source = """
import time
import numpy as np, pandas as pd
from multiprocessing import Pool
table = pd.DataFrame({"key": np.arange(2_000_000) % 7, "n": 1})
def total(key):
    time.sleep(0.2)
    return int(table.groupby("key").n.sum()[key])
with Pool(4) as pool:
    totals = pool.map(total, range(7))
sum(totals)
"""
    assert value_of(SandboxRuntime(tmp_path, modules=["pandas"]), source) == 2_000_000


def test_a_fork_copies_numpys_generator_and_a_new_run_does_not(tmp_path):
    source = """
import os, numpy as np
os.fork() or os._exit(np.random.randint(256))
os.wait()[1] >> 8 == np.random.randint(256), np.random.random()
"""
    runtime = SandboxRuntime(tmp_path, modules=["numpy"])
    first, second = value_of(runtime, source), value_of(runtime, source)
    assert (first[0], second[0], first[1] == second[1]) == (True, True, False)


def test_psutil_sees_the_runs_own_processes(tmp_path):
    source = """
import os, psutil, time
child, me = os.fork() or time.sleep(99), psutil.Process()
found = psutil.Process(child)
found.kill()
(
    sorted(psutil.pids()) == sorted([me.pid, child]), me.children() == [found], found.wait(),
    me.memory_full_info().uss > 0, me.cwd(), me.num_threads() > 0, sum(me.cpu_times()) >= 0,
    psutil.virtual_memory().total >> 20, psutil.cpu_count() == os.cpu_count(),
    psutil.cpu_percent(0.02),
)
"""
    found = value_of(SandboxRuntime(tmp_path, modules=["psutil"]), source)
    assert found == (True, True, -9, True, "/data", True, True, 512, True, 0)
