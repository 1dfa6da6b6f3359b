"""What real clients take of a result, with the README's configuration and without it."""

import base64
import io
import json
import random
import re

import pytest
from helpers import CAPSAND, PROJECT
from mcp_client import serving
from PIL import Image
from replacement_reader import ExtractedReader

from capsand.capabilities import capability
from capsand.capabilities.image.shrinking import fitted
from capsand.runtime import SandboxRuntime
from capsand.runtime.describe.prompt import describe_briefly
from capsand.runtime.sandbox_runtime import runner_of
from capsand.runtime.tools.toolbox import Toolbox

MOST_BYTES = 1_000_000


def as_png(picture):
    picture.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def size_of(result):
    return len(result.model_dump_json(by_alias=True, exclude_none=True).encode())


def pictures_in(result):
    pictures = [Image.open(io.BytesIO(base64.b64decode(each.data))) for each in result.content[1:]]
    kinds = [picture.get_format_mimetype() for picture in pictures]
    assert kinds == [each.mime_type for each in result.content[1:]]
    return pictures


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    noise = Image.frombytes("RGB", (800, 800), random.Random(1).randbytes(3 * 800 * 800))
    noise.save(folder / "photos.pdf", save_all=True, append_images=[noise] * 3)
    (folder / "noise.png").write_bytes(as_png(noise))
    (folder / "cut.png").write_bytes(as_png(noise)[:1_200_000])
    (folder / "dot.png").write_bytes(as_png(Image.new("RGB", (1, 1))))
    return folder


@pytest.fixture(scope="module")
def structured(folder):
    with serving(folder) as server:
        yield server


def test_with_the_readme_configuration_nothing_displaces_text_and_pictures(folder, structured):
    block = re.search(r"```json\n(.*?)```", (PROJECT / "README.md").read_text(), re.DOTALL)[1]
    entry = json.loads(block)["mcpServers"]["capsand"]
    assert entry["command"].endswith("/bin/capsand")
    with serving(*entry["args"][:-1], folder, command=[CAPSAND]) as server:
        for tool, arguments in {
            "run_task": {"code": "stdout.image(fs.readBytes('dot.png').unwrap()); 'seen'"},
            "view_pages": {"filePath": "photos.pdf", "pages": 1},
            "list_documents": {},
        }.items():
            plain, both = server.call(tool, **arguments), structured.call(tool, **arguments)
            assert (plain.structured_content, plain.content) == (None, both.content)
            assert both.structured_content


def test_descriptions_fit_and_lead_to_the_rest(structured):
    tools = structured.tools()
    for tool in tools.values():
        assert len(tool.description) <= 2048
        assert tool.meta == {"anthropic/maxResultSizeChars": 500_000}
    for words in ["openPDF(path)", "pageText(page)", "pageCount", ".unwrap()", "help(x)", "```"]:
        assert words in tools["run_task"].description
    assert "\nfs.openPDF(path: str, password" in structured.text("run_task", code="help(fs)")


@pytest.mark.parametrize(("servers", "tools"), [(1, 5), (2, 300), (30, 30), (400, 1)])
def test_the_brief_prompt_fits_whatever_is_granted(servers, tools, data):
    async def tool(self, query: str) -> str: ...

    kind = capability(type("Tools", (), {f"tool_{n}": tool for n in range(tools)}))
    runtime = SandboxRuntime(data, capabilities={f"server{n}": kind() for n in range(servers)})
    brief = describe_briefly(runner_of(runtime).terms, 2048)
    assert len(brief) <= 2048
    assert "help()" in brief
    assert "server0" in brief
    assert ("tool_4(query)" in brief) == (servers == 1)
    assert (" more\n" in brief) == (tools >= 30)


def test_four_photographs_fit_one_result(structured):
    result = structured.call("view_pages", filePath="photos.pdf", pages="1-4")
    assert MOST_BYTES / 2 < size_of(result) < MOST_BYTES
    said = [(page["width"], page["height"]) for page in result.structured_content["pages"]]
    assert [picture.size for picture in pictures_in(result)] == said
    assert len(said) == 4


def test_a_scripts_pictures_share_what_its_text_leaves(structured):
    source = """
for name in ["noise", "cut", "dot"]:
    stdout.image(fs.readBytes(f"{name}.png").unwrap()).unwrap()
print("\\1" * 40_000)
"x" * 200_000
"""
    result = structured.call("run_task", code=source)
    assert size_of(result) < MOST_BYTES
    assert [picture.format for picture in pictures_in(result)] == ["JPEG", "PNG"]
    assert "Images not attached: 1. The picture is damaged" in result.content[0].text


@pytest.mark.parametrize(
    ("mode", "colour", "shade"), [("RGBA", (0, 0, 0, 0), 255), ("I;16", 0x8080, 128), ("1", 0, 0)]
)
def test_a_shrunk_picture_looks_the_same(mode, colour, shade, isolation):
    (picture,) = fitted([as_png(Image.new(mode, (9000, 90), colour))], 100_000, isolation)
    shown = Image.open(io.BytesIO(picture.unwrap().data))
    assert (shown.size, shown.getpixel((5, 5))) == ((2000, 20), (shade,) * 3)


@pytest.mark.parametrize(
    "source",
    [
        "for n in range(200): fs.writeText('/'.join(['\\1' * 250] * 4) + str(n), '')",
        "import warnings\nfor n in range(50): warnings.warn(str(n) + '\\1' * 9000)\n"
        "print('\\1' * 99_000); raise ValueError('\\1' * 900_000)",
    ],
)
def test_every_part_of_an_outcome_is_bounded(source, runtime):
    answer = Toolbox(runner_of(runtime), over_mcp=True).call("run_task", {"code": source})
    assert len(json.dumps(answer.data, separators=(",", ":"))) <= 512 << 10
    assert "too large" in answer.data["warnings"][-1]


def test_long_texts_fit_and_say_how_to_go_on(data):
    (data / "report.txt").write_text("\f".join(['"\\' * 100_000] * 4))
    runtime = SandboxRuntime(data, pdf_reader=ExtractedReader(data))
    toolbox, arguments = Toolbox(runner_of(runtime), over_mcp=True), {"max_chars": 10**7}
    text = toolbox.call("pdf_extract_text", arguments | {"path": "report.pdf"}).text
    assert 800_000 < len(json.dumps(text)) < MOST_BYTES
    assert text.endswith('Go on at page 3, with pages="3-4".]')
    assert len(runtime.tools("text")[1]("report.pdf", **arguments)) > 800_000
    answer = toolbox.call("read_pages", {"filePath": "report.pdf"})
    assert 900_000 < len(json.dumps([answer.text, answer.data])) < MOST_BYTES
    assert answer.data["nextCursor"]


def test_displays_hold_no_pictures_bytes_and_displace_no_other_field(structured):
    code = "stdout.image(fs.readBytes('dot.png').unwrap())\nprint('x' * 50_000)\n"
    data = structured.call("run_task", code=code).structured_content
    assert data["displays"] == [{"image/png": {"width": 1, "height": 1}}]
    code += "display({'text/html': 'h' * 600_000}, raw=True)"
    data = structured.call("run_task", code=code).structured_content
    assert (data["displays"], len(data["stdout"])) == ([], 50_001)
    assert data["warnings"] == ["The displays are too large, and are left out."]
