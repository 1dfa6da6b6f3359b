"""Handles a request to `/run_code`, from its arrival to its verdict.

verl waits for `compile_timeout + run_timeout + 10` seconds, tries again only after a 504, and
scores any other failure as a wrong program. So overload is always a 504, which is sent before verl
gives up. The program keeps running, and an identical request takes it over, so no work is lost.
"""

import asyncio
import contextlib
import functools
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from ....sandbox.results import UnwrapError
from ...outcome import Outcome
from ..bodies import RunCodeRequest
from ..limits import ServiceLimits
from ..refusals import Refusal, as_refusal
from ..threads import on_thread, undisturbed
from ..web.answers import JsonAnswer
from ..web.call import Call
from .crowd import Crowd
from .programs import Program, Programs

_TENANT = "/run_code"  # the queue's name for these requests. No workspace can have it
_SECONDS_IN_A_PLACE = 0.5
_SECONDS_BEYOND_THE_TIMEOUTS = 5  # verl waits for 10
_SECONDS_FOR_A_RETRY = 10


class _Submission(NamedTuple):
    program: Program
    first_call: Call
    task: "asyncio.Task[JsonAnswer]"


class Judge:
    def __init__(
        self,
        limits: ServiceLimits,
        arguments: Mapping[str, Any],
        place: Callable[[str], contextlib.AbstractAsyncContextManager[object]],
        counted: Callable[[Call, Callable[[], Outcome]], Outcome],
    ) -> None:
        """Check that a runtime can be made with `arguments`, and raise if not.

        `place` waits for a place in the service's queue, and `counted` adds a run to its metrics.
        """
        self._limits, self._place, self._counted = limits, place, counted
        self.placeless: set[object] = set()  # the runs that have given up their place in the queue
        self._programs = Programs(limits, arguments)
        self._crowd = Crowd(limits)
        self._unclaimed: dict[_Submission, asyncio.TimerHandle] = {}

    async def answer(self, call: Call) -> None:
        most = self._limits.max_program_request, "--max-program-request"
        request = await RunCodeRequest.of(call, most)
        submission = self._claim(request) or self._submit(call, request)
        timeouts = (request.compile_timeout or 0) + (
            request.run_timeout or self._programs.default_limits.seconds
        )
        due = call.began + timeouts + _SECONDS_BEYOND_THE_TIMEOUTS
        try:
            if (await asyncio.wait([submission.task], timeout=due - time.monotonic()))[1]:
                later = asyncio.get_running_loop().call_later
                self._unclaimed[submission] = later(_SECONDS_FOR_A_RETRY, self._drop, submission)
                raise _overloaded("The program has no verdict yet, since the service is busy.")
            call.outcome = submission.first_call.outcome
            answer = submission.task.result()
        except UnwrapError as error:
            raise _overloaded(error.error) if as_refusal(error).status == 429 else error from None
        finally:
            if submission not in self._unclaimed:
                self._drop(submission)
                if not submission.task.done():
                    await undisturbed(asyncio.wait([submission.task]))
        await answer.send(call)

    def _submit(self, call: Call, request: RunCodeRequest) -> _Submission:
        program = self._programs.prepare(request)
        return _Submission(program, call, asyncio.create_task(self._run(call, program)))

    def _claim(self, request: RunCodeRequest) -> _Submission | None:
        for submission in self._unclaimed:
            if submission.program.request == request:
                self._unclaimed.pop(submission).cancel()
                return submission
        return None

    def _drop(self, submission: _Submission) -> None:
        """Cancel the program and free its room. Holding the room bounds the unclaimed answers."""

        def leave(task: "asyncio.Task[JsonAnswer]") -> None:
            self._crowd.leave(submission.program)
            if not task.cancelled():
                task.exception()  # retrieve it, or asyncio would log it as unhandled

        self._unclaimed.pop(submission, None)
        submission.task.cancel()
        submission.task.add_done_callback(leave)

    async def _run(self, call: Call, program: Program) -> JsonAnswer:
        def work() -> JsonAnswer:
            return JsonAnswer(program.run(functools.partial(self._counted, call)))

        while True:
            async with contextlib.AsyncExitStack() as place:
                await place.enter_async_context(self._place(_TENANT))
                await self._crowd.enter(program)
                answer = await self._await_releasing(place, on_thread(work, self._crowd.threads))
            if not program.was_evicted:
                return answer
            self._crowd.leave(program)

    async def _await_releasing(
        self, place: contextlib.AsyncExitStack, work: Awaitable[JsonAnswer]
    ) -> JsonAnswer:
        """Await `work`, and release its place in the queue if it does not end quickly."""
        running = asyncio.ensure_future(work)
        try:
            if (await asyncio.wait([running], timeout=_SECONDS_IN_A_PLACE))[1]:
                await place.aclose()
                self.placeless.add(running)
            return await running
        finally:
            if running.cancel():
                await undisturbed(asyncio.wait([running]))
            self.placeless.discard(running)


def _overloaded(message: str) -> Refusal:
    return Refusal(504, "overloaded", message, "Send the same request again, and fewer at once.")
