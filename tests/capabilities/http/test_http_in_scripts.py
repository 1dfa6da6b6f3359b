"""`http` as a grant: `on_call`, the libraries that go through it, the prompt and the flags."""

import json
import socket

import pytest
from helpers import (
    CAPSAND,
    can_trap,
    failure_of,
    needs_landlock,
    on_a_kernel_without,
    python,
    value_of,
)
from websites import CSV

from capsand.capabilities import Err, Http
from capsand.runtime import Limits, SandboxRuntime
from capsand.runtime.cli import main

# It runs in the sandbox and under CPython, and must print the same.
CLIENTS = """
import gzip, io, urllib.error, urllib.request
import requests

def show(action):
    try:
        print(action())
    except Exception as error:
        print(type(error), [c.__name__ for c in type(getattr(error, "reason", 0)).__mro__][-4:])

r = requests.get(url + "/redirect", params={"to": "/latin"}, timeout=(30, 30))
print(r.status_code, r.reason, r.url, r.text, r.history, r.headers["content-type"])
print(requests.get(url + "/redirect", allow_redirects=False).status_code)
print(requests.post(url + "/echo", json={"a": "é"}, auth=("ann", "x")).json())
print(requests.put(url + "/echo", data=iter([b"a", b"bc"])).json())
print(requests.head(url).headers["Content-Length"], requests.get(url + "/packed").content)
print(list(requests.get(url, stream=True).iter_lines()))
with requests.Session() as session:
    print([session.get(url + "/cookies").text for _ in range(2)])
show(lambda: requests.get(url + "?status=404").raise_for_status())
show(lambda: requests.get(url + "/raw"))
show(lambda: requests.get(closed))
show(lambda: requests.get(url.replace("http", "https")))
with urllib.request.urlopen(url + "/redirect?to=/echo", b"x=1") as r:
    print(r.status, r.url, r.read(), r.headers["Content-Length"])
print(gzip.decompress(urllib.request.urlopen(url + "/packed").read()))
print(open(urllib.request.urlretrieve(url, "got.csv")[0]).read())
show(lambda: urllib.request.urlopen(url + "?status=500"))
show(lambda: urllib.request.urlopen(closed))
show(lambda: urllib.request.urlopen(url.replace("http", "https")))
"""
TIMEOUTS = """
show(lambda: requests.get(url + "/hang", timeout=(30, 2)))
show(lambda: urllib.request.urlopen(url + "/hang", timeout=2))
"""


def granting(data, *hosts, headers=None, **options):
    return SandboxRuntime(data, capabilities={"http": Http(hosts, headers=headers)}, **options)


@needs_landlock
@pytest.mark.parametrize(
    ("isolation", "more"),
    [("kernel", ""), pytest.param("process", TIMEOUTS, marks=pytest.mark.sweep)],
    ids=["kernel", "process"],
)
def test_the_libraries_behave_as_outside(data, site, isolation, more, tmp_path):
    site.raw = b"no HTTP\r\n\r\n"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{deaf.getsockname()[1]}"
        source = f"url, closed = {site.url!r}, 'http://{closed}'\n{CLIENTS}{more}"
        outside = python(source, cwd=tmp_path, env={"PYTHONUTF8": "1"})
        outcome = granting(data, site.host, closed, isolation=isolation).run(source)
    assert (outside.returncode, outcome.error, outcome.stderr) == (0, None, "")
    assert outcome.stdout == outside.stdout


@needs_landlock
@pytest.mark.sweep
def test_pandas_reads_a_url(data, site):
    runtime = granting(data, site.host, modules=["pandas"])
    source = "import pandas as pd\nint(pd.read_csv(url).tonnes.sum())"
    for path in ("/redirect?to=/a.csv", "/packed", "/packed.csv.gz"):
        assert value_of(runtime, source, url=site.url + path) == 7
    assert "pandas.read_csv(url)" in runtime.describe()


@needs_landlock
def test_a_refusal_and_the_prompt_name_the_allowed_hosts(data, site, other):
    runtime, allowed = granting(data, site.host), f"Allowed hosts: {site.host}."
    for line in (
        "http.get(url).unwrap()",
        "requests.get(url)",
        "urllib.request.urlopen(url)",
        "socket.create_connection(('127.0.0.2', port))",
    ):
        source = f"import requests, socket, urllib.request\n{line}"
        failure = failure_of(runtime, source, url=other.url, port=other.port)
        assert (failure.kind in ("policy", "err"), failure.line) == (True, 2)
        assert failure.message.endswith(allowed)
    source = "import requests\nrequests.get(url, proxies={'http': url})"
    assert "proxy can't be used" in failure_of(runtime, source, url=site.url).message
    assert (site.seen, other.seen) == ([], [])
    assert "with http.get, requests or" in failure_of(runtime, "import httpx").message
    assert "hidden the global" in failure_of(runtime, "import http.client\nhttp.get").message
    assert f"with http, urllib.request, requests. {allowed}" in runtime.describe()


def test_a_plain_script_has_no_network(data, site):
    source = f"import urllib.request\nurllib.request.urlopen({site.url!r})"
    runtime = granting(data, site.host)
    assert (runtime.run(source, plain=True).ok, site.seen) == (False, [])
    assert runtime.run(source).ok


