"""`capsand serve`: the runtime behind HTTP, for many users at once.

`app` takes each request through the table in `routes`, as a `Call` of `web`. A `Service` holds what
lasts: the workspaces and sessions in `state`, and the runs and their queue in `running`. All that
bookkeeping belongs to the event loop, and so needs no lock. Whatever can block, a run or a use of
the disk, goes through `threads`, and is stopped if its call is cancelled.
"""
