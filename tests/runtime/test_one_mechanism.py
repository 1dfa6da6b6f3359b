"""What holds for a call whichever way it is made, and wherever a handle is used."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from capsand.capabilities import Err, FileSystem, capability
from capsand.runtime import Limits, SandboxRuntime


def denying(name):
    return lambda call: Err("No.", "permission_denied") if call.name == name else None


@pytest.mark.parametrize("denied", ["pdfReader.open", "fs.openPDF", "something.else"])
def test_fs_open_pdf_needs_the_reader_to_be_allowed_too(data, denied):
    runtime = SandboxRuntime(data, on_call=denying(denied))
    is_allowed = denied == "something.else"
    assert runtime.run("fs.openPDF('report.pdf').isOk").value is is_allowed
    pdf_info = next(tool for tool in runtime.tools("text") if tool.__name__ == "pdf_info")
    assert ("permission_denied" not in pdf_info("report.pdf")) is is_allowed


def test_the_readers_call_has_its_own_argument_names_and_no_password(data):
    seen = []
    SandboxRuntime(data, on_call=seen.append).run("fs.openPDF('report.pdf', 'hush')")
    assert [(call.name, call.args, call.paths) for call in seen] == [
        ("fs.openPDF", {"path": "report.pdf"}, ("report.pdf",)),
        ("pdfReader.open", {"src": "report.pdf"}, ("report.pdf",)),
    ]


def test_a_users_private_names_mean_nothing_to_the_broker(data):
    called = []

    @capability
    class Cart:
        _path = "/the/hosts/own"

        def close(self):
            called.append("close")

        def _abandon(self):
            called.append("_abandon")

    assert not SandboxRuntime(data, capabilities={"cart": Cart}).run("c = cart(); 1 / 0").ok
    assert called == ["close"]


def on_a_helper_thread(work):
    with ThreadPoolExecutor() as pool:
        return pool.submit(work).result()


@pytest.mark.parametrize(("size", "fits"), [(1000, True), (2 << 20, False)])
def test_a_handle_keeps_to_its_runs_budget_on_a_helper_thread(data, size, fits):
    def save(fs: FileSystem):
        return on_a_helper_thread(lambda: fs.writeBytes("a", bytes(size)).isOk)

    def save_in_pieces(fs: FileSystem):
        file = on_a_helper_thread(lambda: fs.openFile("b", "w").unwrap())
        return on_a_helper_thread(lambda: file.write(bytes(size)).isOk and file.close().isOk)

    grants = {"save": save, "save_in_pieces": save_in_pieces}
    with SandboxRuntime(data, capabilities=grants, limits=Limits(write_mb=1)).session() as session:
        for name, step in (("a", "save(fs)"), ("b", "save_in_pieces(fs)")):
            outcome = session.run(step)
            assert (outcome.value, outcome.files) == (fits, [name] * fits)
