"""Confined processes, and the protocol for talking to them. This is not a public API.

`host/` starts fork servers and keeps workers ready. `server/` forks each worker and confines it.
`script/` is what a script's worker then runs. `supervisor/` performs a worker's file calls, with
the code in `files/`. `protocol/` and the modules in this folder are used by every process.
"""
