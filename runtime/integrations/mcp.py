"""Serves the agent tools over MCP, on standard input and output.

This uses the SDK's low-level server. The high-level one would check arguments itself, ignore
unknown ones and word failures its own way.
"""

import asyncio
import base64
import contextlib
import importlib.metadata
import time
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from ..tools.answers import Answer
from ..tools.definition import Tool
from ..tools.toolbox import Toolbox

_PROGRESS_SECONDS = 0.25
_HEARTBEAT_SECONDS = 1.0  # a client may reset its timeout on each notification
# Claude Code gives its model only a preview of a result of over 50,000 characters, unless told so.
_META = {"anthropic/maxResultSizeChars": 500_000}


async def serve(toolbox: Toolbox, *, is_structured: bool = True) -> None:
    server = server_for(toolbox, is_structured=is_structured)
    async with stdio_server() as (requests, answers):
        await server.run(requests, answers, server.create_initialization_options())


def server_for(toolbox: Toolbox, *, is_structured: bool = True) -> Server[Any]:
    """Make a server. Some clients show their model only a result's structured content, if any."""
    listing = types.ListToolsResult(tools=[_listed(tool) for tool in toolbox.tools.values()])

    async def list_tools(*_: object) -> types.ListToolsResult:
        return listing

    async def call_tool(
        context: ServerRequestContext[Any], request: types.CallToolRequestParams
    ) -> types.CallToolResult:
        progress = _Progress()
        reporting = asyncio.create_task(progress.report_to(context))
        try:
            answer = await toolbox.acall(request.name, request.arguments or {}, progress)
        finally:
            reporting.cancel()
        tool = toolbox.tools.get(request.name)
        return _result(answer, is_structured and tool is not None and tool.group != "text")

    return Server(
        "capsand",
        version=importlib.metadata.version("capsand"),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _listed(tool: Tool) -> types.Tool:
    hints = types.ToolAnnotations(read_only_hint=not tool.writes, open_world_hint=tool.is_open)
    if tool.writes:
        hints.destructive_hint = tool.group == "task"  # a render replaces only an earlier one
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.schema(),
        annotations=hints,
        _meta=_META,
    )


def _result(answer: Answer, is_structured: bool) -> types.CallToolResult:
    content: list[types.ContentBlock] = [types.TextContent(type="text", text=answer.text)]
    for picture in answer.images:
        data = base64.b64encode(picture.data).decode()
        content.append(types.ImageContent(type="image", data=data, mime_type=picture.mime_type))
    result = types.CallToolResult(content=content, is_error=answer.is_error)
    if is_structured and not answer.is_error:
        result.structured_content = answer.data
    return result


class _Progress:
    """A call's progress, which the tool's thread records and the event loop sends to the client."""

    def __init__(self) -> None:
        self._state = 0, 0

    def __call__(self, done: int, total: int) -> None:
        self._state = done, total

    async def report_to(self, context: ServerRequestContext[Any]) -> None:
        started = sent_at = time.monotonic()
        sent, beats = self._state, 0
        with contextlib.suppress(Exception):  # the client has gone
            while True:
                await asyncio.sleep(_PROGRESS_SECONDS)
                (done, total), now = self._state, time.monotonic()
                if (done, total) == sent and now - sent_at < _HEARTBEAT_SECONDS:
                    continue
                beats = beats + 1 if (done, total) == sent else 0
                sent, sent_at = (done, total), now
                message = f"{done} of {total}" if total else f"Running for {now - started:.0f} s"
                # MCP requires progress to rise each time, so a heartbeat adds a fraction.
                value = done + beats / (beats + 1)
                await context.session.report_progress(value, total or None, message)
