"""One script, run many times, with other inputs each time.

`SandboxRuntime.map` gives the outcomes in order (`ordered`). `capsand batch` runs the script on
each matching file, here (`local`) or on Ray (`cluster`), and writes one JSON line as each run ends.
Those lines and a saved plan are its whole state, so a killed batch goes on from them (`resuming`).
"""
