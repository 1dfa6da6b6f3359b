"""A PDF is opened, and its pictures written, beneath the runtime's own data directory."""

import contextlib
import os

import pytest
from make_report import build_pdf, text_page

from capsand.capabilities import FileSystem, Ok, PdfiumReader
from capsand.capabilities.ocr import engine
from capsand.runtime import SandboxRuntime
from capsand.sandbox.files.mounts import MountTable

READ = "fs.openPDF('a.pdf').unwrap().pageText(1).unwrap()"


def folder_with(path, text):
    path.mkdir()
    (path / "a.pdf").write_bytes(build_pdf([text_page(text)]))
    return path


class Subclass(PdfiumReader):
    def open(self, src):
        return super().open(src)


class Wrapper:
    def __init__(self, root, before=lambda: None):
        self._reader, self._before = PdfiumReader(root), before

    def open(self, src):
        self._before()
        return self._reader.open(src)


@pytest.mark.parametrize("make", [SandboxRuntime, FileSystem])
def test_the_built_in_reader_has_no_root_descriptor_of_its_own(make, tmp_path):
    root, held = folder_with(tmp_path / "data", "Ours"), 0
    owner = make(root)
    for descriptor in os.listdir("/dev/fd"):
        with contextlib.suppress(OSError):
            held += os.path.samestat(os.fstat(int(descriptor)), root.stat())
    assert held == 1, owner


def test_the_built_in_reader_resolves_the_path_once(tmp_path, monkeypatch):
    fs = FileSystem(folder_with(tmp_path / "data", "Ours"))
    paths, resolve = [], MountTable.resolve
    monkeypatch.setattr(
        MountTable, "resolve", lambda t, p, *rest: (paths.append(p), resolve(t, p, *rest))[1]
    )
    with fs.openPDF("a.pdf").unwrap() as pdf:
        assert (pdf.pageText(1), paths) == (Ok("Ours"), ["a.pdf"])


@pytest.mark.parametrize("make", [lambda _: None, PdfiumReader, Subclass, Wrapper])
def test_a_reader_on_the_same_root_uses_the_runtimes_directory(make, tmp_path):
    root = folder_with(tmp_path / "data", "Earlier")
    reader = make(root)
    earlier = root.rename(tmp_path / "earlier")
    with SandboxRuntime(folder_with(root, "Ours"), pdf_reader=reader) as runtime:
        ours = root.rename(tmp_path / "ours")
        folder_with(root, "Later")
        outcome = runtime.run("fs.openPDF('a.pdf').unwrap().pageImage(1, 'p/1.png', 0.1)\n" + READ)
    assert (outcome.value, outcome.files) == ("Ours", ["p/1.png"])
    assert list(tmp_path.rglob("*.png")) == [ours / "p/1.png"]
    if reader:  # on its own, it keeps to the folder that it was made on
        with reader.open("a.pdf").unwrap() as pdf:
            assert (pdf.pageText(1), pdf.pageImage(1, "2.png", 0.1).isOk) == (Ok("Earlier"), True)
        assert (earlier / "2.png").exists()


def test_a_reader_on_another_root_keeps_to_it(tmp_path):
    reader = PdfiumReader(folder_with(tmp_path / "other", "Other"))
    with SandboxRuntime(folder_with(tmp_path / "data", "Ours"), pdf_reader=reader) as runtime:
        assert runtime.run(READ).value == "Other"


def test_a_link_that_is_swapped_in_after_the_check_is_not_followed(tmp_path):
    root = folder_with(tmp_path / "data", "Ours")
    folder_with(root / "private", "Private")

    def swap():
        (root / "a.pdf").unlink()
        (root / "a.pdf").symlink_to("private/a.pdf")

    fs = FileSystem(root, pdf_reader=Wrapper(root, before=swap))
    assert fs.openPDF("a.pdf").code == "io_error"
    with fs.openPDF("a.pdf").unwrap() as pdf:  # now the link is there when the path is checked
        assert pdf.pageText(1) == Ok("Private")


def test_the_limits_of_an_applications_reader_hold(tmp_path):
    root = folder_with(tmp_path / "data", "Ours")
    fs = FileSystem(root, pdf_reader=PdfiumReader(root, seconds=1e-9))
    assert "took over 1e-09 s" in fs.openPDF("a.pdf").error


@pytest.mark.parametrize("make", [lambda _: None, PdfiumReader, Wrapper])
def test_tools_offer_no_ocr_where_pdfium_has_no_engine(make, tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "installed_models", tuple)
    root = folder_with(tmp_path / "data", "Ours")
    with SandboxRuntime(root, pdf_reader=make(root)) as runtime:
        tools = {tool.__name__: tool for tool in runtime.tools()}
        assert '"ocr":false' in str(tools["describe_document"]("a.pdf")).replace(" ", "")
