"""`exec`, and the options that came with programs: `env`, `args`, `plain` and the usage figures."""

import asyncio
import json
import shutil
import subprocess
import sys

import pytest
from family import needs_programs, printed, with_programs
from helpers import CAPSAND, failure_of, on_a_kernel_without, tree, value_of
from waiting import eventually

from capsand.capabilities import Err
from capsand.runtime import Change, Limits, SandboxRuntime

pytestmark = needs_programs


@pytest.fixture
def shell(data):
    with SandboxRuntime(data, programs=True) as runtime:
        yield runtime


def test_a_line_is_for_bash_and_a_list_is_the_arguments(shell, data):
    assert printed(shell, "echo {a,b} $((1 + 1)) | cat - note.txt") == "a b 2\ninside"
    assert printed(shell, ["printf", "%s|", "$HOME *", data.relative_to(data)]) == "$HOME *|.|"


def test_the_options(shell, data):
    (data / "sub").mkdir()
    pieces = []
    options = {"stdin": "in\n", "cwd": "sub", "env": {"A": "é"}, "on_output": pieces.append}
    assert printed(shell, "cat; pwd; echo $A $HOME", **options) == "in\n/data/sub\né /data\n"
    assert "".join(pieces) == "in\n/data/sub\né /data\n"
    assert asyncio.run(shell.aexec("cat", stdin=b"a")).stdout == "a"


@pytest.mark.parametrize(
    ("command", "code", "stderr"),
    [
        ("echo no >&2; exit 3", 3, "no\n"),
        ("kill -TERM $$", -15, ""),
        (["absent"], 127, "absent: No such file or directory\n"),
        (["./note.txt"], 126, "./note.txt: Permission denied\n"),
    ],
)
def test_a_failure_has_the_commands_own_status_and_errors(command, code, stderr, shell):
    outcome = shell.exec(command)
    assert (outcome.error.kind, outcome.exit_code, outcome.stderr) == ("exception", code, stderr)


def test_the_applications_mistakes_raise(runtime, shell, data):
    with pytest.raises(RuntimeError, match="programs=True"):
        runtime.exec("true")
    for wrong in ({"command": []}, {"command": "a\0"}, {"command": "a", "env": {"A=": ""}}):
        with pytest.raises(ValueError):
            shell.exec(**wrong)
    for wrong in ({"command": b"a"}, {"command": ["a", 1]}, {"command": "a", "env": {"A": 1}}):
        with pytest.raises(TypeError):
            shell.exec(**wrong)
    with pytest.raises(ValueError, match="isolation"):
        SandboxRuntime(data, programs=True, isolation="process")
    with pytest.raises(TypeError, match="args"):
        runtime.run("1", args="ab")
    with pytest.raises(ValueError, match="plain"):
        runtime.run("1", plain=True, inputs={"a": 1})


@pytest.mark.parametrize("missing", ["traps", "landlock"])
def test_programs_are_refused_where_they_cannot_be_confined(missing):
    refused = on_a_kernel_without(missing, CAPSAND, "exec", "true")
    assert (refused.returncode, "programs=True needs" in refused.stderr) == (3, True)


def test_a_programs_files_are_like_any_others(data):
    def on_call(call):
        return Err("no") if call.effect == "write" and "kept" in call.paths else None

    (data / "kept").write_text("kept")
    runtime = SandboxRuntime(data, programs=True, on_call=on_call)
    outcome = runtime.exec("cp note.txt copy; rm kept")
    assert (outcome.ok, outcome.changes) == (False, [Change("copy", "created")])
    assert ("fs.remove", ("kept",)) in [(call.name, call.paths) for call in outcome.calls]
    before = tree(data)
    assert not runtime.exec("rm copy; echo a > new; false", atomic=True).ok
    assert not SandboxRuntime(data, programs=True, read_only=True).exec("touch new").ok
    assert tree(data) == before
    assert runtime.exec("mv copy new", atomic=True).ok
    assert (data / "new").read_text() == "inside"


