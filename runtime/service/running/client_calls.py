"""The calls that a run makes to its client: the client's own tools, and requests for approval.

To the runtime, a tool is an ordinary async capability and an approval is an `on_call`. Each call
becomes a `call` event, and waits on the service's event loop until a request brings the answer.
The runtime cancels the wait when the run's time is up, and a later answer is refused.

The grants find their run through a context variable, so many runs can share one set of grants.
"""

import asyncio
import functools
import types
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextvars import ContextVar
from typing import Any, NamedTuple

import attrs
from mcp.types import Tool

from ....capabilities.core.interface import function_interface
from ....sandbox.protocol import messages
from ....sandbox.results import Err, Ok, Result
from ...describe.catalogue import Catalogue
from ...integrations.mcp_servers.members import method_for
from ...integrations.mcp_servers.names import identifiers
from ...outcome import Call, as_json
from ...runs.grants import Grant, Terms
from ..bodies import CallAnswer, ToolDeclaration
from ..limits import MB
from ..refusals import Refusal, invalid
from ..web.events import Event, EventLog

CURRENT_CALLS: ContextVar["ClientCalls"] = ContextVar("capsand_client_calls")
_HTTP_CALLS = {"http.get", "http.request"}
_RUN_HAS_ENDED = Err("The run that could ask its client has ended.", "permission_denied")


def with_client_calls(terms: Terms, tools: list[ToolDeclaration], approve: list[str]) -> Terms:
    """Return `terms` with the tools granted and the approvals required. Call this on a thread."""
    names = identifiers(tool.name for tool in tools)
    if len(names) < len(tools):
        raise invalid("tools: two have the same name.")
    grants, records = dict(terms.grants), dict[str, type]()
    for tool in tools:
        if (name := names[tool.name]) in {*terms.taken_names, *grants, *terms.withheld}:
            raise invalid(f"tools: scripts already have the name {name}.", "Rename the tool.")
        function = types.MethodType(
            method_for(Tool(**tool.model_dump()), _call_tool, records), name
        )
        grants[name] = Grant(function, function_interface(name, function), is_built_in=False)
    if not approve:
        return attrs.evolve(terms, grants=grants)
    guarded = {names.get(name, name) for name in approve}
    # A misspelt name would let its calls through without approval.
    for name in guarded - {"read", "write", *_call_names(grants)}:
        advice = 'Name "read", "write", one of the tools, or a member such as "fs.remove".'
        raise invalid(f"approve: no call has the name {name!r}.", advice)
    if guarded & _HTTP_CALLS:  # a script can make the same request through either
        guarded |= _HTTP_CALLS
    return attrs.evolve(terms, grants=grants, on_call=functools.partial(_ask_approval, guarded))


def _call_names(grants: dict[str, Grant]) -> Iterable[str]:
    handles = [(each.name, each) for each in Catalogue(grants).handles.values()]
    for label, interface in [*handles, *((n, grant.interface) for n, grant in grants.items())]:
        for member in interface.members:
            yield label if member == messages.FUNCTION else f"{label}.{member}"


def _call_tool(name: str, arguments: Any) -> Awaitable[Result[Any]]:
    return CURRENT_CALLS.get().ask(Event("call", {"name": name, "arguments": arguments}))


def _ask_approval(guarded: Collection[str], call: Call) -> object:
    if call.effect not in guarded and call.name not in guarded:
        return None
    if not (calls := CURRENT_CALLS.get(None)):  # the session is being saved, forked or closed
        return _RUN_HAS_ENDED
    data = {"name": call.name, "arguments": call.args, "approval": True}
    return calls.ask(Event("call", as_json(data | {"effect": call.effect, "paths": call.paths})))


class _PendingCall(NamedTuple):
    event: Event
    result: "asyncio.Future[Result[Any]]"


class ClientCalls:
    """One run's calls to its client, numbered from 1."""

    def __init__(self, events: EventLog, max_mb: float) -> None:
        self.pending: dict[int, _PendingCall] = {}
        self.on_change: Callable[[], None] = lambda: None  # called whenever `pending` changes
        self._events: EventLog | None = events  # None once the run has ended
        self._max_mb = max_mb
        self._loop = asyncio.get_running_loop()
        self._count = 0

    async def ask(self, event: Event) -> Result[Any]:
        """Publish a call and wait for its answer. The runtime awaits this on its own event loop."""
        return await asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(self._wait_for_answer(event), self._loop)
        )

    def answer(self, number: int, answer: CallAnswer) -> None:
        if not 0 < number <= self._count:
            advice = "Use the id of a `call` event, or of an entry in the run's `calls`."
            raise Refusal(404, "call_not_found", "The run has made no such call.", advice)
        if number not in self.pending or self.pending[number].result.done():
            message = "The call has been answered already, or its run no longer waits for it."
            raise Refusal(409, "call_ended", message, "Go on with the run's other calls.")
        event, result = self.pending[number]
        given = answer.model_fields_set
        if "approval" in event.data:
            if "allow" not in given or "value" in given:
                raise invalid("This call asks for approval.", 'Send {"allow": true} or false.')
            denial = Err(answer.error or f"{event.data['name']} was denied.", "permission_denied")
            result.set_result(Ok(None) if answer.allow else denial)
        elif given in ({"value"}, {"error"}):
            failure = Err(answer.error or "The tool failed.", "tool_error")
            result.set_result(Ok(answer.value) if "value" in given else failure)
        else:
            raise invalid("This is a call of a tool.", 'Send {"value": ...} or {"error": "..."}.')
        self._forget(number)

    def close(self) -> None:
        """Cancel the pending calls, and refuse any that are still on their way to the loop."""
        self._events, self.on_change = None, lambda: None
        for number, call in list(self.pending.items()):
            call.result.cancel()
            self._forget(number)

    async def _wait_for_answer(self, event: Event) -> Result[Any]:
        if not self._events:
            return _RUN_HAS_ENDED
        if sum(call.event.size for call in self.pending.values()) + event.size > self._max_mb * MB:
            limit = f"Calls that wait may have {self._max_mb:g} MB of arguments (--max-request)."
            return Err(f"{limit} Pass less at a time.", "resource_limit")
        self._count = number = self._count + 1
        event.data = {"id": number} | event.data
        self.pending[number] = call = _PendingCall(event, self._loop.create_future())
        self._events.add(event)
        self.on_change()
        try:
            return await call.result
        finally:
            self._forget(number)

    def _forget(self, number: int) -> None:
        """Drop a call and its event, so that a client which replays the log never repeats it."""
        if call := self.pending.pop(number, None):
            call.event.withdraw()
            self.on_change()
