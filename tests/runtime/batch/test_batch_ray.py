"""`--ray`, on a real cluster of two nodes on loopback."""

import importlib.util
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from helpers import CAPSAND, python
from processes import command_of, descendants, kill
from waiting import eventually

needs_ray = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs the extra `ray`")

# Ray starts its API server even with the dashboard off, and that asks the cloud metadata addresses
# where it runs even with usage stats off. So it is left out. The test drives this through stdin.
CLUSTER = """
import sys
from ray._private.node import Node
from ray.cluster_utils import Cluster

assert Node.start_api_server
Node.start_api_server = lambda *_, **__: None
node = dict(node_ip_address="127.0.0.1", include_dashboard=False, temp_dir=sys.argv[1])
quick = dict(health_check_initial_delay_ms=0, health_check_period_ms=500)
cluster = Cluster(enable_token_auth=False)
head = dict(no_monitor=True, include_log_monitor=False, _system_config=quick)
cluster.add_node(**node, **head, num_cpus=int(sys.argv[2]))
second = cluster.add_node(**node, num_cpus=int(sys.argv[3]))
print("ready", cluster.address, second.all_processes["raylet"][0].process.pid, flush=True)
for line in sys.stdin:
    cluster.add_node(**node, num_cpus=1, wait=False)
for each in cluster.list_all_nodes():
    each.kill_all_processes(check_alive=False, allow_graceful=False)
"""

SCRIPT = """
import os, time
if path in ("04.txt", "05.txt"):
    fs.writeText(f"held/{path}", "")
    while not fs.exists("go"):
        time.sleep(0.01)
print(word)
if path == "07.txt":
    import socket
    socket.socket()
if path == "08.txt":
    bytearray(128 << 20)
(fs.readText(path).unwrap(), fs.readText("../secret.txt").code, dict(os.environ))
"""


@pytest.fixture
def cluster(request):
    """Its address, its process and that of the second node, and a driver's environment."""
    home = Path(tempfile.mkdtemp(prefix="ray"))  # short: sockets are made in it
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # this too spares the metadata requests
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "RAY_TMPDIR": str(home),
        "RAY_AUTH_MODE": "disabled",
        "RAY_USAGE_STATS_ENABLED": "0",
        # Or Ray trades 127.0.0.1 for the address that has a route to a public DNS server.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    command = [sys.executable, "-c", CLUSTER, home / "ray", *getattr(request, "param", "11")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        try:
            ready = next(line for line in process.stdout if line.startswith("ready "))
            yield ready.split()[1], process, int(ready.split()[2]), environment
        finally:
            kill(*descendants(process.pid))
    shutil.rmtree(home, ignore_errors=True)


def is_actor(pid):
    return command_of(pid).startswith(b"ray::BatchActor")


def results(text):
    lines = [{**json.loads(line), "seconds": 0} for line in text.splitlines()]
    return sorted(lines, key=lambda line: line["path"])


@needs_ray
@pytest.mark.sweep
def test_a_node_is_killed_midway_and_the_results_are_those_of_a_local_run(
    cluster, data, secret, tmp_path
):
    address, whole, second_node, environment = cluster
    for name in [*(f"{n:02}.txt" for n in range(20)), os.fsdecode(b"caf\xe9.txt")]:
        (data / name).write_text(ascii(name))
    command = [CAPSAND, "batch", "-c", SCRIPT, "--data", "data", "--each", "*.txt"]
    command += ["--input", "word=hello", "--unrestricted", "--memory", "64", "--timeout", "100"]

    on_ray = [*command, "--ray", address]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(on_ray, cwd=tmp_path, env=environment, text=True, **pipes) as driver:
        try:
            # Each node has one CPU, so each holds one of the two.
            eventually(lambda: driver.poll() or len(list(data.glob("held/*.txt"))) == 2, 90)
            assert driver.poll() is None, driver.stderr.read()
            kill(second_node, *descendants(second_node))
            kill(*filter(is_actor, descendants(whole.pid)))  # of which Ray tells on stdout
            (data / "go").touch()
            printed, said = driver.communicate(timeout=120)
        finally:
            driver.kill()
    assert driver.returncode == 1, said
    assert said.count("will be run again") == 2
    assert "22 of 22 done: 20 ok, 2 failed." in said

    subprocess.run([*command, "--out", "local.jsonl"], cwd=tmp_path, capture_output=True)
    lines = results(printed)
    assert lines == results((tmp_path / "local.jsonl").read_text())
    assert lines[0]["value"][:2] == ["'00.txt'", "path_outside_root"]
    assert not any(name.startswith("RAY") for name in lines[0]["value"][2])
    assert "PermissionError" in lines[7]["error"]["message"]
    assert lines[8]["error"]["kind"] == "memory"


@needs_ray
@pytest.mark.sweep
@pytest.mark.parametrize("cluster", ["04"], indirect=True, ids=["all CPUs on the second node"])
def test_a_file_spends_no_tries_on_the_idle_actors_of_a_dead_node(cluster, data, tmp_path):
    address, whole, second_node, environment = cluster
    for name in "abcd":
        (data / f"{name}.in").touch()
    script = (
        "import time\nfs.writeText(path + '.began', '')\n"
        "while len(fs.glob('*.began').unwrap()) < 4 or (path == 'a.in' and not fs.exists('go')):\n"
        "    time.sleep(0.05)"
    )
    command = [CAPSAND, "batch", "-c", script, "--data", data, "--each", "*.in", "--timeout", "200"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [*command, "--ray", address], cwd=tmp_path, env=environment, text=True, **pipes
    ) as driver:
        try:
            assert all(json.loads(driver.stdout.readline())["ok"] for _ in "bcd")
            kill(second_node, *descendants(second_node))
            kill(*filter(is_actor, descendants(whole.pid)))
            (data / "go").touch()
            print("add a node", file=whole.stdin, flush=True)
            printed, said = driver.communicate(timeout=120)
        finally:
            driver.kill()
    assert printed and json.loads(printed)["ok"], said
    assert said.count("will be run again") == 1


@needs_ray
def test_an_address_where_no_cluster_answers(data):
    command = [CAPSAND, "batch", "-c", "1", "--data", data, "--each", "*", "--ray"]
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        result = subprocess.run([*command, address], capture_output=True, text=True)
    assert result.returncode == 2
    assert f"No Ray cluster answers at {address}" in result.stderr


def test_ray_is_loaded_only_for_the_flag_and_is_named_when_missing(data):
    source = (
        "import sys; sys.modules['ray'] = None\n"
        "from capsand.runtime.cli import main\n"
        "assert main(sys.argv[1:]) == 0\n"
        "main([*sys.argv[1:], '--ray', 'auto'])"
    )
    result = python(source, "batch", "-c", "1", "--data", data, "--each", "*")
    assert result.returncode == 2
    assert "pip install '.[ray]'" in result.stderr
