"""`/run_code`, beside the real `python` and through SandboxFusion's own client."""

import base64
import re
import subprocess
import sys

import pytest
from judged import PROGRAMS, STDIN
from serving import TOKEN, hang_up_once

QUICK = {"input", "open(0)", "FastIO", "os.write", "sys.exit(3)", "a chain", "unittest", "fenced"}
QUICK |= {"an alarm after a guard", "an import among mocks"}
MAY_DIFFER = [
    r'  File "/.*\n(    .*\n)*',  # the libraries' frames would name the host's files
    r" in \d\.\d+s",  # unittest's time
    r"(?<=repeated 99)[67]",  # from Python 3.12, a script may go one call deeper
    r"Cannot read termcap database;\n.*\n",  # libedit, in some builds, can't read the host's
]


def comparable(stderr):
    return re.sub("|".join(MAY_DIFFER), "", stderr)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n in QUICK else pytest.mark.sweep) for n in PROGRAMS]
)
def test_a_program_prints_and_ends_as_under_python(service, name, tmp_path):
    (script := tmp_path / "program.py").write_bytes(PROGRAMS[name].encode())
    (tmp_path / "stdin").write_bytes(STDIN.encode())
    with open(tmp_path / "stdin") as stdin:
        options = {"stdin": stdin, "cwd": tmp_path, "env": {"LANG": "C.UTF-8"}}
        real = subprocess.run([sys.executable, script], capture_output=True, **options)
    answer = service.run_code(PROGRAMS[name], stdin=STDIN, run_timeout=100)
    result = answer["run_result"]
    assert result["stderr"].count('File "/') == 0
    real_stderr = real.stderr.decode().replace(str(script), "<script>")
    assert comparable(result["stderr"]) == comparable(real_stderr)
    assert result["stdout"].split("\n") == real.stdout.decode().split("\n")
    assert result["return_code"] == real.returncode
    assert answer["status"] == ("Failed" if real.returncode else "Success")


@pytest.fixture
def fusion(service):
    client = pytest.importorskip("sandbox_fusion")
    endpoint = f"http://judge:{TOKEN}@127.0.0.1:{service.port}"

    def run(code, language="python", **fields):
        request = client.RunCodeRequest(code=code, language=language, **fields)
        return client.run_code(request, endpoint=endpoint, max_attempts=1)

    return run


# The client calls what pydantic and Python have deprecated.
with_the_client = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def encoded(data):
    return base64.b64encode(data).decode()


@with_the_client
def test_the_client_gives_stdin_and_files_and_fetches_files(fusion):
    code = """import helper
out = open('out/b.bin', 'wb')
out.write(open('out/a.bin', 'rb').read()[::-1])
print(helper.twice(input()))"""
    files = {"out/a.bin": encoded(b"\0\xff"), "helper.py": encoded(b"def twice(x): return x * 2")}
    answer = fusion(code, stdin="né", files=files | {"none": None}, fetch_files=["out/b.bin", "no"])
    assert (answer.status, answer.run_result.stdout) == ("Success", "néné\n")
    assert answer.files == {"out/b.bin": encoded(b"\xff\0")}
    assert fusion("import os\nprint(os.listdir())").run_result.stdout == "[]\n"


@with_the_client
def test_the_client_sees_a_failure_and_what_was_written_before_it(fusion):
    answer = fusion("out = open('a', 'w')\nout.write('b')\nprint('c')\n1 / 0", fetch_files=["a"])
    result = answer.run_result
    assert (answer.status, result.status, result.return_code) == ("Failed", "Finished", 1)
    assert re.fullmatch(r"(?s)Traceback .*line 4.*\nZeroDivisionError: [^\n]*\n", result.stderr)
    assert (result.stdout, answer.files) == ("c\n", {"a": encoded(b"b")})
    left = fusion("with open('a', 'w') as out:\n  out.write('b')\n  exit(42)", fetch_files=["a"])
    assert (left.run_result.return_code, left.files) == (42, answer.files)


@with_the_client
def test_the_client_sees_a_timeout(fusion):
    answer = fusion("while True: pass", run_timeout=0.1)
    assert (answer.status, answer.run_result.status) == ("Failed", "TimeLimitExceeded")
    assert answer.run_result.return_code is None


@with_the_client
def test_another_language_is_refused(fusion):
    with pytest.raises(Exception, match=r"400.*Only Python is run here.*'cpp'"):
        fusion("int main() {}", "cpp")
    with pytest.raises(Exception, match=r"400.*'rust' is not run here.*python, pytest"):
        fusion("fn main() {}", "rust")


def test_memory_is_what_the_request_asks_up_to_a_ceiling(service):
    assert service.run_code("bytearray(60 << 20)", memory_limit_MB=-1)["status"] == "Success"
    lowered = service.run_code("bytearray(60 << 20)", memory_limit_MB=32)
    assert lowered["run_result"]["stderr"].endswith("MemoryError\n")
    assert service.run_code("bytes(600 << 20)", memory_limit_MB=1024)["status"] == "Success"
    assert "memory_limit_MB" in service.run_code("bytes(600 << 20)")["message"]
    raised = service.run_code("bytes(5000 << 20)", memory_limit_MB=8192)
    assert (raised["status"], "--max-program-memory" in raised["message"]) == ("Failed", True)


@pytest.mark.parametrize(
    "fields",
    [{"files": {"../a": ""}}, {"files": {"a": "not base64"}}, {"fetch_files": ["/a"]}],
    ids=str,
)
def test_bad_files_are_refused(service, fields):
    body = {"code": "", "language": "python", **fields}
    assert service.ask("POST", "/run_code", body).refusal(400)


def test_a_program_is_confined_though_the_policy_is_off(service, elsewhere):
    (elsewhere / "secret").write_text("outside")
    for code in (
        f"open('{elsewhere}/secret')",
        f"import socket\nsocket.create_connection(('127.0.0.1', {service.port}))",
        "import os\nos.environ['CAPSAND_TOKEN']",
    ):
        assert service.run_code(code)["status"] == "Failed"
    assert service.run_code("", fetch_files=[f"../..{elsewhere}/secret"])["files"] == {}


def test_a_client_that_goes_away_stops_its_program(service):
    stopped = service.metric(name := 'runs_total{outcome="cancelled"}')
    body = {"code": "while True: pass", "language": "python", "run_timeout": 600}
    hang_up_once(service.begin("POST", "/run_code", body), lambda: service.metric("running"))
    service.await_metric(name, stopped + 1)
