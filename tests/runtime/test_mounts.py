import subprocess

import pytest
from helpers import CAPSAND, failure_of, tree, value_of
from make_report import report

from capsand.capabilities import Err
from capsand.runtime import SandboxRuntime

IMPORTS = "import os, shutil\nfrom pathlib import Path\n"


@pytest.fixture
def skills(tmp_path, secret):
    (folder := tmp_path / "skills").mkdir()
    (folder / "guide.md").write_text("guide")
    (folder / "a.pdf").write_bytes(report())
    (folder / "out").symlink_to(secret)
    (folder / "up").symlink_to("..")
    return folder


@pytest.fixture
def runtime(data, skills, isolation):
    with SandboxRuntime(data, isolation=isolation, mounts={"/opt/skills": skills}) as runtime:
        yield runtime


def test_open_fs_and_the_readers_reach_a_mount(runtime):
    source = """
shutil.copy("/opt/skills/guide.md", ".")
os.chdir("/opt/skills")
[open("guide.md").read(), fs.readText("/data/guide.md").unwrap(), fs.glob("*.md").unwrap(),
 fs.openPDF("a.pdf").unwrap().pageCount, os.getcwd(), os.path.isdir("/opt")]
"""
    expected = ["guide", "guide", ["guide.md"], 4, "/opt/skills", True]
    assert value_of(runtime, IMPORTS + source) == expected


@pytest.mark.parametrize(
    "change",
    [
        "open(path, 'a')",
        "open(path + '2', 'x')",
        "fs.writeText(path, '')",
        "os.remove(path)",
        "os.rename(path, 'taken')",
        "os.replace('note.txt', path)",
        "os.mkdir(path + '2')",
        "os.chmod(path, 0o777)",
        "os.utime(path, (1, 1))",
        "os.truncate(path, 0)",
    ],
)
def test_a_mount_is_read_only(change, runtime, skills):
    before = tree(skills), (skills / "guide.md").stat().st_ctime_ns
    assert "read-only" in failure_of(runtime, IMPORTS + change, path="/opt/skills/guide.md").message
    assert (tree(skills), (skills / "guide.md").stat().st_ctime_ns) == before


@pytest.mark.parametrize("path", ["out", "up/secret.txt", "../secret.txt"])
def test_a_mount_leads_nowhere_else(path, runtime):
    for read in ["open(path).read()", "fs.readText(path)"]:
        assert "outside" in failure_of(runtime, read, path=f"/opt/skills/{path}").message


def test_a_folder_of_the_data_directory_gets_a_second_name(data, isolation):
    (data / "out").mkdir()
    asked = []
    options = {"isolation": isolation, "on_call": asked.append}
    runtime = SandboxRuntime(data, mounts={"/outputs": data / "out"}, **options)
    assert runtime.run("open('/outputs/a', 'w').write('a')", atomic=True).files == ["out/a"]
    assert "out/a" in asked[0].paths


def test_a_mount_that_holds_the_data_directory_does_not_bypass_on_call(data, isolation):
    def deny(call):
        return Err("no") if "note.txt" in call.paths else None

    runtime = SandboxRuntime(data, isolation=isolation, mounts={"/all": data.parent}, on_call=deny)
    for read in ["open(path, 'rb').read()", "fs.readBytes(path)"]:
        assert not runtime.run(read, inputs={"path": "/all/data/note.txt"}).ok
        assert runtime.run(read, inputs={"path": "/all/data/report.pdf"}).ok


@pytest.mark.parametrize("name", ["skills", "/", "/data/x", "/tmp", "/mnt", "/proc/1"])
def test_a_bad_name_is_refused(name, data, skills):
    with pytest.raises(ValueError, match="mount"):
        SandboxRuntime(data, mounts={name: skills})


def test_the_flag_and_the_prompt(data, skills):
    def command(*arguments):
        flags = ["--data", data, "--mount", f"/skills={skills}"]
        return subprocess.run([CAPSAND, *arguments, *flags], capture_output=True, text=True).stdout

    assert command("run", "-c", "print(open('/skills/guide.md').read())") == "guide\n"
    assert "/skills" in (prompt := command("describe"))
    assert str(skills) not in prompt
