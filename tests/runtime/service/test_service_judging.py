"""`/run_code` as a trainer uses it: under load, in other languages, and with a token of its own."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time

import pytest
from helpers import PROJECT
from serving import TOKEN, answer_to, serve
from waiting import eventually

sweep = pytest.mark.sweep
needs_gcc = pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")
ASLEEP = "import time\ntime.sleep(600)"
COMPUTES = "import time\nwhile time.process_time() < 0.15: pass"
_ON_ONE_CORE = "import os, sys; os.sched_setaffinity(0, {%d}); os.execv(sys.argv[1], sys.argv[1:])"


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    """It has one core, so its programs must wait for each other on any machine."""
    launcher = [sys.executable, "-c", _ON_ONE_CORE % max(os.sched_getaffinity(0))]
    flags = "--programs", "--timeout", 600, "--max-runs", 8
    with serve(tmp_path_factory.mktemp("judge"), *flags, launcher=launcher) as server:
        yield server


def begin(server, code, language="python", **fields):
    """The long timeouts keep a crowded machine from answering 504."""
    body = {"code": code, "language": language, "compile_timeout": 600, "run_timeout": 600}
    return server.begin("POST", "/run_code", body | fields)


def result_of(connection):
    return answer_to(connection).json["run_result"]


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(COMPUTES, id="itself"),
        pytest.param(
            f"import os\nif os.fork(): os.wait()\nelse: exec({COMPUTES!r})", id="child", marks=sweep
        ),
        pytest.param(
            f"import threading\nthreading.Thread(target=exec, args=({COMPUTES!r}, {{}})).start()",
            id="thread",
            marks=sweep,
        ),
    ],
)
def test_waiting_for_a_core_is_not_counted(judge, code):
    """Six of them need 0.9 s of the one core."""
    for program in [begin(judge, code, run_timeout=0.5) for _ in range(6)]:
        result = result_of(program)
        assert (result["status"], result["return_code"]) == ("Finished", 0)
        assert 0.1 < result["execution_time"] < 0.5


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", ASLEEP),
        ("bash", "sleep 600; echo late"),
        pytest.param("python", "import os\nwhile True: os.stat('.')", marks=sweep),
        pytest.param("python", "import time\nwhile True: time.sleep(0.001)", marks=sweep),
        pytest.param("python", "import os\nos.fork(), os.fork()\nwhile True: pass", marks=sweep),
        pytest.param("bash", "while true; do /bin/true; done", marks=sweep),
    ],
)
def test_an_endless_program_times_out_whatever_it_does(judge, language, code):
    result = result_of(begin(judge, code, language, run_timeout=0.2))
    assert (result["status"], result["return_code"]) == ("TimeLimitExceeded", None)
    assert result["execution_time"] >= 0.2


def test_a_short_program_does_not_wait_for_endless_ones(judge):
    endless = [begin(judge, ASLEEP) for _ in range(10)]
    judge.await_metric("running", 10)
    assert result_of(begin(judge, "print(1)"))["stdout"] == "1\n"
    for program in endless:
        program.close()
    judge.await_metric("running", 0)


@sweep
def test_long_programs_give_way_only_in_a_crowd(judge):
    usual = os.nice(0)
    assert result_of(begin(judge, f"{COMPUTES}\nimport os\nprint(os.nice(0))"))["stdout"] == (
        f"{usual}\n"
    )
    crowd = [begin(judge, ASLEEP) for _ in range(12)]
    judge.await_metric("running", 12)
    # The service's change may come in the middle of `os.nice`, and must fail neither call.
    code = f"import os\nwhile os.nice(0) == {usual} < 19: pass\nos.setpriority(0, 0, {usual})"
    for _ in range(8):
        result = result_of(begin(judge, code, run_timeout=10))
        assert (result["return_code"], result["stderr"]) == (0, "")
    own_fault = "import os\nos.setpriority(0, 0, 19)\nos.setpriority(0, 0, 18)"
    assert "PermissionError" in result_of(begin(judge, own_fault))["stderr"]
    for program in crowd:
        program.close()


@sweep
def test_overload_is_a_504_and_a_retry_takes_the_program_over(tmp_path):
    flags = "--max-programs", 1, "--max-runs", 3, "--max-queue", 1, "--timeout", 600
    with serve(tmp_path, *flags) as server:
        blocker = begin(server, ASLEEP)
        server.await_metric("running", 1)
        hurried = {"compile_timeout": 0, "run_timeout": 1}
        waiting = []
        for number in range(2):
            waiting.append(begin(server, f"print({number})", **hurried))
            server.await_metric("running", 2 + number)
        waiting.append(begin(server, "print(2)", **hurried))
        server.await_metric("queue_length", 1)
        assert "--max-queue" in answer_to(begin(server, "")).refusal(504)
        for program in waiting:
            assert "no verdict yet" in answer_to(program).refusal(504)
        blocker.close()
        server.await_metric(ended := 'runs_total{outcome="ok"}', 1)
        assert result_of(begin(server, "print(0)", **hurried))["stdout"] == "0\n"
        # The next one ends too, and keeps the only room until nobody has come for its answer.
        server.await_metric(ended, 2)
        assert result_of(begin(server, "print(3)"))["stdout"] == "3\n"


@sweep
def test_a_program_that_does_not_fit_beside_another_runs_again_later(tmp_path):
    holding = "held = b'x' * ({} << 20)\nimport time\ntime.sleep({})\nprint('done')".format
    with serve(tmp_path, "--max-judging-memory", 200, "--timeout", 600) as server:
        small, large = begin(server, holding(50, 600)), begin(server, holding(170, 2))
        server.await_metric('runs_total{outcome="cancelled"}', 1)
        small.close()
        assert result_of(large)["stdout"] == "done\n"


@sweep
def test_an_input_of_40_mb_is_taken(service):
    code = "import sys\nprint(len(sys.stdin.read()))"
    assert (
        result_of(begin(service, code, stdin="123456789\n" * 4_200_000))["stdout"] == "42000000\n"
    )
    assert "--max-program-request" in service.ask(
        "POST", "/run_code", content_length=str(200 << 20)
    ).refusal(413)


@pytest.fixture
def summary(judge):
    """Runs a program through SandboxFusion's client, and gives its name for the verdict."""
    client = pytest.importorskip("sandbox_fusion")
    names = client.SummaryMapping(**{name: name for name in client.SummaryMapping.__fields__})
    token = judge.ok("POST", "/run_code/tokens", {}).json["token"]

    def run(language, code, **fields):
        fields = {"compile_timeout": 600, "run_timeout": 600} | fields
        request = client.RunCodeRequest(code=code, language=language, **fields)
        answer = client.run_code(request, f"http://any:{token}@127.0.0.1:{judge.port}", 1)
        verdict = client.summary_run_code_result(answer, names)
        assert answer.status == ("Success" if verdict == "Success" else "Failed")
        return verdict, answer

    return run


