"""Input past a limit in docs/limits.md is refused in words that name the limit."""

import io
import json

import pytest
from helpers import failure_of, value_of
from make_report import report
from PIL import Image

from capsand.capabilities.ocr.engine import default_engine
from capsand.runtime import Limits, SandboxRuntime

PDF = "fs.openPDF('report.pdf').unwrap()"
NESTED = "x = 1\nfor _ in range(n): x = [x]\nx"


# The source, an `n` that is within the limit and one that is past it, and the refusal.
@pytest.mark.parametrize(
    ("source", "within", "past", "refusal", "named"),
    [
        ("bytes(n)", 1, (64 << 20) + 1, "limit", "64 MiB"),
        (NESTED, 120, 100_000, "limit", "128 deep"),
        ("[0] * n", 1, 2_000_001, "limit", "2,000,000"),
        ("{1 << n}", 2046, 2047, "limit", "256 bytes"),
        ("fs.stat('./' * n).unwrap()", 2048, 2049, "invalid_argument", "4096"),
        ("fs.mkdir('d/' * n).unwrap()", 100, 101, "invalid_argument", "100"),
        ("fs.mkdir('d' * n).unwrap()", 255, 256, "invalid_argument", "255"),
        ("fs.glob('*' * n).unwrap()", 255, 256, "invalid_argument", "255"),
        ("fs.glob('*/' * n).unwrap()", 100, 101, "invalid_argument", "100"),
        (f"{PDF}.search('a' * n).unwrap()", 1000, 1001, "invalid_argument", "1000"),
        (f"{PDF}.search('\\u0301\\u0316' * n).unwrap()", 500, 10**7, "invalid_argument", "1000"),
        (f"{PDF}.pagePng(1, n).unwrap()", 1, 15, "resource_limit", "100 megapixels"),
        ("fs.openPDF('report.pdf', 'p' * n).unwrap()", 4096, 4097, "invalid_argument", "4096"),
        (
            "x = [fs.openFile('note.txt').unwrap() for _ in range(n)]",
            64,
            65,
            "resource_limit",
            "64",
        ),
        pytest.param(
            "for i in range(n): fs.mkdir(f'/tmp/{i}').unwrap()",
            *(1, 20_001, "resource_limit", "20000"),
            marks=pytest.mark.sweep,
        ),
        (
            f"png = {PDF}.pagePng(1, 0.01).unwrap()\nfor _ in range(n): stdout.image(png).unwrap()",
            *(1000, 1001, "resource_limit", "1000"),
        ),
    ],
)
def test_a_script_past_a_limit(source, within, past, refusal, named, data):
    runtime = SandboxRuntime(data, limits=Limits(seconds=300))  # a slow disk must not decide
    value_of(runtime, source, n=within)
    error = failure_of(runtime, source, n=past)
    assert refusal in (error.kind, error.code)
    assert named in error.message


@pytest.mark.parametrize(
    ("limit", "source", "named"),
    [
        ({"seconds": 0.25}, "while True: pass", "0.25 s"),
        ({"memory_mb": 33}, "bytes(1 << 30)", "33 MB"),
        ({"write_mb": 3}, "fs.writeBytes('a', bytes(4 << 20))", "3 MB"),
        ({"calls": 77}, "while True: fs.exists('a')", "77"),
    ],
)
def test_a_run_past_its_limits(limit, source, named, data):
    with SandboxRuntime(data, limits=Limits(**limit)) as runtime:
        assert named in runtime.run(source).error.message


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("#" * (1 << 20) + "#", "1 MiB"),
        ("(" * 100_000, "nested"),
        ("-" * 100_000 + "1", "nested"),
        ("1" + "+1" * 100_000, "nested"),
        ("".join(" " * n + "if 1:\n" for n in range(200)), "levels of indentation"),
    ],
    ids=range(5),
)
def test_a_source_past_a_limit(source, named, runtime):
    assert named in failure_of(runtime, source).message


def test_an_input_past_a_limit(runtime):
    deep = 1
    for _ in range(1000):
        deep = [deep]
    assert "128 deep" in failure_of(runtime, "1", x=deep).message
    assert "2,000,000" in failure_of(runtime, "1", x=[0] * 2_000_001).message


def test_a_file_past_a_limit(runtime, data, in_supervisors):
    in_supervisors("from capsand.sandbox.files import listing; listing.MAX_ENTRIES = 2")
    with open(data / "big", "wb") as file:
        file.seek((64 << 20) + 1)
        file.write(report())
    for call, named in [("fs.readBytes", "64 MiB"), ("fs.readText", "64 MiB")]:
        assert named in failure_of(runtime, f"{call}('big')").message
    assert "16 MiB" in failure_of(runtime, "fs.openPDF('big')").message
    (data / "loop").symlink_to("loop")
    assert "40 links" in failure_of(runtime, "fs.readText('loop')").message
    for call in ("fs.list()", "fs.glob('*')"):
        assert "More than 2 entries" in failure_of(runtime, call).message


@pytest.mark.skipif(not default_engine("kernel"), reason="the extra ocr is not installed")
def test_an_image_past_a_limit(runtime, data):
    with open(data / "large", "wb") as file:
        file.truncate((60 << 20) + 1)
    Image.new("1", (9000, 9000)).save(data / "wide", "PNG")
    pages = [Image.new("1", (8, 8))] * 51
    pages[0].save(tiff := io.BytesIO(), "TIFF", save_all=True, append_images=pages[1:])
    (data / "long").write_bytes(tiff.getvalue())
    for name, named in {"large": "60 MiB", "wide": "80 million", "long": "50 pages"}.items():
        assert named in failure_of(runtime, "ocr.text(name)", name=name).message


@pytest.mark.parametrize(
    ("tool", "arguments", "named"),
    [
        ("read_pages", {"pages": [1] * 2001}, "2000"),
        ("read_pages", {"pages": "1," * 10**6}, "2000"),
        ("read_pages", {"pages": "1" + " " * 50_000 + "-2"}, "50000"),
        ("read_pages", {"maxPages": 51}, "1 to 50"),
        ("find_in_document", {"query": "a" * 1001}, "1000"),
        ("find_in_document", {"query": "a", "maxResults": 201}, "1 to 200"),
        ("list_documents", {"pattern": "*" * 256}, "255"),
        ("run_task", {"code": "1", "session": "s" * 201}, "200"),
    ],
    ids=range(8),
)
def test_a_tool_call_past_a_limit(tool, arguments, named, runtime):
    file = {"filePath": "report.pdf"} if tool in ("read_pages", "find_in_document") else {}
    function = next(function for function in runtime.tools() if function.__name__ == tool)
    answer = json.loads(function(**file, **arguments))
    assert answer["error"] == "invalid_argument"
    assert named in answer["message"]
