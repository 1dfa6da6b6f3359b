"""`/run_code`: judges programs by SandboxFusion's protocol, independently of the machine's load.

`judge` handles a request, and reports overload with a status that clients retry. `crowd` decides
which programs run at once. `stopwatch` measures each program's own time, without its waits for a
core. `programs` runs one program and builds its answer.
"""