# The client calls what pydantic and Python have deprecated.
with_the_client = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@with_the_client
def test_bash_has_its_input_its_files_and_its_status(summary):
    options = {"stdin": "b", "files": {"a": "YQ=="}, "fetch_files": ["both"]}
    verdict, answer = summary("bash", "cat a - > both", **options)
    assert (verdict, answer.files, answer.compile_result) == ("Success", {"both": "YWI="}, None)
    verdict, answer = summary("bash", "echo no >&2; exit 3")
    result = answer.run_result
    assert (verdict, result.return_code, result.stderr) == ("RunFailed", 3, "no\n")


@needs_gcc
@with_the_client
def test_cpp_is_compiled_and_then_run(summary):
    code = "#include <cstdio>\nint main() { putchar(getchar() + 1); }"
    verdict, answer = summary("cpp", code, stdin="a")
    assert (verdict, answer.compile_result.return_code) == ("Success", 0)
    assert answer.run_result.stdout == "b"
    verdict, answer = summary("cpp", "int main() { absent; }")
    assert (verdict, "absent" in answer.compile_result.stderr) == ("CompileFailed", True)


@sweep
@needs_gcc
@with_the_client
def test_each_stage_of_cpp_has_its_own_limits(summary, judge):
    assert summary("cpp", "#include <bits/stdc++.h>", compile_timeout=0.05)[0] == "CompileTimeout"
    assert summary("cpp", "int main() { for (;;); }", run_timeout=0.1)[0] == "RunTimeout"
    code = '#include <cstdio>\nint main() { puts("a"); fflush(stdout); new char[1 << 27]; }'
    result = result_of(begin(judge, code, "cpp", memory_limit_MB=8))
    assert (result["stdout"], "bad_alloc" in result["stderr"]) == ("a\n", True)


