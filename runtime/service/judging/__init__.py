"""`/run_code`: judges programs by SandboxFusion's protocol, with verdicts that ignore the load.

`judge` follows a request, and answers overload in a way that its client retries. `crowd` decides
which programs run at once, and `stopwatch` gives each its own time. `programs` runs one of them.
"""
