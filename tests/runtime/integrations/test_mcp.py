"""`capsand mcp`: what holds for every tool, and `run_task`."""

import base64
import json
import os
import re
import shlex
import signal
import subprocess
import sys

import pytest
from helpers import CAPSAND, PROJECT, python
from library import ANNUAL
from mcp_client import BareServer, serving
from processes import busy_worker, descendants, is_running, wait_until_gone
from waiting import eventually

PAGES = ["read_pages", "describe_document", "list_documents", "find_in_document"]
PAGES += ["find_in_documents", "view_pages"]
TEXT = ["pdf_info", "pdf_extract_text", "pdf_render_page"]
OPENERS = {
    "read_pages": lambda path: {"filePath": path},
    "describe_document": lambda path: {"filePath": path},
    "find_in_document": lambda path: {"filePath": path, "query": "a"},
    "view_pages": lambda path: {"filePath": path, "pages": 1},
    "pdf_info": lambda path: {"path": path},
    "pdf_extract_text": lambda path: {"path": path},
    "pdf_render_page": lambda path: {"path": path, "page": 1, "dpi": 72},
}


def test_the_tools_are_listed_with_schemas_and_hints(server):
    tools = server.tools()
    assert list(tools) == ["run_task", *PAGES, *TEXT]
    writers = [name for name, tool in tools.items() if not tool.annotations.read_only_hint]
    assert writers == ["run_task", "pdf_render_page"]
    for tool in tools.values():
        assert all(entry["description"] for entry in tool.input_schema["properties"].values())
    schema = tools["read_pages"].input_schema
    assert (schema["required"], schema["additionalProperties"]) == (["filePath"], False)
    del schema["properties"]["maxPages"]["description"]
    expected = {"type": "integer", "minimum": 1, "maximum": 50, "default": 10}
    assert schema["properties"]["maxPages"] == expected


def test_flags_pick_tools_and_set_limits(library):
    with serving(library, "--tools", "text,task", "--read-only", "--timeout", "0.5") as server:
        tools = server.tools()
        assert list(tools) == ["run_task", "pdf_info", "pdf_extract_text"]
        assert tools["run_task"].annotations.read_only_hint
        assert server.code("pdf_render_page", path=ANNUAL, page=1) == "invalid_argument"
        write = "fs.writeText('a', '')"  # which may run out of time on a crowded machine
        eventually(lambda: "read-only" in server.text("run_task", code=write))
        assert "time limit of 0.5 s" in server.text("run_task", code="while True: pass")


@pytest.mark.parametrize("arguments", [["missing"], [".", "--tools", "all"]])
def test_wrong_use(arguments, tmp_path):
    result = subprocess.run([CAPSAND, "mcp", *arguments], cwd=tmp_path, capture_output=True)
    assert (result.returncode, result.stdout) == (2, b"")


def test_the_sdk_is_not_loaded_with_the_package(data):
    source = "import sys, capsand.runtime.cli.mcp, capsand.runtime as r"
    source += "; r.SandboxRuntime(sys.argv[1]).tools()"
    assert python(f"{source}; print('mcp' in sys.modules)", data).stdout == "False\n"


@pytest.mark.parametrize("tool", OPENERS)
def test_paths_and_passwords(tool, server, library):
    def said(path, **more):
        return server.failure(tool, **OPENERS[tool](str(path)), **more)

    folder = "my [2025] papers"
    for path in (
        library / ANNUAL,
        f"{folder}/../{ANNUAL}",
        f"{folder}/Re\u0301sume\u0301 final.PDF",
    ):
        assert str(library) not in server.text(tool, **OPENERS[tool](str(path)))
    for path in ("../secret.pdf", library.parent / "secret.pdf", f"{library}/../secret.pdf"):
        assert said(path)["error"] == "path_outside_root"
    assert said("out.pdf")["error"] == said(f"{library}2/a.pdf")["error"] == "path_outside_root"
    assert list(said("a b.pdf").values())[:2] == ["file_not_found", "File not found: a b.pdf"]
    assert (said(folder)["error"], said("a\0")["error"]) == ("not_a_file", "invalid_argument")
    for path in ("broken.pdf", "none.pdf"):
        assert said(path)["error"] == "invalid_pdf"
        assert said(path)["message"].startswith("Failed to read PDF: ")
    assert said("locked.pdf")["error"] == said("locked.pdf", password="a")["error"]
    assert said("locked.pdf")["error"] == "encrypted_pdf"
    assert "sesame" not in server.text(tool, **OPENERS[tool]("locked.pdf"), password="sesame")
    assert "Did you mean 'password'?" in said(ANNUAL, pasword="a")["message"]
    assert server.code(tool) == "invalid_argument"


