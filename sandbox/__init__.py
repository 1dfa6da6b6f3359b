"""Confined processes, and the wire to them. Not a public API.

`host/` starts fork servers and keeps their workers warm. `server/` forks each worker and confines
it. `script/` is what a script's worker then runs. The files here are used on both sides.
"""
