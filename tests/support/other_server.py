"""An MCP server for scripts to call. With a transport and a port it listens on loopback."""

import asyncio
import os
import sys
from typing import Annotated, Literal

from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

server = MCPServer("other", log_level="CRITICAL")
meeting = asyncio.Barrier(4)
waits = []


class Part(BaseModel):
    name: str
    parts: list["Part"] = []


@server.tool(name="make-part")
def make_part(
    name: Annotated[str, Field(description="What to call it.")],
    size: Literal["S", "L"] = "S",
    inside: list[Part] | None = None,
) -> Part:
    """Make a part."""
    return Part(name=name + size, parts=inside or [])


@server.tool(name="import", structured_output=False)
def setting(name: str):
    return os.environ.get(name, "unset")


@server.tool()
async def meet(number: int) -> int:
    """Answers only when four calls are under way."""
    await meeting.wait()
    return number


@server.tool()
async def wait() -> None:
    waits.append("begun")
    try:
        await asyncio.Event().wait()
    finally:
        waits.append("ended")


@server.tool()
def waited() -> list[str]:
    return waits


@server.tool(structured_output=False)
def picture():
    return ["A dot", Image(data=b"\x89PNG", format="png")]


@server.tool()
def refuse() -> str:
    raise ToolError("Not today.")


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def die() -> None:
    os._exit(1)


if sys.argv[1:]:
    server.run(sys.argv[1], host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run()
