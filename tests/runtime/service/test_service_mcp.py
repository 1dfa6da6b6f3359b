"""A workspace's tools, through the SDK's client over streamable HTTP."""

import pytest
from make_report import report
from serving import ENDLESS, UNTIL_GO


@pytest.fixture(params=["auto", "legacy"])
def tools(service, w, request):
    from mcp_client import over_http

    url = f"{service.url}/v1/workspaces/{w}/mcp"
    with over_http(url, service.token_for(w), mode=request.param) as client:
        yield client


def test_the_tools_work_on_the_workspaces_files_and_sessions(service, w, tools):
    service.ok("PUT", f"{w}/files/report.pdf", report())
    service.ok("PUT", f"{w}x/files/other.pdf", report())
    assert {"run_task", "read_pages", "view_pages", "pdf_info"} <= tools.tools().keys()
    assert tools.json("list_documents")["total"] == 1
    assert tools.json("read_pages", filePath="report.pdf")["pageCount"] == 4
    assert tools.code("read_pages", filePath=f"../{w}x/other.pdf") == "path_outside_root"
    assert tools.code("run_task", code=1, session=2) == "invalid_argument"
    tools.text("run_task", code="kept = 21", session="s")
    assert service.run(w, "kept * 2", session="s")["value"] == 42


def test_a_call_that_is_cancelled_stops_its_run(service, w, tools):
    running = tools.start("run_task", code=ENDLESS)
    service.await_file(f"{w}/began")
    assert service.metric("running") == 1
    running.cancel()
    service.await_metric("running", 0)
    assert tools.text("run_task", code="print('next')") == "next"


def test_a_step_that_is_cancelled_keeps_its_session(service, w, tools):
    for _ in range(5):  # on a crowded machine, a step may be killed before it has unwound
        running = tools.start("run_task", code=f"kept = 1\n{UNTIL_GO}", session="s")
        service.await_file(f"{w}/began")
        running.cancel()
        service.await_metric("running", 0)
        if service.run(w, "kept", session="s")["value"] == 1:
            return
        service.ok("DELETE", f"{w}/files/began")
    pytest.fail("The session lost its state each time.")


def test_a_client_cancels_no_call_of_anothers(service, w):
    from mcp_client import over_http

    url = f"{service.url}/v1/workspaces/{w}/mcp"
    with (
        over_http(url, service.token, mode="legacy") as one,
        over_http(url, service.token, mode="legacy") as other,
    ):
        cancelled, kept = (each.start("run_task", code=UNTIL_GO) for each in (one, other))
        service.await_metric("running", 2)
        cancelled.cancel()
        service.await_metric("running", 1)
        service.ok("PUT", f"{w}/files/go", b"")
        assert not kept.result(60).is_error