def test_a_script_gives_text_an_outcome_and_images(server, library):
    source = f"""
pdf = fs.openPDF({ANNUAL!r}).unwrap()
stdout.image(pdf.pagePng(1, 0.5).unwrap()).unwrap()
pdf.pageImage(2, "made/two.png", 0.25).unwrap()
fs.writeText("made/false.png", "text").unwrap()
print("é")
{{"pages": pdf.pageCount}}
"""
    result = server.call("run_task", code=source)
    text, shown, written = result.content
    assert text.text.startswith("é\nValue: {'pages': 4}\nFiles written: made/two.png")
    assert base64.b64decode(shown.data).startswith(b"\x89PNG")
    assert base64.b64decode(written.data) == (library / "made/two.png").read_bytes()
    outcome = result.structured_content
    assert (outcome["ok"], outcome["value"], outcome["stdout"]) == (True, {"pages": 4}, "é\n")
    assert outcome["images"] == [{"width": 306, "height": 396}]


def test_a_failed_script_is_an_answer(server):
    result = server.call("run_task", code="print('so far')\n1 / 0")
    assert result.content[0].text.startswith("so far\n")
    assert (result.structured_content["ok"], result.structured_content["error"]["line"]) == (0, 2)


@pytest.mark.parametrize(
    "source",
    [
        "'港' * 5_000_000",
        "print('𠮷' * 100_000); ['x' * 250_000]",
        "x = 1\nfor _ in range(120): x = {1: x, '1': 0}\nx",
        "print('\\ud800'); {'\\udc80': [float('nan'), 10**5000, b'\\xff']}",
    ],
)
def test_any_value_reaches_the_client_in_a_bounded_answer(source, server):
    outcome = server.call("run_task", code=source).structured_content
    assert outcome["ok"]
    assert len(json.dumps(outcome, ensure_ascii=False).encode()) <= 512 << 10


def test_images_are_bounded(server):
    source = f"pdf = fs.openPDF({ANNUAL!r}).unwrap()\n"
    source += "for n in range(10): stdout.image(pdf.pagePng(1, 0.1 + n / 50).unwrap())"
    text, *images = server.call("run_task", code=source).content
    assert (len(images), "Images not attached: 2" in text.text) == (8, True)


def test_sessions_share_state_by_name_and_are_few(server):
    server.text("run_task", code="x = 41", session="first")
    assert server.text("run_task", code="x + 1", session="first") == "Value: 42"
    assert "NameError" in server.text("run_task", code="x")
    for number in range(8):
        assert "NameError" in server.text("run_task", code="x", session=f"other {number}")
    said = server.text("run_task", code="x", session="first")
    assert "NameError" in said
    assert "session had expired" in said


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("run_task", {"code": "while True: pass"}),
        ("run_task", {"code": "while True: pass", "session": "s"}),
        ("view_pages", {"filePath": "slow.pdf", "pages": 1}),
    ],
)
def test_a_slow_call_reports_holds_up_no_other_and_stops_when_cancelled(tool, arguments, library):
    reports = []

    async def note(progress, total, message):
        reports.append(progress)

    with serving(library, "--timeout", "600") as server:
        server.text("pdf_info", path=ANNUAL)
        servers = descendants().values()
        slow = server.start(tool, note, **arguments)
        worker = eventually(lambda: busy_worker(but=servers))
        assert server.text("run_task", code="1 + 1") == "Value: 2"
        assert server.json("read_pages", filePath=ANNUAL)["pageCount"] == 4
        eventually(lambda: len(reports) > 1)
        assert reports == sorted(set(reports))
        assert is_running(worker)
        slow.cancel()
        wait_until_gone(worker, seconds=10)  # the parser's own limit is later
        assert server.text("run_task", code="2 + 2", session="s").startswith("Value: 4")


def test_a_sessions_calls_keep_their_order_and_wait_in_nobodys_way(data):
    with BareServer(data) as server:
        server.run_tasks("x = []", *(f"x.append({n})" for n in range(99)), "x", session="a")
        assert f"Value: {[*range(99)]}" in [server.answer() for _ in range(101)]
        server.run_tasks(*["while True: pass"] * 40, session="a")
        server.run_tasks("1 + 1")
        assert server.answer() == "Value: 2"


