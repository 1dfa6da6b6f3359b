"""Adapters that put the tools or a session behind another library's interface.

`mcp_servers` goes the other way, and makes capabilities of other servers' tools. A module that is
named for an optional package imports that package, so import the module only when it is needed.
"""