def test_a_session_shares_its_scratch_space_stage_folder_and_environment(shell, data):
    with shell.session(staged=True) as session:
        value_of(session, "import os\nos.mkdir('d'); os.chdir('d'); os.environ['A'] = 'a'")
        printed(session, "echo $A > /tmp/a; printf '#!/bin/sh\\npwd' > s; chmod +x s")
        assert value_of(session, "open('/tmp/a').read()") == "a\n"
        assert asyncio.run(session.aexec("./s")).stdout == "/data/d\n"
        assert not (data / "d").exists()
        session.commit().unwrap()
    assert (data / "d/s").exists()


def test_a_server_that_one_step_starts_answers_in_the_next(shell):
    serve = """
import socket
listener = socket.socket(socket.AF_UNIX); listener.bind("/tmp/s"); listener.listen()
while True: listener.accept()[0].sendall(listener.getsockname().encode())
"""
    ask = "import socket\nline = socket.socket(socket.AF_UNIX)\nline.connect('/tmp/s')\n"
    with shell.session() as session:
        printed(
            session, 'python -c "$S" & until [ -S /tmp/s ]; do :; done; sleep 0.2', env={"S": serve}
        )
        assert value_of(session, ask + "line.recv(99), line.getpeername()") == (b"/tmp/s", "/tmp/s")


def test_a_connection_waits_while_the_queue_is_full(runtime):
    source = """
import socket, threading
listener = socket.socket(socket.AF_UNIX); listener.bind("/tmp/s"); listener.listen()
def send(n):
    with socket.socket(socket.AF_UNIX) as line:
        line.connect("/tmp/s"), line.send(b"%d" % n)
sender = threading.Thread(target=lambda: list(map(send, range(200))))
sender.start()
sender.join(1)
sender.is_alive(), [int(listener.accept()[0].recv(9)) for _ in range(200)]
"""
    assert value_of(runtime, source) == (True, list(range(200)))


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("cat f & echo a > f; wait", "a\n"),
        ("echo a > f & sleep 0.1; cat f", "a\n"),
        ("(sleep 0.2; echo a) > f & sleep 0.1; cat f", "a\n"),
        ("cat f & : > f; wait; echo ended", "ended\n"),
        ("timeout 0.1 cat f; echo a > f & sleep 0.1; cat f", "a\n"),
        ("chmod +x f; dash -c ./f 2>/dev/null; echo $?", "126\n"),
        ('python -c "$ALARM" 2>&1 | tail -n1', "ZeroDivisionError: division by zero\n"),
    ],
)
def test_a_fifo_is_opened_when_its_other_end_is(line, said, shell):
    alarm = "from signal import *; signal(SIGALRM, lambda *_: 1 / 0); setitimer(0, 0.3); open('f')"
    assert printed(shell, f"mkfifo f; {line}", cwd="/tmp", env={"ALARM": alarm}) == said


def test_a_command_that_signals_its_group_spares_the_session(shell):
    with shell.session() as session:
        outcome = session.exec("trap 'kill 0' EXIT; sleep 99 &")
    assert (outcome.exit_code, outcome.state_lost) == (-15, False)


SCRIPTS = {
    "s": '#!/bin/sh\necho "$0" "$@"',
    "with_option": "#!/usr/bin/env  sh \necho $0",
    "nested": "#!/data/s first\n",
    "no_line": "echo plain $0",
}


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("./s a; /data/s 'b c'; /mnt/data/s", "./s a\n/data/s b c\n/mnt/data/s\n"),
        ("cp s /tmp; /tmp/s; cd /tmp; ../data/s", "/tmp/s\n../data/s\n"),
        ("PATH=:$PATH s; PATH=/data s", "./s\n/data/s\n"),
        (
            "./with_option; ./nested a; ./no_line",
            "./with_option\n/data/s first ./nested a\nplain ./no_line\n",
        ),
        ("cp /bin/sh t; ./t -c 'echo $0; readlink /proc/$$/exe'", "./t\n/data/t\n"),
        ("cp /bin/cat own; ./own /proc/self/comm", "own\n"),
        ("ln -s /bin/echo /tmp/e; /tmp/e a; cd /usr/bin; ./echo b", "a\nb\n"),
        ("cp /bin/true t; ./t; echo $?; cp /bin/false t; ./t; echo $?", "0\n1\n"),
        ("python -c \"import os; os.execv('s', ['x', 'y'])\"", "s y\n"),
    ],
)
@pytest.mark.parametrize("name", ["bash", "sh"])
def test_a_runs_own_programs_start_under_the_names_that_were_given(name, line, said, shell, data):
    for file, text in SCRIPTS.items():
        (data / file).write_text(text)
        (data / file).chmod(0o755)
    assert printed(shell, [name, "-c", line]).replace("./s\n", "s\n") == said.replace(
        "./s\n", "s\n"
    )


