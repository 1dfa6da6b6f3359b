import json
import os
import pty
import subprocess

import pytest
from helpers import CAPSAND, python


def capsand(*arguments, **options):
    return subprocess.run([CAPSAND, *arguments], capture_output=True, text=True, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_run_takes_a_file_and_inputs(encoding, data, tmp_path):
    script = tmp_path / "my script.py"
    script.write_text("print('é', q)\r\n[fs.readText('note.txt').unwrap()]", encoding)
    result = capsand("run", script, "--data", data, "--input", "q=a=1")
    assert (result.returncode, result.stdout, result.stderr) == (0, "é a=1\n['inside']\n", "")


@pytest.mark.parametrize("way", ["file", "-", "/dev/stdin"])
def test_a_coding_line_holds(way, tmp_path):
    script = tmp_path / "script.py"
    script.write_text("# coding: cp1250\nprint('Łódź')", "cp1250")
    command = [CAPSAND, "run", script if way == "file" else way]
    result = subprocess.run(command, input=script.read_bytes(), capture_output=True)
    assert (result.returncode, result.stdout.decode()) == (0, "Łódź\n")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"print('caf\xe9')", "encoding declaration"),
        (b"\n\nprint('caf\xe9')", "0xe9"),
        (b"# coding: nonsense\n", "nonsense"),
        (b"# coding: hex\n", "not a text encoding"),
        (b"\xff\xfe1", "damaged"),
    ],
)
def test_a_script_that_cannot_be_decoded_says_why(source, cause, tmp_path):
    (tmp_path / "script.py").write_bytes(source)
    result = capsand("check", tmp_path / "script.py")
    assert result.returncode == 2
    assert cause in result.stderr
    assert "Save it as UTF-8" in result.stderr


def test_text_survives_an_ascii_locale():
    environment = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert capsand("run", "-", input="print('é')", env=environment).stdout == "é\n"


def test_without_data_a_script_gets_an_empty_directory(data):
    result = capsand("run", "-", input="print(fs.list())\nfs.writeText('a', '')", cwd=data)
    assert result.stdout == "Ok([])\n"
    assert "--data" in result.stderr


def test_output_is_shown_as_it_is_printed(data):
    source = "print('waiting')\nwhile not fs.exists('go'): pass"
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONUNBUFFERED"}
    command = [CAPSAND, "run", "-c", source, "--data", data]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        assert process.stdout.readline() == b"waiting\n"
        (data / "go").touch()
    assert process.returncode == 0


def test_a_terminal_is_sent_no_control_sequence():
    screen, terminal = pty.openpty()
    subprocess.run([CAPSAND, "run", "-c", "print('\\x1b[2J')"], stdout=terminal, check=True)
    assert os.read(screen, 99) == b"\\x1b[2J\r\n"
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize(
    ("flags", "source", "kind"),
    [
        ([], "print.__self__", "policy"),
        (["--unrestricted"], "(lambda: 0).__code__", None),
        (["--timeout", "0.2"], "while True: pass", "timeout"),
        (["--memory", "32"], "x = bytearray(64 << 20)", "memory"),
        (["--read-only"], "fs.writeText('a', '').unwrap()", "err"),
    ],
)
def test_flags_and_json(flags, source, kind):
    result = capsand("run", "--json", "--max-output", "2", "-c", f"{source}\nprint(123)", *flags)
    outcome = json.loads(result.stdout)
    assert (outcome["error"] and outcome["error"]["kind"]) == kind
    assert (result.returncode, outcome["truncated"]) == (int(kind is not None), kind is None)


def test_a_failure_goes_to_stderr():
    result = capsand("run", "-c", "print('before')\n1 / 0")
    assert (result.returncode, result.stdout) == (1, "before\n")
    assert result.stderr.endswith("line 2: ZeroDivisionError: division by zero\n")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "COMMAND"),
        (["run"], "SCRIPT"),
        (["run", "missing.py"], "missing.py"),
        (["run", "-c", "1", "--data", "missing"], "data directory"),
        (["run", "-c", "1", "--input", "x"], "NAME=VALUE"),
        (["run", "-c", "1", "--input", "fs=1"], "'fs'"),
        (["run", "-c", "1", "--timeout", "0"], "above 0"),
        (["run", "-c", "1", "--unrestricted", "--isolation", "process"], "combined"),
    ],
)
def test_wrong_use_exits_with_2(arguments, said, tmp_path):
    result = capsand(*arguments, cwd=tmp_path)
    assert result.returncode == 2
    assert said in result.stderr.splitlines()[-1]


def test_a_command_loads_no_other_commands_code():
    source = "import sys, capsand.runtime.cli as cli; cli.main(['run', '-c', '7'])"
    value, *loaded = python(f"{source}; print(*sys.modules)").stdout.split()
    others = {f"capsand.runtime.{name}" for name in ("batch", "service", "tools", "cli.doctor")}
    assert (value, others & set(loaded)) == ("7", set())


def test_the_help_names_every_command():
    listed = {line.split()[0] for line in capsand("--help").stdout.splitlines() if line.strip()}
    assert {"run", "exec", "check", "describe", "doctor", "pdf", "mcp", "serve", "batch"} <= listed


def test_the_doctor_finds_this_machine_sound():
    result = capsand("doctor")
    assert result.returncode == 0, result.stdout
    assert "ok      reading a host file is refused" in result.stdout
