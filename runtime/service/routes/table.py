"""Every route, and the token that it needs. `/openapi.json` is generated from this table."""

import enum
import math
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.responses import JSONResponse, Response

from ..bodies import (
    Body,
    CallAnswer,
    DescribeRequest,
    ExecRequest,
    ForkRequest,
    JudgingTokenRequest,
    RunCodeRequest,
    RunRequest,
    TokenRequest,
)
from ..refusals import Refusal, invalid
from ..service import Service
from ..state.workspace import Workspace
from ..threads import on_thread
from ..web.call import Call
from . import files, runs, sessions
from .mcp import serve_tools
from .openapi import BYTES, Operation, describe_service, json_of

W = "/v1/workspaces/{workspace}"
_DEFAULT_TOKEN_SECONDS = 3600


class Needs(enum.Enum):
    NOTHING = "No token is needed."
    MAIN_TOKEN = "Only the main token may ask."
    JUDGING_TOKEN = "The main token or a judging token may ask."
    WORKSPACE_TOKEN = "The main token or this workspace's may ask."


class Route(NamedTuple):
    method: str
    path: str
    needs: Needs
    # The handler takes the service, the call and, if the path names one, the workspace.
    # It returns None if it has sent the response itself.
    handle: Callable[..., Awaitable[Response | None]]
    operation: Operation


async def health(service: Service, call: Call) -> Response:
    return JSONResponse({"status": "ok"})


async def metrics(service: Service, call: Call) -> Response:
    return Response(await on_thread(service.metrics.text), media_type=CONTENT_TYPE_LATEST)


async def openapi(service: Service, call: Call) -> Response:
    described = [(r.method, r.path, r.handle.__name__, r.needs.value, r.operation) for r in ROUTES]
    return JSONResponse(await on_thread(lambda: describe_service(described)))


async def make_token(service: Service, call: Call, workspace: Workspace) -> Response:
    seconds = _token_lifetime(
        service, (await TokenRequest.of(call)).seconds, _DEFAULT_TOKEN_SECONDS
    )
    await workspace.open()
    secret = await on_thread(workspace.record.make_secret)
    token = service.tokens.issue(workspace.name, secret, seconds)
    return JSONResponse({"token": token}, headers={"Cache-Control": "no-store"})


async def make_judging_token(service: Service, call: Call) -> Response:
    # The default is the longest lifetime: after expiry, a trainer scores every program as wrong.
    seconds = _token_lifetime(service, (await JudgingTokenRequest.of(call)).seconds, math.inf)
    token = service.tokens.issue_for_judging(seconds)
    return JSONResponse({"token": token}, headers={"Cache-Control": "no-store"})


def _token_lifetime(service: Service, asked: float | None, usual: float) -> float:
    most = service.limits.max_token_seconds
    if asked and asked > most:
        raise invalid(f"A token may last {most:.0f} s (--max-token-seconds).")
    return asked or min(usual, most)


async def delete_workspace(service: Service, call: Call, workspace: Workspace) -> Response:
    service.check_writable()
    try:
        was_there = await service.workspaces.delete(workspace, call)
    finally:
        service.runs.forget_all_of(workspace.name)
    if not was_there:
        raise Refusal(404, "workspace_not_found", "There is no such workspace.", "Check its name.")
    return Response(status_code=204)


_FILE, _SESSION = f"{W}/files/{{path}}", f"{W}/sessions/{{session}}"
_RUN = f"{W}/runs/{{run}}"
_OWN, _MAIN = Needs.WORKSPACE_TOKEN, Needs.MAIN_TOKEN
_CONDITIONS = ("If-Match", "If-None-Match", "If-Unmodified-Since")
_EVENTS = {"text/event-stream": {"schema": {"type": "string"}}}
_RUN_ANSWERS = {200: json_of("Outcome") | _EVENTS, 202: json_of("RunId")}

