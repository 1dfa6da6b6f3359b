"""A supervisor is the process that does a run's file calls. It is trusted, and is not confined.

It serves one run or session at a time, and is then reused. Being a process of its own, it never
touches the application's file locks, and never waits for the application's interpreter lock.

`main` is its event loop. A worker reaches it by one of two doors. Where the kernel can trap system
calls, `traps` decodes them. Elsewhere Python's `open` and `os` send messages to `untrapped`. Both
doors lead to `file_calls`, which admits each call and has a `Workspace` carry it out.
"""
