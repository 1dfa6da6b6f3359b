"""A supervisor is the process that performs a run's file calls. It is trusted and unconfined.

It serves one run or session at a time, and is then reused. Because it is a separate process, it
never disturbs the application's POSIX locks, and never waits for the application's GIL.

`main` is its event loop, and `supervision` holds the state of one run. A worker's calls arrive
through one of two frontends. Where the kernel can trap system calls, `traps` decodes them.
Elsewhere Python's `open` and `os` send messages to `untrapped`. Both lead to `file_calls`, which
has the `gate` admit each call and a `Workspace` carry it out.
"""
