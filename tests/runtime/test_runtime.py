import json

import attrs
import pytest
from helpers import GRANTED, failure_of, tree, value_of

from capsand.capabilities import Err, Ok, capability
from capsand.runtime import Call, Limits, SandboxRuntime

WRITES = [
    "fs.writeText('a', '')",
    "fs.writeBytes('a', b'')",
    "fs.mkdir('a')",
    "fs.remove('note.txt')",
    "fs.move('note.txt', 'a')",
    *(f"fs.openFile('note.txt', '{mode}')" for mode in ["w", "ab", "r+"]),
    "pdfReader.open('report.pdf').unwrap().pageImage(1, 'a.png', 0.1)",
]


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("", None),
        ("x = 1", None),
        ("\ufeff1\r\n2\r\n", 2),
        ("Ok(Ok(1))", Ok(1)),
        ("def runTask(): return Ok(n)\n'ignored'", 3),
        ("def runTask(n, fs): return n, fs.isFile('note.txt')", (3, True)),
        ("def runTask(n, /, other=1, *rest, stdout, k=2, **more): return n + other + k", 6),
        ("def runTask(n=0): return n + later\nlater = 1", 4),
        ("def runTask(x): return x\nrunTask(5)", 5),
        ("import asyncio\nasync def runTask(n): return await asyncio.sleep(0, n)", 3),
        ("def f() -> Result[int]: return Ok(1)\nf()", 1),
        ("vars(Image.Size(1, 2))", {"width": 1, "height": 2}),
        ("import sys\nsys.exit(0)\n1", None),
        ("import dataclasses\n@dataclasses.dataclass\nclass P:\n  x: int\n[P(1)]", [{"x": 1}]),
    ],
)
def test_the_value(source, value, runtime):
    assert value_of(runtime, source, n=3) == value


def test_run_task_is_refused_before_any_line_if_it_asks_for_too_much(runtime):
    outcome = runtime.run("print('ran')\ndef runTask(fs, network): pass")
    assert (outcome.error.kind, outcome.error.line, outcome.stdout) == ("policy", 2, "")
    assert f"'network', which is not granted. {GRANTED}" in outcome.error.message


def test_a_value_that_cannot_cross_leaves_as_its_repr(runtime):
    outcome = runtime.run("{'r': range(2), range(3): fs}")
    assert outcome.value == {"r": "range(0, 2)", "range(0, 3)": "<FileSystem>"}
    assert "range" in outcome.warnings[0]


def test_an_err_fails_the_run_with_its_code(runtime):
    returned = failure_of(runtime, "def runTask(): return Err('no luck', 'mine')")
    assert (returned.kind, returned.message, returned.code) == ("err", "no luck", "mine")
    unwrapped = failure_of(runtime, "\nfs.readText('gone').unwrap()")
    assert (unwrapped.kind, unwrapped.code) == ("err", "file_not_found")
    assert str(unwrapped) == "line 2: File not found: gone"
    caught = "try: Err('a').unwrap()\nexcept UnwrapError as error: print(error)"
    assert runtime.run(caught).stdout == "a\n"


def test_ok_and_err_are_alike_on_both_sides(runtime):
    source = """[
        (r.isOk, r.isErr, bool(r), r.unwrapOr(9), r.map(str), r == Ok(0), repr(r))
        for r in (Ok(0), Err("no"))
    ]"""
    assert value_of(runtime, source) == eval(source, {"Ok": Ok, "Err": Err})
    assert value_of(runtime, source) == [
        (True, False, True, 0, Ok("0"), True, "Ok(0)"),
        (False, True, False, 9, Err("no", "error"), False, "Err('no', code='error')"),
    ]


def test_a_traceback_has_only_the_scripts_frames(runtime):
    failure = failure_of(runtime, "import json\ndef parse():\n    json.loads('{')\nparse()")
    assert (failure.kind, failure.line) == ("exception", 3)
    assert failure.message.startswith("JSONDecodeError: Expecting")
    frames = [line.strip() for line in failure.traceback.splitlines() if "File " in line]
    assert frames == ['File "<script>", line 4, in <module>', 'File "<script>", line 3, in parse']
    assert "json.loads('{')" in failure.traceback


def test_calls_stay_in_step_after_running_out_of_stack(runtime):
    source = """
def dive():
    fs.exists("note.txt")
    dive()
def pad(n):
    return pad(n - 1) if n else dive()
for n in range(4):
    try: pad(n)
    except RecursionError: print(fs.readText("note.txt"))
"""
    assert runtime.run(source).stdout == "Ok('inside')\n" * 4


def test_every_way_to_print(runtime):
    source = """
import sys
print(1, 2, sep="-", end="|"); println("a", None); stdout.println(Ok(1), 2); stdout.write("\\ud800")
print("aside", file=sys.stderr)
"""
    outcome = runtime.run(source)
    assert outcome.stdout == "1-2|a None\nOk(1) 2\n\\ud800"
    assert outcome.warnings == ["stderr: aside"]
    assert value_of(runtime, "stdout.image(b'no').code") == "invalid_argument"


def test_output_arrives_while_the_script_runs(runtime, data):
    source = "print('waiting')\nwhile not fs.exists('go'): pass"
    assert runtime.run(source, on_output=lambda _: (data / "go").touch()).ok


@pytest.mark.parametrize("limit", [0, 1, 9, 10, 11, 50])
def test_long_output_keeps_head_and_tail_and_the_run_goes_on(limit, data):
    pieces = []
    runtime = SandboxRuntime(data, limits=Limits(output_chars=limit))
    outcome = runtime.run(
        "for n in range(5): print(n, n, sep='', end='')\n1", on_output=pieces.append
    )
    assert (outcome.value, outcome.truncated) == (1, limit < 10)
    assert "".join(pieces) == outcome.stdout
    assert outcome.stdout == {
        0: "\n[... 10 characters truncated ...]\n",
        1: "0\n[... 9 characters truncated ...]\n",
        9: "00112\n[... 1 characters truncated ...]\n3344",
    }.get(limit, "0011223344")