@pytest.mark.parametrize(
    "source",
    [
        "http.get(url).unwrap()",
        "(await http.get(url)).unwrap()",
        "import urllib.request\nurllib.request.urlopen(url)",
    ],
)
def test_on_call_sees_each_redirect_and_can_deny_it(data, site, source):
    def on_call(call):
        return Err("Not that.") if call.args["url"].endswith("/private") else None

    runtime = granting(data, site.host, on_call=on_call)
    for path, is_allowed in ("/public", True), ("/private", False):
        url = f"{site.url}/redirect?to={path}&status=302"
        outcome = runtime.run(source, inputs={"url": url})
        assert [call.args["url"] for call in outcome.calls] == [url, site.url + path]
        assert (outcome.ok, outcome.calls[1].name) == (is_allowed, "http.request")
    assert [path for _, path, *_ in site.seen if "?" not in path] == ["/public"]


def test_redirects_count_as_calls_and_the_run_ends_on_time(data, site):
    runtime = granting(data, site.host, limits=Limits(calls=3))
    assert runtime.run(f"http.get('{site.url}/redirect')").error.kind == "limit"
    assert len(site.seen) == 3
    assert runtime.run(f"http.get('{site.url}/hang')", seconds=0.1).error.kind == "timeout"


def test_a_cancelled_request_is_not_redirected(data, site):
    source = """
import asyncio, time
task = asyncio.ensure_future(http.get(url))
await asyncio.sleep(0)
time.sleep(0.2)  # the redirect arrives meanwhile
task.cancel()
"""
    outcome = granting(data, site.host).run(source, inputs={"url": f"{site.url}/redirect?to=/a"})
    assert (outcome.error, len(outcome.calls)) == (None, 1)


@pytest.mark.sweep
def test_check_knows_the_response(data, site):
    source = "response: Http.Response = http.get('').unwrap()\nresponse.status_code"
    assert [fault.line for fault in granting(data, site.host).check(source)] == [2]


def test_the_applications_own_capability_gets_a_finished_response(data, site):
    async def fetch(url: str) -> str:
        return (await http.get(url)).unwrap().text

    http = Http([site.host])
    runtime = SandboxRuntime(data, capabilities={"fetch": fetch, "http": http})
    assert value_of(runtime, "fetch(url)", url=f"{site.url}/redirect?to=/a") == CSV.decode()


def test_requests_overlap_even_after_a_redirect(data, site):
    if not can_trap():
        pytest.skip("there are no threads here")
    source = """
import asyncio, concurrent.futures, urllib.request
first: list[Result[Http.Response]] = await asyncio.gather(http.get(url), http.get(url))
with concurrent.futures.ThreadPoolExecutor(2) as pool:
    second = list(pool.map(urllib.request.urlopen, [url, url]))
[each.unwrap().status for each in first] + [each.status for each in second]
"""
    url = f"{site.url}/redirect?to=/meet"  # which answers only two requests at once
    assert value_of(granting(data, site.host), source, url=url) == [200] * 4


def test_the_flags_grant_it_and_no_outcome_holds_the_header(site, monkeypatch, capfd):
    monkeypatch.setenv("KEY", "Bearer k3y-of-the-app")
    site.raw = b"HTTP/1.1 200 OK\r\n\r\nyou sent k3y-of-the-app"
    flags = ["--allow-host", site.host, "--header-env", f"{site.host}:Authorization=KEY"]
    assert main(["run", "--json", *flags, "-c", f"http.get('{site.url}/raw').value.text"]) == 0
    outcome = json.loads(printed := capfd.readouterr().out)
    assert (outcome["value"], "k3y" in printed) == ("you sent [hidden]", False)
    assert "repeated a header" in outcome["warnings"][0]
    assert site.seen[0][2]["Authorization"] == "Bearer k3y-of-the-app"
    for wrong, said in [
        (flags[2:], "needs --allow-host"),
        ([*flags[:3], f"{site.host}:Authorization=k3y"], "is not set"),
        ([*flags[:3], "Authorization: Bearer k3y"], "takes HOST:NAME=VARIABLE"),
    ]:
        with pytest.raises(SystemExit):
            main(["run", *wrong, "-c", "1"])
        assert (said in (error := capfd.readouterr().err), "k3y" in error) == (True, False)


@pytest.mark.sweep
def test_the_service_and_the_mcp_server_have_the_flag(site, tmp_path, data):
    from mcp_client import serving
    from serving import serve

    source = f"http.get('{site.url}').value.status"
    with serve(tmp_path / "workspaces", "--allow-host", site.host) as server:
        assert server.run("w", source)["value"] == 200
    with serving(data, "--allow-host", site.host) as server:
        assert "200" in server.call("run_task", code=source).content[0].text


@pytest.mark.sweep
@pytest.mark.parametrize("features", ["landlock", "landlock,traps"])
def test_it_works_on_a_kernel_that_can_grant_no_package(site, features):
    source = f"import urllib.request\nprint(urllib.request.urlopen('{site.url}').status)"
    done = on_a_kernel_without(features, CAPSAND, "run", "--allow-host", site.host, "-c", source)
    assert done.stdout == "200\n", done.stderr
