"""`runtime.tools()`, and the runtime's terms that hold for every tool."""

import inspect
import json
import os
import time
import types
import typing

import pytest
from helpers import tree
from library import ANNUAL
from replacement_reader import ExtractedPdf
from waiting import eventually, time_limits

from capsand.capabilities import Err, Ok
from capsand.runtime import Limits, SandboxRuntime
from capsand.runtime.tools import named_sessions


def tools_of(root, *groups, **options):
    return {tool.__name__: tool for tool in SandboxRuntime(root, **options).tools(*groups)}


class Made:
    """A reader of one document, whose pages each take `seconds`."""

    def __init__(self, pages, seconds=0.0):
        self.pages, self.seconds, self.read = pages, seconds, []

    def open(self, src):
        def page_text(page):
            self.read.append(page)
            time.sleep(self.seconds * (page > 1))
            return Ok(self.pages[page - 1])

        pdf = ExtractedPdf("")
        pdf.pageCount, pdf.pageText = len(self.pages), page_text
        return Ok(pdf)


def test_they_are_plain_typed_documented_functions(library):
    tools = tools_of(library)
    assert len(tools) == 9
    assert "view_pages" not in tools
    for tool in tools.values():
        assert inspect.isfunction(tool)
        names = list(inspect.signature(tool).parameters)
        assert list(typing.get_type_hints(tool)) == [*names, "return"]
        assert all(f"\n    {name}: " in tool.__doc__ for name in names)
    assert json.loads(tools["read_pages"](ANNUAL, [4], maxPages=1))["returnedPages"] == [4]
    assert tools["run_task"]("6 * 7") == "Value: 42"
    assert list(tools_of(library, "text", read_only=True)) == ["pdf_info", "pdf_extract_text"]
    assert list(tools_of(library, capabilities={"fs": None})) == ["run_task"]
    with pytest.raises(ValueError, match="only task, pages, text"):
        tools_of(library, "page")


def test_they_never_raise(library):
    runtime = SandboxRuntime(library)
    info = runtime.tools("text")[0]
    calls = [info(), info(object()), info(ANNUAL, None, 3), info(ANNUAL, path=ANNUAL), info(x=1)]
    assert {json.loads(text)["error"] for text in calls} == {"invalid_argument"}
    runtime.close()
    assert "closed" in json.loads(info(ANNUAL))["message"]


def test_on_call_sees_and_can_deny_what_a_tool_does(data):
    seen = []

    def on_call(call):
        seen.append(call)
        is_denied = call.effect == "write" or "private.pdf" in call.paths
        return Err("Not that.", "permission_denied") if is_denied else None

    (data / "private.pdf").write_bytes((data / "report.pdf").read_bytes())
    (data / "link.pdf").symlink_to("private.pdf")
    tools, before = tools_of(data, on_call=on_call), tree(data)
    assert "Cargo" in tools["pdf_extract_text"]("report.pdf", 2, password="unseen")
    assert ("PDF.pageText", {"page": 2}) in [(call.name, call.args) for call in seen]
    assert "unseen" not in repr(seen)
    denied = [tools["read_pages"]("link.pdf"), tools["pdf_render_page"]("report.pdf", 1)]
    assert [json.loads(text)["message"] for text in denied] == ["Not that."] * 2
    assert json.loads(tools["list_documents"]())["total"] == 1
    assert tree(data) == before


def test_the_limits_hold(data):
    render = tools_of(data, limits=Limits(files=2))["pdf_render_page"]
    assert render("report.pdf", "1-3", 72).endswith('Left: page="2-3".]')
    assert os.listdir(data / "pdf-renders") == ["report-page1.png"]
    for limits, tool in [(Limits(write_mb=0), "pdf_render_page"), (Limits(calls=2), "read_pages")]:
        said = tools_of(data, limits=limits)[tool]("report.pdf", 2)
        assert json.loads(said)["error"] == "resource_limit"


def test_a_render_that_takes_too_long_is_stopped(library):
    said = tools_of(library, limits=Limits(seconds=0.5))["pdf_render_page"]("slow.pdf", 1)
    assert json.loads(said)["message"] == "pdf_render_page was stopped after 0.5 s."


def cut_short(data, pages, tool, *arguments):
    """What the tool says when its time runs out on the first page that it reads after page 1."""
    for seconds in time_limits():
        reader = Made(pages, 1.2 * seconds)
        tools = tools_of(data, pdf_reader=reader, limits=Limits(seconds=seconds))
        said = tools[tool]("report.pdf", *arguments)
        if set(reader.read) > {1}:
            return said


def test_what_was_read_before_the_time_limit_is_kept(data):
    pages = ["word"] * 9
    answer = json.loads(cut_short(data, pages, "read_pages"))
    assert (answer["returnedPages"], answer["truncationReason"]) == ([1], "timeLimit")
    answer = json.loads(cut_short(data, pages, "find_in_document", "word"))
    assert (len(answer["matches"]), answer["truncated"]) == (1, True)
    said = cut_short(data, pages, "pdf_extract_text")
    assert said.endswith('word\n\n[Stopped at the time limit. Go on at page 2, with pages="2-9".]')
    assert json.loads(cut_short(data, pages, "describe_document"))["sampled"]


