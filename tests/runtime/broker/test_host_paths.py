import os

import pytest
from helpers import failure_of

from capsand.capabilities import Err
from capsand.runtime import SandboxRuntime
from capsand.runtime.broker.host_paths import without_host_paths


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("at sqlite:///{}/app.db now", "at sqlite:<path> now"),
        ("PATH={0}/a:{0}/b", "PATH=<path>:<path>"),
        ("in '{}/John Smith/x.db' now", "in '<path>' now"),
        ("see https://example.com/usr/x, 1/2", "see https://example.com/usr/x, 1/2"),
    ],
)
def test_host_paths_are_found_in_any_setting(said, shown, data, tmp_path):
    runtime = SandboxRuntime(data, capabilities={"fail": lambda: Err(said.format(tmp_path))})
    assert failure_of(runtime, "fail()").message == shown


def test_a_long_run_of_slashes_is_no_path():
    """At this size, quadratic code would take many minutes."""
    assert without_host_paths("/" * 500_000, ["/srv/data"], []) == "/" * 500_000


@pytest.mark.parametrize(
    "echo",
    [
        "fs.stat('a', **{f'/{top}/\\n': 1})",
        "import os\nos.write(2, f'/{top}'.encode())\nos.abort()",
        "fs.readText('note.txt', encoding=f'/{top}/\\n')",
    ],
)
def test_an_echo_of_a_scripts_text_does_not_tell_what_the_host_has(echo, unrestricted):
    tops = ["usr", "proc", "Library"]  # Linux lacks the last, and macOS the second
    said = {failure_of(unrestricted, echo, top=top).message for top in tops}
    assert len(said) == 1 and "<path>" in said.pop()


@pytest.mark.parametrize("echo", ["look_up(top)", "fs.stat(top)", "open(top)"])
def test_an_echo_from_the_application_does_not_tell_what_the_host_has(echo, data):
    def look_up(name):
        raise LookupError(f"no /{name}/a")

    def deny(call):
        return Err(f"no /{call.paths[0]}/a") if call.paths else None

    runtime = SandboxRuntime(data, capabilities={"look_up": look_up}, on_call=deny)
    said = {failure_of(runtime, echo, top=top).message for top in [*os.listdir("/"), "absent"]}
    assert len(said) == 1 and "no <path>" in said.pop()


def test_a_keyword_that_the_script_sent_comes_back_as_it_was(data):
    runtime = SandboxRuntime(data, capabilities={"nothing": lambda: None})
    assert "argument '/usr'" in failure_of(runtime, "nothing(**{'/usr': 1})").message


@pytest.mark.parametrize("on_call", [None, lambda call: None])
def test_advice_keeps_the_names_of_the_scripts_own_folders(on_call, data, tmp_path_factory):
    mounts = {"/skills": tmp_path_factory.mktemp("skills")}
    with SandboxRuntime(data, mounts=mounts, on_call=on_call) as runtime:
        said = runtime.run("import os\nos.chdir('/skills')\nfs.writeText('a', '').error").value
    assert "/skills is read-only. Write to a relative path, or to /tmp." in said
