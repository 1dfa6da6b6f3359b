"""LangChain's own tests of a sandbox, and a real agent with a scripted model."""

import asyncio
import os

import deepagents
import pytest
from family import marked, needs_programs, new_mark, with_programs
from helpers import python
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_tests.integration_tests import SandboxIntegrationTests

from capsand.capabilities import Err
from capsand.runtime import SandboxRuntime
from capsand.runtime.integrations.deepagents import SandboxBackend

pytestmark = needs_programs
# deepagents 0.7 changed what its base class does, for every backend, and these still expect 0.6.
OUTDATED = {
    "test_write_existing_file_fails",
    "test_glob",
    "test_glob_basic_pattern",
    "test_glob_hidden_files_explicitly",
    "test_glob_with_character_class",
    "test_glob_with_directories",
    "test_glob_with_question_mark",
}


@pytest.fixture(autouse=True)
def expect_the_outdated_to_fail(request):
    if request.node.name in OUTDATED and not deepagents.__version__.startswith("0.6."):
        reason = "written for deepagents 0.6"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))


# langchain-tests defines a fixture in a way that pytest has deprecated.
@pytest.mark.filterwarnings("ignore:Class-scoped fixtures")
class TestTheStandardSuite(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, tmp_path_factory):
        with SandboxRuntime(tmp_path_factory.mktemp("data"), programs=True) as runtime:
            yield SandboxBackend(runtime)


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


@pytest.fixture
def backend(data):
    with SandboxRuntime(data, programs=True) as runtime:
        yield SandboxBackend(runtime)


def test_an_agent_edits_and_runs_a_program_beside_a_noisy_one(data):
    calls = [
        ("execute", {"command": "while :; do echo noise; done &"}),
        ("write_file", {"file_path": "/data/a.py", "content": "print(1 / 0)"}),
        ("execute", {"command": "python a.py"}),
        ("edit_file", {"file_path": "/data/a.py", "old_string": "0", "new_string": "4"}),
        ("execute", {"command": "python a.py"}),
    ]
    turns = [AIMessage("", tool_calls=[{"id": "1", "name": n, "args": a}]) for n, a in calls]
    with SandboxBackend(SandboxRuntime(data, programs=True), staged=True) as backend:
        model = Scripted(messages=iter([*turns, "Done."]))
        agent = deepagents.create_deep_agent(model, backend=backend)
        *_, failed, _, passed = (m.text for m in agent.invoke({"messages": "Go."})["messages"][::2])
        assert ("ZeroDivisionError" in failed, "exit code 1" in failed) == (True, True)
        assert passed.startswith("0.25\n")
        assert not (data / "a.py").exists()
        backend.session.commit().unwrap()
    assert (data / "a.py").read_text() == "print(1 / 4)"


def test_what_the_model_is_told(backend):
    def told(command, **options):
        response = backend.execute(command, **options)
        assert asyncio.run(backend.aexecute(command, **options)) == response
        return response.output, response.exit_code

    assert told("echo a; echo b >&2; echo c; kill $$", timeout=0) == ("a\nb\nc\n", 143)
    assert "syntax error" in told("if")[0]
    assert "null byte" in told("echo \0")[0]
    output, status = told("sleep 99", timeout=1)
    assert ("time limit of 1 s" in output, status) == (True, 137)
    assert backend.execute("head -c 5M /dev/zero").truncated


def test_a_long_edit_of_text_that_escaping_lengthens(backend, data):
    assert backend.edit("/data/note.txt", "inside", "é" * 24_000).error is None
    assert (data / "note.txt").read_text() == "é" * 24_000


async def test_cancelling_ends_the_command(backend):
    waiting = asyncio.create_task(backend.aexecute(f"sleep {(mark := new_mark())}"))
    while not marked(mark):
        await asyncio.sleep(0.01)
    waiting.cancel()
    assert ((await backend.aexecute("true")).exit_code, marked(mark)) == (0, [])


def test_transfers_obey_the_runtime_and_fail_one_by_one(data):
    def on_call(call):
        return Err("no") if "note.txt" in call.paths else None

    options = {"on_call": on_call, "notebook": True}
    backend = SandboxBackend(with_programs(data, options=options, memory_mb=32, write_mb=9))
    pieces = os.urandom(8 << 20)  # exactly two
    files = {"/data/note.txt": b"", "/data/a/b": pieces, "/data/a/b/c": b"", "/tmp/c": pieces * 2}
    *errors, too_much = (each.error for each in backend.upload_files([*files.items()]))
    assert (errors, "9 MB" in too_much) == (["permission_denied", None, "invalid_path"], True)
    denied, whole, endless = backend.download_files(["/data/note.txt", "/data/a/b", "/dev/zero"])
    assert (denied.error, whole.content == pieces) == ("permission_denied", True)
    assert "more than 33,554,432 bytes" in endless.error


def test_it_needs_programs_and_ends_with_its_runtime(runtime, data):
    with pytest.raises(ValueError, match="programs=True"):
        SandboxBackend(runtime)
    with with_programs(data) as shell:
        backend = SandboxBackend(shell)
    with pytest.raises(RuntimeError, match="closed"):
        backend.execute("true")


def test_the_example_in_the_docs(docs_under, tmp_path):
    blocks = docs_under("deepagents")
    ran = python(blocks["python"], cwd=tmp_path)
    assert ran.stdout == blocks["text"], ran.stderr
