"""A script's processes, from the inside. The kernel and the supervisor decide what they may do.

`relay` lets a forked child use the capabilities, and `starting` fits `multiprocessing` to a worker.
`commands` runs the command of `exec`, and `branching` copies a session.
 `refusals` words what is not granted. The text of
`pip_stand_in` is part of a child Python's environment.
"""
