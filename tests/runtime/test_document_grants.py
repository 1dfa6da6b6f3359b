"""`excelReader`, `wordReader` and `image`: bound, withheld, lacking, or giving way."""

import types

import pytest
from helpers import needs_documents, value_of

from capsand.capabilities import Ok, capability
from capsand.capabilities.core import documents_extra
from capsand.runtime import SandboxRuntime

NAMES = ["excelReader", "wordReader", "image", "Workbook", "Word"]
COMMAND = "pip install '.[documents]'"


@pytest.fixture
def without_the_extra(monkeypatch):
    monkeypatch.setattr(documents_extra, "is_installed", lambda: False)


@pytest.mark.parametrize("name", NAMES[:3])
def test_without_the_extra_each_use_gives_the_command(data, without_the_extra, name):
    with SandboxRuntime(data) as runtime:
        for source in (f"{name}.open('a')", f"def runTask({name}): pass"):
            assert COMMAND in runtime.run(source).error.message
            assert COMMAND in runtime.check(source)[0].message
        assert f"{name}." not in runtime.describe().replace("stdout.image", "")
        assert runtime.check(name, inputs={name: 1}) == []


def test_without_the_extra_fs_and_the_tools_give_the_command(data, without_the_extra):
    (data / "a.docx").touch()
    with SandboxRuntime(data) as runtime:
        for member in ("openWorkbook", "openWord"):
            assert COMMAND in value_of(runtime, f"fs.{member}('a.docx').error")
        (read_pages,) = (tool for tool in runtime.tools() if tool.__name__ == "read_pages")
        assert COMMAND in read_pages("a.docx")


@pytest.mark.parametrize(
    ("option", "grant", "member"),
    [("excel_reader", "excelReader", "openWorkbook"), ("word_reader", "wordReader", "openWord")],
)
def test_a_bound_reader_needs_no_extra_and_sees_only_checked_paths(
    data, secret, without_the_extra, option, grant, member
):
    seen = []
    document = types.SimpleNamespace(sheets=["a"], paragraphCount=3, close=lambda: seen.append(0))
    bound = {option: types.SimpleNamespace(open=lambda src: seen.append(src) or Ok(document))}
    asked = "sheets == ['a']" if grant == "excelReader" else "paragraphCount == 3"
    with SandboxRuntime(data, **bound) as runtime:
        for opener in (f"fs.{member}", f"{grant}.open"):
            assert value_of(runtime, f"{opener}('/data/./note.txt').unwrap().{asked}")
            assert value_of(runtime, f"{opener}('../secret.txt').code") == "path_outside_root"
    assert seen == ["note.txt", 0] * 2
    with SandboxRuntime(data, capabilities={grant: None}, **bound) as runtime:
        assert value_of(runtime, f"fs.{member}('note.txt').code") == "permission_denied"
    with pytest.raises(TypeError, match=option):
        SandboxRuntime(data, **{option: "reader"})


@pytest.mark.parametrize("name", NAMES)
def test_a_name_gives_way_to_an_input_or_a_capability(runtime, data, name):
    for source in (f"{name}.upper()", f"def runTask({name}):\n    return {name}.upper()"):
        assert value_of(runtime, source, **{name: "a"}) == "A"
        assert runtime.check(source, inputs={name: "a"}) == []
    with SandboxRuntime(data, capabilities={name: lambda text: text * 2}) as own:
        assert value_of(own, f"{name}('a')") == "aa" and own.check(f"{name}('a')") == []
        with pytest.raises(ValueError, match="already have that name"):
            own.run("1", inputs={name: 1})


@capability
class Workbook:
    def total(self) -> int:
        return 3


def ledger() -> Workbook:
    return Workbook()


def test_an_applications_class_keeps_its_name(data):
    with SandboxRuntime(data, capabilities={"ledger": ledger}) as runtime:
        assert "ledger() -> Workbook\n" in runtime.describe()
        assert "Workbook.total()" in runtime.run("help(ledger())").stdout
        source = "book: Workbook = ledger()\nbook.total()"
        assert value_of(runtime, source) == 3 and runtime.check(source) == []


@needs_documents
def test_the_prompt_and_the_check_know_them(runtime):
    pytest.importorskip("ty")
    prompt = runtime.describe()
    assert all(name in prompt for name in ("Workbook.rows(", "Word.Heading(", "image.resize("))
    source = "book: Workbook = fs.openWorkbook('a').unwrap()\nbook.{}\nimage.dimensions('a')"
    assert runtime.check(source.format("sheets")) == []
    (fault,) = runtime.check(source.format("sheet"))
    assert "Did you mean 'sheets'?" in fault.message
