"""`capsand serve`: the runtime behind HTTP, for many users at once.

`routes` is the table of all that a client may ask, and `app` takes each request through it as a
`Call`. A `Service` holds what lasts: `workspaces`, their `sessions`, and the `run_queue`. All that
bookkeeping belongs to the event loop, and so needs no lock. Whatever can block, a run or a use of
the disk, goes through `threads`, and is stopped if its call is cancelled.
"""
