"""Confined processes, and the wire to them. Not a public API.

`host/` starts fork servers and keeps their workers warm. `server/` forks each worker and confines
it. `script/` is what a script's worker then runs. `supervisor/` does a worker's file calls, with
the code in `files/`. `protocol/` and the files here are used on all sides.
"""