# fmt: off
ROUTES = [
    Route("POST", "/run_code", Needs.JUDGING_TOKEN, runs.run_code, Operation(
        "Run a program in an empty directory, by SandboxFusion's protocol",
        {200: json_of("RunCodeAnswer")}, RunCodeRequest)),
    Route("POST", "/run_code/tokens", _MAIN, make_judging_token, Operation(
        "Make a token for /run_code alone", {200: json_of("Token")}, JudgingTokenRequest)),
    Route("POST", f"{W}/runs", _OWN, runs.run, Operation(
        "Run a script. A failed script is also a 200", _RUN_ANSWERS, RunRequest)),
    Route("POST", f"{W}/exec", _OWN, runs.execute, Operation(
        "Run a program. A failed program is also a 200", _RUN_ANSWERS, ExecRequest)),
    Route("GET", _RUN, _OWN, runs.get_run, Operation(
        "A run's state, or its events", {200: json_of("RunStatus") | _EVENTS, 204: {}},
        headers=("Last-Event-ID",))),
    Route("DELETE", _RUN, _OWN, runs.stop_run, Operation(
        "Stop a run. Its outcome can still be fetched", {204: {}})),
    Route("POST", f"{_RUN}/calls/{{call}}", _OWN, runs.answer_call, Operation(
        "Answer a call of a tool, or an approval", {204: {}}, CallAnswer)),
    Route("GET", f"{W}/describe", _OWN, runs.describe, Operation(
        "The prompt for a model", {200: json_of("Prompt")})),
    Route("POST", f"{W}/describe", _OWN, runs.describe_with_tools, Operation(
        "The prompt for a model, with the client's tools", {200: json_of("Prompt")},
        DescribeRequest)),
    Route("GET", f"{W}/files", _OWN, files.list_files, Operation(
        "List the files, at any depth", {200: json_of("Listing")})),
    Route("PUT", _FILE, _OWN, files.upload, Operation(
        "Make or replace a file, whole or not at all",
        {200: json_of("File"), 201: json_of("File")}, BYTES, _CONDITIONS)),
    Route("GET", _FILE, _OWN, files.download, Operation(
        "Download a file", {200: BYTES, 206: BYTES, 304: {}},
        headers=(*_CONDITIONS, "If-Modified-Since", "Range", "If-Range"))),
    Route("DELETE", _FILE, _OWN, files.delete_file, Operation(
        "Delete a file, or an empty folder", {204: {}}, headers=_CONDITIONS)),
    Route("GET", f"{W}/sessions", _OWN, sessions.list_sessions, Operation(
        "List the sessions", {200: json_of("Sessions")})),
    Route("POST", f"{_SESSION}/fork", _OWN, sessions.fork_session, Operation(
        "Make a branch, which is a copy of the session", {201: json_of("Branch")}, ForkRequest)),
    Route("POST", f"{_SESSION}/interrupt", _OWN, sessions.interrupt, Operation(
        "End the step that is running, if one is", {204: {}}, Body)),
    Route("DELETE", _SESSION, _OWN, sessions.delete_session, Operation(
        "End a session", {204: {}})),
    Route("POST", f"{W}/tokens", _MAIN, make_token, Operation(
        "Make a token for this workspace alone", {200: json_of("Token")}, TokenRequest)),
    Route("POST", f"{W}/mcp", _OWN, serve_tools, Operation(
        "The agent tools, over MCP's streamable HTTP",
        {200: json_of("JsonRpc") | _EVENTS, 202: {}, 400: json_of("JsonRpc")}, json_of("JsonRpc"))),
    Route("DELETE", W, _OWN, delete_workspace, Operation(
        "Delete a workspace, with its files, sessions and tokens", {204: {}})),
    Route("GET", "/health", Needs.NOTHING, health, Operation(
        "Whether the service answers", {200: json_of("Health")})),
    Route("GET", "/metrics", _MAIN, metrics, Operation(
        "Metrics, in Prometheus's format", {200: {"text/plain": {"schema": {"type": "string"}}}})),
    Route("GET", "/openapi.json", _MAIN, openapi, Operation(
        "This description", {200: {"application/json": {"schema": {"type": "object"}}}})),
]
# fmt: on