def test_a_parent_that_lends_its_memory_finds_its_path_unchanged(data):
    source = """
import ctypes, os
open("s", "w").write("#!/bin/sh"); os.chmod("s", 0o755)
path, pid, seen = ctypes.create_string_buffer(b"/data/s"), ctypes.c_int(), set()
for _ in range(100):
    arguments = (ctypes.c_void_p * 2)(ctypes.addressof(path))
    ctypes.CDLL(None).posix_spawn(ctypes.byref(pid), path, 0, 0, arguments, 0)
    seen.add((path.value, os.waitpid(pid.value, 0)[1]))
seen
"""
    assert value_of(with_programs(data), source) == {(b"/data/s", 0)}


def test_each_process_has_its_own_folder_and_umask(shell, data):
    line = "(cd a; umask 077; (sleep 0.1; touch x) & cd ../b; umask 0; touch y; wait)"
    printed(shell, f"umask 022; mkdir a b; {line}; touch z")
    modes = [(data / name).stat().st_mode & 0o777 for name in ("a/x", "b/y", "z")]
    assert modes == [0o600, 0o666, 0o644]


def test_a_child_python_has_the_granted_packages_and_no_others(data):
    runtime = SandboxRuntime(data, programs=True, modules=["attrs"])
    source = "import importlib.util as u\n"
    source += "print([name for name in ('attrs', 'pytest', 'capsand') if u.find_spec(name)])"
    assert printed(runtime, ["python3", "-c", source]) == "['attrs']\n"
    for pip in ("pip", "python -m pip"):
        refused = runtime.exec(f"{pip} install requests")
        assert (refused.exit_code, "no network" in refused.stderr, "attrs==" in refused.stderr) == (
            1,
            True,
            True,
        )
        assert "already satisfied" in printed(runtime, f"{pip} install -q attrs")
    assert not runtime.exec("pip install attrs==1.0").ok


def test_the_environment_reaches_the_script_and_its_children(data, monkeypatch):
    monkeypatch.setenv("SECRET", "of the host")
    given = {"A": "1"}
    assert value_of(SandboxRuntime(data, env=given), "import os\ndict(os.environ)") == given
    seen = printed(SandboxRuntime(data, programs=True, env=given), "env")
    assert ("A=1\n" in seen, "SECRET" in seen) == (True, False)


def test_arguments(runtime):
    assert runtime.run("import sys\nsys.argv[1:]", args=["a", "-b"]).value == ["a", "-b"]
    assert value_of(runtime, "import sys\nsys.argv[1:]") == []


@pytest.mark.parametrize(
    "source",
    [
        "print('fs' in globals(), 'Ok' in globals(), (lambda: 0).__code__.co_name)\n1 + 1",
        "import urllib\nprint(urllib.parse.quote(' '))",
        "import urllib, pathlib\nprint(hasattr(urllib, 'request'))",
        "import urllib\nimport urllib.request\nprint(urllib.parse.quote(' '))",
        "import urllib\nfrom urllib.parse import quote\nprint(urllib.parse.quote is quote)",
        "import os, \\\n urllib.parse\nprint(urllib.parse.quote(' '))",
        "import concurrent\nconcurrent.futures.wait([])",
        "import concurrent, asyncio\nprint(concurrent.futures.wait([]))",
        "import xml\nprint(xml.etree.ElementTree.XML('<a/>').tag)",
        "import collections, typing\nprint(collections.abc.Sized.__name__)",
        "import json\nprint(json.decoder.__name__)",
        "import sys\nsys.setrecursionlimit(10**10)",
        "import sys\nsys.setrecursionlimit(0)",
        "import atexit\natexit.register(print, 'bye')\nexit(code=4)",
        "import os\nprint('once', flush=True)\nprint('twice')\nos.fork() and os.wait()",
    ],
)
def test_a_plain_script_does_what_it_does_under_python(source, runtime, tmp_path):
    eventually(lambda: value_of(runtime, "import sys\n'multiprocessing.dummy' in sys.modules"))
    (tmp_path / "script.py").write_text(source)
    options = (
        "-I" if "exit(" in source else "-IS"
    )  # this venv's `site` imports more than a bare one
    real = subprocess.run(
        [sys.executable, options, tmp_path / "script.py"], capture_output=True, text=True
    )
    outcome = runtime.run(source, plain=True)
    assert (outcome.stdout, outcome.exit_code, outcome.value) == (
        real.stdout,
        real.returncode,
        None,
    )
    assert outcome.stderr.splitlines()[-1:] == real.stderr.splitlines()[-1:]


