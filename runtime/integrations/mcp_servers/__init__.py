"""Other MCP servers, as capabilities.

`config` reads an `mcpServers` file, and a `Connection` holds each server open. `members` makes an
ordinary `@capability` class of the tools, so the broker checks and logs their calls as usual.
What a server says is untrusted: it becomes names, types and plain data, and is never evaluated.
"""

from .servers import Servers, connect

__all__ = ["Servers", "connect"]
