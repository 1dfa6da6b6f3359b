"""The routes that run code, and those that act on a session."""

import functools
from collections.abc import Callable

import attrs
from starlette.responses import Response

from ...outcome import Outcome
from ...runs.job import Job, OnOutput
from ..bodies import Body, RunCodeRequest, RunRequest
from ..refusals import Refusal, invalid
from ..service import Service
from ..state.sessions import NamedSession
from ..state.workspace import Workspace
from ..threads import on_thread
from ..web.answers import JsonAnswer
from ..web.call import Call
from ..web.events import EventStream, is_wanted_as_events

_PROGRAMS = "/run_code"  # as a tenant of the queue. No workspace has that name


async def run(service: Service, call: Call, workspace: Workspace) -> None:
    request = await RunRequest.of(call)
    if request.atomic and request.session:
        raise invalid("A session's step can't be atomic.", "Leave out atomic, or session.")
    await workspace.open()
    try:
        Job(workspace.runner.terms, "", request.inputs)
    except ValueError as error:
        raise invalid(f"inputs: {error}.") from None
    events = EventStream(call) if is_wanted_as_events(call) else None

    with service.sessions.using(workspace, request.session) as session:
        work = _work(request, workspace, session, events.on_output if events else None)
        # The place is held until the answer is sent, which bounds what slow readers keep in memory.
        async with service.place(workspace.name, session):
            running = on_thread(
                lambda: JsonAnswer(service.counted(call, work).to_dict()),
                service.run_threads,
                stop=session.abandon_step if session else None,
            )
            await (events.follow(running) if events else (await running).send(call))


def _work(
    request: RunRequest,
    workspace: Workspace,
    session: NamedSession | None,
    listener: OnOutput | None,
) -> Callable[[], Outcome]:
    terms = workspace.runner.terms
    most, asked = terms.limits.seconds, request.seconds or terms.limits.seconds
    note = f"seconds was lowered to {most:g}, the most that the service allows (--timeout)."

    def work() -> Outcome:
        inputs, seconds, stdin = request.inputs, min(asked, most), request.stdin
        if session:
            outcome = session.run(
                request.code, inputs=inputs, seconds=seconds, on_output=listener, stdin=stdin
            )
        else:
            job = Job(terms, request.code, inputs, seconds, listener, stdin)
            outcome = workspace.runner.run(job, atomic=bool(request.atomic))
        return attrs.evolve(outcome, warnings=outcome.warnings + [note] * (asked > most))

    return work


async def run_code(service: Service, call: Call) -> None:
    request = await RunCodeRequest.of(call)
    service.programs.check(request)
    counted = functools.partial(service.counted, call)
    async with service.place(_PROGRAMS):
        answer = await on_thread(
            lambda: JsonAnswer(service.programs.run(request, counted)), service.run_threads
        )
        await answer.send(call)


async def interrupt(service: Service, call: Call, workspace: Workspace) -> Response:
    await Body.of(call)
    if (session := service.sessions.find(workspace, call.parameter("session"))) is None:
        raise _no_such_session()
    await on_thread(session.interrupt)
    return Response(status_code=204)


async def delete_session(service: Service, call: Call, workspace: Workspace) -> Response:
    name = call.parameter("session")
    is_open = service.sessions.find(workspace, name) is not None
    await service.sessions.close(workspace, name)
    was_noted = await on_thread(lambda: workspace.record.note_session(name, is_open=False))
    if not (is_open or was_noted):
        raise _no_such_session()
    return Response(status_code=204)


def _no_such_session() -> Refusal:
    message = "The workspace has no open session of that name."
    return Refusal(404, "session_not_found", message, "A run with that name starts one.")