def test_only_the_pages_asked_for_are_parsed(data):
    tools = tools_of(data, pdf_reader=(reader := Made(["word"] * 99)))
    tools["pdf_info"]("report.pdf")
    tools["read_pages"]("report.pdf", [70, 9, 3], maxPages=2)
    tools["pdf_extract_text"]("report.pdf", "20-99", max_chars=5)
    assert set(reader.read) == {70, 9, 20, 21}


def test_a_reader_that_opens_a_document_of_no_pages(data):
    tools = tools_of(data, pdf_reader=Made([]))
    assert "Pages: 0" in tools["pdf_info"]("report.pdf")
    assert tools["pdf_extract_text"]("report.pdf").startswith("No text content found.")
    assert json.loads(tools["read_pages"]("report.pdf"))["pages"] == []
    assert json.loads(tools["describe_document"]("report.pdf"))["pageCount"] == 0
    assert json.loads(tools["find_in_document"]("report.pdf", "a"))["coverageComplete"]


def test_text_that_swells_as_json_still_fits_and_joins(data):
    page = '\x01"\n\ud800𠮷' * 90_000
    read = tools_of(data, pdf_reader=Made([page]))["read_pages"]
    pieces, cursor = [], None
    while cursor or not pieces:
        text = read("report.pdf", cursor=cursor)
        assert len(text.encode()) <= 512 << 10
        pieces.append(json.loads(text)["pages"][0]["markdown"])
        cursor = json.loads(text).get("nextCursor")
    assert len(pieces) > 2
    assert ["".join(pieces).count(letter) for letter in '"𠮷'] == [90_000] * 2


def test_without_an_engine_ocr_is_unavailable(data):
    tools = tools_of(data, capabilities={"ocr": None})
    answers = [tools["read_pages"]("report.pdf", 1, ocr=True)]
    answers += [tools["find_in_document"]("report.pdf", "a", ocr=True)]
    assert [json.loads(text)["error"] for text in answers] == ["ocr_unavailable"] * 2


def test_an_idle_session_expires_and_keeps_its_files(data, monkeypatch):
    monkeypatch.setattr(named_sessions, "IDLE_SECONDS", 0.05)
    run_task = tools_of(data)["run_task"]
    run_task("f = fs.openFile('kept.txt', 'w').unwrap(); f.write(b'a')", "s")
    eventually((data / "kept.txt").exists)
    assert "session had expired" in run_task("f", "s")


@pytest.mark.parametrize("name", [os.fsdecode(b"caf\xe9"), "港" * 83, "back\\slash"])
def test_every_listed_path_can_be_read_and_rendered(name, data):
    (data / "report.pdf").rename(data / f"{name}.pdf")
    tools = tools_of(data)
    (path,) = [file["filePath"] for file in json.loads(tools["list_documents"]())["files"]]
    for spelling in (path, f"/{data.parent}/.//{data.name}/{path}"):
        assert json.loads(tools["read_pages"](spelling, 1))["filePath"] == path
    assert tools["pdf_render_page"](path, 1, 72).startswith("Page 1 rendered")


def test_a_pattern_may_be_written_as_for_a_shell(data):
    (data / "a/b").mkdir(parents=True)
    for path in ("a/one.pdf", "a/b/two.pdf"):
        (data / path).touch()
    listing = tools_of(data)["list_documents"]
    for pattern in ("a/**/*.pdf", "./a/*", f"{data}/a/*", "**/a/**/*"):
        assert [json.loads(listing(folder, pattern))["total"] for folder in ("", "a")] == [2, 2]
    assert json.loads(listing(pattern=f"{data.parent}/*"))["error"] == "path_outside_root"


def test_a_document_is_not_said_to_have_no_text_before_all_of_it_is_read(data):
    said = cut_short(data, ["", "word", "word"], "pdf_extract_text")
    assert said.startswith("Extracted text")
    assert "Go on at page 2" in said


def test_badly_written_pages_get_advice_on_how_to_write_them(data):
    assert "1,3,5-7" in json.loads(tools_of(data)["read_pages"]("report.pdf", "2-"))["recovery"]


def test_ocr_never_loses_a_match_that_is_found_without_it(data):
    class PartlyReadable(ExtractedPdf):
        def needsOcr(self, page):
            return True

        def pageOcr(self, page):
            return Ok("harbour")

    reader = types.SimpleNamespace(open=lambda src: Ok(PartlyReadable("ميناء")))
    find = tools_of(data, pdf_reader=reader)["find_in_document"]
    for word in ("ميناء", "harbour"):
        assert len(json.loads(find("report.pdf", word, ocr=True))["matches"]) == 1


@pytest.mark.parametrize("mount", ["/data", "/mnt/data"])
def test_an_absolute_path_is_the_hosts_and_never_a_scripts(data, mount):
    tools = tools_of(data)
    for name in ("read_pages", "describe_document", "pdf_info"):
        assert "path_outside_root" not in tools[name](f"{data}/report.pdf")
        assert json.loads(tools[name](f"{mount}/report.pdf"))["error"] == "path_outside_root"