@pytest.mark.parametrize("number", [0, signal.SIGINT, signal.SIGTERM])
def test_leaving_mid_call_is_quiet_and_keeps_only_finished_work(number, data):
    with BareServer(data) as server:
        server.run_tasks("f = open('kept.txt', 'w'); f.write('a')", session="a")
        server.answer()
        server.run_tasks(
            "f = fs.openFile('half.txt', 'w').unwrap(); fs.mkdir('begun')\nwhile True: pass"
        )
        eventually((data / "begun").exists)
        workers = descendants(server.pid)
        if number:
            server.send_signal(number)
        else:
            server.stdout.close()
            server.stdin.close()
        assert (server.wait(60), server.stderr.read()) == (-number, "")
    wait_until_gone(*workers)
    assert (data / "kept.txt").read_text() == "a"
    assert not (data / "half.txt").exists()


WITH_A_READER = """
import asyncio, sys, time
sys.path.insert(0, sys.argv[2])
from replacement_reader import ExtractedPdf, ExtractedReader
from capsand.runtime import SandboxRuntime
from capsand.runtime.integrations.mcp import serve
from capsand.runtime.sandbox_runtime import runner_of
from capsand.runtime.tools.toolbox import Toolbox

def slowly(self, page, read=ExtractedPdf.pageText):
    print("noise")
    time.sleep(0.1)
    if read(self, page).value == "raise":
        raise OSError(f"cannot read {sys.executable}")
    return read(self, page)

ExtractedPdf.pageText = slowly
runtime = SandboxRuntime(sys.argv[1], pdf_reader=ExtractedReader(sys.argv[1]))
asyncio.run(serve(Toolbox(runner_of(runtime), over_mcp=True)))
"""


def test_a_replacement_reader_serves_the_tools(data):
    reports = []

    async def note(progress, total, message):
        reports.append((total, message))

    (data / "report.txt").write_text("One\fTwo\fThree\fFour\fraise")
    command = (sys.executable, "-c", WITH_A_READER)
    with serving(data, PROJECT / "examples", command=command) as server:
        path = {"filePath": "report.pdf"}
        answer = server.start("read_pages", note, **path, maxPages=4).result().structured_content
        assert [page["markdown"] for page in answer["pages"]] == ["One", "Two", "Three", "Four"]
        assert reports[-1][0] == 4
        assert re.fullmatch("[1-4] of 4", reports[-1][1])
        assert server.text("pdf_extract_text", path="report.pdf", pages=2).endswith(":\n\nTwo")
        assert server.code("view_pages", **path, pages=1) == "unsupported"
        said = server.failure("read_pages", **path, pages=5)
        assert said["message"].endswith("raised OSError: cannot read <path>")
        assert "Pages: 5" in server.text("pdf_info", path="report.pdf")


HOW_TO = re.findall(
    r"```console\n\$ (npx .*?[^\\])\n```\n\n```json\n(.*?)```",
    (PROJECT / "docs/inspector.md").read_text(),
    re.DOTALL,
)


def as_shown(answer, shown):
    """In the how-to, a text that ends in "..." stands for any that starts so."""
    if isinstance(shown, dict):
        return list(answer) == list(shown) and all(as_shown(answer[k], shown[k]) for k in shown)
    if isinstance(shown, list):
        return len(answer) == len(shown) and all(map(as_shown, answer, shown))
    return answer.startswith(shown[:-3]) if str(shown).endswith("...") else answer == shown


def test_the_how_to_shows_what_the_server_answers():
    """With each argument as text, or through the Inspector whose version INSPECTOR names."""
    assert len(HOW_TO) == 4
    version, cursor = os.environ.get("INSPECTOR"), ""
    path = os.pathsep.join([os.path.dirname(CAPSAND), os.environ["PATH"]])
    with serving(PROJECT / "examples/data") as server:
        for command, shown in HOW_TO:
            words = shlex.split(command.replace("\\\n", "").replace("CURSOR", cursor))
            if version:
                words = [re.sub("/inspector$", rf"\g<0>@{version}", word) for word in words]
                environment = os.environ | {"PATH": path}
                done = subprocess.run(words, cwd=PROJECT, env=environment, capture_output=True)
                text = json.loads(done.stdout)["content"][0]["text"]
            else:
                arguments = dict(word.split("=", 1) for word in words if "=" in word)
                text = server.call("read_pages", **arguments).content[0].text
            answer = json.loads(text)
            assert as_shown(answer, json.loads(shown)), text
            cursor = answer.get("nextCursor", "")
