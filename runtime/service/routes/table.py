"""All that a client may ask, and whose token it takes. `/openapi.json` is made from this table."""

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
_USUAL_TOKEN_SECONDS = 3600


class Needs(enum.Enum):
    NOTHING = "No token is needed."
    MAIN_TOKEN = "Only the main token may ask."
    JUDGING_TOKEN = "The main token or a judging token may ask."
    ITS_TOKEN = "The main token or this workspace's may ask."


class Route(NamedTuple):
    method: str
    path: str
    needs: Needs
    # Takes the service, the call, and the workspace that the path names, if it names one.
    # Gives None if it has sent its answer itself.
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
    seconds = _life_of_token(service, (await TokenRequest.of(call)).seconds, _USUAL_TOKEN_SECONDS)
    await workspace.open()
    secret = await on_thread(workspace.record.make_secret)
    token = service.tokens.issue(workspace.name, secret, seconds)
    return JSONResponse({"token": token}, headers={"Cache-Control": "no-store"})


async def make_judging_token(service: Service, call: Call) -> Response:
    # It lasts as long as it may, since a trainer scores every program as wrong once it expires.
    seconds = _life_of_token(service, (await JudgingTokenRequest.of(call)).seconds, math.inf)
    token = service.tokens.issue_for_judging(seconds)
    return JSONResponse({"token": token}, headers={"Cache-Control": "no-store"})


def _life_of_token(service: Service, asked: float | None, usual: float) -> float:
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
_ITS, _MAIN = Needs.ITS_TOKEN, Needs.MAIN_TOKEN
_CONDITIONS = ("If-Match", "If-None-Match", "If-Unmodified-Since")
_EVENTS = {"text/event-stream": {"schema": {"type": "string"}}}
_OF_A_RUN = {200: json_of("Outcome") | _EVENTS, 202: json_of("RunId")}

# fmt: off
ROUTES = [
    Route("POST", "/run_code", Needs.JUDGING_TOKEN, runs.run_code, Operation(
        "Run a program in an empty directory, by SandboxFusion's protocol",
        {200: json_of("RunCodeAnswer")}, RunCodeRequest)),
    Route("POST", "/run_code/tokens", _MAIN, make_judging_token, Operation(
        "Make a token for /run_code alone", {200: json_of("Token")}, JudgingTokenRequest)),
    Route("POST", f"{W}/runs", _ITS, runs.run, Operation(
        "Run a script. One that fails is a 200 too", _OF_A_RUN, RunRequest)),
    Route("POST", f"{W}/exec", _ITS, runs.execute, Operation(
        "Run a program. One that fails is a 200 too", _OF_A_RUN, ExecRequest)),
    Route("GET", _RUN, _ITS, runs.get_run, Operation(
        "A run's state, or its events", {200: json_of("RunStatus") | _EVENTS, 204: {}},
        headers=("Last-Event-ID",))),
    Route("DELETE", _RUN, _ITS, runs.stop_run, Operation(
        "Stop a run. Its outcome can still be fetched", {204: {}})),
    Route("POST", f"{_RUN}/calls/{{call}}", _ITS, runs.answer_call, Operation(
        "Answer a call of a tool, or an approval", {204: {}}, CallAnswer)),
    Route("GET", f"{W}/describe", _ITS, runs.describe, Operation(
        "The prompt for a model", {200: json_of("Prompt")})),
    Route("POST", f"{W}/describe", _ITS, runs.describe_with_tools, Operation(
        "The prompt for a model, with the client's tools", {200: json_of("Prompt")},
        DescribeRequest)),
    Route("GET", f"{W}/files", _ITS, files.list_files, Operation(
        "List the files, at any depth", {200: json_of("Listing")})),
    Route("PUT", _FILE, _ITS, files.upload, Operation(
        "Make or replace a file, whole or not at all",
        {200: json_of("File"), 201: json_of("File")}, BYTES, _CONDITIONS)),
    Route("GET", _FILE, _ITS, files.download, Operation(
        "Download a file", {200: BYTES, 206: BYTES, 304: {}},
        headers=(*_CONDITIONS, "If-Modified-Since", "Range", "If-Range"))),
    Route("DELETE", _FILE, _ITS, files.delete_file, Operation(
        "Delete a file, or an empty folder", {204: {}}, headers=_CONDITIONS)),
    Route("GET", f"{W}/sessions", _ITS, sessions.list_sessions, Operation(
        "List the sessions", {200: json_of("Sessions")})),
    Route("POST", f"{_SESSION}/fork", _ITS, sessions.fork_session, Operation(
        "Make a branch, which is a copy of the session", {201: json_of("Branch")}, ForkRequest)),
    Route("POST", f"{_SESSION}/interrupt", _ITS, sessions.interrupt, Operation(
        "End the step that is running, if one is", {204: {}}, Body)),
    Route("DELETE", _SESSION, _ITS, sessions.delete_session, Operation(
        "End a session", {204: {}})),
    Route("POST", f"{W}/tokens", _MAIN, make_token, Operation(
        "Make a token for this workspace alone", {200: json_of("Token")}, TokenRequest)),
    Route("POST", f"{W}/mcp", _ITS, serve_tools, Operation(
        "The agent tools, over MCP's streamable HTTP",
        {200: json_of("JsonRpc") | _EVENTS, 202: {}, 400: json_of("JsonRpc")}, json_of("JsonRpc"))),
    Route("DELETE", W, _ITS, delete_workspace, Operation(
        "Delete a workspace, with its files, sessions and tokens", {204: {}})),
    Route("GET", "/health", Needs.NOTHING, health, Operation(
        "Whether the service answers", {200: json_of("Health")})),
    Route("GET", "/metrics", _MAIN, metrics, Operation(
        "Figures, in Prometheus's format", {200: {"text/plain": {"schema": {"type": "string"}}}})),
    Route("GET", "/openapi.json", _MAIN, openapi, Operation(
        "This description", {200: {"application/json": {"schema": {"type": "object"}}}})),
]
# fmt: on
