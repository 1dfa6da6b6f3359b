"""A notebook's shell escapes and magics print what IPython's do, or fail the cell."""

import re

import pytest
from family import needs_programs
from helpers import failure_of

from capsand.runtime import SandboxRuntime

pytestmark = needs_programs


@pytest.fixture
def notebook(data):
    with SandboxRuntime(data, notebook=True, programs=True, modules=["attrs"]) as runtime:
        yield runtime


@pytest.mark.parametrize(
    ("cells", "printed"),
    [
        (["n = 2\nfor x in 'ab':\n    !echo {x * n} $n '$n' \\\n      >&2"], "aa 2 $n\nbb 2 $n\n"),
        (["!echo $HOME {n}; exit 3\nprint(_exit_code)"], "/data {n}\n3\n"),
        (["!echo a b | awk '{print $2}'"], "b\n"),
        (["found = !printf 'a\\nb\\n'\nprint(found, found.s)"], "['a', 'b'] a b\n"),
        (["\n%%bash\nfor n in 1 2; do\n  echo $n\ndone"], "1\n2\n"),
        (
            ["%%writefile a.txt\n  one", "%%writefile -a a.txt\ntwo\n", "%cat a.txt"],
            "Writing a.txt\nAppending to a.txt\n  one\ntwo\n",
        ),
        (
            [
                "%%writefile j.py\nimport sys\nn = __name__, sys.argv",
                "%run j.py -x 'a b'\nprint(n)",
            ],
            "Writing j.py\n('__main__', ['j.py', '-x', 'a b'])\n",
        ),
        (["%cd /tmp", "!pwd\n%cd -\nhere = %pwd\nprint(here)"], "/tmp\n/tmp\n/data\n/data\n"),
        (
            ["%env A=1 2\n%env B 3\na = %env A\nprint(a)\n!echo $B"],
            "env: A=1 2\nenv: B=3\n1 2\n3\n",
        ),
        (["%time n = 2\nm = %time n * 2\nprint(m)", "%time m + 1"], "TIME\nTIME\n4\nTIME\n5\n"),
        (["%%time\nn = 1\n!echo a\nn + 1"], "a\nTIME\n2\n"),
        (["%%capture kept\nprint(1)\n!echo 2", "print(repr(kept.stdout))"], "'1\\n2\\n'\n"),
        (
            ["%pip install -q attrs\n!pip install attrs"],
            "Requirement already satisfied: attrs\n" * 2,
        ),
        (["text = '''\n!echo a\n'''\nn = (7\n%len(text))\nprint(n)"], "7\n"),
    ],
)
def test_what_a_cell_prints(cells, printed, notebook):
    with notebook.session() as session:
        outcomes = [session.run(cell) for cell in cells]
    assert [outcome.error for outcome in outcomes] == [None] * len(cells)
    assert (
        re.sub(r"CPU times: .*\nWall time: .*", "TIME", "".join(o.stdout for o in outcomes))
        == printed
    )


def test_timeit(notebook):
    outcome = notebook.run("calls = []\n%timeit -n 2 -r 3 calls.append(1)\nlen(calls)")
    assert (outcome.value, "3 runs, 2 loops each" in outcome.stdout) == (6, True)


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        ("%%bash\nexit 2", "exit status 2"),
        ("%run absent.py", "FileNotFoundError"),
        ("%cd absent", "FileNotFoundError"),
        ("%reset -f", "%reset is not a magic here"),
        ("%%sql\nselect 1", "%%sql is not a magic here"),
        ("!pip install requests", "no network"),
    ],
)
def test_a_line_that_cannot_be_honoured_fails_the_cell(cell, said, notebook):
    failure = failure_of(notebook, "\n" + cell)
    assert (failure.line, said in failure.message) == (2, True)


def test_the_grants_and_the_policy_hold(data):
    notebook = SandboxRuntime(data, notebook=True)
    (data / "peek.py").write_text("print.__code__")
    for cell in ("!ls", "%%bash\nls", "%run peek.py", "%time print.__code__"):
        assert failure_of(notebook, cell).kind == "policy"
    outcome = notebook.run("%matplotlib inline\n%cd -q /tmp\n%pwd")
    assert (outcome.value, outcome.warnings[0][:19]) == ("/tmp", "line 1: %matplotlib")
    assert failure_of(SandboxRuntime(data), "%cd /tmp").kind == "syntax"
