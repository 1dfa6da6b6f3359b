"""The calls that a run makes of its client: the client's own tools, and its approvals.

To the runtime, a tool is an ordinary async capability and an approval is an `on_call`. Each becomes
a `call` event, and waits on the service's event loop until a request brings the answer. The runtime
cancels the wait when the run's time is up, and from then on an answer is refused.
"""

import asyncio
import types
from collections.abc import Awaitable, Callable, Collection, Iterable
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

_NOBODY_TO_ASK = Err("The run that could ask its client has ended.", "permission_denied")


class _Open(NamedTuple):
    event: Event
    verdict: "asyncio.Future[Result[Any]]"


class ClientCalls:
    def __init__(self, events: EventLog, most_mb: float) -> None:
        self.open: dict[int, _Open] = {}
        self.on_change: Callable[[], None] = lambda: None  # of `open`
        self._events: EventLog | None = events  # until the run has ended
        self._most_mb = most_mb
        self._loop = asyncio.get_running_loop()
        self._made = 0
        self._approve: Collection[str] = ()

    def added_to(self, terms: Terms, tools: list[ToolDeclaration], approve: list[str]) -> Terms:
        """Return the terms with these tools and approvals. It is slow, and so is for a thread."""
        names = identifiers(tool.name for tool in tools)
        if len(names) < len(tools):
            raise invalid("tools: two have the same name.")
        grants, records = dict(terms.grants), dict[str, type]()
        for tool in tools:
            if (name := names[tool.name]) in {*terms.taken_names, *grants, *terms.withheld}:
                raise invalid(f"tools: scripts already have the name {name}.", "Rename the tool.")
            method = method_for(Tool(**tool.model_dump()), self._call_tool, records)
            function = types.MethodType(method, self)
            grants[name] = Grant(function, function_interface(name, function), is_built_in=False)
        self._approve = {names.get(name, name) for name in approve}
        # A misspelt name would let its calls pass unasked.
        for name in self._approve - {"read", "write", *_names_of_calls(grants)} if approve else ():
            advice = 'Name "read", "write", one of the tools, or a member such as "fs.remove".'
            raise invalid(f"approve: no call has the name {name!r}.", advice)
        return attrs.evolve(terms, grants=grants, on_call=self._judge if approve else None)

    def answer(self, number: int, answer: CallAnswer) -> None:
        if not 0 < number <= self._made:
            advice = "Use the id of a `call` event, or of an entry in the run's `calls`."
            raise Refusal(404, "call_not_found", "The run has made no such call.", advice)
        if number not in self.open or self.open[number].verdict.done():
            message = "The call has been answered already, or its run no longer waits for it."
            raise Refusal(409, "call_ended", message, "Go on with the run's other calls.")
        event, verdict = self.open[number]
        given = answer.model_fields_set
        if "approval" in event.data:
            if "allow" not in given or "value" in given:
                raise invalid("This call asks for approval.", 'Send {"allow": true} or false.')
            denial = Err(answer.error or f"{event.data['name']} was denied.", "permission_denied")
            verdict.set_result(Ok(None) if answer.allow else denial)
        elif given in ({"value"}, {"error"}):
            failure = Err(answer.error or "The tool failed.", "tool_error")
            verdict.set_result(Ok(answer.value) if "value" in given else failure)
        else:
            raise invalid("This is a call of a tool.", 'Send {"value": ...} or {"error": "..."}.')
        self._forget(number)

    def close(self) -> None:
        """A session keeps this object until its next step, so it must let go of the outcome."""
        self._events, self.on_change = None, lambda: None
        for number, each in list(self.open.items()):
            each.verdict.cancel()
            self._forget(number)

    def _call_tool(self, name: str, arguments: Any) -> Awaitable[Result[Any]]:
        return self._ask(Event("call", {"name": name, "arguments": arguments}))

    def _judge(self, call: Call) -> Awaitable[Result[Any]] | None:
        if call.effect not in self._approve and call.name not in self._approve:
            return None
        data = {"name": call.name, "arguments": call.args, "approval": True}
        return self._ask(
            Event("call", as_json(data | {"effect": call.effect, "paths": call.paths}))
        )

    async def _ask(self, event: Event) -> Result[Any]:
        """The runtime awaits this on an event loop of its own."""
        return await asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(self._wait_for_answer(event), self._loop)
        )

    async def _wait_for_answer(self, event: Event) -> Result[Any]:
        if not self._events:
            return _NOBODY_TO_ASK
        if sum(each.event.size for each in self.open.values()) + event.size > self._most_mb * MB:
            most = f"Calls that wait may have {self._most_mb:g} MB of arguments (--max-request)."
            return Err(f"{most} Pass less at a time.", "resource_limit")
        self._made = number = self._made + 1
        event.data = {"id": number} | event.data
        self.open[number] = opened = _Open(event, self._loop.create_future())
        self._events.add(event)
        self.on_change()
        try:
            return await opened.verdict
        finally:
            self._forget(number)

    def _forget(self, number: int) -> None:
        """The event goes too, so that a client which replays the log never repeats a tool."""
        if each := self.open.pop(number, None):
            each.event.withdraw()
            self.on_change()


def _names_of_calls(grants: dict[str, Grant]) -> Iterable[str]:
    handles = [(each.name, each) for each in Catalogue(grants).handles.values()]
    for label, interface in [*handles, *((n, grant.interface) for n, grant in grants.items())]:
        for member in interface.members:
            yield label if member == messages.FUNCTION else f"{label}.{member}"
