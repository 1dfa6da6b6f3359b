"""A small MCP server, for docs/mcp-servers.md to connect to."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("warehouse")


@server.tool(name="stock-level")
def stock_level(item: str, reserved: bool = False) -> int:
    """How many tonnes there are."""
    return {"grain": 81, "timber": 23}[item] + 5 * reserved


server.run()
