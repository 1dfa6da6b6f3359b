"""The routes that act on sessions. A session begins with the first run that names it."""

from starlette.responses import JSONResponse, Response

from ..bodies import Body, ForkRequest
from ..service import Service
from ..state.session import no_such_session
from ..state.workspace import Workspace
from ..threads import on_thread, undisturbed
from ..web.answers import JsonAnswer
from ..web.call import Call


async def list_sessions(service: Service, call: Call, workspace: Workspace) -> None:
    states = await service.sessions.states_in(workspace)
    listing = [{"name": name, "state": states[name]} for name in sorted(states)]
    await (await on_thread(lambda: JsonAnswer({"sessions": listing}))).send(call)


async def fork_session(service: Service, call: Call, workspace: Workspace) -> Response:
    name, sessions = (await ForkRequest.of(call)).name, service.sessions
    if not await workspace.open(create=False):
        raise no_such_session()
    with (
        sessions.using(workspace, call.parameter("session")) as source,
        sessions.using(workspace, name) as branch,
    ):
        assert source and branch
        async with service.place(workspace.name, source):
            await undisturbed(sessions.fork(source, branch, service.run_threads))
    return JSONResponse({"name": name}, 201)


async def interrupt(service: Service, call: Call, workspace: Workspace) -> Response:
    await Body.of(call)
    if session := service.sessions.find(workspace, name := call.parameter("session")):
        session.interrupt()
    elif name not in await service.sessions.states_in(workspace):
        raise no_such_session()
    return Response(status_code=204)


async def delete_session(service: Service, call: Call, workspace: Workspace) -> Response:
    if not await service.sessions.delete(workspace, call.parameter("session")):
        raise no_such_session()
    return Response(status_code=204)
