"""The ASGI application. For each request it finds the route, checks the token, answers and logs."""

import asyncio
import contextlib
import re
from urllib.parse import unquote

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from .log import log_call
from .refusals import CLIENT_GONE, Refusal, as_refusal, shutting_down
from .routes.table import ROUTES, Needs, Route
from .service import Service
from .state.workspace import Workspace
from .threads import on_thread
from .tokens import claim_of, not_valid, token_in
from .web.call import Call

_PARTS = {
    "workspace": "[^/]*",
    "path": ".*",
    "session": ".+",
    "run": "[^/]+",
    "call": "[0-9]{1,18}",
}


def _pattern_of(path: str) -> re.Pattern[str]:
    parts = {name: f"(?P<{name}>{part})" for name, part in _PARTS.items()}
    return re.compile(path.replace(".", r"\.").format(**parts), re.DOTALL)


_PATTERNS = [(_pattern_of(route.path), route) for route in ROUTES]


class App:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._calls: set[Call] = set()
        self._was_busy = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["path"] = _decoded(scope["raw_path"].decode("latin-1"))
        self._calls.add(
            call := Call(scope, receive, send, self._service.limits, self._service.unsent)
        )
        scope["state"]["connection"].begin_request()
        try:
            if refusal := await self._attempt(call):
                await _refuse(call, refusal)
        finally:
            scope["state"]["connection"].end_request()
            self._calls.remove(call)
            self._was_busy = True
            self._service.metrics.requests.labels(call.route, call.status).inc()
            log_call(call, self._service.tokens)

    def has_become_idle(self) -> bool:
        """Return True once each time that the last open request has ended."""
        if self._calls or not self._was_busy:
            return False
        self._was_busy = False
        return True

    async def end_calls(self) -> None:
        while self._calls:
            for call in self._calls:
                call.abort(shutting_down())
            await asyncio.sleep(0.02)

    async def _attempt(self, call: Call) -> Refusal | None:
        try:
            async with call.held:
                response = await self._handle(call)
            if response:
                call.end_work()
                await call.respond(response)
        except asyncio.CancelledError:
            return call.aborted_by or shutting_down()
        except Exception as error:
            return as_refusal(error)
        finally:
            call.end_work()
        return None

    async def _handle(self, call: Call) -> Response | None:
        route, allowed = _route_of(call)
        if call.scope["state"]["connection"].is_surplus:
            raise _too_many_connections(self._service.limits.max_connections)
        is_open = route is not None and route.needs is Needs.NOTHING
        workspace = None if is_open else await self._workspace_of_token(call, route)
        if route is None:
            raise _no_route(allowed)
        name = call.scope["path_params"].get("workspace")
        if workspace and not (route.needs is Needs.WORKSPACE_TOKEN and name == workspace.name):
            message = "This token is for the files, runs and sessions of one workspace alone."
            raise Refusal(403, "permission_denied", message, "Use the main token.")
        if name is None:
            return await route.handle(self._service, call)
        return await route.handle(self._service, call, workspace or await self._enter(name, call))

    async def _workspace_of_token(self, call: Call, route: Route | None) -> Workspace | None:
        """Check the token. Return its workspace, or None for the main token or a judging token.

        The workspace is entered before its secret is read, so that it can't be deleted and created
        again between the check and the request.
        """
        tokens, token = self._service.tokens, token_in(call.headers.get("authorization", ""))
        is_for_judging = route is not None and route.needs is Needs.JUDGING_TOKEN
        if tokens.is_main(token) or tokens.admits_judge(token, is_for_judging):
            return None
        claim = claim_of(token)
        try:
            workspace = await self._enter(claim.workspace, call)
        except Refusal:  # the token's workspace name is malformed
            raise not_valid() from None
        tokens.verify(claim, await on_thread(workspace.record.secret))
        return workspace

    async def _enter(self, name: str, call: Call) -> Workspace:
        return await call.held.enter_async_context(self._service.workspaces.using(name, call))


def _decoded(text: str) -> str:
    """Undo percent-encoding. A byte that is not UTF-8 is preserved, as in a file name."""
    return unquote(text, errors="surrogateescape")


def _route_of(call: Call) -> tuple[Route | None, list[str]]:
    """Return the request's route, or else None and the methods that its path accepts."""
    # Match before decoding. Otherwise a name such as "bob%2Ffiles%2Fa", which a backend has escaped
    # correctly, would select a route in the workspace "bob".
    allowed, path = [], call.scope["raw_path"].decode("latin-1")
    for pattern, route in _PATTERNS:
        if found := pattern.fullmatch(path):
            call.route = route.path
            call.scope["path_params"] = {k: _decoded(v) for k, v in found.groupdict().items()}
            if route.method == {"HEAD": "GET"}.get(method := call.scope["method"], method):
                return route, []
            allowed.append(route.method)
    return None, allowed


def _no_route(allowed: list[str]) -> Refusal:
    advice = "/openapi.json lists the routes."
    if not allowed:
        return Refusal(404, "not_found", "There is no such route.", advice)
    refusal = Refusal(405, "method_not_allowed", f"This route takes {', '.join(allowed)}.", advice)
    refusal.headers["Allow"] = ", ".join(allowed)
    return refusal


def _too_many_connections(most: int) -> Refusal:
    message = f"The service may have {most} connections (--max-connections)."
    refusal = Refusal(503, "resource_limit", message, "Try again shortly, or open fewer.")
    refusal.headers["Connection"] = "close"
    return refusal


async def _refuse(call: Call, refusal: Refusal) -> None:
    """Send the refusal. A response that has begun gets an error event, or is left incomplete."""
    with contextlib.suppress(Refusal):  # the client has stopped reading
        if refusal.status == CLIENT_GONE:
            call.status = CLIENT_GONE
        elif call.status is None:
            await call.respond(refusal.response())
        elif call.error_trailer and not call.is_answered:
            await call.send_body(call.error_trailer(refusal))
