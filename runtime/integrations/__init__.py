"""Adapters that put the tools or a session behind another library's interface.

`mcp_servers` goes the other way, and makes capabilities of other servers' tools. Each module
imports the optional package that it is named for, so load it only when it is needed.
"""
