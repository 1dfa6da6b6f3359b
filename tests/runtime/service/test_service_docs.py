"""The service's examples, as the docs have them but for their addresses."""

import os
import re
import shlex
import shutil
import socket
import subprocess

import pytest
from helpers import CAPSAND, PROJECT
from serving import ENDLESS, Client, hang_up_once, serve

pytestmark = pytest.mark.sweep


def blocks(language, page="docs/service.md"):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (PROJECT / page).read_text())


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def started_by(command, folder, **options):
    program, subcommand, name, *flags = shlex.split(command, comments=True)
    assert (program, subcommand) == (os.path.basename(CAPSAND), "serve")
    return serve(folder / name, *flags, **options)


def test_the_readmes_command_serves(tmp_path):
    (command,) = blocks("bash", "README.md")
    with started_by(command, tmp_path, token=None) as server:
        assert server.run("w", "1 + 1")["value"] == 2


@needs("curl")
@pytest.mark.parametrize("with_javascript", [False, pytest.param(True, marks=needs("node"))])
def test_the_exchange_gives_the_chart(tmp_path, with_javascript):
    pytest.importorskip("pandas"), pytest.importorskip("matplotlib")
    start, exchange, _ = blocks("bash")
    export, command = start.splitlines()
    token = subprocess.check_output(["sh", "-c", f"{export}\nprintf $CAPSAND_TOKEN"], text=True)
    assert len(token) == 48

    def printed_by(source, *program):
        source = source.replace("http://127.0.0.1:8350", server.url)
        environment = {"PATH": os.environ["PATH"], "CAPSAND_TOKEN": token}
        return subprocess.check_output([*program, source], cwd=tmp_path, env=environment, text=True)

    with started_by(command, tmp_path, token=token) as server:
        assert '"value": {"Grain": 81000, "Timber": 23500}' in printed_by(exchange, "bash", "-ec")
        assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
        if with_javascript:
            assert printed_by(blocks("js")[0], "node", "--input-type=module", "-e") == "104500\n"


@needs("node")
def test_the_backend_answers_approves_branches_and_outlasts_a_restart(tmp_path):
    _, backend, afterwards = blocks("js")
    api = backend.partition("\n\n")[0]
    for source, printed in ((backend, "[ 'bill.txt' ]\n"), (f"{api}\n{afterwards}", "12\n10\n")):
        with started_by(blocks("bash")[2], tmp_path) as server:
            source = source.replace("http://127.0.0.1:8350", server.url)
            environment = {"PATH": os.environ["PATH"], "CAPSAND_TOKEN": server.token}
            command = ["node", "--input-type=module", "-e", source]
            assert subprocess.check_output(command, env=environment, text=True) == printed
    assert (tmp_path / "workspaces/shop/bill.txt").read_text() == "12 EUR"


@needs("nginx")
def test_two_servers_behind_nginx_each_keep_their_workspaces(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        front = Client(free.getsockname()[1])
    with serve(tmp_path / "1", "--timeout", 600) as one, serve(tmp_path / "2") as two:
        (site,) = blocks("nginx")
        ports = {"10.0.0.1:8350": one.port, "10.0.0.2:8350": two.port, "127.0.0.1:8080": front.port}
        site = re.sub(r"[\d.]+:\d+", lambda found: f"127.0.0.1:{ports[found[0]]}", site)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        own = "access_log off;" + "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        main = "daemon off; master_process off; pid pid; events {}"
        (tmp_path / "conf").write_text(f"{main} http {{ {own} {site} }}")
        with subprocess.Popen(["nginx", "-p", tmp_path, "-c", "conf", "-e", "stderr"]) as nginx:
            try:
                one.await_file(tmp_path / "pid")
                check_balanced(front, one, two)
            finally:
                nginx.terminate()


def check_balanced(front, one, two):
    names = [f"user{number}" for number in range(30)]
    for name in names:
        user = front.holding(front.token_for(name))
        user.ok("PUT", f"{name}/files/a%20b", name.encode() * 300_000)
        user.run(name, "kept = open('a b').read(len(name))", inputs={"name": name}, session="s")
        assert user.run(name, "kept", session="s")["value"] == name
        assert front.run_code(f"print('{name}')")["run_result"]["stdout"] == f"{name}\n"
    homes = [[path.name for path in server.folder.glob("user*")] for server in (one, two)]
    assert sorted(homes[0] + homes[1]) == sorted(names)
    for server in (one, two):
        assert server.metric('requests_total{route="/run_code",status="200"}')
    assert homes[1]
    hang_up_once(front.begin_run(homes[0][0], ENDLESS), lambda: one.metric("running"))
    one.await_metric("running", 0)