@sweep
@with_the_client
def test_pytest_needs_no_flag_of_its_own(summary):
    files = {"solution.py": "eCA9IDE="}  # x = 1
    tests = "from solution import x\ndef test_x(): assert x == {}".format
    assert summary("pytest", tests(1), files=files)[0] == "Success"
    verdict, answer = summary("pytest", tests(2), files=files)
    assert (verdict, "assert 1 == 2" in answer.run_result.stdout) == ("RunFailed", True)


def test_a_judging_token_opens_run_code_and_nothing_else(service, w):
    token = service.ok("POST", "/run_code/tokens", {}).json["token"]
    holder = service.holding(token)
    assert holder.run_code("print(1)")["status"] == "Success"
    for route in ("/run_code/tokens", f"{w}/tokens", f"{w}/runs", f"{w}/mcp"):
        assert "/run_code alone" in holder.ask("POST", route, {}).refusal(403)
    for route in ("/metrics", f"{w}/files", f"/{token}"):
        assert holder.ask("GET", route).refusal(403)
    eventually(lambda: "GET /[token]" in service.log)
    assert token not in service.log
    assert service.holding(service.token_for(w)).ask("POST", "/run_code/tokens", {}).refusal(403)


def test_a_judging_token_cannot_be_extended_or_outlast_its_time(service, judge):
    assert service.ask("POST", "/run_code/tokens", {"seconds": 1e9}).refusal(400)
    token = service.ok("POST", "/run_code/tokens", {"seconds": 0.001}).json["token"]
    time.sleep(0.002)
    assert "expired" in service.holding(token).ask("POST", "/run_code", {}).refusal(401)
    extended = token.replace(".", ".9", 1)
    assert "not valid" in service.holding(extended).ask("POST", "/run_code", {}).refusal(401)
    lasting = service.ok("POST", "/run_code/tokens", {}).json["token"]
    assert int(lasting.split(".")[1]) / 1000 > time.time() + 29 * 86_400
    assert judge.holding(lasting).run_code("")["status"] == "Success"  # another server's


@sweep
@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_recipe_for_verl_gives_a_url_to_post_to(tmp_path):
    requests = pytest.importorskip("requests")
    page = (PROJECT / "docs/research.md").read_text().partition("### With verl")[2]
    start, recipe, *_ = re.findall(r"(?s)```bash\n(.*?)```", page)
    _, _, folder, *flags = shlex.split(start)
    with serve(tmp_path / folder, *flags) as server:
        command = ["bash", "-ec", recipe.replace("8350", str(server.port))]
        environment = {"PATH": os.environ["PATH"], "CAPSAND_TOKEN": TOKEN}
        url = subprocess.check_output(command, env=environment, text=True).strip().split("=")[1]
        body = {"code": "import numpy", "language": "python", "memory_limit_MB": 1024}
        assert requests.post(url, json=body, timeout=60).json()["status"] == "Success"
        assert TOKEN not in url
