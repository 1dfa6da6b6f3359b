"""Runs one script many times, with different inputs each time.

`SandboxRuntime.map` gives the outcomes in order (`ordered`). `capsand batch` runs the script on
each matching file, on this machine (`local`) or on Ray (`cluster`), and writes one JSON line as
each run ends. Those lines and a saved plan are a batch's whole state, so a batch that was killed
continues from them (`resuming`).
"""
