"""The routes that start runs, and those that act on a run by its id."""

from collections.abc import Callable
from typing import Any

import attrs
import pydantic_core
from starlette.responses import JSONResponse, Response

from ...describe.prompt import describe as prompt_for
from ...outcome import Outcome
from ...runs.commands import command_for
from ...runs.grants import Terms
from ...runs.job import Job
from ..bodies import (
    CallAnswer,
    DescribeRequest,
    ExecRequest,
    JobRequest,
    RunRequest,
    Tools,
)
from ..refusals import Refusal, client_gone, invalid
from ..running.client_calls import CURRENT_CALLS, with_client_calls
from ..running.queue import Turn
from ..running.run import Run, last_event
from ..service import Service
from ..state.session import NamedSession
from ..state.workspace import Workspace
from ..threads import on_thread, undisturbed
from ..web.answers import JsonAnswer
from ..web.call import Call
from ..web.events import Event, is_wanted_as_events


async def run(service: Service, call: Call, workspace: Workspace) -> Response | None:
    request = await RunRequest.of(call)
    if request.atomic and request.session:
        raise invalid("A session's step can't be atomic.", "Leave out atomic, or session.")

    def make_job(terms: Terms, **options: Any) -> Job:
        try:
            return Job(terms, request.code, request.inputs, **options)
        except ValueError as error:
            raise invalid(f"inputs: {error}.") from None

    return await _serve(service, call, workspace, request, make_job)


async def execute(service: Service, call: Call, workspace: Workspace) -> Response | None:
    request = await ExecRequest.of(call)

    def make_job(terms: Terms, **options: Any) -> Job:
        if not terms.has_programs:
            message = "The service runs no programs, since it was started without --programs."
            raise Refusal(403, "permission_denied", message, "Do the work in a Python script.")
        try:
            command = command_for(terms, request.command, request.cwd, request.env)
        except ValueError as error:
            raise invalid(f"{str(error).rstrip('.'):.300}.") from None
        return Job(terms, "", command=command, **options)

    return await _serve(service, call, workspace, request, make_job)


async def _serve(
    service: Service,
    call: Call,
    workspace: Workspace,
    request: JobRequest,
    make_job: Callable[..., Job],
) -> Response | None:
    """Queue a script or a command, and answer with its id, its events or its outcome."""
    tools, approve = getattr(request, "tools", None) or [], request.approve or []
    has_events = request.background or is_wanted_as_events(call)
    if (tools or approve) and not has_events:
        advice = 'Add "background": true, or send `Accept: text/event-stream`.'
        raise invalid("A run with tools or approve must be able to show you its calls.", advice)
    terms = await _terms_for(workspace, tools, approve)
    run = Run(workspace.name, service.limits, has_id=bool(request.background or tools or approve))
    job = make_job(
        terms,
        seconds=min(request.seconds or terms.limits.seconds, terms.limits.seconds),
        on_output=run.report_printed if has_events else None,
        stdin=request.stdin,
    )
    if has_events:
        run.report_output_of(job)
    try:
        run.held.enter_context(service.workspaces.keeping(workspace, run))
        session = run.held.enter_context(service.sessions.using(workspace, request.session))
        turn = run.held.enter_context(service.queue.join(workspace.name, session))
    except Refusal:
        run.held.close()
        raise
    run.calls.on_change = lambda: service.queue.note_waiting(turn, bool(run.calls.pending))
    if run.id:
        service.runs.add(run, is_kept=bool(request.background))
    run.start(job, _perform(service, workspace, request, run, job, turn, session))
    if request.background:
        return JSONResponse({"id": run.id}, 202, {"Location": f"runs/{run.id}"})
    await _respond(call, run, has_events=has_events)
    return None


async def _terms_for(workspace: Workspace, tools: Tools, approve: list[str]) -> Terms:
    """Return the workspace's terms, extended with a client's tools and approvals."""
    await workspace.open()
    if not (tools or approve):
        return workspace.runner.terms
    # A backend sends the same tools with each run, and parsing them can cost more than the run.
    key = pydantic_core.to_json([tools, approve])
    async with workspace.tools_lock:
        if key not in workspace.cached_terms:
            terms = await on_thread(
                lambda: with_client_calls(workspace.runner.terms, tools, approve)
            )
            workspace.cached_terms = {key: terms}
        return workspace.cached_terms[key]


async def _perform(
    service: Service,
    workspace: Workspace,
    request: JobRequest,
    run: Run,
    job: Job,
    turn: Turn,
    session: NamedSession | None,
) -> Event:
    """Wait for the run's turn, run the job on a thread, and return the final event."""

    def perform() -> Outcome:
        CURRENT_CALLS.set(run.calls)
        if session:
            return session.run(job)
        return workspace.runner.run(job, atomic=bool(getattr(request, "atomic", False)))

    def work() -> Event:
        outcome, most = service.counted(run, perform), job.limits.seconds
        if (request.seconds or 0) > most:
            note = f"seconds was lowered to {most:g}, the most that the service allows (--timeout)."
            outcome = attrs.evolve(outcome, warnings=[*outcome.warnings, note])
        return service.runs.fitted(run, outcome) if request.background else last_event(outcome)

    async with service.taking(turn, session):
        run.begin()
        stop = session.abandon_step if session else job.context.deadline.cancel
        return await on_thread(work, service.run_threads, stop=stop)


async def _respond(call: Call, run: Run, *, has_events: bool) -> None:
    """Answer with the run's events or its outcome. The run ends if this request does."""
    run.on_end = lambda: call.count_unsent(run.log.size)
    if run.id:
        run.log.add(Event("run", {"id": run.id}))
    try:
        await (run.has_left_the_queue if has_events else run.ended).wait()
        if run.refusal and not (has_events and run.has_begun):
            raise run.refusal
        if has_events:
            await run.log.send(call)
        elif run.last:
            await (await JsonAnswer.of(run.last.data, run.last.size)).send(call)
    finally:
        if not run.ended.is_set():
            run.abort(call.aborted_by or client_gone())
            await undisturbed(run.ended.wait())
        call.outcome = run.outcome


async def get_run(service: Service, call: Call, workspace: Workspace) -> None:
    run = service.runs.find(workspace.name, call.parameter("run"))
    call.abort_on_disconnect()
    run.readers.add(call)
    try:
        if is_wanted_as_events(call):
            await run.log.resume(call)
        else:
            await (await JsonAnswer.of(*run.status())).send(call)
    finally:
        run.readers.remove(call)


async def stop_run(service: Service, call: Call, workspace: Workspace) -> Response:
    run = service.runs.find(workspace.name, call.parameter("run"))
    run.stop()
    await run.ended.wait()
    return Response(status_code=204)


async def answer_call(service: Service, call: Call, workspace: Workspace) -> Response:
    answer = await CallAnswer.of(call)
    run = service.runs.find(workspace.name, call.parameter("run"))
    run.calls.answer(int(call.parameter("call")), answer)
    return Response(status_code=204)


async def describe_with_tools(service: Service, call: Call, workspace: Workspace) -> Response:
    return await describe(service, call, workspace, (await DescribeRequest.of(call)).tools)


async def describe(
    service: Service, call: Call, workspace: Workspace, tools: Tools | None = None
) -> Response:
    terms = await _terms_for(workspace, tools or [], [])
    async with workspace.tools_lock:
        return JSONResponse({"prompt": await on_thread(lambda: prompt_for(terms))})


async def run_code(service: Service, call: Call) -> None:
    await service.judge.answer(call)
