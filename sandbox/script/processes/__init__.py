"""A script's processes and threads, from the inside. The supervisor decides what they may do.

`relay` lets a forked child use the capabilities, and `starting` fits `multiprocessing` to a worker.
`commands` runs the command of `exec`, and `branching` copies a session. `concurrency` fits
executors to the limit on threads, and `priority` lets a process renice itself. `refusals` explains
what is not granted. The text of `pip_stand_in` is part of a child Python's environment.
"""