SPIN = "import time\nwhile time.process_time() < 0.3: pass\n"


def test_cpu_time_is_that_of_all_processes(shell):
    assert 0.25 < shell.run(SPIN).cpu_seconds < 0.5
    assert 0 < shell.run("import time\ntime.sleep(0.2)").cpu_seconds < 0.1
    line = "python -c \"$S\" & (python -c \"$S; open('done', 'w')\" &); wait;"
    line += "until rm done; do sleep 0.1; done"
    spin = f"exec({SPIN!r})"
    assert 0.55 < shell.exec(line, env={"S": spin}).cpu_seconds < 1.2
    assert shell.run("while True: pass", seconds=0.5).cpu_seconds > 0.02
    with shell.session() as session:
        assert session.exec(["python", "-c", SPIN]).cpu_seconds > 0.25
        assert session.run("1").cpu_seconds < 0.1


def test_peak_memory(shell, data):
    small = shell.run("1").peak_memory_mb
    assert 1 < small < 100
    assert 190 < shell.run("b'x' * (n << 20) and 0", inputs={"n": 200}).peak_memory_mb - small < 220
    hold = "python -c 'import time; held = b\"x\" * (100 << 20); time.sleep(1.5)'"
    assert 280 < shell.exec(f"{hold} & {hold} & {hold}; wait").peak_memory_mb < 400
    died = SandboxRuntime(data, limits=Limits(memory_mb=300)).run(
        "import os\nx = b'x' * (99 << 20)\nos.abort()"
    )
    assert died.peak_memory_mb > 99


def test_the_command_line(data):
    def capsand(*words):
        done = subprocess.run([CAPSAND, *map(str, words)], capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    assert capsand("exec", "cat note.txt; echo $A >&2; exit 5", "--data", data, "--env", "A=1") == (
        5,
        "inside",
        "1\n",
    )
    assert capsand("exec", "--", "printf", "-") == (0, "-", "")
    (data / "s.py").write_text("import sys\nprint(sys.argv[1:])\nsys.exit('fs' in globals())")
    assert capsand("run", data / "s.py", "a", "--plain", "b", "--", "-c") == (
        0,
        "['a', 'b', '-c']\n",
        "",
    )
    source = "import os, sys\nos.system(sys.argv[1])"
    assert capsand("run", "--programs", "-c", source, "echo a")[1] == "a\n0\n"
    assert capsand("run", data / "s.py", "--unknown")[0] == capsand("exec")[0] == 2


def test_the_tools_gain_run_command(runtime, shell):
    assert [tool.__name__ for tool in runtime.tools("task")] == ["run_task"]
    run_task, run_command = shell.tools("task")
    assert run_command("echo a > /tmp/a", session="s") == "Done, with no output."
    assert run_task("open('/tmp/a').read()", session="s") == "Value: 'a\\n'"
    assert "status 1" in run_command("cat /tmp/a")
    assert json.loads(run_command("a\0"))["error"]
    for text in (run_command.__doc__, shell.describe()):
        assert (", git" in text) == bool(shutil.which("git", path="/usr/bin:/usr/local/bin"))
    assert "no network or subprocess" in runtime.describe()


def test_the_scripts_own_process_is_not_replaced(shell):
    assert (
        "Use subprocess.run" in failure_of(shell, "import os\nos.execv('/bin/true', ['a'])").message
    )