def test_an_on_output_that_raises_costs_only_itself(runtime):
    outcome = runtime.run("print('é')\nprint(2)", on_output=lambda text: text.encode("ascii"))
    assert (outcome.ok, outcome.stdout) == (True, "é\n2\n")
    assert "on_output" in outcome.warnings[0]


@pytest.mark.parametrize("write", WRITES)
def test_read_only_stops_every_write(write, data, runtime):
    before = tree(data)
    read_only = SandboxRuntime(data, read_only=True, restricted=False)
    outcome = read_only.run(f"fs.openFile('note.txt').unwrap().read().unwrap()\n{write}")
    assert (outcome.error.code, outcome.error.line) == ("permission_denied", 2)
    assert (tree(data), outcome.calls[-1].effect) == (before, "write")
    assert runtime.run(write).ok


def test_withheld_capabilities(data):
    def without(name):
        return SandboxRuntime(data, capabilities={name: None}, restricted=False)

    assert "'fs' is not granted" in failure_of(without("fs"), "fs.list()").message
    assert failure_of(without("fs"), "def runTask(fs): pass").kind == "policy"
    assert failure_of(without("fs"), WRITES[-1]).code == "permission_denied"
    assert value_of(without("fs"), "pdfReader.open('report.pdf').isOk")
    assert failure_of(without("pdfReader"), "fs.openPDF('report.pdf')").code == "permission_denied"
    assert "not granted" in failure_of(without("stdout"), "print(1)").message
    forged = "import sys\nsys.modules['capsand.sandbox.script.output'].STDOUT.write('x')"
    assert (without("stdout").run(forged).stdout, without("fs").run(forged).stdout) == ("", "x")


def test_files_and_calls_are_recorded(runtime):
    outcome = runtime.run(
        "fs.writeText('././b', 'x' * 999); fs.writeBytes('c', b'12'); fs.move('c', 'd/e')\n"
        "fs.writeText('gone', ''); fs.remove('gone'); fs.openPDF('report.pdf').unwrap().pageText(1)"
    )
    assert outcome.files == ["b", "d/e"]
    assert len(outcome.calls[0].args["text"]) < 300
    assert outcome.calls[2] == Call("fs.move", {"src": "c", "target": "d/e"}, "write", ("c", "d/e"))
    assert outcome.calls[-1] == Call("PDF.pageText", {"page": 1}, "read", ("report.pdf",))
    busy = runtime.run("for _ in range(1500): fs.exists('a')")
    assert (len(busy.calls), len(busy.warnings)) == (1000, 1)


def test_a_capability_object_offers_its_public_members_only(data):
    @attrs.frozen
    class Row:
        key: str

    @capability
    class Table:
        _token = "hidden"

        def find(self, key: str) -> Row:
            if key == "bad":
                raise json.JSONDecodeError("no such key", "", 0)
            return Row(key)

        def row(self, number: int) -> Row:
            raise KeyError(number)

    runtime = SandboxRuntime(data, capabilities={"table": Table()}, restricted=False)
    assert value_of(runtime, "table.find('a').key, hasattr(table, '_token')") == ("a", False)
    assert failure_of(runtime, "table.row(10 ** 5000)").message.startswith("KeyError")
    assert failure_of(runtime, "table.find(1)").message.startswith("TypeError")
    assert failure_of(runtime, "table.find('bad')").message.startswith("ValueError")


def test_to_dict_is_strict_json_and_text_is_bounded(runtime):
    source = """
import datetime, decimal
print("x" * 99_000)
[float("nan"), b"a", {2, 10}, {(1, 2): 3}, {1: "a", "1": "b"}, "\\ud800", Err("e"),
 datetime.date(2026, 1, 2), decimal.Decimal("1.10"), 10 ** 5000, "y" * 99_000]
"""
    outcome = runtime.run(source)
    as_json = json.loads(
        json.dumps(outcome.to_dict(), allow_nan=False, ensure_ascii=False).encode()
    )
    assert as_json["ok"]
    assert as_json["value"][:-1] == [
        *("nan", "YQ==", [2, 10], {"[1, 2]": 3}, [[1, "a"], ["1", "b"]], "\\ud800"),
        *({"error": "e", "code": "error"}, "2026-01-02", "1.10", hex(10**5000)),
    ]
    assert 20_000 < len(outcome.text()) < 50_000


def test_the_applications_own_mistakes_raise(runtime, data):
    for name in ["fs", "Ok", "print", "a b", "class", "__builtins__"]:
        with pytest.raises(ValueError, match=name):
            runtime.run("1", inputs={name: 1})
    with pytest.raises(TypeError, match="object"):
        runtime.run("1", inputs={"x": object()})
    with pytest.raises(ValueError, match="seconds"):
        runtime.run("1", seconds=0)
    with pytest.raises(ValueError, match="memory_mb"):
        Limits(memory_mb=-1)
    with pytest.raises(TypeError, match="restricted"):
        SandboxRuntime(data, restricted=None)
    with pytest.raises(ValueError, match="withhold"):
        SandboxRuntime(data, capabilities={"filesystem": None})
    with pytest.raises(FileNotFoundError, match="data directory"):
        SandboxRuntime(data / "missing")
    runtime.close()
    with pytest.raises(RuntimeError, match="closed"):
        runtime.run("1")
