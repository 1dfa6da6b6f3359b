"""Inspect's own checks of a sandbox, and real evaluations with a scripted model."""

import asyncio
import errno
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from family import marked, needs_programs, new_mark
from helpers import PROJECT, python
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.tool import python as python_tool
from inspect_ai.util import OutputLimitExceededError, SandboxUserUnsupportedError
from inspect_ai.util._sandbox import self_check

from capsand.runtime.integrations.inspect_ai import CapsandEnvironment

pytestmark = needs_programs
NEED_ANOTHER_USER = ["test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"]


@pytest.fixture
def box():
    environment = CapsandEnvironment()
    yield environment
    environment.close()


@pytest.mark.parametrize("name", sorted({*self_check.__all__} - {*NEED_ANOTHER_USER}))
async def test_self_check(name, box):
    await getattr(self_check, name)(box)


@pytest.mark.parametrize("name", NEED_ANOTHER_USER)
async def test_a_check_that_needs_another_user_fails_for_that_and_is_listed(name, box):
    with pytest.raises((AssertionError, SandboxUserUnsupportedError), match=r"add user|act as"):
        await getattr(self_check, name)(box)
    assert any(f"| `{name}` |" in page.read_text() for page in PROJECT.glob("docs/*.md"))


async def test_only_the_sandboxs_own_user_is_accepted(box):
    own = (await box.exec(["whoami"])).stdout.strip()
    assert (await box.exec(["true"], user=own)).success
    for attempt in (box.read_file("f", user="other"), box.write_file("f", "", user="other")):
        with pytest.raises(SandboxUserUnsupportedError, match="Leave `user` out"):
            await attempt


async def test_files_are_those_of_the_sandbox_and_never_the_hosts(box, elsewhere):
    (secret := elsewhere / "secret").write_text("outside")
    await box.write_file("inside", "a\r\n")
    assert (await box.exec(["ln", "-s", str(secret), "/data/inside", "/tmp"])).success
    assert await box.read_file("/tmp/inside") == "a\r\n"
    for path in (str(secret), "/tmp/secret"):
        with pytest.raises(FileNotFoundError):
            await box.read_file(path)
        with pytest.raises(PermissionError):
            await box.write_file(path, "changed")
    assert secret.read_text() == "outside"
    with pytest.raises(OutputLimitExceededError):
        await box.read_file("/dev/zero")
    with pytest.raises(OSError, match="null byte") as raised:
        await box.write_file("a\0", "")
    assert raised.value.errno == errno.EINVAL


async def test_a_cancelled_command_ends_and_the_files_stay(box, long_grace):
    await box.write_file("/tmp/kept", "kept")
    waiting = asyncio.create_task(box.exec(["sleep", mark := new_mark()]))
    while not marked(mark):
        await asyncio.sleep(0.01)
    waiting.cancel()
    assert (await box.read_file("/tmp/kept"), marked(mark)) == ("kept", [])


def evaluate(calls, samples, folder, *, timeout=60, **options):
    """Have a model make these calls in each sample, and return the log."""

    def model(messages, *_):
        if (made := len(messages) // 2) < len(calls):
            tool, text = calls[made]
            arguments = {"command" if tool == "bash" else "code": text}
            output = ModelOutput.for_tool_call("scripted", tool, arguments)
        else:
            output = ModelOutput.from_content("scripted", "Done.")
        output.usage = ModelUsage()
        return output

    solver = [use_tools(bash(timeout), python_tool(timeout)), generate()]
    task = Task(samples, solver=solver, **{"sandbox": "capsand", **options})
    scripted = get_model("mockllm/model", custom_outputs=model, memoize=False)
    return eval(task, scripted, display="none", log_dir=str(folder / "logs"))[0]


def answers(sample):
    return [m.error.type if m.error else m.text for m in sample.messages if m.role == "tool"]


def test_each_sample_has_its_own_files_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    mark = new_mark()
    calls = [
        ("bash", f"cat n >> /tmp/seen; sleep {mark} &"),
        ("python", "print(open('/tmp/seen').read(), open('made').read())\n1 / 0"),
        ("bash", "echo \0"),
        ("bash", "echo x > n; ls .capsand-old; false"),
        ("bash", "ls .capsand-old 2>/dev/null; ps -e | grep -c sleep"),
    ]
    setup = "#!/bin/sh\necho set up > made"
    samples = [Sample("Go.", files={"n": str(n)}, setup=setup) for n in range(3)]
    log = evaluate(calls, samples, tmp_path)
    assert (log.status, len(log.samples)) == ("success", 3)
    for n, sample in enumerate(log.samples):
        _, read, refused, _, last = answers(sample)
        assert read.endswith(f"ZeroDivisionError: division by zero\n\n{n} set up\n\n")
        assert (refused, last) == ("parsing", "1\n")
    assert (marked(mark), list(tmp_path.glob("capsand-sample-*"))) == ([], [])


def test_a_timeout_is_the_tools_error_and_a_time_limit_ends_the_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    calls = [("bash", "n=0; while :; do : > $((n++ % 99)); done")]
    assert answers(evaluate(calls, [Sample("Go.")], tmp_path, timeout=1).samples[0]) == ["timeout"]
    log = evaluate(calls, [Sample("Go.")], tmp_path, time_limit=1)
    assert (log.status, log.samples[0].limit.type) == ("success", "time")
    assert not list(tmp_path.glob("capsand-sample-*"))


def test_the_settings_in_the_docs(docs_under, tmp_path):
    (settings := tmp_path / "other.toml").write_text(docs_under("Inspect")["toml"])
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus/a").write_text("mounted ")
    line = "cat /corpus/a b; echo $LEVEL; python -c 'import numpy'; grep MemTotal /proc/meminfo"
    samples = [Sample("Go.", files={"/workspace/b": "aliased "})]
    log = evaluate([("bash", line)], samples, tmp_path, sandbox=("capsand", str(settings)))
    words = answers(log.samples[0])[0].split()
    assert words == ["mounted", "aliased", "hard", "MemTotal:", str(4096 << 10), "kB"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("module = ['a']", "not a setting"),
        ("modules = 'numpy'", "the lists modules"),
        ("limits = {second = 1}", "second"),
        ("services:", "line 1"),
    ],
)
def test_wrong_settings_name_their_file(text, said, tmp_path):
    (path := tmp_path / "capsand.toml").write_text(text)
    with pytest.raises(ValueError, match=f"capsand.toml: .*{said}"):
        CapsandEnvironment(str(path))


def test_the_example_in_the_docs(docs_under, tmp_path):
    """These are new processes, in which only the entry point can make the provider known."""
    blocks = docs_under("Inspect")
    ran = python(blocks["python"], cwd=tmp_path)
    assert ran.stdout == blocks["text"], ran.stderr
    (tmp_path / "ships.py").write_text(blocks["python"])
    (tmp_path / "capsand.toml").touch()
    program, *arguments = shlex.split(blocks["bash"])
    command = [Path(sys.executable).with_name(program), *arguments]
    subprocess.run(command, cwd=tmp_path, check=True, env=os.environ | {"INSPECT_LOG_DIR": "cli"})
    log = read_eval_log(*(tmp_path / "cli").glob("*.eval"))
    assert log.results.scores[0].metrics["accuracy"].value == 1
    assert log.eval.sandbox.config.endswith("capsand.toml")
